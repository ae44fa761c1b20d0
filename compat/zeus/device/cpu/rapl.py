"""CPU packages and their memory, by whichever way joules reaches RAPL: files, perf or a relay."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import joules

from zeus.device._survey import CPU_SENSORS, Survey
from zeus.device.cpu.common import (
    CPU,
    CpuDramMeasurement,
    CPUs,
    ZeusCPUInitError,
    ZeusCPUNoPermissionError,
    ZeusCPUNotFoundError,
)
from zeus.device.exception import ZeusBaseCPUError, ZeusdError


class ZeusRAPLNotSupportedError(ZeusBaseCPUError): ...


class ZeusRAPLFileInitError(ZeusBaseCPUError): ...


class ZeusRAPLPermissionError(ZeusBaseCPUError): ...


class RAPLCPU(CPU):
    def __init__(
        self, cpu_index: int, package: joules.RawDevice, dram: joules.RawDevice | None
    ) -> None:
        super().__init__(cpu_index)
        self._package, self._dram = package, dram

    def get_total_energy_consumption(self) -> CpuDramMeasurement:
        try:
            cpu_mj = self._package.energy_j() * 1e3
            return CpuDramMeasurement(cpu_mj, self._dram.energy_j() * 1e3 if self._dram else None)
        except joules.DeviceError as error:
            kind = ZeusdError if self._package.sensor == "relay" else ZeusRAPLFileInitError
            raise kind(str(error)) from error

    def supports_get_dram_energy_consumption(self) -> bool:
        return self._dram is not None


def _packages(survey: Survey) -> list[joules.RawDevice]:
    return [device for device in survey.of(CPU_SENSORS, "cpu") if not device.inside]


class RAPLCPUs(CPUs):
    def __init__(self, *, _survey: Survey | None = None) -> None:
        survey = _survey or Survey()
        by_id = {device.id: device for device in survey.of(CPU_SENSORS, "dram")}
        self._cpus = [
            RAPLCPU(index, package, by_id.get(f"{package.id}/dram"))
            for index, package in enumerate(_packages(survey))
        ]
        if self._cpus:
            return
        notices = survey.notices(CPU_SENSORS)
        relayed = any(notice.sensor == "relay" and notice.warning for notice in notices)
        denied = not relayed and any(notice.code == "denied" for notice in notices)
        kind = ZeusCPUNoPermissionError if denied else ZeusCPUInitError
        raise kind(" ".join(notices) or "This machine has no RAPL counters.")

    @property
    def cpus(self) -> Sequence[RAPLCPU]:
        return self._cpus


def rapl_is_available() -> bool:
    """Whether the machine has the counters, even if this process may not read them."""
    try:
        RAPLCPUs()
    except ZeusBaseCPUError as error:
        return isinstance(error, ZeusCPUNoPermissionError)
    return True


def get_current_rapl_zone_id(pid: int | Literal["current"] = "current") -> int:
    """The index of the package on which the process last ran."""
    stat = Path("/proc", "self" if pid == "current" else str(pid), "stat").read_bytes()
    processor = int(stat.rpartition(b")")[2].split()[36])  # Field 39; the name may hold anything.
    sysfs = os.environ.get("JOULES_SYSFS_ROOT") or "/sys"
    topology = Path(sysfs, f"devices/system/cpu/cpu{processor}/topology")
    package = int((topology / "physical_package_id").read_text())
    ids = [device.id for device in _packages(Survey())]
    if not ids:
        return package
    if f"package-{package}" in ids:
        return ids.index(f"package-{package}")
    die = f"package-{package}-die-{int((topology / 'die_id').read_text())}"
    if die not in ids:
        raise ZeusCPUNotFoundError(f"Processor {processor} is on {die}, which is not among {ids}.")
    return ids.index(die)
