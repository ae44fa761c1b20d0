"""Judges a recording of the hardware test, and prints the table. It needs no GPU and no build.

python3 tests/hardware/checks.py RECORD
"""

from __future__ import annotations

import collections
import math
import statistics
import sys
from typing import NamedTuple

import recording

PASS, FAIL, NO_TRUTH = "pass", "FAIL", "no truth"

# The counter and the power readings of one board have been seen up to this share apart.
COUNTER_DOUBT = 0.01
# A value of the counter may be this old when it appears.
COUNTER_LAG_S = 0.02
# A kernel's power in short turns may differ by this share from its power alone.
KERNEL_DOUBT = 0.05
# In faster square waves a board's real power never settles, so a kernel's own power is no truth.
SETTLING_CYCLE_MS = 100
# The bounds are meant to cover 95%, and a sample of them may fall a little short of that.
COVERED_SHARE = 0.9
SLOWDOWN_LIMIT = 0.01


class NoTruth(Exception):
    pass


class Figure(NamedTuple):
    value: float
    doubt: float


class Line(NamedTuple):
    check: str
    case: str
    verdict: str
    detail: str


def energy_of(row):
    if not row["complete"] or row["energy_j"] is None:
        raise ValueError("joules has no complete figure")
    return Figure(row["energy_j"], row["error_j"])


def excess(measured, truth):
    """The error as a share of what joules' own bound and the doubt about the truth allow."""
    return abs(measured.value - truth.value) / (measured.doubt + truth.doubt)


def compare(measured, truth, note=""):
    error, bound, doubt = (
        100 * value / truth.value
        for value in (measured.value - truth.value, measured.doubt, truth.doubt)
    )
    detail = f"{measured.value:9.1f} J {truth.value:9.1f} J {error:+7.1f}% {bound:6.1f}%"
    return excess(measured, truth) <= 1, f"{detail} {doubt:6.1f}%{note}"


def covers(outer, inner):
    return 0 <= inner["start_s"] + inner["duration_s"] / 2 - outer["start_s"] <= outer["duration_s"]


class Judge:
    """Each check returns whether it passed and its figures, or raises NoTruth."""

    def __init__(self, rows):
        self.rows = rows

    def named(self, kind, name):
        return [row for row in self.rows[kind] if row["name"] == name]

    def require_good_counter(self):
        if not self.rows["probe"]:
            raise NoTruth("the probe did not vouch for the counter")
        counter = self.rows["probe"][0]["findings"]["counter"]
        if not counter:
            raise NoTruth("the board has no counter of its own energy")
        lossy = counter["routes"][0]["lossy"] if counter["routes"] else None
        if lossy is None:
            raise NoTruth("the probe could not tell whether the counter loses energy")
        if lossy:
            raise NoTruth("the counter loses energy when it is read")

    def counted(self, name):
        """For each span of that name, its window and the counter's energy in it."""
        self.require_good_counter()
        pairs = []
        for span, window in zip(self.named("span", name), self.named("window", name)):
            first, last = span["counter"]
            if problem := first.get("problem") or last.get("problem"):
                raise NoTruth(problem)
            energy_j = last["energy_j"] - first["energy_j"]
            if energy_j <= 0:
                raise NoTruth("the counter was reset")
            edges_s = sum(end - start for start, end in (first["between_s"], last["between_s"])) / 2
            # A load that is on for half of the time peaks at no more than twice its mean.
            edges_j = (edges_s + COUNTER_LAG_S) * 2 * energy_j / window["duration_s"]
            pairs.append((window, Figure(energy_j, COUNTER_DOUBT * energy_j + edges_j)))
        if not pairs:
            raise ValueError(f"the record has no span '{name}'")
        return pairs

    def at_power_of(self, name, duration_s, doubt=0):
        """The energy of some time at the counter's mean power in the spans of that name."""
        values_j, doubts_j = zip(
            *(
                [part * duration_s / window["duration_s"] for part in energy]
                for window, energy in self.counted(name)
            )
        )
        energy_j, spread_j = statistics.mean(values_j), max(values_j) - min(values_j)
        return Figure(energy_j, statistics.mean(doubts_j) + spread_j / 2 + doubt * energy_j)

    def kernel_energy(self, row):
        kernel = row["name"].rpartition(": ")[2]
        return self.at_power_of(f"{kernel} alone", row["duration_s"], KERNEL_DOUBT)

    def total(self, name):
        pairs = [(energy_of(window), truth) for window, truth in self.counted(name)]
        return compare(*max(pairs, key=lambda pair: excess(*pair)))

    def step_truth(self, name, step, turns):
        if name == "training":  # Its steps are all alike.
            return self.at_power_of(name, step["duration_s"], KERNEL_DOUBT)
        rest_s = step["duration_s"] - sum(turn["duration_s"] for turn in turns)
        parts = [self.at_power_of("idle", rest_s, KERNEL_DOUBT), *map(self.kernel_energy, turns)]
        return Figure(*map(sum, zip(*parts)))

    def steps(self, name):
        """Shows the step that decides: the worst, once the share that may miss is left out."""
        windows = [row for row in self.rows["window"] if row["name"].startswith(f"{name}: ")]
        pairs = []
        for step in self.rows["step"]:
            if turns := [window for window in windows if covers(step, window)]:
                pairs.append((energy_of(step), self.step_truth(name, step, turns)))
        pairs.sort(key=lambda pair: excess(*pair))
        within = sum(excess(*pair) <= 1 for pair in pairs)
        deciding = pairs[math.ceil(COVERED_SHARE * len(pairs)) - 1]
        return compare(*deciding, f"  {within} of {len(pairs)} within")

    def phase(self, row):
        truth = self.kernel_energy(row)
        return compare(energy_of(row), truth, "" if row["separable"] else "  not separable")

    def wait(self, sync):
        busy = {row["sync"]: row["busy"] for row in self.rows["wait"]}
        # Work that ends too soon to be seen without the wait would prove nothing about it.
        if not any(busy[None]):
            raise NoTruth("no work was left running even without the wait")
        counts = f"{sum(busy[sync])} of {len(busy[sync])} edges; {sum(busy[None])} with sync=None"
        return not any(busy[sync]), f"work was left running at {counts}"

    def slowdown(self):
        (row,) = self.rows["slowdown"]
        shares = [pair["metered_s"] / pair["plain_s"] - 1 for pair in row["pairs"]]
        # Noise alone makes all of ten pairs slower only once in a thousand runs.
        detail = f"{statistics.median(shares):+.2%}, from {min(shares):+.2%} to {max(shares):+.2%}"
        return min(shares) <= SLOWDOWN_LIMIT, f"{detail} in {len(shares)} pairs"

    def finished(self):
        problems = [f"{row['name']}: {row['error']}" for row in self.rows["error"]]
        if not self.rows["session_end"]:
            problems.append("the meter did not finish its record")
        return not problems, "; ".join(problems)


def has_kernel_truth(name):
    span, _, kernel = name.partition(": ")
    too_fast = span.startswith("square") and float(span.split()[1]) < SETTLING_CYCLE_MS
    return kernel in ("matmul", "copy") and not too_fast


def judge(rows):
    by = Judge(rows)
    spans = list(dict.fromkeys(row["name"] for row in rows["span"]))
    stepped = [name for name in spans if name.startswith(("steps", "interleaved", "training"))]
    phases = [row for row in rows["phase"] if has_kernel_truth(row["name"])]
    checks = {
        "totals": [(name, by.total, name) for name in spans],
        "steps": [(name, by.steps, name) for name in stepped],
        "phases": [(row["name"], by.phase, row) for row in phases],
        "CUDA wait": [(f"sync={sync}", by.wait, sync) for sync in ("auto", "torch")],
        "slowdown": [("training", by.slowdown)],
        "run": [("every part ran", by.finished)],
    }
    for check, cases in checks.items():
        if not cases:
            yield Line(check, "", FAIL, "nothing was recorded")
        for case, function, *arguments in cases:
            try:
                passed, detail = function(*arguments)
                yield Line(check, case, PASS if passed else FAIL, detail)
            except NoTruth as reason:
                yield Line(check, case, NO_TRUTH, str(reason))
            except Exception as error:
                yield Line(check, case, FAIL, f"cannot be judged: {error!r}")


def report(path):
    """Prints the table. The exit status is 0 only if every line passed."""
    lines = list(judge(recording.read(path)))
    figures = f"{'joules':>11} {'truth':>11} {'error':>8} {'bound':>7} {'doubt':>7}"
    for line in [Line("check", "case", "verdict", figures), *lines]:
        print(f"{line.check:10} {line.case:27} {line.verdict:8} {line.detail}".rstrip())
    counts = collections.Counter(line.verdict for line in lines)
    print(f"\n{counts[PASS]} passed, {counts[FAIL]} failed, {counts[NO_TRUTH]} had no truth.")
    return 0 if counts[PASS] == len(lines) else 1


if __name__ == "__main__":
    sys.exit(report(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
