"""Energy in a Hugging Face Trainer's logs.

from joules.hf import EnergyCallback

Trainer(model, args, callbacks=[EnergyCallback()])
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from typing import Any, Callable

from transformers import TrainerCallback

from . import _core
from ._meter import Meter
from ._training import Guarded, Training, guarded

__all__ = ["EnergyCallback", "StepHooks"]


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

        No hook is given the list, so it is taken from the handler that is calling us.
        """
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_name != "call_event":
            frame = frame.f_back
        handler: Any = frame and frame.f_locals.get("self")
        if self in getattr(handler, "callbacks", ()):
            # A new list, because the handler is going through the old one.
            handler.callbacks = [self, *(other for other in handler.callbacks if other is not self)]

    def _close_step(self, state: Any) -> None:
        if self._in_step:
            self._in_step = False
            self.end_step(state)

    @guarded
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._measuring:  # The Trainer has no hook for the exception that ended its last run.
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
        if not self._measuring or logs is None:
            return
        figures = {self._log_prefix + name: value for name, value in self.figures().items()}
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


class _ModelHook:
    """The Trainer has no hook between forward and backward, so the model's own serve."""

    def __init__(self, model: Any, enter_phase: Callable[[str], None], phase: str) -> None:
        import torch

        thread = threading.get_ident()

        def enter(module: Any) -> None:
            # DataParallel's replicas, on their threads, share the model's hooks.
            if module is model and threading.get_ident() == thread:
                enter_phase(phase)

        self._enter = torch.compiler.disable(enter)

    def __call__(self, module: Any, *_: Any) -> None:
        self._enter(module)

    def __reduce__(self) -> tuple[Any, ...]:
        """A saved or copied model gets a hook that does nothing, and that loads without joules."""
        return functools.partial, (sys.audit, "joules.hook")


class EnergyCallback(StepHooks):
    """Measures each optimizer step, and adds the figures to the Trainer's logs.

    Args:
        output: A record to append to, as for `joules.Meter`.
        phases: Also measure forward, backward and optimizer. Their edges wait for the GPU.
        tokens_per_step: Over all processes. Not needed with `include_num_input_tokens_seen`.
        log_prefix: Put before each figure's name.
        meter: A meter to use and leave open, in place of one that is opened for each run.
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
        **settings: Any,
    ) -> None:
        super().__init__(log_prefix)
        self._training = Training(meter, phases, {"output": output, **settings})
        self._tokens_per_step = tokens_per_step
        self._tokens_before = 0
        self._share: float | None = None
        self._model_hooks: list[Any] = []

    @property
    def meter(self) -> Meter | None:
        """The latest run's; None before one, and in processes that do not measure."""
        return self._training.meter

    def begin_run(self, args: Any, state: Any, model: Any) -> None:
        self._share = _node_share(args)
        share = self._share or 1 / int(os.environ.get("SLURM_NNODES") or 1)
        self._training.begin(round(share * getattr(args, "world_size", 1)))
        self._tokens_before = getattr(state, "num_input_tokens_seen", 0)  # Not 0 when resuming.
        if self._training.with_phases and model is not None:
            self._model_hooks = [
                model.register_forward_pre_hook(_ModelHook(model, self._enter_phase, "forward")),
                model.register_forward_hook(_ModelHook(model, self._enter_phase, "backward")),
            ]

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

    def figures(self) -> dict[str, float]:
        return self._training.figures()

    def _abandon(self, state: Any) -> None:
        self.end_run()
        self._measuring = self._in_step = False

    def end_run(self) -> None:
        while self._model_hooks:
            self._model_hooks.pop().remove()
        self._training.end(int(self._measuring))  # Only on_train_end clears that first.
