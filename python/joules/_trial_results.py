"""What joules.profile returns. What was not measured is None."""

from __future__ import annotations

from dataclasses import dataclass, field

from ._figure import figure


def _with_unit(value: Estimate | None, unit: str) -> str:
    return "not measured" if value is None else f"{value} {unit}"


@dataclass(frozen=True)
class Estimate:
    """A mean over trials. `margin` is half the width of its 95% interval; None for one trial."""

    mean: float
    stddev: float | None
    margin: float | None

    @property
    def low(self) -> float | None:
        return None if self.margin is None else self.mean - self.margin

    @property
    def high(self) -> float | None:
        return None if self.margin is None else self.mean + self.margin

    def __float__(self) -> float:
        return self.mean

    def __str__(self) -> str:
        return figure(self.mean) + ("" if self.margin is None else f" ± {figure(self.margin, 2)}")


@dataclass(frozen=True)
class Trial:
    """One measured window. `error_j` is the meter's bound, and `cooldown_s` the wait before it."""

    iterations: int
    energy_j: float | None
    time_s: float
    error_j: float | None
    temperature_before_c: float | None
    temperature_after_c: float | None
    cooldown_s: float

    @property
    def energy_per_iteration_j(self) -> float | None:
        return None if self.energy_j is None else self.energy_j / self.iterations

    @property
    def time_per_iteration_s(self) -> float:
        return self.time_s / self.iterations


@dataclass(frozen=True)
class Profile:
    """The trials of one configuration.

    The intervals come from the spread between trials. `error_per_iteration_j`, the meter's own
    bound, also covers errors that repeat in each. The sensor's gain error is in neither.
    """

    energy_per_iteration_j: Estimate | None
    time_per_iteration_s: Estimate
    power_w: Estimate | None
    error_per_iteration_j: float | None
    above_idle_per_iteration_j: Estimate | None
    temperature_before_c: float | None
    temperature_after_c: float | None
    idle_power_w: float | None
    duration_s: float
    cooldown_s: float | None
    iterations: int
    stable: bool
    warnings: tuple[str, ...]
    trials: tuple[Trial, ...] = field(repr=False)
    units: float | None = None
    unit: str | None = None
    energy_per_unit_j: Estimate | None = None
    time_per_unit_s: Estimate | None = None
    error_per_unit_j: float | None = None

    @property
    def _per_unit(self) -> str:
        return f"per {self.unit or 'unit'}"

    def _temperatures(self) -> str:
        before, after = self.temperature_before_c, self.temperature_after_c
        return "" if before is None or after is None else f"{before:.1f} to {after:.1f} °C"

    def __str__(self) -> str:
        above_idle = self.above_idle_per_iteration_j
        rows = {
            "energy": _with_unit(self.energy_per_iteration_j, "J per iteration"),
            "above idle": above_idle and f"{above_idle} J, idling at {self.idle_power_w:.1f} W",
            "time": f"{self.time_per_iteration_s} s per iteration",
            "power": self.power_w and f"{self.power_w} W",
            "work": self.units and f"{self.units:.15g} units per iteration, and {self._per_unit}:",
            "  energy": self.energy_per_unit_j and f"{self.energy_per_unit_j} J",
            "  time": self.time_per_unit_s and f"{self.time_per_unit_s} s",
            "temperature": self._temperatures(),
            "trials": f"{len(self.trials)}, with {self.iterations} iterations in each"
            + ("; ± is a 95% interval" if len(self.trials) > 1 else ""),
        }
        return "\n".join(f"{label:<12} {text}" for label, text in rows.items() if text)


@dataclass(frozen=True)
class Sweep:
    """Profiles that differ in `parameter`, which is "duration_s" or "cooldown_s"."""

    parameter: str
    profiles: tuple[Profile, ...]

    @property
    def recommended_s(self) -> float | None:
        """The shortest value that was stable, if any was."""
        values: list[float] = [getattr(p, self.parameter) for p in self.profiles if p.stable]
        return min(values, default=None)

    def __str__(self) -> str:
        lines = [f"{self.parameter:>10}  {'energy per iteration':>22}  {'stddev':>7}  temperature"]
        for profile in self.profiles:
            main = profile.energy_per_iteration_j or profile.time_per_iteration_s
            spread = (
                f"{main.stddev / main.mean:.2%}" if main.stddev is not None and main.mean else "-"
            )
            lines.append(
                f"{getattr(profile, self.parameter):>10g}  "
                f"{_with_unit(profile.energy_per_iteration_j, 'J'):>22}  {spread:>7}  "
                f"{profile._temperatures():<16} {'stable' if profile.stable else 'not stable'}"
            )
        if self.recommended_s is None:
            return "\n".join([*lines, "None was stable: try longer ones."])
        return "\n".join([*lines, f"Recommended: {self.parameter}={self.recommended_s:g}"])


@dataclass(frozen=True)
class Ratio:
    """One mean over another, with its interval. `significant` means that this excludes 1."""

    value: float
    low: float | None
    high: float | None
    significant: bool

    def __str__(self) -> str:
        if self.low is None:
            return f"{self.value:.3f}x, with no interval"
        return f"{self.value:.3f}x ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Comparison:
    """Each target's profile, and its ratios to the first. All intervals together hold at 95%."""

    profiles: dict[str, Profile]
    energy_ratios: dict[str, Ratio | None]
    time_ratios: dict[str, Ratio | None]
    energy_per_unit_ratios: dict[str, Ratio | None] = field(default_factory=dict)
    time_per_unit_ratios: dict[str, Ratio | None] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = []
        for name, profile in self.profiles.items():
            lines += [f"{name!r}", *(f"  {line}" for line in str(profile).splitlines())]
        first, baseline = next(iter(self.profiles.items()))
        energies, times, basis = self.energy_ratios, self.time_ratios, ""
        if baseline.units:
            energies, times = self.energy_per_unit_ratios, self.time_per_unit_ratios
            basis = f", {baseline._per_unit}"
        for name, energy in energies.items():
            duration = times[name]
            headline = energy or duration
            same = headline and not headline.significant and len(self.profiles[name].trials) > 1
            verdict = ", no significant difference" if same else ""
            lines += [
                f"{name!r} against {first!r}{basis}",
                f"  {'energy':<12} " + (f"{energy}{verdict}" if energy else "not measured"),
                f"  {'time':<12} {duration}{'' if energy else verdict}",
            ]
        return "\n".join(lines)
