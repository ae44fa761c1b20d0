"""ZeusMonitor. GPUs are read off a meter's curves; CPU counters, being cheap, at each edge."""

from __future__ import annotations

import os
import time
import warnings
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Optional, TextIO

import joules

from zeus.device._survey import CPU_SENSORS, GPU_SENSORS, Survey
from zeus.device.common import NO_TCP, relay_path
from zeus.device.cpu import _find_cpus
from zeus.device.cpu.common import CpuDramMeasurement, CPUs, EmptyCPUs
from zeus.device.exception import ZeusBaseCPUError
from zeus.device.gpu import _find_gpus
from zeus.device.gpu._native import NativeGPUs
from zeus.device.gpu.common import (
    EmptyGPUs,
    GPUs,
    ZeusGPUInitError,
    ZeusGPUNotSupportedError,
)
from zeus.device.soc import _find_soc
from zeus.device.soc.common import EmptySoC, SoC, SoCMeasurement, ZeusSoCInitError
from zeus.monitor._log import WindowLog
from zeus.monitor.power import PowerMonitor
from zeus.utils.framework import sync_execution as sync_execution_fn
from zeus.utils.multiprocessing import warn_if_global_in_subprocess

_UNREACHED_WARNING = (  # It begins as Zeus's does, for programs that filter it.
    "The energy consumption of one or more GPUs was measured as zero, since no reading of the "
    "sensor had reached so short a window. It is estimated from the power just before. Measure a "
    "longer window, or set `approx_instant_energy` to use the instant power."
)

# The meter's window or, with no GPU, the monotonic time; the Unix time; each package's counters.
_State = tuple["joules.Window | float", float, Optional[list[CpuDramMeasurement]]]

_monitors: weakref.WeakSet[ZeusMonitor] = weakref.WeakSet()


@dataclass
class Measurement:
    """One window: seconds, and joules by device. `soc_energy` is in millijoules."""

    time: float
    gpu_energy: dict[int, float]
    cpu_energy: dict[int, float] | None = None
    dram_energy: dict[int, float] | None = None
    soc_energy: SoCMeasurement | None = None

    @cached_property
    def total_energy(self) -> float:
        """Of the GPUs only."""
        return sum(self.gpu_energy.values())


def _warn_of_faults(notices: Sequence[joules.Notice]) -> None:
    """Missing hardware is usual, but hardware that fails must not go unmeasured in silence."""
    for notice in notices:
        if notice.warning:
            warnings.warn(notice, joules.JoulesWarning, stacklevel=4)


class ZeusMonitor:
    """Measures the time and energy of named windows, which may nest and overlap.

    Args:
        gpu_indices: The framework's GPU numbers. Default: all that are visible.
        cpu_indices: CPU packages. Default: all, if their counters may be read.
        approx_instant_energy: For a window that no reading has reached, gives the instant power
            times its duration instead of 0 J.
        log_file: A CSV file to overwrite, with a row for each window.
        sync_execution_with: The framework whose queued work a window's edges wait for.
    """

    def __init__(
        self,
        gpu_indices: list[int] | None = None,
        cpu_indices: list[int] | None = None,
        approx_instant_energy: bool = False,
        log_file: str | Path | None = None,
        sync_execution_with: Literal["torch", "jax", "cupy"] = "torch",
    ) -> None:
        warn_if_global_in_subprocess(self)
        self.approx_instant_energy = approx_instant_energy
        self.sync_with = sync_execution_with
        self.measurement_states: dict[str, _State] = {}

        survey = Survey()
        self.soc: SoC
        try:
            self.soc, self.soc_is_present = _find_soc(survey), True
        except ZeusSoCInitError:
            self.soc, self.soc_is_present = EmptySoC(), False
        self._choose_gpus(survey, gpu_indices)
        self._choose_cpus(survey, cpu_indices)

        self._log = None if log_file is None else WindowLog(Path(log_file), self.gpu_indices)
        self.log_file: TextIO | None = self._log.file if self._log else None
        _monitors.add(self)

    def _choose_cpus(self, survey: Survey, indices: list[int] | None) -> None:
        self.cpus: CPUs
        try:
            self.cpus = _find_cpus(survey)
        except ZeusBaseCPUError as error:
            if indices:
                raise RuntimeError(f"`cpu_indices` cannot be measured. {error}") from error
            if indices is None and self._meter is None:  # A meter has said so itself.
                _warn_of_faults(survey.notices(CPU_SENSORS))
            if indices is None and os.environ.get("ZEUSD_HOST_PORT") and not relay_path():
                warnings.warn(NO_TCP, joules.JoulesWarning, stacklevel=3)
            self.cpus = EmptyCPUs()
        self.cpu_indices = list(range(len(self.cpus)) if indices is None else indices)
        self._packages = [self.cpus.cpus[index] for index in self.cpu_indices]

    def _choose_gpus(self, survey: Survey, indices: list[int] | None) -> None:
        self.gpus: GPUs
        self.gpu_indices: list[int]
        try:
            self.gpus = found = _find_gpus(survey)
        except ZeusGPUInitError as error:
            if indices:
                raise ValueError("No GPUs available.") from error
            if indices is None:
                _warn_of_faults(survey.notices(GPU_SENSORS))
            self.gpus, self.gpu_indices = EmptyGPUs(), []
        else:
            self.gpu_indices = found._metered() if indices is None else list(indices)
            if self.gpu_indices:
                found._warn_of_slices()
        self._meter: joules.Meter | None = None
        self._places: dict[int, int] = {}
        if self.gpu_indices:
            self._open_meter()
        if indices is None:  # The meter has warned of any GPU that it cannot measure.
            self.gpu_indices = list(self._places)
        elif missing := [index for index in self.gpu_indices if index not in self._places]:
            raise ZeusGPUNotSupportedError(f"GPU {missing[0]} measures neither power nor energy.")

    def _open_meter(self) -> joules.Meter:
        assert isinstance(self.gpus, NativeGPUs)
        self._meter, self._places = self.gpus._open_meter(self.gpu_indices)
        return self._meter

    @cached_property
    def power_monitor(self) -> PowerMonitor | None:
        """For the GPUs that have no energy counter. Windows do not need it, so it starts on use."""
        has_counter = self.gpus.supports_get_total_energy_consumption
        indices = [index for index in self.gpu_indices if not has_counter(index)]
        return PowerMonitor(indices) if indices else None

    def begin_window(self, key: str, sync_execution: bool = True, restart: bool = False) -> None:
        """Opens a window. With `restart`, one that is open under that key is dropped."""
        if key in self.measurement_states:
            if not restart:
                raise ValueError(f"Measurement window '{key}' already exists")
            del self.measurement_states[key]
        if sync_execution and self.gpu_indices:
            sync_execution_fn(self.gpu_indices, sync_with=self.sync_with)

        # A step, since named windows would also set the meter to fitting phases.
        window = (self._meter or self._open_meter()).step() if self._places else None
        counters = self._read_packages() if self._packages else None
        if self.soc_is_present:
            self.soc.begin_window(self._soc_key(key), restart=True)
        start = time.monotonic() if window is None else window.__enter__()
        self.measurement_states[key] = start, time.time(), counters

    def end_window(
        self, key: str, sync_execution: bool = True, cancel: bool = False
    ) -> Measurement:
        """Closes a window, without waiting for a sensor. If this raises, the window is kept."""
        try:
            window, start_time, counters = self.measurement_states[key]
        except KeyError:
            raise ValueError(f"Measurement window '{key}' does not exist") from None
        powers_w = None
        if self.approx_instant_energy and not cancel:
            # Before the wait, after which the GPUs are idle.
            before_s = time.monotonic()
            powers_w = {i: self.gpus.get_instant_power_usage(i) / 1e3 for i in self._places}
            reading_s = time.monotonic() - before_s
        if sync_execution and self.gpu_indices:
            sync_execution_fn(self.gpu_indices, sync_with=self.sync_with)
        if cancel:
            del self.measurement_states[key]
            return self._cancel(key)

        ends = self._read_packages() if counters else None
        reached = True
        if isinstance(window, float):
            result = Measurement(time.monotonic() - window, {})
        else:
            duration_s, energies_j, complete, reached = window.end_and_peek(self._places)
            if not complete:
                self._report_gap(window)
            result = Measurement(duration_s, energies_j)
        if counters and ends:
            self._add_packages(result, [end - start for start, end in zip(counters, ends)])
        if self.soc_is_present:
            result.soc_energy = self.soc.end_window(self._soc_key(key))

        if not reached:
            if powers_w is None:
                # The level is for filters that name this module.
                warnings.warn(_UNREACHED_WARNING, stacklevel=1)
            else:
                for index, power_w in powers_w.items():
                    result.gpu_energy[index] = power_w * (result.time - reading_s)
        if self._log:
            self._log.add(start_time, key, result, window, self._meter, self._places)
        self.measurement_states.pop(key, None)
        return result

    def reset_windows(self) -> None:
        """Drops every open window."""
        if self.soc_is_present:
            for key in self.measurement_states:
                self.soc.end_window(self._soc_key(key))
        self.measurement_states.clear()

    def _soc_key(self, key: str) -> str:
        return f"{id(self)}:{key!r}"  # Monitors share one SoC, and may use the same key.

    def _read_packages(self) -> list[CpuDramMeasurement]:
        return [package.get_total_energy_consumption() for package in self._packages]

    def _add_packages(self, result: Measurement, used: list[CpuDramMeasurement]) -> None:
        parts = list(zip(self.cpu_indices, used))
        result.cpu_energy = {index: part.cpu_mj / 1e3 for index, part in parts}
        dram_j = {index: part.dram_mj / 1e3 for index, part in parts if part.dram_mj is not None}
        result.dram_energy = dram_j or None

    def _cancel(self, key: str) -> Measurement:
        cpus_j = dict.fromkeys(self.cpu_indices, 0.0) or None
        result = Measurement(0.0, dict.fromkeys(self.gpu_indices, 0.0), cpus_j)
        if self.soc_is_present:
            result.soc_energy = self.soc.end_window(self._soc_key(key))
            result.soc_energy.zero_all_fields()
        return result

    def _report_gap(self, window: joules.Window) -> None:
        """Energy is missing. A GPU that is gone raises, as in Zeus; other causes give a warning."""
        figures = window.peek().devices
        # Only then is the driver asked, since one that has merely stalled would hang the caller.
        if self._meter and any(notice.code == "lost" for notice in self._meter.notices):
            for index, place in self._places.items():
                if not figures[place].complete:
                    self.gpus.get_gpu_temperature(index)


def _leave_meters_to_parent() -> None:
    for monitor in _monitors:
        monitor._meter = None


os.register_at_fork(after_in_child=_leave_meters_to_parent)
