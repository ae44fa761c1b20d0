"""What the meter costs on the simulated driver: start-up, background work, memory and C windows."""

from __future__ import annotations

import os
import statistics
import subprocess
import time

from machine import BUILD, JOULES, processor_s, show, simulated, status_mib


def run_true_ms(tool: str, boards: str) -> tuple[float, float]:
    """Median processor time, helpers and `true` included, and median wall time."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    cpu_ms, wall_ms = [], []
    with simulated(boards, free_calls=True) as env:
        for _ in range(31):
            start_s = time.perf_counter()
            pid = os.posix_spawn(tool, [tool, "run", "true"], env, file_actions=quiet)
            _, status, usage = os.wait4(pid, 0)
            wall_ms.append((time.perf_counter() - start_s) * 1e3)
            cpu_ms.append((usage.ru_utime + usage.ru_stime) * 1e3)
            if status:
                raise SystemExit(f"{tool} run true failed")
    return statistics.median(cpu_ms), statistics.median(wall_ms)


def run_mib(tool: str, boards: str) -> float:
    """Peak resident MiB, as the command sees it. wait4() would give this interpreter's."""
    with simulated(boards, free_calls=True) as env:
        command = [tool, "run", "sh", "-c", "grep VmHWM /proc/$PPID/status"]
        done = subprocess.run(command, env=env, capture_output=True, check=True)
    return int(done.stdout.split()[1]) / 1024


def background(tool: str, boards: str, watch_s: float) -> tuple[float, float]:
    """Percent of a core, the driver's calls included, and peak resident MiB, with a record."""
    with simulated(boards) as env:
        command = [tool, "run", "--output", os.devnull, "cat"]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
        ) as job:
            time.sleep(2)
            before_s = processor_s(job.pid)
            time.sleep(watch_s)
            return (processor_s(job.pid) - before_s) / watch_s * 100, status_mib(job.pid, "VmHWM")


def show_program(name: str, counts: list[int]) -> None:
    """Runs a C benchmark, which prints a label and a value on each line."""
    columns = []
    for gpus in counts:
        with simulated(f"datacenter*{gpus}") as env:
            env.pop("NVSIM_STATE")  # A virtual clock needs boards of its own.
            output = subprocess.check_output(BUILD / "bench" / name, env=env, text=True)
        columns.append(dict(line.split("\t") for line in output.splitlines()))
    for label in columns[0]:
        show(label, [float(column[label]) for column in columns])


def main() -> None:
    show("", ["1 GPU", "8 GPUs"])
    show_program("bench_window", [1, 8])
    cpu_ms, wall_ms = zip(*(run_true_ms(JOULES, f"datacenter*{gpus}") for gpus in (1, 8)))
    show("run true: processor (ms)", cpu_ms)
    show("run true: wall (ms)", wall_ms)


if __name__ == "__main__":
    main()
