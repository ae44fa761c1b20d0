"""The interface of a system on a chip, in millijoules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from zeus.device.common import DeprecatedAliasABCMeta, deprecated_alias
from zeus.device.exception import ZeusBaseSoCError


class ZeusSoCInitError(ZeusBaseSoCError): ...


@dataclass
class SoCMeasurement(ABC, metaclass=DeprecatedAliasABCMeta):
    """The energy of each part of the chip. A part that is not measured is None."""

    @abstractmethod
    def __sub__(self, other: Any) -> SoCMeasurement: ...

    @deprecated_alias("zeroAllFields")
    @abstractmethod
    def zero_all_fields(self) -> None: ...


class SoC(ABC, metaclass=DeprecatedAliasABCMeta):
    @deprecated_alias("getAvailableMetrics")
    @abstractmethod
    def get_available_metrics(self) -> set[str]:
        """The names of the fields that are measured."""

    @deprecated_alias("getTotalEnergyConsumption")
    @abstractmethod
    def get_total_energy_consumption(self) -> SoCMeasurement:
        """From an arbitrary start."""

    @deprecated_alias("beginWindow")
    @abstractmethod
    def begin_window(self, key: str, restart: bool = False) -> None: ...

    @deprecated_alias("endWindow")
    @abstractmethod
    def end_window(self, key: str) -> SoCMeasurement: ...


_ABSENT = "No SoC is available."


class EmptySoC(SoC):
    def __init__(self) -> None:
        pass

    def get_available_metrics(self) -> set[str]:
        return set()

    def get_total_energy_consumption(self) -> SoCMeasurement:
        raise ValueError(_ABSENT)

    def begin_window(self, key: str, restart: bool = False) -> None:
        raise ValueError(_ABSENT)

    def end_window(self, key: str) -> SoCMeasurement:
        raise ValueError(_ABSENT)
