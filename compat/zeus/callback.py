"""The hooks that a training loop calls."""

from __future__ import annotations


class Callback:
    """Each hook does nothing until a subclass gives it work."""

    def on_train_begin(self) -> None:
        """Before the first epoch."""

    def on_train_end(self) -> None:
        """After the last epoch."""

    def on_epoch_begin(self) -> None:
        """Before an epoch's first step."""

    def on_epoch_end(self) -> None:
        """After an epoch's last step."""

    def on_step_begin(self) -> None:
        """Before each step."""

    def on_step_end(self) -> None:
        """After each step."""

    def on_evaluate(self, metric: float) -> None:
        """With the result of an evaluation."""

    def on_instruction_begin(self, name: str) -> None:
        """Before a pipeline's instruction, such as a forward pass."""

    def on_instruction_end(self, name: str) -> None:
        """After it."""


class CallbackSet(Callback):
    """Passes each hook on to its callbacks, in order."""

    def __init__(self, callbacks: list[Callback]) -> None:
        self.callbacks = callbacks

    def _pass_on(self, hook: str, *arguments: object) -> None:
        for each in self.callbacks:
            getattr(each, hook)(*arguments)

    def on_train_begin(self) -> None:
        self._pass_on("on_train_begin")

    def on_train_end(self) -> None:
        self._pass_on("on_train_end")

    def on_epoch_begin(self) -> None:
        self._pass_on("on_epoch_begin")

    def on_epoch_end(self) -> None:
        self._pass_on("on_epoch_end")

    def on_step_begin(self) -> None:
        self._pass_on("on_step_begin")

    def on_step_end(self) -> None:
        self._pass_on("on_step_end")

    def on_evaluate(self, metric: float) -> None:
        self._pass_on("on_evaluate", metric)

    def on_instruction_begin(self, name: str) -> None:
        self._pass_on("on_instruction_begin", name)

    def on_instruction_end(self, name: str) -> None:
        self._pass_on("on_instruction_end", name)
