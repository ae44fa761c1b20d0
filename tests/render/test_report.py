"""`joules report` on one machine's records, against figures worked out here."""

import itertools
import json
import random
import re
import signal

import numpy as np
import pytest
from cli_harness import python, rows, wait_until
from made_records import Session, Span, even_steps, gpu, save, zone
from report_harness import near, refusal, report, succeed, table, text


def uneven_run(count=301, drift=0.0):
    """Steps of varying power and length, with gaps between them."""
    chance = random.Random(1)
    levels, spans, time_s = [(-1, 70)], [], 2.0
    for n in range(count):
        length_s = round(chance.uniform(0.2, 0.3), 3)
        levels += [(time_s, chance.uniform(380, 420) * (1 + drift * n / count))]
        levels += [(time_s + length_s, 90)]
        spans += [Span(n, time_s, time_s + length_s, {"units": 1000 + n})]
        time_s += length_s + 0.05
    return Session([gpu(0, levels), zone("package-0", 50)], 0, round(time_s + 3, 3), spans)


def test_the_figures_match_an_independent_computation(cli, tmp_path):
    run = uneven_run()
    board = run.devices[0]
    steps_j = np.array([board.energy_j(s.start_s, s.end_s) for s in run.spans])
    steps_s = np.array([s.end_s - s.start_s for s in run.spans])
    total_j = board.energy_j(0, run.end_s)

    result = report(cli, run.save(tmp_path / "r.jsonl"))

    assert result["total_energy_j"] == near(total_j)
    assert (result["error_j"], result["scope"], result["complete"]) == (1, "gpu", True)
    assert result["kinds"]["cpu"]["energy_j"] == near(50 * run.end_s)
    assert [d["in_total"] for d in result["devices"]] == [True, False]
    assert result["step_energy_j"] == near(steps_j.sum())
    assert result["outside_energy_j"] == near(total_j - steps_j.sum())
    assert result["energy_per_unit_j"] == near(steps_j.sum() / sum(range(1000, 1301)))
    for key, values in ("energy_j", steps_j), ("duration_s", steps_s):
        slope = np.polyfit(np.arange(len(values)), values, 1)[0]
        assert result["per_step"][key] == {
            "mean": near(values.mean()),
            "median": near(np.median(values)),
            "deviation": near(values.std(ddof=1)),
            "p05": near(np.percentile(values, 5)),
            "p95": near(np.percentile(values, 95)),
            "min": near(values.min()),
            "max": near(values.max()),
            "trend": pytest.approx(slope * 300 / values.mean(), abs=1e-5),
            "trend_exceeds_noise": False,
        }
    assert [s["step"] for s in result["costliest_steps"]] == list(np.argsort(-steps_j)[:5])


def test_a_drift_is_a_trend(cli, tmp_path):
    path = uneven_run(drift=0.3).save(tmp_path / "r.jsonl")
    spread = report(cli, path)["per_step"]["energy_j"]
    assert spread["trend_exceeds_noise"]
    assert spread["trend"] == pytest.approx(0.3 / 1.15, abs=0.04)
    assert re.search(r"energy per step .* \+2\d\.\d% from start to end", text(cli, path))


def test_watt_hours_and_cost(cli, tmp_path):
    path = Session([gpu(0, 364722 / 746)], 0, 746, interval_s=100).save(tmp_path / "r.jsonl")
    shown = text(cli, path, "--price-kwh", "$0.12")
    assert "364722 J (101.31 Wh) +/-1.0 J" in shown
    assert re.search(r"electricity +\$0\.012\n", shown)
    result = report(cli, path, "--price-kwh", "0.12")
    assert result["energy_wh"] == near(364722 / 3600)
    assert result["electricity_cost"] == pytest.approx(364722 / 3.6e6 * 0.12)


def test_a_long_run_is_given_in_hours_too(cli, tmp_path):
    run = Session([gpu(0, 100)], 0, 9000, interval_s=1000)
    assert "9000 s (2.5 h)" in text(cli, run.save(tmp_path / "r.jsonl"))


def test_a_row_for_many_steps_counts_as_that_many(cli, tmp_path):
    spans = [Span(10, 0, 10, {"step_gap": 10}), Span(11, 10, 12)]
    result = report(cli, Session([gpu(0, 100)], 0, 13, spans).save(tmp_path / "r.jsonl"))
    assert (result["steps"], result["total_steps"]) == (11, 2)
    assert result["mean_step_energy_j"] == near(1200 / 11)
    assert [s["energy_per_step_j"] for s in result["costliest_steps"]] == [200, 100]


def test_an_incomplete_step_is_left_out_of_the_statistics(cli, tmp_path):
    spans = [*even_steps(4, 1), Span(5, 4, 5, {"complete": False, "energy_j": 3.0})]
    result = report(cli, Session([gpu(0, 100)], 0, 5, spans).save(tmp_path / "r.jsonl"))
    assert (result["steps"], result["per_step"]["energy_j"]["min"]) == (5, 100)


def test_throttled_idle_and_unlike_gpus(cli, tmp_path):
    resting = [(-1, 500), (20, 70), (22, 500)]
    boards = [
        gpu(0, 500, telemetry=True, throttled=(5, 12)),
        gpu(1, resting, telemetry=True),
        gpu(2, resting),
        gpu(3, 350, telemetry=True),
        gpu(4, 100, name="NVIDIA L4", limit_w=None),
    ]
    path = Session(boards, 0, 40).save(tmp_path / "r.jsonl")
    devices = report(cli, path)["devices"]
    assert [d["throttled_s"] for d in devices] == [7, 0, None, 0, None]
    assert [d["idle_power_w"] for d in devices] == [None, 70, None, None, None]
    assert [d["idle_s"] for d in devices] == [None] * 5  # Samples would hide short stalls.
    assert [d["unlike_peers"] for d in devices] == [False, False, False, True, False]
    assert devices[3]["peer_ratio"] == pytest.approx(350 / 478.5, abs=1e-4)
    assert re.search(r"gpu0 .*throttled by power_cap\n(.*\n)*  gpu3 .*0\.73x", text(cli, path))


def test_a_flight_recorder_keeps_the_total_but_only_its_last_states(cli, tmp_path):
    head, *body = Session([gpu(0, 500, telemetry=True, throttled=(90, 100))], 0, 100).rows()
    (device,) = report(cli, save(tmp_path / "r.jsonl", [head, *body[-6:]]))["devices"]
    assert (device["energy_j"], device["throttled_s"]) == (50_000, 5)


def phased_run(**settings):
    levels = [(n + at, watts) for n in range(10) for at, watts in ((0, 200), (0.25, 600))]
    spans = [Span("forward", n, n + 0.25, {"units": 8}) for n in range(10)]
    spans += [Span("backward", n + 0.25, n + 1) for n in range(10)]
    return Session([gpu(0, levels), zone("package-0", 40)], 0, 10, spans, **settings)


@pytest.mark.parametrize("killed", [False, True])
def test_phases_come_from_their_rows_or_else_from_windows(cli, tmp_path, killed):
    phases = report(cli, phased_run(killed=killed).save(tmp_path / "r.jsonl"))["phases"]
    keys = "name", "count", "energy_j", "duration_s", "energy_per_unit_j", "complete"
    assert [[phase[key] for key in keys] for phase in phases] == [
        ["forward", 10, 500, 2.5, 6.25, not killed],
        ["backward", 10, 4500, 7.5, None, not killed],
    ]


def test_another_scope_reaches_totals_steps_and_phases(cli, tmp_path):
    run = phased_run()
    run.devices = [*run.devices, zone("package-0/core", 30, inside=True)]
    run.spans = [*run.spans, *even_steps(10, 1)]
    result = report(cli, run.save(tmp_path / "r.jsonl"), "--scope", "all")
    assert (result["scope"], result["total_energy_j"]) == ("gpu,cpu", 5400)
    assert (result["mean_step_energy_j"], result["peak_power_w"]) == (540, None)
    assert [phase["energy_j"] for phase in result["phases"]] == [600, 4800]


def test_a_killed_run_counts_up_to_its_last_row(cli, tmp_path):
    run = Session([gpu(0, 100)], 0, 7.9, even_steps(15, 0.5), killed=True)
    path = run.save(tmp_path / "r.jsonl")
    result = report(cli, path)
    assert (result["total_energy_j"], result["duration_s"], result["steps"]) == (750, 7.5, 15)
    assert (result["complete"], result["error_j"], result["exit_code"]) == (False, None, None)
    done = succeed(cli, "report", path)
    assert b"Run run (incomplete)" in done.stdout
    assert b"was killed" in done.stderr


def test_a_run_killed_at_once_has_no_energy_rather_than_zero(cli, tmp_path):
    result = report(cli, Session([gpu(0, 100)], 0, 0.5, killed=True).save(tmp_path / "r.jsonl"))
    assert (result["total_energy_j"], result["complete"]) == (None, False)


def test_a_file_with_several_runs_is_reported_run_by_run(cli, tmp_path):
    path = tmp_path / "r.jsonl"
    Session([gpu(0, 100)], 0, 10, even_steps(5, 2), run_id="first").save(path)
    Session([gpu(0, 300)], 60, 70, even_steps(2, 5, 60), run_id="second").save(path)

    result = report(cli, path)
    assert (result["total_energy_j"], result["duration_s"], result["steps"]) == (4000, 20, 7)
    runs = [(run["run_id"], run["mean_step_energy_j"]) for run in result["runs"]]
    assert runs == [("first", 200), ("second", 1500)]
    titles = re.findall(r"^(?:Run|All) \w+", text(cli, path), re.MULTILINE)
    assert titles == ["Run first", "Run second", "All records"]
    assert report(cli, path, "--run-id", "second")["total_energy_j"] == 3000
    assert "choose among first, second" in refusal(cli, "report", "--run-id", "third", path)


def test_a_rotated_record_is_one_record_and_a_copy_adds_nothing(cli, tmp_path):
    head, *body = Session([gpu(0, 100)], 0, 30, even_steps(30, 1)).rows()
    whole = report(cli, save(tmp_path / "whole.jsonl", [head, *body]))
    save(tmp_path / "logs" / "r.jsonl.1", [head, *body[:25]])
    save(tmp_path / "logs" / "r.jsonl", [head, *body[25:]])
    save(tmp_path / "logs" / "copy.jsonl", [head, *body[25:]])
    assert report(cli, tmp_path / "logs") == whole


def test_csv_of_steps(cli, tmp_path):
    spans = [
        Span(1, 0, 2, {"train_metrics": {"loss": 2.5, "step": 9.0}, "units": 50}),
        Span(3, 2, 3, {"train_metrics": {"lr": -1e-5}, "step_gap": 2}),
    ]
    steps = table(cli, "steps", Session([gpu(0, 100)], 0, 3, spans).save(tmp_path / "r.jsonl"))
    keys = (
        "ts",
        "step",
        "energy_per_step_j",
        "energy_per_unit_j",
        "loss",
        "train_metrics.step",
        "lr",
    )
    assert [[step[key] for key in keys] for step in steps] == [
        ["2026-03-01T12:00:02.000Z", "1", "200.0", "4", "2.5", "9", ""],
        ["2026-03-01T12:00:03.000Z", "3", "50.0", "", "", "", "-1e-05"],
    ]


def test_csv_of_samples_adds_up_to_each_device(cli, tmp_path):
    run = uneven_run(20)
    samples = table(cli, "samples", run.save(tmp_path / "r.jsonl"))
    for device in run.devices:
        energy_j = sum(float(row["energy_j"]) for row in samples if row["id"] == device.id)
        assert energy_j == near(device.energy_j(0, run.end_s))


def test_the_rounding_of_a_records_end_does_not_distort_the_last_power(cli, tmp_path):
    run = Session([gpu(0, 200)], 0, 2.0014, end={"duration_s": 2.001})
    last = table(cli, "samples", run.save(tmp_path / "r.jsonl"))[-1]
    assert (float(last["duration_s"]), float(last["energy_j"])) == (0.001, near(0.28))
    assert float(last["power_w"]) == pytest.approx(200, rel=1e-3)


def test_users_text_stays_text(cli, tmp_path):
    odd = '=cmd("a,b")\x1b[31m\n</script>'
    spans = [Span(odd, 0, 1), Span(1, 0, 1, {"train_metrics": {"@SUM(A1)": 1.0}})]
    start = {"cmd": [odd], "labels": {odd: odd}}
    run = Session([gpu(0, 1, name=odd)], 0, 2, spans, run_id=odd, host="+" + odd, start=start)
    path = run.save(tmp_path / "r.jsonl")
    escaped = odd.replace("\x1b", "\\x1b").replace("\n", "\\x0a")

    assert "\x1b" not in text(cli, path)
    assert f"\n  {escaped}  " in text(cli, path)
    result = report(cli, path)
    assert (result["labels"], result["phases"][0]["name"]) == ({odd: odd}, odd)
    (step,) = table(cli, "steps", path)
    assert (step["run_id"], step["'@SUM(A1)"]) == ("'" + escaped, "1")
    assert table(cli, "samples", path)[0]["hostname"] == "'+" + escaped


def test_a_real_record_gives_its_own_closing_row(cli, simulate, tmp_path):
    simulate("datacenter*2")
    loop = "import time\nfor n in range(6): print('step', n, flush=True); time.sleep(0.05)"
    succeed(cli, "wrap", "-o", "r.jsonl", "--region", "FR", "--price-kwh", "0.2", *python(loop))
    (end,) = rows(tmp_path / "r.jsonl", "session_end")
    result = report(cli, "r.jsonl")
    assert end["steps"] == 5
    end["energy_per_step_j"] = end["mean_step_energy_j"]  # The record's is matcha's.
    for key in end.keys() - {"type", "ts", "session", "gpus", "devices"}:
        figure = isinstance(end[key], float)
        assert result[key] == (pytest.approx(end[key], rel=1e-3, abs=5e-3) if figure else end[key])
    for key in "gpus", "devices":
        assert [d["energy_j"] for d in result[key]] == [d["energy_j"] for d in end[key]]


def test_a_really_killed_run(cli, simulate, tmp_path):
    simulate(noise_w=0)
    recorder = cli.start("record", "-o", "r.jsonl", "-s", "100ms")
    wait_until(lambda: len(rows(tmp_path / "r.jsonl", "sample")) > 3)
    recorder.send_signal(signal.SIGKILL)
    recorder.wait()
    result = report(cli, "r.jsonl")
    assert result["duration_s"] == rows(tmp_path / "r.jsonl", "sample")[-1]["elapsed_s"]
    assert result["total_energy_j"] == pytest.approx(70 * result["duration_s"], rel=0.01)
    assert not result["complete"]


def test_an_estimate_is_not_a_total(cli):
    succeed(cli, "run", "-o", "r.jsonl", *python("sum(range(10**6))"))
    result = report(cli, "r.jsonl")
    assert result["total_energy_j"] is None
    assert result["estimated_energy_j"] > 0
    assert re.search(r"energy +not measured\n +estimated .*not a measurement", text(cli, "r.jsonl"))


def test_a_million_steps_are_sampled_for_their_median(cli, tmp_path):
    head, *_, tail = Session([gpu(0, 1)], 0, 1).rows()
    path = save(tmp_path / "r.jsonl", [head])
    lines = [
        json.dumps({"type": "step", "ts": "", "run_id": "run", "energy_j": energy_j})[:-1]
        + ',"duration_s":0,"start_s":0}\n'
        for energy_j in (1, 2, 3)
    ]
    with path.open("a") as file:
        for line, count in zip(lines, (530_000, 10_000, 540_000)):
            file.writelines(itertools.repeat(line, count))
    save(path, [tail])
    done = succeed(cli, "report", "--json", path, timeout=300)
    spread = json.loads(done.stdout)["per_step"]["energy_j"]
    # The first million alone would give 1.
    assert 2 <= spread["median"] <= 3
    assert spread["mean"] == near((530 + 20 + 1620) / 1080)
