"""A run's total against the truth: on every kind of board, and through faults."""

import math

import pytest
from loads import RAPL, stepped_run
from scenario import IDLE_W, Scenario, coverage, miss, miss_j

SEEDS = range(20)


@pytest.mark.parametrize(
    ("boards", "settings", "source", "limit"),
    [
        ("datacenter", {}, "buffer", 0.01),
        ("datacenter", {"old_driver": True}, "buffer", 0.01),
        ("datacenter", {"noise_w": 0}, "buffer", 0.01),
        ("datacenter*8", {}, "buffer", 0.01),
        ("a100", {}, "buffer", 0.01),
        ("gh200", {}, "buffer", 0.01),
        ("geforce", {}, "buffer", 0.01),
        ("geforce:buffer=0", {}, "instant", 0.01),
        ("pascal", {}, "instant", 0.01),
        ("nobuffer", {}, "instant", 0.03),
        ("nobuffer", {"noise_w": 0}, "instant", 0.03),
        ("nobuffer", {"options": {"source": "counter"}}, "counter", 0.03),
        ("repeating", {}, "instant", 0.03),
        ("repeating", {"noise_w": 0}, "instant", 0.03),
        (RAPL, {}, "counter", 0.01),
    ],
    ids=str,
)
def test_total_of_a_stepped_load(boards, settings, source, limit):
    runs = [stepped_run(boards, seed, **settings) for seed in SEEDS]
    assert max(miss(run.total) for run in runs) <= limit
    assert coverage(run.total for run in runs) >= 0.9
    for run in runs:
        assert (run.devices[0].source, run.total.complete, run.warnings) == (source, True, [])


@pytest.mark.parametrize("boards", ["geforce", "geforce:buffer=0"])
def test_another_process_that_drains_the_counter_is_reported_and_does_no_harm(boards):
    for seed in SEEDS:
        run = stepped_run(boards, seed, rival_s=0.01)
        assert miss(run.total) <= 0.01
        assert run.warnings == ["disagreement"]


def counter_reads(boards, duration_s):
    scenario = Scenario(boards).open()
    scenario.hold(400, duration_s)
    return scenario.run().devices[0].counter_reads


@pytest.mark.parametrize("boards", ["datacenter", "nobuffer", "repeating", "geforce"])
def test_without_windows_the_counter_is_read_at_most_every_twenty_seconds(boards):
    assert counter_reads(boards, 615) - counter_reads(boards, 15) <= 30


@pytest.mark.parametrize("boards", ["datacenter", "geforce"])
def test_beside_a_buffer_a_brief_run_reads_the_counter_only_at_its_ends(boards):
    assert 2 <= counter_reads(boards, 5) <= 4


@pytest.mark.parametrize("board", ["datacenter", "nobuffer"])
def test_a_counter_read_that_is_held_up_is_no_disagreement(board):
    for seed in range(10):
        scenario = Scenario(f"{board}:counter_cost_ms=300", seed)
        scenario.hold(700, 0)
        scenario.open().hold(700, 0.8)
        scenario.hold(100, 0.8)
        assert scenario.run().warnings == []


def steady_cpu(seed, duration_s, preempted_share=0):
    scenario = Scenario(RAPL, seed)
    scenario.do("preempt", 60e6, preempted_share)
    scenario.hold(100, 0)
    scenario.open().hold(100, duration_s)
    return scenario.run(after_w=None).total


def test_a_cpu_read_that_is_held_up_is_not_misdated():
    totals = [steady_cpu(seed, 1.5, preempted_share=0.02) for seed in range(100)]
    assert max(map(miss, totals)) <= 0.002 and coverage(totals) == 1
    assert all(total.complete and total.peak_power_w < 110 for total in totals)


def test_a_stop_just_after_a_cpu_read_makes_no_peak():
    totals = [steady_cpu(seed, 1.5 + seed % 10 * 5e-4) for seed in range(100)]
    assert max(total.peak_power_w for total in totals) < 110


def test_steps_between_two_distant_cpu_reads_are_not_taken_to_be_alike():
    scenario = Scenario(RAPL)
    scenario.hold(IDLE_W, 0)
    scenario.open().do("starve", 2e9)
    scenario.hold(IDLE_W, 0.3)
    scenario.train(0.13, 20, named=False)
    assert coverage(scenario.run().steps) >= 0.95


def test_the_counter_sets_the_level_where_readings_keep_missing_the_load():
    scenario = Scenario("nobuffer", jitter_ms=0).open()
    for _ in range(3000):
        scenario.hold(650, 0.10115 / 2)
        scenario.hold(100, 0.10115 / 2)
    total = scenario.run().total
    assert miss(total) <= 0.01
    assert miss_j(total) <= total.error_j


def test_a_buffer_that_contradicts_the_other_sources_is_set_aside():
    scenario = Scenario("datacenter:buffer_gain=0.5").open()
    scenario.hold(500, 60)
    run = scenario.run()
    assert run.devices[0].source == "instant"
    assert miss(run.total) <= 0.01


def interrupted(boards, *events, pause_s=3):
    """Ten seconds of load on two boards, with something happening after three."""
    scenario = Scenario(boards and f"{boards}*2").open()
    scenario.hold(400, 3)
    for event in events:
        scenario.do(*event)
        scenario.wait(pause_s)
    scenario.hold(600, 7 - pause_s * len(events))
    return scenario.run()


BOARDS = ["datacenter", "nobuffer", "repeating", "geforce", "pascal"]


# With neither a counter nor a buffer, a frozen reading looks like a steady load.
FAILURES = [(boards, "lost") for boards in BOARDS]
FAILURES += [(boards, "frozen") for boards in BOARDS if boards != "pascal"]


@pytest.mark.parametrize(("boards", "fault"), FAILURES)
def test_a_failed_gpu_marks_the_total_and_spares_its_neighbour(boards, fault):
    run = interrupted(boards, ("fault", 0, fault))
    failed, healthy = run.devices
    assert len(run.warnings) == 1
    assert (run.total.complete, failed.complete, healthy.complete) == (False, False, True)
    assert 0.7 * 1200 <= failed.energy_j < failed.true_j
    assert miss(healthy) <= 0.01
    assert run.total.settling_s <= 1.6


@pytest.mark.parametrize("boards", BOARDS)
@pytest.mark.parametrize(
    "events",
    [
        [("fault", 0, "reset")],
        [("fault", 0, "flaky")],
        [("wall", 3600e9)],
        [("wall", -3600e9)],
        [("starve", 0.5e9)],
    ],
    ids=str,
)
def test_faults_that_lose_no_energy_leave_the_total_whole(boards, events):
    total = interrupted(boards, *events).total
    assert miss(total) <= 0.01
    assert total.complete


STARVED = [("starve", 5e9)]
THAWED = [("fault", 0, "frozen"), ("fault", 0, "none")]


@pytest.mark.parametrize(
    ("boards", "events"),
    [
        *((boards, events) for boards in BOARDS for events in (STARVED, THAWED)),
        (RAPL, STARVED),
        (RAPL, [("zone", 400, "stuck")]),
    ],
    ids=str,
)
def test_after_a_long_silence_the_total_is_right_or_marked(boards, events):
    run = interrupted(boards, *events)
    # Only a counter that loses nothing can make up for the time.
    made_up = events == STARVED and boards in ("datacenter", "nobuffer", "repeating")
    assert (run.total.complete, bool(run.warnings)) == (made_up, not made_up)
    if made_up:
        assert miss_j(run.total) <= run.total.error_j
    assert run.total.energy_j <= run.total.true_j + run.total.error_j


def test_a_counter_that_drives_the_curve_loses_only_the_moment_of_its_reset():
    scenario = Scenario("nobuffer", options={"source": "counter"}).open()
    scenario.hold(400, 10)
    scenario.do("fault", 0, "reset")
    scenario.wait(10)
    run = scenario.run()
    assert (run.warnings, run.total.complete) == (["reset"], False)
    assert 0.9 * run.total.true_j <= run.total.energy_j < run.total.true_j


def test_a_rapl_counter_wraps_many_times():
    scenario = Scenario(RAPL).open()
    scenario.hold(200, 120)
    total = scenario.run().total
    assert total.true_j > 5 * 4000
    assert miss(total) <= 0.001


@pytest.mark.parametrize("boards", ["nobuffer", "repeating"])
def test_a_freeze_that_only_the_last_counter_read_shows_marks_the_total(boards):
    scenario = Scenario(boards).open()
    scenario.hold(300, 0.6)
    scenario.do("fault", 0, "frozen")
    scenario.hold(600, 3)
    run = scenario.run()
    assert (run.warnings, run.total.complete) == (["frozen"], False)


def test_a_rapl_counter_that_never_moves_is_not_0_j():
    scenario = Scenario(RAPL).open()
    scenario.wait(0.3)
    run = scenario.run(after_w=None)
    assert math.isnan(run.total.energy_j)
    assert run.warnings == ["frozen"]


@pytest.mark.parametrize("gpus", [1, 2])
def test_the_mean_power_is_of_the_time_that_was_measured(gpus):
    scenario = Scenario(f"datacenter*{gpus}")
    scenario.hold(600, 0)
    scenario.open().wait(1.5)
    scenario.do("fault", 0, "lost")
    scenario.wait(6)
    total = scenario.run().total
    assert not total.complete
    assert total.avg_power_w == pytest.approx(600 * gpus, rel=0.01)
