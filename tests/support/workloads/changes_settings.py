"""Changes the GPUs' settings until it is killed: changes_settings.py configured|tuner [fork]."""

import os
import random
import sys
import time

import joules
from nvsim import Sim


def leave_a_worker():
    """Like a data loader's, it has every descriptor, and outlives its parent."""
    if "fork" in sys.argv and os.fork() == 0:
        os.close(1)
        os.close(2)
        time.sleep(60)
        os._exit(0)


def configure():
    first, second = joules.devices().gpus
    with second.configured(power_limit_w=333, persistence_mode=True):
        leave_a_worker()
        while True:
            with (
                first.configured(power_limit_w=500, graphics_clocks_mhz=1200),
                first.configured(power_limit_w=400, graphics_clocks_mhz=900),
                second.configured(power_limit_w=250, memory_clocks_mhz=1593),
            ):
                time.sleep(random.uniform(0, 0.01))


def tune():
    sim = Sim.attach()
    with joules.Meter() as meter, joules.tune.PowerLimit(meter, None):
        leave_a_worker()
        while True:
            with meter.step():
                sim.work(690, 0.1)


{"configured": configure, "tuner": tune}[sys.argv[1]]()
