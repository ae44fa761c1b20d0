"""Merging records, against the true energy of the devices that they share."""

import json
import re
import resource
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from made_records import Session, Span, even_steps, gpu, save, zone
from report_harness import near, report, succeed, table, text

WAVE = [(time_s, 200 + 100 * (time_s % 5)) for time_s in range(-1, 400)]


def job(nodes=2, ranks_a_node=2, end_s=20, **settings):
    """Every rank sees its node's two GPUs and its CPU."""
    world = nodes * ranks_a_node
    return [
        Session(
            [gpu(2 * node, WAVE), gpu(2 * node + 1, WAVE), zone("package-0", 50)],
            0,
            end_s,
            host=f"node{node}",
            rank=rank,
            start={"world_size": world, "job": "123"},
            **settings,
        )
        for rank in range(world)
        for node in [rank // ranks_a_node]
    ]


def keep(sessions, directory):
    for session in sessions:
        session.save(directory / "job" / f"{session.host}-{session.rank}.jsonl")
    return directory / "job"


def wave_j(start_s, end_s):
    return gpu(0, WAVE).energy_j(start_s, end_s)


def test_each_device_counts_once_whatever_the_run_ids(cli, tmp_path):
    ranks = job()
    for rank, (start_s, end_s) in zip(ranks, [(0, 19), (1, 20), (0, 20), (2, 18)]):
        rank.start_s, rank.end_s, rank.run_id = start_s, end_s, f"id{rank.rank}"
    result = report(cli, keep(ranks, tmp_path))
    assert result["total_energy_j"] == near(4 * wave_j(0, 20))
    assert result["kinds"]["cpu"]["energy_j"] == near(2 * 50 * 20)
    assert (result["duration_s"], result["complete"], result["warnings"]) == (20, True, [])
    assert (result["runs"], result["peak_power_w"]) == ([], None)
    nodes = [(n["hostname"], n["ranks"], n["energy_j"]) for n in result["nodes"]]
    assert nodes == [("node0", "0-1", 2 * wave_j(0, 20)), ("node1", "2-3", 2 * wave_j(0, 20))]
    assert sum(d["energy_j"] for d in result["devices"] if d["in_total"]) == 4 * wave_j(0, 20)


@settings(max_examples=40, deadline=None, suppress_health_check=list(HealthCheck), derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(0, 300), st.integers(1, 300), st.sets(st.integers(0, 2), min_size=1)),
        min_size=1,
        max_size=6,
    )
)
def test_any_overlap_gives_the_union_within_its_bound(cli, spans):
    boards = [gpu(n, [(t + n / 4, watts) for t, watts in WAVE[:70]]) for n in range(3)]
    tenths = {(n, t) for start, size, own in spans for n in own for t in range(start, start + size)}
    true_j = sum(boards[n].energy_j(t / 10, (t + 1) / 10) for n, t in tenths)
    with tempfile.TemporaryDirectory() as scratch:
        for i, (start, size, own) in enumerate(spans):
            devices, end_s = [boards[n] for n in own], (start + size) / 10
            session = Session(devices, start / 10, end_s, run_id=str(i), error_j=0.0)
            session.save(Path(scratch, f"{i}.jsonl"))
        result = report(cli, scratch)
        samples = table(cli, "samples", scratch)
    assert abs(result["total_energy_j"] - true_j) <= result["error_j"] + 0.05
    assert result["error_j"] <= 400 * 3 * (len(spans) - 1)
    assert result["duration_s"] == near(len({t for _, t in tenths}) / 10)
    summed_j = sum(float(row["energy_j"]) for row in samples)
    assert summed_j == pytest.approx(result["total_energy_j"], abs=0.05)


def test_a_cut_deep_in_a_long_record(cli, tmp_path):
    Session([gpu(0, WAVE)], 0, 300, interval_s=0.25).save(tmp_path / "a" / "1.jsonl")
    Session([gpu(0, WAVE)], 111, 399, interval_s=0.25).save(tmp_path / "a" / "2.jsonl")
    result = report(cli, tmp_path / "a")
    assert (result["total_energy_j"], result["peak_power_w"]) == (wave_j(0, 399), 600)


def test_a_requeued_job_sums(cli, tmp_path):
    first, again = job(spans=even_steps(10, 2)), job(spans=even_steps(5, 2, 100))
    for rank in again:
        rank.start_s, rank.end_s = 100, 110
    result = report(cli, keep(first + again, tmp_path))
    assert result["total_energy_j"] == near(4 * (wave_j(0, 20) + wave_j(100, 110)))
    assert (result["duration_s"], result["steps"], result["complete"]) == (30, 15, True)
    assert result["step_energy_j"] == near(result["total_energy_j"])
    assert "spread over 110.0 s" in text(cli, tmp_path / "job")


def test_a_uuid_is_one_device_anywhere_and_a_zone_only_on_its_host(cli, tmp_path):
    for host in "pod-a", "pod-b":
        devices = [gpu(0, 100), zone("package-0", 10)]
        Session(devices, 0, 10, host=host, scope="gpu,cpu").save(tmp_path / "d" / f"{host}.jsonl")
    assert report(cli, tmp_path / "d")["total_energy_j"] == 1000 + 2 * 100


def test_ranks_with_a_gpu_each_all_call_it_zero(cli, tmp_path):
    ranks = [Session([gpu(n, 100 + n)], 0, 10, rank=n) for n in range(3)]
    devices = report(cli, keep(ranks, tmp_path))["devices"]
    assert [(d["label"], d["energy_j"]) for d in devices] == [
        ("gpu0", 1000),
        ("gpu1", 1010),
        ("gpu2", 1020),
    ]


def test_missing_and_killed_ranks_are_named(cli, tmp_path):
    ranks = job(nodes=4)
    ranks[7].killed, ranks[7].end_s, ranks[6].killed, ranks[6].end_s = True, 8, True, 9
    directory = keep([ranks[0], *ranks[4:]], tmp_path)
    result = report(cli, directory)
    assert (result["missing_ranks"], result["killed_ranks"]) == ([1, 2, 3], [6, 7])
    assert result["total_energy_j"] == near(4 * wave_j(0, 20) + 2 * wave_j(0, 9))
    assert [node["complete"] for node in result["nodes"]] == [True, True, False]
    done = succeed(cli, "report", directory)
    assert b"(incomplete)" in done.stdout
    assert re.search(rb"ranks 6-7 .* killed.*\n.* ranks 1-3 .* missing", done.stderr)


@pytest.mark.parametrize("kept", [2, 1])
def test_the_steps_of_a_job_that_lacks_a_rank_are_marked_and_have_no_bound(cli, tmp_path, kept):
    spans = [*even_steps(10, 2, units=5), Span("io", 1, 2)]
    directory, whole = keep(job(ranks_a_node=1, spans=spans)[:kept], tmp_path), kept == 2
    result = report(cli, directory)
    assert result["mean_step_energy_j"] == near(kept * 2 * wave_j(0, 20) / 10)
    names = "mean_step_error_j", "step_error_j", "step_energy_error_j", "error_per_unit_j"
    bounds = [*map(result.get, names), result["costliest_steps"][0]["error_j"]]
    assert [bound is not None for bound in bounds] == [whole] * 5
    assert result["phases"][0]["complete"] == whole
    lines = table(cli, "steps", directory)
    assert {(line["complete"] == "true", bool(line["error_j"])) for line in lines} == {
        (whole, whole)
    }
    assert ("Steps: 10 (incomplete)" in text(cli, directory)) != whole
    assert ("Mean step, at least" in text(cli, "--html", "-", directory)) != whole


def test_a_rank_missing_from_one_attempt_is_named(cli, tmp_path):
    again = job()
    for rank in again:
        rank.start_s, rank.end_s = 100, 110
    result = report(cli, keep(job() + again[:3], tmp_path))
    assert (result["missing_ranks"], result["complete"]) == ([3], False)


def test_a_missing_node_is_named_where_records_stand_for_nodes(cli, tmp_path):
    for node in 0, 2:
        start = {"node_rank": node, "node_count": 3}
        run = Session([gpu(node, 1)], 0, 5, host=f"n{node}", rank=8 * node, start=start)
        run.save(tmp_path / "d" / f"{node}.jsonl")
    result = report(cli, tmp_path / "d")
    assert (result["missing_ranks"], result["complete"]) == ([], False)
    assert "node 1 is missing" in result["warnings"][0]


def leaving(rank, **settings):
    start = {"left_to_other_ranks": ["gpu"]}
    return Session([], 0, 20, rank=rank, host="node0", start=start, **settings)


def test_a_rank_may_leave_its_devices_to_another(cli, tmp_path):
    measuring = Session([gpu(0, WAVE)], 0, 20, rank=0, host="node0")
    result = report(cli, keep([measuring, leaving(1, spans=even_steps(10, 2))], tmp_path))
    assert (result["total_energy_j"], result["complete"]) == (wave_j(0, 20), True)
    assert (result["mean_step_energy_j"], result["warnings"]) == (wave_j(0, 20) / 10, [])

    alone = report(cli, tmp_path / "job" / "node0-1.jsonl")
    assert (alone["total_energy_j"], alone["complete"]) == (None, False)
    assert "left to a rank whose record is missing" in alone["warnings"][0]


def test_a_takeover_continues_the_total_and_the_steps(cli, tmp_path):
    Session([gpu(0, WAVE)], 0, 12, rank=0, host="node0").save(tmp_path / "d" / "0.jsonl")
    own = leaving(1, spans=even_steps(4, 5)).rows()
    taken = Session([gpu(0, WAVE)], 11, 20, rank=1, host="node0", start={"takeover": True}).rows()
    mixed = own + [{"part": 1, **row} for row in taken]
    save(tmp_path / "d" / "1.jsonl", sorted(mixed, key=lambda row: row["ts"]))
    result = report(cli, tmp_path / "d")
    assert (result["total_energy_j"], result["complete"]) == (wave_j(0, 20), True)
    steps_j = [float(step["energy_j"]) for step in table(cli, "steps", tmp_path / "d")]
    assert steps_j == [wave_j(0, 5)] * 4


def test_a_node_without_sensors_makes_the_total_incomplete(cli, tmp_path):
    blind = Session([], 0, 20, rank=1, host="blind", scope="")
    result = report(cli, keep([Session([gpu(0, 1)], 0, 20, rank=0), blind], tmp_path))
    assert (result["total_energy_j"], result["complete"]) == (20, False)
    assert "nothing was measured on blind" in result["warnings"][0]


@pytest.mark.parametrize("rank_on_rows", [True, False])
def test_ranks_may_share_a_run_id_and_a_file(cli, tmp_path, rank_on_rows):
    ranks = job(spans=even_steps(8, 2, 2))
    ranks[1].killed = True
    for rank in ranks:
        rank.start_s = rank.rank / 8
    apart = report(cli, keep(ranks, tmp_path))
    mixed = sorted((row for rank in ranks for row in rank.rows()), key=lambda row: row["ts"])
    for row in mixed:
        if not rank_on_rows and row["type"] != "session_start":
            del row["rank"]
    together = report(cli, save(tmp_path / "all.jsonl", mixed))
    for key in "total_energy_j", "killed_ranks", "nodes", "record_count", "steps", "per_step":
        assert together[key] == apart[key]


@pytest.mark.parametrize("logging", [[0, 1, 2, 3], [0], [3]])
def test_a_step_covers_every_node_whichever_ranks_log(cli, tmp_path, logging):
    ranks = job()
    for rank in logging:
        ranks[rank].spans = even_steps(12, 1.5, 1, units=100)
    directory = keep(ranks, tmp_path)
    true_j = [4 * wave_j(1 + 1.5 * n, 2.5 + 1.5 * n) for n in range(12)]
    assert [float(step["energy_j"]) for step in table(cli, "steps", directory)] == near(true_j)
    result = report(cli, directory)
    assert (result["steps"], result["step_energy_j"]) == (12, near(sum(true_j)))
    assert result["outside_energy_j"] == near(4 * (wave_j(0, 1) + wave_j(19, 20)))


def test_a_line_that_was_read_late_widens_the_step_on_every_node(cli, tmp_path):
    ranks = job(ranks_a_node=1)
    ranks[0].spans = even_steps(12, 1.5, 1)
    directory = keep(ranks, tmp_path)
    prompt = table(cli, "steps", directory)
    path = directory / "node0-0.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    steps = [row for row in rows if row["type"] == "step"]
    steps[3]["end_delay_s"] = steps[4]["start_delay_s"] = 0.5
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))

    late = table(cli, "steps", directory)
    added_j = [float(b["error_j"]) - float(a["error_j"]) for a, b in zip(prompt, late)]
    assert min(added_j[3:5]) >= 2 * wave_j(6.5, 7)
    assert added_j[:3] + added_j[5:] == [0] * 10


def test_skew_between_nodes_changes_the_duration_but_no_energy(cli, tmp_path):
    ranks = job(spans=even_steps(10, 2))
    for rank in ranks[2:]:
        rank.skew_s = 3
    directory = keep(ranks, tmp_path)
    result = report(cli, directory)
    assert (result["total_energy_j"], result["duration_s"]) == (4 * wave_j(0, 20), 23)
    steps_j = [float(step["energy_j"]) for step in table(cli, "steps", directory)]
    assert steps_j == [4 * wave_j(2 * n, 2 * n + 2) for n in range(10)]


def test_steps_are_matched_through_epochs_and_lost_rows(cli, tmp_path):
    epochs = [Span(n % 4, 2 * n, 2 * n + 2) for n in range(12)]
    ranks = job(ranks_a_node=1, end_s=24, spans=epochs)
    ranks[1].spans = epochs[:3] + epochs[5:]
    steps_j = [float(step["energy_j"]) for step in table(cli, "steps", keep(ranks, tmp_path))]
    assert steps_j == [4 * wave_j(2 * n, 2 * n + 2) for n in range(12)]


def test_phases_add_over_nodes_but_not_over_ranks_of_one(cli, tmp_path):
    ranks = job(spans=[Span("load", 0, 2), Span("load", 5, 6)])
    (phase,) = report(cli, keep(ranks, tmp_path))["phases"]
    true_j = 4 * (wave_j(0, 2) + wave_j(5, 6))
    assert (phase["energy_j"], phase["count"], phase["duration_s"]) == (true_j, 2, 3)

    ranks[2].spans = ranks[3].spans = []
    directory = keep(ranks, tmp_path / "partly")
    (phase,) = report(cli, directory)["phases"]
    assert (phase["energy_j"], phase["complete"]) == (true_j / 2, False)
    assert "Phases, of those devices whose ranks marked them" in text(cli, directory)


def test_stragglers(cli, tmp_path):
    ranks = job(nodes=5, ranks_a_node=1, spans=even_steps(10, 1))
    ranks[1].spans = even_steps(10, 1.5)
    ranks[2].end_s = 30
    ranks[3].devices = [gpu(6, 150), gpu(7, 150)]
    directory = keep(ranks, tmp_path)
    nodes = report(cli, directory)["nodes"]
    assert [node["straggler"] for node in nodes] == [False, True, True, False, False]
    assert [node["unlike_peers"] for node in nodes] == [False, False, False, True, False]
    assert re.search(r"node1 .*straggler: 1.50x(.*\n)*  node3 .*draws 0.38x", text(cli, directory))


def test_totals_of_different_scopes_are_not_added(cli, tmp_path):
    ranks = job(ranks_a_node=1)
    ranks[1].scope = "gpu,cpu"
    result = report(cli, keep(ranks, tmp_path))
    assert (result["scope"], result["total_energy_j"]) == ("gpu", 4 * wave_j(0, 20))
    assert "different kinds" in result["warnings"][0]


def test_more_files_than_may_be_open(cli, tmp_path):
    directory = keep(job(nodes=300, ranks_a_node=1, end_s=4, spans=even_steps(2, 2)), tmp_path)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

    result = json.loads(succeed(cli, "report", "--json", directory, setup=limit).stdout)
    assert result["mean_step_energy_j"] == 300 * wave_j(0, 4)
    assert [node["hostname"] for node in result["nodes"]] == [f"node{n}" for n in range(300)]
    assert "268 more are not shown" in text(cli, directory)
    assert "node299:gpu1" in text(cli, directory, "--verbose")


def test_a_large_job_is_totalled_without_reading_its_rows(cli, tmp_path):
    padding = {"padding": "x" * 3_500_000}
    directory = keep(job(nodes=3, ranks_a_node=1, spans=even_steps(20, 1, **padding)), tmp_path)
    brief, full = report(cli, directory), report(cli, directory, "--detail")
    assert (brief["detailed"], brief["per_step"]["energy_j"]["median"]) == (False, None)
    assert (full["detailed"], full["per_step"]["energy_j"]["median"]) == (True, 6 * 400)
    for key in "total_energy_j", "steps", "mean_step_energy_j", "outside_energy_j":
        assert brief[key] == full[key]
