"""No output spoils a file that was there before, or one that the job opens later."""

import json
import os
import signal
from resource import RLIMIT_FSIZE, setrlimit

import cli_harness
import pytest
from cli_harness import rows, wait_until
from sdk_child import python

BENCH = "bench -r1 -w0 -c0"
APPENDING = [f"{command} -o {{}} true" for command in ("run", "wrap", "record", BENCH)]
APPENDING += ["record -c 5 -o {} true", "serve --textfile a.prom -o {}"]
REPLACING = [
    *(f"{BENCH} --export-{kind} {{}} true" for kind in ("json", "csv", "markdown")),
    "run --textfile {} true",
    "report --html {} r.jsonl",
    "report --trace {} r.jsonl",
    "doctor --probe --duration 0.3 --save {}",
]
FOREIGN = {
    "train.py": b'row = {"type": 1, "run_id": 2}\n',
    "model.pt": b"\0\1\2",
    "data.jsonl": b'{"text": "a"}\n',
    "notes.ipynb": b'{\n "cells": []\n}\n',
}


@pytest.mark.parametrize("arguments", APPENDING + REPLACING)
def test_a_file_of_another_kind_is_refused(cli, simulate, arguments):
    simulate()
    cli.run("run", "-o", "r.jsonl", "true")
    kept = dict(FOREIGN)
    if arguments in REPLACING:
        kept["record.json"] = kept["record.csv"] = (cli.directory / "r.jsonl").read_bytes()
    for name, content in kept.items():
        (cli.directory / name).write_bytes(content)
        done = cli.run(*arguments.format(name).split())
        usage_error = "--export" in arguments or "--textfile {}" in arguments
        assert done.returncode == (2 if usage_error else 1)
        assert f"'{name}'".encode() in done.stderr
        assert b"new file" in done.stderr
        assert (cli.directory / name).read_bytes() == content


@pytest.mark.parametrize("arguments", APPENDING[:1] + REPLACING)
def test_an_output_takes_its_own_file_again_under_any_name(cli, simulate, arguments):
    simulate()
    cli.run("run", "-o", "r.jsonl", "true")
    for _ in range(2):
        assert cli.run(*arguments.format("out").split()).returncode == 0
        assert (cli.directory / "out").stat().st_size > 0


@pytest.mark.parametrize(
    "before",
    [b"\n", b'{"type":"sess', b'loading\n{"type": "step", "ts": "x", "run_id": "a"}\r\n'],
)
def test_a_record_that_is_blank_cut_or_noisy_is_appended_to(cli, before):
    (path := cli.directory / "r").write_bytes(before)
    assert cli.run("run", "-o", "r", "true").returncode == 0
    assert path.read_bytes().startswith(before) and b"session_end" in path.read_bytes()


def test_the_metrics_never_replace_the_runs_own_record(cli):
    assert b"is a record" in cli.run("run", "-o", "a", "--textfile", "a", "true").stderr
    assert rows(cli.directory / "a", "session_start")


@pytest.mark.unsanitized
def test_a_meter_refuses_a_script(cli):
    (path := cli.directory / "train.py").write_text("pass\n")
    done = python("import joules; joules.Meter(output='train.py')", env=cli.env, cwd=cli.directory)
    assert "other than a record" in done.stderr and path.read_text() == "pass\n"


def test_a_flight_recorder_keeps_earlier_runs(cli):
    path = cli.directory / "old.jsonl"
    cli.run("run", "-o", path, "true")
    before = path.read_bytes()
    assert cli.run("record", "-c", "2", "-m", "5", "-s", "0.01", "-o", path).returncode == 0
    assert path.read_bytes().startswith(before)
    added = [json.loads(line)["type"] for line in path.read_bytes()[len(before) :].splitlines()]
    assert added == ["session_start", "sample", "sample", "session_end"]


def test_a_flight_recorder_moves_large_earlier_runs_aside(cli):
    path = cli.directory / "old.jsonl"
    cli.run("run", "-o", path, "true")
    before = path.read_bytes() * 2000
    for name in ("old.1.jsonl", "old.2.jsonl"):
        path.write_bytes(before)
        assert name.encode() in cli.run("record", "-c", "2", "-m", "1", "-o", path).stderr
        assert (cli.directory / name).read_bytes() == before
        assert len(rows(path, "session_start")) == 1


@pytest.mark.parametrize("flight_recorder_first", [False, True])
@pytest.mark.parametrize("other", [[], ["-c", "5"]])
def test_a_flight_recorder_never_shares_its_file(cli, flight_recorder_first, other):
    first, second = (["-c", "5"], other) if flight_recorder_first else (other, ["-c", "5"])
    path = cli.directory / "r.jsonl"
    job = cli.start("record", "-s", "0.01", "--dump-interval", "1", "-o", path, *first)
    wait_until(lambda: len(rows(path, "sample")) > 2)
    done = cli.run("record", "-m", "1", "-o", path, *second)
    assert done.returncode == 1 and b"another run" in done.stderr
    job.terminate()
    assert job.wait() == 0 and len(rows(path, "session_end")) == 1
    assert cli.run("record", "-m", "1", "-o", path, *second).returncode == 0


@pytest.mark.parametrize(
    "arguments", [f"{BENCH} --export-csv", "doctor --probe --duration 1 --save"]
)
@pytest.mark.parametrize("before", [None, "older\n"])
def test_a_kill_leaves_the_results_file_as_it_was(cli, simulate, arguments, before):
    simulate()
    (directory := cli.directory / "results").mkdir()
    if before:
        (directory / "a.csv").write_text(before)
    load = "echo $$ > pid; touch started; exec sleep 60"
    command = [load] if arguments.startswith("bench") else ["sh", "-c", load]
    job = cli.start(*arguments.split(), directory / "a.csv", *command)
    wait_until((cli.directory / "started").exists)
    job.kill()
    job.wait()
    if not cli_harness.has_ended(pid := int((cli.directory / "pid").read_text())):
        os.kill(pid, signal.SIGKILL)
    assert [path.read_text() for path in directory.iterdir()] == ([before] if before else [])


@pytest.mark.parametrize(
    "arguments", [f"{BENCH} --export-json {{}} true", "report --html {} r", "report --trace {} r"]
)
def test_a_full_disk_leaves_the_older_file(cli, arguments):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        setrlimit(RLIMIT_FSIZE, (50, 50))

    cli.run("run", "-o", "r", "true")
    (directory := cli.directory / "results").mkdir()
    (cli.directory / "link").symlink_to(directory / "a")
    assert cli.run(*arguments.format("link").split()).returncode == 0
    before = (directory / "a").read_bytes()
    assert cli.run(*arguments.format("link").split(), setup=fill_the_disk).returncode == 1
    assert [path.read_bytes() for path in directory.iterdir()] == [before]


@pytest.mark.parametrize(
    ("opening", "window", "closing", "count"),
    [
        ("joules.Meter(output='log')", "m.begin('w').end()", "m.close()", 3),
        (
            "ZeusMonitor(log_file='log')",
            "m.begin_window('w', False); time.sleep(0.2); m.end_window('w', False)",
            "del m",
            2,
        ),
    ],
)
@pytest.mark.unsanitized
def test_after_closerange_rows_go_to_their_own_file(cli, simulate, opening, window, closing, count):
    simulate()
    code = f"""
        import os, time, joules
        from zeus.monitor import ZeusMonitor
        m = {opening}
        {window}
        os.closerange(3, 1000)
        mine = [os.open("mine", os.O_WRONLY | os.O_CREAT) for _ in range(100)]
        {window}
        {closing}
        for fd in mine:
            os.fstat(fd)
    """
    done = python(code, env=cli.env, cwd=cli.directory)
    assert done.returncode == 0, done.stderr
    assert (cli.directory / "mine").read_bytes() == b""
    text = (cli.directory / "log").read_text()
    assert text.count('"name":"w"') + text.count(",w,") == count
