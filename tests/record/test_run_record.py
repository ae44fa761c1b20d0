"""The record of a run, and what becomes of a run when a GPU or the disk fails."""

import re
import resource
import socket
import time

import pytest
from cli_harness import PATIENCE_S, fields, number, rows, wait_until, warnings

HEAD = ["type", "ts", "run_id"]
MATCHA_START = [
    *("matcha_version", "hostname", "driver_version", "interval_ms", "energy_source", "gpus"),
    *("cmd", "labels"),
]
MATCHA_END = [
    *("total_energy_j", "energy_wh", "duration_s", "avg_power_w", "peak_power_w", "total_samples"),
    *("total_steps", "energy_per_step_j", "energy_source", "gpus"),
]
UNTIL_STDIN_ENDS = ["sh", "-c", "echo up; cat; exit 4"]


def test_record_is_a_superset_of_matchas(cli, simulate, tmp_path):
    sim = simulate("datacenter*2")
    path = tmp_path / "r.jsonl"
    options = ["--run-id", "trial", "--region", "FR", "--interval=50ms", "--output", path]
    labels = ["--label", "a=1", "--label", " b =x=y", "--label", "a=2"]
    job = cli.start("run", *options, *labels, *UNTIL_STDIN_ENDS)
    wait_until(lambda: len(rows(path, "sample")) >= 3)
    job.communicate(timeout=PATIENCE_S)

    start, *samples, end = (row for row in rows(path) if row["type"] != "readings")
    for row in rows(path):
        assert list(row)[:3] == HEAD
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", row["ts"])
        assert row["run_id"] == "trial"
    assert list(start)[4:12] == MATCHA_START
    assert (start["type"], start["format"], start["cmd"]) == ("session_start", 1, UNTIL_STDIN_ENDS)
    assert start["labels"] == {"a": "2", "b": "x=y"}
    assert (start["hostname"], start["region"]) == (socket.gethostname(), "FR")
    assert [list(gpu)[:3] for gpu in start["gpus"]] == [["idx", "uuid", "name"]] * 2
    assert [gpu["uuid"] for gpu in start["gpus"]] == [sim.uuid(0), sim.uuid(1)]
    assert len(start["devices"]) == 2
    assert {row["type"] for row in samples} == {"sample"}

    assert list(end)[4:14] == MATCHA_END
    assert (end["type"], end["scope"], end["exit_code"]) == ("session_end", "gpu", 4)
    assert (end["warnings"], end["complete"], end["estimated_energy_j"]) == ([], True, None)
    assert (end["total_steps"], end["energy_per_step_j"]) == (0, None)
    assert list(end["gpus"][0])[:4] == ["idx", "energy_j", "avg_power_w", "peak_power_w"]
    for parts in (end["gpus"], end["devices"]):
        assert sum(p["energy_j"] for p in parts) == pytest.approx(end["total_energy_j"], abs=0.002)


def test_nothing_measured_is_null(cli, tmp_path):
    cli.run("run", "-o", "r.jsonl", "sh", "-c", "kill -TERM $$")
    (end,) = rows(tmp_path / "r.jsonl", "session_end")
    assert (end["total_energy_j"], end["exit_code"]) == (None, 143)
    assert end["estimated_energy_j"] is not None
    assert re.fullmatch("[0-9a-f]{12}", end["run_id"])


def test_output_escapes_and_missing_directories(cli, tmp_path):
    cli.env.update(SLURM_JOB_ID="77", RANK="3")
    job = cli.start("run", "-o", "new/%j/%h-%r-%p-100%%.jsonl", "true")
    assert job.wait(PATIENCE_S) == 0
    assert rows(tmp_path / f"new/77/{socket.gethostname()}-3-{job.pid}-100%.jsonl", "session_end")


def test_hostile_text_stays_text(cli, tmp_path):
    text = 'a"}\n{"type":"x\\\x1b[2J%s%n\u2028é'
    options = ["-v", "-o", "r.jsonl", "--label", f"k={text}", "--run-id", "\x1b[2J"]
    result = cli.run("run", *options, "true", text, b"\xff")
    start = rows(tmp_path / "r.jsonl")[0]
    assert (start["labels"], start["cmd"]) == ({"k": text}, ["true", text, "\ufffd"])
    assert b"\x1b" not in result.stderr


def test_full_disk_gives_one_warning_and_harms_nothing(cli, simulate, tmp_path):
    simulate()
    job = cli.start("run", "-o", "r.jsonl", "--interval", "20ms", *UNTIL_STDIN_ENDS)
    job.out.expect(rb"up")
    limit = (tmp_path / "r.jsonl").stat().st_size + 500
    resource.prlimit(job.pid, resource.RLIMIT_FSIZE, (limit, limit))
    job.err.expect(rb"warning: .*\n")
    job.stdin.close()
    assert job.wait(PATIENCE_S) == 4
    assert len(warnings(job.err.rest())) == 1
    assert number(fields(job.err.seen)["avg_power"]) == pytest.approx(70, abs=2)
    assert rows(tmp_path / "r.jsonl")[0]["type"] == "session_start"


def test_record_survives_kill_9(cli, simulate, tmp_path):
    simulate("datacenter:idle_w=300")
    path = tmp_path / "r.jsonl"
    job = cli.start("run", "-o", path, *UNTIL_STDIN_ENDS)
    wait_until(lambda: any(row["elapsed_s"] > 0.9 for row in rows(path, "sample")))
    job.kill()
    job.wait(PATIENCE_S)
    assert path.read_bytes().endswith(b"\n")
    last = rows(path)[-1]
    assert last["devices"][0]["energy_j"] == pytest.approx(300 * last["elapsed_s"], rel=0.03)


def test_copies_share_one_file(cli, simulate, tmp_path):
    simulate("datacenter*4", free_calls=True)
    options = ["-o", "r.jsonl", "--interval", "10ms", "--label", "long=" + "x" * 20000]
    jobs = [cli.start("run", *options, "sleep", "0.3") for _ in range(6)]
    assert [job.wait(PATIENCE_S) for job in jobs] == [0] * 6
    starts, ends = (rows(tmp_path / "r.jsonl", kind) for kind in ("session_start", "session_end"))
    assert len({row["run_id"] for row in starts}) == 6
    assert {row["run_id"] for row in starts} == {row["run_id"] for row in ends}


def start_on_two_gpus(cli, simulate, path, *options):
    sim = simulate("datacenter:idle_w=200*2")
    job = cli.start("run", "-o", path, "--interval", "100ms", *options, *UNTIL_STDIN_ENDS)
    wait_until(lambda: len(rows(path, "sample")) >= 3)
    return sim, job


@pytest.mark.parametrize("fault", ["lost", "hang", "frozen"])
def test_failed_gpu_leaves_the_job_and_the_other_gpu_alone(cli, simulate, tmp_path, fault):
    sim, job = start_on_two_gpus(cli, simulate, tmp_path / "r.jsonl")
    sim.fault(1, fault)
    job.err.expect(rb"warning: .*\n")  # While the job is still running.
    job.stdin.close()
    assert job.wait(PATIENCE_S) == 4
    assert len(warnings(job.err.rest())) == 1
    assert fields(job.err.seen)["complete"] == "false"
    (end,) = rows(tmp_path / "r.jsonl", "session_end")
    assert (end["complete"], len(end["warnings"])) == (False, 1)
    assert end["gpus"][0]["energy_j"] == pytest.approx(200 * end["duration_s"], rel=0.01)
    assert 0 < end["gpus"][1]["energy_j"] < end["gpus"][0]["energy_j"]


def test_hung_driver_does_not_hold_joules(cli, simulate, tmp_path):
    sim, job = start_on_two_gpus(cli, simulate, tmp_path / "r.jsonl")
    sim.fault(None, "hang")
    job.stdin.close()
    exit_s = time.monotonic()
    assert job.wait(PATIENCE_S) == 4
    assert time.monotonic() - exit_s < 2
    assert "total" in fields(job.err.rest())


@pytest.mark.parametrize(
    ("arguments", "name", "cause"),
    [
        ("run -o ./job.sh echo 3", "job.sh", b"other than a record"),
        ("record -c 5 -o job.sh true", "job.sh", b"other than a record"),
        ("run --textfile r.jsonl true", "r.jsonl", b"is a record"),
        ("bench --export-csv r.jsonl true", "r.jsonl", b"is a record"),
    ],
)
def test_an_option_whose_file_name_was_forgotten_spoils_nothing(cli, arguments, name, cause):
    (cli.directory / "job.sh").write_text("#!/bin/sh\n")
    cli.run("run", "-o", "r.jsonl", "true")
    before = (cli.directory / name).read_bytes()
    done = cli.run(*arguments.split())
    assert done.returncode == (1 if " -o " in arguments else 2) and cause in done.stderr
    assert (cli.directory / name).read_bytes() == before


def test_a_dash_is_stdout(cli):
    assert cli.run("run", "-o", "-", "true").stdout.startswith(b'{"type":"session_start"')
