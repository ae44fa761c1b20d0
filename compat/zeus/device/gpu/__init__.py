"""The GPUs that this process may use."""

from __future__ import annotations

from zeus.device._survey import AMD_SENSORS, NVIDIA_SENSORS, Survey
from zeus.device.gpu._native import NativeGPUs
from zeus.device.gpu.amd import AMDGPUs
from zeus.device.gpu.amd import amdsmi_is_available as amdsmi_is_available
from zeus.device.gpu.common import *  # noqa: F403
from zeus.device.gpu.common import GPUs as GPUs
from zeus.device.gpu.common import ZeusGPUInitError as ZeusGPUInitError
from zeus.device.gpu.nvidia import NVIDIAGPUs
from zeus.device.gpu.nvidia import nvml_is_available as nvml_is_available

_gpus: NativeGPUs | None = None


def get_gpus(ensure_homogeneous: bool = False) -> GPUs:
    """One object for the life of the process. Raises `ZeusGPUInitError` if there is no GPU."""
    gpus = _find_gpus(Survey())
    if isinstance(gpus, NativeGPUs) and gpus._sliced:
        raise ZeusGPUInitError(
            "CUDA_VISIBLE_DEVICES names a MIG slice, whose readings and controls are the whole "
            "board's. Name the board instead, or use joules.devices()."
        )
    if ensure_homogeneous:
        gpus._ensure_homogeneous(range(len(gpus)))
    return gpus


def _find_gpus(survey: Survey) -> NativeGPUs:
    """Also the boards of MIG slices, which a monitor measures with a warning."""
    global _gpus
    if _gpus is None:
        amd = survey.of(AMD_SENSORS, "gpu") and not survey.of(NVIDIA_SENSORS, "gpu")
        _gpus = AMDGPUs(_survey=survey) if amd else NVIDIAGPUs(_survey=survey)
    return _gpus
