"""joules.profile in a real torchrun job."""

import json
import subprocess
import sys

import pytest
from cli_harness import WORKLOADS

pytestmark = pytest.mark.frameworks


def test_two_ranks_agree_and_count_each_gpu_once(env, simulate, tmp_path):
    simulate("datacenter*2")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    job = subprocess.run(
        [*launcher, *meeting, WORKLOADS / "profile_ranks.py"],
        env={**env, "GLOO_SOCKET_IFNAME": "lo"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert job.returncode == 0, job.stderr
    assert job.stderr.count("J per iteration") == 1
    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))

    for case in ("shared", "own"):
        result = first[case]
        assert result == second[case]
        time_s = result["time_per_iteration_s"]["mean"]
        assert time_s >= 0.03
        assert result["energy_per_iteration_j"]["mean"] == pytest.approx(800 * time_s, rel=0.03)
        assert result["idle_power_w"] is None  # One rank's GPU was busy throughout.
        assert result["temperature_after_c"] == pytest.approx((46 + 59) / 2, abs=0.5)

    assert first["light"] == second["light"]
    assert first["light"]["idle_power_w"] == pytest.approx(300, rel=0.03)

    shared = first["shared"]
    each_j = shared["energy_per_iteration_j"]["mean"] / 32
    assert (shared["units"], shared["energy_per_unit_j"]["mean"]) == (32, pytest.approx(each_j))

    assert second["failed"] == "LookupError: mine"
    assert first["failed"].startswith("JoulesError: another rank")
    assert first["unequal"] == second["unequal"] and "ranks differ" in first["unequal"]
