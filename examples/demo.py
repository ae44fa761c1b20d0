"""What `make demo` runs: `joules run` on this machine and, without a GPU, on a simulated one."""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
JOULES = Path(os.environ.get("JOULES_BUILD_DIR", ROOT / "build")).resolve() / "bin" / "joules"
WORKLOAD = [sys.executable, str(ROOT / "examples" / "train_loop.py")]

# Loading, forward, backward and optimizer: watts and seconds.
STEP = [(120, 0.05), (560, 0.105), (680, 0.16), (380, 0.035)]


def announce(title: str) -> None:
    print(f"\n== {title} ==\n$ joules run python examples/train_loop.py", flush=True)


def has_gpu() -> bool:
    doctor = subprocess.run([JOULES, "doctor", "--json"], stdout=subprocess.PIPE)
    return any(device["kind"] == "gpu" for device in json.loads(doctor.stdout)["devices"])


def run_simulated(scratch: Path) -> None:
    sys.path.insert(0, str(ROOT / "tests" / "doubles"))
    from nvsim import Sim

    sim, record = Sim("datacenter", scratch / "state"), scratch / "run.jsonl"
    env = {**os.environ, **sim.env, "CUDA_VISIBLE_DEVICES": "0"}
    with subprocess.Popen([JOULES, "run", "--output", record, *WORKLOAD], env=env) as job:
        levels = itertools.cycle(STEP)
        while job.poll() is None:
            power_w, duration_s = next(levels)
            sim.set_power(power_w)
            time.sleep(duration_s)
    if job.returncode:
        sys.exit(job.returncode)

    first, *_, last = map(json.loads, record.read_text().splitlines())
    start_s = datetime.strptime(first["ts"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
    start_ns = round(start_s * 1e9) - time.time_ns() + time.monotonic_ns()
    true_j = sim.true_energy_j(start_ns, start_ns + round(last["duration_s"] * 1e9))
    print(f"The simulated board really used {true_j:.0f} J.")


def main() -> None:
    announce("This machine")
    subprocess.run([JOULES, "run", *WORKLOAD], check=True)
    if not has_gpu():
        announce("SIMULATED: no GPU here, so the tests' driver plays an H100 under a scripted load")
        with tempfile.TemporaryDirectory() as scratch:
            run_simulated(Path(scratch))


if __name__ == "__main__":
    main()
