"""`report` and `diff` on the records of a simulated server."""

import json
import statistics

import pytest
import record_schema
from report_harness import make_page, near, report, succeed, table, text
from serving_scenario import serve


def record(cli, name, seed=10002, **settings):
    run = serve(seed, output=cli.directory / name, **settings)
    run.path = cli.directory / name
    return run


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def rewrite(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def energies_j(cli, *arguments):
    rows = table(cli, "requests", *arguments)
    return {row["id"]: float(row["energy_j"] or "nan") for row in rows}


def assert_adds_up(whole):
    serving = whole["serving"]
    parts_j = [serving[key] for key in ("energy_j", "idle_energy_j", "unexplained_energy_j")]
    assert sum(parts_j) == near(whole["total_energy_j"])
    assert abs(serving["unexplained_energy_j"]) < 0.01 * whole["total_energy_j"]


def test_requests_are_priced_by_the_whole_runs_fit(cli):
    run = record(cli, "a.jsonl", cancelled_share=0.1, duration_s=20)
    assert {"request", "serving"} <= record_schema.check(run.path)
    rows = {row["id"]: row for row in table(cli, "requests", run.path)}
    assert len(rows) == len(run.calls)
    for number, call in enumerate(run.calls):
        row = rows[f"call-{number}"]
        assert float(row["energy_j"]) == near(call.final_j)
        assert float(row["error_j"]) == pytest.approx(call.final_error_j, abs=0.01)
        assert (int(row["prompt_tokens"]), int(row["output_tokens"])) == (call.prompt, call.output)
    assert {row["outcome"] for row in rows.values()} == {"done", "cancelled"}


def test_the_figures_per_token_and_per_request(cli):
    run = record(cli, "a.jsonl")
    whole, stated = report(cli, run.path), rows_of(run.path)[-2]
    serving, calls = whole["serving"], run.calls
    assert_adds_up(whole)
    for key in ("requests", "output_tokens", "energy_j", "error_j", "idle_energy_j"):
        assert serving[key] == near(stated[key])

    above, with_idle = serving["above_idle"], serving["with_idle"]
    prompts_j = sum(call.true_prompt_j for call in calls)
    true_j = {"prompt": prompts_j, "output": sum(call.true_j for call in calls) - prompts_j}
    for kind, energy_j in true_j.items():
        each_j, bound_j = above[f"energy_per_{kind}_token_j"], above[f"error_per_{kind}_token_j"]
        assert abs(each_j - energy_j / serving[f"{kind}_tokens"]) <= bound_j < 0.25 * each_j
    for figures, idle_j in [(above, 0), (with_idle, serving["open_idle_energy_j"])]:
        tokens_j = sum(figures[f"energy_per_{k}_token_j"] * serving[f"{k}_tokens"] for k in true_j)
        assert tokens_j == near(serving["energy_j"] + idle_j)
        assert figures["energy_per_request_j"]["mean"] * len(calls) == near(tokens_j)
    median_j = statistics.median(call.final_j for call in calls)
    assert above["energy_per_request_j"]["median"] == near(median_j)

    crowds = serving["by_concurrency"]
    assert sum(crowd["requests"] for crowd in crowds) == len(calls)
    each_j = [c["above_idle"]["energy_per_output_token_j"] for c in crowds if c["requests"] > 20]
    assert len(each_j) > 2 and each_j == sorted(each_j, reverse=True)

    documents = [text(cli, *style, run.path) for style in ([], ["--markdown"], ["--latex"])]
    for shown in (*documents, make_page(cli, run.path).read_text()):
        for words in ("per prompt token", "concurrency", "unexplained", "a share is a convention"):
            assert words in shown


def test_requests_without_counts_do_not_raise_the_energy_per_token(cli):
    run = record(cli, "a.jsonl", opaque_share=0.1)
    whole = report(cli, run.path)
    assert_adds_up(whole)
    rows = [row for row in table(cli, "requests", run.path) if row["output_tokens"]]
    assert whole["serving"]["uncounted_requests"] == len(run.calls) - len(rows) > 10
    each_j = sum(float(r["energy_j"]) for r in rows) / sum(int(r["output_tokens"]) for r in rows)
    assert whole["serving"]["above_idle"]["all_energy_per_output_token_j"] == near(each_j)


def test_a_cache_that_was_not_reported_is_not_shown_as_unused(cli):
    run = record(cli, "a.jsonl", cached_unsaid=1)
    record_schema.check(run.path)
    assert report(cli, run.path)["serving"]["cached_tokens"] is None
    shown = " ".join(text(cli, run.path).split())
    assert "cached)" not in shown and "--enable-prompt-tokens-details" in shown


def test_requests_are_incomplete_without_the_record_of_a_rank(cli):
    run = record(cli, "a.jsonl", duration_s=5)
    assert report(cli, run.path)["serving"]["complete"]
    start, *rest = rows_of(run.path)
    rewrite(run.path, [{**start, "rank": 0, "world_size": 2}, *rest])
    assert not report(cli, run.path)["serving"]["complete"]


def test_without_a_fit_all_the_energy_is_per_output_token(cli):
    run = record(cli, "a.jsonl", duration_s=3)
    serving = report(cli, run.path)["serving"]
    above = serving["above_idle"]
    assert not serving["fitted"] and above["energy_per_prompt_token_j"] is None
    each_j = serving["energy_j"] / serving["output_tokens"]
    assert above["all_energy_per_output_token_j"] == near(each_j)
    assert "No fit tells prompts from output" in text(cli, run.path)


def test_a_server_that_was_never_idle_has_no_figure_above_idle(cli):
    run = record(cli, "a.jsonl", quiet_s=0, rate_hz=12)
    rows = rows_of(run.path)
    first = next(i for i, row in enumerate(rows) if row["type"] == "serving")
    serving = report(cli, rewrite(run.path, rows[: first + 1]))["serving"]
    assert serving["idle_energy_j"] is None
    assert serving["above_idle"]["all_energy_per_output_token_j"] is None
    assert serving["with_idle"]["all_energy_per_output_token_j"] > 0
    assert "never seen idle" in text(cli, run.path)


def test_a_killed_run_has_a_recent_fit_or_else_its_rows_own_figures(cli):
    run = record(cli, "a.jsonl")
    rows = rows_of(run.path)
    rows = rows[: len(rows) * 9 // 10]
    own_j = {row["id"]: row["energy_j"] for row in rows if row["type"] == "request"}
    killed_j = energies_j(cli, rewrite(run.path, rows))
    assert killed_j.keys() == own_j.keys() and killed_j != pytest.approx(own_j, abs=0.01)
    calls = {name: run.calls[int(name[5:])] for name in own_j}
    assert all(abs(killed_j[n] - call.final_j) <= call.final_error_j for n, call in calls.items())

    rewrite(run.path, [row for row in rows if row["type"] != "serving"])
    assert energies_j(cli, run.path) == own_j
    assert report(cli, run.path)["serving"]["energy_j"] == near(sum(own_j.values()))


def test_replicas_add_up_unless_they_share_a_device(cli):
    first = record(cli, "a.jsonl", duration_s=30)
    second = record(cli, "b.jsonl", duration_s=20)
    both = report(cli, first.path, second.path)
    assert both["serving"]["energy_j"] is None
    assert any("same device" in warning for warning in both["warnings"])

    second.path.write_text(second.path.read_text().replace("GPU-", "GPU-other-"))
    both, each = (
        report(cli, first.path, second.path),
        [report(cli, r.path) for r in (first, second)],
    )
    assert_adds_up(both)
    for key in ("requests", "prompt_tokens", "energy_j", "error_j", "idle_energy_j"):
        assert both["serving"][key] == near(sum(one["serving"][key] for one in each))


def test_reanalysis_keeps_the_requests_and_says_so(cli):
    run = record(cli, "a.jsonl", duration_s=10)
    assert energies_j(cli, "--reanalyse", run.path) == energies_j(cli, run.path) != {}
    assert b"keep their recorded shares" in succeed(cli, "report", "--reanalyse", run.path).stderr


def test_a_damaged_row_is_skipped_and_an_id_stays_text(cli):
    run = record(cli, "a.jsonl", duration_s=3)
    rows = rows_of(run.path)
    first, second, *_ = (row for row in rows if row["type"] == "request")
    first["id"], second["terms"]["excess"] = '=1+1,"\x1b', [1]
    done = succeed(cli, "report", "--csv", "requests", rewrite(run.path, rows))
    assert b'"\'=1+1,""\\x1b"' in done.stdout and done.stdout.count(b"\n") == len(run.calls)
    assert b"excess is too short" in done.stderr and b"lacks 1 of its requests" in done.stderr


def judge(cli, baseline, candidate):
    done = cli.run("diff", "--json", "--fail-above", "10%", baseline.path, candidate.path)
    return done.returncode, json.loads(done.stdout)["candidates"][0]


def test_diff_judges_servers_per_token(cli):
    baseline = record(cli, "base.jsonl")
    status, longer = judge(cli, baseline, record(cli, "longer.jsonl", 10003, duration_s=120))
    assert status == 0 and longer["total_energy_j"]["change_pct"] > 50

    status, larger = judge(cli, baseline, record(cli, "larger.jsonl", size=1.3))
    assert (status, larger["regression"]) == (1, "all_energy_per_output_token_j")

    other = record(cli, "other.jsonl", 10003, size=2, rate_hz=2, duration_s=90, long_share=0.4)
    status, other = judge(cli, baseline, other)
    assert (status, other["regression"]) == (1, "energy_per_output_token_j")

    status, brief = judge(cli, baseline, record(cli, "brief.jsonl", duration_s=3))
    assert status == 2 and "same requests" in brief["cannot_judge"]
