"""What the tests of the `matcha` and `timemory-nvml` commands share."""

import json
import re
import signal

from cli_harness import PATIENCE_S

MATCHA_SUMMARY = re.compile(
    rb"matcha_energy total:(\d+)J \((\d+\.\d\d)Wh\) duration:(\d+\.\d)s avg_power:(\d+)W "
    rb"peak_power:(\d+)W samples:(\d+)\n"
)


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
