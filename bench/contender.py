"""One tool's Python API put to one task, in that tool's own environment.

    python contender.py joules|Zeus|matcha TASK [NUMBER...]

It prints the task's figures. side_by_side.py runs it.
"""

from __future__ import annotations

import importlib
import itertools
import random
import statistics
import sys
import threading
import time
import timeit
import warnings
from collections.abc import Callable
from typing import Any

# Each phase's share of a step, and its watts.
PHASES = {"load": (0.15, 120), "forward": (0.3, 560), "backward": (0.45, 680), "update": (0.1, 380)}


class Tool:
    """What the tasks need of a meter. None waits for a GPU: that wait is the same in each."""

    empty_window: str  # As a statement on `meter`, so that timing it adds no call of ours.
    meter: Any

    def begin(self, name: str) -> None:
        raise NotImplementedError

    def end(self, name: str) -> Callable[[], float]:
        """Returns the means to get the window's joules later."""
        raise NotImplementedError

    def by_name_j(self) -> dict[str, float] | None:
        """The tool's own account of each name, if it keeps one."""
        return None

    def close(self) -> None:
        pass


class Joules(Tool):
    empty_window = 'with meter.window("x"): pass'

    def __init__(self) -> None:
        self.meter = importlib.import_module("joules").Meter()

    def begin(self, name: str) -> None:
        self.meter.begin(name)

    def end(self, name: str) -> Callable[[], float]:
        window = self.meter.end(name)
        return lambda: window.result().energy_j

    def by_name_j(self) -> dict[str, float]:
        return {name: phase.energy_j for name, phase in self.meter.phases().items()}

    def close(self) -> None:
        self.meter.close()


class Zeus(Tool):
    empty_window = 'meter.begin_window("x", False); meter.end_window("x", False)'

    def __init__(self) -> None:
        self.meter = importlib.import_module("zeus.monitor").ZeusMonitor(cpu_indices=[])

    def begin(self, name: str) -> None:
        self.meter.begin_window(name, sync_execution=False)

    def end(self, name: str) -> Callable[[], float]:
        measurement = self.meter.end_window(name, sync_execution=False)
        return lambda: measurement.total_energy


class Matcha(Tool):
    empty_window = "meter.step_begin(); meter.step_end(1)"

    def __init__(self) -> None:
        self.meter = importlib.import_module("matcha").Session()
        self.meter.start()

    def begin(self, name: str) -> None:
        self.meter.step_begin()

    def end(self, name: str) -> Callable[[], float]:
        result = self.meter.step_end(1)
        return lambda: result.energy_j

    def close(self) -> None:
        self.meter.stop()


def train(tool: Tool, step_s: float, count: int, by_phase: bool) -> list[tuple[str, float, float]]:
    """Each window's name, measured joules and true joules, on the simulated driver."""
    sim = importlib.import_module("nvsim").Sim.attach()
    chance = random.Random(1)
    windows = []
    groups = {name: [name] for name in PHASES} if by_phase else {"step": list(PHASES)}
    for _ in range(count):
        for name, phases in groups.items():
            tool.begin(name)
            start_ns = time.monotonic_ns()
            for share, power_w in map(PHASES.__getitem__, phases):
                sim.set_power(power_w)
                time.sleep(step_s * share * chance.uniform(0.9, 1.1))
            end_ns = time.monotonic_ns()
            windows.append((name, tool.end(name), sim.true_energy_j(start_ns, end_ns)))
    return [(name, energy_j(), true_j) for name, energy_j, true_j in windows]


def step_error_pct(make: type[Tool], step_s: float, count: float) -> list[float]:
    windows = train(make(), step_s, int(count), by_phase=False)
    return [100 * statistics.mean(abs(found_j / true_j - 1) for _, found_j, true_j in windows)]


def cycle_error_pct(make: type[Tool], cycle_s: float, window_s: float, count: float) -> list[float]:
    """Per window, under a square wave that another thread keeps up."""
    sim = importlib.import_module("nvsim").Sim.attach()

    def drive() -> None:
        start_s = time.monotonic()
        for half in itertools.count(1):
            sim.set_power(600 if half % 2 else 150)
            time.sleep(max(0, start_s + half * cycle_s / 2 - time.monotonic()))

    tool, windows = make(), []
    threading.Thread(target=drive, daemon=True).start()
    for _ in range(int(count)):
        tool.begin("window")
        start_ns = time.monotonic_ns()
        time.sleep(window_s)
        end_ns = time.monotonic_ns()
        windows.append((tool.end("window"), sim.true_energy_j(start_ns, end_ns)))
    return [100 * statistics.mean(abs(energy_j() / true_j - 1) for energy_j, true_j in windows)]


def misplaced_pct(make: type[Tool], step_s: float, count: float) -> list[float]:
    """The share of the energy that went to the wrong phase. A joule moved counts once."""
    tool = make()
    windows = train(tool, step_s, int(count), by_phase=True)
    true_j = {phase: sum(j for name, _, j in windows if name == phase) for phase in PHASES}
    summed_j = {phase: sum(j for name, j, _ in windows if name == phase) for phase in PHASES}
    found_j = tool.by_name_j() or summed_j
    return [50 * sum(abs(found_j[name] - true_j[name]) for name in PHASES) / sum(true_j.values())]


def window_us(make: type[Tool]) -> list[float]:
    """The thread's own processor time, which leaves out the machine's other work."""
    tool = make()
    timer = timeit.Timer(tool.empty_window, "import gc; gc.enable()", time.thread_time, vars(tool))
    count = max(2, round(0.03 / (timer.timeit(20) / 20)))
    return [statistics.median(timer.repeat(21, count)) / count * 1e6]


def start_ms(make: type[Tool]) -> list[float]:
    start_s = time.perf_counter()
    make()
    return [(time.perf_counter() - start_s) * 1e3]


def slowdown_pct(make: type[Tool], step_s: float, pairs: float) -> list[float]:
    """Of a real PyTorch loop with a window on each step, and twice that figure's standard error.

    Blocks with a meter and with none alternate, so that the machine's drift falls on both.
    """
    torch = importlib.import_module("torch")
    torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(4))).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def block_s(tool: Tool | None, rows: int, steps: int) -> float:
        batch = torch.randn(rows, 256, device=device)
        start_s = time.perf_counter()
        for _ in range(steps):
            if tool:
                tool.begin("step")
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            loss.item()
            if tool:
                tool.end("step")
        return (time.perf_counter() - start_s) / steps

    rows = 256
    for _ in range(4):
        rows = max(1, round(rows * step_s / block_s(None, rows, 10)))
    ratios = []
    for pair in range(int(pairs)):
        times_s = {}
        for measured in (pair % 2 == 0, pair % 2 == 1):
            tool = make() if measured else None
            times_s[measured] = block_s(tool, rows, 25)
            if tool:
                tool.close()
        ratios.append(100 * (times_s[True] / times_s[False] - 1))
    return [statistics.mean(ratios), 2 * statistics.stdev(ratios) / len(ratios) ** 0.5]


TOOLS: dict[str, type[Tool]] = {"joules": Joules, "Zeus": Zeus, "matcha": Matcha}
TASKS: list[Callable[..., list[float]]] = [
    step_error_pct,
    cycle_error_pct,
    misplaced_pct,
    window_us,
    start_ms,
    slowdown_pct,
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (task,) = (task for task in TASKS if task.__name__ == sys.argv[2])
    print(*task(TOOLS[sys.argv[1]], *map(float, sys.argv[3:])))
