"""The command and the Python package on recordings of real boards, from $JOULES_DATA/traces."""

import csv
import json
import time

import pytest
from cli_harness import rows
from loads import TRACES
from report_harness import report
from scenario import Scenario
from sdk_child import python

pytestmark = pytest.mark.skipif(not TRACES, reason="JOULES_DATA is not set")

NAMES = {
    "a100": "NVIDIA A100-PCIE-40GB",
    "rtx3090": "NVIDIA GeForce RTX 3090",
    "v100": "Tesla V100-SXM2-16GB",
}
# No counter was recorded. The A100's is made from its external meter, with either gain.
METERED = [
    (f"{board}_{load}", counter)
    for load in ("square", "step")
    for board, counter in [
        ("a100", ":counter=1"),
        ("a100", ":counter=1:counter_gain=0.95"),
        ("rtx3090", ""),
    ]
]
UNMETERED = ["a100_cadence", "v100_cadence"]
# Both boards read 5 to 6% below the external meter under a steady load.
GAIN_ERROR = 0.06

WINDOWS = """
    import json, time, joules
    with joules.Meter(sync=None) as meter:
        windows = []
        # A new window every quarter of a second, each a second long.
        for turn in range(32):
            if turn >= 4:
                windows[turn - 4].__exit__(None, None, None)
            if turn < 28:
                windows.append(meter.window(f"lane {turn % 4}").__enter__())
            time.sleep(0.25)
    results = [meter.summary(), *(window.result() for window in windows)]
    keys = "duration_s", "energy_j", "error_j", "complete"
    print(json.dumps([[round(r.start_s * 1e9), *(getattr(r, k) for k in keys)] for r in results]))
"""


def boards(recording, more=""):
    name = NAMES[recording.partition("_")[0]]
    return f"replay:file={TRACES}/{recording}_nvml.csv:name={name}{more}"


def metered(recording, counter):
    return boards(recording, f":meter={TRACES}/{recording}_meter.csv{counter}")


def replaying(simulate, recording, counter):
    sim = simulate(metered(recording, counter))
    sim.replay_start(time.monotonic_ns() + 600_000_000)
    return sim


def excess_j(energy_j, error_j, true_j):
    return abs(energy_j - true_j) - error_j - GAIN_ERROR * true_j


def real_excess_j(sim, start_ns, duration_s, energy_j, error_j, complete):
    assert complete
    true_j = sim.true_energy_j(start_ns, start_ns + round(duration_s * 1e9))
    return excess_j(energy_j, error_j, true_j)


def test_every_recording_is_replayed():
    replayed = {*UNMETERED, *(recording for recording, _ in METERED)}
    assert {path.name for path in TRACES.glob("*_nvml.csv")} == {f"{r}_nvml.csv" for r in replayed}


@pytest.mark.parametrize(("recording", "counter"), METERED)
def test_the_total_of_a_run(cli, simulate, tmp_path, recording, counter):
    sim = replaying(simulate, recording, counter)
    assert cli.run("run", "-o", tmp_path / "run.jsonl", "sleep", "8").returncode == 0
    start, *_, end = rows(tmp_path / "run.jsonl")
    figures = [end[key] for key in ("duration_s", "total_energy_j", "error_j", "complete")]
    assert real_excess_j(sim, start["analysis"]["start_ns"], *figures) <= 0
    assert end["error_j"] <= 0.15 * end["total_energy_j"]


@pytest.mark.parametrize(("recording", "counter"), METERED)
def test_every_one_second_window_wherever_its_edges_fall(recording, counter):
    for seed in range(10):
        scenario = Scenario(metered(recording, counter), seed)
        scenario.do("replay", 3_500_000_000)
        scenario.open(3).wait(seed * 0.025)
        for turn in range(32):
            if turn >= 4:
                scenario.do("end", turn - 4)
            if turn < 28:
                scenario.begin(f"lane {turn % 4}")
            scenario.wait(0.25)
        windows = scenario.run(after_w=None).windows.values()
        assert len(windows) == 28 and all(window.complete for window in windows)
        assert max(excess_j(each.energy_j, each.error_j, each.true_j) for each in windows) <= 0


@pytest.mark.parametrize(("recording", "counter"), METERED)
def test_the_total_and_one_second_windows_in_python(env, simulate, recording, counter):
    sim = replaying(simulate, recording, counter)
    done = python(WINDOWS, env=env)
    assert done.returncode == 0, done.stderr
    total_j, *windows_j = (real_excess_j(sim, *result) for result in json.loads(done.stdout))
    assert total_j <= 0 and len(windows_j) == 28
    # The scheduler chooses the edges and readings here, so the bound's 95% is what can be asked.
    assert sum(excess <= 0 for excess in windows_j) >= 0.95 * 28


@pytest.mark.parametrize("recording", UNMETERED)
def test_a_long_recording_gives_the_integral_of_its_readings(recording):
    with (TRACES / f"{recording}_nvml.csv").open() as file:
        polls = [
            (float(row["t_ms"]) / 1e3, float(row["instant_w"])) for row in csv.DictReader(file)
        ]
    held_j = sum(
        power_w * (end_s - start_s) for (start_s, power_w), (end_s, _) in zip(polls, polls[1:])
    )
    scenario = Scenario(boards(recording)).open()
    scenario.do("replay", 0)
    scenario.wait(polls[-1][0])
    run = scenario.run(after_w=None)
    assert (run.total.complete, run.warnings) == (True, [])
    assert run.total.energy_j == pytest.approx(held_j, rel=0.005)


@pytest.mark.parametrize(
    ("recording", "limit_w", "load_s"), [("a100_step", 250, 5.97), ("rtx3090_step", 350, 5.93)]
)
def test_the_idle_time_of_a_recording(cli, recording, limit_w, load_s):
    options = {"output": cli.directory / "r.jsonl"}
    scenario = Scenario(boards(recording, f":limit_w={limit_w}"), options=options).open()
    scenario.do("replay", 0)
    scenario.wait(12.5)
    scenario.run(after_w=None)
    assert report(cli, "r.jsonl")["devices"][0]["idle_s"] == pytest.approx(12.5 - load_s, rel=0.03)
