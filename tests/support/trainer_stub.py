"""Stands in for transformers, where a callback's hooks are called by hand."""

import sys
import types


def install():
    module = sys.modules["transformers"] = types.ModuleType("transformers")
    for name in ("TrainerCallback", "TrainerControl", "TrainerState", "TrainingArguments"):
        setattr(module, name, type(name, (), {}))


def train(callback, work, steps=1, **state):
    """Returns a log from before the first step, and one from after each."""
    state = types.SimpleNamespace(global_step=0, **state)
    logs = [{} for _ in range(steps + 1)]
    callback.on_train_begin(None, state, None)
    callback.on_log(None, state, None, logs=logs[0])
    for log in logs[1:]:
        callback.on_step_begin(None, state, None)
        work()
        state.global_step += 1
        callback.on_step_end(None, state, None)
        callback.on_log(None, state, None, logs=log)
    callback.on_train_end(None, state, None)
    return logs


class Trainer:
    """The real one's order of events, with `work(name)` for each thing that takes time."""

    def __init__(self, callback, work, saved=None):
        self.callback, self.work, self.args, self.logs = callback, work, None, []
        self.callback_handler = types.SimpleNamespace(callbacks=[callback])
        self.state = types.SimpleNamespace(
            global_step=0, is_local_process_zero=True, stateful_callbacks=saved or {}
        )
        self.tell("init_end")

    def tell(self, event, should_log=False, **details):
        control = types.SimpleNamespace(should_log=should_log)
        getattr(self.callback, f"on_{event}")(self.args, self.state, control, **details)

    def log(self, **logs):
        self.tell("log", logs=logs)
        self.logs.append(logs)
        return logs

    def train(self, steps, pause_every=0):
        self._inner_training_loop(steps, pause_every)

    def _inner_training_loop(self, steps, pause_every):
        self.tell("train_begin")
        for _ in range(steps):
            self.work("data")
            self.tell("step_begin")
            self.work("step")
            self.state.global_step += 1
            logs = self.state.global_step % 2 == 0
            self.tell("step_end", should_log=logs)
            if logs:
                self.work("log")
                self.log(loss=1 / self.state.global_step)
            if pause_every and self.state.global_step % pause_every == 0:
                self.evaluate()
                self._save_checkpoint()
        self.tell("train_end")

    def evaluate(self):
        self.evaluation_loop()
        return self.log(eval_loss=9.0)

    def evaluation_loop(self):
        self.work("evaluation")

    def _save_checkpoint(self):
        self.work("checkpoint")
