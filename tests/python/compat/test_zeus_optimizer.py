"""Zeus's power limit optimizer. test_zeus_peers.py compares it with the released one."""

import json
import sys
import types
from pathlib import Path

import nvsim
import zeus_support
from sdk_child import close_to, in_child, python, raises

ROOT_BOARD = "datacenter:root=1"


def start(**options):
    zeus_support.fake_torch()
    sys.modules.setdefault("transformers", None)
    from zeus.monitor import ZeusMonitor
    from zeus.optimizer import power_limit

    monitor = ZeusMonitor([0], [])
    return power_limit, power_limit.GlobalPowerLimitOptimizer(monitor, **options)


@in_child(ROOT_BOARD)
def test_a_sweep_is_measured_saved_and_used_again():
    sim = nvsim.Sim.attach()
    options = {"wait_steps": 0, "warmup_steps": 0, "profile_steps": 1, "pl_step": 250}
    zeus, optimizer = start(profile_path="profile.json", **options)
    assert optimizer.power_limits == [700_000, 450_000, 200_000]
    for limit_w in (700, 450, 450, 200):
        optimizer.on_step_begin()
        assert (optimizer.state, sim.limit_w()) == (zeus.Profiling(limit_w * 1000, 1), limit_w)
        sim.work(700, 0.4)
        if len(optimizer.measurements) == 1 and options.pop("pl_step", None):
            optimizer.on_epoch_end()
            assert (optimizer.state, sim.limit_w()) == (zeus.Ready(450_000, 1), 700)
    optimizer.on_step_begin()
    rows = json.loads(Path("profile.json").read_text())["measurements"]
    assert [row["power_limit"] for row in rows] == [700, 450, 200]
    assert all(close_to(row["energy"] / row["time"], row["power_limit"], 0.1) for row in rows)
    best_w = zeus.ZeusCost(0.5).select(optimizer.measurements)
    assert (optimizer.state, sim.limit_w()) == (zeus.Done(best_w * 1000), best_w)

    _, again = start(profile_path="profile.json", optimum_selector=zeus.MaxSlowdownConstraint(99))
    assert (again.measurements, sim.limit_w()) == (optimizer.measurements, 200)
    for text in ("", "[]", '{"measurements": []}', '{"measurements": [{"power_limit": 1}]}'):
        Path("profile.json").write_text(text)
        with raises(ValueError, "delete it"):
            start(profile_path="profile.json")


@in_child()
def test_without_permission_it_says_what_to_grant():
    with raises(RuntimeError, "SYS_ADMIN"):
        start()


@in_child(ROOT_BOARD)
def test_the_trainers_callback_passes_its_hooks_on():
    base = type("TrainerCallback", (), {})
    sys.modules["transformers"] = types.ModuleType("transformers")
    sys.modules["transformers.trainer_callback"] = types.SimpleNamespace(TrainerCallback=base)
    zeus, first = start()
    callback = zeus.HFGlobalPowerLimitOptimizer(first.monitor, wait_steps=0, warmup_steps=7)
    callback.on_step_begin(None, None, None, model=None)
    assert isinstance(callback, base) and callback.optimizer.state == zeus.Warmup(700_000, 7)
    callback.on_epoch_end(None, None, None)
    assert callback.optimizer.state == zeus.Ready(700_000, 1)


def test_what_was_found_comes_back_at_the_exit(env, simulate):
    simulate(ROOT_BOARD)
    code = f"""
        import atexit, sys, joules
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        (gpu,) = joules.devices()
        gpu.set_power_limit(600)
        show = lambda: print(gpu.power_limit_w(), gpu.persistence_mode())
        atexit.register(show)
        __import__("test_zeus_optimizer").start()
        show()
    """
    done = python(code, env=env)
    assert (done.stdout, done.stderr) == ("700.0 True\n600.0 False\n", "")
