"""The drop-in's PowerMonitor and TemperatureMonitor."""

import gc
import logging
import math
import os
import threading
import time
from unittest import TestCase

from sdk_child import close_to, eventually, in_child, raises, steady_sim, thread_count

DOMAINS = ["device_instant", "device_average", "memory_average"]


def reaches(monitor, powers_w, domain="device_instant"):
    def there():
        now_w = monitor.get_power(power_domain=domain) or {}
        return list(now_w) == list(powers_w) and all(close_to(now_w[i], powers_w[i]) for i in now_w)

    return eventually(there)


@in_child("datacenter*2,geforce")
def test_constructor_errors_concern_only_the_monitored_gpus():
    from zeus.device import get_gpus
    from zeus.device.gpu import ZeusGPUHeterogeneousError
    from zeus.monitor import PowerMonitor, TemperatureMonitor

    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    get_gpus()
    for kind in (PowerMonitor, TemperatureMonitor):
        with raises(ZeusGPUHeterogeneousError, "4090"):
            kind()
        with raises(ValueError, "non-empty"):
            kind([])
        with raises(ValueError, "update_period"):
            kind([0], -1)
        assert kind([0, 1]).gpu_indices == [0, 1]
    for domains, text in [([], "non-empty"), (["x"], "'x'"), (["memory_average"], "not supported")]:
        with raises(ValueError, text):
            PowerMonitor([2], power_domains=domains)
    assert [domain.value for domain in PowerMonitor([0]).measurement_domains] == DOMAINS
    assert [domain.value for domain in PowerMonitor([2]).measurement_domains] == DOMAINS[:2]


@in_child(None)
def test_no_gpu():
    from zeus.device.gpu import ZeusGPUInitError
    from zeus.monitor import PowerMonitor, TemperatureMonitor

    for kind in (PowerMonitor, TemperatureMonitor):
        with raises(ZeusGPUInitError):
            kind()


@in_child("ideal:counter=0*2")
def test_timelines_and_single_readings():
    from zeus.monitor import PowerMonitor
    from zeus.monitor.power import PowerDomain

    sim = steady_sim(100, 200)
    monitor = PowerMonitor(update_period=0.1)
    assert reaches(monitor, {0: 100, 1: 200})
    time.sleep(0.4)
    changed = time.time()
    sim.set_power(500)
    assert reaches(monitor, {0: 500, 1: 500}) and reaches(monitor, {0: 500, 1: 500}, DOMAINS[1])
    monitor.stop()
    monitor.stop()

    timelines = monitor.get_power_timeline(PowerDomain.DEVICE_INSTANT)
    (first, first_w), (second, second_w), *_ = timeline = timelines[0]
    # Repeats are left out, and the GPUs share their rounds.
    assert first_w == 100 and second > changed - 0.03 and timelines[1][0] == (first, 200)
    assert all(abs((t - first) / 0.1 - round((t - first) / 0.1)) < 1e-3 for t, _ in timeline)
    assert timeline == sorted(timeline)
    assert monitor.get_power_timeline(DOMAINS[0], 0, first, second) == {0: timeline[:2]}
    assert monitor.get_power_timeline(DOMAINS[0], 0, first + 0.01) == {0: timeline[1:]}
    assert monitor.get_power_timeline(DOMAINS[0], 7) == {}
    assert monitor.get_power(0)[0] == 100 and monitor.get_power(second - 0.01)[0] == second_w

    everything = monitor.get_all_power_timelines(gpu_index=1)
    assert list(everything) == DOMAINS and everything[DOMAINS[0]] == {1: timelines[1]}
    assert 0 < everything["memory_average"][1][0][1] < 200
    # The average rises over a second.
    assert sum(110 < watts < 490 for _, watts in monitor.get_power_timeline(DOMAINS[1])[0]) > 5

    sim.set_power(100)
    time.sleep(0.2)
    assert monitor.get_power_timeline(DOMAINS[0]) == timelines


@in_child(None)
def test_the_nearest_sample_is_the_earlier_on_a_tie_and_none_until_each_gpu_has_one():
    from zeus.monitor._series import Series

    series = Series([0, 1], None)
    for timestamp, value in [(1, 10), (2, 10), (2.5, 0), (3, 30)]:
        series.add(0, timestamp, value)
    assert series.nearest(None) is None
    series.add(1, 1, 5)
    assert [series.nearest(at)[0] for at in (0, 2, 2.01, 3, 9, None)] == [10, 10, 30, 30, 30, 30]


@in_child()
def test_energy_at_constant_power_keeps_its_edges_and_is_not_extrapolated():
    from zeus.monitor import PowerMonitor

    steady_sim(300)
    time.sleep(1)  # The power of memory is a mean over that long.
    before = time.time()
    monitor = PowerMonitor(update_period=1)
    assert eventually(lambda: monitor.get_power(power_domain="memory_average"))
    start = time.time()
    time.sleep(0.6)
    now = time.time()
    assert close_to(monitor.get_energy(now - 0.05, now, "memory_average")[0], 0.05 * 36)
    monitor.stop()
    after = time.time()
    assert math.isnan(monitor.get_energy(after, after + 1, "memory_average")[0])
    lasted_s = time.time() - before
    for domain in (None, *DOMAINS[:2]):
        assert close_to(monitor.get_energy(start + 0.1, start + 0.43, domain)[0], 99)
    memory_w = monitor.get_power(power_domain="memory_average")[0]
    memory_j = monitor.get_energy(start + 0.1, start + 0.3, "memory_average")[0]
    assert close_to(memory_j, 0.2 * memory_w)
    memory_j = monitor.get_energy(start + 0.4, start + 0.6, "memory_average")[0]
    assert close_to(memory_j, 0.2 * memory_w), "up to the stop"
    assert 0.6 * 300 <= monitor.get_energy(0, float("inf"))[0] <= lasted_s * 300
    for span in [(0, 1), (start + 900, start + 999), (start + 0.3, start + 0.1)]:
        assert math.isnan(monitor.get_energy(*span)[0])


@in_child()
def test_unmonitored_domains():
    from zeus.monitor import PowerMonitor

    monitor = PowerMonitor(power_domains=["memory_average"])
    for call in (
        monitor.get_power,
        lambda: monitor.get_power_timeline("device_instant"),
        lambda: monitor.get_energy(0, 1, "device_instant"),
    ):
        with raises(ValueError, "device_instant is not being monitored"):
            call()
    with raises(ValueError, "Neither"):
        monitor.get_energy(0, 1)
    assert math.isnan(PowerMonitor(power_domains=["device_average"]).get_energy(0, 1)[0])


@in_child()
def test_update_period_and_the_limit_on_samples():
    from zeus.monitor import PowerMonitor

    sim = steady_sim(100)
    assert PowerMonitor().update_period == 0.05
    with TestCase().assertLogs("zeus.monitor.power", logging.WARNING):
        monitor = PowerMonitor(update_period=0.01, max_samples_per_gpu=2)
    for power_w in (200, 300, 400):
        sim.set_power(power_w)
        assert reaches(monitor, {0: power_w})
    timeline = monitor.get_power_timeline("device_instant")[0]
    assert len(timeline) == 2 and timeline[0][1] > 290
    del monitor
    assert thread_count() == 0


@in_child("datacenter:call_ms=0.5")
def test_the_period_is_inferred_from_changes():
    from nvsim import Sim
    from zeus.monitor.power import infer_counter_update_period

    sim, done = Sim.attach(), threading.Event()

    def vary():
        while not done.wait(0.005):
            sim.set_power(100 + time.monotonic() % 5 * 100)

    threading.Thread(target=vary).start()
    period_s = infer_counter_update_period([0])
    done.set()
    assert 0 < period_s < 0.06 and period_s != 0.05


@in_child("datacenter*2")
def test_temperatures():
    from zeus.monitor import TemperatureMonitor

    sim = steady_sim(70, 70)
    monitor = TemperatureMonitor(update_period=0.05, max_samples_per_gpu=50)
    cool = monitor.get_temperature()
    assert list(cool) == [0, 1] and type(cool[0]) is int
    sim.set_power(700, 1)
    assert eventually(lambda: monitor.get_temperature()[1] > cool[1])
    monitor.stop()
    timelines = monitor.get_temperature_timeline()
    assert timelines[0] == [(timelines[1][0][0], cool[0])] and monitor.get_temperature(0) == cool
    later = monitor.get_temperature_timeline(1, start_time=timelines[1][1][0])
    assert later == {1: timelines[1][1:]} and threading.active_count() == 1

    TemperatureMonitor()
    assert eventually(lambda: gc.collect() >= 0 and threading.active_count() == 1)
