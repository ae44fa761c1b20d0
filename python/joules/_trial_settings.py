"""What joules.profile is asked for, checked before anything runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._meter import Meter

MOST_TRIALS = 1_000_000  # As in src/trial/trial.h.
_LONGEST_S = 86400
_MOST_ITERATIONS = 10**12
_UNITS = (1e-9, 1e18, "a number")
_UNTIL_SETTLED = -1


def _check(name: str, value: Any, least: float, most: float, what: str = "seconds") -> None:
    kind: Any = Integral if what == "a whole number" else Real
    if isinstance(value, bool) or not isinstance(value, kind):
        raise TypeError(f"{name} takes {what}, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} takes {what} from {least:g} to {most:g}, not {value!r}")


def _ns(time_s: float) -> int:
    return round(float(time_s) * 1e9)


def listed(name: str, values: Iterable[float]) -> list[float]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} takes a list of seconds, not {values!r}")
    if not (found := list(values)):
        raise ValueError(f"{name} is empty; give it seconds such as [1, 2, 5]")
    for value in found:
        _check(name, value, 0, _LONGEST_S)
    return found


@dataclass(frozen=True)
class Settings:
    """The keywords that every function of `joules.profile` takes.

    Attributes:
        trials: How many to run. Default: 10, or at most 100 with `precision`.
        precision: Stops, after 5 trials or more, once the 95% interval is within this share of
            the mean: 0.01 is ±1%.
        warmup_s: How long the target runs, unmeasured, before each window.
        warmup_iterations: The same as a count, which then replaces `warmup_s`.
        warmup_trials: Trials that come first, back to back, and are discarded.
        calibration_iterations: How many to time. Default: enough for 0.2 s.
        iteration_s: The time of an iteration, if known. Calibration is then skipped.
        idle_s: How long to measure idle power; 0 skips that, and is the default in sweeps.
        tolerance: The largest standard deviation, as a share of the mean, that is stable.
        meter: An open meter, which chooses the GPUs, scope, sync and record. Default: a new one.
        window: Gives a context manager to enter around each measured window.
        quiet: Prints no progress, result or doubts. The result still holds them.
        units: The work in one iteration, such as the batch size; each rank gives its own.
            For `compare`, it may be a dict with a value for each target.
        unit: What a unit is called, such as "sample".
    """

    __module__ = "joules.profile"

    trials: int | None = None
    precision: float | None = None
    warmup_s: float = 0.5
    warmup_iterations: int | None = None
    warmup_trials: int = 0
    calibration_iterations: int | None = None
    iteration_s: float | None = None
    idle_s: float = 1
    tolerance: float = 0.01
    meter: Meter | None = None
    window: Callable[[], AbstractContextManager[object]] | None = None
    quiet: bool = False
    units: float | Mapping[str, float] | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        limits: dict[str, tuple[float, float, str]] = {
            "trials": (1, MOST_TRIALS, "a whole number"),
            "precision": (1e-6, 0.5, "a share (0.01 is 1%)"),
            "warmup_s": (0, _LONGEST_S, "seconds"),
            "warmup_iterations": (0, _MOST_ITERATIONS, "a whole number"),
            "warmup_trials": (0, MOST_TRIALS, "a whole number"),
            "calibration_iterations": (1, _MOST_ITERATIONS, "a whole number"),
            "iteration_s": (1e-9, _LONGEST_S, "seconds"),
            "idle_s": (0, _LONGEST_S, "seconds"),
            "tolerance": (0, 0.5, "a share (0.01 is 1%)"),
        }
        for name, limit in limits.items():
            if getattr(self, name) is not None or getattr(Settings, name) is not None:
                _check(name, getattr(self, name), *limit)
        if self.window is not None and not callable(self.window):
            raise TypeError(f"window takes a function, not {self.window!r}")
        if self.unit is not None and not isinstance(self.unit, str):
            raise TypeError(f"unit takes a name such as 'sample', not {self.unit!r}")
        if self.unit is not None and not (self.unit and self.unit.isprintable()):
            raise ValueError(f"unit takes a name such as 'sample', not {self.unit!r}")
        if self.units is not None:
            for value in self.units.values() if isinstance(self.units, Mapping) else [self.units]:
                _check("units", value, *_UNITS)

    def _units_of(self, subjects: list[Subject]) -> list[float]:
        """The work in an iteration of each, or 0 if it is not known."""
        if not isinstance(self.units, Mapping):
            return [float(self.units or 0)] * len(subjects)
        names: list[Any] = [subject.name for subject in subjects]
        if names[0] is None:
            raise TypeError("units takes a number here; a dict is for compare()")
        if set(names) != set(self.units):
            raise ValueError(f"units needs a value for each of {names}, but has {list(self.units)}")
        return [float(self.units[name]) for name in names]

    @property
    def _trial_count(self) -> int:
        return int(self.trials or (100 if self.precision else 10))

    def _row(self, trials: int) -> tuple[float, ...]:
        return (
            trials,
            float(self.precision or 0),
            int(self.warmup_trials),
            int(self.warmup_iterations or 0),
            _ns(self.warmup_s) if self.warmup_iterations is None else 0,
            int(self.calibration_iterations or 0),
            _ns(self.idle_s),
            float(self.tolerance),
        )


def settings_from(keywords: dict[str, Any]) -> Settings:
    known = [field.name for field in fields(Settings)]
    for name in keywords.keys() - known:
        raise TypeError(
            f"there is no keyword {name!r}; beside duration_s and cooldown_s, there are "
            f"{', '.join(known)}. The meter chooses the GPUs"
        )
    return Settings(**keywords)


@dataclass(frozen=True)
class Subject:
    """One configuration to measure."""

    target: int
    duration_s: float
    cooldown_s: float | None
    name: str | None = None

    def __post_init__(self) -> None:
        _check("duration_s", self.duration_s, 1e-6, _LONGEST_S)
        if self.cooldown_s is not None:
            _check("cooldown_s", self.cooldown_s, 0, _LONGEST_S)

    def row(self, iteration_s: float | None) -> tuple[float, ...]:
        cooldown_ns = _UNTIL_SETTLED if self.cooldown_s is None else _ns(self.cooldown_s)
        return self.target, _ns(self.duration_s), cooldown_ns, float(iteration_s or 0)
