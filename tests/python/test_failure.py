"""A Python program that fails leaves a record that says so, without the step that was cut short."""

import subprocess
import sys

import joules
import pytest
from sdk_child import in_child, python, raises, rows_of

PRELUDE = """
import contextlib, multiprocessing, os, sys, threading, time, joules

def new():
    return joules.Meter("run.jsonl")

def train(meter, steps=3):
    for _ in range(steps):
        with meter.step():
            time.sleep(0.01)
    return meter

def abort(meter, error=MemoryError):
    with meter.step():
        raise error

def in_worker(body, method="fork"):
    worker = multiprocessing.get_context(method).Process(target=body)
    worker.start()
    worker.join()

def keep():
    global meter
    meter = train(new())

def hooks_last():
    '''As in Python 3.13, whose workers call their exit hooks just before os._exit().'''
    from multiprocessing import util
    hooks, leave = util._exit_function, os._exit
    util._exit_function, os._exit = lambda: None, lambda code: (hooks(), leave(code))

def fail_with_own_meter():
    meter = train(new())
    raise MemoryError
"""
TRAINER = """
import types, trainer_stub
trainer_stub.install()
from joules.hf import EnergyCallback
def fit(callback):
    state = types.SimpleNamespace(global_step=0)
    callback.on_train_begin(None, state, None)
    for state.global_step in range(4):
        callback.on_step_begin(None, state, None)
        1 / (3 - state.global_step)
        callback.on_step_end(None, state, None)
"""
CAUGHT = "with contextlib.suppress(Exception):"
ENDINGS = {
    "with new() as m: train(m)": None,
    "with new() as m: abort(train(m))": 1,
    "with new() as m: train(m).step().begin(); 1 / 0": 1,
    "with new() as m: abort(train(m), KeyboardInterrupt)": 130,
    "with new() as m: train(m); sys.exit(3)": 3,
    "with new() as m: train(m); sys.exit('why')": 1,
    "with new() as m: train(m); sys.exit(0)": None,
    f"with new() as m:\n train(m)\n {CAUGHT} abort(m)": None,
    "with contextlib.closing(new()) as m: train(m); 1 / 0": 1,
    "m = train(new())\ntry: abort(m, StopIteration)\nexcept StopIteration: m.close()": None,
    "try: 1 / 0\nexcept Exception: train(new()).close()": None,
    "m = train(new()); m.step().begin(); 1 / 0": 1,
    "def main(): m = train(new()); 1 / 0\nmain()": 1,
    "m = train(new()); abort(m, SystemExit(3))": 3,
    f"{CAUGHT} abort(train(new()))": 1,
    f"m = new()\n{CAUGHT} abort(m)\ntrain(m)": None,
    "in_worker(keep)": None,
    "in_worker(lambda: (keep(), 1 / 0))": 1,
    "in_worker(lambda: (keep(), sys.exit(3)))": 3,
    "in_worker(lambda: (hooks_last(), keep()))": None,
    "in_worker(lambda: (hooks_last(), keep(), sys.exit(3)))": 3,
    "in_worker(lambda: (hooks_last(), fail_with_own_meter()))": 1,
    "in_worker(lambda: threading.Timer(0.5, train, [new()]).start())": None,
    "m = train(new()); in_worker(lambda: (joules.Meter(), abort(m)))": None,
    "pool = multiprocessing.get_context('fork').Pool(1, keep); pool.close(); pool.join()": None,
    TRAINER + "fit(EnergyCallback('run.jsonl'))": 1,
    TRAINER + f"{CAUGHT} fit(EnergyCallback('run.jsonl'))": 1,
    TRAINER + f"c = EnergyCallback('run.jsonl')\n{CAUGHT} fit(c)": 1,
    TRAINER + f"with new() as m:\n {CAUGHT} fit(EnergyCallback(meter=m))": 1,
    TRAINER + "trainer_stub.train(EnergyCallback('run.jsonl'), time.time, 3)": None,
}


@pytest.mark.parametrize("code", ENDINGS, ids=lambda code: code.replace(TRAINER, "Trainer: "))
def test_the_record_says_how_the_program_ended(code, env, simulate, tmp_path, joules_bin):
    simulate("datacenter")
    done = python(PRELUDE + code, env=env, cwd=tmp_path)
    assert "Exception ignored" not in done.stderr
    path = tmp_path / "run.jsonl"
    (end,) = rows_of(path, "session_end")
    assert (end["exit_code"], end["steps"], len(rows_of(path, "step"))) == (ENDINGS[code], 3, 3)
    gate = subprocess.run([joules_bin, "diff", "--fail-above", "5%", path, path], check=False)
    assert gate.returncode == (2 if ENDINGS[code] else 0)


def test_an_error_at_a_prompt_is_not_the_programs_end(env, tmp_path):
    typed = "import joules\nmeter = joules.Meter('run.jsonl')\n1 / 0\n"
    subprocess.run([sys.executable, "-i"], input=typed.encode(), env=env, cwd=tmp_path, check=True)
    assert rows_of(tmp_path / "run.jsonl", "session_end")[0]["exit_code"] is None


@in_child()
def test_an_aborted_step_keeps_a_result_of_its_own():
    def batches():
        with meter.step():
            yield

    with joules.Meter() as meter:
        with raises(KeyError), meter.step(units=100) as step:
            raise KeyError
        assert not step.result().complete and step.result().duration_s > 0
        collector = meter.collector()
        collector.add(step)
        assert collector.tags == []
        next(batches())  # The generator is closed with its step's work done.
    assert meter.summary().steps == 1
