"""Opens a joules meter on the GPUs that matcha would choose."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from typing import Union

import joules

GpuSpec = Union[str, int, Iterable[int], None]

# The sensors that joules knows by another name are in src/record/matcha_backend.c too.
_SENSORS = {"nvml": "nvml", "rocm": "amdgpu", "intel": "intel", "apple": "apple"}


class BackendUnavailable(RuntimeError):
    """There is no GPU to measure."""


def backend_of(sensor: str) -> str:
    return next((backend for backend, own in _SENSORS.items() if own == sensor), sensor)


def gpu_numbers(gpus: GpuSpec) -> list[int] | None:
    """None for all. A GPU that is named twice counts once."""
    if gpus is None or (isinstance(gpus, (str, int)) and gpus in ("all", -1)):
        return None
    if isinstance(gpus, str):
        gpus = map(int, gpus.split(","))
    try:
        return [int(operator.index(gpus))]  # type: ignore[arg-type]
    except TypeError:
        return list(dict.fromkeys(map(operator.index, gpus)))  # type: ignore[arg-type]


def open_meter(numbers: list[int] | None, backend: str | None) -> joules.Meter:
    backend = (backend or os.environ.get("MATCHA_BACKEND", "")).lower()
    if backend and backend not in _SENSORS:
        raise BackendUnavailable(
            f"matcha: there is no back end {backend!r}; give {', '.join(_SENSORS)}"
        )
    try:
        return joules.Meter(
            gpus=numbers,
            numbering="physical",
            sensor=_SENSORS.get(backend),
            scope="gpu",
            require="gpu",
            sync=None,
            fresh=True,
        )
    except joules.JoulesError as error:
        raise BackendUnavailable(f"matcha: {backend and backend + ': '}{error}") from None
