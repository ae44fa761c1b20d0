"""The search for a power limit against the truth, on a virtual clock."""

import math
import statistics

import pytest
from tuning_scenario import CURVES, DESIGNED_ON, HELD_OUT, HOT, score, searches, tune, tune_all

needs_curves = pytest.mark.skipif(not CURVES.exists(), reason="JOULES_DATA lacks power-curves")


def law(limit_w, load_w):
    """The time and the power, by the driver's README."""
    cut = max(0, 1 - limit_w / load_w)
    return 1 + 0.2 * cut + 8 * cut**4, min(limit_w, load_w)


CURVE = [(limit_w, *law(limit_w, 245)) for limit_w in range(100, 251, 5)]


@needs_curves
@pytest.mark.parametrize(("max_slowdown", "lost_share"), [(0.05, 0.2), (math.inf, 0.5)])
def test_on_the_measured_curves(max_slowdown, lost_share):
    found = score(tune_all(DESIGNED_ON + HELD_OUT, max_slowdown, seed=9000))
    assert found.curves == 218 and found.near_best >= 0.85
    assert found.worst_slowdown <= max_slowdown + 0.01
    assert found.lost_share <= lost_share and found.longest_s <= 30
    assert found.covered >= 0.93 and found.margin < 0.035


@pytest.mark.parametrize(
    "steps",
    [{}, {"noise": 0.1}, {"wander": 0.01}, {"units": 0.3}, {"pause_steps": 150}, {"step_s": 1}],
    ids=str,
)
def test_the_slowdown_and_the_interval_hold_whatever_the_steps(steps):
    runs = [tune(CURVE, seed, 0.05, **steps) for seed in range(20)]
    found = score(runs)
    assert found.worst_slowdown <= 0.06 and found.saving > 0.1
    assert found.covered >= 0.85 and found.margin < 0.04


def test_warming_is_not_taken_for_an_effect_of_the_limit():
    """The board never reaches a limit, and draws a tenth more by the end."""
    boards = f"{HOT}:heat_c_per_w=0.4:idle_w=25:curve=100/1/95+250/1/95"
    runs = [searches(boards, seed, power_w=95)[0] for seed in range(20)]
    assert statistics.mean(run.limit_w == 250 for run in runs) >= 0.9


def test_it_stops_before_the_limits_that_cost_most():
    (found,) = searches(HOT, power_w=650, max_slowdown=0.05)
    assert 500 < found.limit_w < 650 and found.lost_s < 1


def test_it_looks_again_only_when_the_steps_change():
    settings = {"boards": "datacenter:root=1*2", "power_w": 690, "duration_s": 120}
    (steady,) = searches(**settings)
    first, second = searches(**settings, change_s=50, changed_w=420)
    assert steady.limit_w == first.limit_w == pytest.approx(0.61 * 690, abs=50)
    assert second.limit_w == pytest.approx(0.61 * 420, abs=50) and second.settled_s < 100


def test_a_search_that_noise_left_undecided_is_made_again_with_longer_spans():
    settings = {"power_w": 690, "max_slowdown": 0.05, "wander": 0.03, "duration_s": 200}
    runs = [searches("datacenter:root=1", seed, **settings) for seed in range(20)]
    undecided = [run for run in runs if run[0].limit_w == 700]
    assert len(undecided) >= 2 and all(len(run) > 1 for run in undecided)
    assert any(run[1].limit_w < 700 for run in undecided)
    assert all(law(found.limit_w, 690)[0] <= 1.06 for run in runs for found in run)


@pytest.mark.parametrize("board", ["nobuffer", "geforce", "pascal", "dozing"])
def test_other_sensors(board):
    points = "+".join("/".join(f"{value:.5g}" for value in point) for point in CURVE)
    boards = f"{board}:root=1:curve={points}"
    (found,) = searches(boards, power_w=245, max_slowdown=0.05)
    time, power_w = law(found.limit_w, 245)
    assert time <= 1.06 and 0.05 < found.saving[0] <= 1 - time * power_w / 245 <= found.saving[2]
