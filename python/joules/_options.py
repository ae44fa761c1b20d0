"""Turns Python values into the text options and nanoseconds of the C API, which checks them."""

from __future__ import annotations

import os
import sys
import time
from _operator import index

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import SupportsFloat, SupportsIndex, Union

    Gpus = Union[SupportsIndex, str, Iterable[Union[SupportsIndex, str]]]

# Before 3.10, time.monotonic() there starts anew in each process, and so is not the meter's clock.
if sys.platform == "darwin" and sys.version_info < (3, 10):
    raise ImportError("on macOS, joules needs Python 3.10 or later; its command works with any")

EARLIEST_NS = -(2**62)
LATEST_NS = 2**62


def gpus_text(gpus: Gpus) -> str:
    if isinstance(gpus, str):
        return gpus
    try:
        items: list[object] = list(gpus)  # type: ignore[arg-type]
    except TypeError:
        items = [gpus]
    return ",".join(map(_gpu_text, items)) or "none"


def _gpu_text(gpu: object) -> str:
    if isinstance(gpu, str):
        return gpu
    # True would pass for GPU 1.
    if isinstance(gpu, bool) or not hasattr(gpu, "__index__"):
        raise TypeError(f"gpus takes a number, a list of numbers or a string, not {gpu!r}")
    return str(index(gpu))


def domain_number(domain: str) -> int:
    domains = ("instant", "average", "memory")  # In the order of joules_domain.
    if domain not in domains:
        raise ValueError(f"domain must be one of {domains}, not {domain!r}")
    return domains.index(domain)


def kinds_text(kinds: str | Iterable[str]) -> str:
    return kinds if isinstance(kinds, str) else ",".join(kinds)


def duration_text(duration: float | str) -> str:
    return duration if isinstance(duration, str) else f"{float(duration):.9f}".rstrip("0") + "0"


def rate_text(rate: SupportsFloat | str | os.PathLike[str]) -> str | os.PathLike[str]:
    return rate if isinstance(rate, (str, os.PathLike)) else repr(float(rate))


def label_texts(labels: Mapping[str, object]) -> list[str]:
    if not hasattr(labels, "items"):
        raise TypeError(f"labels takes a dict such as {{'model': 'small'}}, not {labels!r}")
    for key in labels:
        if "=" in str(key):
            raise ValueError(f"a label's key cannot contain '=', as {key!r} does")
    return [f"{key}={value}" for key, value in labels.items()]


def encode(key: str, value: str | os.PathLike[str]) -> tuple[str, bytes]:
    if not isinstance(value, (str, os.PathLike)):
        raise TypeError(f"{key} takes a string, not {value!r}")
    return key, os.fsencode(value)


def past_ns(name: str, time_s: float) -> int:
    """A time.monotonic() reading. The library clips times, which would hide a time.time() one."""
    if not 0 <= time_s <= time.monotonic() + 1:
        raise ValueError(f"{name}={time_s!r} is not a past reading of time.monotonic()")
    return round(float(time_s) * 1e9)
