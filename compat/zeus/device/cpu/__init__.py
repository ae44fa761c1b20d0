"""The machine's CPU packages."""

from __future__ import annotations

from zeus.device._survey import Survey
from zeus.device.cpu.common import CPUs, ZeusCPUInitError
from zeus.device.cpu.rapl import RAPLCPUs, get_current_rapl_zone_id, rapl_is_available

__all__ = [
    "CPUs",
    "RAPLCPUs",
    "ZeusCPUInitError",
    "get_cpus",
    "get_current_cpu_index",
    "rapl_is_available",
]

_cpus: CPUs | None = None

get_current_cpu_index = get_current_rapl_zone_id  # Its name in Zeus 0.16.0.


def get_cpus() -> CPUs:
    """One object for the life of the process.

    Raises `ZeusCPUNoPermissionError` if the counters may not be read, else `ZeusCPUInitError` if
    there are none.
    """
    return _find_cpus(Survey())


def _find_cpus(survey: Survey) -> CPUs:
    global _cpus
    if _cpus is None:
        _cpus = RAPLCPUs(_survey=survey)
    return _cpus
