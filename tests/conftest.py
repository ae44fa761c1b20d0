import contextlib
import gc
import itertools
import os
import signal
import sys
import tempfile
from pathlib import Path

import hypothesis
import pytest
from cli_harness import Cli
from paths import BUILD, DOUBLES, ROOT, SUPPORT
from virtual_job import VirtualJob

os.environ["JOULES_BUILD_DIR"] = str(BUILD)  # Absolute: tests run in other directories.
sys.path[:0] = [str(BUILD / "python"), str(ROOT / "compat")]

# Every test of these folders has these markers, which pyproject.toml describes.
FOLDER_MARKERS = {
    "analysis": ["computes"],
    "trial": ["computes"],
    "docs": ["unsanitized"],
    "doubles": ["unsanitized"],
    "hardware": ["unsanitized"],
    "python": ["unsanitized"],
    "stress": ["unsanitized"],
}


def pytest_configure():
    # The tests may run in the background, with these ignored, which their children would inherit.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    gc.set_threshold(100_000)  # The tests make millions of rows, and hardly a cycle.
    # These would judge how busy the machine is.
    patient = {"deadline": None, "suppress_health_check": [hypothesis.HealthCheck.too_slow]}
    hypothesis.settings.register_profile("patient", **patient)
    hypothesis.settings.load_profile("patient")


def pytest_itemcollected(item):
    for marker in FOLDER_MARKERS.get(item.path.relative_to(ROOT / "tests").parts[0], []):
        item.add_marker(marker)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("long"))


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("darwin_too"):
        metafunc.parametrize("system", ["linux", "darwin"], indirect=True)


@pytest.fixture
def system(request):
    return getattr(request, "param", "linux")


@pytest.fixture
def joules_bin(system):
    """For "darwin", the command with the macOS files' own logic, but on Linux's kernel."""
    if system == "linux":
        return str(BUILD / "bin" / "joules")
    binary = BUILD / "tests" / "doubles" / "darwin" / "joules"
    if b"__tsan_init" in binary.read_bytes():
        pytest.skip("ThreadSanitizer supports no thread in the child of a process with threads")
    return str(binary)


@pytest.fixture(scope="session")
def peers():
    """The bin directory of the environment that holds the released Zeus, matcha and nvitop."""
    directory = ROOT / ".venv" / "peers" / "bin"
    assert (directory / "matcha").exists(), "run `make test-peers`, which installs the peers"
    return directory


@pytest.fixture
def public():
    """A directory that any user can reach, with a path short enough for a socket."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        mask = os.umask(0o022)
        yield Path(directory)
        os.umask(mask)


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
    prefixes += ("JOULES_SOCKET", "ZEUSD_", "NOTIFY_SOCKET", "ZE_", "ONEAPI_", "PBS_", "LSB_")
    prefixes += ("OTEL_",)
    clean = {key: value for key, value in os.environ.items() if not key.startswith(prefixes)}
    path = os.pathsep.join(map(str, [BUILD / "python", ROOT / "compat", DOUBLES, SUPPORT]))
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


@pytest.fixture
def cli(joules_bin, env, simulate, tmp_path):
    """joules on a machine whose simulated driver has no boards, until the test makes some."""
    simulate("")
    driver = Cli(joules_bin, env, tmp_path)
    with driver.cleanup:
        yield driver


@pytest.fixture
def virtual_job(env, tmp_path):
    """Starts jobs on a virtual clock, with these boards and what `env` holds by then."""
    with contextlib.ExitStack() as cleanup:
        numbers = itertools.count()

        def start(boards, **options):
            job = VirtualJob(env, tmp_path / f"job-{next(numbers)}.jsonl", boards, **options)
            cleanup.callback(job.close)
            return job

        yield start
