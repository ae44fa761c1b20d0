"""How close the report's idle time comes to the truth, on a virtual clock with fixed seeds.

    python bench/idle_time.py

Each run rests for a second, and then has 60 stalls, between spells of work of 100 to 400 ms at a
power that changes.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "support"))

import random_boards  # noqa: E402
from paths import BUILD  # noqa: E402
from scenario import IDLE_W, Scenario  # noqa: E402

STALLS_S = [(0.1, 0.1), (0.1, 0.2), (0.5, 1)]
FIRST_SEED = 7000
RUNS = 10
START_S = 1


def miss(
    boards: str, seed: int, stall_s: tuple[float, float], settings: dict[str, Any]
) -> float | None:
    """The error as a share of the true idle time; None if the report found no idle level."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "r.jsonl"
        boards += f":idle_w={IDLE_W}:limit_w=700"
        scenario = Scenario(boards, seed, options={"output": path}, **settings).open()
        scenario.hold(IDLE_W, START_S)
        true_s = 0.0
        for _ in range(60):
            for _ in range(2):
                scenario.hold(scenario.random.uniform(400, 680), scenario.random.uniform(0.05, 0.2))
            true_s += (pause_s := scenario.random.uniform(*stall_s))
            scenario.hold(IDLE_W, pause_s)
        scenario.run()
        printed = subprocess.check_output([BUILD / "bin" / "joules", "report", "--json", path])
    idle_s = json.loads(printed)["devices"][0]["idle_s"]
    return None if idle_s is None else (idle_s - START_S) / true_s - 1


def cell(misses: list[float | None]) -> str:
    known = [share for share in misses if share is not None]
    if not known:
        return "no figure"
    absent = f" ({len(misses) - len(known)} with no figure)" * (len(known) < len(misses))
    return f"{statistics.mean(known):+.1%} / {max(known, key=abs):+.1%}{absent}"


def main() -> None:
    kinds = random_boards.KINDS
    drawn = [random_boards.draw(FIRST_SEED + n) for n in range(RUNS * len(kinds))]
    rows: dict[str, list[tuple[str, dict[str, Any]]]] = {
        "The default datacenter board": [("datacenter", {})] * RUNS
    }
    for kind in kinds:
        rows[f"Drawn: {kind}"] = [(one.boards, one.settings) for one in drawn if one.kind == kind]
    print("| Board | 100 ms | 100 to 200 ms | 0.5 to 1 s |\n|---|---|---|---|")
    for name, boards in rows.items():
        cells = [
            cell([miss(one, FIRST_SEED + n, stall_s, more) for n, (one, more) in enumerate(boards)])
            for stall_s in STALLS_S
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
