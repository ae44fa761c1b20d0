"""The record's readings, and `joules report --reanalyse`."""

import json
import math
import sys
import tempfile
from pathlib import Path

import nvsim
import pytest
import random_boards
import record_schema
import survey
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from paths import SAMPLES
from report_harness import refusal, report, succeed, table
from scenario import Scenario


def rows_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def rewrite(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def erase_figures(value):
    """So that nothing but the readings can bring them back."""
    if isinstance(value, list):
        return [erase_figures(item) for item in value]
    if not isinstance(value, dict):
        return value
    erased = {"energy_j", "total_energy_j", "error_j", "avg_power_w", "peak_power_w", "power_w"}
    erased |= {"step_energy_j", "mean_step_energy_j", "energy_per_step_j", "device_energy_j"}
    return {key: None if key in erased else erase_figures(item) for key, item in value.items()}


def assert_alike(live, again, where="report"):
    if isinstance(live, dict):
        assert list(live) == list(again), where
        for key in live:
            assert_alike(live[key], again[key], f"{where}.{key}")
    elif isinstance(live, list):
        assert len(live) == len(again), where
        for index, pair in enumerate(zip(live, again)):
            assert_alike(*pair, f"{where}[{index}]")
    elif isinstance(live, float):
        # Records round joules to three decimals.
        assert again == pytest.approx(live, rel=0.001, abs=0.002), where
    else:
        assert live == again, where


def figures(cli, path, *arguments):
    def numbers(row):
        return {key: float(text) for key, text in row.items() if key.endswith("_j") and text}

    tables = {
        kind: [numbers(row) for row in table(cli, kind, *arguments, path)]
        for kind in ("steps", "samples")
    }
    return {"whole": report(cli, *arguments, path), **tables}


def recorded(path, boards="datacenter", seed=0, **more):
    return Scenario(boards, seed, options={"output": path}, **more).open()


EVENTS = [("fault", 0, fault) for fault in ("lost", "reset", "frozen", "stuck", "flaky", "none")]
EVENTS += [("starve", 3e9), ("wall", 60e9), ("rival", 0.01e9)]
moves = st.one_of(
    st.tuples(st.just("hold"), st.integers(70, 680), st.floats(0, 4)),
    st.tuples(st.just("train"), st.sampled_from([0.035, 0.13, 0.35]), st.integers(1, 30)),
    st.tuples(st.just("cycles"), st.sampled_from(survey.IN_STEP_S), st.integers(1, 6)),
    st.tuples(st.just("event"), st.sampled_from(EVENTS)),
)


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.integers(0, 999), min_size=1, max_size=2), st.lists(moves, max_size=6))
def test_reanalysis_gives_the_live_figures(cli, seeds, script):
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/run.jsonl"
        boards = ",".join(random_boards.draw(seed).boards for seed in seeds)
        scenario = recorded(path, boards, seeds[0])
        scenario.wait(0.01)
        for verb, *arguments in script:
            if verb == "event":
                scenario.do(*arguments[0])
            elif verb == "cycles":
                survey.cycles(scenario, *arguments)
            else:
                getattr(scenario, verb)(*arguments)
        scenario.run()
        live = figures(cli, path)
        rewrite(path, erase_figures(rows_of(path)))
        assert_alike(live, figures(cli, path, "--reanalyse"))


@pytest.mark.parametrize("kind", range(len(random_boards.KINDS)))
@pytest.mark.parametrize("load", ["35 ms steps", "20 ms cycle", "130 ms steps, read at once"])
def test_readings_take_at_most_500_bytes_a_second(tmp_path, kind, load):
    path = tmp_path / "run.jsonl"
    run = survey.play(kind, load, options={"output": path}).run
    lines = [line for line in path.read_bytes().splitlines() if b'"type":"readings"' in line]
    # The first row also holds the 2.4 s that the driver's buffer had before the run.
    assert sum(map(len, lines)) / (run.total.duration_s + 2.4) <= 500


@pytest.mark.parametrize("command", ["run", "wrap"])
def test_a_real_run_keeps_its_readings_unless_told_not_to(cli, simulate, tmp_path, command):
    simulate("datacenter,nobuffer")
    job = [sys.executable, "-S", nvsim.__file__, "300:1.2", "600:1.2"]
    on, off = tmp_path / "on.jsonl", tmp_path / "off.jsonl"
    succeed(cli, command, "-o", on, *job)
    succeed(cli, command, "-o", off, "--readings", "off", "true")
    assert "readings" in record_schema.check(on)
    assert "readings" not in record_schema.check(off)
    live = report(cli, on)
    rewrite(on, erase_figures(rows_of(on)))
    assert_alike(live, report(cli, "--reanalyse", on))
    assert "it has no readings" in refusal(cli, "report", "--reanalyse", off)


def steady_record(path, power_w=400):
    scenario = recorded(path)
    scenario.hold(power_w, 9)
    scenario.run()
    return rows_of(path)


def test_the_figures_follow_the_readings(cli, tmp_path):
    low, high = steady_record(tmp_path / "low", 300), steady_record(tmp_path / "high", 600)
    swapped = iter(
        {**row, "session": low[0]["session"]} for row in high if row["type"] == "readings"
    )
    rewrite(tmp_path / "low", [next(swapped) if row["type"] == "readings" else row for row in low])
    assert report(cli, tmp_path / "low")["total_energy_j"] == pytest.approx(2700, rel=0.01)
    again = report(cli, "--reanalyse", tmp_path / "low")
    assert again["total_energy_j"] == pytest.approx(5400, rel=0.01)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda row: {**row, "type": "other"}, "some of its readings are missing"),
        (lambda row: {**row, "devices": ["not readings"]}, "its readings are damaged"),
        (lambda row: {**row, "devices": []}, "its readings are damaged"),
    ],
)
def test_spoiled_readings_are_refused_and_the_record_still_opens(cli, tmp_path, spoil, cause):
    path = tmp_path / "run.jsonl"
    rows = steady_record(path)
    rewrite(path, [spoil(row) if row.get("number") == 2 else row for row in rows])
    assert cause in refusal(cli, "report", "--reanalyse", path)
    assert report(cli, path)["total_energy_j"] == rows[-1]["total_energy_j"]


def test_a_killed_run_is_reanalysed_as_far_as_its_readings_go(cli, tmp_path):
    path = tmp_path / "run.jsonl"
    rows = [row for row in steady_record(path) if row.get("elapsed_s", 0) < 7.5]
    rewrite(path, rows[:-1])
    live = report(cli, path)
    assert math.isclose(live["total_energy_j"], 2800, rel_tol=0.01)
    assert_alike(live, report(cli, "--reanalyse", path))


def test_an_older_record_beside_a_new_one_keeps_its_figures(cli, tmp_path):
    steady_record(tmp_path / "new.jsonl")
    paths = [
        SAMPLES / "format-1.jsonl",
        tmp_path / "new.jsonl",
    ]
    live, again = report(cli, *paths), report(cli, "--reanalyse", *paths)
    assert any("keeps its recorded figures" in warning for warning in again["warnings"])
    assert again["total_energy_j"] == pytest.approx(live["total_energy_j"], rel=1e-6)


def test_sessions_that_share_a_file_and_a_run_id_are_told_apart(cli, tmp_path):
    sessions = [steady_record(tmp_path / f"{power_w}", power_w) for power_w in (300, 600)]
    for row in sessions[1]:
        row["session"] = "another"
        if row["type"] == "session_start":
            row["hostname"] = "another"
        for device in row.get("devices", []) if row["type"] != "readings" else []:
            device["id"] = "another"
    rewrite(tmp_path / "both", [row for pair in zip(*sessions) for row in erase_figures([*pair])])
    assert report(cli, "--reanalyse", tmp_path / "both")["total_energy_j"] == pytest.approx(
        8100, rel=0.01
    )


def test_the_sample_of_stored_readings_stays_readable(cli):
    path = SAMPLES / "readings.jsonl"
    stored, again = report(cli, path), report(cli, "--reanalyse", path)
    assert (again["steps"], again["complete"], again["warnings"]) == (7, True, [])
    assert again["total_energy_j"] == pytest.approx(stored["total_energy_j"], abs=stored["error_j"])


def test_a_counter_call_that_was_stopped_moves_no_energy(cli):
    steps = table(cli, "steps", "--reanalyse", SAMPLES / "stopped.jsonl")
    powers_w = [float(step["energy_j"]) / float(step["duration_s"]) for step in steps]
    assert len(steps) > 20 and powers_w == pytest.approx([400] * len(steps), rel=0.03)
