"""Each trait that recordings of real boards show, and what the meter must make of it."""

import random

import pytest
import survey
from loads import training_run
from scenario import IDLE_W, Scenario, coverage, mean, miss, miss_j

CLOCKS = [
    "datacenter:buffer_skew_ms=230",
    "datacenter:buffer_skew_ms=-230",
    "datacenter:buffer_skew_ms=-3600000:buffer_drift_ppm=100",
    "datacenter:buffer_1970=1",
]
WORKING = [*CLOCKS, "datacenter", "datacenter:buffer_empty=1", "nobuffer", "repeating", "gh200"]
WORKING += ["gh200:gpu_scope=0", "geforce", "geforce:buffer=0", "dozing", "pascal"]


@pytest.mark.parametrize("boards", [*CLOCKS, "dozing"])
@pytest.mark.parametrize(("step_s", "limit"), [(0.35, 0.015), (0.13, 0.03), (0.035, 0.08)])
def test_steps_with_a_buffer_on_any_clock_or_dozing(boards, step_s, limit):
    runs = [training_run(boards, seed, step_s, 100) for seed in range(4)]
    steps = [step for run in runs for step in run.steps]
    assert mean(map(miss, steps)) <= limit
    assert coverage(steps) >= 0.9
    assert {(run.devices[0].source, *run.warnings) for run in runs} == {("buffer",)}


@pytest.mark.parametrize("drift_ppm", [100, -100])
def test_a_drifting_clock_is_followed_for_an_hour(drift_ppm):
    scenario = Scenario(f"datacenter:buffer_period_ms=20:buffer_drift_ppm={drift_ppm}").open()
    scenario.hold(IDLE_W, 3600)
    survey.bursts(scenario)
    steps = scenario.run().steps
    assert mean(map(miss_j, steps)) <= 5
    assert coverage(steps) >= 0.9


@pytest.mark.parametrize("boards", ["datacenter", "nobuffer"])
@pytest.mark.parametrize("cycle_ms", [10, 20, 20.12, 20.2, 21, 33, 50, 50.4, 100, 101.15, 104, 400])
def test_with_a_lossless_counter_no_cycle_misleads_half_second_windows(boards, cycle_ms):
    windows = []
    for seed in range(4):
        scenario = Scenario(boards, seed).open()
        survey.square_wave(scenario, cycle_ms / 1e3, 600, 150, 0.5, 40)
        windows += scenario.run().steps
    assert mean(map(miss, windows)) <= 0.03
    assert coverage(windows) >= 0.88


@pytest.mark.parametrize("boards", WORKING)
def test_a_two_second_job_is_whole(boards):
    for seed in range(20):
        scenario = Scenario(boards, seed).open()
        scenario.hold(random.Random(seed).uniform(300, 440), 2)
        run = scenario.run()
        assert miss(run.total) <= 0.02
        assert (run.total.complete, run.warnings) == (True, [])


def stuck_run(boards, before_w, after_w, windows):
    scenario = Scenario(boards).open()
    scenario.hold(before_w, 3)
    scenario.do("fault", 0, "stuck")
    scenario.hold(after_w, 0)
    for _ in range(25):
        if windows:
            with scenario.window():
                scenario.wait(0.5)
        else:
            scenario.wait(0.5)
    return scenario.run()


LEVELS_W = [(IDLE_W, 430), (430, IDLE_W), (300, 430)]


@pytest.mark.parametrize("boards", ["datacenter", "nobuffer", "repeating"])
@pytest.mark.parametrize("levels_w", LEVELS_W, ids=str)
@pytest.mark.parametrize("windows", [False, True])
def test_readings_that_freeze_under_fresh_stamps_give_way_to_the_counter(boards, levels_w, windows):
    run = stuck_run(boards, *levels_w, windows)
    assert (run.total.complete, run.warnings) == (True, ["frozen"])
    assert miss(run.total) <= 0.03
    assert all(miss_j(result) <= result.error_j for result in [run.total, *run.steps])


@pytest.mark.parametrize("boards", ["geforce", "geforce:buffer=0", "dozing", "gh200", "pascal"])
@pytest.mark.parametrize("levels_w", LEVELS_W, ids=str)
def test_without_a_lossless_counter_frozen_readings_are_incomplete(boards, levels_w):
    run = stuck_run(boards, *levels_w, windows=True)
    assert (run.total.complete, run.warnings) == (False, ["frozen"])
    assert not any(step.complete for step in run.steps[4:])


@pytest.mark.parametrize("gain", [0.9, 1.1])
def test_the_bound_covers_both_of_two_sources_that_steadily_disagree(gain):
    scenario = Scenario(f"datacenter:counter_gain={gain}").open()
    scenario.hold(400, 3)
    scenario.train(1, 30, {"all": (1, 400)}, named=False)
    run = scenario.run()
    assert run.warnings == ["disagreement"]
    for result in [run.total, *run.steps[3:]]:
        assert abs(result.energy_j - result.true_j) <= result.error_j
        assert abs(result.energy_j - gain * result.true_j) <= result.error_j


def test_a_counter_that_another_process_drains_is_not_followed_on_any_board():
    scenario = Scenario("datacenter:counter_loss_ms=13").open()
    scenario.do("rival", 0.01e9)
    scenario.train(1, 10, {"all": (1, 400)}, named=False)
    run = scenario.run()
    assert run.warnings == ["disagreement"]
    assert miss(run.total) <= 0.02


@pytest.mark.parametrize("boards", ["datacenter", "nobuffer", "geforce", "dozing"])
def test_a_settled_figure_never_changes(boards):
    scenario = Scenario(boards).open()
    scenario.wait(1)
    for _ in range(12):
        survey.square_wave(scenario, 0.0202, 600, 150, 0.5, 1)
        scenario.do("span", 0)
    run = scenario.run()
    assert len(run.spans) == 24
    for early, late in zip(run.spans[:12], run.spans[12:]):
        assert early.settled
        assert (early.energy_j, early.error_j) == (late.energy_j, late.error_j)


def test_windows_read_the_counter_about_once_a_second_while_it_agrees():
    run = training_run("datacenter", 0, 0.35, 600)
    assert run.devices[0].counter_reads <= 1.5 * run.total.duration_s
