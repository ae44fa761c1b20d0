import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.setdefault("JOULES_BUILD_DIR", str(ROOT / "build"))).resolve()
sys.path[:0] = [str(ROOT / "tests" / "doubles"), str(BUILD / "python")]


@pytest.fixture
def joules_bin():
    return str(BUILD / "bin" / "joules")


@pytest.fixture
def sysfs(tmp_path):
    """An empty stand-in for /sys, so that this machine's own sensors stay out of the tests."""
    root = tmp_path / "sys"
    root.mkdir()
    return root


@pytest.fixture
def env(sysfs):
    """A child's environment, free of whatever launcher or GPU selection runs the tests."""
    prefixes = ("CUDA_", "SLURM", "OMPI_", "PMI", "NVSIM_", "RANK", "TORCHELASTIC_")
    clean = {key: value for key, value in os.environ.items() if not key.startswith(prefixes)}
    path = os.pathsep.join([str(BUILD / "python"), str(ROOT / "tests" / "doubles")])
    return {**clean, "JOULES_SYSFS_ROOT": str(sysfs), "PYTHONPATH": path}


@pytest.fixture
def simulate(tmp_path, env):
    """Makes simulated NVIDIA boards and puts them in `env`."""
    from nvsim import Sim

    made = []

    def make(boards="datacenter", **settings):
        sim = Sim(boards, tmp_path / f"nvsim-{len(made)}", **settings)
        made.append(sim)
        env.update(sim.env)
        return sim

    return make
