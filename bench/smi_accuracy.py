"""How close the total of an nvidia-smi log comes to the truth, on boards drawn at random.

JOULES_BUILD_DIR=build python bench/smi_accuracy.py [--seeds FIRST END]

Each cell gives the mean error, the mean bound, and how often the bound covers the truth.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from machine import JOULES, ROOT

sys.path.insert(0, str(ROOT / "tests" / "support"))

from smi_logs import LOADS, POLLS_S, write_log


def judge(path: Path, true_j: float) -> tuple[float, float]:
    done = subprocess.run([JOULES, "report", "--json", path], capture_output=True, check=True)
    report = json.loads(done.stdout)
    assert report["complete"]
    return abs(report["total_energy_j"] / true_j - 1), report["error_j"] / true_j


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, nargs=2, default=[1000, 1070])
    seeds = range(*parser.parse_args().seeds)

    print("| Polls |", " | ".join(load.__name__.title() for load in LOADS), "|")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "gpu.csv")
        for poll_s in POLLS_S:
            cells = []
            for load in LOADS:
                # A third of the logs have no name column.
                runs = [judge(path, write_log(path, n, load, poll_s, n % 3 > 0)) for n in seeds]
                errors, bounds = zip(*runs)
                covered = fmean(error <= bound for error, bound in runs)
                cells.append(f"{fmean(errors):.1%} / {fmean(bounds):.1%} / {covered:.0%}")
            print(f"| {poll_s:g} s |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
