"""Tuners on the ranks of a torch.distributed job."""

import json
import subprocess
import sys

import pytest
from paths import WORKLOADS

pytestmark = pytest.mark.frameworks


def run_ranks(env, tmp_path, tuners):
    script = [sys.executable, WORKLOADS / "tuned_ranks.py"]
    env = {**env, "GLOO_SOCKET_IFNAME": "lo"}
    jobs = [
        subprocess.Popen(
            [*script, rank, tmp_path / "store", tuners], env=env, stdout=subprocess.PIPE
        )
        for rank in "01"
    ]
    try:
        return [json.loads(job.communicate(timeout=300)[0]) for job in jobs]
    finally:
        for job in jobs:
            job.kill()


def test_ranks_agree_on_one_limit(env, simulate, tmp_path):
    # The second GPU alone would gain nothing.
    simulate(",".join(f"datacenter:root=1:curve=695/1/{w}+700/1/600" for w in (300, 600)))
    first, second = run_ranks(env, tmp_path, "all")
    assert first == second and (first["last_w"], first["after_w"]) == (695, 700)


def test_one_rank_without_permission_stops_them_all(env, simulate, tmp_path):
    simulate("datacenter:root=1,datacenter")
    first, second = run_ranks(env, tmp_path, "all")
    assert "rank 1 has given up" in first["text"] and "SYS_ADMIN" in second["text"]
    assert first["last_w"] == second["lowest_w"] == 700


def test_a_rank_without_a_tuner_holds_nobody_up(env, simulate, tmp_path):
    simulate("datacenter:root=1*2")
    first, _ = run_ranks(env, tmp_path, "first")
    assert "a tuner on every rank" in first["text"] and first["lowest_w"] == 700
