"""The drop-in's zeus.profile and zeus.utils.framework, under the real torch.distributed."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.frameworks

RANK = """
import dataclasses, json, logging, sys, time
import torch.distributed as dist
from zeus.monitor import ZeusMonitor
from zeus.profile import measure
from zeus.utils import framework

rank = int(sys.argv[1])
logging.basicConfig(format="%(name)s")
logging.getLogger("zeus").setLevel(logging.INFO)
dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=rank, world_size=2)
assert framework.is_distributed()
assert (framework.get_rank(), framework.get_world_size()) == (rank, 2)
assert framework.all_reduce([2**24 + 0.5, rank], "sum") == [2**25 + 1, 1]
assert framework.all_reduce([rank], "max") == [1]
trial = measure(lambda: time.sleep(0.01 + 0.04 * rank), ZeusMonitor([rank]), 0.5, 0, 1, 2)
print(json.dumps(dataclasses.asdict(trial)))
dist.destroy_process_group()
"""


def test_ranks_get_one_result_and_the_first_logs_it(env, simulate, tmp_path):
    sim = simulate("datacenter*2", noise_w=0)
    sim.set_power(100, 0)
    sim.set_power(300, 1)
    env["GLOO_SOCKET_IFNAME"] = "lo"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, rank, tmp_path / "store"], env=env, **pipes)
        for rank in "01"
    ]
    outputs, logs = zip(*(rank.communicate(timeout=200) for rank in ranks))
    assert [rank.returncode for rank in ranks] == [0, 0], logs
    first, second = (json.loads(output.splitlines()[-1]) for output in outputs)
    assert first == second and first["iterations"] <= 10 and first["time_per_iter"] >= 0.05
    assert first["total_energy"] / first["total_time"] == pytest.approx(400, rel=0.1)
    assert ["zeus.profile" in log for log in logs] == [True, False]
