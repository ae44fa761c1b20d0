"""The measurements of a sweep, their file, and the rules that choose among them."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from operator import attrgetter
from pathlib import Path


@dataclass
class PowerLimitMeasurement:
    """A limit in watts, and the joules and seconds of the steps that were measured under it."""

    power_limit: int
    energy: float
    time: float

    def __post_init__(self) -> None:
        self.power_limit = int(self.power_limit)
        self.energy, self.time = float(self.energy), float(self.time)
        if not (self.power_limit > 0 and self.energy > 0 and self.time > 0):
            raise ValueError(f"every figure must be above 0 in {self}")


def load_profile(path: Path) -> list[PowerLimitMeasurement]:
    try:
        rows = json.loads(path.read_bytes())["measurements"]
        if not rows:
            raise ValueError("it has no measurements")
        return [PowerLimitMeasurement(r["power_limit"], r["energy"], r["time"]) for r in rows]
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        message = f"{path} is not a profile ({error!r}); delete it to measure again"
        raise ValueError(message) from error


def save_profile(path: Path, measurements: list[PowerLimitMeasurement]) -> None:
    path.write_text(json.dumps({"measurements": list(map(asdict, measurements))}, indent=4))


class OptimumSelector(ABC):
    @abstractmethod
    def select(self, measurements: list[PowerLimitMeasurement]) -> int:
        """The limit to keep, in watts."""


class Energy(OptimumSelector):
    """The least energy."""

    def select(self, measurements: list[PowerLimitMeasurement]) -> int:
        return min(measurements, key=attrgetter("energy")).power_limit


class Time(OptimumSelector):
    """The least time."""

    def select(self, measurements: list[PowerLimitMeasurement]) -> int:
        return min(measurements, key=attrgetter("time")).power_limit


class ZeusCost(OptimumSelector):
    """The least mix of energy, with the weight `eta_knob`, and time at the GPUs' highest limit."""

    def __init__(self, eta_knob: float, world_size: int = 1) -> None:
        if not 0 <= eta_knob <= 1:
            raise ValueError(f"eta_knob must be between 0 and 1, not {eta_knob!r}")
        if world_size < 1:
            raise ValueError(f"world_size must be at least 1, not {world_size!r}")
        self.eta_knob, self.world_size = eta_knob, world_size

    def select(self, measurements: list[PowerLimitMeasurement]) -> int:
        highest_w = self.world_size * max(each.power_limit for each in measurements)

        def cost_j(each: PowerLimitMeasurement) -> float:
            return self.eta_knob * each.energy + (1 - self.eta_knob) * highest_w * each.time

        return min(measurements, key=cost_j).power_limit


class MaxSlowdownConstraint(OptimumSelector):
    """The lowest limit within `factor` times the highest one's time, whatever its energy."""

    def __init__(self, factor: float) -> None:
        if factor < 1:
            raise ValueError(f"factor must be at least 1, not {factor!r}")
        self.factor = factor

    def select(self, measurements: list[PowerLimitMeasurement]) -> int:
        longest_s = self.factor * max(measurements, key=attrgetter("power_limit")).time
        return min(each.power_limit for each in measurements if each.time <= longest_s)
