"""Errors of a total on the doubles of AMD, Jetson, Grace, Intel and Cray, on a virtual clock.

The load starts and ends with the run. It prints the table in docs/internals/accuracy.md.
"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "doubles"))

from live_sysfs import Machine
from platforms import PLATFORMS

DURATIONS_S = (1, 3, 10)
TRIALS = 20


def trial(platform: str, duration_s: float) -> tuple[float, bool]:
    """The relative error, and whether the bound covers it."""
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory) / "sys"
        root.mkdir()
        machine = Machine(root, virtual=True)
        draw = PLATFORMS[platform](machine)
        machine.set_load(1, 0.004)
        machine.set_load(0, duration_s - 0.001)
        run = machine.measure(os.environ, duration_s)
        true_j = machine.truth_j(draw, duration_s)
    return abs(run["energy_j"] / true_j - 1), abs(run["energy_j"] - true_j) <= run["error_j"]


def main() -> None:
    print(f"{'worst error':12}", *(f"{s:>6} s" for s in DURATIONS_S), " within the bound")
    for platform in PLATFORMS:
        # The lengths differ a little, so that runs end at every phase of a sensor's period.
        groups = [[trial(platform, s + n * 0.0131) for n in range(TRIALS)] for s in DURATIONS_S]
        covered = [within for group in groups for _, within in group]
        worst = (f"{max(error for error, _ in group):8.2%}" for group in groups)
        print(f"{platform:12}", *worst, f" {sum(covered)} of {len(covered)}")


if __name__ == "__main__":
    main()
