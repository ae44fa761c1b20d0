"""The meter. Its window() and step() are in ext/meter.c."""

from __future__ import annotations

import os
import sys
import time

from . import _core, _options, _sync
from ._run import Run, unfinished
from ._warn import warn
from ._window import Window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from types import EllipsisType
    from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeVar

    from ._results import Device, Phase, Result, Summary
    from ._sync import Sync

    Self = TypeVar("Self", bound="Meter")

_DOMAINS = ("instant", "average", "memory")  # In the order of joules_domain.


class Meter(_core.Meter):
    """Measures energy from now until `close()`, on threads of its own.

    Args:
        output: A JSON Lines record to append to. %p is the process, %j the job, %h the host and
            %r the rank.
        gpus: The framework's GPU numbers, or UUID prefixes. Default: all that are visible.
        scope: What totals cover: "all", "platform", or some of "gpu", "cpu" and "dram".
            Default: the GPUs if there are any, else everything that does not overlap.
        sync: Whose queued work a window's edges wait for: "auto" (any framework that the program
            is using on a GPU), "torch", "jax", "cupy" or None.
        source: What drives a GPU's curve: "auto", "buffer", "instant", "counter" or "average".
        require: Kinds of device without which the meter refuses to start.
        labels, run_id, region: Kept in the record.
        history: How long every reading is kept, as seconds or a string such as "5m".
        interval: The time between the record's sample rows.
    """

    __module__ = "joules"

    def __init__(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        gpus: _options.Gpus | None = None,
        scope: str | Iterable[str] | None = None,
        sync: Sync = "auto",
        source: str | None = None,
        require: str | Iterable[str] | None = None,
        labels: Mapping[str, object] | None = None,
        run_id: str | None = None,
        region: str | None = None,
        history: float | str | None = None,
        interval: float | str | None = None,
    ) -> None:
        checked_sync = None if sync is None else _sync.check(sync)
        given = [
            ("output", output),
            ("gpus", None if gpus is None else _options.gpus_text(gpus)),
            ("scope", None if scope is None else _options.kinds_text(scope)),
            ("source", source),
            ("require", None if require is None else _options.kinds_text(require) or None),
            ("run_id", run_id),
            ("region", region),
            ("history", None if history is None else _options.duration_text(history)),
            ("interval", None if interval is None else _options.duration_text(interval)),
            ("memory_power", "on"),
            *(("label", text) for text in _options.label_texts(labels or {})),
        ]
        run = Run(
            tuple(_options.encode(key, value) for key, value in given if value is not None),
            tuple(os.fsencode(str(word)) for word in (sys.executable, *sys.argv)),
        )
        super().__init__(run, Window, checked_sync)
        self._run = run
        unfinished.add(run)
        run.warn_new()

    def close(self) -> None:
        """Ends the run and its open windows, and finishes the record. Figures stay readable."""
        try:
            self._drain()
        finally:
            self._finish()

    def _finish(self) -> None:
        self._run.stop()
        unfinished.discard(self._run)
        self._run.warn_new()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, exception_type: object, exception: object, traceback: object) -> None:
        if exception_type is None:
            self.close()
        else:
            self._finish()  # As for a window: no wait for a GPU that may be broken or stuck.

    def __del__(self) -> None:
        run = getattr(self, "_run", None)  # Absent if the constructor raised.
        if run is None or run.stopped() or run.inherited():
            return
        unfinished.discard(run)
        run.warn_new()
        if begun := self._begun():
            warn(f"A meter was dropped, which ends {begun[0]!r}. Keep it until its windows end.")

    def begin(
        self,
        name: str,
        units: SupportsFloat | SupportsIndex | None = None,
        sync: Sync | EllipsisType = ...,
        *,
        at: float | None = None,
    ) -> Window:
        """Opens a window, which stays open until its `end()` or `Meter.end(name)`."""
        return self.window(name, units, sync).begin(at=at)

    def end(self, name: str, *, at: float | None = None) -> Window:
        """Ends and returns the latest window of that name that `begin()` has left open."""
        begun = self._begun()
        for window in reversed(begun):
            if window.name == name:
                return window.end(at=at)
        names = sorted({window.name for window in begun if window.name})
        raise ValueError(f"begin() has left no window {name!r} open; it has left {names or 'none'}")

    @property
    def devices(self) -> tuple[Device, ...]:
        """Everything that is measured, whether or not totals cover it."""
        return self._run.devices()

    def summary(self, *, wait: bool = True) -> Summary:
        """The run so far, or the whole run once closed.

        With `wait`, which takes about one sensor period, every step that has ended is counted.
        """
        from ._results import Summary

        if wait:
            self._run.settle(time.monotonic_ns())
        rows, extras = self._run.read_summary()
        fields: Any = (*self._run.fields(rows), *extras, tuple(self._run.warnings()))
        return Summary(*fields)

    def phases(self, *, wait: bool = True) -> dict[str, Phase]:
        """The windows summed by name, in order of first use. `wait` is as for `summary()`."""
        from ._results import Phase

        if wait:
            self._run.settle(time.monotonic_ns())
        phases = {name: Phase(*row) for name, row in self._run.read_phases()}
        self._run.warn_new()
        return phases

    def energy(self, start: float, end: float, *, wait: bool = True) -> Result:
        """The energy between two `time.monotonic()` times, clipped to the run."""
        start_ns, end_ns = _options.past_ns("start", start), _options.past_ns("end", end)
        if end_ns < start_ns:
            raise ValueError(f"end={end!r} is before start={start!r}")
        if wait:
            self._run.settle(end_ns)
        try:
            rows = self._run.read_energy(start_ns, end_ns)
        except ValueError:
            raise ValueError(f"the meter was not running between {start!r} and {end!r}") from None
        return self._run.result(rows)

    def timeline(
        self,
        device: Device | int,
        domain: Literal["instant", "average", "memory"] = "instant",
        *,
        start: float | None = None,
        end: float | None = None,
    ) -> list[tuple[float, float | None]]:
        """The power of one of `devices`, or of the GPU with that number, oldest first.

        Each point is a `time.monotonic()` time and the watts in the stretch that ends there.
        """
        if domain not in _DOMAINS:
            raise ValueError(f"domain must be one of {_DOMAINS}, not {domain!r}")
        start_ns = _options.EARLIEST_NS if start is None else _options.past_ns("start", start)
        end_ns = _options.LATEST_NS if end is None else _options.past_ns("end", end)
        if end_ns < start_ns:
            raise ValueError(f"end={end!r} is before start={start!r}")
        points = self._run.read_timeline(
            self._position(device), _DOMAINS.index(domain), start_ns, end_ns
        )
        self._run.warn_new()
        return points

    def _position(self, wanted: Device | int) -> int:
        from ._results import Device

        for position, device in enumerate(self.devices):
            if isinstance(wanted, Device):
                if (device.sensor, device.id) == (wanted.sensor, wanted.id):
                    return position
            elif (device.kind, device.index) == ("gpu", wanted):
                return position
        raise ValueError(f"{wanted!r} is not among the meter's devices, which are {self.devices}")

    def __repr__(self) -> str:
        names = ", ".join(f"{device.kind} {device.index}" for device in self.devices)
        state = "closed" if self._run.stopped() else "measuring"
        return f"<joules.Meter {state}: {names or 'no sensor'}>"
