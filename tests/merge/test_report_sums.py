"""Sums, means and units in `report` and `diff`: from closing rows, or else with overlap once."""

import json
import random
import re

import pytest
from made_records import Session, Span, even_steps, gpu, save, zone
from report_harness import near, report, succeed, table, text

CAUSE = "in_step"


def per_unit(energy_j, units, unit="token", error_j=0):
    figures = {"energy_per_unit_j": energy_j / units, "error_per_unit_j": error_j / units}
    return {"units": units, "unit": unit, **figures}


def fitted(energy_j, steps, error_j, units=None, unit="token"):
    """The fields that the whole fit gives to a session_end."""
    end = {"step_energy_j": energy_j, "step_energy_error_j": error_j, "step_cause": None}
    end |= {"mean_step_energy_j": energy_j / steps, "mean_step_error_j": error_j / steps}
    return end | (
        {"units_of": "steps", **per_unit(energy_j, units, unit, error_j)} if units else {}
    )


def keep(sessions, directory):
    for number, session in enumerate(sessions):
        session.save(directory / "job" / f"{number}.jsonl")
    return directory / "job"


def figures(result, *keys):
    return [result[key] for key in keys]


def worker(rank, board, closing=True, unit="token", **settings):
    """Ten steps of 100 units, each with a window. The rows hold 1,000 J, and the fit 1,200 J."""
    spans = [Span(n, 2 * n, 2 * n + 1, {"units": 100, "unit": unit}) for n in range(10)]
    spans += [Span("decode", span.start_s, span.end_s, span.more) for span in spans]
    if closing:
        settings["end"] = fitted(1200, 10, 30, 1000, unit)
        settings["phases"] = {"decode": {"energy_j": 1200, **per_unit(1200, 1000, unit, 30)}}
    return Session([gpu(board, 100)], 0, 20, spans, rank=rank, **settings)


def test_sums_and_means_are_those_of_the_whole_fit(cli, tmp_path):
    path = worker(None, 0).save(tmp_path / "r.jsonl")
    result = report(cli, path)
    assert figures(result, "step_energy_j", "step_energy_error_j") == [1200, 30]
    assert figures(result, "mean_step_energy_j", "mean_step_error_j") == [120, 3]
    assert figures(result, "energy_per_step_j", "outside_energy_j") == [120, 800]
    assert figures(result["per_step"]["energy_j"], "mean", "median") == [120, 100]
    for found in result, result["phases"][0]:
        assert figures(found, "units", "unit") == [1000, "token"]
        assert figures(found, "energy_per_unit_j", "error_per_unit_j") == near([1.2, 0.03])
    shown = text(cli, path, "--html", "r.html")
    assert re.search(r"mean step +120.0 J \+/-3.0 J\n", shown)
    assert re.search(r"energy per token +1.200 J \+/-0.030 J, over 1000 units\n", shown)
    assert re.search(r"decode .* 1.200 J per token +\+/-0.030 J\n", shown)
    page = (tmp_path / "r.html").read_text()
    assert re.search(r"Mean step<dd><b>120\D.*?2\.5.*?Per token<dd><b>1\.2.*?2\.5", page)


@pytest.mark.parametrize(("closing", "rank_j"), [(True, 1200), (False, 1000)])
@pytest.mark.parametrize(
    ("boards", "hosts"), [((0, 1, 2, 3), "aaaa"), ((0, 0, 0, 0), "aaaa"), ((0, 0, 1, 1), "aabb")]
)
def test_units_add_over_ranks_and_each_gpu_pays_once(cli, tmp_path, boards, hosts, closing, rank_j):
    job = keep([worker(n, boards[n], closing, host=hosts[n]) for n in range(4)], tmp_path)
    result, gpus = report(cli, job), len(set(boards))
    assert result["mean_step_energy_j"] == gpus * rank_j / 10
    for found in result, result["phases"][0]:
        assert figures(found, "units", "energy_per_unit_j") == near([4000, gpus * rank_j / 4000])
        assert found["error_per_unit_j"] == pytest.approx(gpus * 30 / 4000) or not closing
    for step in table(cli, "steps", job):
        assert figures(step, "units", "unit") == ["400", "token"]
        assert float(step["energy_per_unit_j"]) == gpus / 4


def test_a_rank_that_measures_nothing_still_has_its_units(cli, tmp_path):
    idle = worker(1, 0, closing=False, start={"left_to_other_ranks": ["gpu"]}, killed=True)
    idle.devices = []
    result = report(cli, keep([worker(0, 0), idle], tmp_path))
    for found in result, result["phases"][0]:
        assert figures(found, "units", "energy_per_unit_j") == near([2000, 0.6])


def test_a_nodes_record_already_holds_the_units_of_its_ranks(cli, tmp_path):
    nodes = [
        worker(None, n, host=f"n{n}", start={"node_rank": n, "node_count": 2}) for n in range(2)
    ]
    result = report(cli, keep([*nodes, worker(0, 0, host="n0"), worker(1, 0, host="n0")], tmp_path))
    for found in result, result["phases"][0]:
        assert figures(found, "units", "energy_per_unit_j") == near([2000, 1.2])


def test_a_node_that_logs_nothing_adds_its_samples_to_the_fit(cli, tmp_path):
    silent = Session([gpu(1, 50)], 0, 20, host="other", rank=1)
    result = report(cli, keep([worker(0, 0), silent], tmp_path))
    assert figures(result, "step_energy_j", "mean_step_energy_j") == [1700, 170]
    assert result["energy_per_unit_j"] == near(1.7)


def test_a_large_job_has_the_fit_and_its_units(cli, tmp_path):
    ranks = [worker(n, n, host=f"n{n}", killed=n == 2) for n in range(3)]
    for span in (span for rank in ranks for span in rank.spans[:10]):
        span.more = {**span.more, "padding": "x" * 7_000_000}
    idle = worker(3, 0, closing=False, host="n0", start={"left_to_other_ranks": ["gpu"]})
    idle.devices, idle.spans = [], idle.spans[:10]
    result = report(cli, keep([*ranks, idle], tmp_path))
    assert figures(result, "detailed", "step_energy_j", "units") == [False, 3400, 4000]
    assert figures(result, "mean_step_energy_j", "mean_step_error_j") == [340, 7]
    assert result["energy_per_unit_j"] == near(3400 / 4000)


def test_the_units_of_a_run_divide_the_whole_total(cli, tmp_path):
    end = {"units_of": "run", **per_unit(1000, 50, "image", 1)}
    ranks = [Session([gpu(n // 2, 100)], 0, 10, rank=n, end=end) for n in range(4)]
    job = keep(ranks, tmp_path)
    keys = "units", "units_of", "energy_per_unit_j", "error_per_unit_j"
    assert figures(report(cli, job), *keys) == [200, "run", 10, 0.01]
    assert re.search(r"energy per image +10.00 J", text(cli, job))
    Session([gpu(0, 100)], 100, 110, run_id="later").save(job / "later.jsonl")
    assert report(cli, job)["energy_per_unit_j"] is None


def shuffled(session, path, seed):
    head, *rows = session.rows()
    places = [n for n, row in enumerate(rows) if row["type"] in ("step", "window")]
    moved = dict(zip(places, random.Random(seed).sample(places, len(places))))
    return save(path, [head, *(rows[moved.get(n, n)] for n in range(len(rows)))])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scope", ["gpu", "gpu,cpu"])
def test_overlap_counts_once_in_any_order(cli, tmp_path, seed, scope):
    times = (0, 4), (1, 2), (3, 8), (7, 10)
    spans = [Span(mark, *at, {"units": 100}) for at in times for mark in ("request", at[1])]
    run = Session([gpu(0, 100), zone("package-0", 20)], 0, 12, spans, killed=scope == "gpu")
    result = report(cli, shuffled(run, tmp_path / "r.jsonl", seed), "--scope", scope)
    (phase,), true_j = result["phases"], 1000 if scope == "gpu" else 1200
    assert figures(phase, "energy_j", "duration_s", "count") == [true_j, 10, 4]
    assert figures(result, "step_energy_j", "mean_step_energy_j") == [true_j, true_j / 4]
    assert phase["energy_per_unit_j"] == result["energy_per_unit_j"] == true_j / 400


def test_an_older_records_units_count_overlap_once(cli, tmp_path):
    spans = [Span("request", n, 7 + n, {"units": 100}) for n in range(4)]
    run = Session([gpu(0, 100)], 0, 10, spans, phases={"request": {"energy_j": 1000}})
    assert report(cli, run.save(tmp_path / "r.jsonl"))["phases"][0]["energy_per_unit_j"] == 2.5


def test_the_bound_covers_a_cut_through_uneven_power(cli, tmp_path):
    board = gpu(0, [(-1, 100), (2, 500)])
    run = Session([board], 0, 4, [Span("w", 0, 2), Span("w", 1, 3)], killed=True)
    (phase,) = report(cli, run.save(tmp_path / "r.jsonl"))["phases"]
    assert figures(phase, "energy_j", "error_j") == [500, 202]
    assert board.energy_j(0, 3) == 700


@pytest.mark.parametrize("seed", range(3))
def test_windows_for_different_devices_do_not_overlap(cli, tmp_path, seed):
    def only(device, start_s, end_s):
        energy_j = (100, 300)[device] * (end_s - start_s)
        parts = [energy_j if n == device else None for n in range(2)]
        more = {"device": device, "energy_j": energy_j, "device_energy_j": parts}
        return Span("w", start_s, end_s, more)

    spans = [only(0, 0, 4), only(1, 0, 2), only(1, 1, 3), Span("w", 3.5, 5)]
    run = Session([gpu(0, 100), gpu(1, 300)], 0, 6, spans, killed=True)
    (phase,) = report(cli, shuffled(run, tmp_path / "r.jsonl", seed))["phases"]
    assert figures(phase, "energy_j", "duration_s") == [5 * 100 + 4.5 * 300, 5]


def test_units_of_different_names_are_not_added(cli, tmp_path):
    result = report(cli, keep([worker(0, 0), worker(1, 1, unit="image")], tmp_path))
    for found in result, result["phases"][0]:
        assert figures(found, "units", "unit", "energy_per_unit_j") == [None] * 3
    assert "different names" in result["warnings"][0]


def test_a_units_name_stays_text(cli, tmp_path):
    name = "=<i>|%s\x1b"
    path = worker(None, 0, unit=name).save(tmp_path / "r.jsonl")
    shown = text(cli, path, "--html", "r.html", "--trace", "r.json")
    assert shown.count(r"per =<i>|%s\x1b") == 2 and "\x1b" not in shown
    assert (tmp_path / "r.html").read_text().count(r"=&#60;i&#62;|%s\x1b") == 2
    events = json.loads((tmp_path / "r.json").read_text())["traceEvents"]
    assert {event["args"]["unit"] for event in events if event["ph"] == "X"} == {name}
    assert table(cli, "steps", path)[0]["unit"] == r"'=<i>|%s\x1b"
    markdown = succeed(cli, "diff", "--markdown", path, path).stdout.decode()
    assert r"| energy per =\<i\>\|%s\\x1b |" in markdown


def every_output(cli, path):
    shown = [text(cli, path, "--html", "r.html"), (cli.directory / "r.html").read_text()]
    for form in [], ["--markdown"], ["--json"]:
        shown.append(succeed(cli, "diff", *form, path, path).stdout.decode())
    return [output.replace("&#39;", "'").replace("\\", "") for output in shown]


def test_every_output_says_why_something_is_not_separable(cli, tmp_path):
    run = worker(None, 0)
    run.devices = [*run.devices, zone("package-0", 20)]
    run.end["step_cause"] = CAUSE
    run.phases["decode"] |= {"separable": False, "cause": CAUSE}
    path = run.save(tmp_path / "r.jsonl")
    result = report(cli, path)
    (phase,), sentence = result["phases"], result["step_cause_text"]
    assert figures(phase, "separable", "cause", "cause_text") == [False, CAUSE, sentence]
    assert result["step_cause"] == CAUSE and len(sentence.split()) > 5
    wider = report(cli, path, "--scope", "gpu,cpu")
    assert (wider["scope"], wider["step_cause"], wider["phases"][0]["cause"]) == (
        "gpu,cpu",
        CAUSE,
        CAUSE,
    )
    for output in every_output(cli, path):
        assert f"phase 'decode' is not separable: {sentence}" in output
        assert f"steps are not separable from the time around them: {sentence}" in output


@pytest.mark.parametrize(("more", "ending"), [({}, ""), ({"cause": "newer"}, ": newer")])
def test_no_cause_is_made_up(cli, tmp_path, more, ending):
    run = worker(None, 0, closing=False, phases={"decode": {"separable": False, **more}})
    path = run.save(tmp_path / "r.jsonl")
    assert report(cli, path)["phases"][0]["cause_text"] is None
    for output in every_output(cli, path):
        assert re.search(f"phase 'decode' is not separable{ending}[\n<\"]", output)


def judge(cli, baseline, candidate):
    paths = [run.save(cli.directory / f"{n}.jsonl") for n, run in enumerate((baseline, candidate))]
    done = cli.run("diff", "--json", "--fail-above", "5%", *paths)
    return done.returncode, json.loads(done.stdout)["candidates"][0], done.stderr.decode()


def test_removing_stalls_is_no_regression(cli):
    """A slow sensor smears each step into the stall after it, so only the fit has it whole."""
    levels = [(n / 10 + at, watts) for n in range(40) for at, watts in ((0, 460), (0.05, 220))]
    spans = [Span(n, n / 10, n / 10 + 0.05) for n in range(40)]
    stalled = Session([gpu(0, levels)], 0, 4, spans, end=fitted(40 * 29, 40, 12))
    smooth = Session([gpu(0, 580)], 0, 2, even_steps(40, 0.05), end=fitted(40 * 29, 40, 16))
    status, found, _ = judge(cli, stalled, smooth)
    assert (status, found["mean_step_energy_j"]["difference"]) == (0, 0)
    assert found["total_energy_j"]["difference"] == near(-200)
    assert found["mean_step_energy_j"]["noise"] == near(0.5)


def batches(count, step_s, units=None, unit="sample"):
    end = fitted(100 * count * step_s, count, 1, units and count * units, unit)
    return Session([gpu(0, 100)], 0, count * step_s, even_steps(count, step_s), end=end)


@pytest.mark.parametrize(
    ("baseline", "candidate", "remedy"),
    [
        (batches(40, 1), batches(20, 1.8), "--units-per-step"),
        (batches(40, 1, 8), batches(20, 1.8), "--units-per-step"),
        (batches(40, 1, 8), batches(40, 2, 8, "token"), "the same --unit"),
    ],
)
def test_other_work_cannot_be_judged_without_common_units(cli, baseline, candidate, remedy):
    status, found, stderr = judge(cli, baseline, candidate)
    assert (status, found["regression"]) == (2, None)
    assert remedy in found["cannot_judge"] and remedy in stderr and "regression" not in stderr
    assert found.get("energy_per_unit_j", {}).get("value") is None
    assert b"cannot judge 1.jsonl" in succeed(cli, "diff", "0.jsonl", "1.jsonl").stdout


@pytest.mark.parametrize(("step_s", "status"), [(1.8, 0), (2.4, 1)])
@pytest.mark.parametrize("old_name", ["sample", None])
def test_two_batch_sizes_are_judged_by_the_sample(cli, step_s, status, old_name):
    found = judge(cli, batches(40, 1, 8, old_name), batches(20, step_s, 16))
    change = found[1]["energy_per_unit_j"]
    assert (found[0], change["unit"], change["value"]) == (status, "sample", 100 * step_s / 16)
    assert change["noise"] == near(2**0.5 / 320)
    assert ("energy per sample is 20.0% higher" in found[2]) == bool(status)
