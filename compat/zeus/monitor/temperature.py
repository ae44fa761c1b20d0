"""TemperatureMonitor."""

from __future__ import annotations

import logging
import threading
import weakref
from dataclasses import dataclass
from time import time as unix_time

from zeus.device.exception import ZeusBaseGPUError
from zeus.device.gpu.common import GPUs
from zeus.monitor._series import Series, check_period, choose_gpus
from zeus.utils.multiprocessing import warn_if_global_in_subprocess

logger = logging.getLogger(__name__)


@dataclass
class TemperatureSample:
    timestamp: float
    gpu_index: int
    temperature_c: int


def _take_round(gpus: GPUs, gpu_indices: list[int], series: Series[int]) -> None:
    timestamp = unix_time()
    for index in gpu_indices:
        try:
            series.add(index, timestamp, gpus.get_gpu_temperature(index))
        except ZeusBaseGPUError as error:
            logger.warning("The temperature of GPU %d cannot be read: %s", index, error)


class TemperatureMonitor:
    """Follows the temperature of GPUs in whole °C, by the rules of `PowerMonitor`."""

    def __init__(
        self,
        gpu_indices: list[int] | None = None,
        update_period: float = 1.0,
        max_samples_per_gpu: int | None = None,
    ) -> None:
        warn_if_global_in_subprocess(self)
        gpus, indices = choose_gpus(gpu_indices)
        self.gpu_indices = indices
        self.update_period = update_period
        period_s = check_period(update_period)
        series: Series[int] = Series(indices, max_samples_per_gpu)
        self._series = series
        stopping = threading.Event()

        def poll() -> None:  # It does not hold the monitor, which can therefore be collected.
            while not stopping.wait(period_s):
                _take_round(gpus, indices, series)

        _take_round(gpus, indices, series)
        self._thread = threading.Thread(target=poll, name="zeus-temperature", daemon=True)
        self._thread.start()
        self._stop = weakref.finalize(self, stopping.set)

    def stop(self) -> None:
        """Ends the monitoring. What was measured stays readable."""
        self._stop()
        self._thread.join(1)  # It may be stuck in the driver.

    def get_temperature(self, time: float | None = None) -> dict[int, int] | None:
        return self._series.nearest(time)

    def get_temperature_timeline(
        self,
        gpu_index: int | None = None,
        start_time: float | None = None,
        end_time: float | None = None,
    ) -> dict[int, list[tuple[float, int]]]:
        return self._series.between(gpu_index, start_time, end_time)
