"""Faults and loads that the readings give no sign of. Each figure is right or marked."""

import pytest
import random_boards
from scenario import IDLE_W, Scenario, coverage, miss, miss_j

SEEDS = range(12)


def wave(scenario, cycle_s, length_s):
    for _ in range(round(length_s / cycle_s)):
        scenario.hold(600, cycle_s / 2)
        scenario.hold(150, cycle_s / 2)


def steps(scenario, power_w, length_s):
    scenario.train(0.5, round(length_s / 0.5), {"all": (1, power_w)}, named=False, vary=0)


def runs(boards, script, **settings):
    scenarios = [Scenario(boards, seed, **settings).open() for seed in SEEDS]
    for scenario in scenarios:
        script(scenario)
    return [scenario.run() for scenario in scenarios]


def is_honest(result):
    return not result.complete or miss_j(result) <= result.error_j


@pytest.mark.parametrize("boards", ["gh200", "geforce", "datacenter"])
@pytest.mark.parametrize("step_ns", [1e7, -1e7, 3600e9, -3600e9])
def test_a_step_of_the_wall_clock_loses_no_burst(boards, step_ns):
    def script(scenario):
        scenario.hold(IDLE_W, 2.05)
        scenario.hold(430, 0.35)
        scenario.hold(IDLE_W, 0.05)
        scenario.do("wall", step_ns)
        scenario.wait(2)

    totals = [run.total for run in runs(boards, script)]
    assert coverage(totals) >= 0.9
    # The burst is over a quarter of the total. Its end may be left to instant power.
    assert max(map(miss, totals)) <= 0.07


def test_instant_power_shows_up_a_load_in_step_with_a_geforces_buffer_without_windows():
    totals = []
    for seed in range(500, 640):
        board = random_boards.draw(seed)
        if board.kind in ("geforce", "dozing"):
            spacing_ms = float(board.boards.partition("buffer_period_ms=")[2].partition(":")[0])
            scenario = Scenario(board.boards, seed, **board.settings).open()
            scenario.hold(IDLE_W, 7)
            wave(scenario, spacing_ms / 1e3, 10)
            totals.append(scenario.run().total)
    assert coverage(totals) >= 0.88


@pytest.mark.parametrize(("boards", "cycle_s"), [("datacenter", 0.02012), ("nobuffer", 0.10115)])
def test_a_counter_reset_leaves_a_load_in_step_in_doubt(boards, cycle_s):
    def script(scenario):
        wave(scenario, cycle_s, 10)
        scenario.do("fault", 0, "reset")
        wave(scenario, cycle_s, 5)

    assert all(is_honest(run.total) for run in runs(boards, script))


@pytest.mark.parametrize(
    ("boards", "fault"), [("gh200", "frozen"), ("pascal", "stuck"), ("geforce", "stuck")]
)
def test_readings_that_freeze_at_idle_are_noticed(boards, fault):
    def script(scenario):
        scenario.hold(400, 5)
        scenario.hold(IDLE_W, 5)
        scenario.do("fault", 0, fault)
        scenario.hold(430, 20)

    assert not any(run.total.complete for run in runs(boards, script))


def test_a_moment_of_stuck_readings_does_not_cost_the_counter_its_trust():
    def script(scenario):
        steps(scenario, 600, 3)
        scenario.do("fault", 0, "stuck")
        steps(scenario, IDLE_W, 1)
        scenario.do("fault", 0, "none")
        wave(scenario, 0.02012, 30)

    assert max(miss(run.total) for run in runs("datacenter", script)) <= 0.02


@pytest.mark.parametrize("boards", ["datacenter", "nobuffer"])
def test_windows_in_a_hole_that_the_counter_filled_may_hold_any_power(boards):
    def script(scenario):
        steps(scenario, IDLE_W, 3.5)
        scenario.do("starve", 8e9)
        steps(scenario, 600, 1)
        steps(scenario, IDLE_W, 12)

    for run in runs(boards, script):
        assert all(map(is_honest, [run.total, *run.steps[7:12]]))
        assert "frozen" not in run.warnings


def test_a_brief_job_in_step_with_the_buffer_gets_the_counters_figure():
    found = runs("datacenter", lambda scenario: wave(scenario, 0.0202, 0.4))
    assert coverage(run.total for run in found) >= 0.9


@pytest.mark.parametrize(
    ("boards", "source", "warnings"),
    [("geforce", "counter", ["lossy"]), ("datacenter", "average", [])],
)
def test_a_poor_source_that_is_forced_has_a_bound_to_match(boards, source, warnings):
    def script(scenario):
        steps(scenario, IDLE_W, 2)
        scenario.hold(430, 0.3)

    for run in runs(boards, script, options={"source": source}):
        assert is_honest(run.total)
        assert run.warnings == warnings
