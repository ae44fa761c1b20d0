"""What watching 8 simulated GPUs costs, and whether `joules record` grows."""

from __future__ import annotations

import os
import select
import subprocess
import tempfile
import termios
import time
from pathlib import Path

from machine import JOULES, processor_s, show, simulated, status_mib

MILLION = 1_000_000


def drain(terminal: int, duration_s: float) -> None:
    end_s = time.monotonic() + duration_s
    while (left_s := end_s - time.monotonic()) > 0:
        if select.select([terminal], [], [], left_s)[0]:
            os.read(terminal, 1 << 16)


def watch(command: list[str], boards: str, watch_s: float) -> tuple[float, float]:
    """Percent of a core and peak resident MiB, on a 200 x 50 terminal, with every GPU in use."""
    terminal, child_end = os.openpty()
    termios.tcsetwinsize(terminal, (50, 200))
    with simulated(boards, busy_pid=os.getpid()) as env:
        env.update(TERM="xterm-256color", LC_ALL="C.UTF-8")
        with subprocess.Popen(
            command, env=env, stdin=child_end, stdout=child_end, stderr=child_end
        ) as tool:
            drain(terminal, watch_s / 2)
            before_s = processor_s(tool.pid)
            drain(terminal, watch_s)
            figures = (
                (processor_s(tool.pid) - before_s) / watch_s * 100,
                status_mib(tool.pid, "VmHWM"),
            )
            tool.kill()
    os.close(terminal)
    os.close(child_end)
    return figures


def resident_over_a_million_mib() -> list[float]:
    """After a fifth of the samples, by when the curves have their full history, and at the end."""
    command = [JOULES, "record", "-q", "-o", "/dev/stdout", "-s", "100us"]
    resident_mib = []
    with (
        simulated("datacenter*8") as env,
        subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as tool,
    ):
        assert tool.stdout
        for count, _ in enumerate(tool.stdout):
            if count in (MILLION // 5, MILLION):
                resident_mib.append(status_mib(tool.pid, "VmRSS"))
            if count == MILLION:
                tool.kill()
    return resident_mib


def main() -> None:
    show("", ["% of core", "peak MiB"])
    with tempfile.TemporaryDirectory() as scratch:
        command = [JOULES, "record", "-o", str(Path(scratch, "r.jsonl"))]
        show("joules record", watch(command, "datacenter*8", 30))
    show("", ["200,000", "1,000,000"])
    show("joules record: resident after N samples (MiB)", resident_over_a_million_mib())


if __name__ == "__main__":
    main()
