"""Units, late windows, windows on one device, and the means that come of them."""

import dataclasses
import random
import time

import joules
import trainer_stub
from sdk_child import close_to, in_child, raises, rows_of, steady_sim


@in_child()
def test_overlapping_windows_share_their_energy_among_all_their_units():
    steady_sim(500)
    with joules.Meter(unit="token") as meter:
        start = time.monotonic()
        time.sleep(2)
        for _ in range(4):
            meter.begin("request", 100, at=start).end(at=start + 2)
            meter.step(units=100).begin(at=start).end(at=start + 2)
    phase, run = meter.phases()["request"], meter.summary()
    assert phase.count == 4 and close_to(phase.energy_j, 1000) and phase.cause is None
    for figures in (phase, run):
        assert (figures.units, figures.unit) == (400, "token")
        assert abs(figures.energy_per_unit_j - 2.5) <= figures.error_per_unit_j < 0.1
        assert "units=400, unit='token', energy_per_unit_j=" in repr(figures)
    assert abs(run.step_energy_j - 1000) <= run.step_energy_error_j < 40
    assert abs(run.mean_step_energy_j - 250) <= run.mean_step_error_j < 10


def add_eight(meter, start):
    for _ in range(8):
        meter.begin("request", at=start).end(at=start + 1)


@in_child()
def test_late_windows_count_once_whatever_was_asked_before():
    steady_sim(300)
    with joules.Meter() as asked, joules.Meter() as late:
        start = time.monotonic()
        time.sleep(1)
        asked.summary()
        add_eight(asked, start)
        time.sleep(3.5)
        add_eight(late, start)
    for meter in (asked, late):
        phase = meter.phases()["request"]
        assert phase.count == 8 and phase.complete and close_to(phase.energy_j, 300)


@in_child()
def test_a_window_from_before_the_history_is_incomplete():
    with joules.Meter(history=10) as meter:
        start = time.monotonic()
        time.sleep(12)
        old = meter.begin("old", at=start).end(at=start + 1)
        kept = meter.begin("kept", at=start + 6).end(at=start + 7)
    assert (old.result().complete, kept.result().complete) == (False, True)
    assert {name: p.complete for name, p in meter.phases().items()} == {"old": False, "kept": True}


@in_child("datacenter*2")
def test_a_window_can_be_one_devices():
    steady_sim(400, 100)
    with joules.Meter() as meter:
        decorated = meter.window("stage", device=1)(time.sleep)
        first = meter.begin("stage", device=meter.devices[0])
        with meter.step(device=1) as step:
            decorated(0.3)
        first.end()
        with raises(ValueError, "not among"):
            meter.window("stage", device=2)
        with raises(ValueError, "not among"):
            meter.step(device="cuda:0")
        with raises(TypeError, "positional"):
            meter.window("stage", None, None, "token")
    assert close_to(first.result().avg_power_w, 400)
    idle, busy = step.result().devices
    assert idle.energy_j is None and busy.energy_j == step.result().energy_j
    assert close_to(busy.avg_power_w, 100)
    both_j = first.result().energy_j + busy.energy_j
    assert close_to(meter.phases()["stage"].energy_j, both_j, 0.05)

    with joules.Meter(scope="cpu") as meter, raises(ValueError, "scope"):
        meter.step(device=0)


@in_child()
def test_units_have_names():
    with joules.Meter("run.jsonl", unit="token") as meter:
        with meter.step(units=2) as step, meter.window("decode", 3) as renamed:
            renamed.unit = "frame"
            meter.window("load", 4, unit="image")(time.sleep)(0.05)
            begun = meter.begin("send", 5, unit="byte").end()
        with raises(joules.JoulesError, "ended"):
            renamed.unit = "image"
        for unit, error in [("", ValueError), ("x" * 65, ValueError), (1, TypeError)]:
            with raises(error, "unit"):
                meter.step(unit=unit)
            with raises(error, "unit"):
                joules.Meter(unit=unit)
        with raises(ValueError, "255"):
            for n in range(255):
                meter.begin("many", unit=str(n)).cancel()
    units = ["token", "frame", "byte"]
    assert [window.unit for window in (step, renamed, begun)] == units
    assert [window.result().unit for window in (step, renamed, begun)] == units
    named = {name: phase.unit for name, phase in meter.phases().items()}
    assert named == {"decode": "frame", "load": "image", "send": "byte"}
    assert rows_of("run.jsonl", "step")[0]["unit"] == "token"


def test_older_fields_keep_their_positions():
    for kind, position, name in [
        (joules.Result, 10, "devices"),
        (joules.DeviceResult, 10, "device"),
        (joules.Summary, 11, "samples"),
        (joules.Summary, 19, "footprint"),
        (joules.Phase, 5, "complete"),
    ]:
        assert dataclasses.fields(kind)[position].name == name


@in_child()
def test_what_is_not_separable_says_why():
    sim = steady_sim(100)
    with joules.Meter() as meter:
        time.sleep(0.2)
        with meter.step(), meter.window("blink"):
            sim.set_power(600)
        time.sleep(0.2)
    phase, run = meter.phases()["blink"], meter.summary()
    assert (phase.separable, phase.cause, run.step_cause) == (False, "few", "few")
    assert "more often" in phase.cause_text and run.step_cause_text == phase.cause_text
    assert "cause='few'" in repr(phase) and "step_cause='few'" in repr(run)


def check_power_with_stalls(callback, name):
    """A log follows each step of 45 ms, and the board idles between steps."""
    sim, pauses, true_w = steady_sim(70), random.Random(1), []
    begin_step = callback.on_step_begin

    def load_and_begin(*arguments):
        time.sleep(pauses.uniform(0.02, 0.09))
        begin_step(*arguments)

    def work():
        start_ns = time.monotonic_ns()
        sim.work(580, 0.045)
        sim.set_idle()
        end_ns = time.monotonic_ns()
        true_w.append(sim.true_energy_j(start_ns, end_ns) / (end_ns - start_ns) * 1e9)

    callback.on_step_begin = load_and_begin
    logs = trainer_stub.train(callback, work, steps=100)
    # The first steps settle before there is a fit.
    assert close_to(sum(log[name] for log in logs[-60:]), sum(true_w[-60:]), 0.05)


@in_child()
def test_a_log_after_every_short_step_is_not_biased_by_the_pauses():
    trainer_stub.install()
    from joules.hf import EnergyCallback

    callback = EnergyCallback(tokens_per_step=10, log_prefix="")
    check_power_with_stalls(callback, "avg_power_w")
    assert callback.meter.summary().unit == "token"


@in_child()
def test_nor_is_that_of_matchas_callback():
    trainer_stub.install()
    from matcha.callbacks import StepEnergyCallback

    check_power_with_stalls(StepEnergyCallback(log_prefix="", quiet=True), "power_avg_w")
