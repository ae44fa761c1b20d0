"""Repeated trials of a function, and sweeps for settings that make them agree, on joules.profile.

A target takes no arguments and runs one iteration. Under torch.distributed, each rank has its own
monitor, makes the same call and gets the same result.
"""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import joules
from joules import profile as native

from zeus.device.gpu._native import NativeGPUs
from zeus.monitor.energy import ZeusMonitor
from zeus.utils import framework

logger = logging.getLogger(__name__)

_WINDOW = "__zeus_profile_run_trial"
_DEFAULT_RANGE_S = [float(seconds) for seconds in range(1, 11)]
_MEASUREMENT, _COOLDOWN = "measurement_duration", "cooldown_duration"


@dataclass
class TrialResult:
    """One measured window, in joules, seconds and °C. What was not measured is NaN."""

    energy_per_iter: float
    time_per_iter: float
    total_energy: float
    total_time: float
    iterations: int
    temperature_before: float
    temperature_after: float


@dataclass
class SweepResult:
    """The trials of one configuration. The mean and standard deviation are per iteration."""

    measurement_duration: float
    cooldown_duration: float
    trials: list[TrialResult]
    energy_mean: float
    energy_std: float
    avg_temperature_before: float
    avg_temperature_after: float
    avg_total_time: float
    avg_total_energy: float
    is_valid: bool

    def _figures(self) -> str:
        return (
            f"mean={self.energy_mean:.4f} J  std={self.energy_std:.4f} J  "
            f"temp_before={self.avg_temperature_before:.1f} °C  "
            f"temp_after={self.avg_temperature_after:.1f} °C  "
            f"[{'VALID' if self.is_valid else 'INVALID'}]"
        )

    def __str__(self) -> str:
        return (
            f"measurement={self.measurement_duration:.1f} s  "
            f"cooldown={self.cooldown_duration:.1f} s  {self._figures()}"
        )


@dataclass
class SweepReport:
    sweep_param: tuple[str, list[float]]
    fixed_param: tuple[str, float]
    entries: list[SweepResult]

    def __str__(self) -> str:
        (swept, _), (fixed, fixed_s) = self.sweep_param, self.fixed_param
        labels = [f"{swept}={getattr(entry, swept):.1f} s" for entry in self.entries]
        width = max(map(len, labels), default=0)
        lines = [f"  {text:<{width}}  {e._figures()}" for text, e in zip(labels, self.entries)]
        return "\n".join([f"Sweep {swept} (fixed {fixed}={fixed_s:.1f} s):", *lines])


class _Meter(joules.Meter):
    """Measures a monitor's GPUs or, if it has none, whatever else there is."""

    def __init__(self, monitor: ZeusMonitor) -> None:
        self._gpu_indices, self._sync_with = monitor.gpu_indices, monitor.sync_with
        self._named = bool(self._gpu_indices) and framework._is_available(self._sync_with)
        if isinstance(monitor.gpus, NativeGPUs) and monitor.gpu_indices:
            devices = monitor.gpus._devices(monitor.gpu_indices).values()
            with monitor.gpus._survey.visibility_restored():
                super().__init__(gpus=[device.index for device in devices])
        else:
            super().__init__(gpus=None if monitor.soc_is_present else [])

    def synchronize(self) -> None:
        if self._named:
            framework.sync_execution(self._gpu_indices, self._sync_with)
        else:
            super().synchronize()


@contextlib.contextmanager
def _settings(
    monitor: ZeusMonitor, warmup_iterations: int, calibration_iterations: int, **more: Any
) -> Iterator[dict[str, Any]]:
    @contextlib.contextmanager
    def window() -> Iterator[None]:
        # The trial has waited for the GPUs on both sides.
        monitor.begin_window(_WINDOW, sync_execution=False)
        try:
            yield
        except BaseException:
            monitor.end_window(_WINDOW, sync_execution=False, cancel=True)
            raise
        monitor.end_window(_WINDOW, sync_execution=False)

    framework._refuse_several_jax_devices()
    with _Meter(monitor) as meter:
        yield {
            "meter": meter,
            "window": window,
            "quiet": True,
            "idle_s": 0,
            "warmup_iterations": warmup_iterations,
            "calibration_iterations": None if more.get("iteration_s") else calibration_iterations,
            **more,
        }


def _begin_sweep(
    target: Callable[[], Any], settings: dict[str, Any], discarded: int, longest_s: float
) -> None:
    """Calibrates, and runs the discarded trials. Unlike joules' own, those are logged windows."""
    if not settings.get("iteration_s"):
        settings["iteration_s"] = native.calibrate(target, **settings)
    if discarded:
        changes = {**settings, "trials": discarded, "warmup_iterations": 0}
        native.measure(target, duration_s=_duration_s(longest_s), cooldown_s=0, **changes)


def _duration_s(measurement_duration: float) -> float:
    """To Zeus, 0 s is a way to ask for one iteration."""
    return measurement_duration or 1e-6


def _figure(value: float | None) -> float:
    return math.nan if value is None else value


def _trial(trial: native.Trial) -> TrialResult:
    return TrialResult(
        _figure(trial.energy_per_iteration_j),
        trial.time_per_iteration_s,
        _figure(trial.energy_j),
        trial.time_s,
        trial.iterations,
        _figure(trial.temperature_before_c),
        _figure(trial.temperature_after_c),
    )


def _log(result: object) -> None:
    if framework.get_rank() == 0:
        logger.info("%s", result)


def _report(
    sweep: native.Sweep, swept: str, values: Sequence[float], fixed_s: float, threshold_j: float
) -> SweepReport:
    entries = []
    for value, profile in zip(values, sweep.profiles):
        trials = [_trial(trial) for trial in profile.trials]
        energy = profile.energy_per_iteration_j
        mean_j, std_j = (energy.mean, energy.stddev or 0.0) if energy else (math.nan, math.nan)
        durations_s = (value, fixed_s) if swept == _MEASUREMENT else (fixed_s, value)
        entries.append(
            SweepResult(
                *durations_s,
                trials,
                mean_j,
                std_j,
                _figure(profile.temperature_before_c),
                _figure(profile.temperature_after_c),
                fmean(trial.total_time for trial in trials),
                mean_j * profile.iterations,
                std_j < threshold_j,
            )
        )
    fixed = _COOLDOWN if swept == _MEASUREMENT else _MEASUREMENT
    report = SweepReport((swept, list(values)), (fixed, fixed_s), entries)
    _log(report)
    return report


def _search_range(values: Sequence[float] | None) -> list[float]:
    return list(_DEFAULT_RANGE_S if values is None or len(values) == 0 else values)


def measure(
    target_function: Callable[[], Any],
    zeus_monitor: ZeusMonitor,
    measurement_duration: float,
    cooldown_duration: float,
    num_warmup_iterations: int = 10,
    num_calibration_iterations: int = 100,
    warmup_settle_duration: float | None = None,
) -> TrialResult:
    """Cools down, warms up, and measures as many iterations as fill `measurement_duration`.

    With `warmup_settle_duration`, the warm-up lasts that many seconds instead.
    """
    if warmup_settle_duration is not None and not 0 <= warmup_settle_duration < math.inf:
        raise ValueError(f"warmup_settle_duration must be 0 s or more: {warmup_settle_duration}")
    with _settings(zeus_monitor, num_warmup_iterations, num_calibration_iterations) as settings:
        if warmup_settle_duration is not None:
            iteration_s = settings["iteration_s"] = native.calibrate(target_function, **settings)
            settings["warmup_iterations"] = max(1, math.ceil(warmup_settle_duration / iteration_s))
        profile = native.measure(
            target_function,
            duration_s=_duration_s(measurement_duration),
            cooldown_s=cooldown_duration,
            trials=1,
            **settings,
        )
    result = _trial(profile.trials[0])
    _log(result)
    return result


def profile_measurement_duration(
    target_function: Callable[[], Any],
    zeus_monitor: ZeusMonitor,
    measurement_duration_search_range: list[float] | None = None,
    cooldown_duration: float = 10.0,
    num_trials: int = 10,
    num_warmup_trials: int = 2,
    trial_stddev_threshold: float = 0.01,
    num_warmup_iterations: int = 10,
    num_calibration_iterations: int = 100,
    iteration_duration: float | None = None,
) -> SweepReport:
    """Runs trials of each duration. Valid ones differ by less than the threshold, in joules."""
    values = _search_range(measurement_duration_search_range)
    with _settings(
        zeus_monitor,
        num_warmup_iterations,
        num_calibration_iterations,
        trials=num_trials,
        iteration_s=iteration_duration,
    ) as settings:
        _begin_sweep(target_function, settings, num_warmup_trials, max(values))
        sweep = native.sweep_duration(
            target_function, map(_duration_s, values), cooldown_s=cooldown_duration, **settings
        )
    return _report(sweep, _MEASUREMENT, values, cooldown_duration, trial_stddev_threshold)


def profile_cooldown_duration(
    target_function: Callable[[], Any],
    zeus_monitor: ZeusMonitor,
    cooldown_duration_search_range: list[float] | None = None,
    measurement_duration: float = 10.0,
    num_trials: int = 10,
    num_warmup_trials: int = 2,
    trial_stddev_threshold: float = 0.01,
    num_warmup_iterations: int = 10,
    num_calibration_iterations: int = 100,
    iteration_duration: float | None = None,
) -> SweepReport:
    """Runs trials after each cooldown. Valid ones differ by less than the threshold, in joules."""
    values = _search_range(cooldown_duration_search_range)
    with _settings(
        zeus_monitor,
        num_warmup_iterations,
        num_calibration_iterations,
        trials=num_trials,
        iteration_s=iteration_duration,
    ) as settings:
        _begin_sweep(target_function, settings, num_warmup_trials, measurement_duration)
        sweep = native.sweep_cooldown(
            target_function, values, duration_s=_duration_s(measurement_duration), **settings
        )
    return _report(sweep, _COOLDOWN, values, measurement_duration, trial_stddev_threshold)


def profile_parameters(
    target_function: Callable[[], Any],
    zeus_monitor: ZeusMonitor,
    measurement_duration_search_range: list[float] | None = None,
    cooldown_duration_search_range: list[float] | None = None,
    num_trials: int = 10,
    num_warmup_trials: int = 2,
    trial_stddev_threshold: float = 0.01,
    num_warmup_iterations: int = 10,
    num_calibration_iterations: int = 100,
) -> tuple[SweepReport, SweepReport]:
    """Sweeps the durations and then the cooldowns, each with the other at its longest."""
    durations = _search_range(measurement_duration_search_range)
    cooldowns = _search_range(cooldown_duration_search_range)
    with _settings(
        zeus_monitor,
        num_warmup_iterations,
        num_calibration_iterations,
        trials=num_trials,
    ) as settings:
        _begin_sweep(target_function, settings, num_warmup_trials, max(durations))
        sweeps = native.sweep(target_function, map(_duration_s, durations), cooldowns, **settings)
    return (
        _report(sweeps[0], _MEASUREMENT, durations, max(cooldowns), trial_stddev_threshold),
        _report(sweeps[1], _COOLDOWN, cooldowns, max(durations), trial_stddev_threshold),
    )
