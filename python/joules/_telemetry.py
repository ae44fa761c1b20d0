"""A device's state other than its power."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Process:
    """A process that has a device open. In a container, old drivers give the host's pid."""

    pid: int
    name: str | None
    memory_bytes: float | None
    graphics: bool


@dataclass(frozen=True)
class Telemetry:
    """One round of readings, at a `time.monotonic()` time. What was not read is None."""

    time_s: float
    utilization_pct: float | None
    memory_utilization_pct: float | None
    memory_total_bytes: float | None
    memory_free_bytes: float | None
    memory_used_bytes: float | None
    temperature_c: float | None
    graphics_clock_mhz: float | None
    memory_clock_mhz: float | None
    power_limit_w: float | None
    lost: bool
    throttle_reasons: tuple[str, ...] | None
    processes: tuple[Process, ...] | None

    @classmethod
    def _from_row(cls, row: tuple[Any, ...]) -> Telemetry:
        *figures, reasons, processes = row
        figures.append(None if reasons is None else tuple(reasons))
        figures.append(None if processes is None else tuple(Process(*p) for p in processes))
        return cls(*figures)
