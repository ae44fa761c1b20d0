"""joules.hf and joules.lightning: with hooks called by hand, then under the real trainers."""

import json
import logging
import os
import pickle
import socket
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pytest
import trainer_stub
from cli_harness import rows, workload
from paths import BUILD, WORKLOADS
from sdk_child import close_to, in_child, raises, rows_of, steady_sim

frameworks = pytest.mark.frameworks
STEP_FIGURES = {"energy_per_step_j", "error_per_step_j", "avg_power_w", "peak_power_w", "energy_j"}


def stubbed_callback(*arguments, **settings):
    trainer_stub.install()
    from joules.hf import EnergyCallback

    return EnergyCallback(*arguments, **settings)


@in_child()
def test_no_hook_waits_for_a_driver_that_hangs():
    sim = steady_sim(300)
    callback = stubbed_callback("run.jsonl", tokens_per_step=10, log_prefix="")
    logs = trainer_stub.train(callback, lambda: sim.fault(0, "hang"), steps=3)
    # The last hook has returned, and the meter is still waiting for the driver.
    assert rows_of("run.jsonl", "session_end") == []
    sim.fault(0, "none")
    assert callback.meter.summary().steps == 3
    assert len(rows_of("run.jsonl", "session_end")) == 1
    assert set(logs[-1]) == {*STEP_FIGURES, "energy_per_token_j"}
    assert close_to(logs[-1]["avg_power_w"], 300)


@in_child(None)
def test_without_a_sensor_nothing_is_logged_and_nothing_is_raised():
    for action in ("ignore", "error"):
        warnings.simplefilter(action)
        callback = stubbed_callback()
        assert trainer_stub.train(callback, time.time) == [{}, {}]
        assert callback.disabled == (action == "error")


@in_child()
def test_settings_are_checked_at_once_and_a_given_meter_stays_open():
    import joules

    with raises(TypeError, "gpu"):
        stubbed_callback(gpu=0)
    with joules.Meter() as meter:
        with raises(TypeError, "either"):
            stubbed_callback("run.jsonl", meter=meter)
        callback = stubbed_callback(meter=meter)
        trainer_stub.train(callback, time.time)
        assert "measuring" in repr(meter)
        assert meter.summary().steps == 1
        assert pickle.loads(pickle.dumps(callback)).meter is None


@in_child()
def test_a_record_stands_for_its_node_and_takes_the_nodes_share_of_the_tokens():
    os.environ.update(RANK="4", WORLD_SIZE="8", LOCAL_RANK="0", LOCAL_WORLD_SIZE="4")
    callback = stubbed_callback("run.jsonl", tokens_per_step=800)
    arguments, state = type("A", (), {"world_size": 8}), type("S", (), {"global_step": 0})
    for hook in ("train_begin", "step_begin", "step_end", "train_end"):
        getattr(callback, f"on_{hook}")(arguments, state, None)
    callback.meter.summary()
    [start], [step] = rows_of("run.jsonl", "session_start"), rows_of("run.jsonl", "step")
    assert (start["world_size"], start["node_rank"], start["node_count"]) == (None, 1, 2)
    assert step["units"] == 400


@in_child("datacenter*4")
def test_a_task_that_sees_only_its_own_gpu_does_not_stand_for_its_node():
    os.environ.update(RANK="0", WORLD_SIZE="4", LOCAL_RANK="0", LOCAL_WORLD_SIZE="4")
    said = []
    logging.getLogger("joules").addFilter(lambda record: said.append(record.getMessage()))
    for visible, units, world_size in (("0,1,2,3", 800, None), ("0", None, 4)):
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
        callback = stubbed_callback(visible, tokens_per_step=800)
        arguments, state = type("A", (), {"world_size": 4}), type("S", (), {"global_step": 0})
        for hook in ("train_begin", "step_begin", "step_end", "train_end"):
            getattr(callback, f"on_{hook}")(arguments, state, None)
        assert callback.meter.summary().units == units
        assert rows_of(visible, "session_start")[0]["world_size"] == world_size
        assert any("fewer GPUs" in message for message in said) == (not units)


def tiny_models():
    sys.path.append(str(WORKLOADS))
    import tiny_models

    return tiny_models


def tensorboard_scalars():
    """Each tag's {step: value}, from the event file itself."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    [path] = Path("out").rglob("events.out.tfevents.*")
    events = EventAccumulator(str(path)).Reload()
    return {
        tag: {event.step: event.value for event in events.Scalars(tag)}
        for tag in events.Tags()["scalars"]
    }


def check_training(callback, models, prefix, logged_steps):
    """Eight steps of two batches each, with phases."""
    run, phases, scalars = callback.meter.summary(), callback.meter.phases(), tensorboard_scalars()
    assert not callback.disabled
    assert [row["step"] for row in rows_of("run.jsonl", "step")] == list(range(1, 9))
    tokens = 2 * models.BATCH * models.LENGTH
    assert {row["units"] for row in rows_of("run.jsonl", "step")} == {tokens}
    assert [phases[name].count for name in models.PHASES] == [16, 16, 8]

    for name, (power_w, _) in models.PHASES.items():
        phase = phases[name]
        # The board idles while the model's own work is done.
        true_j = models.true_j[name] + 70 * (phase.duration_s - models.true_j[name] / power_w)
        assert abs(phase.energy_j - true_j) < 2 * phase.error_j < true_j, name
        logged_j = scalars[f"{prefix}{name}_per_step_j"][logged_steps[-1]]
        assert close_to(logged_j, phases[name].energy_j / 8, 0.25), name
        for figure in ("error_per_step_j", "separable"):
            assert list(scalars[f"{prefix}{name}_{figure}"])[-1] == logged_steps[-1]

    per_step = scalars[prefix + "energy_per_step_j"]
    assert list(per_step) == logged_steps
    assert close_to(2 * sum(per_step.values()), run.step_energy_j, 0.05)
    for step, energy_j in per_step.items():
        assert close_to(scalars[prefix + "energy_per_token_j"][step], energy_j / tokens, 1e-5)
    assert 0.9 * run.step_energy_j < scalars[prefix + "energy_j"][logged_steps[-1]]
    return scalars


@frameworks
@in_child()
def test_the_hugging_face_trainer():
    from joules.hf import EnergyCallback

    models, callback = tiny_models(), EnergyCallback("run.jsonl", phases=True)
    settings = {"gradient_accumulation_steps": 2, "include_num_input_tokens_seen": "all"}
    trainer = models.hf_trainer(callback, 8, **settings)
    trainer.train()
    check_training(callback, models, "train/joules/", [2, 4, 6, 8])
    assert "joules/energy_per_step_j" in trainer.state.log_history[0]
    assert not trainer.model._forward_hooks and not trainer.model._forward_pre_hooks
    check_a_wasteful_trainer_run(models)


def unexplained_share(meter):
    run, phases = meter.summary(), meter.phases()
    inside = {"forward", "backward", "optimizer", "data_in_step"}
    named_j = sum(phase.energy_j for name, phase in phases.items() if name not in inside)
    return 1 - (run.step_energy_j + named_j) / run.energy_j


def losses_in(path):
    steps = [row for row in rows_of(path, "step") if "train_metrics" in row]
    return {row["step"]: row["train_metrics"]["loss"] for row in steps}


def check_a_wasteful_trainer_run(models):
    from joules.hf import EnergyCallback

    callback = EnergyCallback("slow.jsonl")
    settings = {"eval_strategy": "steps", "eval_steps": 4, "save_strategy": "steps"}
    settings |= {"save_steps": 4, "gradient_accumulation_steps": 2, "report_to": []}
    trainer = models.hf_trainer(callback, 12, models.SlowData, **settings)
    trainer.train()
    phases = callback.meter.phases()
    assert abs(unexplained_share(callback.meter)) < 0.03
    assert [phases[name].count for name in ("data", "evaluation", "checkpoint")] == [11, 3, 3]
    assert phases["data"].duration_s > 11 * 0.24 and phases["evaluation"].duration_s > 3 * 0.06
    logged = {log["step"]: log["loss"] for log in trainer.state.log_history if "loss" in log}
    assert len(logged) == 6 and losses_in("slow.jsonl") == pytest.approx(logged, 1e-5)
    printed = subprocess.check_output([BUILD / "bin" / "joules", "report", "--json", "slow.jsonl"])
    report = json.loads(printed)
    assert report["findings"][0]["code"] == "data", report["findings"]
    assert report["unexplained_j"] < 0.03 * report["total_energy_j"]

    assert trainer.evaluate()["joules/evaluation_energy_j"] > 0
    assert callback.evaluation.duration_s > 0.06 and callback.meter.summary().steps == 12


@frameworks
@in_child()
def test_the_hugging_face_trainer_evaluates_fails_and_resumes():
    from joules.hf import EnergyCallback

    models, callback = tiny_models(), EnergyCallback("run.jsonl", phases=True)
    settings = {
        "eval_strategy": "steps",
        "eval_steps": 1,
        "save_strategy": "steps",
        "save_steps": 2,
    }
    settings["restore_callback_states_from_checkpoint"] = True
    trainer = models.hf_trainer(callback, 4, include_num_input_tokens_seen="all", **settings)
    fail = trainer.model.register_forward_hook(
        lambda module, *_: 1 / 0 if module.training and trainer.state.global_step == 2 else None
    )
    with raises(ZeroDivisionError):
        trainer.train()
    fail.remove()
    trainer.train(resume_from_checkpoint=True)
    assert (callback.meter.summary().steps, callback.meter.phases()["forward"].count) == (2, 2)
    ends = sorted(rows_of("run.jsonl", "session_end"), key=lambda end: end["ts"])
    assert [(end["exit_code"], end["steps"]) for end in ends] == [(1, 2), (None, 2)]
    last = [log for log in trainer.state.log_history if "loss" in log][-1]
    before_j = trainer.state.log_history[1]["joules/energy_j"]
    assert last["joules/energy_j"] > before_j + 0.9 * callback.meter.summary().step_energy_j
    tokens = last["joules/energy_per_step_j"] / last["joules/energy_per_token_j"]
    assert close_to(tokens, models.BATCH * models.LENGTH, 1e-6)


@frameworks
@in_child()
def test_a_model_that_is_saved_while_it_trains_does_not_need_joules():
    import torch
    import transformers
    from joules.hf import EnergyCallback

    callback, model = EnergyCallback(phases=True), torch.nn.Linear(1, 1)
    state = transformers.TrainerState()
    callback.on_train_begin(None, state, None, model=model)
    callback.on_step_begin(None, state, None)
    saved, one = pickle.dumps(model), torch.ones(1)
    assert b"joules.hf" not in saved
    assert pickle.loads(saved)(one) == model(one) == torch.compile(model, backend="eager")(one)
    callback.on_train_end(None, state, None)
    assert callback.meter.phases()["forward"].count == 2


@frameworks
@in_child()
def test_matchas_callback_reaches_tensorboard():
    from matcha.callbacks import StepEnergyCallback

    callback = StepEnergyCallback(quiet=True)
    tiny_models().hf_trainer(callback, 2).train()
    logged_j = tensorboard_scalars()["train/matcha/energy_j"][2]
    assert close_to(logged_j, sum(step.energy_j for step in callback.result.steps), 0.1)


def check_lightning_validates_saves_and_resumes(models):
    import torch
    from joules.lightning import EnergyCallback

    callback = EnergyCallback("paused.jsonl")
    settings = {"accumulate_grad_batches": 2, "val_check_interval": 3, "enable_checkpointing": True}
    trainer = models.lightning_fit(callback, 6, validate=True, **settings)
    run, phases = callback.meter.summary(), callback.meter.phases()
    assert abs(unexplained_share(callback.meter)) < 0.03
    assert [row["step"] for row in rows_of("paused.jsonl", "step")] == [1, 3, 4, 6]
    assert phases["evaluation"].count == 5 and phases["partial_step"].duration_s > 2 * 0.39
    assert phases["checkpoint"].count >= 2

    path = trainer.checkpoint_callback.best_model_path
    saved_j = torch.load(path, weights_only=False)["joules"]["joules/energy_j"]
    assert close_to(saved_j, run.energy_j, 0.05)
    trainer.validate(trainer.lightning_module, trainer.val_dataloaders, verbose=False)
    assert callback.evaluation.duration_s > 0.06 and callback.meter.summary() == run
    assert len(rows_of("paused.jsonl", "session_end")) == 2

    callback = EnergyCallback()
    models.lightning_fit(callback, 8, resume=path).save_checkpoint("last.ckpt")
    last_j = torch.load("last.ckpt", weights_only=False)["joules"]["joules/energy_j"]
    assert close_to(last_j - saved_j, callback.meter.summary().energy_j, 0.2)


@frameworks
@in_child()
def test_lightning():
    from joules.lightning import EnergyCallback

    models, callback = tiny_models(), EnergyCallback("run.jsonl", phases=True)
    models.lightning_fit(callback, 8, accumulate_grad_batches=2)
    scalars = check_training(callback, models, "joules/", [1, 3, 5, 7])
    assert list(scalars["loss"]) == [1, 3, 5, 7]
    losses = losses_in("run.jsonl")
    assert len(losses) == 8 and close_to(losses[8], scalars["loss"][7], 0.1)
    check_lightning_validates_saves_and_resumes(models)

    with raises(ZeroDivisionError):
        models.lightning_fit(callback, 8, "pytorch_lightning", fail_at=1)
    assert callback.meter.summary().steps == 1
    assert [end["exit_code"] for end in rows_of("run.jsonl", "session_end")] == [None, 1]

    broken = EnergyCallback("off.jsonl", count_tokens=lambda batch: batch["no such key"])
    assert (models.lightning_fit(broken, 1).global_step, broken.disabled) == (1, True)
    assert broken.meter and rows_of("off.jsonl", "session_end")[0]["exit_code"] == 1


def check_tuning(callback, train):
    """`train` runs a trainer with the callback until a step raises, or to its end."""
    import torch

    sim = steady_sim()

    def interrupt(*_):
        assert not callback.tuner.problem
        if sim.limit_w() < 700:
            raise ZeroDivisionError

    torch.nn.modules.module.register_module_forward_pre_hook(interrupt)
    with raises(ZeroDivisionError):
        train()
    assert sim.limit_w() == 700 and not callback.disabled and callback.meter
    [end] = rows_of("run.jsonl", "session_end")
    assert (end["exit_code"], end["power_limit_tuned"]) == (1, True)


@frameworks
@in_child("datacenter:root=1")
def test_the_hugging_face_trainer_is_tuned_until_it_fails():
    from joules.hf import EnergyCallback

    callback = EnergyCallback("run.jsonl", tune=True)
    trainer = tiny_models().hf_trainer(callback, 500, auto_find_batch_size=True, report_to=[])
    check_tuning(callback, trainer.train)


@frameworks
@in_child("datacenter:root=1")
def test_lightning_is_tuned_until_it_fails():
    from joules.lightning import EnergyCallback

    callback = EnergyCallback("run.jsonl", tune=True)
    check_tuning(callback, lambda: tiny_models().lightning_fit(callback, 500))


@frameworks
@pytest.mark.parametrize("framework", ["hf", "lightning"])
def test_one_of_a_nodes_two_ranks_measures(env, simulate, tmp_path, joules_bin, framework):
    simulate("datacenter*2", noise_w=0)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", "--master-port", port]
    settings = {"env": {**env, "GLOO_SOCKET_IFNAME": "lo"}, "cwd": tmp_path, "timeout": 300}
    subprocess.run([*launch, *workload("tiny_models.py", framework)[1:]], check=True, **settings)

    [record] = (tmp_path / "job").iterdir()
    assert [(row["units"], len(row["gpus"])) for row in rows(record, "step")] == [(64, 2)] * 2
    report = json.loads(
        subprocess.check_output([joules_bin, "report", "--json", "job"], **settings)
    )
    assert report["complete"]
    assert report["total_energy_j"] == pytest.approx(rows(record)[-1]["total_energy_j"])
