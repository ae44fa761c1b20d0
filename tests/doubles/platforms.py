"""A machine of each platform. Each function returns the draw that its default total stands for."""

from __future__ import annotations

from functools import partial
from typing import Callable

import boards
from amdgpu import Card
from live_sysfs import NOTHING, Draw, Machine


def _amd(chips: list[str], machine: Machine) -> Draw:
    cards = [Card(machine, chip, 0x10 + 3 * n) for n, chip in enumerate(chips)]
    return sum((card.draw for card in cards if card.chip.power_files), NOTHING)


def _jetson(module: str, jetpack: int, machine: Machine) -> Draw:
    boards.add_jetson(machine, module, jetpack)
    return boards.MODULE


def _intel(machine: Machine) -> Draw:
    card = Draw(40, 200)
    boards.add_intel_gpu(machine, "i915", 3, {"card": card, "gt0": card * 0.4, "gt1": card * 0.5})
    boards.add_intel_gpu(machine, "xe", 4, {"card": card, "pkg": card * 0.8})
    return card * 2


PLATFORMS: dict[str, Callable[[Machine], Draw]] = {
    "mi300x": partial(_amd, ["mi300x", "mi300x"]),
    "mi250": partial(_amd, ["mi250", "mi250-die1"]),
    "mi100": partial(_amd, ["mi100"]),
    "nano": partial(_jetson, "nano", 4),
    "agx-orin": partial(_jetson, "agx-orin", 5),
    "grace": lambda machine: boards.add_grace(machine, 0, Draw(90, 600))["Grace"],
    "intel": _intel,
    "cray": lambda machine: boards.add_cray(machine, [Draw(90, 500)] * 4)["node"],
}
