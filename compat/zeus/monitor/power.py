"""PowerMonitor. A meter keeps the curves, and samples are taken from them when they are wanted."""

from __future__ import annotations

import logging
import math
import threading
import warnings
from dataclasses import dataclass
from enum import Enum
from time import monotonic
from typing import Literal, Union

import joules

from zeus.device._survey import Survey
from zeus.device.gpu import _find_gpus
from zeus.device.gpu.common import ZeusGPUNotSupportedError
from zeus.monitor._series import Series, WallClock, check_period, choose_gpus
from zeus.utils.multiprocessing import warn_if_global_in_subprocess

logger = logging.getLogger(__name__)

_SHORTEST_HISTORY_S, _LONGEST_HISTORY_S = 300, 24 * 3600

_OUTSIDE_WARNING = (
    "The span is reversed, or reaches beyond the time in which the monitor has been running. "
    "Only what the monitor saw is counted."
)


class PowerDomain(Enum):
    DEVICE_INSTANT = "device_instant"
    DEVICE_AVERAGE = "device_average"
    MEMORY_AVERAGE = "memory_average"


Domain = Union[PowerDomain, Literal["device_instant", "device_average", "memory_average"]]
Timelines = dict[int, list[tuple[float, float]]]

_NATIVE: dict[PowerDomain, Literal["instant", "average", "memory"]] = {
    PowerDomain.DEVICE_INSTANT: "instant",
    PowerDomain.DEVICE_AVERAGE: "average",
    PowerDomain.MEMORY_AVERAGE: "memory",
}


@dataclass
class PowerSample:
    timestamp: float
    gpu_index: int
    power_mw: float


def infer_counter_update_period(gpu_indicies: list[int]) -> float:
    """Half the shortest time between changes of a power reading, and at most 0.1 s."""
    gpus = _find_gpus(Survey())
    periods_s = []
    for index in {gpus.get_name(index): index for index in gpu_indicies}.values():
        gpu = gpus.gpus[index]
        instant = gpu._can("instant")
        read = gpu.get_instant_power_usage if instant else gpu.get_average_power_usage
        readings = [(monotonic(), read()) for _ in range(1000)]
        changes = [now for (_, old), (now, new) in zip(readings, readings[1:]) if new != old]
        periods_s.append(min((b - a for a, b in zip(changes, changes[1:])), default=0.1))
    return min(min(periods_s, default=0.1) / 2, 0.1)


class PowerMonitor:
    """Follows the power of GPUs of one model, from now until `stop()`. Times are `time.time()`'s.

    Args:
        gpu_indices: The framework's GPU numbers. Default: all that are visible.
        update_period: Seconds between samples. Default: from how often the readings change.
        max_samples_per_gpu: Keeps only this many of the newest, in each domain.
        power_domains: Default: all that the GPUs support.
    """

    def __init__(
        self,
        gpu_indices: list[int] | None = None,
        update_period: float | None = None,
        max_samples_per_gpu: int | None = None,
        power_domains: list[Domain] | None = None,
    ) -> None:
        warn_if_global_in_subprocess(self)
        if power_domains is not None and len(power_domains) == 0:
            raise ValueError("`power_domains` must be either `None` or non-empty")
        gpus, self.gpu_indices = choose_gpus(gpu_indices)
        supported = [
            domain
            for domain, name in _NATIVE.items()
            if all(gpus.gpus[index]._can(name) for index in self.gpu_indices)
        ]
        self.measurement_domains = list(dict.fromkeys(map(PowerDomain, power_domains or supported)))
        if refused := [d.value for d in self.measurement_domains if d not in supported]:
            names = [domain.value for domain in supported]
            raise ValueError(f"Power domains {refused} are not supported. The GPUs have {names}.")

        if update_period is None:
            has_power = set(supported) - {PowerDomain.MEMORY_AVERAGE}
            update_period = infer_counter_update_period(self.gpu_indices) if has_power else 0.1
        elif update_period < 0.05:
            logger.warning("An update_period of %g s is shorter than 0.05 s.", update_period)
        self.update_period = update_period
        self._period_s = check_period(update_period)
        self._series: dict[PowerDomain, Series[float]] = {
            domain: Series(self.gpu_indices, max_samples_per_gpu)
            for domain in self.measurement_domains
        }
        self._clock = WallClock()
        self._lock = threading.Lock()

        # The curves must still hold, at the next call, whatever would have been sampled by then.
        history_s = 2 * (max_samples_per_gpu or math.inf) * max(update_period, 0.1)
        history_s = min(max(history_s, _SHORTEST_HISTORY_S), _LONGEST_HISTORY_S)
        self._meter, self._places = gpus._open_meter(self.gpu_indices, history_s)
        if len(self._places) < len(set(self.gpu_indices)):
            raise ZeusGPUNotSupportedError("The GPUs measure neither power nor energy.")
        self._start_s = self._meter.summary(wait=False).start_s
        self._taken_s = {(d, i): self._start_s for d in self._series for i in self._places}

    def stop(self) -> None:
        """Ends the monitoring. What was measured stays readable."""
        self._meter.close()

    def _points(
        self, domain: PowerDomain, index: int, after_s: float
    ) -> list[tuple[float, float | None]]:
        """Each is a monotonic time, and the mean watts since the point before."""
        device = self._meter.devices[self._places[index]]
        return self._meter.timeline(device, _NATIVE[domain], start=after_s)

    def _monitored(self, power_domain: Domain) -> PowerDomain:
        domain = PowerDomain(power_domain)
        if domain not in self._series:
            names = [domain.value for domain in self._series]
            raise ValueError(
                f"Power domain {domain.value} is not being monitored. Monitored domains: {names}"
            )
        return domain

    def _sampled(self, power_domain: Domain) -> Series[float]:
        """Brings a domain's samples up to date: the curve's power every `update_period`."""
        domain = self._monitored(power_domain)
        series, start_s, period_s = self._series[domain], self._start_s, self._period_s
        with self._lock:
            offset_s = self._clock.offset_s()
            for index in self._places:
                from_s = self._taken_s[domain, index]
                for until_s, power_w in self._points(domain, index, from_s):
                    round_s = start_s + math.ceil((from_s - start_s) / period_s) * period_s
                    if round_s < until_s and power_w is not None:
                        series.add(index, round_s + offset_s, round(power_w, 3))
                    from_s = until_s
                self._taken_s[domain, index] = from_s
        return series

    def get_power(
        self, time: float | None = None, power_domain: Domain = "device_instant"
    ) -> dict[int, float] | None:
        """Watts in the latest sample, or the nearest to `time`. None until each GPU has one."""
        return self._sampled(power_domain).nearest(time)

    def get_power_timeline(
        self,
        power_domain: Domain,
        gpu_index: int | None = None,
        start_time: float | None = None,
        end_time: float | None = None,
    ) -> Timelines:
        """Each GPU's (timestamp, watts), with both bounds included."""
        return self._sampled(power_domain).between(gpu_index, start_time, end_time)

    def get_all_power_timelines(
        self,
        gpu_index: int | None = None,
        start_time: float | None = None,
        end_time: float | None = None,
    ) -> dict[str, Timelines]:
        return {
            domain.value: self.get_power_timeline(domain, gpu_index, start_time, end_time)
            for domain in self.measurement_domains
        }

    def get_energy(
        self, start_time: float, end_time: float, power_domain: Domain | None = None
    ) -> dict[int, float]:
        """Joules between two times. A span of which the monitor saw nothing gives NaN."""
        if power_domain is not None:
            memory = self._monitored(power_domain) is PowerDomain.MEMORY_AVERAGE
        elif self._series.keys() - {PowerDomain.MEMORY_AVERAGE}:
            memory = False
        else:
            raise ValueError("Neither device_instant nor device_average is being monitored.")
        offset_s = self._clock.offset_s()
        start_s, end_s = start_time - offset_s, min(end_time - offset_s, monotonic())
        integrate = self._memory_energy_j if memory else self._board_energy_j
        seen_s = max(start_s, self._start_s)
        energies_j = {
            index: integrate(index, seen_s, end_s) if seen_s <= end_s else math.nan
            for index in self._places
        }
        if seen_s > start_s + 0.01 * (end_s - start_s) or seen_s > end_s:
            warnings.warn(_OUTSIDE_WARNING, joules.JoulesWarning, stacklevel=2)
        return energies_j

    def _board_energy_j(self, index: int, start_s: float, end_s: float) -> float:
        try:
            energy_j = self._meter.energy(start_s, end_s).devices[self._places[index]].energy_j
        except ValueError:  # The monitor had been stopped by then.
            return math.nan
        return math.nan if energy_j is None else energy_j

    def _memory_energy_j(self, index: int, start_s: float, end_s: float) -> float:
        end_s = min(end_s, self._start_s + self._meter.summary(wait=False).duration_s)
        if start_s > end_s:
            return math.nan
        energy_j = 0.0
        for until_s, power_w in self._points(PowerDomain.MEMORY_AVERAGE, index, start_s):
            until_s = min(until_s, end_s)
            energy_j += (power_w or 0.0) * (until_s - start_s)
            start_s = until_s
        if start_s < end_s:  # The latest reading holds until the next.
            latest_w = self._sampled(PowerDomain.MEMORY_AVERAGE).nearest(None) or {}
            energy_j += latest_w.get(index, math.nan) * (end_s - start_s)
        return energy_j
