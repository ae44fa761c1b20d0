"""Trials on a virtual clock, by tests/trial/virtual_trials.c."""

import json
import os
import statistics
import subprocess
from types import SimpleNamespace

from paths import BUILD

HOT = "ideal:heat=1"
PROFILE = {"duration_s": 5, "warmup_s": 0.5, "idle_s": 1}  # The defaults of joules.profile.
BENCH = {"iteration_s": 2, "warmup_trials": 1}  # Those of joules bench, for a command of 2 s.


def trials(*watts, boards=HOT, seed=0, **settings):
    env = {
        **{name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")},
        "LD_LIBRARY_PATH": str(BUILD / "tests" / "doubles" / "nvml"),
        "JOULES_SYSFS_ROOT": str(BUILD / "tests" / "trial"),
        "NVSIM_BOARDS": boards,
        "NVSIM_SEED": str(seed),
    }
    words = [word for pair in {"seed": seed, **settings}.items() for word in pair]
    command = [BUILD / "tests" / "trial" / "virtual_trials", *words, *watts]
    output = subprocess.check_output(list(map(str, command)), env=env, timeout=120)
    return json.loads(output, object_hook=lambda fields: SimpleNamespace(**fields))


def spread(subject):
    return statistics.stdev(subject.energy_j) / statistics.mean(subject.energy_j)


def miss(subject):
    return statistics.mean(subject.energy_j) / statistics.mean(subject.true_j) - 1


def comparisons(difference, count=200, **settings):
    """Commands of 500 W and more that take the same time, each time with a new seed."""
    settings = {**BENCH, "noise": 0.01, **settings}
    return [
        trials(500, 500 * (1 + difference), seed=seed, **settings).subjects for seed in range(count)
    ]


def share_called_different(pairs):
    return statistics.mean(second.significant for _, second in pairs)


def true_ratio(pairs):
    first, second = (sum(sum(pair[i].true_j) for pair in pairs) for i in (0, 1))
    return second / first
