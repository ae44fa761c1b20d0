"""Records as they are really found: saved again, cut, damaged, or not records at all."""

import gzip
import json
import os
import random
import re

import pytest
from made_records import Session, Span, even_steps, gpu, save
from report_harness import near, refusal, report, succeed

SPANS = [*even_steps(10, 1, train_metrics={"loss": 1.5}), Span("io", 2, 3)]
ROWS = Session([gpu(0, 100, telemetry=True), gpu(1, 105)], 0, 10.5, SPANS).rows()
LINES = [json.dumps(row, separators=(",", ":")).encode() for row in ROWS]
CLEAN = b"\n".join(LINES) + b"\n"
TOTAL_J = 205 * 10.5


def dumped(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows).encode()


def read(cli, data):
    (cli.directory / "r.jsonl").write_bytes(data)
    return report(cli, "r.jsonl")


def line_of(kind, nth=0):
    return [i for i, row in enumerate(ROWS) if row["type"] == kind][nth]


VARIANTS = {
    "bom": b"\xef\xbb\xbf" + CLEAN,
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "blank lines": b"\n" + CLEAN.replace(b"\n", b"\n \t\n\n"),
    "no last newline": CLEAN[:-1],
    "spaces": dumped(ROWS),
    "sorted keys": dumped(ROWS, sort_keys=True),
    "escapes": CLEAN.replace(b'"run"', b'"r\\u0075n"'),
    "exponents": CLEAN.replace(b"205.0,", b"2.05E+2,"),
    "an offset": CLEAN.replace(b"T12:", b" 14:").replace(b'Z"', b'+02:00"'),
    "an offset west": CLEAN.replace(b"T12:00:", b"T08:30:").replace(b'Z"', b'000-0330"'),
    "no offset": CLEAN.replace(b'Z"', b'"'),
    "brackets in strings": CLEAN.replace(b'[{"id"', '[{"x":"]}é[[","id"'.encode()),
    "unknown rows": dumped(r for row in ROWS for r in ({"type": "new", "energy_j": "x"}, row)),
    "unknown fields": dumped({"new": {"type": "step", "x": [1]}, **row} for row in ROWS),
    "null fields": dumped({"units": None, "step_gap": None, **row} for row in ROWS),
    "a repeated key": CLEAN.replace(b'"step",', b'"step","energy_j":"x",'),
    "sorted by time": dumped(sorted(ROWS, key=lambda row: (row["ts"], row["type"]))),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_record_saved_another_way_gives_the_same(cli, name):
    assert VARIANTS[name] != CLEAN
    assert read(cli, VARIANTS[name]) == read(cli, CLEAN)


def test_a_pipe_and_a_file_given_twice(cli):
    clean = read(cli, CLEAN)
    assert json.loads(succeed(cli, "report", "--json", "-", input=CLEAN).stdout) == clean
    assert report(cli, "r.jsonl", "./r.jsonl") == clean


@pytest.mark.parametrize("tail", [b"", b"\0" * 4096])
def test_a_cut_last_line_is_skipped_with_a_warning(cli, tail):
    result = read(cli, CLEAN[:-40] + tail)
    assert (result["total_energy_j"], result["complete"]) == (2050, False)
    assert f"r.jsonl:{len(LINES)}: skipped the last line" in result["warnings"][0]


def test_a_record_cut_anywhere_is_reported_so_far(cli):
    totals = []
    for length in sorted(random.Random(0).sample(range(len(LINES[0]) + 1, len(CLEAN) - 1), 40)):
        result = read(cli, CLEAN[:length])
        assert not result["complete"]
        assert result["total_energy_j"] in (None, near(205 * result["duration_s"]))
        totals.append(result["total_energy_j"] or 0)
    assert totals == sorted(totals)
    assert totals[-1] == 2050


DAMAGE = {
    "half": lambda line: line[: len(line) // 2],
    "inside": lambda line: line.replace(b'power_w":', b'power_w"::', 1),
    "not UTF-8": lambda line: line.replace(b"power_w", b"power_\xff", 1),
    "text for a number": lambda line: line.replace(b'"energy_j":', b'"energy_j":"1","x":', 1),
    "negative": lambda line: line.replace(b'"energy_j":', b'"energy_j":-', 1),
    "a leading zero": lambda line: line.replace(b'"energy_j":', b'"energy_j":0', 1),
    "no object": lambda line: b"[1, 2]",
    "a log line": lambda line: b"Epoch 1: loss 0.5",
}


@pytest.mark.parametrize("kind", ["sample", "step", "window"])
@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_line_is_named_and_the_rest_is_used(cli, kind, name):
    at = line_of(kind, 0 if kind == "window" else 4)
    result = read(cli, b"\n".join([*LINES[:at], DAMAGE[name](LINES[at]), *LINES[at + 1 :], b""]))
    (warning,) = result["warnings"]
    assert warning.startswith(f"r.jsonl:{at + 1}: skipped a damaged line")
    assert (result["total_energy_j"], result["steps"]) == (TOTAL_J, 10)
    assert result["per_step"]["energy_j"]["median"] == 205


def test_much_damage_gives_few_warnings(cli):
    result = read(cli, LINES[0] + b"\n" + b"junk\n" * 5000 + b"\n".join(LINES[1:]))
    assert (result["total_energy_j"], len(result["warnings"])) == (TOTAL_J, 11)


@pytest.mark.parametrize("last", [None, -2])
def test_a_record_without_its_first_line(cli, last):
    result = read(cli, b"\n".join([LINES[0][:50], *LINES[1:last], b""]))
    assert result["total_energy_j"] == (2050 if last else TOTAL_J)
    assert result["mean_step_energy_j"] == 205
    assert "has no session_start" in result["warnings"][1]


def test_a_title_line_is_skipped(cli):
    result = read(cli, b"# Tuesday's run\n" + CLEAN)
    assert (result["total_energy_j"], len(result["warnings"])) == (TOTAL_J, 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "r.jsonl is empty"),
        (b"\n\r\n", "r.jsonl is empty"),
        (b"step,loss\n1,2\n" * 1000, "r.jsonl is not a joules record"),
        (b'{"loss": 1}\n', "r.jsonl is not a joules record"),
        (b'{"type": "step", "duration_s": 1}\n', "r.jsonl is not a joules record"),
        (json.dumps(ROWS, indent=1).encode(), "which is JSON Lines"),
        (gzip.compress(CLEAN, mtime=0), "in plain UTF-8"),
        (CLEAN.decode().encode("utf-16"), "in plain UTF-8"),
        (re.sub(rb'":([\d.]+)', rb'":"\1"', CLEAN), "format is not a number"),
        (b"[" * 100_000, "r.jsonl is not a joules record"),
        (CLEAN.replace(b'"format":1', b'"format":2'), "r.jsonl:1: the record has format 2"),
        (CLEAN + b"x" * (17 << 20), f"r.jsonl:{len(LINES) + 1}: the line is over 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused(cli, data, cause):
    (cli.directory / "r.jsonl").write_bytes(data)
    assert cause in refusal(cli, "report", "r.jsonl")


def test_missing_files_and_bad_options(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "cannot read no.jsonl: No such file" in refusal(cli, "report", "no.jsonl")
    assert "found no record in empty" in refusal(cli, "report", "empty")
    assert "over 16 MiB" in refusal(cli, "report", "/dev/zero")
    assert "no record to read" in refusal(cli, "report", status=2)
    assert "is not steps, windows, phases" in refusal(cli, "report", "--csv", "r.jsonl", status=2)
    assert "only one of" in refusal(cli, "report", "--csv", "steps", "--json", "r", status=2)


def test_a_directory_may_hold_other_things(cli, tmp_path):
    directory = tmp_path / "job"
    save(directory / "deep" / "node1.out", ROWS)
    (directory / "slurm-1.out").write_text("step 1\n" * 1000)
    (directory / "model.bin").write_bytes(bytes(17 << 20))
    (directory / "node2.jsonl").touch()
    (directory / "loop").symlink_to(directory)
    os.mkfifo(directory / "pipe")
    result = report(cli, "job/")
    (warning,) = result["warnings"]
    assert result["total_energy_j"] == TOTAL_J
    assert "skipped a file: job/node2.jsonl is empty" in warning


def test_the_page_names_damaged_lines_too(cli):
    (cli.directory / "r.jsonl").write_bytes(LINES[0] + b"\njunk\n" + b"\n".join(LINES[1:]))
    assert b"r.jsonl:2: skipped" in succeed(cli, "report", "--html", "-", "r.jsonl").stdout


def test_a_row_from_before_1970_starts_no_record(cli):
    result = read(cli, CLEAN + dumped([{**ROWS[1], "run_id": "other", "elapsed_s": 1e18}]))
    assert result["total_energy_j"] == TOTAL_J
    assert "belongs to no session_start" in result["warnings"][0]


@pytest.mark.parametrize("sessions", [False, True])
def test_a_run_id_may_be_used_again_after_a_kill(cli, sessions):
    killed = Session([gpu(0, 100)], 0, 4, even_steps(4, 1), killed=True).rows()
    again = Session([gpu(0, 300)], 60, 63, even_steps(3, 1, 60)).rows()
    if sessions:
        killed, again = (
            [{**row, "session": n} for row in r] for n, r in zip("ab", (killed, again))
        )
    # Sorting puts the last step after its session_end.
    result = read(
        cli, dumped(sorted(killed + again, key=lambda row: (row["ts"], row["type"] == "step")))
    )
    assert (result["total_energy_j"], result["record_count"]) == (400 + 900, 2)
    assert (result["steps"], result["per_step"]["energy_j"]["max"]) == (7, 300)
    assert result["step_energy_j"] == 1300
