"""Every kind of load on boards drawn at random, for the accuracy tests and bench/accuracy.py."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import random_boards
from loads import stalling
from scenario import IDLE_W, Scenario

# Boards with lower seeds were used in developing the analysis, so they cannot judge it.
JUDGED_SEEDS = range(10_000, 10_210)
STEPS_S = (0.35, 0.13, 0.035)
# Each is at or near a multiple or a fraction of some sensor's period.
IN_STEP_S = (0.01, 0.02, 0.05, 0.1)
OUT_OF_STEP_S = (0.033, 0.07, 0.27)


@dataclass(frozen=True)
class Case:
    board: random_boards.Board
    seed: int
    load: str
    results: list  # The load's steps or windows, or the run's total.
    run: object

    @property
    def in_step(self):
        return self.load in {f"{cycle_s * 1e3:g} ms cycle" for cycle_s in IN_STEP_S}

    @property
    def hidden(self):
        """No source of the board could reveal this load."""
        return self.in_step and self.board.part_time and not self.board.lossless_counter


def loop(scenario, step_s, hurried=False):
    scenario.hold(IDLE_W, 0.3)
    for _ in range(min(150, round(12 / step_s))):
        scenario.train(step_s, 1, named=False)
        if hurried:
            scenario.do("peek", len(scenario.names) - 1)


def cycles(scenario, cycle_s, count=24):
    dice = scenario.random
    cycle_s *= dice.choice([1, dice.uniform(0.99, 1.02), dice.uniform(0.95, 1.05)])
    high_w, low_w, duty = dice.uniform(400, 680), dice.uniform(90, 250), dice.uniform(0.3, 0.7)
    square_wave(scenario, cycle_s, high_w, low_w, duty, count)


def square_wave(scenario, cycle_s, high_w, low_w, duty, count):
    """Measured in `count` windows of 500 ms, which know nothing of its cycle."""
    edges = [(index * 0.5, None) for index in range(count + 1)]
    for index in range(int(count * 0.5 / cycle_s) + 1):
        edges += [(index * cycle_s, high_w), ((index + duty) * cycle_s, low_w)]
    now_s, window = 0, None
    for time_s, power_w in sorted(edges, key=lambda edge: edge[0]):
        if time_s > count * 0.5:
            break
        scenario.wait(time_s - now_s)
        now_s = time_s
        if power_w:
            scenario.hold(power_w, 0)
            continue
        if window is not None:
            scenario.do("end", window)
        window = scenario.begin() if time_s < count * 0.5 else None


def bursts(scenario):
    """Lone windows of 30 ms to 1 s, each around a job of its own."""
    for _ in range(16):
        scenario.hold(IDLE_W, scenario.random.uniform(0.2, 1.5))
        with scenario.window():
            scenario.hold(scenario.random.uniform(250, 680), 10 ** scenario.random.uniform(-1.5, 0))
    scenario.hold(IDLE_W, 0.1)


def brief_job(scenario):
    """Two seconds with no windows, as under `joules run`."""
    scenario.hold(IDLE_W, scenario.random.uniform(0, 0.2))
    for _ in range(3):
        scenario.hold(scenario.random.uniform(250, 680), 0.63)


LOADS = {
    **{f"{step_s * 1e3:g} ms steps": (loop, step_s) for step_s in STEPS_S},
    "130 ms steps, read at once": (loop, 0.13, True),
    **{f"{cycle_s * 1e3:g} ms cycle": (cycles, cycle_s) for cycle_s in IN_STEP_S + OUT_OF_STEP_S},
    "lone windows": (bursts,),
    "2 s total": (brief_job,),
}


def phase_runs(step_s, seeds=JUDGED_SEEDS[:70]):
    """Each board with its run of four phases; or, with no `step_s`, of steps between stalls."""

    def run(seed):
        board = random_boards.draw(seed)
        scenario = Scenario(board.boards, seed, **board.settings).open()
        scenario.train(step_s, 200) if step_s else stalling(scenario)
        return board, scenario.run()

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(run, seeds))


def play(seed, load, **more):
    board = random_boards.draw(seed)
    scenario = Scenario(board.boards, seed, **board.settings, **more)
    scenario.random = random.Random(f"{seed} {load}")
    function, *arguments = LOADS[load]
    function(scenario.open(), *arguments)
    run = scenario.run()
    return Case(board, seed, load, run.steps or [run.total], run)


def survey(seeds=JUDGED_SEEDS, loads=LOADS):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(play, *zip(*((seed, load) for seed in seeds for load in loads))))
