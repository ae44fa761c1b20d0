"""Meters, windows and results, on the simulated driver."""

import math
import time
from pathlib import Path

import joules
from sdk_child import (
    caught_warnings,
    close_to,
    eventually,
    in_child,
    marks,
    raises,
    rows_of,
    steady_sim,
)

pytestmark = marks("extension")

TWO = "datacenter*2"


class Scalar:
    """Like a tensor with one element."""

    def __index__(self):
        return 7

    def __float__(self):
        return 7.5


@in_child(TWO)
def test_steps_and_phases_match_the_boards():
    steady_sim(400, 100)
    with joules.Meter(output="run.jsonl") as meter:
        steps = []
        for n in range(3):
            with meter.step(n, units=50) as step:
                with meter.window("forward"):
                    time.sleep(0.04)
                with meter.window("backward"):
                    time.sleep(0.08)
            steps.append(step)
        phases, so_far = meter.phases(), meter.summary()

    assert list(phases) == ["forward", "backward"]
    for phase in phases.values():
        assert phase.count == 3
        assert close_to(phase.energy_j, 500 * phase.duration_s, 0.05)
    assert so_far.steps == 3

    result = steps[1].result()
    assert result.settled and result.complete
    assert result.duration_s >= 0.12
    assert close_to(result.energy_j, 500 * result.duration_s)
    assert close_to(result.avg_power_w, 500) and close_to(result.peak_power_w, 500)
    assert 0 <= result.error_j < result.energy_j
    assert result.units == 50 and math.isclose(result.energy_per_unit_j, result.energy_j / 50)
    assert [part.device for part in result.devices] == list(meter.devices)
    assert close_to(result.devices[0].avg_power_w, 400)
    assert close_to(result.devices[1].avg_power_w, 100)

    summary = meter.summary()
    assert summary.scope == "gpu" and summary.output.endswith("run.jsonl")
    assert close_to(summary.step_energy_j, sum(s.result().energy_j for s in steps), 1e-6)
    assert math.isclose(summary.step_energy_j + summary.outside_energy_j, summary.energy_j)
    [end] = rows_of("run.jsonl", "session_end")
    assert abs(end["total_energy_j"] - summary.total_energy_j) < 0.001
    assert end["run_id"] == summary.run_id


@in_child()
def test_results_are_plain_values_that_outlive_the_meter():
    import dataclasses
    import json
    import pickle

    meter = joules.Meter()
    with meter.window("x", units=4) as window:
        time.sleep(0.01)
        assert not window.peek().settled
        with raises(joules.JoulesError, "still open"):
            window.result()
    assert repr(meter) == "<joules.Meter measuring: gpu 0>"
    meter.close()
    meter.close()
    values = [window.result(), meter.summary(), meter.phases()["x"], meter.devices[0]]
    del meter

    result = window.result(timeout=0)
    assert result == values[0] == window.peek()
    assert repr(result).startswith(f"Result(energy_j={result.energy_j:.4g}, error_j=")
    assert "units=4," in repr(result) and "settled" not in repr(result)
    for value, kind in zip(values, [joules.Result, joules.Summary, joules.Phase, joules.Device]):
        assert type(value) is kind and len(repr(value)) < 200
        assert pickle.loads(pickle.dumps(value)) == value
        assert json.dumps(dataclasses.asdict(value), allow_nan=False)
        with raises(AttributeError):
            setattr(value, dataclasses.fields(value)[0].name, 1)
    assert values[1].units is None


@in_child()
def test_step_numbers_units_and_metrics():
    with joules.Meter(output="run.jsonl") as meter:
        for n in [None, None, Scalar(), None, 2**40]:
            with meter.step(n, units=Scalar()):
                pass
        with meter.step(-3) as late:
            late.units = 128
            late.set_metric("loss", Scalar())
        with raises(joules.JoulesError, "ended"):
            late.units = 1
        with raises(joules.JoulesError, "open"):
            late.set_metric("loss", 1)

    rows = rows_of("run.jsonl", "step")
    assert [row["step"] for row in rows] == [0, 1, 7, 8, 2**40, -3]
    assert [row["units"] for row in rows] == [7.5] * 5 + [128]
    assert rows[-1]["train_metrics"] == {"loss": 7.5}
    assert (late.n, late.name, late.units, late.result().units) == (-3, None, 128, 128)


@in_child()
def test_begin_end_and_cancel():
    with joules.Meter(output="run.jsonl") as meter:
        first, second, other = meter.begin("a"), meter.begin("a", units=2), meter.begin("b")
        assert meter.end("a") is second
        assert first.end() is first
        with raises(ValueError, "no window 'a' open; it has left ['b']"):
            meter.end("a")
        other.cancel()
        with raises(ValueError, "none"):
            meter.end("b")
        with meter.window("dropped") as dropped:
            dropped.cancel()
        with meter.begin("c"):
            pass
        step = meter.step().begin()
        meter.begin("left open")
        duration_s = step.end().result().duration_s
        assert step.end().result().duration_s == duration_s

    counts = {name: phase.count for name, phase in meter.phases().items() if phase.count}
    assert counts == {"a": 2, "c": 1, "left open": 1}
    assert sorted(r["name"] for r in rows_of("run.jsonl", "window")) == ["a", "a", "c", "left open"]
    assert first.result().duration_s > second.result().duration_s
    for read in (other.result, dropped.peek):
        with raises(joules.JoulesError, "cancelled"):
            read()


@in_child()
def test_an_exception_ends_the_window_and_the_meter():
    with raises(KeyError), joules.Meter(output="run.jsonl") as meter:
        with raises(ZeroDivisionError), meter.window("x") as window:
            _ = 1 / 0
        assert window.result().settled
        raise KeyError
    assert len(rows_of("run.jsonl", "session_end")) == 1


@in_child()
def test_waiting_for_the_readings():
    steady_sim(300)
    with joules.Meter() as meter:
        now = time.monotonic()
        meter.wait()
        assert now <= meter.reached(0) <= meter.reached(meter.devices[0]) < time.monotonic() + 1
        with raises(ValueError, "not among"):
            meter.reached(5)


@in_child()
def test_ending_and_peeking_at_once():
    steady_sim(300)
    with joules.Meter() as meter:
        meter.wait()
        window = meter.step().begin()
        time.sleep(0.3)
        duration_s, energies_j, complete, reached = window.end_and_peek({7: 0})
        assert complete and reached and duration_s == window.result().duration_s
        assert list(energies_j) == [7] and close_to(energies_j[7], 300 * duration_s)


@in_child(None)
def test_a_meters_notices_say_why_a_sensor_is_missing():
    with caught_warnings(), joules.Meter() as meter:
        assert meter.notices and all(isinstance(one, joules.Notice) for one in meter.notices)
        assert "nvml" in [notice.sensor for notice in meter.notices]


@in_child()
def test_given_times_and_timelines():
    sim = steady_sim(300)
    with joules.Meter() as meter:
        start = time.monotonic()
        time.sleep(0.3)
        middle = time.monotonic()
        time.sleep(0.15)
        sim.set_power(600)
        time.sleep(0.35)
        between = meter.energy(start, middle)
        marked = meter.begin("marked", at=start).end(at=middle).result()
        with raises(ValueError, "time.monotonic()"):
            meter.begin("x", at=time.time())
        with raises(ValueError, "before"):
            meter.energy(middle, start)
        with raises(ValueError, "not running"):
            meter.energy(0, 0.5)

    for result in (between, marked):
        assert close_to(result.energy_j, 300 * (middle - start))
        assert abs(result.start_s - start) < 1e-6
        assert abs(result.duration_s - (middle - start)) < 1e-6

    instant = meter.timeline(0)
    assert instant == meter.timeline(meter.devices[0], "instant") == sorted(instant)
    assert close_to(instant[0][1], 300) and close_to(instant[-1][1], 600)
    early = meter.timeline(0, start=start, end=middle)
    assert early and all(start < t <= middle + 1e-6 and close_to(w, 300) for t, w in early)
    assert 300 < meter.timeline(0, "average")[-1][1] <= instant[-1][1] * 1.001
    assert 0 < meter.timeline(0, "memory")[-1][1] < 300
    with raises(ValueError, "domain"):
        meter.timeline(0, "core")
    with raises(ValueError, "not among"):
        meter.timeline(1)


@in_child()
def test_decorators():
    import asyncio
    import inspect
    from concurrent.futures import ThreadPoolExecutor

    meter = joules.Meter()

    @meter.window("recursive")
    def factorial(n):
        """Its docstring."""
        return n * factorial(n - 1) if n else 1

    @meter.window("async")
    async def nap(value):
        await asyncio.sleep(0.05)
        return value

    @meter.window("generator")
    def echo():
        time.sleep(0.05)
        return (yield 1)

    class Model:
        @meter.step()
        def step(self, *, fail):
            if fail:
                raise KeyError

    async def naps():
        return await asyncio.gather(nap(1), nap(2))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(factorial, [4] * 20)) == [24] * 20
    assert asyncio.run(naps()) == [1, 2] and inspect.iscoroutinefunction(nap)
    generator = echo()
    assert next(generator) == 1
    with raises(StopIteration, "sent"):
        generator.send("sent")
    Model().step(fail=False)
    with raises(KeyError):
        Model().step(fail=True)
    assert (factorial.__name__, factorial.__doc__) == ("factorial", "Its docstring.")

    async def stream():
        yield

    with raises(TypeError, "async generator"):
        meter.window("x")(stream)
    with raises(TypeError, "must be a string"):
        meter.window(factorial)

    phases = meter.phases()
    assert {n: p.count for n, p in phases.items()} == {"recursive": 100, "async": 2, "generator": 1}
    assert phases["async"].duration_s >= 0.049 and phases["generator"].duration_s >= 0.05
    assert meter.summary(wait=False).steps == 1


@in_child("datacenter*3")
def test_options():
    for gpus, expected in [(1, [1]), ([0, 2], [0, 2]), ("1,2", [1, 2]), (range(1), [0])]:
        assert [device.index for device in joules.Meter(gpus=gpus).devices] == expected

    path = Path("new") / "run.jsonl"
    with joules.Meter(
        output=path,
        source="instant",
        scope=["gpu"],
        require="gpu",
        labels={"model": "a=b", "batch": 8},
        run_id="trial",
        region="FR",
        history="1m",
        interval=0.25,
    ) as meter:
        assert {device.source for device in meter.devices} == {"instant"}
    [start] = rows_of(path, "session_start")
    assert start["labels"] == {"model": "a=b", "batch": "8"}
    assert (start["run_id"], start["region"], start["interval_ms"]) == ("trial", "FR", 250)


@in_child()
def test_bad_options_name_the_problem():
    Path("file").touch()
    for options, kind, text in [
        ({"gpus": 5}, joules.JoulesError, "5"),
        ({"gpus": True}, TypeError, "gpus"),
        ({"gpus": [0.5]}, TypeError, "gpus"),
        ({"require": ["gpu", "cpu"]}, joules.JoulesError, ""),
        ({"scope": "disk"}, ValueError, "disk"),
        ({"source": "guess"}, ValueError, "guess"),
        ({"history": 1}, ValueError, "history"),
        ({"interval": float("nan")}, ValueError, "interval"),
        ({"sync": "tensorflow"}, ValueError, "tensorflow"),
        ({"sync": True}, ValueError, "sync"),
        ({"labels": {"a=b": 1}}, ValueError, "a=b"),
        ({"labels": ["a=b"]}, TypeError, "dict"),
        ({"run_id": 3}, TypeError, "run_id"),
        ({"output": "a\0b"}, ValueError, "null"),
        ({"output": "file/run.jsonl"}, OSError, "file/run.jsonl"),
    ]:
        with raises(kind, text):
            joules.Meter(**options)


@in_child()
def test_misused_windows():
    meter = joules.Meter()
    for name in ["", "a\0b", "é" * 513]:
        with raises(ValueError, "1 to 1024 bytes"):
            meter.window(name)
    for units in [-1, math.inf, math.nan]:
        with raises(ValueError, "units"):
            meter.window("x", units=units)
    for bad in [lambda: meter.step(1.5), lambda: meter.step(units="3"), joules.Window]:
        with raises(TypeError):
            bad()
    for args, keywords in [
        ((), {}),
        (("x",), {"name": "y"}),
        (("x",), {"unknown": 1}),
        ("wxyz", {}),
    ]:
        with raises(TypeError, "window()"):
            meter.window(*args, **keywords)
    assert meter.step(sync=None, units=2, n=3).n == meter.window("x", 3, None).units == 3
    with raises(OverflowError):
        meter.step(2**63)
    with raises(ValueError, "sync"):
        meter.step(sync="numpy")

    window = meter.window(name="é" * 512)
    for call in (window.result, window.peek, window.end, window.cancel):
        with raises(joules.JoulesError, "not begun"):
            call()
    with window:
        with raises(joules.JoulesError, "used once"), window:
            pass
        with raises(ValueError, "256 metrics"):
            for n in range(257):
                window.set_metric(f"metric {n}", n)
    with raises(joules.JoulesError, "used once"):
        window.begin()
    with raises(ValueError, "timeout"):
        window.result(timeout=-1)
    with raises(ValueError, "seconds"):
        window.result(timeout="1s")
    assert list(meter.phases()) == [window.name]


@in_child()
def test_more_phases_than_fit_the_first_request():
    with joules.Meter() as meter:
        for n in range(200):
            meter.begin(f"layer {n}").end()
    assert list(meter.phases()) == [f"layer {n}" for n in range(200)]


@in_child(None)
def test_without_a_sensor_energies_are_none_and_there_is_one_warning():
    with caught_warnings() as caught:
        with joules.Meter(output="run.jsonl") as meter, meter.step(units=3) as step:
            meter.begin("x").end()
            time.sleep(0.01)
        result, summary, phase = step.result(), meter.summary(), meter.phases()["x"]

    [warning] = caught
    assert warning.category is joules.JoulesWarning and warning.filename == __file__
    assert "No sensor" in str(warning.message) and "Fix: " in str(warning.message)
    assert summary.warnings == (str(warning.message),)
    for figures in (result, summary):
        assert figures.energy_j is figures.error_j is figures.avg_power_w is None
        assert figures.peak_power_w is figures.energy_per_unit_j is None
        assert figures.duration_s >= 0.01
    assert phase.energy_j is summary.total_energy_j is summary.outside_energy_j is None
    assert "energy_j=None" in repr(result)
    assert rows_of("run.jsonl", "session_end")[0]["total_energy_j"] is None


@in_child(TWO)
def test_a_later_warning_surfaces_once_and_not_in_the_loop():
    sim = steady_sim()
    with caught_warnings() as caught, joules.Meter() as meter:
        with meter.window("x") as window:
            sim.fault(1, "lost")
            time.sleep(0.7)
        assert not caught
        assert eventually(lambda: meter.summary().warnings)
        assert not window.result().complete
        assert "complete=False" in repr(window.result())

    messages = [str(warning.message) for warning in caught]
    assert messages == list(meter.summary().warnings)
    assert len(set(messages)) == len(messages) > 0
