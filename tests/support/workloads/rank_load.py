"""rank_load.py SECONDS: loads the GPU of this local rank. Later ranks work longer and harder."""

import os
import sys
import time

from nvsim import Sim

NAMES = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
local_rank = next(int(os.environ[name]) for name in NAMES if name in os.environ)
sim = Sim.attach()
sim.set_power(300 + 100 * local_rank, local_rank)
time.sleep(float(sys.argv[1]) + 0.5 * local_rank)
sim.set_idle(local_rank)
