"""The side-by-side figures as a table and a plot, each row judged against the best peer."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

TOOLS = ("joules", "Zeus", "matcha", "nvitop")


@dataclass
class Row:
    label: str
    unit: str
    figures: dict[str, float]
    target: float | None = None  # How many times better than the best peer.
    ceiling: float | None = (
        None  # For a rate, where more is better: cat's, a third of which is due.
    )
    noise: dict[str, float] | None = None  # For a figure that should be 0 within this.
    curve: tuple[str, float] | None = None  # The board and step length, for the plot.

    def best_peer(self) -> str:
        peers = [tool for tool in self.figures if tool != "joules"]
        return (max if self.ceiling else min)(peers, key=self.figures.__getitem__)

    def advantage(self) -> float:
        ratio = self.figures["joules"] / self.figures[self.best_peer()]
        return ratio if self.ceiling else 1 / ratio if ratio else math.inf

    def cell(self, tool: str) -> str:
        if tool not in self.figures:
            return ""
        if self.noise:
            return f"{self.figures[tool]:+.1f} ± {self.noise[tool]:.1f}"
        return rounded(self.figures[tool])

    def verdict(self) -> tuple[str, str]:
        """How joules compares, and whether that meets the target."""
        if self.noise:
            quiet = self.figures["joules"] <= self.noise["joules"]
            return "", f"within noise: {outcome(quiet)}"
        times = self.advantage()
        standing = f"{rounded(times)}x better"
        if times < 1:
            standing = f"**{self.best_peer()} wins**, {rounded(1 / times)}x"
        goal = f"{self.target:.0f}x: {outcome(times >= self.target)}" if self.target else ""
        if self.ceiling:
            share = self.figures["joules"] / self.ceiling
            standing += f"; {share:.0%} of `cat`"
            goal += f"; a third: {outcome(share >= 1 / 3)}"
        return standing, goal


def outcome(met: bool) -> str:
    return "met" if met else "**missed**"


def rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 9.95 else f"{value:#.2g}"


def table(rows: list[Row]) -> str:
    lines = [["", *TOOLS, "Against the best peer", "Target"], ["---"] * (len(TOOLS) + 3)]
    lines += [[f"{r.label} ({r.unit})", *map(r.cell, TOOLS), *r.verdict()] for r in rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def plot(rows: list[Row], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "joules", "font.size": 9})
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(11, 4.8), width_ratios=(1, 1.1), layout="constrained"
    )
    figure.suptitle("On the simulated driver, not on real hardware")

    curves = [(*row.curve, row.figures) for row in rows if row.curve]
    for board, style in zip(dict.fromkeys(board for board, _, _ in curves), ("o-", "^:", "s--")):
        for colour, tool in enumerate(TOOLS[:3]):
            points = [(1e3 * step_s, found[tool]) for b, step_s, found in curves if b == board]
            left.loglog(*zip(*points), style, color=f"C{colour}", label=f"{tool}, {board}")
    steps_ms = sorted({round(1e3 * step_s) for _, step_s, _ in curves})
    left.minorticks_off()
    left.set_xticks(steps_ms, list(map(str, steps_ms)))
    left.yaxis.set_major_formatter("{x:g}%")
    left.set(title="Mean error per step", xlabel="Step (ms)")
    left.legend(frameon=False, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.12))

    others = [row for row in reversed(rows) if not row.curve and not row.noise]
    times = [row.advantage() for row in others]
    bars = right.barh(
        [row.label.replace("`", "") for row in others],
        [value - 1 for value in times],
        left=1,
        color=["C0" if value >= 1 else "C3" for value in times],
    )
    right.bar_label(bars, [f"{rounded(value)}x" for value in times], padding=2)
    right.set(title="Times better than the best peer", xscale="log")
    right.set_xlim(min(1, *times) / 5, max(times) * 10)
    right.xaxis.set_major_formatter("{x:g}")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
