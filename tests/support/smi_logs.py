"""Logs as nvidia-smi would write them of the simulated driver, on a virtual clock."""

import ctypes
import itertools
import random
from datetime import datetime, timedelta

import nvsim
import random_boards

START = datetime(2026, 3, 1, 12)
NS_PER_S = 10**9
IDLE_W = 70
POLLS_S = (0.02, 0.1, 1, 5, 60)


def stamp(elapsed_s, start=START):
    return (start + timedelta(seconds=elapsed_s)).strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]


# A load yields each power with its length in seconds, for ever.


def steady(dice, duration_s):
    """One job, with idle time before and after."""
    yield IDLE_W, dice.uniform(0.02, 0.2) * duration_s
    yield dice.uniform(200, 400), dice.uniform(0.5, 0.75) * duration_s
    yield IDLE_W, duration_s


def training(dice, duration_s):
    """Steps that vary by 5%, and now and then a pause for a checkpoint."""
    step_s = max(10 ** dice.uniform(-1, 0.7), duration_s / 2000)
    while True:
        yield dice.uniform(330, 400), 0.75 * step_s * dice.uniform(0.95, 1.05)
        yield dice.uniform(100, 140), 0.25 * step_s * dice.uniform(0.95, 1.05)
        if dice.random() < 0.01:
            yield IDLE_W, 10 * step_s


def bursts(dice, duration_s):
    """A server that is seldom busy."""
    busy_s = max(10 ** dice.uniform(-1, 0.5), duration_s / 5000)
    while True:
        yield IDLE_W, dice.expovariate(1 / (10 * busy_s))
        yield dice.uniform(300, 400), dice.expovariate(1 / busy_s)


def clockwork(dice, duration_s):
    """A cycle that never varies, and so may keep step with the polls."""
    cycle_s = max(10 ** dice.uniform(-1, 0.7), duration_s / 2000)
    return itertools.cycle([(380, cycle_s / 2), (100, cycle_s / 2)])


LOADS = (steady, training, bursts, clockwork)


def write_log(path, seed, load, poll_s, named=True, gpus=1):
    """Polls a random board 20 to 300 times, or for 2 s. Returns the true energy of that time."""
    dice, board = random.Random(seed), random_boards.draw(seed)
    polls = max(round(20 * 15 ** dice.random()), round(2 / poll_s))
    now_ns = 5 * NS_PER_S
    clock = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: now_ns)
    spend = ctypes.CFUNCTYPE(None, ctypes.c_int64)(lambda _: None)
    state = path.with_suffix(".state")
    library = nvsim.Sim("", state).library
    library.nvsim_use_clock(clock, clock, spend)
    try:
        boards = f"{board.boards}*{gpus}"
        sim = nvsim.Sim(boards, state, seed=seed, free_calls=True, **board.settings)
        assert sim.library.nvmlInit_v2() == 0
        handles = [ctypes.c_void_p() for _ in range(gpus)]
        for index, handle in enumerate(handles):
            assert library.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)) == 0
        name, power_mw = ctypes.create_string_buffer(96), ctypes.c_uint()
        library.nvmlDeviceGetName(handles[0], name, len(name))

        levels, change_ns, poll_ns = load(dice, polls * poll_s), now_ns, now_ns
        lines = [f"timestamp, index, {'name, ' * named}power.draw [W]\n"]
        for _ in range(polls):
            while change_ns <= poll_ns:
                now_ns, (power_w, length_s) = change_ns, next(levels)
                sim.set_power(power_w)
                change_ns += round(length_s * NS_PER_S)
            now_ns = poll_ns
            for index, handle in enumerate(handles):
                assert library.nvmlDeviceGetPowerUsage(handle, ctypes.byref(power_mw)) == 0
                cells = [stamp(now_ns / NS_PER_S), str(index), *[name.value.decode()] * named]
                lines.append(f"{', '.join(cells)}, {power_mw.value / 1000:.2f} W\n")
            # nvidia-smi sleeps after each round, so its polls slip by the time of the calls.
            poll_ns += round((poll_s + dice.uniform(0.0002, 0.003)) * NS_PER_S)
        path.write_text("".join(lines))
        return sim.true_energy_j(5 * NS_PER_S, now_ns)
    finally:
        library.nvmlShutdown()
        library.nvsim_use_clock(None, None, None)
