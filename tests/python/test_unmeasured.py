"""What was not measured is never given as zero, nor averaged as if it were."""

import math
import time

import pytest
from sdk_child import caught_warnings, in_child


@in_child("datacenter:idle_w=300")
def test_spans_outside_the_run_have_no_energy_and_those_across_its_start_are_incomplete():
    import joules

    before_s = time.monotonic() - 10
    with joules.Meter() as meter:
        time.sleep(0.3)
        outside = meter.begin("outside", at=before_s).end(at=before_s + 1).result()
        across = meter.begin("across", at=before_s).end().result()
        assert not meter.energy(before_s, time.monotonic()).complete
        now_s = time.monotonic()
        with pytest.raises(ValueError, match="ends before it begins"):
            meter.begin("reversed", at=now_s - 0.1).end(at=now_s - 0.2)
        with pytest.raises(ValueError, match="ends before it begins"):
            meter.begin("reversed").end(at=now_s - 0.2)
    assert (outside.energy_j, outside.complete) == (None, False)
    assert (across.avg_power_w, across.complete) == (pytest.approx(300, rel=0.05), False)
    phases = meter.phases()
    assert {name: phase.complete for name, phase in phases.items()} == {
        "across": False,
        "outside": False,
    }
    assert phases["outside"].energy_j is None
    assert not meter.energy(now_s, time.monotonic()).complete


@in_child("datacenter")
def test_a_closed_meter_cannot_be_entered_again():
    import joules

    with joules.Meter() as meter:
        pass
    with pytest.raises(joules.JoulesError, match="make a new Meter"), meter:
        pass


@in_child("datacenter:idle_w=500")
def test_a_busy_gpu_is_no_idle_baseline():
    import joules

    with pytest.warns(joules.JoulesWarning) as caught:
        profile = joules.profile.measure(
            lambda: time.sleep(0.01), duration_s=0.2, warmup_s=0, cooldown_s=0, trials=2, idle_s=0.2
        )
    assert any("GPU 0 was busy" in str(warning.message) for warning in caught)
    assert profile.idle_power_w is profile.above_idle_per_iteration_j is None


@in_child("datacenter:idle_w=300")
def test_zeus_gives_no_zero_for_what_it_did_not_see():
    from zeus.monitor import PowerMonitor, ZeusMonitor

    power, monitor = PowerMonitor(), ZeusMonitor()
    time.sleep(0.3)
    now_s = time.time()
    for span in (now_s - 100, now_s - 90), (now_s - 0.1, now_s - 0.2), (now_s + 50, now_s + 60):
        with caught_warnings() as caught:
            assert math.isnan(power.get_energy(*span)[0])
        assert len(caught) == 1
    assert power.get_energy(now_s - 0.008, now_s)[0] == pytest.approx(2.4, rel=0.05)
    with caught_warnings():
        for _ in range(30):
            monitor.begin_window("brief", sync_execution=False)
            time.sleep(0.008)
            result = monitor.end_window("brief", sync_execution=False)
            assert result.total_energy == pytest.approx(300 * result.time, rel=0.05)
