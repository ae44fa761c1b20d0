"""The drop-in's ZeusMonitor: windows, their figures and the waits."""

import dataclasses
import gc
import math
import os
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from nvsim import Sim
from sdk_child import (
    caught_warnings,
    close_to,
    eventually,
    in_child,
    python,
    raises,
    steady_sim,
    thread_count,
)
from zeus_support import (
    ZERO,
    fake_torch,
    no_frameworks,
    read_log,
    two_packages,
    unprivileged,
    unreached_window,
    window,
)


def has_powers(result, powers_w):
    assert list(result.gpu_energy) == list(powers_w), result
    return all(close_to(result.gpu_energy[i] / result.time, w) for i, w in powers_w.items())


@in_child("datacenter*2,geforce")
def test_gpu_indices_follow_the_visibility_variable_as_it_first_was():
    from zeus.monitor import ZeusMonitor

    sim = steady_sim(100, 200, 300)
    os.environ["CUDA_VISIBLE_DEVICES"] = f"{sim.uuid(2)},{sim.uuid(0)}"
    monitor = ZeusMonitor()
    assert monitor.gpu_indices == [0, 1] and has_powers(window(monitor, 0.3), {0: 300, 1: 100})

    os.environ["CUDA_VISIBLE_DEVICES"] = "1"
    assert has_powers(window(ZeusMonitor([1, 0]), 0.3), {1: 100, 0: 300})
    assert has_powers(window(ZeusMonitor([1]), 0.3), {1: 100})
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "1"
    assert window(ZeusMonitor([])).gpu_energy == {}
    with raises(IndexError, "2 are visible"):
        ZeusMonitor([2])


@in_child(None)
def test_a_machine_with_nothing_to_measure():
    from zeus.monitor import Measurement, ZeusMonitor

    no_frameworks()
    with caught_warnings() as caught:
        monitor = ZeusMonitor()
        monitor.begin_window("w")
        result = monitor.end_window("w")
    assert result == Measurement(result.time, {}) and result.total_energy == 0 and not caught
    kinds = [type(part).__name__ for part in (monitor.gpus, monitor.cpus, monitor.soc)]
    assert kinds == ["EmptyGPUs", "EmptyCPUs", "EmptySoC"]
    assert (monitor.gpu_indices, monitor.cpu_indices, monitor.soc_is_present) == ([], [], False)
    assert monitor.log_file is None and monitor.power_monitor is None
    with raises(ValueError, "No GPUs available."):
        ZeusMonitor([0])
    with raises(RuntimeError, "no RAPL counters"):
        ZeusMonitor(cpu_indices=[0])


@in_child("datacenter:mig=2")
def test_gpus_never_go_unmeasured_in_silence():
    from zeus.device.gpu import ZeusGPUInitError, get_gpus
    from zeus.monitor import ZeusMonitor

    os.environ["CUDA_VISIBLE_DEVICES"] = "GPU-0000"
    with caught_warnings() as caught:
        assert ZeusMonitor().gpu_indices == []
    assert "GPU-0000" in str(caught[0].message) and caught[0].filename == __file__

    os.environ["CUDA_VISIBLE_DEVICES"] = steady_sim(300).uuid(0, mig_slice=1)
    with caught_warnings() as caught:
        assert has_powers(window(ZeusMonitor(), 0.3), {0: 300})
    assert "MIG" in str(caught[0].message)
    with raises(ZeusGPUInitError, "MIG"):
        get_gpus()


@in_child("estimate-only,jetson,datacenter")
def test_a_guess_is_not_given_as_a_measurement():
    from zeus.device.gpu import ZeusGPUNotSupportedError
    from zeus.monitor import PowerMonitor, ZeusMonitor

    with caught_warnings() as caught:
        assert list(window(ZeusMonitor(), 0.2).gpu_energy) == [2]
    said = " ".join(str(warning.message) for warning in caught)
    assert "GPU 0 has no power sensor" in said and "neither power nor energy" in said
    for kind in (ZeusMonitor, PowerMonitor):
        for index in (0, 1):
            with caught_warnings(), raises(ZeusGPUNotSupportedError):
                kind([index])


@in_child(None)
def test_packages_and_dram_across_a_wrap():
    from zeus.monitor import ZeusMonitor

    with two_packages() as tree:
        monitor = ZeusMonitor()
        result = window(monitor, action=lambda: tree.draw(0.1))
        assert monitor.cpu_indices == [0, 1] and result.total_energy == 0
        assert {i: round(j, 3) for i, j in result.cpu_energy.items()} == {0: 10, 1: 5}
        assert {i: round(j, 3) for i, j in result.dram_energy.items()} == {1: 2}

        result = window(ZeusMonitor(cpu_indices=[0]), action=lambda: tree.draw(0.1))
        assert list(result.cpu_energy) == [0] and result.dram_energy is None
        assert window(ZeusMonitor(cpu_indices=[])).cpu_energy is None
        assert dataclasses.astuple(window(monitor, cancel=True))[2:4] == ({0: 0.0, 1: 0.0}, None)
        with raises(IndexError):
            ZeusMonitor(cpu_indices=[2])


@in_child(None)
def test_packages_without_permission():
    from zeus.monitor import ZeusMonitor

    ZeusMonitor()  # Another user may not be able to import what this needs.
    with two_packages() as tree, unprivileged(tree):
        assert window(ZeusMonitor()).cpu_energy is None
        assert window(ZeusMonitor(cpu_indices=[])).cpu_energy is None
        with raises(RuntimeError, "only root may read"):
            ZeusMonitor(cpu_indices=[0])


@in_child("pascal,datacenter")
def test_a_gpu_without_a_counter_is_measured_at_constant_power():
    from zeus.monitor import ZeusMonitor

    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    steady_sim(150, 400)
    monitor = ZeusMonitor()
    assert has_powers(window(monitor, 0.5), {0: 150, 1: 400})
    assert monitor.power_monitor.gpu_indices == [0]


@in_child()
def test_windows_nest_overlap_restart_and_reset():
    from zeus.monitor import ZeusMonitor

    steady_sim(300)
    fake_torch()
    monitor = ZeusMonitor()
    assert monitor.begin_window("a") is None
    time.sleep(0.2)
    monitor.begin_window("b", restart=True)
    with raises(ValueError, "Measurement window 'a' already exists"):
        monitor.begin_window("a")
    assert list(monitor.measurement_states) == ["a", "b"]
    time.sleep(0.2)
    a = monitor.end_window("a")
    assert a.time >= 0.4 and has_powers(a, {0: 300}) and a.total_energy == a.gpu_energy[0]
    with raises(ValueError, "Measurement window 'a' does not exist"):
        monitor.end_window("a")

    restarted_s = time.monotonic()
    monitor.begin_window("b", restart=True)
    time.sleep(0.2)
    assert monitor.end_window("b").time <= time.monotonic() - restarted_s
    monitor.begin_window("a")
    monitor.reset_windows()
    assert monitor.measurement_states == {}


@in_child(None)
def test_measurement_is_a_plain_dataclass():
    from zeus.monitor import Measurement

    result = Measurement(1.0, {0: 2.0, 1: 3.0}, {0: 100.0})
    assert result.total_energy == 5
    assert repr(result) == (
        "Measurement(time=1.0, gpu_energy={0: 2.0, 1: 3.0}, cpu_energy={0: 100.0}, "
        "dram_energy=None, soc_energy=None)"
    )


@in_child()
def test_a_window_after_a_pause_is_fresh_and_makes_no_driver_call():
    from zeus.monitor import ZeusMonitor

    sim = steady_sim(100)
    monitor = ZeusMonitor()
    time.sleep(1.1)
    behind_s = []
    for _ in range(15):
        time.sleep(0.037)
        behind_s.append(time.monotonic() - monitor._meter._run.reached_ns(0) / 1e9)
    assert sorted(behind_s)[7] < 0.1

    sim.fault(0, "hang")  # The sampler can then begin one more call at most.
    counter_reads = sim.calls(0, "counter")
    with caught_warnings():
        for _ in range(200):
            window(monitor)
    assert sim.calls(0, "counter") <= counter_reads + 1


@in_child()
def test_a_window_that_no_reading_has_reached_is_estimated():
    from zeus.monitor import ZeusMonitor

    steady_sim(300)
    with caught_warnings() as caught:
        assert has_powers(unreached_window(ZeusMonitor()), {0: 300})
    warning = caught[-1]
    assert warning.category is UserWarning and str(warning.message).startswith(ZERO)
    assert "approx_instant_energy" in str(warning.message)

    monitor = ZeusMonitor(approx_instant_energy=True)
    with caught_warnings() as caught:
        results = [window(monitor, 0.002) for _ in range(21)]
    powers_w = sorted(result.gpu_energy[0] / result.time for result in results)
    assert not caught and powers_w[0] > 0 and close_to(powers_w[10], 300, 0.1)


@in_child("datacenter:instant=0")
def test_the_approximation_needs_instant_power_and_an_error_keeps_the_window():
    from zeus.device.gpu import ZeusGPUNotSupportedError
    from zeus.monitor import ZeusMonitor

    steady_sim(300)
    monitor = ZeusMonitor(approx_instant_energy=True)
    with raises(ZeusGPUNotSupportedError):
        window(monitor, 0.3)
    monitor.approx_instant_energy = False
    assert has_powers(monitor.end_window("w", sync_execution=False), {0: 300})


@in_child("datacenter*2")
def test_cancel_waits_but_neither_logs_nor_warns():
    from zeus.monitor import Measurement, ZeusMonitor

    waits = fake_torch()
    monitor = ZeusMonitor(log_file="log.csv")
    monitor.begin_window("w", sync_execution=False)
    with caught_warnings() as caught:
        assert monitor.end_window("w", cancel=True) == Measurement(0.0, {0: 0.0, 1: 0.0})
    assert waits == [0, 1] and not caught and not monitor.measurement_states
    assert Path("log.csv").read_text().count("\n") == 1


@in_child("datacenter*2")
def test_a_lost_gpu_raises_but_a_hung_one_only_warns():
    from zeus.device.gpu import ZeusGPULostError
    from zeus.monitor import ZeusMonitor

    sim = steady_sim(300, 300)
    hung, lost = ZeusMonitor([0]), ZeusMonitor([1])
    sim.fault(0, "hang")
    sim.fault(1, "lost")
    with caught_warnings() as caught:
        assert eventually(lambda: hung._meter.summary(wait=False).complete is False)
        assert math.isnan(window(hung, 0.1).gpu_energy[0])
        assert str(caught[-1].message).startswith(ZERO)
        with raises(ZeusGPULostError):
            window(lost, 0.3)
    sim.fault(0, "none")


@in_child("datacenter*3")
def test_torch_is_waited_for_outside_the_start_and_inside_the_end():
    from zeus.monitor import ZeusMonitor

    monitor = ZeusMonitor([2, 0])
    assert "torch" not in sys.modules
    times_s = []
    waits = fake_torch(wait=lambda: (time.sleep(0.05), times_s.append(time.monotonic())))
    monitor.begin_window("w")
    duration_s = monitor.end_window("w").time
    assert waits == [2, 0, 2, 0] and 0.1 <= duration_s <= time.monotonic() - times_s[1]

    window(monitor, 0.1)
    without_gpus = ZeusMonitor([])
    without_gpus.begin_window("w")
    without_gpus.end_window("w")
    assert len(waits) == 4


@in_child("datacenter*2")
def test_jax_and_cupy_are_waited_for():
    from zeus.monitor import ZeusMonitor

    waits = []

    class Array(str):
        def __add__(self, other):
            return f"{self}+{other}"

    sys.modules["jax"] = SimpleNamespace(
        devices=lambda kind: [f"{kind}0", f"{kind}1"],
        device_put=lambda value, device: Array(device),
        block_until_ready=waits.extend,
    )
    cuda = SimpleNamespace(Device=lambda i: SimpleNamespace(synchronize=lambda: waits.append(i)))
    sys.modules["cupy"] = SimpleNamespace(cuda=cuda)
    for name in ("jax", "cupy"):
        ZeusMonitor([1], sync_execution_with=name).begin_window("w")
    assert waits == ["gpu1+0", "cpu0+0", 1]


@in_child()
def test_missing_frameworks():
    from zeus.monitor import ZeusMonitor

    no_frameworks()
    for name, message in [
        ("torch", "Failed to import Pytorch"),
        ("jax", "Failed to import JAX"),
        ("cupy", "Failed to import CuPy"),
        ("mlx", "No framework is available."),
    ]:
        with raises(RuntimeError, message):
            ZeusMonitor(sync_execution_with=name).begin_window("w")
    fake_torch(has_cuda=False)
    with raises(RuntimeError, "without CUDA"):
        ZeusMonitor().begin_window("w")


@in_child()
def test_threads_share_a_monitor_and_dropping_it_ends_the_sampling():
    from zeus.monitor import ZeusMonitor

    monitor = ZeusMonitor(approx_instant_energy=True, log_file="log.csv")

    def work(monitor, key):
        for _ in range(200):
            monitor.begin_window(key, False)
            monitor.end_window(key, False)

    threads = [threading.Thread(target=work, args=(monitor, key)) for key in "abcd"]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    monitor.begin_window("left open", False)
    del monitor
    assert eventually(lambda: gc.collect() >= 0 and thread_count() == 0)
    assert sorted(row[1] for row in read_log("log.csv")[1:]) == sorted("abcd" * 200)


@in_child()
def test_a_forked_child_can_use_its_parents_monitor():
    from zeus.monitor import ZeusMonitor

    Sim.attach().set_power(300)
    monitor = ZeusMonitor()
    time.sleep(0.2)
    if (pid := os.fork()) == 0:
        os._exit(0 if has_powers(window(monitor, 0.3), {0: 300}) else 1)
    assert has_powers(window(monitor, 0.3), {0: 300}) and os.waitpid(pid, 0)[1] == 0


def test_monitors_made_while_a_spawned_child_imports_warn(env, simulate, tmp_path):
    simulate()
    (tmp_path / "main.py").write_text(
        "import multiprocessing\n"
        "from zeus.monitor import PowerMonitor, TemperatureMonitor, ZeusMonitor\n"
        "ZeusMonitor(), PowerMonitor(), TemperatureMonitor()\n"
        "def work(): ZeusMonitor()\n"
        "if __name__ == '__main__':\n"
        "    multiprocessing.get_context('spawn').Process(target=work).start()\n"
    )
    code = "import subprocess, sys; subprocess.run([sys.executable, 'main.py'], check=True)"
    done = python(code, env=env, cwd=tmp_path)
    warned = [line.split()[2] for line in done.stderr.splitlines() if "module import in a" in line]
    assert warned == ["ZeusMonitor", "PowerMonitor", "TemperatureMonitor"], done.stderr
