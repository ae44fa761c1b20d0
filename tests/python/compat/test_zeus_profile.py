"""The drop-in's zeus.profile."""

import csv
import logging
import math
import statistics
import sys
import time
from itertools import groupby
from types import SimpleNamespace
from unittest import TestCase

from sdk_child import close_to, in_child, raises, steady_sim
from zeus_support import fake_torch, no_frameworks, two_packages

WINDOW = "__zeus_profile_run_trial"


def recorder(monitor):
    """A target of 10 ms, and a function that counts its calls in and out of windows."""
    calls = []

    def target():
        calls.append(WINDOW in monitor.measurement_states)
        time.sleep(0.01)

    def runs():
        found = [(inside, len(list(group))) for inside, group in groupby(calls)]
        calls.clear()
        return found

    return target, runs


@in_child("datacenter*2")
def test_measure():
    from zeus.monitor import ZeusMonitor
    from zeus.profile import measure

    steady_sim(100, 300)
    waits = fake_torch()
    monitor = ZeusMonitor([1], log_file="log.csv")
    target, runs = recorder(monitor)
    with TestCase().assertLogs("zeus.profile", logging.INFO):
        trial = measure(target, monitor, 0.3, 0.1, 2, num_calibration_iterations=5)
    assert runs() == [(False, 2 + 5 + 2), (True, trial.iterations)] and trial.iterations <= 30
    assert close_to(trial.total_energy, 300 * trial.total_time) and set(waits) == {1}
    assert close_to(trial.energy_per_iter * trial.iterations, trial.total_energy, 1e-9)
    assert close_to(trial.time_per_iter * trial.iterations, trial.total_time, 1e-9)
    assert trial.temperature_before == trial.temperature_after
    assert trial.temperature_after == monitor.gpus.get_gpu_temperature(1)
    with open("log.csv") as log:
        assert [row["window_name"] for row in csv.DictReader(log)] == [WINDOW]

    measure(target, monitor, 0, 0, 7, 1, warmup_settle_duration=0)
    assert runs() == [(False, 7 + 1 + 1), (True, 1)]
    with raises(ValueError, "warmup_settle_duration"):
        measure(target, monitor, 1, 0, warmup_settle_duration=-1)


@in_child()
def test_sweeps_need_no_framework():
    from zeus.monitor import ZeusMonitor
    from zeus.profile import profile_cooldown_duration, profile_measurement_duration

    no_frameworks()
    steady_sim(200)
    monitor = ZeusMonitor()
    target, runs = recorder(monitor)
    report = profile_measurement_duration(
        target, monitor, [0.095, 0.045], 0, 2, 1, 1e9, 3, iteration_duration=0.01
    )
    assert runs() == [(True, 10), *[(False, 3), (True, 10)] * 2, *[(False, 3), (True, 5)] * 2]
    assert report.sweep_param == ("measurement_duration", [0.095, 0.045])
    assert report.fixed_param == ("cooldown_duration", 0)
    entry = report.entries[1]
    assert (entry.measurement_duration, entry.cooldown_duration, entry.is_valid) == (0.045, 0, True)
    for figure, summary, field in [
        (entry.energy_mean, statistics.mean, "energy_per_iter"),
        (entry.energy_std, statistics.stdev, "energy_per_iter"),
        (entry.avg_total_time, statistics.mean, "total_time"),
        (entry.avg_total_energy, statistics.mean, "total_energy"),
        (entry.avg_temperature_after, statistics.mean, "temperature_after"),
    ]:
        assert close_to(figure, summary(getattr(trial, field) for trial in entry.trials), 1e-6)

    began_s = time.monotonic()
    report = profile_cooldown_duration(target, monitor, [0.4], 0.05, 1, 0, 0.0, 0, 1)
    [entry] = report.entries
    assert time.monotonic() - began_s > 0.45 and report.fixed_param[1] == 0.05
    assert (entry.cooldown_duration, entry.energy_std, entry.is_valid) == (0.4, 0.0, False)


@in_child()
def test_profile_parameters_calibrates_once_and_fixes_the_other_at_its_longest():
    from zeus.monitor import ZeusMonitor
    from zeus.profile import profile_parameters

    no_frameworks()
    monitor = ZeusMonitor()
    target, runs = recorder(monitor)
    first, second = profile_parameters(target, monitor, [0.06, 0.03], [0, 0.02], 1, 1, 0.01, 1, 4)
    assert [count for inside, count in runs() if not inside] == [1 + 4, 1, 1, 1, 1]
    assert first.fixed_param == ("cooldown_duration", 0.02)
    assert second.fixed_param == ("measurement_duration", 0.06)
    durations = [
        (e.measurement_duration, e.cooldown_duration) for e in first.entries + second.entries
    ]
    assert durations == [(0.06, 0.02), (0.03, 0.02), (0.06, 0), (0.06, 0.02)]


@in_child(None)
def test_the_text_of_a_report_and_the_default_range():
    from zeus.profile import SweepReport, SweepResult, _search_range

    assert _search_range(None) == _search_range([]) == [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    entries = [SweepResult(s, 2, [], 1.5, 0.25, 40, 50.26, 0, 0, s > 5) for s in (1, 10)]
    figures = "mean=1.5000 J  std=0.2500 J  temp_before=40.0 °C  temp_after=50.3 °C"
    report = SweepReport(("measurement_duration", [1, 10]), ("cooldown_duration", 2), entries)
    assert str(report).split("\n") == [
        "Sweep measurement_duration (fixed cooldown_duration=2.0 s):",
        f"  measurement_duration=1.0 s   {figures}  [INVALID]",
        f"  measurement_duration=10.0 s  {figures}  [VALID]",
    ]
    assert str(entries[1]) == f"measurement=10.0 s  cooldown=2.0 s  {figures}  [VALID]"


@in_child(None)
def test_without_a_gpu_the_energy_is_the_cpus_and_drams():
    from zeus.monitor import ZeusMonitor
    from zeus.profile import measure

    no_frameworks()
    assert math.isnan(measure(time.time, ZeusMonitor(), 0.01, 0).total_energy)
    with two_packages() as tree, tree.running():
        trial = measure(lambda: time.sleep(0.1), ZeusMonitor(), 0.8, 0, 0, 1)
    assert close_to(trial.total_energy / trial.total_time, 170, 0.25)
    assert math.isnan(trial.temperature_before)


@in_child()
def test_a_target_that_fails_leaves_no_window_open_and_several_jax_devices_are_refused():
    from zeus.monitor import ZeusMonitor
    from zeus.profile import measure

    no_frameworks()
    monitor = ZeusMonitor()
    with raises(ZeroDivisionError):
        measure(lambda: 1 / (not monitor.measurement_states), monitor, 0.01, 0)
    assert not monitor.measurement_states
    sys.modules["jax"] = SimpleNamespace(device_count=lambda: 2)
    with raises(NotImplementedError, "JAX"):
        measure(time.time, monitor, 1, 0)
