"""Requests' shares, against an engine that knows the true ones.

The method was chosen on seeds below 100, so these are others.
"""

import json
import statistics

import pytest
import random_boards
from serving_scenario import covers_prompts, draw_engine, score, serve

SEEDS = range(10000, 10020)


def rows(path, kind):
    return [row for row in map(json.loads, path.read_text().splitlines()) if row["type"] == kind]


def test_shares_on_the_realistic_board():
    runs = [serve(**draw_engine(seed)) for seed in SEEDS]
    scores = [score(run.calls) for run in runs]

    def mean(name):
        return statistics.mean(getattr(one, name) for one in scores)

    assert mean("final") <= 0.05 and mean("live") <= 0.05
    for one in scores:
        assert 5 * one.final <= min(one.equal, one.by_output, one.by_tokens)
    assert mean("final_covered") >= 0.9 and mean("live_covered") >= 0.9
    assert mean("bound") <= 0.2
    assert statistics.mean(map(covers_prompts, runs)) >= 0.9


def test_bounds_hold_on_random_boards():
    def covered(seed):
        engine = {**draw_engine(seed), "cap_w": 250}
        return score(serve(boards=random_boards.draw(seed).boards, **engine).calls).final_covered

    assert statistics.mean(map(covered, range(10100, 10114))) >= 0.9


@pytest.mark.parametrize(
    "traffic",
    [
        {"unstreamed_share": 1, "rate_hz": 3},
        {"unstreamed_share": 0.3},
        {"cancelled_share": 0.1, "counts_late": 1},
        {"opaque_share": 0.05},
    ],
    ids=str,
)
def test_what_a_client_cannot_see_widens_the_bound(traffic):
    scores = [score(serve(seed, **traffic).calls) for seed in SEEDS[:3]]
    assert statistics.mean(one.final_covered for one in scores) >= 0.9
    assert all(2 * one.final <= one.equal for one in scores)


def test_with_too_little_variety_requests_share_by_time():
    run = serve(10000, duration_s=3)
    assert not run.fitted and not any(call.fitted for call in run.calls)
    assert score(run.calls).final_covered == 1
    equal_j = sum(call.equal_j for call in run.calls)
    assert sum(abs(call.final_j - call.equal_j) for call in run.calls) < 0.25 * equal_j


def test_a_server_that_was_never_idle_does_not_pass_its_idle_draw_for_work(tmp_path):
    busy = {"seed": 10000, "quiet_s": 0, "rate_hz": 12}
    assert score(serve(**busy, output=tmp_path / "r").calls).final_covered >= 0.9
    assert {row["idle_energy_j"] for row in rows(tmp_path / "r", "request")[:500]} == {None}
    assert score(serve(**busy, idle_w=70).calls).final <= 0.05


def test_a_warm_up_is_not_taken_for_the_idle_power():
    one = score(serve(10000, warmup_w=690, quiet_s=5, rate_hz=12).calls)
    assert one.live_covered >= 0.9 and one.final_covered >= 0.9 and one.final <= 0.1


def test_tokens_that_are_told_of_seldom_are_waited_for():
    scores = [score(serve(**draw_engine(seed), seldom_share=1).calls) for seed in SEEDS[:10]]
    assert statistics.mean(one.final_covered for one in scores) >= 0.9
    slow = score(serve(10000, seldom_share=1, size=4, rate_hz=1, duration_s=200).calls)
    assert 2 * slow.final <= slow.equal


def test_a_prompt_that_turns_out_to_be_cached_widens_its_bound():
    slow = {"size": 4, "rate_hz": 1, "duration_s": 200, "cached_share": 0.1, "cached_late": 1}
    calls = [call for seed in SEEDS[:8] for call in serve(seed, **slow).calls if call.cached > 1500]
    assert score(calls).final_covered >= 0.85


def test_the_bound_covers_a_prompt_that_was_cached_without_a_word():
    runs = [serve(**draw_engine(seed), cached_unsaid=1) for seed in SEEDS[:10]]
    calls = [call for run in runs for call in run.calls]
    assert score([call for call in calls if call.cached > 1500]).final_covered >= 0.9
    assert score(calls).final_covered >= 0.9
    assert statistics.median(score(run.calls).bound for run in runs) < 1


@pytest.mark.parametrize("traffic", [{}, {"opaque_share": 0.2}, {"rate_hz": 0.3}], ids=str)
def test_requests_idle_and_the_rest_add_up(tmp_path, traffic):
    run = serve(10001, output=tmp_path / "r", **traffic)
    serving, (end,) = rows(tmp_path / "r", "serving")[-1], rows(tmp_path / "r", "session_end")
    requests = rows(tmp_path / "r", "request")
    assert sorted(row["id"] for row in requests) == sorted(
        f"call-{n}" for n in range(len(run.calls))
    )
    total_j = end["total_energy_j"]
    parts_j = [serving[key] for key in ("energy_j", "idle_energy_j", "unexplained_energy_j")]
    assert sum(parts_j) == pytest.approx(total_j, rel=1e-6)
    assert abs(serving["unexplained_energy_j"]) < 0.01 * total_j
    assert serving["idle_w"] == pytest.approx(70, rel=0.03)
    assert sum(call.final_j for call in run.calls) == pytest.approx(serving["energy_j"], rel=1e-6)
    assert sum(row["energy_j"] for row in requests) == pytest.approx(serving["energy_j"], rel=0.005)
    true_j = sum(call.true_j for call in run.calls)
    assert serving["energy_j"] == pytest.approx(true_j, abs=serving["error_j"])
