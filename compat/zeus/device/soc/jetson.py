"""NVIDIA Jetson, whose power rails joules integrates."""

from __future__ import annotations

from dataclasses import dataclass

from zeus.device._survey import Survey
from zeus.device.soc._native import NativeMeasurement, NativeSoC
from zeus.device.soc.common import ZeusSoCInitError

# A rail goes in the first field that has a word in its name.
_WORDS = {
    "cpu_energy_mj": ("cpu",),
    "gpu_energy_mj": ("gpu",),
    "total_energy_mj": ("system", "_in", "total", "module"),  # The last is joules' sum of rails.
}


class ZeusJetsonInitError(ZeusSoCInitError): ...


@dataclass
class JetsonMeasurement(NativeMeasurement):
    cpu_energy_mj: float | None = None
    gpu_energy_mj: float | None = None
    total_energy_mj: float | None = None


class Jetson(NativeSoC[JetsonMeasurement]):
    _sensors = ("jetson",)
    _init_error = ZeusJetsonInitError

    def _measurement(self, energies_j: dict[str, float | None]) -> JetsonMeasurement:
        fields: dict[str, float] = {}
        for rail, energy_j in energies_j.items():
            names = [f for f, words in _WORDS.items() if any(w in rail.lower() for w in words)]
            if names and energy_j is not None:
                fields.setdefault(names[0], energy_j * 1e3)  # A carrier's rails come later.
        return JetsonMeasurement(**fields)


def jetson_is_available() -> bool:
    return bool(Survey().of(Jetson._sensors))
