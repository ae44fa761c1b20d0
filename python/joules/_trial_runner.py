"""Runs Python targets for the library's trials, which call the methods of Runner."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from . import _core
from ._devices import RawDevice, devices
from ._errors import DeviceError, UnsupportedError
from ._meter import Meter
from ._progress import Progress
from ._results import Device, Result
from ._trial_ranks import Ranks
from ._trial_results import Comparison, Estimate, Profile, Ratio, Trial
from ._trial_settings import MOST_TRIALS, Settings, Subject
from ._warn import warn
from ._window import Window

Target = Callable[[], object]
_Shown = TypeVar("_Shown")

_IDLE = "profile idle"
_MOST_IDLE = 0.5  # Of the power limit. Small boards with a context open idle at up to 0.4.


def _identity(device: Device) -> tuple[str, str]:
    """A UUID names a board on any host, whatever a container calls that host."""
    return "" if device.id.startswith("GPU-") else os.uname().nodename, device.id


def _temperature_c(device: RawDevice) -> float:
    try:
        return device.temperature_c()
    except DeviceError:
        return math.nan


def _has_temperature(device: RawDevice) -> bool:
    """Not by `capabilities`, which reads the energy counter: on some boards that loses energy."""
    try:
        device.temperature_c()
    except DeviceError as error:
        return not isinstance(error, UnsupportedError)
    return True


def _mean(pairs: list[tuple[float, int]]) -> float:
    known = [(value, weight) for value, weight in pairs if not math.isnan(value)]
    return sum(v * w for v, w in known) / sum(w for _, w in known) if known else math.nan


class Runner:
    """A device that several ranks see belongs to the lowest, so that it counts once."""

    now_ns = staticmethod(time.monotonic_ns)

    def __init__(
        self, targets: Sequence[Target], settings: Settings, meter: Meter, ranks: Ranks
    ) -> None:
        self._targets, self._meter, self._ranks = targets, meter, ranks
        self._around = settings.window or contextlib.nullcontext
        self.progress = Progress(ranks.rank == 0 and not settings.quiet)
        self.report = self.progress.update
        self._window: Window | None = None
        self._time_s = math.nan

        seen = {_identity(device) for device in meter.devices if device.in_total}
        taken = set().union(*ranks.gather(seen)[: ranks.rank])
        self._owned = {identity[1] for identity in seen - taken}
        self.thermometers = [
            device
            for device in (devices() if self._owned else ())
            if device.id in self._owned and _has_temperature(device)
        ]

    def read_temperatures(self) -> list[float]:
        return [_temperature_c(device) for device in self.thermometers]

    def rest(self, duration_ns: int, measured: bool) -> None:
        if measured:
            self._time(lambda: time.sleep(duration_ns / 1e9), _IDLE)
        else:
            time.sleep(duration_ns / 1e9)

    def run(self, target: int, iterations: int, measured: bool) -> None:
        function = self._targets[target]

        def loop() -> None:
            for _ in itertools.repeat(None, iterations):
                function()

        if measured:
            self._time(loop, "profile trial", iterations, self._around)
        else:
            self._time(loop, None)

    def _time(
        self,
        work: Callable[[], None],
        name: str | None,
        units: int | None = None,
        around: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
    ) -> None:
        self._meter.synchronize()
        self._ranks.meet()
        self._window = self._meter.window(name, units, None) if name else None
        with around(), self._window or contextlib.nullcontext():
            start_s = time.monotonic()
            work()
            self._meter.synchronize()
            self._time_s = time.monotonic() - start_s
            self._ranks.meet()  # This rank's window may be the one that covers a slower rank's GPU.

    def _energies(self) -> list[tuple[float, float]]:
        if self._window is None:
            return []
        self._window.result()
        # The fit improves as the run goes on, which would pass for a drift between trials.
        result = self._window._run.result(self._window._plain())
        parts: list[Any] = [result] if self._owned else []
        if self._ranks.count > 1:
            parts = [part for part in result.devices if part.device.id in self._owned]
        if self._window.name == _IDLE and (busy := _busy_gpus(result)):
            warn(
                f"{busy[0]} was busy while its idle power was measured, so there is no "
                "figure above idle. Stop its other work first."
            )
            return [(math.nan, math.nan)]
        return [
            (p.energy_j, p.error_j) if p.complete and p.energy_j is not None else (math.nan,) * 2
            for p in parts
        ]

    def collect(self, before_c: float, after_c: float) -> tuple[float, ...]:
        weight = len(self.thermometers)
        own = (self._time_s, self._energies(), (before_c, weight), (after_c, weight))
        rows = self._ranks.gather(own)
        parts = [part for row in rows for part in row[1]] or [(math.nan, math.nan)]
        return (
            max(row[0] for row in rows),
            sum(energy_j for energy_j, _ in parts),
            sum(error_j for _, error_j in parts),
            _mean([row[2] for row in rows]),
            _mean([row[3] for row in rows]),
        )


def _busy_gpus(result: Result) -> list[str]:
    return [
        f"GPU {part.device.index}"
        for part in result.devices
        if part.device.kind == "gpu"
        and part.device.in_total
        and (part.avg_power_w or 0) > _MOST_IDLE * (part.device.power_limit_w or math.inf)
    ]


def _known(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _estimate(mean: float, stddev: float, margin: float) -> Any:
    return Estimate(mean, _known(stddev), _known(margin)) if math.isfinite(mean) else None


def _ratio(value: float, low: float, high: float, significant: int) -> Ratio | None:
    known = math.isfinite(value)
    return Ratio(value, _known(low), _known(high), bool(significant)) if known else None


def _profile(subject: Subject, row: Any, unit: str | None) -> Profile:
    iterations, _, idle_power_w, stable, trials, estimates, doubts, _, units = row
    energy, duration, power, error, above_idle, before, after, _, unit_j, unit_s = estimates
    return Profile(
        energy_per_iteration_j=_estimate(*energy),
        time_per_iteration_s=_estimate(*duration),
        power_w=_estimate(*power),
        error_per_iteration_j=_known(error[0]),
        above_idle_per_iteration_j=_estimate(*above_idle),
        temperature_before_c=_known(before[0]),
        temperature_after_c=_known(after[0]),
        idle_power_w=_known(idle_power_w),
        duration_s=subject.duration_s,
        cooldown_s=subject.cooldown_s,
        iterations=iterations,
        stable=bool(stable),
        warnings=tuple(f"{doubt[0].upper()}{doubt[1:]}." for doubt in doubts),
        trials=tuple(
            Trial(
                iterations,
                _known(energy_j * iterations),
                time_s * iterations,
                _known(error_j * iterations),
                _known(before_c),
                _known(after_c),
                cooldown_s,
            )
            for energy_j, time_s, error_j, before_c, after_c, cooldown_s in trials
        ),
        units=units or None,
        unit=unit,
        energy_per_unit_j=_estimate(*unit_j),
        time_per_unit_s=_estimate(*unit_s),
        error_per_unit_j=_known(error[0] / units) if units else None,
    )


class Session:
    def __init__(self, runner: Runner, settings: Settings, ranks: Ranks) -> None:
        self._runner, self._settings, self._ranks = runner, settings, ranks

    def _run(self, subjects: list[Subject], trials: int, interleaved: bool = False) -> list[Any]:
        if trials * len(subjects) > MOST_TRIALS:
            raise ValueError(f"that is over {MOST_TRIALS} trials in all; ask for fewer")
        rows = [subject.row(self._settings.iteration_s) for subject in subjects]
        own = self._settings._units_of(subjects)
        settings = self._settings._row(trials)
        plan = (rows, interleaved, settings, self._settings.unit, any(own))
        if any(other != plan for other in self._ranks.gather(plan)):
            raise ValueError("the ranks differ in their durations or settings; make them the same")
        units = [sum(each) for each in zip(*self._ranks.gather(own))]
        rows = [(*row, total) for row, total in zip(rows, units)]
        try:
            found = _core.run_trials(
                self._runner, len(self._runner.thermometers), rows, interleaved, settings
            )
        finally:
            self._runner.progress.clear()
        found = self._ranks.gather(found)[0]  # They differ only in how long each rank cooled.
        return [(*row, total) for row, total in zip(found, units)]

    def _profiles(self, subjects: list[Subject], rows: list[Any]) -> tuple[Profile, ...]:
        return tuple(_profile(one, row, self._settings.unit) for one, row in zip(subjects, rows))

    def calibrate(self) -> float:
        return float(self._run([Subject(0, 1, 0)], 0)[0][1])

    def profile(self, subjects: list[Subject]) -> tuple[Profile, ...]:
        return self._profiles(subjects, self._run(subjects, self._settings._trial_count))

    def compare(self, subjects: list[Subject]) -> Comparison:
        rows = self._run(subjects, self._settings._trial_count, interleaved=True)
        names: list[Any] = [subject.name for subject in subjects]
        ratios = (
            {name: _ratio(*row[-2][which]) for name, row in zip(names[1:], rows[1:])}
            for which in range(4)
        )
        return Comparison(dict(zip(names, self._profiles(subjects, rows))), *ratios)

    def show(self, result: _Shown) -> _Shown:
        """A sweep is meant to include poor settings, so it raises no doubts."""
        progress = self._runner.progress
        progress.write(f"{result}\n")
        doubts = list(result.warnings) if isinstance(result, Profile) else []
        if isinstance(result, Comparison):
            doubts = [f"{n!r}: {text}" for n, p in result.profiles.items() for text in p.warnings]
        for doubt in doubts if progress.shown else ():
            warn(doubt)
        return result


@contextlib.contextmanager
def session(targets: Sequence[Target], settings: Settings) -> Iterator[Session]:
    for target in targets:
        if not callable(target):
            raise TypeError(f"a target is a function that runs one iteration, not {target!r}")
        lazy = (
            inspect.iscoroutinefunction,
            inspect.isgeneratorfunction,
            inspect.isasyncgenfunction,
        )
        if any(check(target) for check in lazy):
            raise TypeError(f"calling {target!r} runs nothing; wrap it in a function that does")
    if settings.meter is not None and not isinstance(settings.meter, Meter):
        raise TypeError(f"meter takes a joules.Meter, not {settings.meter!r}")
    if settings.meter is not None and settings.meter._run.stopped():
        raise ValueError("the meter is closed; pass an open one, or none")

    with contextlib.ExitStack() as stack:
        ranks = stack.enter_context(contextlib.closing(Ranks()))
        meter = settings.meter or stack.enter_context(Meter())
        yield Session(Runner(targets, settings, meter, ranks), settings, ranks)
