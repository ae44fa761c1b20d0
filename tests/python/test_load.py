"""joules.load, on whole, cut, damaged and foreign files."""

import gzip
import json
import subprocess

import joules
import pytest
from made_records import Session, even_steps, gpu
from report_harness import report

ROWS = [
    {"type": "session_start", "format": 1, "labels": {"modèle": "a\u2028b"}},
    {"type": "step", "step": 2**60 + 1, "energy_j": 1.5},
    {"type": "session_end", "total_energy_j": None},
]
LINES = [json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode() for row in ROWS]
WHOLE = b"".join(line + b"\n" for line in LINES)
BOM = b"\xef\xbb\xbf"

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "run.jsonl").write_bytes(content)
        return joules.load(tmp_path / "run.jsonl")

    return load


@pytest.mark.parametrize(
    "content",
    [WHOLE, BOM + WHOLE, WHOLE[:-1], WHOLE.replace(b"\n", b"\r\n"), b"\n \n".join([b"", *LINES])],
)
def test_harmless_differences(load, content):
    assert load(content) == ROWS


def test_rows_joined_by_returns_are_not_taken_for_one_cut_row(load):
    with pytest.raises(ValueError, match="JSON Lines"):
        load(b"\r".join(LINES))


def test_empty_and_joined_records(load):
    assert load(b"") == []
    assert load(2 * (BOM + WHOLE)) == 2 * ROWS


def test_nan_is_none_and_unknown_rows_are_kept(load):
    assert load(WHOLE + b'{"type":"later","x":NaN}')[3] == {"type": "later", "x": None}


def test_a_cut_at_any_byte_keeps_the_rows_before_it(load):
    for whole_lines, line in enumerate(LINES):
        start = b"".join(earlier + b"\n" for earlier in LINES[:whole_lines])
        for length in range(1, len(line)):
            with pytest.warns(joules.JoulesWarning, match=f"run.jsonl:{whole_lines + 1}: skipped"):
                assert load(start + line[:length]) == ROWS[:whole_lines]


@pytest.mark.parametrize("tail", [b'{"type":"st\n\n', b"\0" * 100, b'{"ty\0\0'])
def test_other_cut_endings(load, tail):
    with pytest.warns(joules.JoulesWarning, match="run.jsonl:4") as caught:
        assert load(WHOLE + tail) == ROWS
    assert [warning.filename for warning in caught] == [__file__]


def test_a_run_appended_to_a_cut_record(tmp_path, joules_bin, env):
    record = tmp_path / "run.jsonl"
    record.write_bytes(WHOLE[:-10])
    subprocess.run([joules_bin, "run", "--output", record, "true"], env=env, check=True)
    with pytest.warns(joules.JoulesWarning, match="run.jsonl:3: skipped"):
        rows = joules.load(record)
    assert rows[:2] == ROWS[:2]
    assert (rows[2]["type"], rows[-1]["type"]) == ("session_start", "session_end")


@pytest.mark.parametrize("line", [b'{"type":"st', b'{"type":"\xff"}', b"Killed", b"[1]", b"{}"])
@pytest.mark.parametrize("place", range(4))
def test_a_damaged_line_is_named_and_the_rest_is_kept(load, line, place):
    with pytest.warns(joules.JoulesWarning, match=f"run.jsonl:{place + 1}: skipped a damaged"):
        assert load(b"\n".join([*LINES[:place], line, *LINES[place:], b""])) == ROWS


def test_much_damage_gives_few_warnings(load):
    with pytest.warns(joules.JoulesWarning) as caught:
        assert load(WHOLE + b"junk\n" * 5000 + WHOLE) == 2 * ROWS
    assert len(caught) == 11


@pytest.mark.parametrize("follower", ["nothing", "a run", "another rank's rows"])
def test_load_and_report_agree_about_a_cut_line(cli, load, follower):
    def text(rows):
        return b"".join(json.dumps(row, separators=(",", ":")).encode() + b"\n" for row in rows)

    own = Session([gpu(0, 100)], 0, 3, even_steps(3, 1), killed=True, rank=0).rows()
    start, *rest = Session([gpu(1, 100)], 0, 3, rank=1).rows()
    before, after = {
        "nothing": (b"", b""),
        "a run": (b"", b"\n" + text([start, *rest])),
        "another rank's rows": (text([start]), b"\n" + text(rest)),
    }[follower]
    before, last = before + text(own[:-1]), text(own[-1:])
    assert own[-1]["type"] == "step"
    for length in {*range(1, len(last) - 1, 23), last.index(b"}") + 1}:
        with pytest.warns(joules.JoulesWarning) as caught:
            steps = [row for row in load(before + last[:length] + after) if row["type"] == "step"]
        result = report(cli, "run.jsonl")
        ours = [text.partition(" (")[0] for text in result["warnings"] if "skipped" in text]
        theirs = [str(warning.message).partition(" (")[0].rpartition("/")[2] for warning in caught]
        assert (ours, result["steps"], len(steps)) == (theirs, 2, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"step,energy_j\n1,2\n", "1: not a joules record"),
        (b"step 1 loss=2", "1: not a joules record"),
        (json.dumps(ROWS[0], indent=1).encode(), "1: not a joules record"),
        (b'{"text":"other JSON Lines"}\n', "1: not a joules record"),
        (b'{"type":"Feature"}\n', "1: .*'Feature'"),
        (WHOLE.decode().encode("utf-16"), "1: .*not UTF-8"),
        (gzip.compress(WHOLE, mtime=0), "1: not a joules record"),
        (b"[" * 100_000, "1: not a joules record"),
        (WHOLE + b'{"type":"session_start","format":2}\n', "4: the record has format 2"),
        (b'{"type":"session_start","format":"1"}\n', "1: .*not a whole number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_line(load, content, message):
    with pytest.raises(ValueError, match=f"run.jsonl:{message}"):
        load(content)


def test_the_line_limit(load):
    longest = LINES[1].ljust(16 * 2**20 - 1) + b"\n"
    assert load(longest) == [ROWS[1]]
    with pytest.raises(ValueError, match=r"run\.jsonl:1: over 16 MiB"):
        load(b" " + longest)
