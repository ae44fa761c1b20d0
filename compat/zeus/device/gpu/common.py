"""The interface of a GPU and of the visible GPUs together, and their exceptions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from zeus.device.common import DeprecatedAliasABCMeta, deprecated_alias
from zeus.device.exception import ZeusBaseGPUError


class ZeusGPUInitError(ZeusBaseGPUError): ...


class ZeusGPUNotSupportedError(ZeusBaseGPUError): ...


class ZeusGPUInvalidArgError(ZeusBaseGPUError): ...


class ZeusGPUNoPermissionError(ZeusBaseGPUError): ...


class ZeusGPUAlreadyInitializedError(ZeusBaseGPUError): ...


class ZeusGPUNotFoundError(ZeusBaseGPUError): ...


class ZeusGPUInsufficientSizeError(ZeusBaseGPUError): ...


class ZeusGPUInsufficientPowerError(ZeusBaseGPUError): ...


class ZeusGPUDriverNotLoadedError(ZeusBaseGPUError): ...


class ZeusGPUTimeoutError(ZeusBaseGPUError): ...


class ZeusGPUIRQError(ZeusBaseGPUError): ...


class ZeusGPULibraryNotFoundError(ZeusBaseGPUError): ...


class ZeusGPUFunctionNotFoundError(ZeusBaseGPUError): ...


class ZeusGPUCorruptedInfoROMError(ZeusBaseGPUError): ...


class ZeusGPULostError(ZeusBaseGPUError): ...


class ZeusGPUResetRequiredError(ZeusBaseGPUError): ...


class ZeusGPUOperatingSystemError(ZeusBaseGPUError): ...


class ZeusGPULibRMVersionMismatchError(ZeusBaseGPUError): ...


class ZeusGPUMemoryError(ZeusBaseGPUError): ...


class ZeusGPUUnknownError(ZeusBaseGPUError): ...


class ZeusGPUHeterogeneousError(ZeusBaseGPUError): ...


class GPU(ABC, metaclass=DeprecatedAliasABCMeta):
    """One GPU, in mW, mJ, MHz and °C. `gpu_index` is the driver's own number for it."""

    def __init__(self, gpu_index: int) -> None:
        self.gpu_index = gpu_index

    @property
    def supports_nonblocking_setters(self) -> bool:
        return False

    @deprecated_alias("getName")
    @abstractmethod
    def get_name(self) -> str: ...

    @deprecated_alias("getInstantPowerUsage")
    @abstractmethod
    def get_instant_power_usage(self) -> int: ...

    @deprecated_alias("getAveragePowerUsage")
    @abstractmethod
    def get_average_power_usage(self) -> int: ...

    @deprecated_alias("getAverageMemoryPowerUsage")
    @abstractmethod
    def get_average_memory_power_usage(self) -> int: ...

    @deprecated_alias("supportsGetTotalEnergyConsumption")
    @abstractmethod
    def supports_get_total_energy_consumption(self) -> bool: ...

    @deprecated_alias("getTotalEnergyConsumption")
    @abstractmethod
    def get_total_energy_consumption(self) -> int: ...

    @deprecated_alias("getGpuTemperature")
    @abstractmethod
    def get_gpu_temperature(self) -> int: ...

    @abstractmethod
    def get_power_management_limit(self) -> int: ...

    @deprecated_alias("getPowerManagementLimitConstraints")
    @abstractmethod
    def get_power_management_limit_constraints(self) -> tuple[int, int]: ...

    @deprecated_alias("setPowerManagementLimit")
    @abstractmethod
    def set_power_management_limit(self, power_limit_mw: int, block: bool = True) -> None: ...

    @deprecated_alias("resetPowerManagementLimit")
    @abstractmethod
    def reset_power_management_limit(self, block: bool = True) -> None: ...

    @abstractmethod
    def get_persistence_mode(self) -> bool: ...

    @deprecated_alias("setPersistenceMode")
    @abstractmethod
    def set_persistence_mode(self, enabled: bool, block: bool = True) -> None: ...

    @deprecated_alias("getSupportedMemoryClocks")
    @abstractmethod
    def get_supported_memory_clocks(self) -> list[int]: ...

    @deprecated_alias("getSupportedGraphicsClocks")
    @abstractmethod
    def get_supported_graphics_clocks(self, memory_clock_mhz: int | None = None) -> list[int]: ...

    @deprecated_alias("setGpuLockedClocks")
    @abstractmethod
    def set_gpu_locked_clocks(
        self, min_clock_mhz: int, max_clock_mhz: int, block: bool = True
    ) -> None: ...

    @deprecated_alias("resetGpuLockedClocks")
    @abstractmethod
    def reset_gpu_locked_clocks(self, block: bool = True) -> None: ...

    @deprecated_alias("setMemoryLockedClocks")
    @abstractmethod
    def set_memory_locked_clocks(
        self, min_clock_mhz: int, max_clock_mhz: int, block: bool = True
    ) -> None: ...

    @deprecated_alias("resetMemoryLockedClocks")
    @abstractmethod
    def reset_memory_locked_clocks(self, block: bool = True) -> None: ...

    def reset_locked_clocks(self, block: bool = True) -> None:
        self.reset_gpu_locked_clocks(block)
        self.reset_memory_locked_clocks(block)


class GPUs(ABC, metaclass=DeprecatedAliasABCMeta):
    """The visible GPUs. Each method is a `GPU`'s, after the framework's number for that GPU."""

    @abstractmethod
    def __init__(self, ensure_homogeneous: bool = False) -> None: ...

    @property
    @abstractmethod
    def gpus(self) -> Sequence[GPU]: ...

    def __len__(self) -> int:
        return len(self.gpus)

    def _gpu(self, gpu_index: int) -> GPU:
        if not self.gpus:
            raise ValueError("No GPUs available.")
        try:
            return self.gpus[gpu_index]
        except IndexError:
            count = len(self.gpus)
            raise IndexError(
                f"GPU index {gpu_index} is out of range: {count} are visible"
            ) from None

    def _ensure_homogeneous(self, gpu_indices: Sequence[int]) -> None:
        names = sorted({self.get_name(index) for index in gpu_indices})
        if len(names) > 1:
            raise ZeusGPUHeterogeneousError(f"The GPUs must be of one model, but are {names}.")

    @deprecated_alias("getName")
    def get_name(self, gpu_index: int) -> str:
        return self._gpu(gpu_index).get_name()

    @deprecated_alias("getInstantPowerUsage")
    def get_instant_power_usage(self, gpu_index: int) -> int:
        return self._gpu(gpu_index).get_instant_power_usage()

    @deprecated_alias("getAveragePowerUsage")
    def get_average_power_usage(self, gpu_index: int) -> int:
        return self._gpu(gpu_index).get_average_power_usage()

    @deprecated_alias("getAverageMemoryPowerUsage")
    def get_average_memory_power_usage(self, gpu_index: int) -> int:
        return self._gpu(gpu_index).get_average_memory_power_usage()

    @deprecated_alias("supportsGetTotalEnergyConsumption")
    def supports_get_total_energy_consumption(self, gpu_index: int) -> bool:
        return self._gpu(gpu_index).supports_get_total_energy_consumption()

    @deprecated_alias("getTotalEnergyConsumption")
    def get_total_energy_consumption(self, gpu_index: int) -> int:
        return self._gpu(gpu_index).get_total_energy_consumption()

    @deprecated_alias("getGpuTemperature")
    def get_gpu_temperature(self, gpu_index: int) -> int:
        return self._gpu(gpu_index).get_gpu_temperature()

    def get_power_management_limit(self, gpu_index: int) -> int:
        return self._gpu(gpu_index).get_power_management_limit()

    @deprecated_alias("getPowerManagementLimitConstraints")
    def get_power_management_limit_constraints(self, gpu_index: int) -> tuple[int, int]:
        return self._gpu(gpu_index).get_power_management_limit_constraints()

    @deprecated_alias("setPowerManagementLimit")
    def set_power_management_limit(
        self, gpu_index: int, power_limit_mw: int, block: bool = True
    ) -> None:
        self._gpu(gpu_index).set_power_management_limit(power_limit_mw, block)

    @deprecated_alias("resetPowerManagementLimit")
    def reset_power_management_limit(self, gpu_index: int, block: bool = True) -> None:
        self._gpu(gpu_index).reset_power_management_limit(block)

    def get_persistence_mode(self, gpu_index: int) -> bool:
        return self._gpu(gpu_index).get_persistence_mode()

    @deprecated_alias("setPersistenceMode")
    def set_persistence_mode(self, gpu_index: int, enabled: bool, block: bool = True) -> None:
        self._gpu(gpu_index).set_persistence_mode(enabled, block)

    @deprecated_alias("getSupportedMemoryClocks")
    def get_supported_memory_clocks(self, gpu_index: int) -> list[int]:
        return self._gpu(gpu_index).get_supported_memory_clocks()

    @deprecated_alias("getSupportedGraphicsClocks")
    def get_supported_graphics_clocks(
        self, gpu_index: int, memory_clock_mhz: int | None = None
    ) -> list[int]:
        return self._gpu(gpu_index).get_supported_graphics_clocks(memory_clock_mhz)

    @deprecated_alias("setGpuLockedClocks")
    def set_gpu_locked_clocks(
        self, gpu_index: int, min_clock_mhz: int, max_clock_mhz: int, block: bool = True
    ) -> None:
        self._gpu(gpu_index).set_gpu_locked_clocks(min_clock_mhz, max_clock_mhz, block)

    @deprecated_alias("resetGpuLockedClocks")
    def reset_gpu_locked_clocks(self, gpu_index: int, block: bool = True) -> None:
        self._gpu(gpu_index).reset_gpu_locked_clocks(block)

    @deprecated_alias("setMemoryLockedClocks")
    def set_memory_locked_clocks(
        self, gpu_index: int, min_clock_mhz: int, max_clock_mhz: int, block: bool = True
    ) -> None:
        self._gpu(gpu_index).set_memory_locked_clocks(min_clock_mhz, max_clock_mhz, block)

    @deprecated_alias("resetMemoryLockedClocks")
    def reset_memory_locked_clocks(self, gpu_index: int, block: bool = True) -> None:
        self._gpu(gpu_index).reset_memory_locked_clocks(block)

    def reset_locked_clocks(self, gpu_index: int, block: bool = True) -> None:
        self._gpu(gpu_index).reset_locked_clocks(block)


class EmptyGPUs(GPUs):
    def __init__(self, ensure_homogeneous: bool = False) -> None:
        pass

    @property
    def gpus(self) -> Sequence[GPU]:
        return []
