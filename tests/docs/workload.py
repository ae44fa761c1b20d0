"""The train.py of the manual's examples, and the names that their Python takes for granted.

It loads the simulated GPU. With BRIEF set, as in the tests, it is over much sooner.
"""

import os
import random
import sys
import time
import types

from nvsim import Sim

BRIEF = "BRIEF" in os.environ
GPU = int(os.environ.get("SLURM_LOCALID", 0))
sim = Sim.attach()

batch = types.SimpleNamespace(tokens=512)
loader = [batch] * (3 if BRIEF else 100)
loss = 0.5
BATCHES = 1 if BRIEF else 20


def work(power_w, duration_s):
    sim.work(power_w, duration_s * random.uniform(0.95, 1.05), GPU)
    sim.set_idle(GPU)


def forward(batch):
    work(520, 0.04)


def backward():
    work(660, 0.08)


def load_batch(index):
    time.sleep(0.01 if BRIEF else 0.25)
    return batch


def evaluate():
    work(450, 0.01 if BRIEF else 0.6)


def save():
    time.sleep(0.01 if BRIEF else 0.8)


def model(batch):
    work(600, 0.02)


def fast_step():
    work(640, 0.015)


def train():
    work(600, 0.1 if BRIEF else 2)


def generate():
    return ["a", "b"]


class Engine:
    """Batches as a server does: a step takes in the new prompts, and gives everyone a token."""

    def __init__(self):
        self.prompt_tokens, self.streams, self.step = 0, 0, None

    async def run_step(self):
        import asyncio  # Not at the top, where it would slow the start of train.py.

        await asyncio.sleep(0)
        tokens, self.prompt_tokens = self.prompt_tokens, 0
        for power_w, duration_s in [(660, tokens * 3e-5), (260 + 8 * self.streams, 0.015)]:
            sim.set_power(power_w, GPU)
            await asyncio.sleep(duration_s)
        self.step = None

    async def generate(self, question):
        import asyncio

        self.prompt_tokens += question.tokens
        self.streams += 1
        for _ in range(question.wanted):
            self.step = self.step or asyncio.create_task(self.run_step())
            await self.step
            yield "word"
        self.streams -= 1
        if not self.streams:
            sim.set_idle(GPU)


def draw_question(number):
    return types.SimpleNamespace(
        id=f"q{number}",
        arrival_s=0 if BRIEF else 3 + number / 3 + random.random(),
        tokens=round(30 * 300 ** random.random()),
        wanted=3 if BRIEF else round(20 * 15 ** random.random()),
    )


engine = Engine()
questions = [draw_question(number) for number in range(3 if BRIEF else 180)]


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
