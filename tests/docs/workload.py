"""The train.py of the manual's examples, and the names that their Python takes for granted.

It loads the simulated GPU. With BRIEF set, as in the tests, it is over much sooner.
"""

import os
import random
import sys
import types

from nvsim import Sim

BRIEF = "BRIEF" in os.environ
GPU = int(os.environ.get("SLURM_LOCALID", 0))
sim = Sim.attach()

batch = types.SimpleNamespace(tokens=512)
loader = [batch] * (3 if BRIEF else 100)
loss = 0.5


def work(power_w, duration_s):
    sim.work(power_w, duration_s * random.uniform(0.95, 1.05), GPU)
    sim.set_idle(GPU)


def forward(batch):
    work(520, 0.04)


def backward():
    work(660, 0.08)


def model(batch):
    work(600, 0.02)


def fast_step():
    work(640, 0.015)


def train():
    work(600, 0.1 if BRIEF else 2)


def generate():
    return ["a", "b"]


def main():
    power_w, step_s = (580, 0.26) if "--bf16" in sys.argv else (650, 0.35)
    step_s = 0.06 if BRIEF else step_s
    for step in range(1, 5):
        work(power_w, 0.85 * step_s)
        work(300, 0.15 * step_s)
        if GPU == 0:
            print(f"step {step}/4 loss={2.4 / step:.3f}", flush=True)


if __name__ == "__main__":
    main()
