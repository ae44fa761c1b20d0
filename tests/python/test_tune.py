"""The tuner in a real process. tests/trial/test_limit_search.py judges its choices."""

import os
import subprocess
import sys
import time
import types
from pathlib import Path

import joules
import nvsim
import record_schema
import trainer_stub
from paths import BUILD
from sdk_child import caught_warnings, eventually, in_child, raises
from step_clock import StepClock

# One limit to try, which halves the energy, so that no load on this machine can hide it.
THRIFTY = "datacenter:root=1:curve=695/1/300+700/1/600"


def train(meter, until):
    nvsim.Sim.attach().set_power(600)
    clock = StepClock()
    while not until():
        clock.step(meter)


@in_child(f"{THRIFTY}*2", markers=["long"])
def test_it_settles_on_the_meters_gpus_and_puts_the_limit_back():
    sim = nvsim.Sim.attach()
    with joules.Meter(gpus=[1]) as meter, joules.tune.PowerLimit(meter, None) as tuner:
        train(meter, lambda: tuner.settled)
        assert (sim.limit_w(0), sim.limit_w(1), tuner.choice.limit_w) == (700, 695, 695)
    low, high = tuner.choice.saving_interval
    assert low < tuner.choice.saving < high and 0.4 < tuner.choice.saving < 0.6
    assert str(tuner).startswith("A power limit of 695 W in place of 700 W saves")
    assert sim.limit_w() == 700


@in_child("datacenter:root=1")
def test_a_limit_under_trial_is_lifted_while_there_are_no_steps():
    sim = nvsim.Sim.attach()
    joules.devices()[0].set_power_limit(500)
    with joules.Meter() as meter, joules.tune.PowerLimit(meter):
        train(meter, lambda: sim.limit_w() != 500)
        tried_w = sim.limit_w()
        assert tried_w < 500 and eventually(lambda: sim.limit_w() == 500)
        train(meter, lambda: sim.limit_w() == tried_w)
        meter.close()
        assert eventually(lambda: sim.limit_w() == 500)


def printed(*arguments):
    command = [BUILD / "bin" / "joules", *arguments]
    return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)


@in_child("datacenter:root=1")
def test_the_record_says_whether_the_limit_was_lowered():
    sim = nvsim.Sim.attach()
    with joules.Meter("tuned.jsonl") as meter, joules.tune.PowerLimit(meter):
        train(meter, lambda: sim.limit_w() < 700)
    with caught_warnings(), joules.Meter("plain.jsonl") as meter, joules.tune.PowerLimit(meter):
        StepClock().step(meter)
    record_schema.check(Path("tuned.jsonl"))
    assert "tuner lowered" not in printed("report", "plain.jsonl")
    for command in (["report"], ["report", "--reanalyse"], ["diff", "plain.jsonl"]):
        assert "tuner lowered" in printed(*command, "tuned.jsonl"), command
    assert "power limit was tuned" in printed("report", "--methods", "tuned.jsonl")


@in_child("datacenter:root=1,datacenter")
def test_without_permission_it_says_what_to_grant_and_training_goes_on():
    meter = joules.Meter()
    with caught_warnings() as caught, meter, joules.tune.PowerLimit(meter) as tuner:
        train(meter, lambda: tuner.problem)
        assert nvsim.Sim.attach().limit_w() == 700
    assert [str(warning.message) for warning in caught] == [str(tuner)]
    assert "SYS_ADMIN" in tuner.problem and "relay" in tuner.problem and tuner.choice is None


@in_child("datacenter:root=1*2")
def test_it_leaves_another_jobs_gpu_alone():
    sim = nvsim.Sim.attach()
    sim.add_process(1, os.getppid(), b"python")
    with caught_warnings():
        with joules.Meter() as meter, joules.tune.PowerLimit(meter) as tuner:
            train(meter, lambda: tuner.problem or sim.limit_w(1) < 700)
        assert f"another job (process {os.getppid()}) on GPU 1" in str(tuner)
        with joules.Meter(gpus=[0]) as meter, joules.tune.PowerLimit(meter):
            train(meter, lambda: sim.limit_w(0) < 700)


@in_child("datacenter:root=1")
def test_ranks_that_cannot_agree_change_nothing():
    os.environ.update(RANK="0", WORLD_SIZE="2")
    sim = nvsim.Sim.attach()
    with caught_warnings(), joules.Meter() as meter:
        with joules.tune.PowerLimit(meter) as tuner:
            train(meter, lambda: tuner.problem)
        assert "together=False" in tuner.problem
        with joules.tune.PowerLimit(meter, together=False):
            train(meter, lambda: sim.limit_w() < 700)


@in_child(None)
def test_mistakes_are_named():
    with caught_warnings() as caught, joules.Meter() as meter:
        for bad in (5, -0.1, "5%", float("nan")):
            with raises(ValueError, "0.05 for 5%"):
                joules.tune.PowerLimit(meter, bad)
        with raises(TypeError, "joules.Meter"):
            joules.tune.PowerLimit(0.05)
        with joules.tune.PowerLimit(meter), raises(joules.JoulesError, "one at a time"):
            joules.tune.PowerLimit(meter).__enter__()
        assert "meter.step()" in str(caught[-1].message)
        with joules.tune.PowerLimit(meter) as tuner:
            while not tuner.problem:
                with meter.step():
                    time.sleep(0.01)
    assert "no GPU" in tuner.problem


@in_child(f"{THRIFTY}*2", markers=["long"])
def test_a_callback_tunes_for_all_the_ranks_of_its_node():
    from joules._tuning_ranks import _OwnStore

    trainer_stub.install()
    from joules.hf import EnergyCallback

    os.environ.update(RANK="0", WORLD_SIZE="2", LOCAL_RANK="0", LOCAL_WORLD_SIZE="2")
    sys.modules["torch.distributed"] = types.SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        get_rank=lambda: 0,
        get_world_size=lambda: 2,
        distributed_c10d=types.SimpleNamespace(_get_default_store=_OwnStore),
    )
    with raises(TypeError, "max_slowdown=0.1"):
        EnergyCallback(tune=0.1)
    sim, callback = nvsim.Sim.attach(), EnergyCallback(tune=True, max_slowdown=None)
    trainer = trainer_stub.Trainer(callback, None)
    trainer.args = types.SimpleNamespace(world_size=2)
    clock = sys.modules["joules._stages"].time = StepClock()
    begin = joules.Window.begin
    joules.Window.begin = lambda window, at=None: begin(window, at=clock.monotonic())
    sim.set_power(600)
    trainer.tell("train_begin")
    while "joules/saving" not in (log := trainer.log()):
        assert not callback.tuner.problem
        trainer.tell("step_begin")
        clock.tick()
        trainer.tell("step_end")
    assert log["joules/power_limit_w"] == sim.limit_w(0) == sim.limit_w(1) == 695
    assert 0.4 < log["joules/saving"] == callback.tuner.choice.saving < 0.6
    trainer.tell("train_end")
    assert sim.limit_w() == 700
