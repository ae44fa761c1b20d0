"""Profiles under torchrun. Each rank loads a GPU of its own, and rank 1 is the slower."""

import dataclasses
import json
import os
import time
from pathlib import Path

import joules
import torch
import torch.distributed as dist
from nvsim import Sim

dist.init_process_group("gloo")
rank = dist.get_rank()
Sim.attach().set_power((300, 500)[rank], gpu=rank)
SETTINGS = {"duration_s": 0.5, "trials": 3, "warmup_s": 0.05, "idle_s": 0.3, "cooldown_s": 0.2}


def step():
    time.sleep((0.01, 0.03)[rank])


def collective_step():
    step()
    dist.all_reduce(torch.ones(4))


def failing_step():
    if rank == 1:
        raise LookupError("mine")


def error_of(target, **settings):
    try:
        joules.profile.measure(target, **{**SETTINGS, **settings})
    except Exception as error:
        return f"{type(error).__name__}: {error}"


found = {"shared": joules.profile.measure(step, units=(8, 24)[rank], **SETTINGS)}
found["failed"] = error_of(failing_step)
found["unequal"] = error_of(step, trials=2 + rank)
os.environ["CUDA_VISIBLE_DEVICES"] = str(rank)  # Each GPU is now its rank's number 0.
found["own"] = joules.profile.measure(collective_step, quiet=True, **SETTINGS)
Sim.attach().set_power((100, 200)[rank], gpu=rank)
found["light"] = joules.profile.measure(step, quiet=True, **SETTINGS)
Path(f"rank{rank}.json").write_text(json.dumps(found, default=dataclasses.asdict))
dist.destroy_process_group()
