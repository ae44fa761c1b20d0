"""What the power and temperature monitors share: their GPUs, and samples under Unix time."""

from __future__ import annotations

import bisect
import math
import time
from collections import deque
from collections.abc import Iterable
from typing import Generic, TypeVar

from zeus.device._survey import Survey
from zeus.device.gpu import _find_gpus
from zeus.device.gpu._native import NativeGPUs

Value = TypeVar("Value", int, float)


def choose_gpus(gpu_indices: list[int] | None) -> tuple[NativeGPUs, list[int]]:
    if gpu_indices is not None and len(gpu_indices) == 0:
        raise ValueError("`gpu_indices` must be either `None` or non-empty")
    gpus = _find_gpus(Survey())
    indices = gpus._metered() if gpu_indices is None else list(gpu_indices)
    gpus._warn_of_slices()
    gpus._ensure_homogeneous(indices)
    return gpus, indices


def check_period(update_period: float) -> float:
    """The time between samples. Zeus takes 0 for "as often as possible"."""
    if not 0 <= update_period < math.inf:
        raise ValueError(f"`update_period` must be a number of seconds, not {update_period!r}")
    return max(update_period, 0.001)


class Series(Generic[Value]):
    """Each GPU's samples, oldest first. Zeros and repeats are left out."""

    def __init__(self, gpu_indices: Iterable[int], limit: int | None) -> None:
        self._samples: dict[int, deque[tuple[float, Value]]] = {
            index: deque(maxlen=limit) for index in gpu_indices
        }

    def add(self, gpu_index: int, timestamp: float, value: Value) -> None:
        samples = self._samples[gpu_index]
        if value > 0 and (not samples or samples[-1][1] != value):
            # Should the wall clock be set back, the samples stay in order.
            samples.append((max(timestamp, samples[-1][0]) if samples else timestamp, value))

    def between(
        self, gpu_index: int | None, start_time: float | None, end_time: float | None
    ) -> dict[int, list[tuple[float, Value]]]:
        start = -math.inf if start_time is None else start_time
        end = math.inf if end_time is None else end_time
        return {
            index: [sample for sample in samples.copy() if start <= sample[0] <= end]
            for index, samples in self._samples.items()
            if gpu_index is None or gpu_index == index
        }

    def nearest(self, time: float | None) -> dict[int, Value] | None:
        """The latest for None, and the earlier of two that are equally near."""
        if not all(self._samples.values()):
            return None
        if time is None:
            return {index: samples[-1][1] for index, samples in self._samples.items()}
        values = {}
        for index, kept in self._samples.items():
            samples = list(kept)
            after = bisect.bisect_left(samples, (time,))
            around = samples[max(after - 1, 0) : after + 1]
            values[index] = min(around, key=lambda sample: abs(sample[0] - time))[1]
        return values


class WallClock:
    """Unix time less monotonic time. It holds still, unless the wall clock is set."""

    def __init__(self) -> None:
        self._offset_s = math.inf

    def offset_s(self) -> float:
        # A thread that loses the processor between two reads gets an offset that is too small.
        offset_s = max(time.time() - time.monotonic() for _ in range(3))
        if abs(offset_s - self._offset_s) > 0.005:
            self._offset_s = offset_s
        return self._offset_s
