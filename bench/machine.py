"""What the benchmarks share: the build, and a machine with simulated boards."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("JOULES_BUILD_DIR", ROOT / "build")).resolve()
JOULES = str(BUILD / "bin" / "joules")
PEERS = ROOT / ".venv" / "peers" / "bin"
REAL = "real"  # In place of boards: the machine's own.
sys.path.insert(0, str(ROOT / "tests" / "doubles"))


@contextlib.contextmanager
def simulated(boards: str, free_calls: bool = False, busy_pid: int = 0) -> Iterator[dict[str, str]]:
    """The environment of a process that sees these boards and no other sensor.

    A `busy_pid` is listed on every board.
    """
    from nvsim import Sim

    env = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    if boards == REAL:
        yield env
        return
    with tempfile.TemporaryDirectory() as scratch:
        sim = Sim(boards, Path(scratch, "state"), free_calls=free_calls)
        for gpu in range(sim.gpu_count if busy_pid else 0):
            sim.add_process(gpu, busy_pid, b"python")
        env.pop("CUDA_VISIBLE_DEVICES", None)
        yield {**env, **sim.env, "JOULES_SYSFS_ROOT": scratch}


def processor_s(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def status_mib(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def show(label: str, values: Iterable[float | str]) -> None:
    cells = (value if isinstance(value, str) else f"{value:.2f}" for value in values)
    print(f"{label:<50}", *(f"{cell:>10}" for cell in cells), flush=True)
