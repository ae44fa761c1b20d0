"""Large and outsized records, read under a cap on memory and processor time."""

import json
import resource
import sys
from pathlib import Path

import pytest
from made_records import Session, Span, gpu, save, stamp
from report_harness import succeed, text

pytestmark = pytest.mark.computes

ROWS = Session([gpu(0, 100)], 0, 1, interval_s=2).rows()
LOAD = [sys.executable, "-c", "import joules; print(len(joules.load('r.jsonl')))"]


def capped(cli, command, memory_mib=256, seconds=20):
    """Returns the status, stdout and stderr. Processor time does not depend on the load."""
    sanitized = b"san_init" in Path(cli.binary).read_bytes()

    def setup():
        if not sanitized:  # A sanitizer reserves terabytes, and is ten times slower.
            resource.setrlimit(resource.RLIMIT_AS, (memory_mib << 20, memory_mib << 20))
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    process = cli.spawn(command, setup)
    stdout, stderr = process.communicate(timeout=300)
    return process.returncode, stdout.decode(), stderr.decode()


def with_lines(cli, *values):
    path = save(cli.directory / "r.jsonl", ROWS)
    with path.open("a") as file:
        file.writelines(f'{{"type":"x{n}","x":[{value}]}}\n' for n, value in enumerate(values))


@pytest.mark.parametrize("in_python", [False, pytest.param(True, marks=pytest.mark.unsanitized)])
@pytest.mark.parametrize("item", ["{}", "[]", "0"])
def test_a_line_of_millions_of_values_is_refused_at_once(cli, item, in_python):
    with_lines(cli, ",".join([item] * 5_000_000))
    command = LOAD if in_python else [cli.binary, "report", "--reanalyse", "r.jsonl"]
    status, _, error = capped(cli, command, 128, 2)
    assert status == 1
    assert "r.jsonl:4: " in error and "over 500000 commas and opening brackets" in error


def test_lines_just_within_the_limit_are_read(cli):
    with_lines(cli, *[",".join(["{}"] * 249_990)] * 6)
    status, output, _ = capped(cli, [cli.binary, "report", "--json", "r.jsonl"], 128)
    assert (status, json.loads(output)["total_energy_j"]) == (0, 100)


@pytest.mark.unsanitized
def test_lines_just_within_the_limit_are_loaded(cli):
    with_lines(cli, *[",".join(["{}"] * 249_990)] * 6)
    assert capped(cli, LOAD)[:2] == (0, "9\n")


def many_runs(cli, count, apart_s=2, killed=False, headless=False, **end):
    rows = [ROWS[0], {**ROWS[1], "elapsed_s": 1, "total_energy_j": 100} if killed else ROWS[-1]]
    own = {"run_id": "r%(n)d", "pid": "%(n)d", "ts": "%(ts)s"}
    lines = [json.dumps({**row, **own, **end}, separators=(",", ":")) for row in rows]
    lines = [line.replace('"%(n)d"', "%(n)d") + "\n" for line in lines]
    with (cli.directory / "r.jsonl").open("a") as file:
        for n in range(count):
            for last in range(headless, 2):
                file.write(lines[last] % {"n": n, "ts": stamp(n * apart_s + last)})


@pytest.mark.parametrize(
    "kind", [{}, {"exit_code": 1}, {"killed": True}, {"headless": True}, {"apart_s": 0}], ids=str
)
def test_diff_takes_time_in_proportion_to_the_runs(cli, kind):
    many_runs(cli, 40_000, **kind)
    Session([gpu(0, 100)], 0, 1).save(cli.directory / "one.jsonl")
    status, output, error = capped(cli, [cli.binary, "diff", "one.jsonl", "r.jsonl"], 384)
    assert status == 0, error
    assert "r.jsonl holds 40000 runs" in output
    assert len(output) < 100_000


def test_a_directory_of_many_runs_adds_up_as_quickly(cli):
    many_runs(cli, 40_000, units=5, units_of="run")
    status, output, error = capped(cli, [cli.binary, "diff", "--json", ".", "."], 384)
    assert status == 0, error
    assert json.loads(output)["candidates"][0]["total_energy_j"]["value"] == 4_000_000


def test_running_out_of_memory_is_an_error(cli):
    if b"san_init" in Path(cli.binary).read_bytes():
        pytest.skip("a sanitizer's memory cannot be capped")
    many_runs(cli, 20_000)
    for command in ["report"], ["diff", "r.jsonl"]:
        done = capped(cli, [cli.binary, *command, "r.jsonl"], 32)
        assert done == (2, "", "joules: out of memory\n")


def test_a_file_of_too_many_runs_is_refused(cli):
    starts = ({"type": "session_start", "run_id": f"{n}", "ts": stamp(n)} for n in range(100_001))
    save(cli.directory / "r.jsonl", starts)
    status, _, error = capped(cli, [cli.binary, "diff", "r.jsonl", "r.jsonl"])
    assert status == 2 and "r.jsonl:100001: the file holds over 100000 runs" in error


def test_the_costliest_of_many_phases_are_the_ones_shown(cli):
    spans = [Span(f"p{n}", n, n + 0.1 + n / 200) for n in range(100)]
    Session([gpu(0, 100)], 0, 100, spans).save(cli.directory / "r.jsonl")
    lines = text(cli, "r.jsonl").partition("Phases")[2].splitlines()[2:]
    assert [line.split()[0] for line in lines] == [*(f"p{n}" for n in range(68, 100)), "68"]
    compared = succeed(cli, "diff", "--json", "r.jsonl", "r.jsonl").stdout
    assert [n for n in range(100) if b'"p%d"' % n in compared] == list(range(36, 100))
