"""Apple silicon."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from zeus.device._survey import Survey
from zeus.device.soc._native import NativeMeasurement, NativeSoC
from zeus.device.soc.common import ZeusSoCInitError

# By the id of a channel, less its number.
_SUMS = {
    "cpu": "cpu_total_mj",
    "e-manager": "efficiency_core_manager_mj",
    "p-manager": "performance_core_manager_mj",
    "dram": "dram_mj",
    "gpu": "gpu_mj",
    "gpu-sram": "gpu_sram_mj",
    "ane": "ane_mj",
}
_LISTS = {
    "e-core": "efficiency_cores_mj",
    "p-core": "performance_cores_mj",
    "e-cluster": "efficiency_cluster_mj",
    "p-cluster": "performance_cluster_mj",
}


class ZeusAppleInitError(ZeusSoCInitError): ...


@dataclass
class AppleSiliconMeasurement(NativeMeasurement):
    cpu_total_mj: int | None = None
    efficiency_cores_mj: list[int] | None = None
    performance_cores_mj: list[int] | None = None
    efficiency_cluster_mj: list[int] | None = None
    performance_cluster_mj: list[int] | None = None
    efficiency_core_manager_mj: int | None = None
    performance_core_manager_mj: int | None = None
    dram_mj: int | None = None
    gpu_mj: int | None = None
    gpu_sram_mj: int | None = None
    ane_mj: int | None = None


class AppleSilicon(NativeSoC[AppleSiliconMeasurement]):
    _sensors = ("apple",)
    _init_error = ZeusAppleInitError

    def _measurement(self, energies_j: dict[str, float | None]) -> AppleSiliconMeasurement:
        fields: dict[str, Any] = {}
        for block, field in {**_SUMS, **_LISTS}.items():
            found_j = [j for id_, j in energies_j.items() if id_.rpartition("-")[0] == block]
            known_mj = [energy_j * 1e3 for energy_j in found_j if energy_j is not None]
            if found_j and len(known_mj) == len(found_j):
                fields[field] = round(sum(known_mj)) if block in _SUMS else [*map(round, known_mj)]
        return AppleSiliconMeasurement(**fields)


def apple_silicon_is_available() -> bool:
    return bool(Survey().of(AppleSilicon._sensors))
