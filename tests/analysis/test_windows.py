"""Steps and windows against the truth, and the sums that must hold among them."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loads import RAPL, training_run
from scenario import Scenario, coverage, mean, mean_bound, miss, miss_j

# Reading the counter at both ends of a step misses by this much.
COUNTER_MISS = {0.35: 0.14, 0.13: 0.39, 0.035: 1.25}
BUFFER_MISS = {0.35: 0.01, 0.13: 0.02, 0.035: 0.08}
# Its entries are points of a filter, and some are missing.
DATACENTER_MISS = {0.35: 0.015, 0.13: 0.03, 0.035: 0.08}
BUFFERED = ["datacenter", "ideal", "geforce"]
POLLED = ["nobuffer", "repeating", "geforce:buffer=0", "pascal"]


def steps_of(boards, step_s):
    return [step for seed in range(6) for step in training_run(boards, seed, step_s, 150).steps]


@pytest.mark.parametrize("boards", BUFFERED + POLLED)
@pytest.mark.parametrize("step_s", COUNTER_MISS)
def test_error_per_step_and_its_bound(boards, step_s):
    steps = steps_of(boards, step_s)
    error = mean(map(miss, steps))
    limits = BUFFER_MISS if boards in BUFFERED else COUNTER_MISS
    assert error <= (DATACENTER_MISS if boards == "datacenter" else limits)[step_s]
    assert all(step.energy_j > 0 and step.settled and step.complete for step in steps)
    assert coverage(steps) >= 0.9
    assert mean_bound(steps) <= 5 * error + 0.01


@pytest.mark.parametrize("boards", [*BUFFERED, *POLLED, RAPL])
def test_a_microsecond_has_its_energy(boards):
    scenario = Scenario(boards).open()
    scenario.hold(500, 1)
    with scenario.window("blink") as blink:
        scenario.wait(1e-6)
    scenario.wait(1)
    assert scenario.run().windows[blink].energy_j == pytest.approx(500e-6, rel=0.02)


def test_a_peek_is_unsettled_and_wider_until_the_sensor_has_passed():
    scenario = Scenario("nobuffer").open()
    scenario.hold(100, 1)
    with scenario.window("work") as work:
        scenario.hold(600, 0.5)
    scenario.do("peek", work)
    scenario.wait(0.3)
    scenario.do("peek", work)
    early, late = scenario.run().peeks
    assert (early.settled, late.settled) == (False, True)
    assert early.error_j > late.error_j
    assert miss_j(early) <= early.error_j


def test_units_and_cancelling():
    scenario = Scenario().open()
    with scenario.window("kept", units=250) as kept:
        scenario.hold(500, 2)
    scenario.do("cancel", scenario.begin("dropped"))
    run = scenario.run()
    assert list(run.windows) == [kept]
    assert list(run.phases) == ["kept"]
    assert run.windows[kept].energy_per_unit_j == pytest.approx(4, rel=0.01)


def test_a_window_longer_than_the_history_keeps_its_exact_start():
    scenario = Scenario(options={"history": "10s"}).open()
    scenario.hold(100, 20)
    with scenario.window("epoch") as epoch:
        scenario.hold(600, 1)
        scenario.hold(100, 3600)
    assert miss_j(scenario.run().windows[epoch]) <= 30


def test_only_windows_in_a_gap_are_incomplete():
    scenario = Scenario().open()
    with scenario.window("before") as before:
        scenario.hold(400, 2)
    scenario.wait(1)
    scenario.do("fault", 0, "lost")
    with scenario.window("after") as after, scenario.window():
        scenario.wait(2)
    run = scenario.run()
    assert (run.windows[before].complete, run.windows[after].complete) == (True, False)
    assert (run.phases["before"].complete, run.phases["after"].complete) == (True, False)
    assert math.isnan(run.windows[after].energy_j)
    assert math.isnan(run.total.step_energy_j)
    assert run.total.outside_energy_j == run.total.energy_j


def test_a_phase_that_a_loss_cuts_short_says_so():
    scenario = Scenario().open()
    with scenario.window("work"):
        scenario.hold(300, 2)
        scenario.do("fault", 0, "lost")
        scenario.wait(2)
    phase = scenario.run().phases["work"]
    assert 400 <= phase.energy_j <= 601
    assert not phase.complete


def test_a_flood_of_steps_is_summed_and_loses_no_energy():
    scenario = Scenario().open()
    scenario.hold(500, 0.5)
    for _ in range(100_000):
        with scenario.window():
            scenario.wait(1e-5)
    scenario.wait(0.5)
    total = scenario.run().total
    assert total.steps == 100_000
    assert total.summed_windows > 10_000
    assert total.step_energy_j == pytest.approx(500, rel=0.01)


def test_a_flood_inside_a_window_of_its_name_counts_once():
    scenario = Scenario().open()
    scenario.hold(500, 0.5)
    with scenario.window("work") as outer:
        for _ in range(100_000):
            with scenario.window("work"):
                scenario.wait(1e-5)
    run = scenario.run()
    assert run.total.summed_windows > 10_000
    assert run.phases["work"].energy_j == pytest.approx(run.windows[outer].energy_j)


@pytest.mark.parametrize(
    ("boards", "least"), [("datacenter", 0.9), ("geforce", 0.9), ("nobuffer", 0.85)]
)
def test_the_bound_covers_short_steps_of_unequal_power(boards, least):
    scenario = Scenario(boards).open()
    for number in range(300):
        with scenario.window():
            scenario.hold(650 if number % 4 else 150, 0.03 * scenario.random.uniform(0.9, 1.1))
    assert coverage(scenario.run().steps) >= least


boards = st.sampled_from([*BUFFERED, *POLLED, "datacenter,nobuffer,pascal", RAPL])
seeds = st.integers(0, 1000)
durations_s = st.one_of(st.floats(0, 0.002), st.floats(0, 0.3), st.floats(0, 12))
loads = st.tuples(st.integers(60, 700), durations_s)
nests = st.recursive(loads, lambda inner: st.lists(inner, min_size=1, max_size=5), max_leaves=30)
properties = settings(max_examples=100, deadline=None, derandomize=True, database=None)


@properties
@given(boards, seeds, loads, nests)
def test_nested_windows_add_up_to_their_parent(boards, seed, lead, nest):
    scenario = Scenario(boards, seed).open()
    scenario.hold(*lead)
    families = {}

    def play(node, depth):
        with scenario.window(f"depth {depth}") as parent:
            if isinstance(node, tuple):
                scenario.hold(*node)
            else:
                families[parent] = [play(child, depth + 1) for child in node]
        return parent

    play(nest, 0)
    windows = scenario.run().windows
    for parent, children in families.items():
        parts_j = sum(windows[child].energy_j for child in children)
        assert parts_j == pytest.approx(windows[parent].energy_j, rel=1e-9, abs=1e-6)
    assert all(window.energy_j > 0 for window in windows.values() if window.duration_s > 0)


@properties
@given(boards, seeds, st.lists(st.tuples(loads, st.integers(0, 3)), min_size=1, max_size=40))
def test_overlapping_steps_and_the_time_outside_add_up_to_the_total(boards, seed, moves):
    """Each move toggles one of four steps. Back-to-back slices give the expected sums."""
    scenario = Scenario(boards, seed).open()
    open_steps = {}
    for load, slot in moves:
        if slot in open_steps:
            scenario.do("end", open_steps.pop(slot))
        else:
            open_steps[slot] = scenario.begin()
        with scenario.window("inside" if open_steps else "outside"):
            scenario.hold(*load)
    scenario.wait(0)
    run = scenario.run()

    def energy_j(name):
        return run.phases[name].energy_j if name in run.phases else 0

    # The meter starts up to a microsecond before the script goes on.
    assert run.total.step_energy_j == pytest.approx(energy_j("inside"), abs=1e-6)
    assert run.total.outside_energy_j == pytest.approx(energy_j("outside"), abs=0.01)
    assert run.total.energy_j == pytest.approx(sum(device.energy_j for device in run.devices))
