"""Energy in a Lightning Trainer's loggers.

from joules.lightning import EnergyCallback

Trainer(callbacks=[EnergyCallback()])
"""

from __future__ import annotations

import importlib
import importlib.util
import os
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Callable

from ._ending import status_of
from ._hooks import Guarded, MethodHook, guarded
from ._meter import Meter
from ._training import Training

__all__ = ["EnergyCallback"]

if TYPE_CHECKING:
    from ._results import Result
    from .tune import PowerLimit

    _Callback = object
else:
    # Lightning comes under two names, and each Trainer takes only its own kind of callback.
    _names = ("lightning.pytorch", "pytorch_lightning")
    _found = [name for name in _names if importlib.util.find_spec(name.partition(".")[0])]
    _bases = [importlib.import_module(name).Callback for name in _found or _names]
    _Callback = type("_Callback", tuple(dict.fromkeys(_bases)), {})


def _count_input_ids(batch: Any) -> float | None:
    ids = batch.get("input_ids") if isinstance(batch, Mapping) else None
    return ids.numel() if ids is not None and hasattr(ids, "numel") else None


class _Losses:
    """Brings losses from a GPU without waiting for it: each copy is queued, and read once done."""

    def __init__(self) -> None:
        self._batches: list[Any] = []  # The current step's.
        self._copies: deque[tuple[list[Any], Any]] = deque()  # Each step's, with its CUDA event.
        self._event: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Losses, ()

    def add(self, outputs: Any) -> None:
        import torch

        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            return
        if loss.is_cuda:
            self._batches.append(loss.detach().to("cpu", non_blocking=True))
            self._event = torch.cuda.current_stream(loss.device).record_event()
        elif loss.is_cpu:
            self._batches.append(loss.detach())

    def end_step(self) -> float | None:
        """The mean of the latest step whose losses have arrived since the last call."""
        if self._batches:
            self._copies.append((self._batches, self._event))
            self._batches, self._event = [], None
        latest: list[Any] = []
        while self._copies and (self._copies[0][1] is None or self._copies[0][1].query()):
            latest = self._copies.popleft()[0]
        return sum(map(float, latest)) / len(latest) if latest else None


def _node_processes(trainer: Any) -> int:
    return int(trainer.world_size // trainer.num_nodes)


def _logger_step(trainer: Any) -> int:
    """The loggers' own count, which is below global_step when there are several optimizers."""
    return int(getattr(trainer.fit_loop.epoch_loop, "_batches_that_stepped", trainer.global_step))


class EnergyCallback(Guarded, _Callback):
    """Measures steps, loading, evaluation and checkpoints, and gives figures to the loggers.

    Args:
        output: A record to append to, as for `joules.Meter`.
        phases: Also measure forward, backward and optimizer. Their edges wait for the GPU.
        count_tokens: Gives the tokens in one process's batch. Default: the size of "input_ids".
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
        count_tokens: Callable[[Any], float | None] = _count_input_ids,
        log_prefix: str = "joules/",
        meter: Meter | None = None,
        tune: bool = False,
        max_slowdown: float | None = 0.05,
        **settings: Any,
    ) -> None:
        self._training = Training(meter, phases, {"output": output, **settings}, tune, max_slowdown)
        self._count_tokens = count_tokens
        self._log_prefix = log_prefix
        self._steps_before = 0
        self._tokens = 0.0
        self._unlogged_step: int | None = None
        self._losses = _Losses()
        self._has_begun = False
        self._save_hook: MethodHook | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_save_hook": None}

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

    # ---- Runs ----

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._has_begun = False  # Any checkpoint is loaded after this.
        if stage == "fit":
            self._training.earlier_j = 0.0

    @guarded
    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        if trainer.local_rank == 0:
            self.end_run()
            self._training.begin(_node_processes(trainer))
            # Lightning has no hook for the end of a checkpoint, and none at all for bare weights.
            self._save_hook = MethodHook(
                trainer, "save_checkpoint", self._begin_checkpoint, self._end_checkpoint
            )

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._has_begun = True

    @guarded
    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if self._unlogged_step is not None and trainer.log_every_n_steps:
            self._log_steps(trainer)

    @guarded
    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        self.end_run(0)

    @guarded
    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.end_run(status_of(exception) or 1)  # Lightning turns a TERM into a bare SystemExit.

    def end_run(self, status: int = 1) -> None:
        if self._save_hook:
            self._save_hook.remove()
        self._save_hook, self._unlogged_step, self._losses = None, None, _Losses()
        self._training.end(status)

    # ---- Steps ----

    @guarded
    def on_train_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int
    ) -> None:
        if not self._training.running:
            return
        if not self._training.in_step:  # With gradient accumulation, a step has several batches.
            self._steps_before, self._tokens = trainer.global_step, 0
            self._training.begin_step(trainer.global_step + 1)
        self._tokens += float(self._count_tokens(batch) or 0)
        self._training.enter_phase("forward")

    @guarded
    def on_before_backward(self, trainer: Any, pl_module: Any, loss: Any) -> None:
        self._training.enter_phase("backward")

    @guarded
    def on_after_backward(self, trainer: Any, pl_module: Any) -> None:
        self._training.enter_phase(None)

    @guarded
    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: Any) -> None:
        self._training.enter_phase("optimizer")

    @guarded
    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not self._training.in_step:
            return
        self._losses.add(outputs)
        if trainer.global_step == self._steps_before:
            self._training.load_in_step()
            return
        # Processes that share a model's layers also share their batch.
        sampler = getattr(trainer.strategy, "distributed_sampler_kwargs", None) or {}
        batches_per_node = sampler.get("num_replicas", 1) / trainer.num_nodes
        self._training.end_step(self._tokens * batches_per_node)
        # Lightning has divided each batch's loss by the number of batches in a step.
        loss = self._losses.end_step()
        self._training.finish_step(loss and loss * trainer.accumulate_grad_batches)
        self._unlogged_step = step = _logger_step(trainer)
        if trainer.log_every_n_steps and (step + 1) % trainer.log_every_n_steps == 0:
            self._log_steps(trainer)

    # ---- Evaluation and checkpoints ----

    @guarded
    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if trainer.local_rank == 0:
            self._training.begin_evaluation(_node_processes(trainer))

    @guarded
    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        self._training.end_evaluation()
        figures = self._training.evaluation_figures()
        if trainer.log_every_n_steps and not trainer.sanity_checking:
            self._log(trainer, figures, _logger_step(trainer))

    on_test_start = on_predict_start = on_validation_start
    on_test_end = on_predict_end = on_validation_end

    @guarded
    def _begin_checkpoint(self, trainer: Any) -> None:
        self._training.begin_checkpoint()

    @guarded
    def _end_checkpoint(self, trainer: Any, error: BaseException | None) -> None:
        self._training.end_checkpoint()

    # With state_dict() instead, a Trainer would refuse two of these callbacks, and would warn when
    # it resumes without one.
    @guarded
    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint.setdefault("joules", {})
        saved[self._log_prefix + "energy_j"] = self._training.energy_j()

    @guarded
    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if not self._has_begun:  # A run that goes back to a checkpoint has still spent the rest.
            saved = checkpoint.get("joules", {})
            self._training.earlier_j = saved.get(self._log_prefix + "energy_j", 0.0)

    # ---- Logs ----

    def _log_steps(self, trainer: Any) -> None:
        self._log(trainer, self._training.figures(), self._unlogged_step)
        self._unlogged_step = None

    def _log(self, trainer: Any, figures: dict[str, float], step: int | None) -> None:
        named = {self._log_prefix + name: value for name, value in figures.items()}
        for logger in trainer.loggers if named else ():
            logger.log_metrics(named, step=step)
