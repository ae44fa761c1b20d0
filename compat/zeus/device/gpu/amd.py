"""AMD GPUs."""

from __future__ import annotations

from zeus.device._survey import AMD_SENSORS, Survey
from zeus.device.gpu._native import NativeGPU, NativeGPUs


class AMDGPU(NativeGPU):
    pass


class AMDGPUs(NativeGPUs):
    _sensors = AMD_SENSORS
    _gpu_type = AMDGPU


def amdsmi_is_available() -> bool:
    return bool(Survey().of(AMD_SENSORS, "gpu"))
