"""One set of results for every release of matcha. A figure that was not measured is NaN."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class GpuStats:
    idx: int
    energy_j: float
    avg_power_w: float
    peak_power_w: float


@dataclass(repr=False)
class StepResult:
    step: int
    energy_j: float
    duration_s: float
    avg_power_w: float
    peak_power_w: float
    samples: int = 0
    per_gpu: list[GpuStats] = field(default_factory=list)

    @property
    def energy_mwh(self) -> float:
        return self.energy_j / 3.6

    @property
    def energy_kwh(self) -> float:
        return self.energy_j / 3.6e6

    def __repr__(self) -> str:
        return (
            f"Step {self.step}: {self.energy_j:.2f} J ({self.energy_mwh:.2f} mWh) | "
            f"{self.duration_s:.3f}s | avg {self.avg_power_w:.1f}W peak {self.peak_power_w:.1f}W"
        )


@dataclass
class SessionResult:
    total_energy_j: float
    total_duration_s: float
    total_steps: int = 0
    avg_power_w: float = 0.0
    peak_power_w: float = 0.0
    total_samples: int = 0
    gpu_name: str = ""
    gpu_count: int = 1
    steps: list[StepResult] = field(default_factory=list)
    energy_source: str = "counter"
    backend: str = ""
    per_gpu: list[GpuStats] = field(default_factory=list)

    @property
    def energy_wh(self) -> float:
        return self.total_energy_j / 3600

    @property
    def energy_kwh(self) -> float:
        return self.total_energy_j / 3.6e6

    @property
    def j_per_step(self) -> float:
        """The whole total, time between steps included, over the number of steps."""
        return self.total_energy_j / self.total_steps if self.total_steps else 0.0
