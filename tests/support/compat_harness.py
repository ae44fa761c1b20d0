"""The joules binary under the names of the tools that it stands in for."""

import json
import re
import signal
from pathlib import Path

import pytest
from cli_harness import PATIENCE_S, Cli

MATCHA_SUMMARY = re.compile(
    rb"matcha_energy total:(\d+)J \((\d+\.\d\d)Wh\) duration:(\d+\.\d)s avg_power:(\d+)W "
    rb"peak_power:(\d+)W samples:(\d+)\n"
)


def _under_name(name, joules_bin, env, directory):
    for key in [key for key in env if key.startswith(("MATCHA_", "TIMEMORY_"))]:
        del env[key]
    driver = Cli(str(Path(joules_bin).parent.parent / "compat-bin" / name), env, directory)
    with driver.cleanup:
        yield driver


@pytest.fixture
def sim(simulate):
    """Two quiet boards, which idle at 70 W and 100 W."""
    return simulate("datacenter:overshoot_pct=0,datacenter:overshoot_pct=0:idle_w=100", noise_w=0)


@pytest.fixture
def matcha(joules_bin, env, sim, tmp_path):
    yield from _under_name("matcha", joules_bin, env, tmp_path)


@pytest.fixture
def timemory(joules_bin, env, sim, tmp_path):
    yield from _under_name("timemory-nvml", joules_bin, env, tmp_path)


def logging(*lines, pause_s=0.05):
    """A command that prints these lines, with a pause after each."""
    return ["sh", "-c", f'for line; do printf "%s\\n" "$line"; sleep {pause_s}; done', "sh", *lines]


def interrupt_after(process, pattern):
    """Returns all of stdout."""
    process.out.expect(pattern)
    process.send_signal(signal.SIGINT)
    output = process.out.rest()
    assert process.wait(PATIENCE_S) == 0
    return output.decode()


def write_matcha_record(path, energy_j=3600.0, steps=(), gpu="NVIDIA H100 80GB HBM3", **start):
    """Appends a 10 s run in matcha's format. A step is (each GPU's joules, its metrics)."""
    count = len(steps[0][0]) if steps else 1

    def row(kind, second, **fields):
        stamp = f"2026-04-17T10:{start.get('minute', 0):02}:{second:02}.000Z"
        return {"type": kind, "ts": stamp, "run_id": start.get("run_id", path.stem), **fields}

    def figures(parts_j, duration_s):
        def powers(part_j):
            return {"avg_power_w": part_j / duration_s, "peak_power_w": 2 * part_j / duration_s}

        gpus = [{"idx": i, "energy_j": part, **powers(part)} for i, part in enumerate(parts_j)]
        return {"duration_s": duration_s, **powers(sum(parts_j)), "gpus": gpus}

    head = row("session_start", 0, matcha_version="0.3.1", hostname=start.get("hostname", "node"))
    head |= {"energy_source": "counter", "labels": start.get("labels", {}), "cmd": ["train"]}
    head["gpus"] = [{"idx": i, "uuid": f"GPU-{i}", "name": gpu} for i in range(count)]
    rows = [head]
    for n, (parts_j, metrics) in enumerate(steps, 1):
        rows.append(row("step", n, step=n, step_gap=1, energy_j=sum(parts_j)))
        rows[-1] |= {**figures(parts_j, 1), "train_metrics": metrics}
    end = row("session_end", 10, total_energy_j=energy_j, energy_wh=round(energy_j / 3600, 4))
    end |= {**figures([energy_j / count] * count, 10), "total_steps": len(steps)}
    end["energy_per_step_j"] = energy_j / len(steps) if steps else None
    with path.open("a") as file:
        file.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in [*rows, end])
    return path.name
