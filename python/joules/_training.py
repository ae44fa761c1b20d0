"""What the frameworks' callbacks share: a training run's meter, and hooks that never raise."""

from __future__ import annotations

import functools
import inspect
import logging
import os
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Callable, TypeVar, cast

from ._meter import Meter

if TYPE_CHECKING:
    from ._collector import Collector
    from ._results import Result
    from ._sync import Sync
    from ._window import Window

Hook = TypeVar("Hook", bound=Callable[..., None])

_VISIBILITY = (
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
)


class Guarded:
    """A callback that turns itself off at its first failure, with one warning."""

    failure_log = logging.getLogger("joules")
    _disabled = False

    @property
    def disabled(self) -> bool:
        return self._disabled

    def end_run(self) -> None:
        """Stops measuring, if it has begun."""
        raise NotImplementedError


def guarded(hook: Hook) -> Hook:
    @functools.wraps(hook)
    def run(self: Guarded, *args: Any, **kwargs: Any) -> None:
        if self._disabled:
            return
        try:
            hook(self, *args, **kwargs)
        except Exception as error:
            self._disabled = True
            self.failure_log.warning(
                "%s is off and training goes on, since %s failed: %s",
                *(type(self).__name__, hook.__name__, error),
            )
            with suppress(Exception):
                self.end_run()

    return cast(Hook, run)


@dataclass
class _Steps:
    """Sums over the steps whose energy is complete."""

    count: int = 0
    energy_j: float = 0.0
    error_j: float = 0.0
    duration_s: float = 0.0
    peak_power_w: float = 0.0
    tokens: float = 0.0
    token_energy_j: float = 0.0

    def add(self, step: Result) -> None:
        if step.energy_j is None or not step.complete:
            return
        self.count += 1
        self.energy_j += step.energy_j
        self.error_j += step.error_j or 0
        self.duration_s += step.duration_s
        self.peak_power_w = max(self.peak_power_w, step.peak_power_w or 0)
        if step.units:
            self.tokens += step.units
            self.token_energy_j += step.energy_j

    def figures(self) -> dict[str, float]:
        if not self.duration_s:
            return {}
        figures = {
            "energy_per_step_j": self.energy_j / self.count,
            "error_per_step_j": self.error_j / self.count,
            "avg_power_w": self.energy_j / self.duration_s,
            "peak_power_w": self.peak_power_w,
        }
        if self.tokens:
            figures["energy_per_token_j"] = self.token_energy_j / self.tokens
        return figures


def _sees_too_few_gpus(processes: int) -> bool:
    """Whether a launcher has shown this process fewer GPUs than its node has processes."""
    counts = [len(os.environ[name].split(",")) for name in _VISIBILITY if os.environ.get(name)]
    return min(counts, default=processes) < processes


class Training:
    """The steps and phases of one training run after another. Nothing here waits for a sensor."""

    def __init__(self, meter: Meter | None, phases: bool, options: dict[str, Any]) -> None:
        given = {key: value for key, value in options.items() if value is not None}
        if meter is not None and given:
            raise TypeError(f"give either a meter or the settings for one, such as {min(given)}")
        inspect.signature(Meter).bind(**given)  # A misspelt setting is an error now, not in a hook.
        self._sync: Sync = options.get("sync", "auto" if phases else None)
        self._options = {"fresh": True, "per_node": True, **given, "sync": None}
        self.with_phases = phases
        self._owns_meter = meter is None
        self._covers_node = True
        self._meter = meter
        self._closing: threading.Thread | None = None
        self._start_s: float | None = None
        self._step: Window | None = None
        self._phase: Window | None = None
        self._entries: Counter[str] = Counter()  # Of each phase, and under "" of the steps.
        self._collector: Collector | None = None
        self._since_log = _Steps()
        self._logged = _Steps()  # Stands in until another step has settled.
        self._logged_count = 0  # The steps that had ended at the last log.

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for a spawned process, has the settings and opens a meter of its own."""
        return Training, (None, self.with_phases, {**self._options, "sync": self._sync})

    @property
    def meter(self) -> Meter | None:
        """After a run, this waits until its figures are final and its record is finished."""
        if self._closing:
            self._closing.join()
        return self._meter

    @property
    def running(self) -> bool:
        return self._start_s is not None

    @property
    def in_step(self) -> bool:
        return self._step is not None

    def begin(self, node_processes: int) -> None:
        self.end(1)
        physical = self._options.get("numbering") == "physical"
        self._covers_node = physical or not _sees_too_few_gpus(node_processes)
        if not self._covers_node:
            Guarded.failure_log.warning(
                "This process sees fewer GPUs than its node has processes, so the energy covers "
                "only its own, and there is none per token. For the whole job, put joules inside "
                "the launcher, as in `srun joules run`."
            )
        if self._owns_meter:
            # The last run's meter stays referenced by its thread until it has closed.
            options = self._options if self._covers_node else {**self._options, "per_node": False}
            self._meter, self._closing = Meter(**options), None
        self._start_s = time.monotonic()
        if self._meter is not None:
            self._collector = self._meter.collector()
            self._meter._run.training = True
        self._entries.clear()
        self._since_log, self._logged, self._logged_count = _Steps(), _Steps(), 0

    def end(self, status: int) -> None:
        """`status` is 0 if training ran to its end. A step that is still open is left out."""
        if self._meter is None or not self.running:
            return
        self._start_s = None
        self._meter._run.training = False
        self._meter._run.set_status(status)
        for window in filter(None, (self._phase, self._step)):
            window.cancel()
        self._step = self._phase = None
        if self._owns_meter:
            self._closing = threading.Thread(
                target=self._close, args=[self._meter, status], name="joules-close"
            )
            self._closing.start()

    @staticmethod
    def _close(meter: Meter, status: int) -> None:
        meter._close(status)
        run, phases = meter.summary(), meter.phases()
        causes = {f"The phase {name!r}": phase.cause_text for name, phase in phases.items()}
        for what, cause in {"A step": run.step_cause_text, **causes}.items():
            if cause and run.energy_j is not None:
                Guarded.failure_log.warning("%s is not separable. %s", what, cause)

    def begin_step(self, number: int) -> None:
        if self._meter is not None and self.running:
            self._step = self._meter.step(number, sync=self._sync).begin()

    def enter_phase(self, name: str | None) -> None:
        """Ends the phase that is open. Outside a step, as in validation, none is entered."""
        if self._phase is not None:
            self._phase.end()
            self._phase = None
        if name and self.with_phases and self.in_step and self._meter is not None:
            self._phase = self._meter.begin(name, sync=self._sync)
            self._entries[name] += 1

    def end_step(self, tokens: float | None) -> None:
        """`tokens` are this node's, as the energy is."""
        self.enter_phase(None)
        step, self._step = self._step, None
        if step is None or self._collector is None:
            return
        if tokens and self._covers_node:
            step.units, step.unit = tokens, "token"
        early = step.end().peek()
        self._entries[""] += 1
        # The sensor smears a short step into the pauses around it, which only settling undoes.
        if early.firm:
            self._since_log.add(early)
        else:
            self._collector.add(step)
        if not self._logged.count:  # Nothing better is known until a step has settled.
            self._logged.add(early)
        self._collect()

    def _collect(self) -> None:
        for _, step in self._collector.take() if self._collector else ():
            self._since_log.add(step)

    def figures(self) -> dict[str, float]:
        """The run's energy so far, and means over the steps that settled since the last call."""
        if self._meter is None or self._start_s is None:
            return {}
        self._collect()
        figures = {}
        if self._entries[""] > self._logged_count:  # An evaluation's log has no new steps.
            self._logged_count = self._entries[""]
            if self._since_log.count:
                self._logged, self._since_log = self._since_log, _Steps()
            figures = self._logged.figures()
        if figures and self.with_phases:
            figures.update(self._phase_figures(self._meter))
        run = self._meter.energy(self._start_s, time.monotonic(), wait=False)
        if run.energy_j is not None and run.complete:
            figures["energy_j"] = run.energy_j
        return figures

    def _phase_figures(self, meter: Meter) -> dict[str, float]:
        """A settled window's mean, times how many of them a step has."""
        figures = {}
        for name, phase in meter.phases(wait=False).items():
            if self._entries[name] and phase.complete and phase.energy_j is not None:
                share = self._entries[name] / self._entries[""] / phase.count
                figures[f"{name}_per_step_j"] = phase.energy_j * share
                figures[f"{name}_error_per_step_j"] = (phase.error_j or 0) * share
                figures[f"{name}_separable"] = float(phase.separable)
        return figures
