"""How fast a log passes through `joules wrap`, beside `cat`, on the simulated driver."""

from __future__ import annotations

import io
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from machine import JOULES, show, simulated, status_mib


def step_line(n: int) -> str:
    return f"step:{n}/9000000 train_loss:{3 + 1 / n:.4f} train_time:{n * 356}ms step_avg:356.02ms\n"


def mixed_line(n: int) -> str:
    if n % 20 == 0:
        return step_line(n // 20)
    return f"2026-03-04 10:{n % 60:02}:07,{n % 1000:03} INFO data.py:88] read shard {n % 977} ok\n"


def bar(n: int) -> str:
    return f"\rTrain:  42%|████▏     | {n}/9000000 [00:14<00:19,  2.85it/s, loss={3 + 1 / n:.3f}]"


LOGS: dict[str, Callable[[int], str]] = {
    "every line a step": step_line,
    "1 line in 20 a step": mixed_line,
    "progress bar": bar,
    "no newline": lambda n: "x" * 4096,
}


def write_log(path: Path, make_line: Callable[[int], str], size_bytes: int) -> None:
    with open(path, "wb") as log:
        n = 0
        while log.tell() < size_bytes:
            log.write("".join(make_line(n + i) for i in range(1, 101)).encode())
            n += 100


def measure(prefix: list[str], log: Path, env: dict[str, str]) -> tuple[float, float]:
    """Seconds from the first byte out to the last, and the wrapper's peak memory in MiB."""
    # The second cat keeps the wrapper alive until its memory has been read.
    command = [*prefix, "sh", "-c", 'echo go; read a; cat "$0"; printf "\\n\\1\\n"; cat', str(log)]
    with Popen(command, env=env, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as process:
        assert process.stdin and isinstance(process.stdout, io.FileIO)
        process.stdout.readline()
        start_s = time.perf_counter()
        process.stdin.write(b"\n")
        buffer, total_bytes = bytearray(1 << 20), 0
        while count := process.stdout.readinto(buffer):
            total_bytes += count
            if b"\1" in buffer[max(count - 2, 0) : count]:
                break
        duration_s = time.perf_counter() - start_s
        if total_bytes < os.path.getsize(log):
            sys.exit(f"{prefix} passed on only {total_bytes} bytes")
        peak_mib = status_mib(process.pid, "VmHWM")
        process.communicate()
    return duration_s, peak_mib


def rate_mb_s(
    prefix: list[str], log: Path, make_line: Callable[[int], str], size_bytes: int
) -> tuple[float, float]:
    """The median rate, and the wrapper's peak memory in MiB."""
    write_log(log, make_line, size_bytes)
    # matcha reads the counter at every step, which would otherwise be all that is measured.
    with simulated("datacenter", free_calls=True) as env:
        times_s, memories_mib = zip(*(measure(prefix, log, env) for _ in range(5)))
    return log.stat().st_size / 1e6 / statistics.median(times_s), max(memories_mib)


def main() -> None:
    show("", ["cat MB/s", "wrap MB/s", "peak MiB"])
    with tempfile.TemporaryDirectory() as directory:
        log = Path(directory) / "train.log"
        for name, make_line in LOGS.items():
            cat_mb_s, _ = rate_mb_s([], log, make_line, 10**8)
            show(name, [cat_mb_s, *rate_mb_s([JOULES, "wrap"], log, make_line, 10**8)])


if __name__ == "__main__":
    main()
