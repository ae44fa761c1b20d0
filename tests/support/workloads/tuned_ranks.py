"""One rank of a tuned job, which prints what it saw: tuned_ranks.py RANK STORE all|first."""

import json
import sys
import time

import joules
import torch
import torch.distributed as dist
from nvsim import Sim
from step_clock import StepClock

rank, sim, limits_w = int(sys.argv[1]), Sim.attach(), []
dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
with joules.Meter(gpus=[rank], sync=None) as meter:
    tuner = joules.tune.PowerLimit(meter, None)
    if rank == 0 or sys.argv[3] == "all":
        tuner.__enter__()
    end_s = time.monotonic() + (200 if sys.argv[3] == "all" else 3)
    going, clock = torch.ones(1), StepClock()
    sim.set_power(690, rank)
    while going.item():
        clock.step(meter)
        going[0] = not (tuner.settled or tuner.problem or time.monotonic() > end_s)
        dist.all_reduce(going)
        limits_w.append(sim.limit_w(rank))
    dist.barrier()
    tuner.close()
seen = {"last_w": limits_w[-1], "lowest_w": min(limits_w), "after_w": sim.limit_w(rank)}
print(json.dumps({**seen, "text": str(tuner)}))
