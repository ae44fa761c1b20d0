"""A meter's curve, read as a counter would be."""

from __future__ import annotations

import math

import joules


def reached_energy_j(
    meter: joules.Meter, place: int, start_s: float = 0, end_s: float = math.inf
) -> float | None:
    """Only as far as the readings go, so that a later figure is never below an earlier one."""
    end_s = min(end_s, meter.reached(meter.devices[place]))
    try:
        return meter.energy(start_s, end_s, wait=False).devices[place].energy_j
    except ValueError:  # No reading lies between the two times.
        return None
