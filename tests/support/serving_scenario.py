"""A batching server on a virtual clock, by tests/meter/virtual_server.c."""

import json
import os
import random
import subprocess
from types import SimpleNamespace

from paths import BUILD


def serve(seed=0, boards="datacenter", **settings):
    """`settings` are the engine's, or else the meter's, such as `output`."""
    env = {
        **{name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")},
        "LD_LIBRARY_PATH": str(BUILD / "tests" / "doubles" / "nvml"),
        "JOULES_SYSFS_ROOT": str(BUILD / "tests" / "meter"),
        "NVSIM_BOARDS": boards,
        "NVSIM_SEED": str(seed),
    }
    words = [word for pair in {"seed": seed, **settings}.items() for word in pair]
    command = [BUILD / "tests" / "meter" / "virtual_server", *words]
    lines = subprocess.check_output(list(map(str, command)), env=env, timeout=120).splitlines()
    *calls, run = (SimpleNamespace(**json.loads(line)) for line in lines)
    run.calls = calls
    return run


def draw_engine(seed):
    """From a lightly loaded server to one with a long queue, half of them under a cap."""
    dice = random.Random(seed)
    size = dice.choice([0.5, 1, 2, 4])
    return {
        "seed": seed,
        "size": size,
        "rate_hz": dice.uniform(3, 14) / size,
        "duration_s": 60 * size,
        "slots": dice.choice([8, 32, 128]),
        "chunk_tokens": dice.choice([512, 2048, 8192]),
        "cap_w": dice.choice([700, dice.uniform(350, 500)]),
        "long_share": dice.uniform(0.1, 0.4),
        "cached_share": dice.uniform(0, 0.6),
        "counts_late": dice.choice([0, 1]),
        "cap_cheapens_all": dice.choice([0, 1]),
    }


def misplaced(calls, share_j):
    """The sum of the errors' sizes, as a part of the true energy above idle."""
    return sum(abs(share_j(c) - c.true_j) for c in calls) / sum(c.true_j for c in calls)


def in_proportion(calls, weight):
    scale_j = sum(c.true_j for c in calls) / sum(map(weight, calls))
    return lambda call: scale_j * weight(call)


def covers_prompts(run):
    """Whether the bound of the energy that went into prompts reaches the truth."""
    return abs(run.prompt_j - sum(c.true_prompt_j for c in run.calls)) <= run.prompt_error_j


def score(calls):
    def covered(stage):
        errors = [
            (getattr(c, f"{stage}_j") - c.true_j, getattr(c, f"{stage}_error_j")) for c in calls
        ]
        return sum(abs(error) <= bound for error, bound in errors) / len(calls)

    return SimpleNamespace(
        final=misplaced(calls, lambda c: c.final_j),
        live=misplaced(calls, lambda c: c.live_j),
        equal=misplaced(calls, lambda c: c.equal_j),
        by_output=misplaced(calls, in_proportion(calls, lambda c: c.output)),
        by_tokens=misplaced(calls, in_proportion(calls, lambda c: c.prompt + c.output)),
        final_covered=covered("final"),
        live_covered=covered("live"),
        bound=sum(c.final_error_j for c in calls) / sum(c.true_j for c in calls),
    )
