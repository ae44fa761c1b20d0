"""Loading, evaluation and checkpoints in the callbacks, and Meter.iterate()."""

import copy
import gc
import itertools
import json
import pickle
import subprocess
import sys
import time
import types
import weakref
from collections import Counter

import joules
import trainer_stub
from paths import BUILD
from sdk_child import close_to, in_child, raises, rows_of, steady_sim

LOADS = {  # W, s
    "data": (90, 0.05),
    "step": (600, 0.08),
    "log": (90, 0.03),
    "evaluation": (400, 0.2),
    "checkpoint": (120, 0.15),
}
INSIDE_STEPS = {"forward", "backward", "optimizer", "data_in_step"}


def stubbed(work, *arguments, saved=None, **settings):
    trainer_stub.install()
    from joules.hf import EnergyCallback

    return trainer_stub.Trainer(EnergyCallback(*arguments, **settings), work, saved)


def rest(name):
    time.sleep(0.01)


def stages_in(path):
    """The names of the steps and stages in order of time, none of which may overlap."""
    rows = [*rows_of(path, "step"), *rows_of(path, "window")]
    rows = [row for row in rows if row.get("name") not in INSIDE_STEPS]
    rows.sort(key=lambda row: (row["start_s"], row["duration_s"]))
    for first, second in zip(rows, rows[1:]):
        assert first["start_s"] + first["duration_s"] <= second["start_s"] + 2e-6, (first, second)
    return [row.get("name", "step") for row in rows]


@in_child()
def test_each_stage_has_its_own_energy_and_they_add_up():
    sim, true_j = steady_sim(90), Counter()

    def work(name):
        start_ns = time.monotonic_ns()
        sim.work(*LOADS[name])
        true_j[name] += sim.true_energy_j(start_ns, time.monotonic_ns())

    trainer = stubbed(work, "run.jsonl")
    trainer.train(12, pause_every=4)
    run, phases = trainer.callback.meter.summary(), trainer.callback.meter.phases()
    assert stages_in("run.jsonl")[:14] == [
        *("startup", "step", "data", "step", "bookkeeping", "data", "step", "data", "step"),
        *("bookkeeping", "bookkeeping", "evaluation", "bookkeeping", "bookkeeping"),
    ]
    assert [phases[name].count for name in ("data", "evaluation", "checkpoint")] == [11, 3, 3]
    for name in ("evaluation", "checkpoint"):
        assert abs(phases[name].energy_j - true_j[name]) < phases[name].error_j + 0.1 * true_j[name]
    assert close_to(run.step_energy_j, true_j["step"], 0.1)
    assert close_to(
        run.step_energy_j + sum(p.energy_j for p in phases.values()), run.energy_j, 0.03
    )

    # The loss comes after its step has ended, and the wait for it is not in that step.
    steps = rows_of("run.jsonl", "step")
    assert [row.get("train_metrics") for row in steps[:4]] == [
        *(None, {"loss": 0.5}, None, {"loss": 0.25})
    ]
    assert phases["bookkeeping"].duration_s >= 6 * LOADS["log"][1]
    assert [("eval_loss" in log) for log in trainer.logs] == [
        "joules/evaluation_energy_j" in log for log in trainer.logs
    ]


@in_child()
def test_evaluations_outside_training_join_its_run_and_leave_the_trainings_figures():
    steady_sim(300)
    trainer = stubbed(lambda name: time.sleep(0.8 if name == "evaluation" else 0.05), "run.jsonl")
    trainer.evaluate()
    trainer.train(2)
    trained = trainer.callback.meter.summary()
    log = trainer.evaluate()
    evaluation = trainer.callback.evaluation
    assert evaluation.duration_s >= 0.8 and close_to(evaluation.avg_power_w, 300)
    assert close_to(log["joules/evaluation_energy_j"], evaluation.energy_j, 0.1)
    assert trainer.callback.meter.summary() == trained

    command = [BUILD / "bin" / "joules", "report", "--json", "run.jsonl"]
    report = json.loads(subprocess.check_output(command))
    ends = rows_of("run.jsonl", "session_end")
    assert len(ends) == 3 and {end["run_id"] for end in ends} == {trained.run_id}
    assert close_to(report["total_energy_j"], sum(end["total_energy_j"] for end in ends), 0.001)
    assert report["complete"] and report["steps"] == 2
    first = report["findings"][0]
    assert first["code"] == "evaluation", report["findings"]
    assert first["duration_s"] > 1.5 and close_to(first["energy_j"], 300 * first["duration_s"])
    assert "outside_steps" not in [finding["code"] for finding in report["findings"]]
    assert report["unexplained_j"] < report["outside_energy_j"] - 0.99 * first["energy_j"]


@in_child()
def test_an_evaluation_that_fails_or_has_lost_its_callback():
    with joules.Meter() as meter:
        trainer = stubbed(lambda name: 1 / 0, meter=meter)
        with raises(ZeroDivisionError):
            trainer.evaluate()
        trainer.work = rest
        trainer.evaluate()
        trainer.callback_handler.callbacks.clear()
        trainer.evaluation_loop()
        assert meter.phases()["evaluation"].count == 2 and not trainer.callback.disabled


@in_child()
def test_an_interrupt_ends_the_run_at_once():
    def work(name):
        if name == "evaluation":
            raise KeyboardInterrupt

    trainer = stubbed(work, "run.jsonl")
    with raises(KeyboardInterrupt):
        trainer.train(2, pause_every=1)
    assert "measuring" not in repr(trainer.callback.meter)
    assert [(end["exit_code"], end["steps"]) for end in rows_of("run.jsonl", "session_end")] == [
        (130, 1)
    ]


@in_child()
def test_the_energy_so_far_carries_over_a_checkpoint_unless_it_is_unknown():
    steady_sim(300)
    first = stubbed(rest)
    first.train(2, pause_every=2)
    saved = json.loads(json.dumps(first.state.stateful_callbacks))
    [saved_j] = saved["joules"].values()
    assert first.logs[0]["joules/energy_j"] < saved_j < first.callback.meter.summary().energy_j

    for earlier_j in (1e6, None):
        resumed = stubbed(rest, saved={"joules": dict.fromkeys(saved["joules"], earlier_j)})
        resumed.train(2)
        logged_j = resumed.logs[0].get("joules/energy_j")
        own_j = resumed.callback.meter.summary().energy_j
        assert earlier_j < logged_j < earlier_j + own_j if earlier_j else logged_j is None


@in_child()
def test_a_hooked_trainer_is_freed_at_once_and_can_be_copied():
    gc.disable()
    trainer = stubbed(rest)
    trainer.train(1)
    for other in (pickle.loads(pickle.dumps(trainer)), copy.deepcopy(trainer)):
        other.work = (done := []).append
        other.train(1, pause_every=1)
        assert done == ["data", "step", "log", "evaluation", "checkpoint"]
        assert other.callback.meter.phases()["checkpoint"].count == 1
    reference = weakref.ref(trainer)
    del trainer
    assert reference() is None


class Loss:
    """A tensor on a GPU whose queue has got as far as `Loss.done`."""

    is_cuda, device, done, queued = True, "cuda:0", 0, 0

    def __init__(self, value):
        self.value, self.place = value, None

    def numel(self):
        return 1

    def detach(self):
        return self

    def to(self, device, non_blocking):
        assert (device, non_blocking) == ("cpu", True)
        self.place = Loss.queued = Loss.queued + 1
        return self

    def __float__(self):
        assert self.place <= Loss.done, "the copy has not arrived"
        return self.value

    @staticmethod
    def record_event():
        return types.SimpleNamespace(query=lambda place=Loss.queued: place <= Loss.done)


def lightning_stand_ins():
    """The callback's class, and a trainer that accumulates two batches."""
    for name in ("lightning", "pytorch_lightning"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__spec__, sys.modules[name].Callback = name, type("Callback", (), {})
    sys.modules["lightning.pytorch"] = sys.modules["lightning"]
    cuda = types.SimpleNamespace(current_stream=lambda device: Loss)
    sys.modules["torch"] = types.SimpleNamespace(Tensor=Loss, cuda=cuda)
    from joules.lightning import EnergyCallback

    class Trainer:
        local_rank, world_size, num_nodes, global_step, log_every_n_steps = 0, 1, 1, 0, 0
        accumulate_grad_batches, strategy = 2, None
        fit_loop = types.SimpleNamespace(epoch_loop=None)

        def save_checkpoint(self):
            rest("checkpoint")

    return EnergyCallback, Trainer()


@in_child()
def test_lightning_keeps_pauses_out_of_steps_and_never_waits_for_a_loss():
    callback_type, trainer = lightning_stand_ins()
    callback = callback_type("run.jsonl")
    callback.on_fit_start(trainer, None)
    for batch in range(1, 11):
        callback.on_train_batch_start(trainer, None, None, batch)
        rest("step")
        trainer.global_step = batch // 2
        Loss.done = batch - 1  # The GPU is one batch behind.
        callback.on_train_batch_end(trainer, None, {"loss": Loss(batch / 2)}, None, batch)
        if batch == 3:
            callback.on_validation_start(trainer, None)
            trainer.save_checkpoint()
            callback.on_validation_end(trainer, None)
    callback.on_fit_end(trainer, None)
    assert not callback.disabled and "save_checkpoint" not in vars(trainer)
    assert callback.meter.phases()["data_in_step"].count == 5
    assert stages_in("run.jsonl") == [
        *("startup", "step", "data"),
        *("partial_step", "evaluation", "checkpoint", "evaluation", "partial_step"),
        *("data", "step") * 3,
        "bookkeeping",
    ]
    losses = {row["step"]: row.get("train_metrics") for row in rows_of("run.jsonl", "step")}
    assert losses == {1: None, 3: {"loss": 3.5}, 4: {"loss": 5.5}, 5: {"loss": 7.5}}


# ---- Meter.iterate() ----


def slowly(count):
    for item in range(count):
        time.sleep(0.02)
        yield [item] * (item + 1)


@in_child()
def test_iterate_marks_loading_steps_and_pauses():
    with joules.Meter("run.jsonl", unit="token") as meter:
        batches, seen = meter.iterate(slowly(3), units=len), []
        for batch in batches:
            seen.append(batch)
            batches.set_metric("loss", batch[0])
            if batch[0] == 1:
                with batches.pause("evaluation"):
                    rest("evaluation")
    assert seen == [[0], [1, 1], [2, 2, 2]]
    assert stages_in("run.jsonl") == [
        *("data", "step", "data", "step", "evaluation", "data", "step", "data")
    ]
    steps = [(r["step"], r["units"], r["train_metrics"]) for r in rows_of("run.jsonl", "step")]
    assert steps == [(n, n + 1, {"loss": n}) for n in range(3)]
    assert meter.phases()["data"].duration_s >= 0.06


@in_child()
def test_iterate_accumulates_batches_over_several_epochs():
    with joules.Meter("run.jsonl") as meter:
        batches = meter.iterate(range(5), 10, batches_per_step=2)
        assert len(batches) == 5 and list(batches) == [0, 1, 2, 3, 4]
        for batch in batches:
            if batch == 2:  # This cuts the epoch's second step in two.
                batches.pause("checkpoint").begin().end()
    assert [row["units"] for row in rows_of("run.jsonl", "step")] == [20, 20, 10, 20, 10]
    assert stages_in("run.jsonl")[:6] == ["data", "step"] * 3


@in_child()
def test_iterate_leaves_out_a_step_that_was_cut_short():
    with joules.Meter() as meter:
        batches = meter.iterate(itertools.count())
        for batch in batches:
            if batch == 2:
                break
        with raises(ZeroDivisionError):
            for _ in batches:
                raise ZeroDivisionError
        with raises(ZeroDivisionError):
            list(meter.iterate((1 / n for n in (1, 0)), batches_per_step=2))
        with raises(ValueError, "batches_per_step"):
            meter.iterate([], batches_per_step=0)
        with raises(ValueError, "units"):
            meter.iterate([], -1)
    assert meter.summary().steps == 2
