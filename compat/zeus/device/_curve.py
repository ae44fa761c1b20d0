"""A meter's curve, read as a counter would be."""

from __future__ import annotations

import math

import joules


def reached_energy_j(
    meter: joules.Meter, place: int, start_s: float = 0, end_s: float = math.inf
) -> float | None:
    """Only as far as the readings go, so that a later figure is never below an earlier one."""
    end_ns = round(min(end_s * 1e9, meter._run.reached_ns(place)))
    try:
        energy_j: float | None = meter._run.read_energy(round(start_s * 1e9), end_ns)[1 + place][0]
    except ValueError:  # No reading lies between the two times.
        return None
    return energy_j
