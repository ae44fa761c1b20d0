"""Windows that come late, in any order, for one device, or with questions between them."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenario import PHASES, Scenario, misplaced, miss, miss_j

FIGURES = ["count", "duration_s", "energy_j", "error_j", "separable", "fitted", "complete"]
MEANS = ["mean_j", "mean_error_j", "sum_error_j", "units", "per_unit_j", "error_per_unit_j"]
SUMMARY = ["energy_j", "error_j", "steps", "step_energy_j", "outside_energy_j"]


def watched(boards="datacenter", seed=0, **more):
    """A meter that is sampling as closely as it ever will, so that its readings are the same."""
    scenario = Scenario(boards, seed, **more).open()
    scenario.do("fresh")
    scenario.do("cancel", scenario.begin("dropped"))
    return scenario


def assert_same(run, other):
    def figures(row, keys):
        return [getattr(row, key) for key in keys + MEANS]

    assert list(run.phases) == list(other.phases)
    pairs = [(run.total, other.total, SUMMARY)]
    pairs += [(phase, other.phases[name], FIGURES) for name, phase in run.phases.items()]
    for one, another, keys in pairs:
        assert one.cause == another.cause
        assert figures(one, keys) == pytest.approx(
            figures(another, keys), rel=1e-6, abs=1e-6, nan_ok=True
        )


def play(boards, seed, moves, turns, order, **more):
    """Each move toggles a slot's window. `order` seeds when each is given, and what is asked."""
    scenario = watched(boards, seed, **more)
    dice, open_windows, held = random.Random(order), {}, []
    gpus = boards.count(",") + 1
    lateness = dice.choice([0.3, 1]) if order else 0

    def close(slot):
        window, late = open_windows.pop(slot)
        scenario.do("end", window)
        held.extend([(scenario.time_ns, window)] * late)

    for _ in range(turns):
        for power_w, duration_s, slot in moves:
            if slot in open_windows:
                close(slot)
            else:
                late = dice.random() < lateness
                name = [None, None, "a", "a", "b", "c"][slot]
                gpu = gpus - 1 if slot in (1, 3, 5) else None
                open_windows[slot] = scenario.begin(name, late, slot or None, gpu), late
            with scenario.window("high" if power_w > 350 else "low"):
                scenario.hold(power_w, duration_s * scenario.random.uniform(0.8, 1.2))
            dice.shuffle(held)
            due = [each for each in held if dice.random() < 0.1 or scenario.time_ns - each[0] > 2e9]
            for each in due:
                held.remove(each)
                scenario.give(each[1])
            if order and dice.random() < 0.3:
                scenario.do(*dice.choice([("ask",), ("peek", len(scenario.names) - 1)]))
        for slot in list(open_windows):
            close(slot)
    for _, window in held:
        scenario.give(window)
    return scenario.run()


moves = st.tuples(st.integers(70, 680), st.floats(0, 0.2), st.integers(0, 5))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["datacenter", "nobuffer", "geforce,pascal"]),
    st.integers(0, 1000),
    st.lists(moves, min_size=1, max_size=12),
    st.integers(1, 30),
    st.integers(1, 1000),
)
def test_order_and_questions_change_nothing_and_the_parts_add_up(boards, seed, moves, turns, order):
    run = play(boards, seed, moves, turns, 0)
    assert_same(run, play(boards, seed, moves, turns, order))
    parts_j = sum(run.phases[name].energy_j for name in ("high", "low") if name in run.phases)
    assert parts_j == pytest.approx(run.total.energy_j, abs=0.01)
    assert run.total.step_energy_j + run.total.outside_energy_j == pytest.approx(run.total.energy_j)
    assert all(phase.energy_j <= run.total.energy_j for phase in run.phases.values())


def test_order_changes_nothing_in_a_run_that_outlasts_its_history():
    loop = [(600, 0.04, 0), (200, 0.03, 2), (450, 0.05, 2), (90, 0.06, 0), (300, 0.1, 4)]
    runs = [play("datacenter", 0, loop, 600, n, options={"history": "10s"}) for n in (0, 1)]
    assert_same(*runs)
    assert all(phase.complete for phase in runs[1].phases.values())
    assert misplaced([runs[1].phases["high"], runs[1].phases["low"]]) <= 0.01


def four_phases(late_s, asks):
    scenario, held = watched(), []
    for _ in range(300):
        for name, (share, power_w) in PHASES.items():
            with scenario.window(name, late=late_s > 0) as window:
                scenario.hold(power_w, 0.07 * share * scenario.random.uniform(0.9, 1.1))
            held += [(scenario.time_ns + late_s * 1e9, window)] * (late_s > 0)
        while held and held[0][0] <= scenario.time_ns:
            scenario.give(held.pop(0)[1])
        if asks:
            scenario.do("ask")
    for _, window in held:
        scenario.give(window)
    scenario.wait(0.5)
    scenario.do("ask", 1)
    return scenario.run()


@pytest.mark.parametrize("late_s", [0, 0.2, 100])
def test_late_edges_and_a_question_after_each_step(late_s):
    run, asked = four_phases(0, False), four_phases(late_s, True)
    assert_same(run, asked)
    if late_s == 0:
        assert [row.energy_j for row in asked.windows.values()] == pytest.approx(
            [row.energy_j for row in run.windows.values()], rel=1e-3
        )
    # Before the meter stops, the figures are as good as the last.
    for phase in asked.asked:
        phase.true_j = asked.phases[phase.name].true_j
        assert phase.separable and miss_j(phase) <= phase.error_j
    assert misplaced(asked.asked) <= 0.01
    assert misplaced(asked.named("load")[100:]) <= 0.15


@pytest.mark.parametrize(("late_s", "asks"), [(3.5, False), (0, True), (200, True)])
def test_overlapping_windows_count_once_however_late(late_s, asks):
    scenario = Scenario().open()
    scenario.hold(300, 0.1)
    windows = [scenario.begin("request", late=True, units=100) for _ in range(8)]
    scenario.wait(1)
    for window in windows:
        scenario.do("end", window)
    scenario.wait(late_s)
    if asks:
        scenario.do("ask")
    for window in windows:
        scenario.give(window)
    phase = scenario.run().phases["request"]
    assert (phase.count, phase.units, phase.complete) == (8, 800, True)
    assert phase.energy_j == pytest.approx(300, rel=0.02)
    assert phase.per_unit_j == pytest.approx(phase.energy_j / 800)
    assert phase.error_per_unit_j == pytest.approx(phase.error_j / 800)


@pytest.mark.parametrize("late_s", [12, 200])
def test_a_window_older_than_the_history_is_incomplete_and_not_counted_twice(late_s):
    scenario = Scenario(options={"history": "10s"}).open()
    with scenario.window("work", late=True) as late, scenario.window("work") as prompt:
        scenario.hold(300, 1)
    scenario.wait(late_s)
    scenario.give(late)
    run = scenario.run()
    assert (run.windows[prompt].complete, run.windows[late].complete) == (True, False)
    assert not run.phases["work"].complete
    assert run.phases["work"].energy_j == pytest.approx(300, rel=0.03)


def test_windows_that_stay_open_beyond_the_history_count_once_or_not_at_all():
    scenario = Scenario(options={"history": "10s"}).open()
    cancelled = scenario.begin("dropped")
    with scenario.window("dropped"), scenario.window("epoch") as epoch:
        scenario.hold(400, 1)
    scenario.hold(100, 1)
    with scenario.window("epoch") as outer, scenario.window("epoch"):
        scenario.hold(300, 100)
        with scenario.window("epoch"):
            scenario.hold(500, 100)
    scenario.do("cancel", cancelled)
    run = scenario.run()
    true_j = run.windows[epoch].true_j + run.windows[outer].true_j
    assert run.phases["epoch"].energy_j == pytest.approx(true_j, rel=0.003)
    assert run.phases["epoch"].duration_s == pytest.approx(201)
    assert run.phases["dropped"].energy_j == pytest.approx(400, rel=0.05)


def test_stages_of_a_pipeline_on_their_own_devices():
    scenario = Scenario("datacenter,nobuffer").open()
    for _ in range(300):
        for gpu, power_w in enumerate((600, 450)):
            with scenario.window(f"stage {gpu}", gpu=gpu), scenario.window("busy", gpu=gpu):
                scenario.hold(power_w, 0.04 * scenario.random.uniform(0.6, 1.4), gpu)
            scenario.hold(70, 0, gpu)
    run = scenario.run()
    assert all(miss(phase) <= 0.03 for phase in run.phases.values())
    stages_j = run.phases["stage 0"].energy_j + run.phases["stage 1"].energy_j
    assert run.phases["busy"].energy_j == pytest.approx(stages_j)
    assert run.phases["busy"].duration_s == pytest.approx(run.total.duration_s, rel=1e-3)


def test_only_windows_with_units_are_divided_by_them():
    scenario = Scenario().open()
    scenario.hold(500, 1)
    for units in 100, None, 300:
        with scenario.window(units=units), scenario.window("bare"):
            scenario.wait(2)
    run = scenario.run()
    assert (run.total.units, run.total.per_unit_j) == (400, pytest.approx(5, rel=0.01))
    assert math.isnan(run.phases["bare"].per_unit_j)


def test_the_bound_of_a_unit_covers_windows_that_are_unlike_those_without_units():
    scenario = Scenario("nobuffer").open()
    for _ in range(300):
        for units, power_w in (100, 600), (None, 150):
            with scenario.window("request", units=units):
                scenario.hold(power_w, scenario.random.uniform(0.025, 0.04))
        scenario.hold(70, 0.03)
    run = scenario.run()
    phase = run.phases["request"]
    true_j = sum(window.true_j for window in run.named("request")[::2]) / phase.units
    assert abs(phase.per_unit_j - true_j) <= phase.error_per_unit_j


def test_a_backlog_larger_than_a_burst_is_not_summed():
    def run(late):
        scenario = watched()
        for _ in range(14_000):
            for name, (share, power_w) in PHASES.items():
                with scenario.window(name, late=late):
                    scenario.hold(power_w, 0.0175 * share * scenario.random.uniform(0.9, 1.1))
        for window in range(1, len(scenario.names) if late else 0):
            scenario.give(window)
        return scenario.run()

    assert_same(run(False), run(True))
