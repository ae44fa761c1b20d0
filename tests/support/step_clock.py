"""Steps that each take exactly the same time, however busy the machine is."""

import time

STEP_S = 0.1
MOST_STEPS = 2000


class StepClock:
    """Runs behind the real clock when it must, and catches up."""

    def __init__(self):
        self.start_s, self.steps = time.monotonic(), 0

    def monotonic(self):
        return self.start_s + self.steps * STEP_S

    def tick(self):
        self.steps += 1
        assert self.steps < MOST_STEPS
        time.sleep(max(0, self.monotonic() - time.monotonic()))

    def step(self, meter):
        step = meter.step().begin(at=self.monotonic())
        self.tick()
        step.end(at=self.monotonic())
