"""Raw readings and controls: joules.devices()."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from . import _core, _errors, _options
from ._telemetry import Telemetry
from ._warn import sentence, warn

if TYPE_CHECKING:
    from ._guard import Setting

_POWER_LIMIT, _GRAPHICS_CLOCKS, _MEMORY_CLOCKS, _PERSISTENCE = range(4)  # As in joules_control.


class _Machine(_core.Machine):
    def error_for(self, code: int, message: str, /) -> Exception:
        return _errors.BY_CODE.get(code, _errors.DeviceError)(message)


class _Opening:
    """A machine for this process: one that a fork inherits is opened again."""

    def __init__(self, options: tuple[tuple[str, bytes], ...]) -> None:
        self._options = options
        self._open()

    def _open(self) -> None:
        self._machine = _Machine(self._options)
        self._places = {row[3]: place for place, row in enumerate(self._machine.read_devices())}
        self._pid = os.getpid()

    def machine(self) -> _Machine:
        if self._pid != os.getpid():
            self._open()
        return self._machine

    def place(self, device_id: str) -> int:
        if device_id not in self._places:
            raise _errors.DeviceLostError(f"this forked process cannot see the device {device_id}")
        return self._places[device_id]


@dataclass(frozen=True)
class RawDevice:
    """One device. Each method calls its driver, and raises a `DeviceError` if that fails.

    Settings outlive the process, and affect every user of the device.
    """

    kind: str
    index: int
    name: str
    id: str
    sensor: str = field(repr=False)
    driver_version: str = field(repr=False)
    physical_index: int = field(repr=False)
    pci_address: str | None = field(repr=False)
    inside: bool = field(repr=False)
    shared: bool = field(repr=False)
    _alias_bits: int = field(repr=False)
    _opening: _Opening = field(repr=False, compare=False)

    @property
    def _machine(self) -> _Machine:
        return self._opening.machine()

    @property
    def _place(self) -> int:
        return self._opening.place(self.id)

    @property
    def aliases(self) -> tuple[int, ...]:
        """The numbers of further GPUs, dies or partitions, that this one's readings cover."""
        return tuple(self.index + n for n in range(1, 64) if self._alias_bits >> n & 1)

    @cached_property
    def capabilities(self) -> frozenset[str]:
        """Which readings and controls it has. Only an attempt shows whether one may be set."""
        return frozenset(self._machine.capabilities(self._place))

    def energy_j(self) -> float:
        """The energy counter, from an arbitrary start, corrected for wraps and resets."""
        return self._machine.energy(self._place)

    def power_w(self, domain: Literal["instant", "average", "memory"] = "instant") -> float:
        """The latest reading. "average" is the driver's mean over about a second."""
        return self._machine.power(self._place, _options.domain_number(domain))

    def module_power_w(self, domain: Literal["instant", "average"] = "instant") -> float:
        """Of the whole module, where a GPU shares one with a CPU, as in Grace Hopper."""
        return self._machine.power(self._place, _options.domain_number(domain), True)

    def temperature_c(self) -> float:
        return self._machine.temperature(self._place)

    def telemetry(self) -> Telemetry:
        return Telemetry._from_row(self._machine.telemetry(self._place))

    def power_limit_w(self) -> float:
        return self._machine.get(self._place, _POWER_LIMIT)[0]

    def power_limit_range_w(self) -> tuple[float, float]:
        return self._machine.range(self._place, _POWER_LIMIT)

    def set_power_limit(self, limit_w: float) -> None:
        self._machine.apply(self._place, _POWER_LIMIT, limit_w, limit_w)

    def reset_power_limit(self) -> None:
        """Back to the device's default."""
        self._machine.reset(self._place, _POWER_LIMIT)

    def supported_graphics_clocks_mhz(self, memory_clock_mhz: float | None = None) -> list[float]:
        """Highest first, beside the given memory clock or else the highest."""
        return self._machine.clocks(self._place, _GRAPHICS_CLOCKS, memory_clock_mhz or 0)

    def lock_graphics_clocks(self, min_mhz: float, max_mhz: float) -> None:
        self._machine.apply(self._place, _GRAPHICS_CLOCKS, min_mhz, max_mhz)

    def reset_graphics_clocks(self) -> None:
        self._machine.reset(self._place, _GRAPHICS_CLOCKS)

    def supported_memory_clocks_mhz(self) -> list[float]:
        """Highest first."""
        return self._machine.clocks(self._place, _MEMORY_CLOCKS, 0)

    def lock_memory_clocks(self, min_mhz: float, max_mhz: float) -> None:
        self._machine.apply(self._place, _MEMORY_CLOCKS, min_mhz, max_mhz)

    def reset_memory_clocks(self) -> None:
        self._machine.reset(self._place, _MEMORY_CLOCKS)

    def persistence_mode(self) -> bool:
        return bool(self._machine.get(self._place, _PERSISTENCE)[0])

    def set_persistence_mode(self, enabled: bool) -> None:
        self._machine.apply(self._place, _PERSISTENCE, enabled, enabled)

    def reset_persistence_mode(self) -> None:
        self._machine.reset(self._place, _PERSISTENCE)

    def _setting(self, control: int) -> Setting:
        from ._guard import Setting  # Few programs need it, and its imports are slow.

        is_lock = control in (_GRAPHICS_CLOCKS, _MEMORY_CLOCKS)
        return Setting(self._machine, self._place, self.id, control, is_lock)

    @contextmanager
    def configured(
        self,
        *,
        power_limit_w: float | None = None,
        graphics_clocks_mhz: float | tuple[float, float] | None = None,
        memory_clocks_mhz: float | tuple[float, float] | None = None,
        persistence_mode: bool | None = None,
    ) -> Iterator[RawDevice]:
        """Applies settings for a `with` block, all or none, and then restores the previous ones.

        They also come back if the process is killed. Drivers do not report a lock on the clocks, so
        one that was set elsewhere ends up lifted.
        """
        from ._guard import GuardError

        wanted = (power_limit_w, graphics_clocks_mhz, memory_clocks_mhz, persistence_mode)
        with ExitStack() as undo:
            for control, value in enumerate(wanted):
                if value is not None:
                    low, high = value if isinstance(value, (tuple, list)) else (value, value)
                    setting = self._setting(control)
                    undo.callback(setting.restore)
                    try:
                        setting.protect()
                    except GuardError as error:
                        warn(f"A kill would leave GPU {self.index} as it is set, since {error}.")
                    setting.set(low, high)
            yield self


class Notice(str):
    """A cause and its fix. `sensor`, `code` and `warning` are as in `joules doctor --json`."""

    sensor: str
    code: str
    warning: bool

    @classmethod
    def _from_row(cls, row: tuple[str, str, bool, str, str]) -> Notice:
        notice = cls(sentence(row[0], row[1]))
        notice.warning, notice.sensor, notice.code = row[2:]
        return notice


class Devices(tuple[RawDevice, ...]):
    """The devices, GPUs first. `notices` says why others are missing."""

    notices: tuple[Notice, ...]

    @property
    def gpus(self) -> tuple[RawDevice, ...]:
        return tuple(device for device in self if device.kind == "gpu")


def devices(gpus: _options.Gpus | None = None) -> Devices:
    """Finds the devices, for raw readings and controls, and changes none.

    `gpus` is as for `Meter`. To measure a workload, use a `Meter`: raw counters move in steps.
    """
    opening = _Opening(() if gpus is None else (_options.encode("gpus", _options.gpus_text(gpus)),))
    machine = opening.machine()
    rows: list[Any] = [(*row, opening) for row in machine.read_devices()]
    found = Devices(sorted((RawDevice(*row) for row in rows), key=lambda d: d.kind != "gpu"))
    found.notices = tuple(map(Notice._from_row, machine.read_notices()))
    return found
