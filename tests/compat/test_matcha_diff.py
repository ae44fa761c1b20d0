"""`matcha diff`. test_matcha_peers.py also holds it against the original, byte for byte."""

import pytest
from cli_harness import logging
from compat_harness import write_matcha_record

STEPS = [([90, 110], {"loss": 3, "acc": 50}), ([100, 100], {"loss": 1, "lr": 1})]


def table(matcha, *files):
    done = matcha.run("diff", *files)
    assert done.returncode == 0, done.stderr
    return [line.rstrip() for line in done.stdout.decode().splitlines()]


def test_two_runs(matcha, tmp_path):
    a = write_matcha_record(tmp_path / "a.jsonl", 3600, STEPS)
    b = write_matcha_record(tmp_path / "b.jsonl", 1800, gpu="Some Other Accelerator")
    assert table(matcha, a, b) == [
        f"{'':22}{'baseline':26}{'candidate':26}delta         pct",
        "-" * 97,
        "run_id                a                         b",
        "hostname              node                      node",
        "gpus                  2x H100                   1x Some Other A",
        "energy_source         counter                   counter",
        "",
        f"{'duration':22}{'10.0s':26}{'10.0s':26}+0.0s         +0.0%",
        f"{'total energy':22}{'3600 J':26}{'1800 J':26}-1800 J       -50.0%",
        f"{'  (Wh)':22}{'1.000 Wh':26}{'0.500 Wh':26}-0.500 Wh     -50.0%",
        f"{'avg power':22}{'360 W':26}{'180 W':26}-180 W        -50.0%",
        f"{'peak power':22}{'720 W':26}{'360 W':26}-360 W        -50.0%",
        f"{'total steps':22}{'2':26}{'0':26}-2            -100.0%",
        "energy/step           1800.0 J                  —",
        "",
        "train metrics (median across steps):",
        "  acc                 50.000                    —",
        "  loss                2.000                     —",
        "  lr                  1.000                     —",
        "",
        "straggler signal (max |per-gpu deviation from median|):",
        "  max deviation       10.0%                     —",
    ]


def test_a_sweep_stars_the_best_of_each_row(matcha, tmp_path):
    better = [([100, 100], {"loss": 1, "acc": 60, "lr": 2})]
    lines = table(
        matcha,
        write_matcha_record(tmp_path / "a.jsonl", 2e4, STEPS, labels={"name": "n", "config": "c"}),
        write_matcha_record(tmp_path / "b.jsonl", 5e3, better, labels={"variant": "v"}),
        write_matcha_record(tmp_path / "file.jsonl", 3e7),
    )
    cells = {line[:21].strip(): line[21:].split() for line in lines}
    assert lines[0].split() == ["c", "v", "file"]
    assert cells["duration (s)"] == ["10.0"] * 3
    assert cells["total energy"] == ["20.0", "kJ", "5000", "J*", "30.00", "MJ"]
    assert cells["total steps"] == ["2*", "1", "0"]
    assert [cells[name][1] for name in ("loss", "acc", "lr")] == ["1.000*", "60.000*", "2.000"]
    assert lines[-1] == "* = best in row"


def test_a_file_that_was_appended_to_gives_its_last_run_alone(matcha, tmp_path):
    last = {"energy_j": 900, "steps": STEPS[:1], "run_id": "last", "minute": 5}
    write_matcha_record(tmp_path / "both.jsonl", 3600, STEPS, run_id="first")
    both = write_matcha_record(tmp_path / "both.jsonl", **last)
    alone = write_matcha_record(tmp_path / "alone.jsonl", **last)
    assert table(matcha, both, alone) == table(matcha, alone, alone)
    assert b"holds 2 records" in matcha.run("diff", both, alone).stderr


def test_a_file_as_an_editor_saves_it_reads_the_same(matcha, tmp_path):
    clean = write_matcha_record(tmp_path / "a.jsonl", 3600, STEPS)
    text = (tmp_path / clean).read_bytes().replace(b"\n", b'\r\n\r\n{"type":"note"}\r\n')
    (tmp_path / "saved.jsonl").write_bytes(b"\xef\xbb\xbf" + text)
    assert table(matcha, "saved.jsonl", clean) == table(matcha, clean, clean)


def test_text_in_a_record_stays_text(matcha, tmp_path):
    steps = [([1], {"\x1b[2J%n\n" + "é" * 40: 1})]
    a = write_matcha_record(tmp_path / "a.jsonl", steps=steps, hostname="\x1b]0;x\x07")
    for files in ([a] * 2, [a] * 3):
        assert "\x1b" not in "".join(table(matcha, *files))


def test_it_reads_its_own_records(matcha):
    for name in "ab":
        matcha.run("wrap", "--output", name, *logging("step 1", "step 2 loss=4", pause_s=0.2))
    lines = [line.split() for line in table(matcha, "a", "b")]
    assert ["avg", "power", "170", "W", "170", "W", "+0", "W", "+0.0%"] in lines
    assert ["loss", "4.000", "4.000", "+0.000", "+0.0%"] in lines


@pytest.mark.parametrize("bad", [None, "missing", "empty", "prose", "unfinished"])
def test_bad_input(matcha, tmp_path, bad):
    good = write_matcha_record(tmp_path / "a.jsonl", 3600, STEPS)
    (tmp_path / "empty").touch()
    (tmp_path / "prose").write_text("step 1\n")
    (tmp_path / "unfinished").write_text((tmp_path / good).read_text().splitlines(True)[0])
    done = matcha.run("diff", good, *filter(None, [bad]))
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.startswith(b"matcha: ")
    assert (bad or "2 files").encode() in done.stderr
