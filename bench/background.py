"""The share of a core that measuring takes, on simulated datacenter boards whose sources agree.

    JOULES_BUILD_DIR=build python bench/background.py [SECONDS]

The driver's calls are included: a read of the energy counter spins for 4 ms.
"""

from __future__ import annotations

import subprocess
import sys

from machine import JOULES, ROOT, show, simulated
from overhead import background

# Prints the share of a core that the meter's threads take, once it has found the counter's beat.
TRAINING = """
import sys, time
import joules, nvsim

sim = nvsim.Sim.attach()

def train(meter, length_s):
    end_s = time.monotonic() + length_s
    while time.monotonic() < end_s:
        with meter.step():
            for power_w, share in (120, 0.15), (560, 0.3), (680, 0.45), (380, 0.1):
                sim.set_power(power_w)
                time.sleep(0.35 * share)
    return time.process_time() - time.thread_time(), time.monotonic()

with joules.Meter("/dev/null", sync=None) as meter:
    before_s, start_s = train(meter, 10)
    after_s, end_s = train(meter, float(sys.argv[1]))
print(100 * (after_s - before_s) / (end_s - start_s))
"""


def with_windows_pct(gpus: int, watch_s: float) -> float:
    with simulated(f"datacenter*{gpus}") as env:
        env["PYTHONPATH"] += f":{ROOT / 'tests' / 'doubles'}"
        output = subprocess.check_output([sys.executable, "-c", TRAINING, str(watch_s)], env=env)
    return float(output) / gpus


def main() -> None:
    watch_s = float(sys.argv[1]) if len(sys.argv) > 1 else 60
    show("", ["1 GPU", "8 GPUs"])
    run_pct, run_mib = zip(*(background(JOULES, f"datacenter*{gpus}", watch_s) for gpus in (1, 8)))
    show("run, with a record: share of a core (%)", run_pct)
    show("run, with a record: memory (MiB)", run_mib)
    show(
        "350 ms steps: share of a core for each GPU (%)",
        [with_windows_pct(n, watch_s) for n in (1, 8)],
    )


if __name__ == "__main__":
    main()
