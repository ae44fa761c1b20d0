"""The figures of a model's layers as tables, and as text."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ._figure import figure
from ._table import Table

if TYPE_CHECKING:
    from ._results import Phase

FORWARD, BACKWARD = "forward", "backward"
_SHOWN_COLUMNS = ("name", "energy_j", "error_j", "forward_j", "backward_j", "basis", "cause")
_COLUMNS = (*_SHOWN_COLUMNS, "type", "duration_s", "complete", "cause_text")


def _number(value: float | None) -> float:
    return math.nan if value is None else value


def _row(phases: dict[str, Phase], name: str, kind: str) -> dict[str, Any] | None:
    """None for a module that never ran. The passes' bounds add, as they may err the same way."""
    forward, backward = phases.get(f"{name} {FORWARD}"), phases.get(f"{name} {BACKWARD}")
    passes = [phase for phase in (forward, backward) if phase]
    if not passes:
        return None
    energy_j = sum(_number(phase.energy_j) for phase in passes)
    worst = min(passes, key=lambda phase: phase.separable)
    basis = "separated" if worst.separable else "apportioned"
    return {
        "name": name,
        "energy_j": energy_j,
        "error_j": sum(_number(phase.error_j) for phase in passes),
        "forward_j": _number(forward.energy_j if forward else None),
        "backward_j": _number(backward.energy_j if backward else None),
        "basis": None if math.isnan(energy_j) else basis,
        "cause": worst.cause,
        "type": kind,
        "duration_s": sum(phase.duration_s for phase in passes),
        "complete": all(phase.complete for phase in passes),
        "cause_text": worst.cause_text,
    }


def layer_table(phases: dict[str, Phase], kinds: dict[str, str]) -> Table:
    """A row for each name in `kinds` that ran, with the most energy, or else time, first."""
    rows = [row for name, kind in kinds.items() if (row := _row(phases, name, kind))]
    rows.sort(key=lambda row: (row["energy_j"] if row["basis"] else 0, row["duration_s"]))
    return Table({column: [row[column] for row in reversed(rows)] for column in _COLUMNS})


def _basis_notes(layers: Table) -> list[str]:
    measured = [row for row in layers.rows() if row["basis"]]
    apportioned = [row for row in measured if row["basis"] == "apportioned"]
    notes = []
    if total_j := sum(row["energy_j"] for row in measured):
        share = 1 - sum(row["energy_j"] for row in apportioned) / total_j
        notes.append(
            f"{len(measured) - len(apportioned)} of {len(layers['name'])} layers were separated, "
            f"with {share:.0%} of the energy."
        )
    if apportioned:
        notes.append(f"The rest was apportioned by time. {apportioned[0]['cause_text']}")
    if measured and not all(layers["complete"]):
        notes.append("Some figures are incomplete, because a sensor had a gap.")
    return notes


def layers_text(tables: dict[str, Table], hook_s: float, waits: int) -> str:
    """The tables, and then how much was separated and what it cost."""
    layers = tables["layer"]
    if not layers["name"]:
        return "The model has not been called."
    shown = [
        f"By {title}\n{Table({column: table[column] for column in _SHOWN_COLUMNS})!r}"
        for title, table in tables.items()
        if table["name"]
    ]
    cost = (
        f"The model ran for {figure(sum(layers['duration_s']), 3)} s. "
        f"The hooks took {figure(hook_s, 2)} s, and waited for the GPU {waits} times."
    )
    return "\n\n".join([*shown, "\n".join([*_basis_notes(layers), cost])])
