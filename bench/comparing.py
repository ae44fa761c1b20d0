"""Trials against the truth, on a virtual clock: the figures of docs/internals/benchmarks.md."""

from __future__ import annotations

import statistics
import sys

from machine import ROOT, show

sys.path.insert(0, str(ROOT / "tests" / "support"))
from trial_scenario import (
    PROFILE,
    comparisons,
    miss,
    share_called_different,
    spread,
    trials,
    true_ratio,
)

SEEDS = range(10)


def heat() -> None:
    show("A 600 W load, worst of 10 seeds", ["settled %", "hot %", "miss %", "minutes"])
    for board, heat_s in (("datacenter", 10), ("datacenter", 40), ("nobuffer", 10)):
        settings = {"boards": f"{board}:heat=1:heat_s={heat_s}", **PROFILE}
        runs = [trials(600, seed=seed, **settings) for seed in SEEDS]
        hot = [trials(600, seed=seed, cooldown_s=0, **settings).subjects[0] for seed in SEEDS]
        figures = [
            100 * max(spread(run.subjects[0]) for run in runs),
            100 * min(map(spread, hot)),
            100 * max(abs(miss(run.subjects[0])) for run in runs),
            statistics.mean(run.ended_s - run.began_s for run in runs) / 60,
        ]
        show(f"{board}, time constant {heat_s} s", figures)


def significance() -> None:
    show("200 comparisons of 10 runs", ["spread %", "false %", "true diff %", "found %"])
    for board, noise in (("datacenter", 0.01), ("nobuffer", 0.01), ("datacenter", 0.02)):
        same, other = (comparisons(d, boards=f"{board}:heat=1", noise=noise) for d in (0, 0.0285))
        figures = [
            100 * statistics.mean(spread(first) for first, _ in same),
            100 * share_called_different(same),
            100 * (true_ratio(other) - 1),
            100 * share_called_different(other),
        ]
        show(f"{board}, time and power each vary by {noise:.0%}", figures)


if __name__ == "__main__":
    heat()
    significance()
