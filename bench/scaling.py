"""How the attribution's time and memory grow with ten times the windows and names.

    JOULES_BUILD_DIR=build python bench/scaling.py

The runs are on a virtual clock, and the figures include the simulated driver's.
"""

from __future__ import annotations

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from loads import layered
from machine import show
from scenario import Scenario


def usage(blocks: int, turns: int) -> tuple[float, float]:
    """The least processor time of three runs, and the peak memory."""
    runs = []
    for _ in range(3):
        scenario = Scenario().open()
        layered(scenario, blocks, 9, 0.005, turns)
        runs.append(scenario.run().usage)
    return min(run.cpu_s for run in runs), runs[0].peak_kib / 1024


def main() -> None:
    show("", ["base", "ten times", "ratio"])
    for label, base, larger in (
        ("50 names, 2,000 to 20,000 windows", (5, 40), (5, 400)),
        ("50 to 500 names, and likewise", (5, 40), (50, 40)),
    ):
        for unit, small, large in zip(("s", "MiB"), usage(*base), usage(*larger)):
            show(f"{label} ({unit})", [small, large, large / small])


if __name__ == "__main__":
    main()
