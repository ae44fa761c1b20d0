"""joules.profile on the real clock. Its statistics are checked in test_trials."""

import contextlib
import io
import math
import sys
import time

from sdk_child import caught_warnings, close_to, in_child, raises, rows_of, steady_sim, thread_count

QUICK = {"duration_s": 0.2, "trials": 2, "warmup_s": 0, "idle_s": 0, "quiet": True}


def nap():
    time.sleep(0.01)


@in_child()
def test_it_is_loaded_on_first_use():
    import joules

    assert "joules.profile" not in sys.modules
    assert joules.profile.measure is sys.modules["joules.profile"].measure


@in_child("datacenter*2")
def test_figures_are_per_iteration_and_idle_is_apart():
    from joules import profile

    sim = steady_sim(70, 70)

    @contextlib.contextmanager
    def loaded():
        sim.work(500, 0.1)
        yield
        sim.work(500, 0.1)
        sim.set_idle()

    settings = {**QUICK, "idle_s": 0.3, "trials": 3, "cooldown_s": 0.1, "window": loaded}
    result = profile.measure(nap, **settings)
    time_s, energy = result.time_per_iteration_s.mean, result.energy_per_iteration_j
    assert time_s >= 0.01 and close_to(result.idle_power_w, 140)
    assert close_to(energy.mean, 1000 * time_s) and close_to(result.power_w.mean, 1000)
    assert close_to(result.above_idle_per_iteration_j.mean, 860 * time_s)
    assert close_to(energy.high - energy.mean, 4.303 * energy.stddev / math.sqrt(3), 1e-3)
    total_j = sum(trial.energy_j for trial in result.trials)
    assert close_to(total_j, 3 * result.iterations * energy.mean, 1e-9)
    assert all(trial.cooldown_s >= 0.1 for trial in result.trials)


@in_child("datacenter:heat=1:heat_s=0.3")
def test_trials_start_cool_and_end_hot():
    from joules import profile

    sim = steady_sim()

    def step():
        sim.work(600, 0.02)
        sim.set_idle()

    result = profile.measure(step, **{**QUICK, "duration_s": 0.5})
    assert all(trial.temperature_before_c <= 33 for trial in result.trials)
    assert result.temperature_after_c > 36


@in_child()
def test_the_target_is_called_as_often_as_was_asked():
    import joules

    calls = []
    counts = {"warmup_iterations": 3, "warmup_trials": 1, "iteration_s": 0.03, "cooldown_s": 0}
    with joules.Meter("r.jsonl") as meter:
        result = joules.profile.measure(lambda: calls.append(1), meter=meter, **QUICK, **counts)
    assert (result.iterations, len(calls)) == (7, 7 + 2 * (3 + 7))
    assert [row["units"] for row in rows_of("r.jsonl", "window")] == [7, 7]

    calls.clear()
    counts = {"warmup_iterations": 2, "calibration_iterations": 5}
    assert joules.profile.calibrate(lambda: calls.append(nap()), **counts) >= 0.01
    assert len(calls) == 7


@in_child()
def test_compare_interleaves_and_gives_ratios():
    from joules import profile

    order = []

    def target(name, time_s):
        return lambda: (order.append(name), time.sleep(time_s))

    targets = {"short": target("a", 0.02), "long": target("b", 0.4)}
    result = profile.compare(targets, **{**QUICK, "duration_s": 1e-3, "trials": 4})
    assert "".join(order).endswith("abbaabba")
    short, long = (found.energy_per_iteration_j.mean for found in result.profiles.values())
    assert close_to(result.energy_ratios["long"].value, long / short, 1e-9)
    assert result.energy_ratios["long"].significant and result.time_ratios["long"].significant
    assert "'long' against 'short'" in str(result)


@in_child()
def test_sweeps_recommend_the_shortest_stable_value():
    from joules import profile

    sim, levels = steady_sim(), []

    @contextlib.contextmanager
    def loaded():
        sim.work(levels.pop(0), 0.1)
        yield

    def step():
        time.sleep(0.2)

    # A duration that is erratic; and a cooldown that is steady, but too high.
    levels += [100, 900] + [100] * 4 + [2000] * 2 + [100] * 4
    settings = {"trials": 2, "warmup_s": 0, "iteration_s": 1, "tolerance": 0.5, "quiet": True}
    durations, cooldowns = profile.sweep(
        step, [0.1, 0.3, 0.2], [0, 0.02, 0.01], window=loaded, **settings
    )
    assert [found.stable for found in durations.profiles] == [False, True, True]
    assert [found.stable for found in cooldowns.profiles] == [False, True, True]
    assert (durations.recommended_s, cooldowns.recommended_s) == (0.2, 0.01)
    assert {found.cooldown_s for found in durations.profiles} == {0.02}
    assert {found.duration_s for found in cooldowns.profiles} == {0.3}
    assert str(cooldowns).endswith("Recommended: cooldown_s=0.01")

    for sweep in (profile.sweep_duration, profile.sweep_cooldown):
        other = "cooldown_s" if sweep is profile.sweep_duration else "duration_s"
        single = sweep(nap, [0.01], **{**settings, "trials": 1, other: 0.01})
        assert single.recommended_s is None and "None was stable" in str(single)


@in_child()
def test_a_target_that_raises_leaves_nothing_behind():
    import joules

    def failing_after(count, error):
        calls = iter(range(count))

        def target():
            if next(calls, None) is None:
                raise error

        return target

    settings = {**QUICK, "calibration_iterations": 1, "warmup_iterations": 1, "duration_s": 1e-6}
    for count in range(5):
        for error in (LookupError("mine"), KeyboardInterrupt("mine")):
            with raises(type(error), "mine"):
                joules.profile.measure(failing_after(count, error), **settings)
            assert thread_count() == 0

    with joules.Meter("r.jsonl") as meter:
        with raises(LookupError):
            joules.profile.measure(failing_after(3, LookupError()), meter=meter, **settings)
        assert meter.phases()["profile trial"].count == 1  # Only ended windows are counted.


@in_child()
def test_bad_requests_are_refused_before_any_call():
    import joules
    from joules import profile

    def never():
        raise AssertionError("it was called")

    for name in ("duration_s", "cooldown_s", "warmup_s", "idle_s", "iteration_s", "precision"):
        for value in (-1, math.nan, math.inf, 1e9):
            with raises(ValueError, name):
                profile.measure(never, **{name: value})
        with raises(TypeError, name):
            profile.measure(never, **{name: "5s"})
    for name, value in (("duration_s", 0), ("trials", 0), ("precision", 1), ("trials", 10**400)):
        with raises(ValueError, name):
            profile.measure(never, **{name: value})
    for name, value in (("trials", 2.5), ("trials", True), ("trails", 3), ("idle_s", None)):
        with raises(TypeError, name):
            profile.measure(never, **{name: value})
    for values in ([], [1, -1], [1, 0]):
        with raises(ValueError, "duration"):
            profile.sweep(never, values)
    for target in (None, lambda: (yield)):
        with raises(TypeError):
            profile.measure(target)
    with raises(ValueError, "two targets"):
        profile.compare({"a": never})
    with joules.Meter() as meter:
        pass
    with raises(ValueError, "closed"):
        profile.measure(never, meter=meter)


@in_child(None)
def test_without_a_sensor_there_is_only_time():
    from joules import profile

    with caught_warnings() as caught:
        result = profile.measure(nap, **{**QUICK, "idle_s": 0.01})
    assert "No sensor" in str(caught[0].message)
    assert result.energy_per_iteration_j is result.idle_power_w is result.power_w is None
    assert result.temperature_before_c is result.trials[0].energy_j is None
    assert result.time_per_iteration_s.mean >= 0.01 and "not measured" in str(result)


@in_child(None)
def test_without_a_sensor_time_gets_the_verdict():
    from joules import profile

    # Each is slower in one round, so chance cannot make them differ.
    pauses_s = [0.3, 0, 0.3, 0]
    settings = {**QUICK, "duration_s": 1e-6, "calibration_iterations": 1}
    pending = []

    @contextlib.contextmanager
    def window():
        pending.append(pauses_s.pop(0))
        yield

    def step():
        time.sleep(pending.pop() if pending else 0.01)

    with caught_warnings():
        result = profile.compare({"a": step, "b": step}, window=window, **settings)
    assert str(result).endswith("x, with no interval, no significant difference")


@in_child()
def test_progress_and_the_result_go_to_stderr():
    import os

    from joules import profile

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    os.environ["TERM"] = "xterm"
    for quiet in (False, True):
        with contextlib.redirect_stderr(Terminal()) as screen, caught_warnings() as caught:
            result = profile.measure(nap, **{**QUICK, "duration_s": 0.01, "quiet": quiet})
        text = screen.getvalue()
        assert [str(w.message) for w in caught] == ([] if quiet else list(result.warnings))
        assert text == "" if quiet else "1/2 trials, measuring, about 0:0" in text
        assert quiet or text.endswith(f"\r\x1b[K{result}\n")


@in_child(None)
def test_an_unknown_keyword_gets_the_list():
    from joules import profile

    with raises(TypeError, "no keyword 'runs'; beside duration_s and cooldown_s, there are trials"):
        profile.measure(print, runs=3)


@in_child("datacenter")
def test_two_batch_sizes_compare_per_sample():
    from joules import profile

    steady_sim(300)
    units = {"small": 8, "large": 32}
    result = profile.compare(dict.fromkeys(units, nap), units=units, unit="sample", **QUICK)
    for name, size in units.items():
        found = result.profiles[name]
        assert (found.units, found.unit) == (size, "sample")
        each, whole = found.energy_per_unit_j, found.energy_per_iteration_j
        assert close_to(each.mean * size, whole.mean, 1e-9)
        assert close_to(each.margin * size, whole.margin, 1e-6)
        assert close_to(found.error_per_unit_j * size, found.error_per_iteration_j, 1e-9)
        assert close_to(found.time_per_unit_s.mean * size, found.time_per_iteration_s.mean, 1e-9)
    ratio = result.energy_per_unit_ratios["large"]
    assert close_to(4 * ratio.value, result.energy_ratios["large"].value, 1e-9)
    assert f"'large' against 'small', per sample\n  energy       {ratio}" in str(result)
    assert profile.measure(nap, **QUICK).energy_per_unit_j is None


@in_child()
def test_bad_units_are_refused_before_the_target_runs():
    from joules import profile

    def target():
        raise AssertionError

    for error, keywords in [
        (ValueError, {"units": 0}),
        (ValueError, {"units": math.nan}),
        (TypeError, {"units": "8"}),
        (TypeError, {"units": {"a": 8}}),
        (TypeError, {"unit": 8}),
        (ValueError, {"unit": ""}),
    ]:
        with raises(error, "unit"):
            profile.measure(target, **keywords)
    with raises(ValueError, "a value for each"):
        profile.compare({"a": target, "b": target}, units={"a": 8})
