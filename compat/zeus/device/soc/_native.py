"""A SoC over a meter. A chip only has to say which channel goes in which field."""

from __future__ import annotations

import dataclasses
import os
from abc import abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

import joules

from zeus.device._curve import reached_energy_j
from zeus.device.soc.common import SoC, SoCMeasurement, ZeusSoCInitError

Fields = TypeVar("Fields", bound="NativeMeasurement")


def _difference(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    return [a - b for a, b in zip(left, right)] if isinstance(left, list) else left - right


@dataclasses.dataclass
class NativeMeasurement(SoCMeasurement):
    def __sub__(self: Fields, other: Fields) -> Fields:
        if not isinstance(other, type(self)):
            return NotImplemented
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other))
        return type(self)(*(_difference(left, right) for left, right in pairs))

    def zero_all_fields(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if value is not None:
                setattr(self, name, type(value)())


class NativeSoC(SoC, Generic[Fields]):
    _sensors: ClassVar[tuple[str, ...]]
    _init_error: ClassVar[type[ZeusSoCInitError]]

    def __init__(self) -> None:
        self._windows: dict[str, joules.Window] = {}
        self._open()

    @abstractmethod
    def _measurement(self, energies_j: dict[str, float | None]) -> Fields:
        """From this sensor's channels, by id."""

    def _open(self) -> None:
        if not any(device.sensor in self._sensors for device in joules.devices()):
            raise self._init_error(f"This machine has no {type(self).__name__} sensors.")
        self._pid = os.getpid()
        self._meter = joules.Meter(sync=None, fresh=True)
        self._meter.wait()

    def _own_meter(self) -> joules.Meter:
        if self._pid != os.getpid():  # A forked child cannot use its parent's.
            self._open()
        return self._meter

    def get_available_metrics(self) -> set[str]:
        fields = dataclasses.asdict(self.get_total_energy_consumption())
        return {name for name, value in fields.items() if value is not None}

    def get_total_energy_consumption(self) -> Fields:
        meter = self._own_meter()
        return self._measurement(
            {
                device.id: reached_energy_j(meter, place)
                for place, device in enumerate(meter.devices)
                if device.sensor in self._sensors
            }
        )

    def begin_window(self, key: str, restart: bool = False) -> None:
        if key in self._windows and not restart:
            raise KeyError(f"Measurement window '{key}' already exists")
        self._windows[key] = self._own_meter().step().__enter__()

    def end_window(self, key: str) -> Fields:
        if key not in self._windows:
            raise KeyError(f"Measurement window '{key}' does not exist")
        parts = self._windows.pop(key).end().peek().devices
        ours = [part for part in parts if part.device.sensor in self._sensors]
        return self._measurement({part.device.id: part.energy_j for part in ours})
