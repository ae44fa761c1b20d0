"""The simulated driver has the real sensors' flaws, as seen through NVIDIA's own bindings."""

import re
import statistics
from concurrent.futures import ThreadPoolExecutor, wait

import nvsim
import pynvml as nvml
import pytest
from nvml.rig import (
    AVERAGE,
    INSTANT,
    MS,
    Rig,
    buffer,
    counter_j,
    field,
    gaps,
    instant_w,
    status,
    usage_w,
)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    rig = Rig(tmp_path, monkeypatch)
    yield rig
    rig.library.nvsim_use_clock(None, None, None)


@pytest.mark.parametrize(
    ("board", "sources"),
    [
        ("ideal", "usage instant average counter buffer"),
        ("datacenter", "usage instant average counter buffer"),
        ("dozing", "usage instant average counter buffer"),
        ("nobuffer", "usage instant average counter"),
        ("repeating", "usage instant average counter buffer"),
        ("geforce", "usage instant average counter buffer"),
        ("pascal", "usage instant"),
        ("a100", "usage instant counter buffer"),
        ("gh200", "usage instant average counter buffer"),
        ("estimate-only", "buffer"),
        ("jetson", ""),
        ("ideal:buffer=0:counter=0:instant=0", "usage average"),
    ],
)
def test_each_board_has_its_sources(rig, board, sources):
    gpu = rig.start(board)
    reads = {"usage": usage_w, "instant": instant_w, "counter": counter_j, "buffer": buffer}
    reads["average"] = lambda gpu: field(gpu, AVERAGE)
    statuses = {name: status(read, gpu) for name, read in reads.items()}
    assert statuses == {name: 0 if name in sources.split() else 3 for name in reads}


@pytest.mark.parametrize(
    ("board", "period_ms", "window_ms", "lag_ms"),
    [
        ("ideal", 101.15, 25, 0),
        ("geforce", 100, 100, 0),
        ("pascal", 20, 10, 0),
        ("ideal:period_ms=50:window_ms=40:lag_ms=3", 50, 40, 3),
    ],
)
def test_instant_power_sees_its_window_once_a_period(rig, board, period_ms, window_ms, lag_ms):
    gpu = rig.start(board)
    updates_ms = rig.changes_ms(lambda: instant_w(gpu), 3)
    assert gaps(updates_ms) == pytest.approx([period_ms] * 2, abs=0.06)

    rig.hold(100, 2 * period_ms - lag_ms - 5)
    rig.hold(600, 5 + lag_ms)
    assert instant_w(gpu) == pytest.approx(100 + 500 * 5 / window_ms, abs=500 * 0.05 / window_ms)


@pytest.mark.parametrize(("board", "low_w", "high_w"), [("ideal", 300, 350), ("a100", 600, 600)])
def test_power_usage_averages_a_second_except_on_a100(rig, board, low_w, high_w):
    gpu = rig.start(board)
    rig.hold(100, 2000)
    rig.hold(600, 500)
    assert low_w <= usage_w(gpu) <= high_w


def test_buffer_starts_full_and_entries_are_true_means(rig):
    gpu = rig.start("ideal")
    first = buffer(gpu)
    assert [power_w for _, power_w in first] == [70] * 120
    assert status(buffer, gpu, first[-1][0]) == nvml.NVML_ERROR_NOT_FOUND

    for step in range(100):
        rig.hold(100 + step * 37 % 500, 7)
    fresh = buffer(gpu, first[-1][0])
    assert gaps([stamp_us for stamp_us, _ in first + fresh]) == [20_000] * (119 + 35)
    for stamp_us, power_w in fresh:
        end_ns = stamp_us * 1000 - rig.wall_offset_ns
        true_w = rig.sim.true_energy_j(end_ns - 20 * MS, end_ns) / 0.02
        assert power_w == pytest.approx(true_w, abs=0.05)


def test_buffer_entries_keep_their_stamps_when_the_wall_clock_steps(rig):
    gpu = rig.start("ideal")
    before = buffer(gpu)
    rig.wall_offset_ns -= 60_000 * MS
    rig.wait(200)
    after = buffer(gpu)
    assert after[:110] == before[10:]
    assert after[-1][0] == before[-1][0] + 200_000 - 60_000_000


def test_repeating_buffer_only_repeats_the_instant_reading(rig):
    gpu = rig.start("repeating:quantum_w=0", noise_w=1, free_calls=True)
    seen_w = set()
    for _ in range(260):
        rig.wait(10)
        seen_w.add(instant_w(gpu))
    buffered_w = {power_w for _, power_w in buffer(gpu)}
    assert buffered_w <= seen_w
    assert 23 <= len(buffered_w) <= 25


def test_estimating_buffer_is_wrong(rig):
    assert buffer(rig.start("estimate-only:idle_w=12"))[-1][1] == 52


def test_counter_is_the_truth_at_its_last_update(rig):
    gpu = rig.start("ideal:counter_offset_ms=40", free_calls=True)
    (power_update_ms,) = rig.changes_ms(lambda: instant_w(gpu), 1)
    (counter_update_ms,) = rig.changes_ms(lambda: counter_j(gpu), 1)
    assert counter_update_ms - power_update_ms == pytest.approx(40, abs=0.06)

    start_ns, start_j = rig.now_ns, counter_j(gpu)
    rig.hold(650, 30)  # Instant power never sees this pulse.
    assert counter_j(gpu) == start_j
    rig.hold(100, 150)
    true_j = rig.sim.true_energy_j(start_ns, start_ns + round(101.15 * MS))
    assert counter_j(gpu) - start_j == pytest.approx(true_j, abs=0.02)
    assert field(gpu, 83) == field(gpu, 191) == nvml.nvmlDeviceGetTotalEnergyConsumption(gpu)


@pytest.mark.parametrize(
    ("board", "interval_ms", "lost_share"),
    [("geforce", 1000, 0.013), ("geforce", 100, 0.13), ("geforce", 10, 0.756), ("a100", 10, 0)],
)
def test_counter_reads_lose_energy_on_geforce(rig, board, interval_ms, lost_share):
    gpu = rig.start(f"{board}:counter_period_ms=100:wander_ms=0", free_calls=True)
    rig.sim.set_power(400)
    readings_j = []
    for _ in range(12_000 // interval_ms):
        rig.wait(interval_ms)
        readings_j.append(counter_j(gpu))
    counted_j = readings_j[-1] - readings_j[-1 - 10_000 // interval_ms]
    assert counted_j == pytest.approx(4000 * (1 - lost_share), abs=0.01)


def test_calls_are_counted_and_only_the_counter_costs_time(rig):
    gpu = rig.start("ideal*2")
    start_ns = rig.now_ns
    for read in (counter_j, instant_w, usage_w, buffer, lambda gpu: field(gpu, 83)):
        read(gpu)
    assert rig.now_ns - start_ns == 8 * MS
    assert [rig.sim.calls(0, kind) for kind in ("counter", "power", "buffer")] == [2, 2, 2]
    assert rig.sim.calls(1, "all") == 0


def test_gh200_counter_covers_the_module(rig):
    gpu = rig.start("gh200:counter_period_ms=100:wander_ms=0", free_calls=True)
    rig.hold(300, 400)
    start_j = counter_j(gpu)
    rig.wait(1000)
    assert counter_j(gpu) - start_j == pytest.approx(400)
    assert (instant_w(gpu), field(gpu, INSTANT, scope=1)) == (300, 400_000)
    assert buffer(gpu, kind=nvml.NVML_MODULE_POWER_SAMPLES)[-1][1] == 400


def test_h100_has_an_average_for_memory_and_no_module(rig):
    gpu = rig.start("ideal")
    assert 0 < field(gpu, AVERAGE, scope=2) < field(gpu, AVERAGE)
    assert status(field, gpu, INSTANT, 2) == status(field, gpu, INSTANT, 1) == 3


def test_noise_jitter_and_phase_follow_the_seed(rig):
    def observe(seed, index=0):
        rig.start("pascal*2", seed=seed, noise_w=1, jitter_ms=0.5)
        gpu, start_ms = nvml.nvmlDeviceGetHandleByIndex(index), rig.now_ns / MS
        times_ms = rig.changes_ms(lambda: usage_w(gpu), 30, step_ms=0.25)
        return [time_ms - start_ms for time_ms in times_ms]

    times_ms = observe(7)
    assert times_ms == observe(7)
    assert times_ms[0] not in (observe(8)[0], observe(7, index=1)[0])
    assert 0.3 < statistics.stdev(t - 20 * n for n, t in enumerate(times_ms)) < 0.7
    entries = buffer(rig.start("ideal", noise_w=1))
    assert 0.8 < statistics.stdev(power_w for _, power_w in entries) < 1.2


def test_laptop_first_reading_is_absurd(rig):
    gpu = rig.start("geforce:first_w=752")
    assert [usage_w(gpu), usage_w(gpu)] == [752, 70]


def test_devices_are_found_by_index_uuid_and_bus_id(rig):
    rig.start("ideal*2,geforce:denied=1,nobuffer:name=Odd One:arch=8")
    assert nvml.nvmlDeviceGetCount() == 4
    assert [status(nvml.nvmlDeviceGetHandleByIndex, i) for i in range(5)] == [0, 0, 4, 0, 2]
    gpu = nvml.nvmlDeviceGetHandleByUUID(rig.sim.uuid(3))
    assert (nvml.nvmlDeviceGetName(gpu), nvml.nvmlDeviceGetArchitecture(gpu)) == ("Odd One", 8)
    assert re.fullmatch(r"GPU-\w{8}(-\w{4}){3}-\w{12}", nvml.nvmlDeviceGetUUID(gpu))
    same = nvml.nvmlDeviceGetHandleByPciBusId(nvml.nvmlDeviceGetPciInfo(gpu).busId)
    assert nvml.nvmlDeviceGetIndex(same) == 3


def test_mig_slices_have_no_energy_of_their_own(rig):
    gpu = rig.start("ideal:mig=3")
    assert nvml.nvmlDeviceGetMigMode(gpu) == [1, 1]
    slots = range(nvml.nvmlDeviceGetMaxMigDeviceCount(gpu))
    found = [status(nvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, slot) for slot in slots]
    assert found == [0, 6, 0, 6, 0, 6, 6]

    last = nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, 4)
    assert nvml.nvmlDeviceGetUUID(last) == rig.sim.uuid(0, 2)
    assert rig.sim.uuid(0, 2).startswith("MIG-")
    assert nvml.nvmlDeviceGetGpuInstanceId(last) == 3
    assert status(usage_w, last) == status(counter_j, last) == 3
    assert status(nvml.nvmlDeviceGetUtilizationRates, gpu) == 3
    assert usage_w(nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(last)) == 70


def test_telemetry_follows_the_load(rig):
    def read():
        return (
            nvml.nvmlDeviceGetUtilizationRates(gpu).gpu,
            nvml.nvmlDeviceGetTemperatureV(gpu, 0),
            nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_SM),
            nvml.nvmlDeviceGetCurrentClocksEventReasons(gpu),
            nvml.nvmlDeviceGetMemoryInfo(gpu, nvml.nvmlMemory_v2).used >> 30,
        )

    gpu = rig.start("ideal")
    assert read() == (0, 32, 345, 0x1, 0)
    rig.hold(700, 300)
    assert read() == (100, 72, 1980, 0x4, 40)
    assert nvml.nvmlDeviceGetComputeRunningProcesses(gpu) == []
    assert status(nvml.nvmlDeviceGetMemoryInfo, rig.start("jetson")) == 3


def test_only_root_sets_limits_and_clocks(rig):
    assert status(nvml.nvmlDeviceSetPowerManagementLimit, rig.start("ideal"), 300_000) == 4
    gpu = rig.start("ideal:root=1")
    assert nvml.nvmlDeviceGetPowerManagementLimitConstraints(gpu) == [200_000, 700_000]
    assert status(nvml.nvmlDeviceSetPowerManagementLimit, gpu, 100_000) == 2
    nvml.nvmlDeviceSetPowerManagementLimit(gpu, 300_000)
    assert nvml.nvmlDeviceGetEnforcedPowerLimit(gpu) == field(gpu, 190) == 300_000
    nvml.nvmlDeviceSetGpuLockedClocks(gpu, 900, 900)
    assert nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_SM) == 900


def test_lost_gpu_fails_alone_except_in_lookup_by_uuid(rig):
    gpu = rig.start("ideal*2")
    rig.sim.fault(0, "lost")
    assert [status(read, gpu) for read in (usage_w, instant_w, counter_j, buffer)] == [15] * 4
    assert usage_w(nvml.nvmlDeviceGetHandleByIndex(1)) == 70
    assert status(nvml.nvmlDeviceGetHandleByUUID, rig.sim.uuid(1)) == 15
    rig.sim.fault(0, "none")
    assert usage_w(gpu) == 70


def test_reset_restarts_the_counter(rig):
    gpu = rig.start("ideal", free_calls=True)
    assert counter_j(gpu) > 1000
    rig.sim.fault(0, "reset")
    assert counter_j(gpu) == 0
    rig.hold(100, 1000)
    assert 89.8 < counter_j(gpu) <= 100


def test_frozen_gpu_repeats_every_value(rig):
    def read():
        utilisation = nvml.nvmlDeviceGetUtilizationRates(gpu).gpu
        return instant_w(gpu), usage_w(gpu), counter_j(gpu), buffer(gpu)[-1], utilisation

    gpu = rig.start("ideal", noise_w=1)
    rig.sim.fault(0, "frozen")
    before = read()
    rig.hold(500, 3000)
    assert read() == before
    rig.sim.fault(0, "none")
    assert all(new > old for new, old in zip(read(), before))


def test_hanging_gpu_blocks_only_its_own_calls(rig):
    gpu = rig.start("ideal*2")
    rig.sim.fault(0, "hang")
    with ThreadPoolExecutor() as pool:
        try:
            blocked = pool.submit(usage_w, gpu)
            assert not wait([blocked], timeout=0.1).done
            assert usage_w(nvml.nvmlDeviceGetHandleByIndex(1)) == 70
        finally:
            rig.sim.fault(0, "none")
        assert blocked.result() == 70


def test_flaky_gpu_fails_a_third_of_its_calls(rig):
    gpu = rig.start("ideal")
    rig.sim.fault(0, "flaky")
    statuses = [status(usage_w, gpu) for _ in range(300)]
    assert set(statuses) == {0, 10, 999}
    assert 170 < statuses.count(0) < 230


def test_init_can_fail_or_hang(rig):
    nvsim.Sim("ideal", rig.path, init_error=18)
    assert status(nvml.nvmlInit) == 18
    assert status(nvml.nvmlDeviceGetCount) == 1
    nvsim.Sim("ideal", rig.path, init_error="hang")
    with ThreadPoolExecutor() as pool:
        done = wait([pool.submit(nvml.nvmlInit)], timeout=0.3).done
        nvsim.Sim("ideal", rig.path)  # Lets the call go.
    assert not done


def test_truth_is_kept_for_the_last_60000_changes(rig):
    rig.start("ideal")
    start_ns = rig.now_ns
    for _ in range(40_000):
        rig.hold(100, 1)
        rig.hold(300, 1)
    assert rig.sim.true_energy_j(rig.now_ns - 60_000 * MS, rig.now_ns) == pytest.approx(12_000)
    with pytest.raises(ValueError, match="no longer kept"):
        rig.sim.true_energy_j(start_ns, rig.now_ns)


def test_replays_polls_from_the_first_init(rig, tmp_path):
    log = tmp_path / "polls.csv"
    log.write_text("t_ms,util_pct,power_w,instant_w\n-10,0,56.12,57\n40,99,60,180.5\n")
    gpu = rig.start(f"replay:file={log}:name=NVIDIA A100:limit_w=250")
    rig.wait(39.9)
    assert (usage_w(gpu), instant_w(gpu)) == (56.12, 57)
    rig.wait(0.1)
    assert (usage_w(gpu), instant_w(gpu)) == (60, 180.5)
    assert nvml.nvmlDeviceGetUtilizationRates(gpu).gpu == 99
    assert nvml.nvmlDeviceGetArchitecture(gpu) == nvml.NVML_DEVICE_ARCH_AMPERE
    assert status(counter_j, gpu) == status(buffer, gpu) == 3


def test_replays_one_gpu_of_a_probe(rig, tmp_path):
    probe = tmp_path / "probe.csv"
    probe.write_text(
        "# gpu=0 limit_w=450 name=Another\n# gpu=1 limit_w=700 name=NVIDIA H100 80GB HBM3\n"
        "t_ms,gpu,source,value\n0,0,instant,11\n0,1,average,90\n0,1,counter,1000.5\n"
        "100,1,counter,1010.25\n-15.5,1,buffer,91\n4.5,1,buffer,92\n24.5,1,buffer,93\n"
    )
    gpu = rig.start(f"replay:file={probe}:gpu=1", free_calls=True)
    rig.sim.replay_start(rig.now_ns - 10 * MS)
    zero_us = (rig.now_ns + rig.wall_offset_ns) // 1000 - 10_000
    assert nvml.nvmlDeviceGetName(gpu) == "NVIDIA H100 80GB HBM3"
    assert nvml.nvmlDeviceGetEnforcedPowerLimit(gpu) == 700_000
    assert buffer(gpu) == [(zero_us - 15_500, 91), (zero_us + 4_500, 92)]
    assert (usage_w(gpu), counter_j(gpu), status(instant_w, gpu)) == (90, 1000.5, 3)
    rig.wait(90)
    assert counter_j(gpu) == 1010.25
