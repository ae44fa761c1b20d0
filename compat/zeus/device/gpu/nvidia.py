"""NVIDIA GPUs."""

from __future__ import annotations

import contextlib
import os
import warnings
from typing import Literal

import joules

from zeus.device._curve import reached_energy_j
from zeus.device._survey import NVIDIA_SENSORS, Survey
from zeus.device.exception import ZeusBaseGPUError
from zeus.device.gpu._native import NativeGPU, NativeGPUs
from zeus.device.gpu.common import ZeusGPUNotSupportedError


class NVIDIAGPU(NativeGPU):
    _stand_in: tuple[joules.Meter, int] | None = None
    _stand_in_pid = 0

    def _curve(self) -> tuple[joules.Meter, int] | None:
        """Grace Hopper's counter includes the CPU, so the GPU's own curve stands in for it."""
        if self._stand_in_pid != os.getpid() and not self._can("energy"):
            try:
                self._meter.module_power_w()
            except joules.DeviceError:
                return None
            index = self._owner.gpus.index(self)
            meter, places = self._owner._open_meter([index])
            self._stand_in = (meter, places[index]) if places else None
            self._stand_in_pid = os.getpid()
        return self._stand_in

    def supports_get_total_energy_consumption(self) -> bool:
        return self._can("energy") or self._curve() is not None

    def get_total_energy_consumption(self) -> int:
        try:
            return super().get_total_energy_consumption()
        except ZeusGPUNotSupportedError:
            curve = self._curve()
            if curve is None or (energy_j := reached_energy_j(*curve)) is None:
                raise
            return round(energy_j * 1e3)

    def _power_mw(self, domain: Literal["instant", "average"]) -> int:
        try:
            return super()._power_mw(domain)
        except ZeusBaseGPUError:
            with contextlib.suppress(joules.DeviceError):
                power_w = self._meter.module_power_w(domain)
                message = f"The GPU gives no {domain} power of its own, so this is its module's, "
                warnings.warn(message + "which includes the CPU.", stacklevel=4)
                return round(power_w * 1e3)
            raise

    def get_average_memory_power_usage(self) -> int:
        try:
            return super().get_average_memory_power_usage()
        except ZeusGPUNotSupportedError as error:
            if "the driver gave 0" not in str(error.__cause__):
                raise
        warnings.warn("The driver gave 0 mW: this GPU may not measure its memory.", stacklevel=3)
        return 0


class NVIDIAGPUs(NativeGPUs):
    _sensors = NVIDIA_SENSORS
    _gpu_type = NVIDIAGPU


def nvml_is_available() -> bool:
    return bool(Survey().of(NVIDIA_SENSORS, "gpu"))
