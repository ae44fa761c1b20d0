"""The `matcha` package of compat/, on the simulated driver."""

import contextlib
import dataclasses
import io
import logging
import math
import os
import re
import sys
import time

import trainer_stub
from sdk_child import (
    caught_warnings,
    close_to,
    eventually,
    in_child,
    raises,
    steady_sim,
    thread_count,
)

ONE = "datacenter:counter=0"  # A counter's corrections depend on the scheduler.
TWO = f"{ONE}*2"


@contextlib.contextmanager
def logged(name):
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append((record.levelname, record.getMessage()))
    logging.getLogger(name).addHandler(handler)
    yield lines


@in_child(TWO)
def test_init_measures_steps_and_the_time_between_them():
    import matcha

    steady_sim(300, 200)
    meter = matcha.init()
    for label in (7, 3):
        meter.step_start()
        time.sleep(0.2)
        step = meter.step_end(label)
        assert close_to(step.energy_j, 500 * step.duration_s)
        time.sleep(0.1)
    run = meter.finish()
    assert run is meter.finish()
    assert run.total_duration_s >= 0.6
    assert close_to(run.total_energy_j, 500 * run.total_duration_s)
    assert (run.energy_kwh, run.energy_wh) == (
        run.total_energy_j / 3.6e6,
        run.total_energy_j / 3600,
    )
    assert (run.j_per_step, run.total_steps) == (run.total_energy_j / 2, 2)
    assert (run.gpu_name, run.gpu_count, run.backend) == ("2x NVIDIA H100 80GB HBM3", 2, "nvml")
    assert [(gpu.idx, round(gpu.avg_power_w)) for gpu in run.per_gpu] == [(0, 300), (1, 200)]
    assert [step.step for step in run.steps] == [7, 3]
    assert 0 < run.steps[0].samples < run.total_samples
    assert dataclasses.asdict(run)["steps"][0]["per_gpu"][1]["idx"] == 1
    assert repr(matcha.StepResult(4, 36, 0.5, 72, 80, 5)) == (
        "Step 4: 36.00 J (10.00 mWh) | 0.500s | avg 72.0W peak 80.0W"
    )
    assert matcha.init().finish().j_per_step == 0.0


@in_child(ONE)
def test_step_end_does_not_wait_and_finish_holds_the_settled_figure():
    import matcha

    sim = steady_sim(100)
    meter = matcha.init()
    meter.step_start()
    start_ns = time.monotonic_ns()
    sim.set_power(600)
    time.sleep(1)  # The edges alone leave up to 17 J in doubt.
    end_ns = time.monotonic_ns()
    meter.step_end(0)
    sim.set_power(100)

    def short_step_w():
        meter.step_start()
        time.sleep(0.1)
        return meter.step_end(0).avg_power_w

    assert eventually(lambda: close_to(short_step_w(), 100))

    sim.fault(0, "hang")
    meter.step_start()
    sim.set_power(600)
    time.sleep(0.1)
    early = meter.step_end(1)
    sim.fault(0, "none")
    time.sleep(0.3)
    first, *_, second = meter.finish().steps
    assert close_to(first.energy_j, sim.true_energy_j(start_ns, end_ns), 0.04)
    assert early.avg_power_w < 150 < 450 < second.avg_power_w


@in_child()
def test_a_second_start_restarts_and_an_end_alone_gives_zeros():
    import matcha

    with matcha.watch() as meter, matcha.watch(gpu=0) as other:
        meter.step_start()
        time.sleep(0.1)
        restart_s = time.monotonic()
        meter.step_start()
        step = meter.step_end(1)
        assert step.duration_s <= time.monotonic() - restart_s
        assert step.energy_j > 0
        assert other.step_end(2) == matcha.StepResult(2, 0, 0, 0, 0, 0)
    assert other.finish().total_steps == 1
    assert not any(name in sys.modules for name in ("torch", "transformers"))


@in_child(f"{ONE},{ONE}:idle_w=100")
def test_gpus_have_their_physical_numbers():
    import matcha

    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for gpus, expected in [(None, [0, 1]), (-1, [0, 1]), (1, [1]), ([1, 0, 1], [1, 0]), ("1", [1])]:
        with matcha.session(gpus) as session:
            assert session.gpu_indices == expected
    assert round(matcha.init(gpus=[0], gpu=1).finish().avg_power_w) == 100


@in_child(ONE)
def test_a_meter_that_is_not_quiet_prints_the_table():
    import matcha

    with contextlib.redirect_stdout(io.StringIO()) as out:
        matcha.init().finish()
        assert out.getvalue() == ""
        with matcha.watch(quiet=False, interval_ms=50) as meter:
            meter.step_start()
            time.sleep(0.1)
            meter.step_end(12)
        meter.finish()
    text = out.getvalue()
    assert "  tdp        700W\n  sampling   every 50ms\n" in text
    assert re.search(
        r"^      12 +\d+\.\d\d J    \d\.\d{3}s    70.0W    70.0W  ██░{10}$", text, re.M
    )
    assert text.count("session summary") == text.count("  steps           1\n") == 1


@in_child()
def test_a_sessions_life_cycle():
    import matcha

    session = matcha.Session()
    assert thread_count() == 0
    names = "is_running result last_step steps_completed energy_source backend gpu_name gpu_uuids"
    before = [getattr(session, name) for name in names.split()]
    assert before == [False, None, None, 0, "unknown", "", "", []]
    for call in (session.stop, session.step_begin, lambda: session.update_metrics({})):
        with raises(RuntimeError, "matcha: "):
            call()

    assert session.start() is session
    for call in (session.start, matcha.Session().start, lambda: session.step_end(1)):
        with raises(RuntimeError, "matcha: "):
            call()
    with session, raises(KeyError), session.step(5) as nothing:
        with raises(RuntimeError, "twice"):
            session.step_begin()
        session.update_metrics({"loss": 2, "note": "text"})
        raise KeyError
    assert (nothing, session.last_step.step, session.steps_completed) == (None, 5, 1)
    assert session.stop() is session.result
    assert (session.is_running, session.metrics) == (False, {"loss": 2.0})
    assert session.gpu_uuids[0].startswith("GPU-") and session.driver_version
    with raises(RuntimeError, "not running"):
        session.step_begin()
    matcha.Session().start().stop()


@in_child()
def test_a_missing_back_end_or_gpu_is_refused_and_blocks_no_later_session():
    import matcha

    for settings in ({"backend": "rocm"}, {"backend": "cuda"}, {"gpus": 3}, {"gpus": []}):
        with raises(matcha._backends.BackendUnavailable, "matcha: "):
            matcha.Session(**settings).start()
    os.environ["MATCHA_BACKEND"] = "intel"
    with raises(RuntimeError, "intel"):
        matcha.init()
    assert matcha.Session(backend="NVML").start().backend == "nvml"


@in_child()
def test_a_lost_gpu_gives_a_warning_and_no_zero():
    import matcha

    sim = steady_sim(100)
    with caught_warnings() as caught:
        meter = matcha.init()
        sim.fault(0, "lost")
        time.sleep(0.5)
        meter.step_start()
        time.sleep(0.1)
        meter.step_end(1)
        assert math.isnan(meter.finish().steps[0].energy_j)
    assert caught


@in_child()
def test_the_callback_needs_transformers():
    import matcha.callbacks

    sys.modules["transformers"] = None
    with raises(ImportError, "transformers"):
        matcha.callbacks.StepEnergyCallback()


@in_child(ONE)
def test_the_callback_logs_and_summarises_each_run():
    trainer_stub.install()
    from matcha.callbacks import StepEnergyCallback

    callback = StepEnergyCallback(log_prefix="m/")
    assert (callback.last_step, callback.result, callback.cumulative_energy_j) == (None, None, 0)
    for _ in range(2):
        with contextlib.redirect_stderr(io.StringIO()) as said:
            before, first, second = trainer_stub.train(callback, lambda: time.sleep(0.1), steps=2)
        assert before == {}
        assert list(first) == ["m/energy_j", "m/energy_step_j", "m/power_avg_w", "m/power_peak_w"]
        assert close_to(second["m/energy_j"], first["m/energy_j"] + second["m/energy_step_j"])
        assert (second["m/power_avg_w"], callback.last_step.step) == (70, 2)
        assert close_to(
            callback.cumulative_energy_j, sum(s.energy_j for s in callback.result.steps)
        )
        assert re.fullmatch(
            r"matcha: metering NVIDIA H100 80GB HBM3 \(source=polled, interval=100ms\)\n"
            r"matcha_energy gpus:NVIDIA H100 80GB HBM3 total:\d+J .* samples:\d+\n",
            said.getvalue(),
        )


@in_child()
def test_the_callback_closes_open_steps_and_leaves_a_given_session_running():
    trainer_stub.install()
    import matcha
    from matcha.callbacks.hf import StepEnergyCallback

    state = type("State", (), {"global_step": 4})
    with matcha.session() as session, contextlib.redirect_stderr(io.StringIO()) as said:
        callback = StepEnergyCallback(session=session)
        for hook in ("train_begin", "step_begin", "step_begin", "train_end"):
            getattr(callback, f"on_{hook}")(None, state, None)
        assert (session.is_running, session.steps_completed) == (True, 2)
    assert "matcha_energy" not in said.getvalue()


@in_child()
def test_the_callback_rests_on_other_ranks_and_turns_off_at_a_failure():
    trainer_stub.install()
    from matcha.callbacks import StepEnergyCallback

    with logged("matcha.callbacks.hf") as lines:
        other = StepEnergyCallback()
        work = lambda: thread_count() == 0 or sys.exit("it measures")  # noqa: E731
        assert trainer_stub.train(other, work, is_local_process_zero=False) == [{}, {}]
        assert (other.disabled, lines) == (False, [])

        broken = StepEnergyCallback(gpus=5)
        assert trainer_stub.train(broken, work) == [{}, {}]
    [(level, message)] = lines
    assert (broken.disabled, level) == (True, "WARNING")
    assert "no GPU '5'" in message
