"""The bounds, on boards that played no part in choosing any constant."""

from collections import defaultdict

import pytest
from scenario import coverage, mean, mean_bound, miss
from survey import survey


def groups(cases, key):
    found = defaultdict(list)
    for case in cases:
        found[key(case)] += case.results
    return found


@pytest.fixture(scope="module")
def cases():
    return survey()


# One test, because the survey would be made again by each worker that ran a part of it.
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
