"""Zeus's exception for each of joules'."""

from __future__ import annotations

import re

import joules

from zeus.device.exception import ZeusBaseGPUError, ZeusdError
from zeus.device.gpu import common

_BY_NVML_STATUS = {
    1: common.ZeusGPUInitError,
    2: common.ZeusGPUInvalidArgError,
    3: common.ZeusGPUNotSupportedError,
    4: common.ZeusGPUNoPermissionError,
    5: common.ZeusGPUAlreadyInitializedError,
    6: common.ZeusGPUNotFoundError,
    7: common.ZeusGPUInsufficientSizeError,
    8: common.ZeusGPUInsufficientPowerError,
    9: common.ZeusGPUDriverNotLoadedError,
    10: common.ZeusGPUTimeoutError,
    11: common.ZeusGPUIRQError,
    12: common.ZeusGPULibraryNotFoundError,
    13: common.ZeusGPUFunctionNotFoundError,
    14: common.ZeusGPUCorruptedInfoROMError,
    15: common.ZeusGPULostError,
    16: common.ZeusGPUResetRequiredError,
    17: common.ZeusGPUOperatingSystemError,
    18: common.ZeusGPULibRMVersionMismatchError,
    20: common.ZeusGPUMemoryError,
}
# Where the driver was not asked, or is not NVIDIA's. The texts are NVML's.
_BY_KIND = (
    (joules.UnsupportedError, common.ZeusGPUNotSupportedError, "Not Supported"),
    (joules.NoPermissionError, common.ZeusGPUNoPermissionError, "Insufficient Permissions"),
    (joules.DeviceLostError, common.ZeusGPULostError, "GPU is lost"),
    (ValueError, common.ZeusGPUInvalidArgError, "Invalid Argument"),
)


def translate(error: Exception) -> ZeusBaseGPUError:
    """To be raised `from` the error, whose longer message names the device and the fix."""
    if "the relay at " in str(error):
        return ZeusdError(str(error))
    if quoted := re.search(r"NVML error (\d+): ([^)]*)", str(error)):
        return _BY_NVML_STATUS.get(int(quoted[1]), common.ZeusGPUUnknownError)(quoted[2])
    for kind, zeus_kind, text in _BY_KIND:
        if isinstance(error, kind):
            return zeus_kind(text)
    return common.ZeusGPUUnknownError(str(error))
