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
