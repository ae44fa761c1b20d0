"""The procedure of trials against the truth, on a virtual clock."""

import math
import statistics

import pytest
from trial_scenario import (
    BENCH,
    HOT,
    PROFILE,
    comparisons,
    miss,
    share_called_different,
    spread,
    trials,
    true_ratio,
)


def cold_truth_j(load_w, time_constant_s):
    """An iteration's mean from 0.5 s to 5.5 s after a start at rest, by the driver's README."""
    excess_c, energy_j = 0, 0
    for step in range(5500):
        power_w = load_w * (1 + 0.004 * excess_c)
        energy_j += power_w / 1000 * (step >= 500)
        excess_c += (0.06 * (power_w - 70) - excess_c) / time_constant_s / 1000
    return energy_j / 100


@pytest.mark.parametrize("heat_s", [3, 10, 40])
@pytest.mark.parametrize("board", ["datacenter", "nobuffer", "geforce:buffer=0", "pascal"])
def test_settled_trials_vary_a_third_as_much_and_are_right(board, heat_s):
    boards = f"{board}:heat=1:heat_s={heat_s}"
    (settled,) = trials(600, boards=boards, **PROFILE).subjects
    (hot,) = trials(600, boards=boards, cooldown_s=0, **PROFILE).subjects
    assert spread(settled) <= spread(hot) / 3
    assert abs(miss(settled)) < 0.01
    assert statistics.mean(settled.energy_j) == pytest.approx(cold_truth_j(600, heat_s), rel=0.01)
    assert (settled.iterations, settled.stable, settled.doubts) == (100, True, [])
    assert any("drifted" in doubt for doubt in hot.doubts)


def test_identical_workloads_are_seldom_called_different():
    pairs = comparisons(0)
    assert share_called_different(pairs) <= 0.08
    assert statistics.mean(bool(first.doubts) for first, _ in pairs) < 0.05


def test_a_difference_of_3_percent_is_found():
    pairs = comparisons(0.0285)  # The hotter one also leaks more.
    ratio = true_ratio(pairs)
    assert ratio == pytest.approx(1.03, abs=0.001)
    assert share_called_different(pairs) >= 0.9
    assert statistics.mean(b.ratio[0] < ratio < b.ratio[2] for _, b in pairs) >= 0.92


def test_interleaving_keeps_drift_out_of_a_comparison():
    pairs = comparisons(0, count=50, cooldown_s=0, drift=0.005)
    assert share_called_different(pairs) <= 0.08
    assert all(any("drifted" in doubt for doubt in first.doubts) for first, _ in pairs)


def test_each_round_has_every_target_and_no_target_has_a_fixed_place():
    order = trials(500, 500, 500, trials=6, cooldown_s=0).order
    rounds = {order[i : i + 3] for i in range(0, 18, 3)}
    assert rounds == {"012", "120", "201", "021", "102", "210"}
    assert trials(500, 500, trials=2, cooldown_s=0, interleaved=0).order == "0011"


@pytest.mark.parametrize(("boards", "watts"), [(HOT, 70), ("datacenter:telemetry=0", 600)])
def test_cooling_costs_nothing_when_there_is_nothing_to_wait_for(boards, watts):
    run = trials(watts, boards=boards, **BENCH)
    assert run.subjects[0].cooldown_s == [0] * 10
    assert run.ended_s - run.began_s < 11 * 2.15


@pytest.mark.parametrize("flicker_c", [0, 1])
@pytest.mark.parametrize("heat_s", [3, 10, 30])
def test_a_board_found_hot_is_cooled_to_rest(heat_s, flicker_c):
    run = trials(500, boards=f"{HOT}:heat_s={heat_s}", preheat_s=90, flicker_c=flicker_c, **BENCH)
    assert max(run.subjects[0].before_c) <= 35
    assert spread(run.subjects[0]) < 0.003


def test_one_hot_board_among_many_is_waited_for():
    (subject,) = trials(600, boards=f"{HOT}*8", gpu=5, **BENCH).subjects
    assert max(subject.before_c) <= 32 + 1 / 8


def test_a_cooldown_that_never_ends_is_given_up():
    run = trials(700, boards=f"{HOT}:heat_s=300", iteration_s=600, trials=2)
    assert run.subjects[0].cooldown_s == pytest.approx([0, 300], abs=0.2)
    assert any("still falling" in doubt for doubt in run.subjects[0].doubts)


def test_trials_stop_at_the_precision():
    def run(noise, precision):
        settings = {"noise": noise, "precision": precision, "trials": 100, **BENCH}
        return trials(500, boards="datacenter", **settings).subjects[0]

    assert len(run(0, 0.01).energy_j) == 5
    noisy = run(0.02, 0.01)
    assert 10 < len(noisy.energy_j) < 100
    assert 0.009 < noisy.margin_j / statistics.mean(noisy.energy_j) <= 0.01
    hopeless = run(0.02, 0.001)
    assert len(hopeless.energy_j) == 100
    assert "precision of only" in hopeless.doubts[-1]


def test_idle_power_is_taken_off():
    run = trials(600, boards="datacenter:idle_w=90*2", **PROFILE)
    assert run.idle_power_w == pytest.approx(180, rel=0.005)
    assert run.subjects[0].above_idle_j == pytest.approx(2 * 510 * 0.05, rel=0.005)


@pytest.mark.parametrize("iteration_s", [1e-5, 0.03, 7])
def test_calibration_fills_the_duration(iteration_s):
    run = trials(500, iteration_s=iteration_s, duration_s=2.5, trials=1)
    assert run.subjects[0].iterations == pytest.approx(math.ceil(2.5 / iteration_s), rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"slow_run": 4}, "1 of 10 trials is an outlier"),
        ({"drift": 0.01}, "energy drifted up by 8."),
        ({"iteration_s": 0.05}, "short for this sensor"),
    ],
)
def test_doubts(settings, words):
    doubts = trials(500, boards="datacenter", **{**BENCH, **settings}).subjects[0].doubts
    assert any(words in doubt for doubt in doubts), doubts


def test_the_time_left_is_right_once_two_trials_have_run():
    run = trials(600, **PROFILE)
    assert run.forecasts_s[2:] == pytest.approx([run.ended_s] * 8, abs=2)


def test_a_long_cooldown_does_not_sit_at_no_time_left():
    run = trials(600, boards=f"{HOT}:heat_s=40", preheat_s=60, duration_s=1, trials=1)
    assert run.ended_s - run.began_s > 100
    assert run.coolings_with_no_time_left <= 20  # Two seconds of them.
