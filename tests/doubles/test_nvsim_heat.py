"""The simulated driver's heat, power limits and other controls, through NVIDIA's own bindings."""

import pynvml as nvml
import pytest
from nvml.rig import MS, Rig, instant_w, status


@pytest.fixture
def rig(tmp_path, monkeypatch):
    rig = Rig(tmp_path, monkeypatch)
    yield rig
    rig.library.nvsim_use_clock(None, None, None)


def stepped(levels, limit_w):
    """The README's model by Euler's method: the energy and the final temperature."""
    excess_c = energy_j = 0
    for load_w, duration_s in levels:
        for _ in range(duration_s * 1000):
            power_w = min(limit_w, load_w * (1 + 0.004 * excess_c))
            energy_j += power_w / 1000
            excess_c += (0.06 * (power_w - 70) - excess_c) / 10 / 1000
    return energy_j, 32 + excess_c


@pytest.mark.parametrize("limit_w", [700, 640, 500, 300])
def test_truth_agrees_with_a_stepped_model(rig, limit_w):
    gpu = rig.start("ideal:heat=1:root=1")
    nvml.nvmlDeviceSetPowerManagementLimit(gpu, limit_w * 1000)
    levels = [(600, 30), (450, 20), (70, 5), (285, 30), (650, 3)]
    start_ns = rig.now_ns
    for load_w, duration_s in levels:
        rig.hold(load_w, duration_s * 1000)
    energy_j, temperature_c = stepped(levels, limit_w)
    assert rig.sim.true_energy_j(start_ns, rig.now_ns) == pytest.approx(energy_j, rel=1e-5)
    assert rig.sim.temperature_c() == pytest.approx(temperature_c, abs=0.01)
    assert nvml.nvmlDeviceGetTemperatureV(gpu, 0) == round(temperature_c)


def test_a_hot_board_leaks_and_cools_slowly(rig):
    gpu = rig.start("ideal:heat=1")
    rig.hold(600, 200_000)
    assert (round(instant_w(gpu)), nvml.nvmlDeviceGetTemperatureV(gpu, 0)) == (689, 69)
    rig.hold(70, 1000)
    assert 78 < instant_w(gpu) < 81
    assert nvml.nvmlDeviceGetUtilizationRates(gpu).gpu == 0
    assert nvml.nvmlDeviceGetTemperatureV(gpu, 0) == 66
    rig.wait(100_000)
    assert (round(instant_w(gpu)), nvml.nvmlDeviceGetTemperatureV(gpu, 0)) == (70, 32)


def test_a_limit_caps_a_running_load_and_slows_it(rig):
    gpu = rig.start("ideal:root=1")
    rig.hold(700, 500)
    assert (rig.sim.speed(), rig.sim.limit_w()) == (1, 700)
    nvml.nvmlDeviceSetPowerManagementLimit(gpu, 280_000)
    rig.wait(1000)
    speed = pytest.approx(1 / (1 + 0.2 * 0.6 + 8 * 0.6**4))
    assert (instant_w(gpu), rig.sim.speed(), rig.sim.limit_w()) == (280, speed, 280)
    assert rig.sim.true_energy_j(rig.now_ns - 1500 * MS, rig.now_ns) == pytest.approx(630)
    assert nvml.nvmlDeviceGetCurrentClocksEventReasons(gpu) == 0x4
    rig.hold(250, 500)
    assert (instant_w(gpu), rig.sim.speed()) == (250, 1)


def test_a_measured_curve_gives_the_range_the_power_and_the_speed(rig):
    gpu = rig.start("ideal:root=1:curve=100/30/110+200/12/180+300/10/240")
    assert nvml.nvmlDeviceGetPowerManagementLimitConstraints(gpu) == [100_000, 300_000]
    rig.hold(240, 500)
    for limit_w, power_w, time in [(300, 240, 1), (250, 210, 1.1), (100, 110, 3)]:
        nvml.nvmlDeviceSetPowerManagementLimit(gpu, limit_w * 1000)
        rig.wait(500)
        assert (instant_w(gpu), rig.sim.speed()) == pytest.approx((power_w, 1 / time))
    rig.hold(70, 500)
    assert instant_w(gpu) == 70
    for curve in ("100/1", "200/1/90+100/1/90", "100/1/90x"):
        with pytest.raises(ValueError, match="a curve is"):
            rig.start(f"ideal:curve={curve}")


def test_supported_clocks_are_listed_highest_first(rig):
    gpu = rig.start("ideal")
    assert nvml.nvmlDeviceGetSupportedMemoryClocks(gpu) == [2619, 1593]
    assert nvml.nvmlDeviceGetSupportedGraphicsClocks(gpu, 2619) == list(range(1980, 344, -15))
    assert nvml.nvmlDeviceGetSupportedGraphicsClocks(gpu, 1593)[0] == 1755
    assert status(nvml.nvmlDeviceGetSupportedGraphicsClocks, gpu, 1000) == 6
    assert status(nvml.nvmlDeviceGetSupportedMemoryClocks, rig.start("jetson")) == 3


def test_only_root_sets_persistence_mode(rig):
    assert status(nvml.nvmlDeviceSetPersistenceMode, rig.start("ideal"), 1) == 4
    gpu = rig.start("ideal:root=1")
    assert nvml.nvmlDeviceGetPersistenceMode(gpu) == 0
    nvml.nvmlDeviceSetPersistenceMode(gpu, 1)
    assert nvml.nvmlDeviceGetPersistenceMode(gpu) == 1
