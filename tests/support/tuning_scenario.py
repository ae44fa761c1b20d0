"""The tuner on a virtual clock, by tests/trial/virtual_tuning.c.

As a script it prints the scores on the measured curves that JOULES_DATA holds:

    tuning_scenario.py [GPU...] [NAME=VALUE...]
"""

import csv
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

from paths import BUILD

CURVES = Path(os.environ.get("JOULES_DATA", "/nonexistent")) / "power-curves"
DESIGNED_ON, HELD_OUT = ("a40", "v100"), ("p100", "rtx6000")
HOT = "datacenter:root=1:heat=1"
HEAT_C_PER_W = 0.15
ZEUS_STEPS = 50  # For each limit.


def searches(boards=HOT, seed=0, **settings):
    """What each search of one run chose."""
    env = {
        **{name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")},
        "LD_LIBRARY_PATH": str(BUILD / "tests" / "doubles" / "nvml"),
        "JOULES_SYSFS_ROOT": str(BUILD / "tests" / "trial"),
        "NVSIM_BOARDS": boards,
        "NVSIM_SEED": str(seed),
    }
    words = [word for pair in {"seed": seed, "noise": 0.03, **settings}.items() for word in pair]
    command = [BUILD / "tests" / "trial" / "virtual_tuning", *words]
    output = subprocess.check_output(list(map(str, command)), env=env, timeout=120)
    return [SimpleNamespace(**json.loads(line)) for line in output.splitlines()]


def curves(gpu):
    """Lists of a limit, the time as a share of that at the highest, and the power; lowest first."""
    found = defaultdict(list)
    with open(CURVES / f"limit-{gpu}.csv") as file:
        for *workload, limit_w, time_s, power_w in list(csv.reader(file))[1:]:
            found[tuple(workload)].append((float(limit_w), float(time_s), float(power_w)))
    ordered = map(sorted, found.values())
    return [[(w, time_s / rows[-1][1], power_w) for w, time_s, power_w in rows] for rows in ordered]


def truth(curve, limit_w):
    """The time and the energy, as shares of those at the highest limit."""
    time, power_w = curve[0][1:]
    for low, high in zip(curve, curve[1:]):
        if low[0] < limit_w <= high[0]:
            part = (limit_w - low[0]) / (high[0] - low[0])
            time, power_w = (a + part * (b - a) for a, b in zip(low[1:], high[1:]))
    return time, time * power_w / curve[-1][2]


def sustained_saving(curve, limit_w):
    """Once the board's temperature has settled under each limit, by the driver's README."""

    def energy(limit_w):
        time, share = truth(curve, limit_w)
        load_w = share / time * curve[-1][2]
        return time * load_w / (1 - 0.004 * HEAT_C_PER_W * load_w)

    return 1 - energy(limit_w) / energy(curve[-1][0])


def tune(curve, seed, max_slowdown, step_s=0.05, **settings):
    """A search on a board that starts cold and warms by up to 40 °C, beside the truth."""
    points = "+".join("/".join(f"{value:.6g}" for value in point) for point in curve)
    boards = f"{HOT}:heat_c_per_w={HEAT_C_PER_W}:idle_w=25:curve={points}"
    settings |= {"power_w": curve[-1][2], "max_slowdown": max_slowdown, "step_s": step_s}
    (found,) = searches(boards, seed, **settings)
    time, energy = truth(curve, found.limit_w)
    measured = [truth(curve, limit_w) for limit_w, *_ in curve]
    found.excess = energy / min(e for t, e in measured if t <= 1 + max_slowdown) - 1
    found.true_slowdown, found.true_saving = time - 1, sustained_saving(curve, found.limit_w)
    found.lowered = found.limit_w < curve[-1][0]
    swept_w = range(int(curve[-1][0]), int(curve[0][0]) - 1, -25)
    found.zeus_lost_s = ZEUS_STEPS * step_s * sum(max(0, truth(curve, w)[0] - 1) for w in swept_w)
    return found


def tune_all(gpus, max_slowdown, seed=0, **settings):
    every = [curve for gpu in gpus for curve in curves(gpu)]
    return [tune(curve, int(seed) + i, max_slowdown, **settings) for i, curve in enumerate(every)]


def score(runs):
    lowered = [run for run in runs if run.lowered]
    return SimpleNamespace(
        curves=len(runs),
        near_best=statistics.mean(run.excess <= 0.03 for run in runs),
        worst_slowdown=max(run.true_slowdown for run in runs),
        lost_share=sum(run.lost_s for run in runs) / sum(run.zeus_lost_s for run in runs),
        median_s=statistics.median(run.settled_s for run in runs),
        longest_s=max(run.settled_s for run in runs),
        covered=statistics.mean(r.saving[0] <= r.true_saving <= r.saving[2] for r in lowered),
        margin=statistics.median((run.saving[2] - run.saving[0]) / 2 for run in lowered),
        saving=statistics.median(run.true_saving for run in runs),
    )


def main(words):
    settings = {w.split("=")[0]: float(w.split("=")[1]) for w in words if "=" in w}
    gpus = [word for word in words if "=" not in word] or DESIGNED_ON + HELD_OUT
    for max_slowdown in (0.05, float("inf")):
        runs = {gpu: tune_all([gpu], max_slowdown, **settings) for gpu in gpus}
        for group in dict.fromkeys([*zip(gpus), DESIGNED_ON, HELD_OUT, tuple(gpus)]):
            if set(group) <= set(gpus):
                figures = vars(score([run for gpu in group for run in runs[gpu]]))
                print(max_slowdown, "+".join(group), *(f"{k}={v:.3g}" for k, v in figures.items()))


if __name__ == "__main__":
    main(sys.argv[1:])
