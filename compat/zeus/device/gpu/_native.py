"""Zeus's GPUs over joules.devices(), which hides the differences between vendors."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar, Literal, TypeVar, cast

import joules

from zeus.device._survey import GPU_SENSORS, Survey
from zeus.device.common import has_sys_admin, relay_path
from zeus.device.gpu._errors import translate
from zeus.device.gpu.common import (
    GPU,
    GPUs,
    ZeusGPUInitError,
    ZeusGPULostError,
    ZeusGPUNotSupportedError,
)

Value = TypeVar("Value")

logger = logging.getLogger(__package__)


def call(function: Callable[..., Value], *args: Any) -> Value:
    try:
        return function(*args)
    except (joules.DeviceError, ValueError) as error:
        raise translate(error) from error


def _log_failure(change: Future[None]) -> None:
    if error := change.exception():
        logger.warning("A setting was not changed: %s", error.__cause__ or error)


class NativeGPU(GPU):
    """`device` is None for a GPU that does not answer, but keeps its place in the numbering."""

    def __init__(self, number: int, device: joules.RawDevice | None, owner: NativeGPUs) -> None:
        # The dies of an MI250 have a number each, but only the first has a meter.
        self._metered = device is not None and device.index == number
        super().__init__(device.physical_index + number - device.index if device else number)
        self._found = device
        self._owner = owner
        self._readings: dict[str, bool] = {}
        self._queue: tuple[int, ThreadPoolExecutor] | None = None

    @property
    def supports_nonblocking_setters(self) -> bool:
        return relay_path() is not None

    @property
    def _device(self) -> joules.RawDevice:
        if self._found is None:
            raise ZeusGPULostError("GPU is lost")
        return self._found

    @property
    def _meter(self) -> joules.RawDevice:
        device = self._device
        if not self._metered:
            raise ZeusGPUNotSupportedError(
                f"This is a part of GPU {device.index}, whose readings cover the whole board."
            )
        return device

    def _can(self, reading: str) -> bool:
        """Whether it gives "energy" or a domain of power. Only that is tried: counters are slow."""
        if reading not in self._readings:
            device = self._device
            try:
                device.energy_j() if reading == "energy" else device.power_w(cast(Any, reading))
                self._readings[reading] = self._metered
            except joules.UnsupportedError:
                self._readings[reading] = False
            except joules.DeviceError as error:
                raise translate(error) from error
        return self._readings[reading]

    def _power_mw(self, domain: Literal["instant", "average"]) -> int:
        return round(call(self._meter.power_w, domain) * 1e3)

    def _change(self, block: bool, setter: Callable[..., None], *args: float) -> None:
        if not self.supports_nonblocking_setters:
            self._owner._warn_if_unprivileged()
            call(setter, *args)
            return
        # One worker, so that changes keep their order. A forked child needs one of its own.
        if self._queue is None or self._queue[0] != os.getpid():
            self._queue = os.getpid(), ThreadPoolExecutor(1, "zeus-setter")
        try:
            change = self._queue[1].submit(call, setter, *args)
        except RuntimeError:  # Python is exiting, which is when programs restore their settings.
            call(setter, *args)
            return
        if block:
            change.result()
        else:
            change.add_done_callback(_log_failure)

    def get_name(self) -> str:
        return self._device.name

    def get_instant_power_usage(self) -> int:
        return self._power_mw("instant")

    def get_average_power_usage(self) -> int:
        return self._power_mw("average")

    def get_average_memory_power_usage(self) -> int:
        return round(call(self._meter.power_w, "memory") * 1e3)

    def supports_get_total_energy_consumption(self) -> bool:
        return self._can("energy")

    def get_total_energy_consumption(self) -> int:
        return round(call(self._meter.energy_j) * 1e3)

    def get_gpu_temperature(self) -> int:
        return round(call(self._device.temperature_c))

    def get_power_management_limit(self) -> int:
        return round(call(self._device.power_limit_w) * 1e3)

    def get_power_management_limit_constraints(self) -> tuple[int, int]:
        low_w, high_w = call(self._device.power_limit_range_w)
        return round(low_w * 1e3), round(high_w * 1e3)

    def set_power_management_limit(self, power_limit_mw: int, block: bool = True) -> None:
        self._change(block, self._device.set_power_limit, power_limit_mw / 1e3)

    def reset_power_management_limit(self, block: bool = True) -> None:
        self._change(block, self._device.reset_power_limit)

    def get_persistence_mode(self) -> bool:
        return call(self._device.persistence_mode)

    def set_persistence_mode(self, enabled: bool, block: bool = True) -> None:
        self._change(block, self._device.set_persistence_mode, bool(enabled))

    def get_supported_memory_clocks(self) -> list[int]:
        return [round(mhz) for mhz in call(self._device.supported_memory_clocks_mhz)]

    def get_supported_graphics_clocks(self, memory_clock_mhz: int | None = None) -> list[int]:
        clocks_mhz = call(self._device.supported_graphics_clocks_mhz, memory_clock_mhz)
        return [round(mhz) for mhz in clocks_mhz]

    def set_gpu_locked_clocks(
        self, min_clock_mhz: int, max_clock_mhz: int, block: bool = True
    ) -> None:
        self._change(block, self._device.lock_graphics_clocks, min_clock_mhz, max_clock_mhz)

    def reset_gpu_locked_clocks(self, block: bool = True) -> None:
        self._change(block, self._device.reset_graphics_clocks)

    def set_memory_locked_clocks(
        self, min_clock_mhz: int, max_clock_mhz: int, block: bool = True
    ) -> None:
        self._change(block, self._device.lock_memory_clocks, min_clock_mhz, max_clock_mhz)

    def reset_memory_locked_clocks(self, block: bool = True) -> None:
        self._change(block, self._device.reset_memory_clocks)


class NativeGPUs(GPUs):
    _sensors: ClassVar[tuple[str, ...]]
    _gpu_type: ClassVar[type[NativeGPU]]

    def __init__(self, ensure_homogeneous: bool = False, *, _survey: Survey | None = None) -> None:
        survey = _survey or Survey()
        found = {n: d for d in survey.of(self._sensors, "gpu") for n in (d.index, *d.aliases)}
        numbers = range(max(found, default=-1) + 1)
        self._gpus = [self._gpu_type(number, found.get(number), self) for number in numbers]
        if not self._gpus:
            notices = survey.notices(GPU_SENSORS)
            raise ZeusGPUInitError(" ".join(["No NVIDIA or AMD GPU is available.", *notices]))
        self._survey = survey
        self._sliced = (survey.visibility["CUDA_VISIBLE_DEVICES"] or "").startswith("MIG")
        self._may_warn = True
        if ensure_homogeneous:
            self._ensure_homogeneous(range(len(self)))

    @property
    def gpus(self) -> Sequence[NativeGPU]:
        return self._gpus

    def _warn_if_unprivileged(self) -> None:
        if self._may_warn and not has_sys_admin():
            warnings.warn(
                "Changing a GPU's settings needs the SYS_ADMIN capability, or a relay named by "
                "ZEUSD_SOCK_PATH (`joules serve --socket`). This process has neither.",
                stacklevel=5,
            )
        self._may_warn = False

    def _warn_of_slices(self) -> None:
        if self._sliced:
            message = "A MIG slice has no sensors of its own: the figures are the whole board's."
            warnings.warn(message, joules.JoulesWarning, stacklevel=4)

    def _metered(self) -> list[int]:
        """The indices that count each board once."""
        return [index for index, gpu in enumerate(self._gpus) if gpu._metered]

    def _devices(self, gpu_indices: Sequence[int]) -> dict[int, joules.RawDevice]:
        return {index: cast(NativeGPU, self._gpu(index))._meter for index in gpu_indices}

    def _open_meter(
        self, gpu_indices: Sequence[int], history_s: float | None = None
    ) -> tuple[joules.Meter, dict[int, int]]:
        """A meter that has its first readings, and the place in it of each GPU that it measures."""
        devices = self._devices(gpu_indices)
        numbers = [device.index for device in devices.values()]
        with self._survey.visibility_restored():
            meter = joules.Meter(gpus=numbers, sync=None, history=history_s, fresh=True)
        meter.wait()
        places = {d.id: place for place, d in enumerate(meter.devices) if not d.estimate}
        for guessed in (device for device in meter.devices if device.estimate):
            message = f"GPU {guessed.index} has no power sensor, and Zeus's results cannot mark "
            message += "its driver's guess as an estimate. `joules run` shows it."
            warnings.warn(message, joules.JoulesWarning, stacklevel=5)
        return meter, {index: places[d.id] for index, d in devices.items() if d.id in places}
