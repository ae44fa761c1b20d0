"""One search for devices, which GPUs, CPUs and the SoC share, since drivers are slow to start."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property

import joules

NVIDIA_SENSORS = ("nvml",)
AMD_SENSORS = ("amdgpu",)
GPU_SENSORS = NVIDIA_SENSORS + AMD_SENSORS
CPU_SENSORS = ("rapl", "perf", "relay")

_VISIBILITY = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def _visibility() -> dict[str, str | None]:
    return {name: os.environ.get(name) for name in _VISIBILITY}


def _set_visibility(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        elif os.environ.get(name) != value:
            os.environ[name] = value


class Survey:
    def __init__(self) -> None:
        self.visibility = _visibility()

    @cached_property
    def _devices(self) -> joules.Devices:
        return joules.devices()

    def of(self, sensors: tuple[str, ...], kind: str | None = None) -> list[joules.RawDevice]:
        return [d for d in self._devices if d.sensor in sensors and kind in (None, d.kind)]

    def notices(self, sensors: tuple[str, ...]) -> list[joules.Notice]:
        return [notice for notice in self._devices.notices if notice.sensor in sensors]

    @contextlib.contextmanager
    def visibility_restored(self) -> Iterator[None]:
        """Programs change the variables for their children, but GPUs keep their numbers."""
        current = _visibility()
        _set_visibility(self.visibility)
        try:
            yield
        finally:
            _set_visibility(current)
