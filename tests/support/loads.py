"""The runs that both the accuracy tests and bench/accuracy.py make."""

import csv
import os
from pathlib import Path

from scenario import IDLE_W, PHASES, Scenario

RAPL = ""
STEPPED = [(300, 0.7), (650, 1.1), (150, 0.5), (480, 0.7)]
# Recordings that are not ours to ship: see docs/internals/contributing.md.
TRACES = Path(os.environ["JOULES_DATA"], "traces") if os.environ.get("JOULES_DATA") else None
SQUARE_WAVES = {
    "A100": ("a100", "NVIDIA A100-PCIE-40GB"),
    "RTX 3090": ("rtx3090", "NVIDIA GeForce RTX 3090"),
}


def stepped_run(boards, seed, rival_s=None, **settings):
    """Three seconds at four levels of power, with the machine idle before and after."""
    scenario = Scenario(boards, seed, **settings).open()
    if rival_s:
        scenario.do("rival", rival_s * 1e9)
    for power_w, duration_s in STEPPED:
        scenario.hold(power_w, duration_s)
    return scenario.run()


def training_run(boards, seed, step_s, count, phases=PHASES, vary=0.1, **settings):
    scenario = Scenario(boards, seed, **settings).open()
    scenario.hold(IDLE_W, 0.3)
    scenario.train(step_s, count, phases, vary=vary)
    return scenario.run()


def stalling(scenario, count=300):
    """Steps of 45 ms, each after 20 to 90 ms of waiting for data."""
    for _ in range(count):
        scenario.hold(IDLE_W, scenario.random.uniform(0.02, 0.09))
        with scenario.window():
            scenario.hold(580, 0.045)


def layered(scenario, blocks, layers, layer_s, count):
    """A model of blocks, whose layers are of two kinds in turn, each with a power of its own."""
    powers_w = [
        [scenario.random.uniform(-60, 60) + base_w + 200 * (n % 2) for n in range(layers)]
        for base_w in (scenario.random.uniform(180, 400) for _ in range(blocks))
    ]
    for _ in range(count):
        scenario.hold(100, scenario.random.uniform(0.01, 0.04))
        for block in range(blocks):
            with scenario.window(f"block {block}"):
                for layer, power_w in enumerate(powers_w[block]):
                    with scenario.window(f"layer {block}.{layer}"):
                        scenario.hold(power_w, layer_s * scenario.random.uniform(0.9, 1.1))


def square_wave(board, name, seed=0, shift_s=0, more=""):
    """Replays a recorded square wave, with windows where the external meter saw it on and off."""
    with (TRACES / f"{board}_square_meter.csv").open() as file:
        rows = ((float(row["t_ms"]), float(row["meter_w"])) for row in csv.DictReader(file))
        meter_w = [power_w for time_ms, power_w in rows if 0 <= time_ms < 7800]
    ranked_w = sorted(meter_w)
    middle_w = (ranked_w[len(meter_w) // 5] + ranked_w[-len(meter_w) // 5]) / 2
    edges_ms = [0]
    for time_ms, power_w in enumerate(meter_w):
        on = len(edges_ms) % 2 == 1
        if (power_w > middle_w) != on and time_ms - edges_ms[-1] > 30:
            edges_ms.append(time_ms)

    recording = TRACES / f"{board}_square_nvml.csv"
    scenario = Scenario(f"replay:file={recording}:name={name}{more}", seed)
    lead_s = 0.5
    scenario.do("replay", round((3.2 + lead_s + shift_s) * 1e9))
    scenario.open(3)
    scenario.wait(3.2 + lead_s - scenario.time_ns / 1e9)
    truths_j = {"on": 0, "off": 0}
    for index, (start_ms, end_ms) in enumerate(zip(edges_ms, edges_ms[1:])):
        phase = "off" if index % 2 else "on"
        truths_j[phase] += sum(meter_w[start_ms:end_ms]) / 1e3
        with scenario.window(phase):
            scenario.wait((end_ms - start_ms) / 1e3)
    outcome = scenario.run(after_w=None)
    for phase, true_j in truths_j.items():
        outcome.phases[phase].true_j = true_j
    return outcome
