"""What the frameworks' callbacks share: a training run's meter, and the figures for its logs."""

from __future__ import annotations

import inspect
import os
import threading
import time
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._hooks import Guarded
from ._meter import Meter
from ._stages import CHECKPOINT, DATA_IN_STEP, EVALUATION, Stages
from .tune import PowerLimit, check_slowdown

if TYPE_CHECKING:
    from ._collector import Collector
    from ._results import Result
    from ._sync import Sync
    from ._window import Window

_STEP_PHASES = ("forward", "backward", "optimizer")
_VISIBILITY = (
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
)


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


def _close_on_thread(meter: Meter, status: int) -> threading.Thread:
    """The thread keeps the meter alive until it has closed."""

    def close() -> None:
        meter._close(status)
        run, phases = meter.summary(), meter.phases()
        # The stages between steps are too brief to be separable in any run that wastes nothing.
        causes = {f"The phase {n!r}": phases[n].cause_text for n in _STEP_PHASES if n in phases}
        for what, cause in {"A step": run.step_cause_text, **causes}.items():
            if cause and run.energy_j is not None:
                Guarded.failure_log.warning("%s is not separable. %s", what, cause)

    thread = threading.Thread(target=close, name="joules-close")
    thread.start()
    return thread


class Training:
    """One training run after another, and evaluations outside them. Nothing waits for a sensor."""

    def __init__(
        self,
        meter: Meter | None,
        phases: bool,
        options: dict[str, Any],
        tune: bool = False,
        max_slowdown: float | None = None,
    ) -> None:
        check_slowdown(max_slowdown)
        if not isinstance(tune, bool):
            raise TypeError(f"tune is True or False; for a slowdown, add max_slowdown={tune!r}")
        self._tuning = tune, max_slowdown
        self.tuner: PowerLimit | None = None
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
        self._run_id: str | None = None
        self._closing: list[threading.Thread] = []
        self._stages: Stages | None = None  # While training runs.
        self._start_s = 0.0
        self.earlier_j: float | None = 0.0  # Spent before this run; None if it is unknown.
        self._ended: tuple[Window, float] | None = None  # A step that waits for its loss.
        self._entries: Counter[str] = Counter()  # Of each phase, and under "" of the steps.
        self._collector: Collector | None = None
        self._since_log = _Steps()
        self._logged = _Steps()  # Stands in until another step has settled.
        self._logged_count = 0  # The steps that had ended at the last log.
        self._outside: tuple[Meter, Stages] | None = None  # An evaluation outside training.
        self._evaluation: Window | None = None
        self._evaluation_is_new = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for a spawned process, has the settings and opens a meter of its own."""
        return Training, (
            None,
            self.with_phases,
            {**self._options, "sync": self._sync},
            *self._tuning,
        )

    def _await_closing(self) -> None:
        for thread in self._closing:
            thread.join()

    @property
    def meter(self) -> Meter | None:
        """After a run, this waits until its figures are final and its record is finished."""
        if not self.running:
            self._await_closing()
        return self._meter

    @property
    def evaluation(self) -> Result | None:
        """The latest one's settled figures."""
        self._await_closing()
        return self._evaluation.result() if self._evaluation else None

    @property
    def running(self) -> bool:
        return self._stages is not None

    @property
    def in_step(self) -> bool:
        return self._stages is not None and self._stages.in_step

    # ---- Runs ----

    def _open_meter(self, node_processes: int, run_id: str | None = None) -> Meter:
        physical = self._options.get("numbering") == "physical"
        self._covers_node = physical or not _sees_too_few_gpus(node_processes)
        if self._meter is not None and not self._owns_meter:
            return self._meter
        options = {"run_id": run_id, **self._options}
        return Meter(**(options if self._covers_node else {**options, "per_node": False}))

    def _close_meter(self, meter: Meter, status: int) -> None:
        if self._owns_meter:
            self._closing = [thread for thread in self._closing if thread.is_alive()]
            self._closing.append(_close_on_thread(meter, status))

    def begin(self, node_processes: int) -> None:
        self.end(1)
        # Evaluations from before the first training belong to its run.
        run_id = self._run_id if self._meter is None else None
        self._meter = meter = self._open_meter(node_processes, run_id)
        self._start_s = time.monotonic()
        self._stages = Stages(meter, self._sync)
        self._run_id = meter.summary(wait=False).run_id
        if not self._covers_node:
            Guarded.failure_log.warning(
                "This process sees fewer GPUs than its node has processes, so the energy covers "
                "only its own, and there is none per token. For the whole job, put joules inside "
                "the launcher, as in `srun joules run`."
            )
        self._collector = meter.collector()
        meter._run.training = True
        self._entries.clear()
        self._since_log, self._logged, self._logged_count = _Steps(), _Steps(), 0
        self._evaluation_is_new = False
        self._begin_tuning(meter, node_processes)

    def _begin_tuning(self, meter: Meter, node_processes: int) -> None:
        tune, max_slowdown = self._tuning
        self.tuner = PowerLimit(meter, max_slowdown) if tune and self._covers_node else None
        if self.tuner:
            self.tuner._board.stride = node_processes
            self.tuner.__enter__()
        elif tune:
            Guarded.failure_log.warning(
                "The power limit is not being tuned, since this process cannot see all of its "
                "node's GPUs. Have the launcher show them all to every process."
            )

    def end(self, status: int) -> None:
        """`status` is 0 if training ran to its end. A step that is still open is left out."""
        if self.tuner:
            self.tuner.close()
        if self._outside:
            self.end_evaluation(status)
        stages = self._stages
        if self._meter is None or stages is None:
            return
        self._meter._run.training = False
        try:
            self.finish_step()
            stages.end(failed=bool(status))
            self.earlier_j = self.energy_j()  # For a checkpoint that is saved afterwards.
        finally:
            self._stages = None
            self._meter._run.set_status(status)
            self._close_meter(self._meter, status)

    # ---- Steps ----

    def begin_step(self, number: int) -> None:
        if self._stages:
            self.finish_step()
            self._stages.begin_step(number)
            self._evaluation_is_new = False

    def enter_phase(self, name: str | None) -> None:
        """Ends the phase that is open. Outside a step, as in validation, none is entered."""
        name = name if self.with_phases else None
        if self._stages and self._stages.enter_part(name) and name:
            self._entries[name] += 1

    def load_in_step(self) -> None:
        """The step goes on with another batch."""
        if self._stages:
            self._stages.enter_part(DATA_IN_STEP)

    def end_step(self, tokens: float | None) -> None:
        """`tokens` are this node's, as the energy is. `finish_step` should follow soon."""
        if not self._stages:
            return
        self._ended = self._stages.end_step()
        self._entries[""] += 1
        if self._ended and tokens and self._covers_node:
            self._ended[0].units, self._ended[0].unit = tokens, "token"

    def finish_step(self, loss: float | None = None) -> None:
        """Hands over the step that has just ended, if there is one, with its loss."""
        ended, self._ended = self._ended, None
        if ended is None or self._collector is None:
            return
        step, end_s = ended
        if loss is not None:
            step.set_metric("loss", loss)
        early = step.end(at=end_s).peek()
        # The sensor smears a short step into the pauses around it, which only settling undoes.
        if early.firm:
            self._since_log.add(early)
        else:
            self._collector.add(step)
        if not self._logged.count:  # Nothing better is known until a step has settled.
            self._logged.add(early)
        self._collect()

    # ---- Between steps ----

    def note_bookkeeping(self) -> None:
        if self._stages:
            self._stages.note_bookkeeping()

    def begin_checkpoint(self) -> None:
        if self._stages:
            self.finish_step()
            self._stages.begin_pause(CHECKPOINT)

    def end_checkpoint(self) -> None:
        if self._stages:
            self._stages.end_pause()

    def begin_evaluation(self, node_processes: int) -> None:
        if self._stages:
            self.finish_step()
            self._stages.begin_pause(EVALUATION)
        else:
            # With another id, `joules diff` would take it for a repeat of the training.
            meter = self._open_meter(node_processes, self._run_id)
            self._outside = meter, Stages(meter, self._sync, EVALUATION)
            self._run_id = meter.summary(wait=False).run_id

    def end_evaluation(self, status: int = 0) -> None:
        """Outside training, a `status` other than 0 marks the record as failed."""
        outside, self._outside = self._outside, None
        if outside:
            meter, stages = outside
            try:
                self._evaluation = stages.end(failed=bool(status))
            finally:
                self._close_meter(meter, status)
        elif self._stages:
            self._evaluation = self._stages.end_pause()
        self._evaluation_is_new = not status

    # ---- Figures ----

    def _collect(self) -> None:
        for _, step in self._collector.take() if self._collector else ():
            self._since_log.add(step)

    def energy_j(self) -> float | None:
        """Since training first began; None if some of it was not measured."""
        if self._meter is None or not self.running or self.earlier_j is None:
            return self.earlier_j
        run = self._meter.energy(self._start_s, time.monotonic(), wait=False)
        return self.earlier_j + run.energy_j if run.energy_j is not None and run.complete else None

    def evaluation_figures(self) -> dict[str, float]:
        """Those of an evaluation that has just ended, once."""
        is_new, self._evaluation_is_new = self._evaluation_is_new, False
        result = self._evaluation.peek() if is_new and self._evaluation else None
        if result is None or result.energy_j is None or not result.complete:
            return {}
        return {"evaluation_energy_j": result.energy_j, "evaluation_error_j": result.error_j or 0}

    def figures(self) -> dict[str, float]:
        """The run's energy so far, and means over the steps that settled since the last call."""
        if self._meter is None or not self.running:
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
        if figures and self.tuner and self.tuner.settled and (choice := self.tuner.choice):
            low, high = choice.saving_interval
            figures.update(
                power_limit_w=choice.limit_w, saving=choice.saving, saving_low=low, saving_high=high
            )
        if (energy_j := self.energy_j()) is not None:
            figures["energy_j"] = energy_j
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
