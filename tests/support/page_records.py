"""Records of made-up runs, whose energy is known exactly, for the tests of carbon and the page."""

import json
from datetime import datetime, timezone

from scenario import IDLE_W, Scenario

START_S = datetime(2025, 3, 1, 22, 30, tzinfo=timezone.utc).timestamp()
HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;%s{{body}}<!--"


def stamp(unix_s):
    time = datetime.fromtimestamp(unix_s, timezone.utc)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Record:
    """`power(gpu, time_s)` holds for the whole interval that starts then; None is a gap."""

    def __init__(self, power, duration_s, gpus=1, interval_s=1, start_s=START_S, **heading):
        self.start_s, self.duration_s, self.interval_s = start_s, duration_s, interval_s
        self.heading = {"run_id": "run1", "hostname": "node0", "cmd": ["train.py"], **heading}
        count = round(duration_s / interval_s)
        self.watts = [[power(gpu, i * interval_s) for i in range(count)] for gpu in range(gpus)]
        self.so_far = [[0.0] for _ in range(gpus)]
        for watts, so_far in zip(self.watts, self.so_far):
            for power_w in watts:
                so_far.append(so_far[-1] + (power_w or 0) * interval_s)
        self.devices = [self.device(gpu) for gpu in range(gpus)]
        self.spans, self.phases, self.peaks = [], [], {}

    def device(self, gpu):
        return {
            "id": f"GPU-{self.heading['hostname']}-{gpu}",
            "name": "NVIDIA H100 80GB HBM3",
            "kind": "gpu",
            "index": gpu,
            "sensor": "nvml",
            "source": "buffer",
            "power_limit_w": 700.0,
            "in_total": True,
            **dict.fromkeys(("inside", "shared", "estimate"), False),
        }

    def row(self, kind, time_s, **fields):
        ts = stamp(self.start_s + time_s)
        return {"type": kind, "ts": ts, "run_id": self.heading["run_id"], **fields}

    def energy_j(self, gpu, time_s):
        index = min(int(time_s / self.interval_s), len(self.watts[gpu]) - 1)
        rest_s = time_s - index * self.interval_s
        return self.so_far[gpu][index] + (self.watts[gpu][index] or 0) * rest_s

    def span(self, kind, start_s, end_s, **fields):
        gpus = range(len(self.devices))
        energies_j = [self.energy_j(gpu, end_s) - self.energy_j(gpu, start_s) for gpu in gpus]
        figures = {"energy_j": sum(energies_j), "error_j": sum(energies_j) / 100, "complete": True}
        times = {"start_s": round(start_s, 6), "duration_s": round(end_s - start_s, 6)}
        row = self.row(kind, end_s, **figures, **times, device_energy_j=energies_j, **fields)
        self.spans.append((end_s, row))

    def step(self, number, start_s, end_s, **metrics):
        self.span("step", start_s, end_s, step=number, step_gap=1, train_metrics=metrics)

    def window(self, name, start_s, end_s):
        self.span("window", start_s, end_s, name=name)

    def phase(self, name, energy_j):
        figures = {"count": 1, "start_s": 0, "duration_s": 1, "energy_j": energy_j, "error_j": 1}
        flags = dict.fromkeys(("separable", "fitted", "complete"), True)
        self.phases.append(self.row("phase", self.duration_s, name=name, **figures, **flags))

    def samples(self):
        whole = [True] * len(self.devices)
        for i in range(len(self.watts[0])):
            devices = []
            for gpu, device in enumerate(self.devices):
                power_w = self.watts[gpu][i]
                whole[gpu] &= power_w is not None
                peak_w = self.peaks.get((gpu, i * self.interval_s), power_w)
                figures = {"power_w": power_w, "peak_power_w": peak_w}
                figures |= {} if whole[gpu] else {"complete": False}
                devices.append({"id": device["id"], "energy_j": self.so_far[gpu][i + 1], **figures})
            time_s = round((i + 1) * self.interval_s, 6)
            total_j = sum(device["energy_j"] for device in devices)
            yield (
                time_s,
                self.row(
                    "sample", time_s, elapsed_s=time_s, total_energy_j=total_j, devices=devices
                ),
            )

    def ending(self):
        def figures(energy_j):
            return {"error_j": energy_j / 1000, "avg_power_w": energy_j / self.duration_s}

        devices = [
            {**device, "energy_j": so_far[-1], **figures(so_far[-1]), "complete": None not in watts}
            for device, so_far, watts in zip(self.devices, self.so_far, self.watts)
        ]
        total_j = sum(device["energy_j"] for device in devices)
        total = {"total_energy_j": total_j, **figures(total_j), "duration_s": self.duration_s}
        complete = all(device["complete"] for device in devices)
        rest = {"scope": "gpu", "complete": complete, "devices": devices, "warnings": []}
        return self.row("session_end", self.duration_s, **total, **rest)

    def write(self, path, killed=False):
        """Appends to `path`, and returns it."""
        common = {"format": 1, "scope": "gpu", "interval_ms": round(self.interval_s * 1000)}
        rows = [self.row("session_start", 0, **common, devices=self.devices, **self.heading)]
        rows += [row for _, row in sorted([*self.samples(), *self.spans], key=lambda pair: pair[0])]
        rows += [] if killed else [*self.phases, self.ending()]
        with path.open("a") as file:
            file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
        return path


def training(gpus=2, **heading):
    """Twenty steps of 5 s. Each GPU draws 100 W, then 400 W more from 50 s on."""
    record = Record(lambda gpu, t: 100 + gpu + 400 * (t >= 50), 100, gpus, **heading)
    for n in range(20):
        record.step(n + 1, 5 * n, 5 * n + 5, loss=4 - n / 10, loss_scale=1024)
    record.phase("forward", 12000)
    return record


def hostile():
    record = training(cmd=[HOSTILE], labels={HOSTILE: HOSTILE}, run_id=HOSTILE, hostname=HOSTILE)
    record.devices[0]["name"] = HOSTILE
    record.phase(HOSTILE, 10)
    record.step(21, 99, 100)
    for _, row in record.spans:
        row["train_metrics"] = {f"loss{HOSTILE}": 1.5}
    return record


def stalling(path, gpus=1, steps=20, **options):
    """A real meter's record. After 2 s at rest, each step of 0.2 s waits as long for data."""
    scenario = Scenario(f"datacenter*{gpus}", options={"output": path, **options}).open()
    scenario.hold(IDLE_W, 2)
    for _ in range(steps):
        for name, power_w in ("data", IDLE_W), (None, 600):
            with scenario.window(name):
                scenario.hold(power_w, 0.2)
    scenario.run()
    return path


def write_job(directory, nodes, gpus=4, duration_s=60):
    directory.mkdir()
    for node in range(nodes):
        heading = {"hostname": f"n{node:03}", "job": "9", "rank": node}
        record = Record(lambda _, t, n=node: 300 + n + t % 7, duration_s, gpus, **heading)
        record.write(directory / f"{node}.jsonl")
    return directory
