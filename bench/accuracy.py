"""Errors and bounds against the truth of the simulated driver, on a virtual clock.

    JOULES_BUILD_DIR=build python bench/accuracy.py [--plot docs/internals/phases.svg]

It prints the tables of accuracy.md and phases.md in docs/internals. The seeds are fixed.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

import random_boards
import survey
from loads import RAPL, SQUARE_WAVES, TRACES, square_wave, stalling, stepped_run, training_run
from scenario import PHASES, Scenario, coverage, mean, mean_bound, misplaced, miss, plain_j

BOARDS = {
    "Datacenter, 20 ms buffer": "datacenter",
    "Datacenter, no buffer": "nobuffer",
    "Datacenter, repeating buffer": "repeating",
    "GeForce, 20 ms buffer": "geforce",
    "GeForce, dozing buffer": "dozing",
    "GeForce, no buffer": "geforce:buffer=0",
    "Pascal": "pascal",
    "RAPL package": RAPL,
}
SEEDS = range(100, 110)  # The tests use others.
STEPS_S = (0.35, 0.13, 0.035)


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def quality(results: Sequence[Any]) -> str:
    return f"{mean(map(miss, results)):.1%} / {mean_bound(results):.1%} / {coverage(results):.0%}"


def totals() -> None:
    heading("Board", "Mean error", "Worst error", "Mean bound", "Covered")
    for label, boards in BOARDS.items():
        runs = [stepped_run(boards, seed).total for seed in range(100, 200)]
        shares = mean(map(miss, runs)), max(map(miss, runs)), mean_bound(runs)
        row(label, *(f"{share:.2%}" for share in shares), f"{coverage(runs):.0%}")


def steps() -> None:
    heading("Board", *(f"{step_s * 1e3:.0f} ms" for step_s in STEPS_S))
    for label, boards in BOARDS.items():
        runs = [[training_run(boards, seed, step_s, 150) for seed in SEEDS] for step_s in STEPS_S]
        row(label, *(quality([step for run in each for step in run.steps]) for each in runs))


def pooled(cases: Iterable[survey.Case]) -> str:
    return quality([result for case in cases for result in case.results])


def boards_at_random() -> None:
    cases = survey.survey()
    seen = [case for case in cases if not case.hidden]
    heading("Kind of board", "Loads out of step", "Loads in step", "Worst 2 s total")
    for kind in random_boards.KINDS:
        own = [case for case in seen if case.board.kind == kind]
        worst = max(miss(case.run.total) for case in own if case.load == "2 s total")
        apart = [pooled(case for case in own if case.in_step == wanted) for wanted in (False, True)]
        row(kind, *apart, f"{worst:.1%}")
    heading("Load", "With a buffer", "Without")
    for load in survey.LOADS:
        own = [case for case in seen if case.load == load]
        row(load, *(pooled(c for c in own if c.board.has_buffer == has) for has in (True, False)))
    print(f"\nAll of these: {pooled(seen)}")
    print(f"In step, on boards that cannot tell: {pooled(case for case in cases if case.hidden)}")
    totals = [miss(case.run.total) for case in cases if case.load == "2 s total"]
    print(f"2 s totals beyond 2%: {sum(share > 0.02 for share in totals)} of {len(totals)}")


def phases() -> None:
    heading("Board", "Misplaced: plain curve", "Misplaced: fit", "Error / bound / covered")
    cases = [(label, boards, 0.07) for label, boards in BOARDS.items()]
    cases.append(("No buffer, 100 ms steps", "nobuffer", 0.1))
    cases.append(
        ("No buffer, 18 ms window, 5 ms late", "nobuffer:filter_ms=0:window_ms=18:lag_ms=5", 0.07)
    )
    for label, boards, step_s in cases:
        runs = [training_run(boards, seed, step_s, 300) for seed in SEEDS]
        plain = mean(
            sum(abs(plain_j(run, name) - phase.true_j) for name, phase in run.phases.items())
            / (2 * sum(phase.true_j for phase in run.phases.values()))
            for run in runs
        )
        fitted = mean(misplaced(run.phases.values()) for run in runs)
        found = [phase for run in runs for phase in run.phases.values()]
        row(label, f"{plain:.1%}", f"{fitted:.2%}", quality(found))


def stalls() -> None:
    heading("Board", "Sum: plain curve", "Sum: whole fit", "Single steps")
    for label, boards in BOARDS.items():
        runs = []
        for seed in SEEDS:
            scenario = Scenario(boards, seed).open()
            stalling(scenario)
            runs.append(scenario.run())
        plain = mean(plain_j(run, None) / run.all_steps.true_j - 1 for run in runs)
        steps = [step for run in runs for step in run.steps]
        row(label, f"{plain:.0%}", quality([run.all_steps for run in runs]), quality(steps))


def phases_at_random() -> None:
    heading("Load", "Boards that see all the time", "Boards that see a part")
    for step_s in 0.035, 0.07, 0.1, 0.35, None:
        runs = survey.phase_runs(step_s)
        sums = [
            [
                each
                for board, run in runs
                if board.part_time == part_time
                for each in run.phases.values() or [run.all_steps]
            ]
            for part_time in (False, True)
        ]
        label = f"Phases of {step_s * 1e3:.0f} ms steps" if step_s else "Steps between stalls"
        row(label, *map(quality, sums))


def recordings() -> None:
    if not TRACES:
        print("\nSet JOULES_DATA to replay the recordings as well.")
        return
    heading("Recording", "Phase", "External meter", "Plain curve", "Fit", "Separable")
    for label, recording in SQUARE_WAVES.items():
        run = square_wave(*recording)
        for name, phase in run.phases.items():
            energies = f"{phase.true_j:.0f} J", f"{plain_j(run, name):.0f} J"
            fit = f"{phase.energy_j:.0f} ± {phase.error_j:.0f} J"
            row(label, name, *energies, fit, "Yes" if phase.separable else "No")


def plot(path: Path) -> None:
    import matplotlib.pyplot as plt

    run = training_run("nobuffer", SEEDS[0], 0.07, 300)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "joules", "font.size": 10})
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), sharey=True, layout="constrained")
    shown = [run.named(name)[turn] for turn in range(100, 108) for name in PHASES]
    edges_ms = [(window.start_s - shown[0].start_s) * 1e3 for window in shown]
    edges_ms.append(edges_ms[-1] + shown[-1].duration_s * 1e3)
    left.stairs([w.true_j / w.duration_s for w in shown], edges_ms, color="0.55", baseline=None)
    left.stairs([w.plain_j / w.duration_s for w in shown], edges_ms, color="C1", baseline=None)
    left.set(title="Eight steps of 70 ms", xlabel="Time (ms)", ylabel="Power (W)", ylim=(0, 800))

    bars = [
        ("Truth", "0.55", [phase.true_j for phase in run.phases.values()]),
        ("Plain curve", "C1", [plain_j(run, name) for name in run.phases]),
        ("Fit", "C0", [phase.energy_j for phase in run.phases.values()]),
    ]
    for offset, (label, colour, energies_j) in enumerate(bars, -1):
        powers_w = [j / phase.duration_s for j, phase in zip(energies_j, run.phases.values())]
        places = [index + 0.27 * offset for index in range(len(powers_w))]
        right.bar(places, powers_w, 0.25, color=colour, label=label)
    right.set_xticks(range(len(run.phases)), list(run.phases))
    right.set(title="Each phase over 300 steps")
    right.legend(ncols=3, loc="upper center", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--plot", type=Path, help="draw the phase fit instead; needs matplotlib")
    path = parser.parse_args().plot
    if path:
        plot(path)
        return
    totals()
    steps()
    boards_at_random()
    stalls()
    phases()
    phases_at_random()
    recordings()


if __name__ == "__main__":
    main()
