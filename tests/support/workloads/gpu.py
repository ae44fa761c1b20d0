"""Makes a CPU program load the simulated GPU, and notes when each step really ended."""

import os
import time

from nvsim import Sim

STEP_S = 0.35


def work(step, duration_s=STEP_S):
    """Two levels that differ from step to step, so that a step given to its neighbour shows."""
    sim = Sim.attach()
    sim.set_power(350 + 150 * (step % 3))
    time.sleep(0.6 * duration_s)
    sim.set_power(250)
    time.sleep(0.4 * duration_s)


def note_end(step):
    with open(os.environ["STEP_ENDS"], "a") as ends:
        print(step, time.monotonic_ns(), file=ends)
