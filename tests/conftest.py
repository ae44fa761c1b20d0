import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("JOULES_BUILD_DIR", ROOT / "build")).resolve()
os.environ["JOULES_BUILD_DIR"] = str(BUILD)  # Absolute: tests run in other directories.
DOUBLES = ROOT / "tests" / "doubles"
sys.path[:0] = [str(DOUBLES), str(BUILD / "python"), str(ROOT / "compat")]


@pytest.fixture
def joules_bin():
    return str(BUILD / "bin" / "joules")


@pytest.fixture(scope="session")
def peers():
    """The bin directory of the environment that holds the released Zeus, matcha and nvitop."""
    directory = ROOT / ".venv" / "peers" / "bin"
    assert (directory / "matcha").exists(), "run `make test-peers`, which installs the peers"
    return directory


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
    prefixes += ("LOCAL_", "WORLD_SIZE", "MASTER_", "MPI_", "CROSS_", "GROUP_")
    prefixes += ("JOULES_SOCKET", "ZEUSD_", "NOTIFY_SOCKET", "ZE_")
    clean = {key: value for key, value in os.environ.items() if not key.startswith(prefixes)}
    path = os.pathsep.join(map(str, [BUILD / "python", ROOT / "compat", DOUBLES]))
    return {**clean, "JOULES_SYSFS_ROOT": str(sysfs), "PYTHONPATH": path}


@pytest.fixture
def peer_env(env):
    """Gives `env` as it is by then, but without our packages, which would hide the peers'."""
    return lambda: {**env, "PYTHONPATH": str(DOUBLES)}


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
