"""The load on the simulated driver's first board. `plan.Load` describes the calls.

With `--cycle-ms N`, as a script, it is the probe's square wave.
"""

import sys
import time
from types import SimpleNamespace

from nvsim import Sim

# The watts that each kernel draws, and the seconds that it takes.
KERNELS = {
    "matmul": (420, 0.0004),
    "copy": (250, 0.0002),
    "forward": (400, 0.02),
    "backward": (340, 0.04),
}


class SimulatedLoad:
    square_wave = (sys.executable, __file__)

    def __init__(self):
        self.sim = Sim.attach()
        self.running, self.end_s = None, 0

    def prepare(self):
        self.sim.set_idle(0)  # The probe may have ended its square wave in a busy half.
        # The meter finds PyTorch among the loaded modules, and so waits for this load in its place.
        sys.modules["torch"] = SimpleNamespace(
            cuda=SimpleNamespace(
                is_initialized=lambda: True,
                is_current_stream_capturing=lambda: False,
                device_count=lambda: 1,
                memory_reserved=lambda gpu: 1,
                synchronize=lambda gpu: self.wait(),
            )
        )

    def launch(self, kernel):
        power_w, duration_s = KERNELS[kernel]
        if kernel != self.running:
            self.wait()
            self.sim.set_power(power_w, 0)
            self.running, self.end_s = kernel, time.monotonic()
        self.end_s += duration_s

    def wait(self):
        # The power stays up until the sleep really ends, so a late wake-up moves the true edge and
        # the measured one together.
        if self.running:
            time.sleep(max(0, self.end_s - time.monotonic()))
            self.sim.set_idle(0)
            self.running = None

    def is_busy(self):
        return time.monotonic() < self.end_s


if __name__ == "__main__":
    sim, cycle_s = Sim.attach(), float(sys.argv[2]) / 1000
    while True:
        time.sleep(-time.monotonic() % cycle_s)
        sim.work(KERNELS["matmul"][0], cycle_s / 2, 0)
        sim.set_idle(0)
