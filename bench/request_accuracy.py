"""Requests' shares against a simulated engine that knows the true ones, on a virtual clock.

    JOULES_BUILD_DIR=build python bench/request_accuracy.py

It prints the table of docs/internals/requests.md. The method was chosen on seeds below 100.
"""

from __future__ import annotations

import statistics
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

import random_boards
from accuracy import heading, row
from serving_scenario import covers_prompts, draw_engine, score, serve

SEEDS = range(10000, 10040)
TRAFFIC: dict[str, dict[str, float]] = {
    "Streamed": {},
    "30% not streamed": {"unstreamed_share": 0.3},
    "None streamed": {"unstreamed_share": 1},
    "Only the first token is told of before the end": {"seldom_share": 1},
    "10% cancelled, with no count of the prompt": {"cancelled_share": 0.1, "counts_late": 1},
    "Cached tokens are not reported": {"cached_unsaid": 1},
    "5% opaque": {"opaque_share": 0.05},
    "All opaque": {"opaque_share": 1},
    "3 s of traffic": {"duration_s": 3},
}


def show(label: str, runs: list[Any]) -> None:
    scores = [score(run.calls) for run in runs]

    def mean(name: str) -> str:
        return f"{100 * statistics.mean(getattr(one, name) for one in scores):.1f}%"

    fitted = [run for run in runs if run.fitted and all(call.counted for call in run.calls)]
    row(
        label,
        f"{mean('final')} ({100 * max(one.final for one in scores):.1f}%)",
        *map(mean, ("live", "equal", "by_tokens", "by_output", "bound", "final_covered")),
        f"{sum(map(covers_prompts, fitted))} of {len(fitted)}" if fitted else "",
    )


def main() -> None:
    rivals = ("Equal shares", "By all tokens", "By output tokens")
    heading("Traffic", "Report (worst)", "Live", *rivals, "Bound", "Covered", "Prompts covered")
    for label, traffic in TRAFFIC.items():
        show(label, [serve(**{**draw_engine(seed), **traffic}) for seed in SEEDS])
    show(
        "Streamed, on random boards under a 250 W cap",
        [
            serve(boards=random_boards.draw(seed).boards, **{**draw_engine(seed), "cap_w": 250})
            for seed in SEEDS
        ],
    )


if __name__ == "__main__":
    main()
