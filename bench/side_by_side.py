"""joules beside the released Zeus, matcha and nvitop, in one run on the same boards.

    make bench

It writes side-by-side.md and side-by-side.svg. Errors need the truth, so they are always from the
simulated driver. Where the machine has a GPU, the costs are measured on that as well.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import overhead
import watching
import wrap_throughput
from machine import BUILD, JOULES, PEERS, REAL, ROOT, simulated
from scorecard import Row, plot, table

STEPS_S = (0.035, 0.07, 0.13, 0.35)
PROGRAMS = {"joules": JOULES, "matcha": str(PEERS / "matcha")}


def contend(
    task: str, boards: str, *numbers: float, free_calls: bool = False
) -> dict[str, list[float]]:
    """Each tool's figures for one of contender.py's tasks."""
    figures = {}
    for tool in ("joules", "Zeus", "matcha"):
        with simulated(boards, free_calls) as env:
            paths = [env["PYTHONPATH"], str(ROOT / "tests" / "doubles")]
            if task == "slowdown_pct":  # The peers' environment has no PyTorch of its own.
                paths.append(sysconfig.get_path("purelib"))
            python = sys.executable if tool == "joules" else PEERS / "python"
            command = [python, ROOT / "bench" / "contender.py", tool, task, *map(str, numbers)]
            output = subprocess.check_output(
                list(map(str, command)), env={**env, "PYTHONPATH": os.pathsep.join(paths)}
            )
        figures[tool] = [float(word) for word in output.splitlines()[-1].split()]
    return figures


def first(figures: dict[str, list[float]]) -> dict[str, float]:
    return {tool: values[0] for tool, values in figures.items()}


def errors(scale: float) -> Iterator[Row]:
    datacenter = [("datacenter", "datacenter"), ("nobuffer", "no buffer")]
    for boards, name in [*datacenter, ("geforce", "GeForce")]:
        for step_s in STEPS_S:
            figures = contend("step_error_pct", boards, step_s, scale * max(30, 6 / step_s))
            label = f"Error per {step_s * 1e3:.0f} ms step, {name}"
            target = None if step_s == 0.07 or boards == "nobuffer" else 15
            yield Row(label, "%", first(figures), target, curve=(name, step_s))
    for boards, name in datacenter:
        figures = contend("cycle_error_pct", boards, 0.0202, 0.5, max(2, scale * 40))
        yield Row(f"Error per 500 ms of a 20.2 ms cycle, {name}", "%", first(figures))
    for boards, name in datacenter:
        figures = contend("misplaced_pct", boards, 0.07, scale * 200)
        yield Row(f"Energy given to the wrong phase, {name}", "%", first(figures), 15)


def python_costs(boards: str, scale: float) -> Iterator[Row]:
    if boards != REAL:
        figures = contend("window_us", boards, free_calls=True)
        yield Row("A Python window, driver calls free", "µs", first(figures), 20)
    yield Row("A Python window", "µs", first(contend("window_us", boards)))
    starts = [first(contend("start_ms", boards)) for _ in range(5)]
    medians = {tool: statistics.median(start[tool] for start in starts) for tool in starts[0]}
    yield Row("Import and a first meter", "ms", medians)
    figures = contend("slowdown_pct", boards, 0.02, max(2, scale * 30))
    noise = {tool: values[1] for tool, values in figures.items()}
    yield Row("Slowdown of a PyTorch loop, 20 ms steps", "%", first(figures), noise=noise)


def pair(
    name: str, measure: Callable[[str], tuple[float, float]], tools: dict[str, str]
) -> Iterator[Row]:
    figures = {tool: list(measure(program)) for tool, program in tools.items()}
    yield Row(f"{name}: share of a core", "%", first(figures))
    yield Row(f"{name}: memory", "MiB", {tool: values[1] for tool, values in figures.items()})


def command_costs(one: str, eight: str, scale: float) -> Iterator[Row]:
    cpu_ms = {tool: overhead.run_true_ms(path, one)[0] for tool, path in PROGRAMS.items()}
    yield Row("`run true`: processor time", "ms", cpu_ms, 20)
    memory_mib = {tool: overhead.run_mib(path, one) for tool, path in PROGRAMS.items()}
    yield Row("`run true`: memory", "MiB", memory_mib, 6)

    def in_background(boards: str) -> Callable[[str], tuple[float, float]]:
        return lambda program: overhead.background(program, boards, 20 * scale)

    def on_screen(program: str) -> tuple[float, float]:
        flag = "monitor" if program == JOULES else "--monitor"
        return watching.watch([program, flag], eight, 20 * scale)

    count = "" if eight == REAL else ", 8 GPUs"
    yield from pair(f"`run`{count}", in_background(eight), PROGRAMS)
    if eight != REAL:
        yield from pair("`run`, 8 GPUs with no buffer", in_background("nobuffer*8"), PROGRAMS)
    monitors = {"joules": JOULES, "nvitop": str(PEERS / "nvitop")}
    yield from pair(f"Live monitor{count}", on_screen, monitors)


def throughput(scale: float) -> Iterator[Row]:
    # matcha could not finish the whole log, and would keep the end of its own in a buffer.
    size_bytes = round(scale * 100e6)
    tools = {
        "joules": ([JOULES, "wrap"], size_bytes),
        "matcha": (["env", "PYTHONUNBUFFERED=1", PROGRAMS["matcha"], "wrap"], size_bytes // 50),
        "cat": ([], size_bytes),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, make_line in wrap_throughput.LOGS.items():
            rates = {
                tool: wrap_throughput.rate_mb_s(prefix, Path(scratch, "log"), make_line, size)[0]
                for tool, (prefix, size) in tools.items()
            }
            ceiling = rates.pop("cat")
            yield Row(f"`wrap`, {name}", "MB/s", rates, 100, ceiling=ceiling)


def real_gpus() -> list[str]:
    found = json.loads(subprocess.run([JOULES, "doctor", "--json"], capture_output=True).stdout)
    return [device["name"] for device in found["devices"] if device["kind"] == "gpu"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--into", type=Path, default=BUILD / "bench", metavar="DIRECTORY")
    parser.add_argument("--scale", type=float, default=1, help="shortens or lengthens each trial")
    arguments = parser.parse_args()
    scale = arguments.scale

    sections = {
        "Simulated driver: no figure in this table is from real hardware": [
            errors(scale),
            python_costs("datacenter", scale),
            command_costs("datacenter", "datacenter*8", scale),
            throughput(scale),
        ]
    }
    if gpus := real_gpus():
        parts = [python_costs(REAL, scale), command_costs(REAL, REAL, scale)]
        sections[f"Real hardware: {len(gpus)} x {gpus[0]}"] = parts

    found: dict[str, list[Row]] = {title: [] for title in sections}
    for title, parts in sections.items():
        for row in (row for part in parts for row in part):
            print(row.label, file=sys.stderr)
            found[title].append(row)
    text = "\n".join(f"{title}.\n\n{table(rows)}" for title, rows in found.items())
    print(f"\n{text}")
    arguments.into.mkdir(parents=True, exist_ok=True)
    (arguments.into / "side-by-side.md").write_text(text)
    plot(next(iter(found.values())), arguments.into / "side-by-side.svg")
    print(f"The table and its plot are in {arguments.into}")


if __name__ == "__main__":
    main()
