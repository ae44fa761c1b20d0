"""What a ZeusMonitor window costs and how far it errs, in the drop-in and in the released Zeus.

    JOULES_BUILD_DIR=build python bench/zeus_window.py [--zeus VENV/bin/python]

Both run the same script on the simulated driver. Zeus's default place is `make test-peers`'s.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys

from machine import ROOT, show, simulated
from python_window import LOOP

ZEUS = "from zeus.monitor import ZeusMonitor; monitor = ZeusMonitor(cpu_indices=[])"
ZEUS_WINDOW = (
    'monitor.begin_window("x", sync_execution=False); monitor.end_window("x", sync_execution=False)'
)
STEP_S = 0.13
# Each load is (share of the step, watts) for each part of a step, and the pause after it.
LOADS = {
    "two phases": ("[(0.35, 350), (0.65, 650)]", 0),
    "a new power each step": ("[(1, random.uniform(200, 700))]", 0),
    "50 ms idle between": ("[(1, 600)]", 0.05),
}
ERROR = """
import random, statistics, time, warnings
from nvsim import Sim
warnings.simplefilter("ignore")
{setup}
random.seed(1)
sim, errors = Sim.attach(), []
for step in range({steps} + 3):
    monitor.begin_window("x", sync_execution=False)
    start_ns = time.monotonic_ns()
    for share, power_w in {parts}:
        sim.set_power(power_w)
        time.sleep(share * {step_s})
    end_ns = time.monotonic_ns()
    energy_j = monitor.end_window("x", sync_execution=False).gpu_energy[0]
    errors.append(abs(energy_j / sim.true_energy_j(start_ns, end_ns) - 1))
    if {pause_s}:
        sim.set_idle()
        time.sleep({pause_s})
print(100 * statistics.mean(errors[3:]))
"""


def run(code: str, python: str | None, boards: str, free_calls: bool = False) -> float:
    """With the drop-in if `python` is None."""
    with simulated(boards, free_calls) as env:
        ours = [] if python else [env["PYTHONPATH"], str(ROOT / "compat")]
        env["PYTHONPATH"] = os.pathsep.join([*ours, str(ROOT / "tests" / "doubles")])
        return float(subprocess.check_output([python or sys.executable, "-c", code], env=env))


def compare(label: str, ours: float, theirs: float) -> None:
    show(label, [ours, theirs, f"{ours / theirs:.2g}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--zeus", metavar="PYTHON", default=ROOT / ".venv/peers/bin/python")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    zeus = os.path.abspath(arguments.zeus)
    if not os.path.exists(zeus):
        parser.error(f"{zeus} does not exist: run `make test-peers`, or pass --zeus")

    show("Processor time of a window (us)", ["drop-in", "Zeus", "ratio"])
    for gpus in (1, 8):
        for label, free in [("free driver calls", True), ("datacenter board", False)]:
            boards = f"datacenter*{gpus}"
            quick, slow = (
                LOOP.format(setup=ZEUS, statement=ZEUS_WINDOW, count=n) for n in (500, 2)
            )
            theirs = run(quick if free else slow, zeus, boards, free)
            compare(f"{gpus} GPU, {label}", run(quick, None, boards, free), theirs)

    show(f"Mean error of a {STEP_S * 1e3:.0f} ms step (%)", ["drop-in", "Zeus", "ratio"])
    for board in ("datacenter", "geforce", "nobuffer"):
        for label, (parts, pause_s) in LOADS.items():
            code = ERROR.format(
                setup=ZEUS, steps=arguments.steps, parts=parts, step_s=STEP_S, pause_s=pause_s
            )
            compare(f"{board}, {label}", run(code, None, board), run(code, zeus, board))


if __name__ == "__main__":
    main()
