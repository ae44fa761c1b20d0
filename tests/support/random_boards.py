"""Simulated NVIDIA boards whose traits are drawn from the ranges reported for real ones.

The sensor's overall gain stays at 1, because the meter's bounds leave it out.
"""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Board:
    """Run it with NVSIM_SEED set as well, which places its updates, noise and slow calls."""

    kind: str
    boards: str  # For NVSIM_BOARDS.
    settings: dict
    has_buffer: bool  # One whose entries say more than instant power does.
    lossless_counter: bool
    part_time: bool  # Its best source of power leaves stretches of time unseen.


def draw(seed):
    kind = KINDS[seed % len(KINDS)]
    dice = random.Random(seed)
    preset, traits, flags = _FAMILIES[kind](dice)
    traits = {**_any_board(dice), **traits}
    overrides = (f"{name}={_text(value)}" for name, value in traits.items())
    settings = {
        "noise_w": round(dice.uniform(0.3, 2), 2),
        "jitter_ms": round(dice.uniform(0.2, 2), 2),
    }
    return Board(kind, ":".join([preset, *overrides]), settings, **flags)


def _text(value):
    return round(value, 4) if isinstance(value, float) else value


def _sometimes(dice, low, high):
    """A trait's absence is a case of its own, so a third of the boards lack it."""
    return dice.uniform(low, high) if dice.random() < 2 / 3 else 0


def _any_board(dice):
    return {
        "overshoot_pct": _sometimes(dice, 3, 6),
        "rise_ms": _sometimes(dice, 0, 20),
        "fall_ms": _sometimes(dice, 0, 20),
        "lag_ms": dice.uniform(0, 8),
        "wander_ms": dice.uniform(0, 6),
        "quantum_w": dice.uniform(0.07, 0.3),
        "idle_noise": dice.uniform(0.1, 1),
        "slow_share": dice.uniform(0.0005, 0.004),
        "slow_ms": dice.uniform(35, 110),
    }


def _counter(dice, period_ms):
    return {
        "counter_period_ms": period_ms,
        "counter_offset_ms": dice.uniform(0, period_ms),
        "counter_gain": dice.uniform(0.98, 1.02),
        "counter_cost_ms": dice.uniform(1.6, 4.4),
    }


def _updates(dice):
    """The counter keeps step with instant power, or slides past it as on an A100."""
    period_ms = dice.uniform(99, 102)
    counter_period_ms = dice.choice([period_ms, dice.uniform(99, 102)])
    return {"period_ms": period_ms, **_counter(dice, counter_period_ms)}


def _buffer(dice, filter_ms):
    return {
        "buffer_size": dice.choice([119, 120]),
        "buffer_period_ms": dice.uniform(19.9, 20.3),
        "buffer_jitter_ms": dice.uniform(0, 1),
        "buffer_filter_ms": filter_ms,
        "buffer_late_ms": dice.uniform(0, 5),
        "buffer_missing": _sometimes(dice, 0.02, 0.12),
    }


def _flags(has_buffer, lossless_counter, part_time):
    return {"has_buffer": has_buffer, "lossless_counter": lossless_counter, "part_time": part_time}


def _datacenter(dice):
    filter_ms = _sometimes(dice, 10, 16)
    traits = {"filter_ms": filter_ms, "window_ms": dice.uniform(18, 26)}
    traits |= _updates(dice) | _buffer(dice, filter_ms)
    flags = _flags(has_buffer=True, lossless_counter=True, part_time=False)
    return dice.choice(["datacenter", "a100"]), traits, flags


def _datacenter_own_clock(dice):
    preset, traits, flags = _datacenter(dice)
    # An offset is a few ms just after the timer was set, and minutes after months of drift.
    skew = {"buffer_skew_ms": dice.choice([-1, 1]) * 10 ** dice.uniform(0.5, 5.5)}
    drift = {"buffer_drift_ppm": dice.choice([-1, 1]) * dice.uniform(10, 100)}
    traits |= dice.choice([skew, drift, skew | drift, {"buffer_1970": 1} | drift])
    return preset, traits, flags


def _datacenter_no_buffer(dice):
    preset, traits, _ = _datacenter(dice)
    traits |= dice.choice([{"buffer": 0}, {"buffer_empty": 1}, {"buffer_repeats": 1}])
    return preset, traits, _flags(has_buffer=False, lossless_counter=True, part_time=True)


def _geforce(dice):
    traits = {"window_ms": dice.uniform(78, 111), "counter_loss_ms": dice.uniform(10, 16)}
    traits |= _updates(dice) | _buffer(dice, _sometimes(dice, 10, 16))
    return "geforce", traits, _flags(has_buffer=True, lossless_counter=False, part_time=False)


def _dozing(dice):
    _, traits, flags = _geforce(dice)
    traits["period_ms"] = dice.choice([500, traits["period_ms"]])
    traits["buffer_doze_ms"] = dice.choice([1000, 2000])
    traits["buffer_wake_ms"] = dice.uniform(0, 100)
    return "dozing", traits, flags


def _geforce_no_buffer(dice):
    preset, traits, _ = _geforce(dice)
    traits |= {"buffer": 0, "window_ms": dice.uniform(traits["period_ms"], 106)}
    return preset, traits, _flags(has_buffer=False, lossless_counter=False, part_time=False)


def _pascal_or_volta(dice):
    traits = {"period_ms": dice.uniform(20, 21), "window_ms": dice.uniform(8, 12)}
    volta = dice.random() < 0.5
    if volta:
        traits |= {"name": "Tesla V100-SXM2-16GB", "arch": 5, "counter": 1}
        traits |= _counter(dice, dice.choice([traits["period_ms"], dice.uniform(99, 102)]))
        traits |= _buffer(dice, 0) | {"buffer": 1, "buffer_repeats": 1}
    return "pascal", traits, _flags(has_buffer=False, lossless_counter=volta, part_time=True)


_FAMILIES = {
    "datacenter": _datacenter,
    "datacenter-own-clock": _datacenter_own_clock,
    "datacenter-no-buffer": _datacenter_no_buffer,
    "geforce": _geforce,
    "dozing": _dozing,
    "geforce-no-buffer": _geforce_no_buffer,
    "pascal-or-volta": _pascal_or_volta,
}
KINDS = tuple(_FAMILIES)
