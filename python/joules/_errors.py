"""Why a device did not give or take what was asked."""

from __future__ import annotations

from ._core import JoulesError


class DeviceError(JoulesError):
    """A device's driver failed."""

    __module__ = "joules"


class UnsupportedError(DeviceError):
    """The device has no such reading or control."""

    __module__ = "joules"


class NoPermissionError(DeviceError):
    """The control needs root, the SYS_ADMIN capability or a relay that allows it."""

    __module__ = "joules"


class OutOfRangeError(DeviceError, ValueError):
    """The device does not take that value."""

    __module__ = "joules"


class DeviceLostError(DeviceError):
    """The device is gone."""

    __module__ = "joules"


# By joules_error.
BY_CODE: dict[int, type[Exception]] = {
    -1: ValueError,
    -2: MemoryError,
    -11: UnsupportedError,
    -12: NoPermissionError,
    -13: OutOfRangeError,
    -14: DeviceLostError,
}
