"""What scrapes cost `joules serve` with eight GPUs, and whether they disturb its sampling."""

from __future__ import annotations

import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from machine import JOULES, ROOT, processor_s, show, status_mib

DURATION_S = 10
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"
LOAD = [sys.executable, str(ROOT / "tests" / "doubles" / "nvsim.py"), *["650:0.7", "120:0.3"] * 9]


def scrape(connection: socket.socket) -> None:
    connection.sendall(REQUEST)
    head, _, body = connection.recv(1 << 16).partition(b"\r\n\r\n")
    length = re.search(rb"Content-Length: (\d+)", head)
    assert length and head.startswith(b"HTTP/1.1 200")
    while len(body) < int(length[1]):
        body += connection.recv(1 << 16)
    assert body.count(b"\njoules_energy_joules_total") == 8


def scrape_for_a_while(port: int, rate_hz: float, reconnect: bool) -> list[float]:
    """How long each took."""
    times_s: list[float] = []
    connection = socket.create_connection(("127.0.0.1", port))
    start_s = time.monotonic()
    while rate_hz and (now_s := time.monotonic()) < start_s + DURATION_S:
        if (early_s := start_s + len(times_s) / rate_hz - now_s) > 0:
            time.sleep(early_s)
        began_s = time.monotonic()
        if reconnect:
            connection.close()
            connection = socket.create_connection(("127.0.0.1", port))
        scrape(connection)
        times_s.append(time.monotonic() - began_s)
    time.sleep(max(0, start_s + DURATION_S - time.monotonic()))
    connection.close()
    return times_s


def measure(label: str, rate_hz: float, reconnect: bool = False) -> None:
    from nvsim import Sim

    with tempfile.TemporaryDirectory() as scratch:
        sim, record = Sim("datacenter*8", Path(scratch, "state")), Path(scratch, "run.jsonl")
        env = {**sim.env, "JOULES_SYSFS_ROOT": scratch}
        command = [JOULES, "serve", "--quiet", "--prometheus", ":0", "--output", str(record)]
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE) as server:
            try:
                assert server.stderr
                port = int(re.findall(rb":(\d+)/metrics", server.stderr.readline())[0])
                start_ns = time.monotonic_ns()
                time.sleep(1)
                calls, used_s = sim.calls(None, "all"), processor_s(server.pid)
                with subprocess.Popen(LOAD, env=env):
                    times_s = scrape_for_a_while(port, rate_hz, reconnect)
                calls, used_s = sim.calls(None, "all") - calls, processor_s(server.pid) - used_s
                peak_mib = status_mib(server.pid, "VmHWM")
                end_ns = time.monotonic_ns()
            finally:
                server.terminate()
        end = json.loads(record.read_text().splitlines()[-1])
        # The boards are idle at both ends, where the run is a little longer than our span.
        true_j = sim.true_energy_j(start_ns, end_ns)
        true_j += 8 * 70 * (end["duration_s"] - (end_ns - start_ns) / 1e9)
    percentiles_s = statistics.quantiles(times_s, n=100) if times_s else None
    show(
        label,
        [
            f"{len(times_s) / DURATION_S:.0f}",
            *([percentiles_s[49] * 1e3, percentiles_s[98] * 1e3] if percentiles_s else "--"),
            100 * used_s / DURATION_S,
            peak_mib,
            f"{calls / DURATION_S:.0f}",
            100 * (end["total_energy_j"] / true_j - 1),
        ],
    )


def main() -> None:
    show("", ["scrapes/s", "median ms", "p99 ms", "% of core", "peak MiB", "calls/s", "error %"])
    measure("no scrapes", 0)
    measure("1,000 a second", 1000)
    measure("1,000 a second, each on a new connection", 1000, reconnect=True)
    measure("as fast as one client can", 1e9)


if __name__ == "__main__":
    main()
