"""Repeated, thermally settled trials of a function, with confidence intervals.

    result = joules.profile.measure(train_step)
    print(result.energy_per_iteration_j)

A target takes no arguments and runs one iteration. Under torch.distributed every rank makes the
same call and gets the same result, and rank 0 reports it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ._trial_results import Comparison, Estimate, Profile, Ratio, Sweep, Trial
from ._trial_runner import Target, session
from ._trial_settings import Settings, Subject, listed, settings_from

__all__ = [
    "Comparison",
    "Estimate",
    "Profile",
    "Ratio",
    "Settings",
    "Sweep",
    "Trial",
    "calibrate",
    "compare",
    "measure",
    "sweep",
    "sweep_cooldown",
    "sweep_duration",
]

_DURATIONS_S = (0.5, 1, 2, 5, 10)
_COOLDOWNS_S = (0, 1, 2, 5, 10)


def calibrate(target: Target, **settings: Any) -> float:
    """The seconds that one iteration takes."""
    with session([target], settings_from(settings)) as trials:
        return trials.calibrate()


def measure(
    target: Target, *, duration_s: float = 5, cooldown_s: float | None = None, **settings: Any
) -> Profile:
    """The energy and time of one iteration of `target`.

    Each trial cools down, warms up, and then measures as many iterations as fill `duration_s`.
    The cooldown lasts `cooldown_s`, or by default until the temperature has settled. The other
    keywords are those of `Settings`.
    """
    subject = Subject(0, duration_s, cooldown_s)
    with session([target], settings_from(settings)) as trials:
        return trials.show(trials.profile([subject])[0])


def compare(
    targets: Mapping[str, Target],
    *,
    duration_s: float = 5,
    cooldown_s: float | None = None,
    **settings: Any,
) -> Comparison:
    """Measures the targets in interleaved trials, and compares each with the first."""
    if not isinstance(targets, Mapping):
        raise TypeError(f"targets takes a dict such as {{'old': f, 'new': g}}, not {targets!r}")
    if len(targets) < 2:
        raise ValueError("compare() needs two targets or more; measure() takes one")
    subjects = [Subject(i, duration_s, cooldown_s, name) for i, name in enumerate(targets)]
    checked = settings_from(settings)
    if checked.iteration_s is not None:
        raise ValueError("iteration_s cannot hold for several targets; leave it out")
    with session(list(targets.values()), checked) as trials:
        return trials.show(trials.compare(subjects))


def sweep_duration(
    target: Target,
    durations_s: Iterable[float] = _DURATIONS_S,
    *,
    cooldown_s: float | None = None,
    **settings: Any,
) -> Sweep:
    """Measures with each duration in turn, and recommends the shortest that is stable."""
    subjects = [Subject(0, value, cooldown_s) for value in listed("durations_s", durations_s)]
    with session([target], _for_sweep(settings)) as trials:
        return trials.show(Sweep("duration_s", trials.profile(subjects)))


def sweep_cooldown(
    target: Target,
    cooldowns_s: Iterable[float] = _COOLDOWNS_S,
    *,
    duration_s: float = 5,
    **settings: Any,
) -> Sweep:
    """Measures after each cooldown in turn, and recommends the shortest that is stable."""
    subjects = [Subject(0, duration_s, value) for value in listed("cooldowns_s", cooldowns_s)]
    with session([target], _for_sweep(settings)) as trials:
        return trials.show(Sweep("cooldown_s", trials.profile(subjects)))


def sweep(
    target: Target,
    durations_s: Iterable[float] = _DURATIONS_S,
    cooldowns_s: Iterable[float] = _COOLDOWNS_S,
    **settings: Any,
) -> tuple[Sweep, Sweep]:
    """Sweeps the durations and then the cooldowns, each with the other at its longest."""
    durations, cooldowns = listed("durations_s", durations_s), listed("cooldowns_s", cooldowns_s)
    subjects = [Subject(0, value, max(cooldowns)) for value in durations]
    subjects += [Subject(0, max(durations), value) for value in cooldowns]
    with session([target], _for_sweep(settings)) as trials:
        profiles = trials.profile(subjects)
        return (
            trials.show(Sweep("duration_s", profiles[: len(durations)])),
            trials.show(Sweep("cooldown_s", profiles[len(durations) :])),
        )


def _for_sweep(settings: dict[str, Any]) -> Settings:
    # Idle power depends on the cooldown, so no one figure would suit every row.
    return settings_from({"idle_s": 0, **settings})
