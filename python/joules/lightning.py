"""Energy in a Lightning Trainer's loggers.

from joules.lightning import EnergyCallback

Trainer(callbacks=[EnergyCallback()])
"""

from __future__ import annotations

import importlib
import importlib.util
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Callable

from ._ending import status_of
from ._meter import Meter
from ._training import Guarded, Training, guarded

__all__ = ["EnergyCallback"]

if TYPE_CHECKING:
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


class EnergyCallback(Guarded, _Callback):
    """Measures each optimizer step, and gives the figures to the loggers every `log_every_n_steps`.

    Args:
        output: A record to append to, as for `joules.Meter`.
        phases: Also measure forward, backward and optimizer. Their edges wait for the GPU.
        count_tokens: Gives the tokens in one process's batch. Default: the size of "input_ids".
        log_prefix: Put before each figure's name.
        meter: A meter to use and leave open, in place of one that is opened for each run.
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
        **settings: Any,
    ) -> None:
        self._training = Training(meter, phases, {"output": output, **settings})
        self._count_tokens = count_tokens
        self._log_prefix = log_prefix
        self._steps_before = 0
        self._tokens = 0.0
        self._unlogged_step: int | None = None

    @property
    def meter(self) -> Meter | None:
        """The latest run's; None before one, and in processes that do not measure."""
        return self._training.meter

    @guarded
    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if trainer.local_rank == 0:
            self._training.begin(trainer.world_size // trainer.num_nodes)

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
        self._training.enter_phase(None)
        if not self._training.in_step or trainer.global_step == self._steps_before:
            return
        # Processes that share a model's layers also share their batch.
        sampler = getattr(trainer.strategy, "distributed_sampler_kwargs", None) or {}
        batches_per_node = sampler.get("num_replicas", 1) / trainer.num_nodes
        self._training.end_step(self._tokens * batches_per_node)
        # The loggers' own count, which is below global_step when there are several optimizers.
        step = getattr(trainer.fit_loop.epoch_loop, "_batches_that_stepped", self._steps_before)
        self._unlogged_step = step
        if trainer.log_every_n_steps and (step + 1) % trainer.log_every_n_steps == 0:
            self._log(trainer)

    @guarded
    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if self._unlogged_step is not None and trainer.log_every_n_steps:
            self._log(trainer)
        self.end_run(0)

    @guarded
    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.end_run(status_of(exception) or 1)  # Lightning turns a TERM into a bare SystemExit.

    def _log(self, trainer: Any) -> None:
        figures = self._training.figures()
        named = {self._log_prefix + name: value for name, value in figures.items()}
        for logger in trainer.loggers if named else ():
            logger.log_metrics(named, step=self._unlogged_step)
        self._unlogged_step = None

    def end_run(self, status: int = 1) -> None:
        self._unlogged_step = None
        self._training.end(status)
