"""The traits of recorded boards in the simulated driver, through NVIDIA's own bindings."""

import itertools
import math
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import nvsim
import pynvml as nvml
import pytest
import random_boards
from nvml.rig import AVERAGE, MS, Rig, buffer, counter_j, field, gaps, instant_w, status, usage_w


@pytest.fixture
def rig(tmp_path, monkeypatch):
    rig = Rig(tmp_path, monkeypatch)
    yield rig
    rig.library.nvsim_use_clock(None, None, None)


def mean_w(rig, start_ns, end_ns):
    return rig.sim.true_energy_j(start_ns, end_ns) / (end_ns - start_ns) * 1e9


def entries_since(rig, gpu, start_ns):
    """Each entry's time in ms after `start_ns`, and its power."""
    start_us = (start_ns + rig.wall_offset_ns) // 1000
    return [((stamp_us - start_us) / 1000, power_w) for stamp_us, power_w in buffer(gpu, start_us)]


def record(rig, gpu, levels, cycles):
    """Repeats the (W, ms) levels, and drains the buffer after each cycle."""
    entries = buffer(gpu)[-1:]
    for _ in range(cycles):
        for level in levels:
            rig.hold(*level)
        if status(buffer, gpu, entries[-1][0]) == 0:
            entries += buffer(gpu, entries[-1][0])
    return entries[1:]


def test_instant_power_is_a_point_of_its_filter(rig):
    gpu = rig.start("ideal:period_ms=100:filter_ms=13:lag_ms=2")
    rig.changes_ms(lambda: instant_w(gpu), 1, step_ms=0.01)
    rig.hold(100, 285)
    rig.hold(600, 15)
    assert instant_w(gpu) == pytest.approx(600 - 500 / math.e, abs=0.2)


def test_entries_are_points_of_their_filter_with_late_stamps(rig):
    gpu = rig.start("ideal:buffer_filter_ms=30:buffer_late_ms=2.5")
    start_ns = rig.now_ns
    rig.hold(570, 200)
    times_ms, powers_w = zip(*entries_since(rig, gpu, start_ns))
    expected_w = [570 - 500 * math.exp(-max(0, time_ms - 2.5) / 30) for time_ms in times_ms]
    assert powers_w == pytest.approx(expected_w, abs=0.02)


@pytest.mark.parametrize(("rise_ms", "fall_ms"), [(0, 0), (5, 20), (13, 0)])
def test_lag_overshoot_and_filter_agree_with_a_stepped_model(rig, rise_ms, fall_ms):
    gpu = rig.start(
        f"ideal:rise_ms={rise_ms}:fall_ms={fall_ms}:overshoot_pct=6:buffer_filter_ms=13"
        ":period_ms=1:counter_cost_ms=0"
    )
    start_ns, start_j = rig.now_ns, counter_j(gpu)
    levels = [(400, 120), (450, 30), (90, 25), (300, 35), (70, 300)]
    for level in levels:
        rig.hold(*level)

    targets = [(424, 80), (400, 40), (450, 30), (90, 25), (318, 35), (70, 300)]
    step_ms, power_w, energy_j, filtered_w = 0.005, 70, 0, [70]
    for target_w, duration_ms in targets:
        for _ in range(round(duration_ms / step_ms)):
            lag_ms = rise_ms if target_w > power_w else fall_ms
            power_w += (target_w - power_w) * (step_ms / lag_ms if lag_ms else 1)
            energy_j += power_w * step_ms / 1000
            filtered_w.append(filtered_w[-1] + (power_w - filtered_w[-1]) * step_ms / 13)
    assert rig.sim.true_energy_j(start_ns, rig.now_ns) == pytest.approx(energy_j, abs=0.01)
    assert counter_j(gpu) - start_j == pytest.approx(energy_j, abs=0.01)
    times_ms, powers_w = zip(*entries_since(rig, gpu, start_ns))
    assert powers_w == pytest.approx([filtered_w[round(t / step_ms)] for t in times_ms], abs=0.2)


def test_datacenter_buffer_drifts_under_a_cycle_near_its_spacing(rig):
    gpu = rig.start("datacenter:idle_w=89:buffer_jitter_ms=0", free_calls=True)
    powers_w = [power_w for _, power_w in record(rig, gpu, [(398, 10.1), (89, 10.1)], 600)][10:]
    assert (min(powers_w), max(powers_w)) == pytest.approx((197, 319), rel=0.03)
    assert statistics.median(map(abs, gaps(powers_w))) < 2


@pytest.mark.parametrize("cycle_ms", [10, 20.2, 50, 104, 400])
def test_datacenter_counter_is_a_true_integral(rig, cycle_ms):
    gpu = rig.start("datacenter:idle_w=89", free_calls=True)
    rig.wait(200)
    start_ns, start_j = rig.now_ns, counter_j(gpu)
    for _ in range(round(5000 / cycle_ms)):
        for power_w in (398, 89):
            rig.hold(power_w, cycle_ms / 2)
            counter_j(gpu)
    assert 247 < mean_w(rig, start_ns, rig.now_ns) < 262
    rig.wait(200)
    # Each end is up to one period old, and the board idles at both.
    true_j = rig.sim.true_energy_j(start_ns, rig.now_ns)
    assert counter_j(gpu) - start_j == pytest.approx(true_j, abs=89 * 0.101)


def test_datacenter_counter_slides_past_instant_power(rig):
    gpu = rig.start("datacenter:wander_ms=0:quantum_w=0", free_calls=True)
    power_ms = rig.changes_ms(lambda: instant_w(gpu), 1)
    counter_ms = rig.changes_ms(lambda: counter_j(gpu), 3)
    assert counter_ms[0] - power_ms[0] == pytest.approx(15, abs=0.06)
    assert gaps(counter_ms) == pytest.approx([100.8] * 2, abs=0.06)


def test_datacenter_entries_go_missing_only_under_load(rig):
    gpu = rig.start("datacenter")
    assert max(gaps([stamp_us for stamp_us, _ in buffer(gpu)])) < 25_000
    stamps_ms = [stamp_us / 1000 for stamp_us, _ in record(rig, gpu, [(400, 170)], 300)]
    gaps_ms = gaps(stamps_ms)
    assert 1 - len(stamps_ms) * 20.12 / 51_000 == pytest.approx(0.1, abs=0.002)
    deciles_ms = statistics.quantiles([gap_ms for gap_ms in gaps_ms if gap_ms < 30], n=10)
    assert (deciles_ms[0], deciles_ms[-1]) == pytest.approx((18.8, 21.5), rel=0.08)
    bursts_ms = gaps([at_ms for at_ms, gap_ms in zip(stamps_ms, gaps_ms) if gap_ms > 30])
    assert 155 < min(bursts_ms) < max(bursts_ms) < 250


@pytest.mark.parametrize("share", [0.03, 0.1, 0.25])
def test_entries_after_a_gap_are_late_and_catch_up(rig, share):
    gpu = rig.start(f"ideal:buffer_missing={share}")
    origin_us = buffer(gpu)[-1][0]
    slots = [divmod(us - origin_us, 20_000) for us, _ in record(rig, gpu, [(400, 70)], 1000)]
    assert 1 - len(slots) / 3500 == pytest.approx(share, abs=0.01)
    for at in range(1, len(slots) - 3):
        if slots[at][0] - slots[at - 1][0] > 1:
            late_us = [late_us for _, late_us in slots[at : at + 4]]
            assert 9000 > late_us[0] > late_us[1] > late_us[2] > late_us[3] == 0


def test_datacenter_values_are_quantised_and_repeat_at_idle(rig):
    def longest_run(entries):
        return max(len(list(run)) for _, run in itertools.groupby(w for _, w in entries))

    gpu = rig.start("datacenter", noise_w=1)
    idle, busy = (record(rig, gpu, [(power_w, 1000)], 10) for power_w in (70, 400))
    assert {power_w % 0.25 for _, power_w in idle + busy} == {instant_w(gpu) % 0.25} == {0}
    assert longest_run(busy) <= 5 < 10 <= longest_run(idle) <= 20


@pytest.mark.parametrize(
    ("clock", "skew_ms", "drift_ppm"),
    [
        ("buffer_skew_ms=250", 250, 0),
        ("buffer_skew_ms=-90000:buffer_drift_ppm=100", -90_000, 100),
        ("buffer_drift_ppm=-40", 0, -40),
    ],
)
def test_a_buffer_with_its_own_clock_ignores_the_wall_clock(rig, clock, skew_ms, drift_ppm):
    start_ns, start_us = rig.now_ns, (rig.now_ns + rig.wall_offset_ns) // 1000
    host_us = buffer(rig.start("ideal"))[-1][0]
    gpu = rig.start(f"ideal:{clock}")
    assert buffer(gpu)[-1][0] - host_us == pytest.approx(skew_ms * 1000, abs=2)
    rig.wall_offset_ns -= 60_000 * MS
    rig.wait(1_000_000)
    run_us = host_us - start_us + (rig.now_ns - start_ns) // 1000
    stamps_us = [stamp_us for stamp_us, _ in buffer(gpu)]
    expected_us = skew_ms * 1000 + run_us * (1 + drift_ppm / 1e6)
    assert stamps_us[-1] - start_us == pytest.approx(expected_us, abs=2)
    assert len(buffer(gpu, stamps_us[-4])) == 3


def test_stamps_can_date_from_1970(rig):
    stamps_us = [stamp_us for stamp_us, _ in buffer(rig.start("ideal:buffer_1970=1"))]
    assert time.gmtime(stamps_us[-1] / 1e6)[:2] == (1970, 2)
    assert set(gaps(stamps_us)) == {20_000}


def test_an_empty_buffer_stays_empty(rig):
    gpu = rig.start("ideal:buffer_empty=1")
    rig.hold(400, 5000)
    assert (status(buffer, gpu), instant_w(gpu)) == (nvml.NVML_ERROR_NOT_FOUND, 400)


@pytest.mark.parametrize(
    ("board", "doze_ms", "wake_ms"),
    [("dozing", 1000, 20), ("dozing:buffer_doze_ms=2000:buffer_wake_ms=150", 2000, 150)],
)
def test_a_dozing_buffer_fills_quickly_only_around_a_load(rig, board, doze_ms, wake_ms):
    gpu = rig.start(board, free_calls=True)
    stamps_us = [stamp_us for stamp_us, _ in buffer(gpu)]
    assert gaps(stamps_us) == [doze_ms * 1000] * 119
    start_ns = rig.now_ns
    for level in [(300, 300), (70, 400), (300, 100), (70, 9000)]:
        rig.hold(*level)
    times_ms = [time_ms for time_ms, _ in entries_since(rig, gpu, start_ns)]
    awake_ms = [time_ms for time_ms in times_ms if wake_ms <= time_ms < 1800]
    assert gaps(awake_ms) == pytest.approx([20] * (len(awake_ms) - 1))
    assert len(awake_ms) >= (1800 - wake_ms) // 20
    assert len([time_ms for time_ms in times_ms if time_ms < wake_ms]) <= 1
    after_ms = [time_ms for time_ms in times_ms if time_ms >= 1800]
    assert gaps(after_ms) == pytest.approx([doze_ms] * (8000 // doze_ms - 1))


def test_dozing_counter_moves_five_times_as_often_as_instant_power(rig):
    gpu = rig.start("dozing:counter_loss_ms=0", free_calls=True)
    assert gaps(rig.changes_ms(lambda: instant_w(gpu), 3, 1)) == pytest.approx([500] * 2)
    assert gaps(rig.changes_ms(lambda: counter_j(gpu), 3, 1)) == pytest.approx([100] * 2)


def test_updates_fit_a_short_grid_better_than_a_long_one(rig):
    def misfit_ms(times_ms):
        slope, origin = statistics.linear_regression(range(len(times_ms)), times_ms)
        return statistics.stdev(t - origin - slope * n for n, t in enumerate(times_ms))

    gpu = rig.start("datacenter", free_calls=True, jitter_ms=0.5)
    times_ms = []
    for _ in range(2000):
        times_ms += rig.changes_ms(lambda: counter_j(gpu), 1, step_ms=1)
        rig.wait(94)
    assert max(misfit_ms(times_ms[at : at + 100]) for at in range(0, 2000, 100)) < 2
    assert 3 < misfit_ms(times_ms) < 6


def test_slow_calls_are_rare_and_follow_the_seed(rig):
    def slow_calls_ms(**settings):
        gpu, durations_ms = rig.start("datacenter", **settings), {}
        for call in range(20_000):
            start_ns = rig.now_ns
            usage_w(gpu)
            if rig.now_ns > start_ns:
                durations_ms[call] = (rig.now_ns - start_ns) / MS
        return durations_ms

    slow_ms = slow_calls_ms(seed=1)
    assert 25 < len(slow_ms) < 55
    assert 10 <= min(slow_ms.values()) < 20 < 80 < max(slow_ms.values()) <= 110
    assert slow_ms == slow_calls_ms(seed=1) != slow_calls_ms(seed=2)
    assert slow_calls_ms(seed=1, free_calls=True) == {}


@pytest.mark.parametrize(
    ("boards", "read", "holds_up"),
    [
        ("datacenter*2", counter_j, True),
        ("ideal:slow_share=1,datacenter", usage_w, True),
        ("ideal*2", counter_j, False),
    ],
)
def test_one_board_holds_up_the_calls_on_another(rig, boards, read, holds_up):
    def stall(_duration_ms):
        stalled.set()
        released.wait(10)

    stalled, released = threading.Event(), threading.Event()
    nvsim.Sim(boards, rig.path, noise_w=0)
    nvml.nvmlInit()
    first, second = map(nvml.nvmlDeviceGetHandleByIndex, (0, 1))
    rig.wait = stall
    with ThreadPoolExecutor() as pool:
        pool.submit(read, first)
        assert stalled.wait(10)
        other = pool.submit(usage_w, second)
        assert bool(wait([other], timeout=0.2 if holds_up else 10).not_done) == holds_up
        released.set()
        assert other.result() == 70


def test_stuck_readings_keep_their_values_under_fresh_stamps(rig):
    def read():
        return instant_w(gpu), usage_w(gpu), field(gpu, AVERAGE)

    gpu = rig.start("datacenter", noise_w=1, free_calls=True)
    rig.hold(300, 500)
    before, (last_us, last_w), start_j = read(), buffer(gpu)[-1], counter_j(gpu)
    rig.sim.fault(0, "stuck")
    rig.hold(400, 1008)
    stuck = buffer(gpu, last_us)
    assert (read(), {power_w for _, power_w in stuck}) == (before, {last_w})
    assert len(stuck) >= 44
    assert 385 < counter_j(gpu) - start_j < 405
    rig.sim.fault(0, "none")
    rig.wait(200)
    assert buffer(gpu, last_us)[: len(stuck)] == stuck
    assert (instant_w(gpu), buffer(gpu)[-1][1]) == pytest.approx((400, 400), abs=3.2)


@pytest.fixture
def metered(tmp_path):
    (tmp_path / "polls.csv").write_text("t_ms,util_pct,power_w,instant_w\n0,0,56,57\n")
    (tmp_path / "meter.csv").write_text("t_ms,meter_w\n-1,60\n0,200\n1,300\n500,100\n")
    return f"replay:file={tmp_path}/polls.csv:meter={tmp_path}/meter.csv"


def test_a_meter_gives_a_replay_its_truth(rig, metered):
    gpu = rig.start(metered)
    zero_ns = rig.now_ns
    spans_ms = [(-100, 0), (0.5, 1.5), (400, 900)]
    means_w = [mean_w(rig, *(zero_ns + round(t * MS) for t in span)) for span in spans_ms]
    assert means_w == pytest.approx([60, 250, 140])
    assert (instant_w(gpu), status(counter_j, gpu)) == (57, 3)


@pytest.mark.parametrize(("period", "period_ms"), [("", 100.8), (":counter_period_ms=50", 50)])
def test_a_meter_gives_a_replay_a_counter_on_request(rig, metered, period, period_ms):
    gpu = rig.start(f"{metered}:counter=1{period}", free_calls=True)
    rig.changes_ms(lambda: counter_j(gpu), 1)
    start_ns, start_j = rig.now_ns, counter_j(gpu)
    assert gaps(rig.changes_ms(lambda: counter_j(gpu), 11)) == pytest.approx(
        [period_ms] * 10, abs=0.06
    )
    true_j = rig.sim.true_energy_j(start_ns, rig.now_ns)
    assert counter_j(gpu) - start_j == pytest.approx(true_j, abs=0.02)


def test_random_boards_cover_their_kinds_evenly():
    counts = Counter(random_boards.draw(seed).kind for seed in range(1234, 1434))
    assert set(counts) == set(random_boards.KINDS)
    assert max(counts.values()) - min(counts.values()) <= 1
    assert random_boards.draw(5) == random_boards.draw(5) != random_boards.draw(12)


@pytest.mark.parametrize("seed", range(70))
def test_random_boards_are_what_they_claim(rig, seed):
    board = random_boards.draw(seed)
    gpu = rig.start(board.boards, seed=seed, free_calls=True, **board.settings)
    has_counter = status(counter_j, gpu) == 0
    rig.hold(200, 500)
    start_j, seen_w = counter_j(gpu) if has_counter else 0, set()
    for step in range(800):
        rig.hold(200 + step / 2, 5)
        seen_w.add(instant_w(gpu))
        counted_j = counter_j(gpu) - start_j if has_counter else 0
    assert (counted_j == pytest.approx(1600, rel=0.06)) == board.lossless_counter
    entries = buffer(gpu) if status(buffer, gpu) == 0 else []
    assert bool({power_w for _, power_w in entries} - seen_w) == board.has_buffer
