"""Zeus's sweep of power limits, step for step. `joules.tune.PowerLimit` searches more cheaply."""

from __future__ import annotations

import atexit
import logging
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import joules

from zeus.callback import Callback
from zeus.device import get_gpus
from zeus.device.gpu._native import NativeGPUs
from zeus.monitor import ZeusMonitor
from zeus.optimizer._selectors import (
    Energy,
    MaxSlowdownConstraint,
    OptimumSelector,
    PowerLimitMeasurement,
    Time,
    ZeusCost,
    load_profile,
    save_profile,
)
from zeus.utils.framework import all_reduce

try:
    from transformers.trainer_callback import TrainerCallback
except ModuleNotFoundError:
    TrainerCallback = object

__all__ = [
    "Done",
    "Energy",
    "GlobalPowerLimitOptimizer",
    "HFGlobalPowerLimitOptimizer",
    "MaxSlowdownConstraint",
    "OptimumSelector",
    "PowerLimitMeasurement",
    "Profiling",
    "Ready",
    "Time",
    "Warmup",
    "ZeusCost",
]

logger = logging.getLogger(__name__)


# The states. Their limits are in milliwatts, and `steps` counts down to the next state.
@dataclass
class Ready:
    next_power_limit: int
    steps: int


@dataclass
class Warmup:
    current_power_limit: int
    steps: int


@dataclass
class Profiling:
    current_power_limit: int
    steps: int


@dataclass
class Done:
    optimal_power_limit: int


class GlobalPowerLimitOptimizer(Callback):
    """Measures `profile_steps` under each limit from the highest down, and keeps the best.

    The limits and persistence mode that it found come back however the process ends.
    """

    def __init__(
        self,
        monitor: ZeusMonitor,
        optimum_selector: OptimumSelector | None = None,
        wait_steps: int = 1,
        warmup_steps: int = 10,
        profile_steps: int = 40,
        pl_step: int = 25,
        profile_path: str | Path | None = None,
    ) -> None:
        if min(wait_steps, warmup_steps) < 0:
            raise ValueError("wait_steps and warmup_steps must be at least 0")
        if min(profile_steps, pl_step) <= 0:
            raise ValueError("profile_steps and pl_step must be above 0")
        indices = monitor.gpu_indices
        self.monitor = monitor
        self.optimum_selector = optimum_selector or ZeusCost(0.5, len(indices))
        self.warmup_steps, self.profile_steps = warmup_steps, profile_steps
        self.pl_step = pl_step * 1000
        self.profile_path = None if profile_path is None else Path(profile_path)

        self._gpus = cast(NativeGPUs, get_gpus())
        ranges = set(map(self._gpus.get_power_management_limit_constraints, indices))
        if len(ranges) != 1:
            raise ValueError("the monitor needs GPUs that all take the same range of power limits")
        lowest_mw, highest_mw = ranges.pop()
        self.power_limits = list(range(highest_mw, lowest_mw - 1, -self.pl_step))
        saved = self.profile_path and self.profile_path.exists() and load_profile(self.profile_path)
        self.measurements = saved or []

        self._hold_settings()
        self.current_power_limit = highest_mw
        self.state: Ready | Warmup | Profiling | Done = Ready(highest_mw, wait_steps + 1)
        if saved:
            self._choose()

    def _hold_settings(self) -> None:
        """Sets persistence mode and the highest limit, in blocks that last until the exit."""
        with ExitStack() as blocks:
            try:
                for gpu in self._gpus._devices(self.monitor.gpu_indices).values():
                    with suppress(joules.UnsupportedError):
                        blocks.enter_context(gpu.configured(persistence_mode=True))
                    blocks.enter_context(gpu.configured(power_limit_w=self.power_limits[0] / 1e3))
            except joules.NoPermissionError as error:
                raise RuntimeError(str(error)) from error
            atexit.register(blocks.pop_all().close)

    def _set_limit(self, limit_mw: int) -> None:
        logger.info("The power limit is now %d W.", limit_mw // 1000)
        for index in self.monitor.gpu_indices:
            self._gpus.set_power_management_limit(index, limit_mw)
        self.current_power_limit = limit_mw

    @property
    def _window(self) -> str:
        return f"__GlobalPowerLimitOptimizer_{self.current_power_limit // 1000}"

    def _warm_up(self, limit_mw: int) -> None:
        self._set_limit(limit_mw)
        self.state = Warmup(limit_mw, self.warmup_steps)
        if self.warmup_steps == 0:
            self._begin_profile()

    def _begin_profile(self) -> None:
        self.state = Profiling(self.current_power_limit, self.profile_steps)
        self.monitor.begin_window(self._window)

    def _end_profile(self) -> None:
        window = self.monitor.end_window(self._window)
        (energy_j,) = all_reduce([sum(window.gpu_energy.values())], "sum")
        (time_s,) = all_reduce([window.time], "max")
        limit_mw = self.current_power_limit
        self.measurements.append(PowerLimitMeasurement(limit_mw // 1000, energy_j, time_s))
        if lower := self.power_limits[self.power_limits.index(limit_mw) + 1 :]:
            self._warm_up(lower[0])
            return
        self._choose()
        if self.profile_path:
            save_profile(self.profile_path, self.measurements)

    def _choose(self) -> None:
        limit_w = self.optimum_selector.select(self.measurements)
        logger.info("The best power limit is %d W.", limit_w)
        self.state = Done(limit_w * 1000)
        self._set_limit(limit_w * 1000)

    def on_step_begin(self) -> None:
        state = self.state
        if isinstance(state, Done):
            return
        state.steps -= 1
        if state.steps > 0:
            return
        if isinstance(state, Ready):
            self._warm_up(state.next_power_limit)
        elif isinstance(state, Warmup):
            self._begin_profile()
        else:
            self._end_profile()

    def on_epoch_end(self) -> None:
        """What follows an epoch is not steps, so the limit under trial starts again afterwards."""
        if isinstance(self.state, Profiling):
            self.monitor.end_window(self._window, cancel=True)
        if isinstance(self.state, (Warmup, Profiling)):
            self.state = Ready(self.state.current_power_limit, 1)
            self._set_limit(self.power_limits[0])


class HFGlobalPowerLimitOptimizer(TrainerCallback):  # type: ignore[misc]
    """The same for Hugging Face's Trainer."""

    def __init__(
        self,
        monitor: ZeusMonitor,
        optimum_selector: OptimumSelector | None = None,
        wait_steps: int = 1,
        warmup_steps: int = 10,
        profile_steps: int = 40,
        pl_step: int = 25,
        profile_path: str | Path | None = None,
    ) -> None:
        if TrainerCallback is object:
            raise ImportError("HFGlobalPowerLimitOptimizer needs `pip install transformers`")
        self.optimizer = GlobalPowerLimitOptimizer(
            monitor,
            optimum_selector,
            wait_steps,
            warmup_steps,
            profile_steps,
            pl_step,
            profile_path,
        )

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.optimizer.on_epoch_end()

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.optimizer.on_step_begin()
