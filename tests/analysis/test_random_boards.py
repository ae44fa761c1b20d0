"""The bounds, on boards that played no part in choosing any constant."""

from collections import defaultdict

import pytest
from scenario import coverage, mean, mean_bound, miss
from survey import phase_runs, survey


def groups(cases, key):
    found = defaultdict(list)
    for case in cases:
        found[key(case)] += case.results
    return found


@pytest.fixture(scope="module")
def cases():
    return survey()


# One test, because the survey would be made again by each worker that ran a part of it.
@pytest.mark.long
def test_bounds_cover_the_truth_without_being_wide(cases):
    assert len({case.seed for case in cases}) >= 200
    assert all(result.complete for case in cases for result in [case.run.total, *case.results])
    open_cases = [case for case in cases if not case.hidden]
    assert coverage(result for case in open_cases for result in case.results) >= 0.93
    assert coverage(case.run.total for case in open_cases) >= 0.93
    for key in (lambda case: case.board.kind, lambda case: case.load):
        for name, results in groups(open_cases, key).items():
            assert coverage(results) >= 0.88, name
        for name, results in groups((case for case in cases if not case.in_step), key).items():
            assert mean_bound(results) <= 5 * mean(map(miss, results)) + 0.01, name

    counted = [case for case in cases if case.board.lossless_counter and "cycle" in case.load]
    for name, results in groups(counted, lambda case: (case.board.kind, case.load)).items():
        assert mean(map(miss, results)) <= 0.03, name
    buffered = groups(
        (case for case in cases if case.board.has_buffer), lambda case: (case.board.kind, case.load)
    )
    for (kind, load), results in buffered.items():
        limit = {"350 ms steps": 0.015, "130 ms steps": 0.03, "35 ms steps": 0.08}.get(load)
        assert limit is None or mean(map(miss, results)) <= limit, (kind, load)


@pytest.mark.parametrize("step_s", [0.035, 0.07, 0.1, 0.35, None])
def test_bounds_of_phases_and_of_sums_of_steps(step_s):
    runs = phase_runs(step_s)
    for part_time in False, True:
        own = [run for board, run in runs if board.part_time == part_time]
        assert (
            coverage(sum_ for run in own for sum_ in run.phases.values() or [run.all_steps]) >= 0.9
        )
        assert coverage(window for run in own for window in run.windows.values()) >= 0.9
