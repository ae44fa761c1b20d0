"""What the Python SDK costs: a window, a request, starting up, and memory over ten million.

    JOULES_BUILD_DIR=build python bench/python_window.py

It needs a build with JOULES_PYTHON and JOULES_TESTS. Each figure comes from a new process on the
simulated driver.
"""

from __future__ import annotations

import statistics
import subprocess
import sys

from machine import show, simulated

# The thread's processor time leaves out the machine's other work. A window never sleeps, and the
# simulated driver spins as the real one does, so on an idle machine it is the elapsed time.
LOOP = """
import statistics, time, timeit, warnings
warnings.simplefilter("ignore")
{setup}
times = timeit.repeat({statement!r}, "import gc; gc.enable()", time.thread_time, 21, {count},
                      globals())
print(statistics.median(times) / {count} * 1e6)
"""
PACED = """
import statistics, time, timeit
{setup}
timer = timeit.Timer({statement!r}, "import gc; gc.enable()", time.thread_time, globals())
times = []
for _ in range(60):
    time.sleep(0.1)
    times.append(timer.timeit(500) / 500 * 1e6)
print(statistics.median(times))
"""
START = """
import time
start = time.perf_counter()
{setup}
print((time.perf_counter() - start) * 1e3)
"""
MEMORY = """
import os, warnings, joules
warnings.simplefilter("ignore")
meter = joules.Meter()
def resident_mb(count):
    for _ in range(count):
        {statement}
    meter.summary()
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
# The backlog that waits for the record takes a few seconds to reach its fixed limit.
before = resident_mb(10_000_000)
print(resident_mb(10_000_000) - before)
"""

JOULES = "import joules; meter = joules.Meter()"
WINDOW = 'with meter.window("x"): pass'
REQUEST = 'with meter.request("x", prompt_tokens=8): pass'
STATEMENTS = {
    "for scale: with threading.Lock()": ("import threading as t; x = t.Lock()", "with x: pass"),
    "window": (JOULES, WINDOW),
    "window, sync=None": ("import joules; meter = joules.Meter(sync=None)", WINDOW),
    "step(n, units=...)": (JOULES, "with meter.step(1, units=8): pass"),
    "request(id, prompt_tokens=...)": (JOULES, REQUEST),
    "token()": (f"{JOULES}; request = meter.request().begin()", "request.token()"),
    "decorated call": (f"{JOULES}; f = meter.window('x')(lambda: None)", "f()"),
}


def measure(code: str, gpus: int) -> float:
    with simulated(f"datacenter*{gpus}") as env:
        return float(subprocess.check_output([sys.executable, "-c", code], env=env))


def start_ms(setup: str, gpus: int) -> float:
    return statistics.median(measure(START.format(setup=setup), gpus) for _ in range(9))


def main() -> None:
    counts = (1, 8)

    show("", ["1 GPU", "8 GPUs"])
    for label, (setup, statement) in STATEMENTS.items():
        code = LOOP.format(setup=setup, statement=statement, count=100_000)
        show(f"{label} (us)", [measure(code, gpus) for gpus in counts])
    show("import and Meter() (ms)", [start_ms(JOULES, gpus) for gpus in counts])
    for name, statement in {"windows": WINDOW, "requests": REQUEST}.items():
        code = MEMORY.format(statement=statement)
        show(f"growth, second ten million {name} (MB)", [measure(code, gpus) for gpus in counts])
    # Back to back, most windows are summed and most requests are only counted.
    for name, statement in {"window": WINDOW, "request": REQUEST}.items():
        code = PACED.format(setup=JOULES, statement=statement)
        show(f"{name}, 5,000 per second (us)", [measure(code, gpus) for gpus in counts])


if __name__ == "__main__":
    main()
