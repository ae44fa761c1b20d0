"""How long `joules report` takes, and in how much memory, on long records and on many.

    JOULES_BUILD_DIR=build python bench/reports.py [--steps N...] [--nodes N] [--log-hours N...]

The records are made up, in the writer's form, and take up to 13 GB under $TMPDIR.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

from machine import JOULES, show

# isort: split
from made_records import Session, even_steps, gpu, stamp

STEP_S, WATTS = 0.125, 400.0
HOUR_S, GPUS = 3600, 8


def line(row: object) -> str:
    return json.dumps(row, separators=(",", ":")) + "\n"


def write_steps(path: Path, count: int) -> float:
    """One GPU, with a loss on each step and a sample each second. Returns the total."""
    board = gpu(0, WATTS, telemetry=True)
    head, sample, *_, tail = Session([board], 0, 1).rows()
    total_j = 0.0
    with path.open("w") as file:
        file.write(line(head))
        for n in range(count):
            end_s, step_j = (n + 1) * STEP_S, round(WATTS * STEP_S * random.uniform(0.9, 1.1), 3)
            total_j += step_j
            powers = f'"avg_power_w":{step_j / STEP_S:.1f},"peak_power_w":512.5'
            file.write(
                f'{{"type":"step","ts":"{stamp(end_s)}","run_id":"run","step":{n},"step_gap":1,'
                f'"energy_j":{step_j},"energy_per_step_j":{step_j},"duration_s":{STEP_S},{powers},'
                f'"gpus":[{{"idx":0,"energy_j":{step_j},{powers}}}],'
                f'"train_metrics":{{"loss":{random.random():.4f}}},"start_s":{n * STEP_S},'
                f'"error_j":1.234,"complete":true,"device_energy_j":[{step_j}]}}\n'
            )
            if end_s.is_integer():
                sample.update(ts=stamp(end_s), elapsed_s=end_s, total_energy_j=round(total_j, 3))
                sample["devices"][0]["energy_j"] = sample["total_energy_j"]
                file.write(line(sample))
        tail.update(ts=stamp(end_s), duration_s=end_s, total_energy_j=total_j, steps=count)
        tail["devices"][0]["energy_j"] = tail["step_energy_j"] = total_j
        file.write(line(tail))
    return total_j


def write_nodes(directory: Path, count: int) -> float:
    """Eight GPUs each, with a step and a sample each second. One node in ten was killed."""
    boards = [gpu(n, WATTS, telemetry=True) for n in range(GPUS)]
    steps = even_steps(HOUR_S, 1, train_metrics={"loss": 2.5})
    session = Session(boards, 0, HOUR_S, steps, host="HOST", rank=0, start={"world_size": count})
    *body, tail = map(line, session.rows())
    text = "".join(body)
    for node in range(count):
        own = text + ("" if node % 10 == 9 else tail)
        own = own.replace("HOST", f"node{node}").replace('"rank":0', f'"rank":{node}')
        (directory / f"node{node}.jsonl").write_text(own.replace("-4000-", f"-{node:04x}-"))
    return count * GPUS * WATTS * HOUR_S


def write_smi_log(path: Path, hours: float) -> float:
    """Eight GPUs at 10 Hz, whose power wavers about its mean."""
    seconds = round(hours * HOUR_S)
    rest = "NVIDIA H100 80GB HBM3, {:.2f} W, 700.00 W, 98 %, 61234 MiB, 64, 1980 MHz"
    second = "".join(
        f"SECOND.{100 * tenth + n:03}, {n}, {rest.format(WATTS + (tenth - 4.5) * (n + 1))}\n"
        for tenth in range(10)
        for n in range(GPUS)
    )
    with path.open("w") as file:
        file.write(
            "timestamp, index, name, power.draw [W], power.limit [W], utilization.gpu [%], "
            "memory.used [MiB], temperature.gpu, clocks.current.sm [MHz]\n"
        )
        for n in range(seconds):
            now = time.strftime("%Y/%m/%d %H:%M:%S", time.gmtime(1_800_000_000 + n))
            file.write(second.replace("SECOND", now))
    return GPUS * WATTS * (seconds - 0.1)


def measure(label: str, path: Path, true_j: float, tolerance: float = 1e-9) -> None:
    size = sum(file.stat().st_size for file in ([path] if path.is_file() else path.iterdir()))
    with tempfile.TemporaryFile() as output:
        start_s = time.monotonic()
        command = [JOULES, "report", "--json", str(path)]
        tool = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        peak_mib = 0.0  # Not ru_maxrss, which starts at the size of this process.
        while not (ended := os.wait4(tool.pid, os.WNOHANG))[0]:
            status = Path(f"/proc/{tool.pid}/status").read_text().partition("VmHWM:")[2]
            peak_mib = int(status.split()[0]) / 1024 if status else peak_mib
            time.sleep(0.01)
        wall_s, usage = time.monotonic() - start_s, ended[2]
        output.seek(0)
        assert math.isclose(json.load(output)["total_energy_j"], true_j, rel_tol=tolerance)
    show(label, [size / 1e9, wall_s, usage.ru_utime + usage.ru_stime, peak_mib])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--nodes", type=int, default=1024)
    parser.add_argument("--log-hours", type=float, nargs="*", default=[1, 24])
    options = parser.parse_args()

    show("", ["GB", "wall s", "CPU s", "peak MiB"])
    for count in options.steps:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "steps.jsonl")
            measure(f"{count:,} steps of one GPU", path, write_steps(path, count))
    if options.nodes:
        with tempfile.TemporaryDirectory() as scratch:
            true_j = write_nodes(Path(scratch), options.nodes)
            measure(f"{options.nodes:,} nodes of 8 GPUs for an hour", Path(scratch), true_j)
    for hours in options.log_hours:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "gpu.csv")
            true_j = write_smi_log(path, hours)
            measure(f"nvidia-smi, 8 GPUs at 10 Hz for {hours:g} h", path, true_j, 1e-4)


if __name__ == "__main__":
    main()
