"""Energy in a Hugging Face Trainer's logs.

from joules.hf import EnergyCallback

Trainer(model, args, callbacks=[EnergyCallback()])
"""

from __future__ import annotations

import os
import sys
import threading
import weakref
from typing import TYPE_CHECKING, Any

from transformers import TrainerCallback

from . import _core
from ._ending import status_of
from ._hooks import Guarded, MethodHook, ModuleHook, guarded
from ._meter import Meter
from ._training import Training

if TYPE_CHECKING:
    from ._results import Result
    from .tune import PowerLimit

__all__ = ["EnergyCallback", "StepHooks"]


def _calling_trainer() -> Any:
    """No hook is given the Trainer, so it is found among our callers."""
    frame: Any = sys._getframe()
    while frame:
        # Reading every frame's locals would keep the user's variables alive.
        if frame.f_code.co_varnames[:1] == ("self",):
            caller = frame.f_locals.get("self")
            if "callback_handler" in getattr(caller, "__dict__", ()):
                return caller
        frame = frame.f_back
    return None


class StepHooks(Guarded, TrainerCallback):  # type: ignore[misc]
    """Brackets the Trainer's steps on one process of each node, and adds figures to its logs.

    A subclass defines `begin_run`, `begin_step`, `end_step`, `figures` and `end_run`. If one of
    them raises, the callback turns itself off with a warning in `failure_log`.
    """

    def __init__(self, log_prefix: str) -> None:
        self._log_prefix = log_prefix
        self._measuring = False
        self._in_step = False

    def begin_run(self, args: Any, state: Any, model: Any) -> None:
        raise NotImplementedError

    def begin_step(self, state: Any) -> None:
        raise NotImplementedError

    def end_step(self, state: Any) -> None:
        raise NotImplementedError

    def figures(self) -> dict[str, float]:
        raise NotImplementedError

    def _go_first(self) -> None:
        """Loggers are ahead of users' callbacks, and would have a log before it has our figures.

        Only the callback that decides when to log stays ahead, so that we see its decision.
        """
        handler = getattr(_calling_trainer(), "callback_handler", None)
        if handler and self in handler.callbacks:
            # A new list, because the handler is going through the old one.
            handler.callbacks = sorted(
                handler.callbacks,
                key=lambda other: (
                    type(other).__name__ != "DefaultFlowCallback",
                    other is not self,
                ),
            )

    def _close_step(self, state: Any) -> None:
        if self._in_step:
            self._in_step = False
            self.end_step(state)

    @guarded
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._measuring:  # Its last run ended in an exception that no hook saw.
            self._abandon(state)
        if getattr(state, "is_local_process_zero", True):
            self.begin_run(args, state, kwargs.get("model"))
            self._measuring = True
            self._go_first()

    def _abandon(self, state: Any) -> None:
        self.on_train_end(None, state, None)

    @guarded
    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._measuring:
            self._close_step(state)
            self.begin_step(state)
            self._in_step = True

    @guarded
    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._close_step(state)

    @guarded
    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if self._measuring and logs is not None:
            self._add_to_log(state, logs, self.figures())

    def _add_to_log(self, state: Any, logs: Any, figures: dict[str, float]) -> None:
        figures = {self._log_prefix + name: value for name, value in figures.items()}
        history = getattr(state, "log_history", None)
        # The Trainer has already copied the log, for trainer_state.json.
        if history and history[-1].keys() == {*logs, "step"}:
            history[-1].update(figures)
        logs.update(figures)

    @guarded
    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._measuring:
            self._close_step(state)
            self._measuring = False
            self.end_run()


def _node_share(args: Any) -> float | None:
    """This node's part of the job's processes, and so of its tokens; None if it is unknown."""
    world_size: int = getattr(args, "world_size", 1)
    if world_size == 1:
        return 1
    local_size = _core.local_size()
    return local_size / world_size if local_size > 0 else None


def _node_processes(args: Any) -> int:
    share = _node_share(args) or 1 / int(os.environ.get("SLURM_NNODES") or 1)
    return round(share * int(getattr(args, "world_size", 1)))


def _log_follows(args: Any, state: Any, control: Any) -> bool:
    """Whether the Trainer is about to log the step that has just ended."""
    by_epoch = getattr(args, "logging_strategy", None) == "epoch"
    return bool(getattr(control, "should_log", False) or (by_epoch and state.epoch % 1 == 0))


class EnergyCallback(StepHooks):
    """Measures steps, loading, evaluation and checkpoints, and adds figures to the Trainer's logs.

    Args:
        output: A record to append to, as for `joules.Meter`.
        phases: Also measure forward, backward and optimizer. Their edges wait for the GPU.
        tokens_per_step: Over all processes. Not needed with `include_num_input_tokens_seen`.
        log_prefix: Put before each figure's name.
        meter: A meter to use and leave open, in place of one that is opened for each run.
        tune: Searches for the best power limit, as `joules.tune.PowerLimit` does.
        max_slowdown: The share by which that may slow training. None allows any.
        **settings: For `joules.Meter`, such as `gpus` and `labels`.
    """

    def __init__(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        phases: bool = False,
        tokens_per_step: float | None = None,
        log_prefix: str = "joules/",
        meter: Meter | None = None,
        tune: bool = False,
        max_slowdown: float | None = 0.05,
        **settings: Any,
    ) -> None:
        super().__init__(log_prefix)
        self._training = Training(meter, phases, {"output": output, **settings}, tune, max_slowdown)
        self._tokens_per_step = tokens_per_step
        self._tokens_before = 0
        self._share: float | None = None
        self._model_hooks: list[Any] = []
        self._hooked: weakref.WeakSet[Any] = weakref.WeakSet()  # Trainers.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_hooked": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__ = {**attributes, "_hooked": weakref.WeakSet()}

    @property
    def meter(self) -> Meter | None:
        """The latest training run's; None before one, and in processes that do not measure."""
        return self._training.meter

    @property
    def tuner(self) -> PowerLimit | None:
        """With `tune`, the latest training run's; None in processes that do not measure."""
        return self._training.tuner

    @property
    def evaluation(self) -> Result | None:
        """The latest evaluation's figures, for which this waits; None before one."""
        return self._training.evaluation

    # ---- Evaluation and checkpoints ----

    @guarded
    def on_init_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._hook_trainer()

    def _hook_trainer(self) -> None:
        """The Trainer tells of a checkpoint or an evaluation only afterwards, and of no failure."""
        trainer = _calling_trainer()
        if trainer is not None and trainer not in self._hooked:
            self._hooked.add(trainer)
            self._go_first()
            MethodHook(trainer, "evaluation_loop", self._begin_evaluation, self._end_evaluation)
            MethodHook(trainer, "_save_checkpoint", self._begin_checkpoint, self._end_checkpoint)
            MethodHook(trainer, "_inner_training_loop", lambda _: None, self._end_training)

    def _measures(self, trainer: Any) -> bool:
        """The hooks stay on a Trainer from which the callback has been removed."""
        return bool(trainer.state.is_local_process_zero) and (
            self in trainer.callback_handler.callbacks
        )

    @guarded
    def _begin_evaluation(self, trainer: Any) -> None:
        if self._measures(trainer):
            self._training.begin_evaluation(_node_processes(trainer.args))

    @guarded
    def _end_evaluation(self, trainer: Any, error: BaseException | None) -> None:
        if self._measures(trainer):
            self._training.end_evaluation(status_of(error))

    @guarded
    def _begin_checkpoint(self, trainer: Any) -> None:
        if self._measures(trainer) and self._measuring:
            self._training.begin_checkpoint()
            # Under its class's name, the Trainer would replace this callback when it resumes.
            saved = getattr(trainer.state, "stateful_callbacks", {}).setdefault("joules", {})
            saved[self._log_prefix + "energy_j"] = self._training.energy_j()

    @guarded
    def _end_checkpoint(self, trainer: Any, error: BaseException | None) -> None:
        if self._measures(trainer):
            self._training.end_checkpoint()

    # ---- Training ----

    def begin_run(self, args: Any, state: Any, model: Any) -> None:
        self._hook_trainer()
        self._share = _node_share(args)
        self._training.begin(_node_processes(args))
        saved = getattr(state, "stateful_callbacks", {}).get("joules", {})
        self._training.earlier_j = saved.get(self._log_prefix + "energy_j", 0.0)
        self._tokens_before = getattr(state, "num_input_tokens_seen", 0)  # Not 0 when resuming.
        if self._training.with_phases and model is not None:
            self._model_hooks = [
                model.register_forward_pre_hook(self._model_hook(model, "forward")),
                model.register_forward_hook(self._model_hook(model, "backward")),
            ]

    def _model_hook(self, model: Any, phase: str) -> ModuleHook:
        """The Trainer has no hook between forward and backward, so the model's own serve."""
        thread = threading.get_ident()

        def enter(module: Any, *_: Any) -> None:
            # DataParallel's replicas, on their threads, share the model's hooks.
            if module is model and threading.get_ident() == thread:
                self._enter_phase(phase)

        return ModuleHook(enter)

    @guarded
    def _enter_phase(self, name: str | None) -> None:
        self._training.enter_phase(name)

    def on_substep_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._enter_phase(None)

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._enter_phase("optimizer")

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._enter_phase(None)

    def begin_step(self, state: Any) -> None:
        self._training.begin_step(state.global_step + 1)

    def end_step(self, state: Any) -> None:
        seen = getattr(state, "num_input_tokens_seen", 0)
        tokens = self._tokens_per_step or seen - self._tokens_before
        self._tokens_before = seen
        self._training.end_step(tokens * self._share if self._share else None)

    @guarded
    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        super().on_step_end(args, state, control, **kwargs)
        # The Trainer fetches the loss from the GPU only for a log.
        if not _log_follows(args, state, control):
            self._training.finish_step()

    @guarded
    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if logs is not None:
            self._training.finish_step(logs.get("loss"))
            self._add_to_log(state, logs, self.figures())
            self._training.note_bookkeeping()

    def figures(self) -> dict[str, float]:
        return {**self._training.figures(), **self._training.evaluation_figures()}

    @guarded
    def _end_training(self, trainer: Any, error: BaseException | None) -> None:
        """A process that outlives a failure, as a notebook does, must get its power limit back."""
        if self._measuring and self._measures(trainer):
            self._training.end(status_of(error) or 1)
            self._abandon(trainer.state)

    def _abandon(self, state: Any) -> None:
        self.end_run()
        self._measuring = self._in_step = False

    def end_run(self) -> None:
        while self._model_hooks:
            self._model_hooks.pop().remove()
        self._training.end(int(self._measuring))  # Only on_train_end clears that first.
