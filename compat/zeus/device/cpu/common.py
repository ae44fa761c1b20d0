"""The interface of a CPU package and of all of them together, and their exceptions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from zeus.device.common import DeprecatedAliasABCMeta, deprecated_alias
from zeus.device.exception import ZeusBaseCPUError


class ZeusCPUInitError(ZeusBaseCPUError): ...


class ZeusCPUNoPermissionError(ZeusBaseCPUError): ...


class ZeusCPUNotFoundError(ZeusBaseCPUError): ...


@dataclass
class CpuDramMeasurement:
    cpu_mj: float
    dram_mj: float | None = None

    def __sub__(self, other: CpuDramMeasurement) -> CpuDramMeasurement:
        difference = CpuDramMeasurement(self.cpu_mj - other.cpu_mj)
        if self.dram_mj is not None or other.dram_mj is not None:
            difference.dram_mj = (self.dram_mj or 0) - (other.dram_mj or 0)
        return difference

    def __truediv__(self, other: int | float) -> CpuDramMeasurement:
        dram_mj = None if self.dram_mj is None else self.dram_mj / other
        return CpuDramMeasurement(self.cpu_mj / other, dram_mj)


class CPU(ABC, metaclass=DeprecatedAliasABCMeta):
    def __init__(self, cpu_index: int) -> None:
        self.cpu_index = cpu_index

    @deprecated_alias("getTotalEnergyConsumption")
    @abstractmethod
    def get_total_energy_consumption(self) -> CpuDramMeasurement:
        """From an arbitrary start, and corrected for wraps."""

    @deprecated_alias("supportsGetDramEnergyConsumption")
    @abstractmethod
    def supports_get_dram_energy_consumption(self) -> bool: ...


class CPUs(ABC, metaclass=DeprecatedAliasABCMeta):
    @abstractmethod
    def __init__(self) -> None: ...

    @property
    @abstractmethod
    def cpus(self) -> Sequence[CPU]: ...

    def __len__(self) -> int:
        return len(self.cpus)

    def _cpu(self, index: int) -> CPU:
        if not self.cpus:
            raise ValueError("No CPUs available.")
        return self.cpus[index]

    @deprecated_alias("getTotalEnergyConsumption")
    def get_total_energy_consumption(self, index: int) -> CpuDramMeasurement:
        return self._cpu(index).get_total_energy_consumption()

    @deprecated_alias("supportsGetDramEnergyConsumption")
    def supports_get_dram_energy_consumption(self, index: int) -> bool:
        return self._cpu(index).supports_get_dram_energy_consumption()


class EmptyCPUs(CPUs):
    def __init__(self) -> None:
        pass

    @property
    def cpus(self) -> Sequence[CPU]:
        return []
