"""Drives the power limit optimizer of whichever `zeus` is installed, and prints what it saw."""

import inspect
import json
import os
import random
import sys
from pathlib import Path
from types import SimpleNamespace

from nvsim import Sim

sys.modules["transformers"] = None

from zeus import callback  # noqa: E402
from zeus.monitor import ZeusMonitor  # noqa: E402
from zeus.optimizer import power_limit as zeus  # noqa: E402
from zeus.utils.env import get_env  # noqa: E402

# After those imports, since SciPy looks inside a torch that it finds.
cuda = SimpleNamespace(is_available=lambda: True, synchronize=lambda gpu: None)
alone = SimpleNamespace(is_available=lambda: False, is_initialized=lambda: False)
sys.modules.update(torch=SimpleNamespace(cuda=cuda, distributed=alone), jax=None, cupy=None)


def outcome(call, *arguments, **options):
    try:
        return repr(call(*arguments, **options))
    except (ValueError, ImportError) as error:
        return "ValueError" if isinstance(error, ValueError) else "ImportError"


def signatures():
    names = "Energy Time ZeusCost MaxSlowdownConstraint GlobalPowerLimitOptimizer"
    classes = [getattr(zeus, name) for name in [*names.split(), "HFGlobalPowerLimitOptimizer"]]
    return {
        f"{kind.__name__}.{name}": [
            (p.name, repr(p.default)) for p in inspect.signature(method).parameters.values()
        ]
        for kind in [*classes, callback.Callback, callback.CallbackSet]
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if name == "__init__" or name[0] != "_"
    }


def choices():
    """Among made-up measurements, with many ties."""
    draw = random.Random(0).randint
    selectors = [zeus.Energy(), zeus.Time(), zeus.ZeusCost(0.5), zeus.ZeusCost(0.9, 4)]
    selectors += [zeus.MaxSlowdownConstraint(1), zeus.MaxSlowdownConstraint(1.2)]
    found = []
    for _ in range(100):
        rows = [
            zeus.PowerLimitMeasurement(power_limit=w, energy=draw(10, 15) * 300, time=draw(10, 15))
            for w in range(300, 99, -50)
        ]
        found.append([selector.select(rows) for selector in selectors])
    return found


def refusals(monitor):
    os.environ.update(YES="True", ODD="1")
    bad = {"wait_steps": -1, "warmup_steps": -1, "profile_steps": 0, "pl_step": 0}
    return [
        *(outcome(zeus.GlobalPowerLimitOptimizer, monitor, **{k: v}) for k, v in bad.items()),
        outcome(zeus.HFGlobalPowerLimitOptimizer, monitor),
        *(outcome(zeus.ZeusCost, *arguments) for arguments in [(-0.1,), (1.1,), (0.5, 0)]),
        outcome(zeus.MaxSlowdownConstraint, 0.9),
        outcome(zeus.PowerLimitMeasurement, power_limit=300, energy=0, time=1),
        *(outcome(get_env, name, kind) for name in ("YES", "ODD", "UNSET") for kind in (bool, int)),
        outcome(get_env, "UNSET", int, 0),
    ]


def sweep(monitor, sim, path):
    """Each step's state and limit. The first epoch ends in a window, and the next in a warm-up."""
    optimizer = zeus.GlobalPowerLimitOptimizer(monitor, zeus.Energy(), 1, 2, 3, 250, path)
    hooks, seen = callback.CallbackSet([callback.Callback(), optimizer]), []
    for step in range(24):
        hooks.on_step_begin()
        seen.append([type(optimizer.state).__name__, vars(optimizer.state).copy(), sim.limit_w()])
        if not isinstance(optimizer.state, zeus.Done):
            sim.work(680, 0.25 if isinstance(optimizer.state, zeus.Profiling) else 0.01)
        hooks.on_step_end()
        if step in (8, 9):
            hooks.on_epoch_end()
    return optimizer.power_limits, seen


def main(path):
    sim, monitor = Sim.attach(), ZeusMonitor([0], [])
    seen = {"signatures": signatures(), "choices": choices(), "refusals": refusals(monitor)}
    seen["limits"], seen["states"] = sweep(monitor, sim, path)
    print(json.dumps({**seen, "profile": Path(path).read_text()}))


if __name__ == "__main__":
    main(sys.argv[1])
