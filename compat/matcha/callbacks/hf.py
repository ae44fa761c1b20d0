"""matcha's callback for the Hugging Face Trainer, on the hooks of `joules.hf`."""

from __future__ import annotations

import logging
import math
import sys
from typing import Any

from joules.hf import StepHooks

from .._backends import GpuSpec
from .._results import SessionResult, StepResult
from .._session import Session


class StepEnergyCallback(StepHooks):
    """Adds GPU energy to the Trainer's logs. A `session` that is passed in is left running."""

    failure_log = logging.getLogger(__name__)

    def __init__(
        self,
        gpus: GpuSpec = "all",
        interval_ms: int = 100,
        log_prefix: str = "matcha/",
        quiet: bool = False,
        session: Session | None = None,
    ) -> None:
        super().__init__(log_prefix)
        self._gpus, self._interval_ms, self._quiet = gpus, interval_ms, quiet
        self._owns_session = session is None
        self._session = session or Session(gpus, interval_ms)
        self._energy_before_j = 0.0
        self._steps_before = 0
        self._last_step: StepResult | None = None

    @property
    def last_step(self) -> StepResult | None:
        return self._last_step and self._session.last_step

    @property
    def result(self) -> SessionResult | None:
        return self._session.result

    @property
    def cumulative_energy_j(self) -> float:
        """The sum over this training run's steps."""
        return self._step_energy_j() - self._energy_before_j if self._last_step else 0.0

    def _step_energy_j(self) -> float:
        return self._session._started("cumulative_energy_j").step_energy_j

    def begin_run(self, args: Any, state: Any, model: Any) -> None:
        if self._owns_session and self._session.result:
            self._session = Session(self._gpus, self._interval_ms)
        if not self._session.is_running:
            self._session.start()
        self._energy_before_j, self._last_step = self._step_energy_j(), None
        session = self._session
        self._steps_before = session.steps_completed
        self._say(
            f"matcha: metering {session.gpu_name} "
            f"(source={session.energy_source}, interval={session._interval_ms}ms)"
        )

    def begin_step(self, state: Any) -> None:
        self._session.step_begin()

    def end_step(self, state: Any) -> None:
        self._last_step = self._session.step_end(state.global_step)

    def figures(self) -> dict[str, float]:
        if not (step := self.last_step):
            return {}
        # Until it has settled, a short step is smeared into the pauses around it. So it is logged
        # at the power of the latest one that has.
        recording = self._session._started("on_log")
        firm = (
            recording.steps[recording.firm_place]
            if recording.firm_place >= self._steps_before
            else step
        )
        figures = {
            "energy_j": round(self.cumulative_energy_j, 3),
            "energy_step_j": round(firm.avg_power_w * step.duration_s, 3),
            "power_avg_w": round(firm.avg_power_w, 1),
            "power_peak_w": round(firm.peak_power_w, 1),
        }
        return {name: value for name, value in figures.items() if not math.isnan(value)}

    def end_run(self) -> None:
        if self._owns_session and self._session.is_running:
            run = self._session.stop()
            self._say(
                f"matcha_energy gpus:{run.gpu_name} total:{run.total_energy_j:.0f}J "
                f"({run.energy_wh:.2f}Wh) duration:{run.total_duration_s:.1f}s "
                f"avg_power:{run.avg_power_w:.0f}W peak_power:{run.peak_power_w:.0f}W "
                f"samples:{run.total_samples}"
            )

    def _say(self, line: str) -> None:
        if not self._quiet:
            print(line, file=sys.stderr, flush=True)
