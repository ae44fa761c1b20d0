"""What a meter and its windows share: waiting, warnings and the making of results."""

from __future__ import annotations

import sys
import time

from . import _core, _sync
from ._ending import exception_mark, status_of
from ._warn import sentence, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ._results import Device, DeviceResult, Result
    from ._window import Window

# Python handles Ctrl-C only between calls into C, so a wait is made of short ones.
_SLICE_NS = 50_000_000


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and (isinstance(timeout, str) or not timeout >= 0):
        raise ValueError(f"timeout must be None or at least 0 seconds, not {timeout!r}")


def wait_in_slices(wait: Callable[[int], bool], timeout_s: float | None = None) -> bool:
    """Calls `wait` with short timeouts until it gives True or the time is up."""
    deadline_ns = time.monotonic_ns() + (float("inf") if timeout_s is None else timeout_s * 1e9)
    while not wait(int(max(0, min(_SLICE_NS, deadline_ns - time.monotonic_ns())))):
        if time.monotonic_ns() >= deadline_ns:
            return False
    return True


def _framework_numbers(gpus: list[Any]) -> frozenset[int]:
    """The GPUs to wait for. Empty, which means all in use, if a framework has other numbers.

    It has for a board of several parts, and after another vendor's GPUs. NVIDIA's come first.
    """
    numbers, sensors = frozenset(row[1] for row in gpus), {row[4] for row in gpus}
    first = sensors == {"nvml"} or (len(sensors) == 1 and 0 in numbers)
    return numbers if first and not any(row[10] for row in gpus) else frozenset()


def _overlap_with_ranks(rows: list[Any]) -> list[str]:
    """A warning if the total is more than one GPU, which a launcher may have given to this rank."""
    kinds = [row[0] for row in rows if row[8]]
    if kinds in ([], ["gpu"]) or not _core.has_neighbours():
        return []
    fix = "Give each rank its own GPU with gpus=, or merge" if "gpu" in kinds else "Merge"
    return [
        "This rank's meter covers devices that the node's other ranks use too, so the ranks' "
        f"figures must not be added. {fix} their records with `joules report`."
    ]


class Run(_core.Run):
    check_sync = staticmethod(_sync.check)
    unit: str | None = None  # Of the windows that name none.
    begun: dict[Window, None]  # The windows that begin() has left open.
    training = False  # A framework's callback has seen training begin, and not yet end.

    def __init__(self, options: tuple[tuple[str, bytes], ...], command: tuple[bytes, ...]) -> None:
        _core.watch()  # A new meter looks at the frameworks afresh.
        rows = self.read_devices()
        gpus = [row for row in rows if row[0] == "gpu" and not row[9]]
        given = dict(options)
        unordered = any(notice[4] == "order" for notice in self.read_notices())
        renumbered = unordered or given.get("numbering") == b"physical"
        self._gpus = frozenset() if renumbered else _framework_numbers(gpus)
        self._labels = {at: f"{row[0]}{row[1]}" for at, row in enumerate(rows) if row[8]}
        chose = "per_node" in given or given.get("gpus", b"all") != b"all"
        self._overlap = [] if chose else _overlap_with_ranks(rows)
        self._devices: tuple[list[Any], tuple[Device, ...]] = ([], ())
        self._older_exception = exception_mark()
        self._said: dict[object, object] = {}

        # Without a sensor, all that the library has to say so far is the reason: one warning.
        self._no_sensor: list[str] = []
        self._explained = 0
        if not any(row[8] for row in rows):
            reasons = [f"\n  {sentence(message, fix)}" for message, fix, *_ in self.read_notices()]
            self._no_sensor = ["No sensor is measuring, so energies are None." + "".join(reasons)]
            self._explained = len(reasons)

    def drain(self, sync: str) -> None:
        _sync.drain(sync, self._gpus)

    def status_now(self) -> int:
        """That of an exception which came during the run, in its `finally` or `except` block."""
        return status_of(sys.exc_info()[1]) if exception_mark() != self._older_exception else 0

    def note_exception(self, exception: object) -> None:
        self.set_status(status_of(exception))

    def open_steps(self) -> list[Window]:
        return [window for window in list(self.begun) if window.name is None]

    def conclude(self, status: int) -> None:
        """Sets the status for the record. After a failure, open steps did not finish."""
        self.set_status(status)
        for step in self.open_steps() if status and not self.stopped() else ():
            step.cancel()

    def abandon(self, status: int) -> None:
        """As conclude(), for a run that nobody closes. One whose last step raised stays failed."""
        if status or self.training:
            self.conclude(status or 1)

    def settle(self, time_ns: int) -> None:
        """Waits until the sensors have passed `time_ns`."""
        wait_in_slices(lambda timeout_ns: self.wait_until(time_ns, timeout_ns))

    def warnings(self) -> list[str]:
        later = self.read_notices()[self._explained :]
        noticed = [sentence(text, fix) for text, fix, warns, *_ in later if warns]
        shared = [
            f"{self._labels[at]} is shared with another job (process {pid}), whose energy is "
            "included. gpus= chooses among GPUs."
            for at, pid in enumerate(self.read_other_pids())
            if pid and at in self._labels
        ]
        return self._no_sensor + self._overlap + noticed + shared

    def warn_new(self) -> None:
        for message in self.warnings():
            self._warn_once(message)

    def warn_closed(self) -> None:
        self._warn_once("The meter is closed, so its new windows and requests measure nothing.")

    def _warn_once(self, message: str) -> None:
        # setdefault() picks one winner among threads, with no lock for a fork to inherit.
        claim = object()
        if self._said.setdefault(message, claim) is claim and not self.inherited():
            warn(message)

    def devices(self) -> tuple[Device, ...]:
        from ._results import Device

        rows = self.read_devices()
        if rows != self._devices[0]:  # A device's source can change during a run.
            self._devices = rows, tuple(Device(*row) for row in rows)
        return self._devices[1]

    def position(self, wanted: Device | int) -> int:
        from ._results import Device

        devices = self.devices()
        for position, device in enumerate(devices):
            if isinstance(wanted, Device):
                if (device.sensor, device.id) == (wanted.sensor, wanted.id):
                    return position
            elif (device.kind, device.index) == ("gpu", wanted):
                return position
        raise ValueError(f"{wanted!r} is not among the meter's devices, which are {devices}")

    def position_in_total(self, wanted: Device | int) -> int:
        position = self.position(wanted)
        if not self.devices()[position].in_total:
            raise ValueError(f"a window's device must be in the meter's scope; {wanted!r} is not")
        return position

    def parts(self, rows: list[tuple[Any, ...]], unit: str | None) -> tuple[DeviceResult, ...]:
        """Each device's result, from the rows that follow the total's."""
        from ._results import DeviceResult

        parts: list[Any] = [(*row, device, unit) for row, device in zip(rows[1:], self.devices())]
        self.warn_new()
        return tuple(DeviceResult(*part) for part in parts)

    def result(self, rows: list[tuple[Any, ...]], unit: str | None = None) -> Result:
        from ._results import Result

        fields: Any = (*rows[0], self.parts(rows, unit), unit)
        return Result(*fields)
