"""`make test-hardware`, rehearsed on the simulated driver."""

import collections
import json
import re
import subprocess
import sys

import pytest
import record_schema
from paths import BUILD, ROOT
from sdk_child import python

HARDWARE = ROOT / "tests" / "hardware"
BOARD = "datacenter"
OPTIONS = ["--rehearse", "--scale", "0.1"]
CHECKS = {"totals": 14, "steps": 4, "phases": 8, "CUDA wait": 2, "slowdown": 1, "run": 1}


def verdicts(output):
    """The table, as a verdict for each check and case."""
    lines = re.findall(r"^(.{10}) (.{27}) (pass|FAIL|no truth)\b", output, re.MULTILINE)
    return {(check.strip(), case.strip()): verdict for check, case, verdict in lines}


def run(*command, env=None):
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)


def judged(rows, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    done = run(sys.executable, HARDWARE / "checks.py", path)
    return done.returncode, verdicts(done.stdout)


def spoiled(row):
    """The row as a meter would leave it that reads double, never waits and slows the job."""
    if row["type"] in ("window", "step", "phase"):
        return {**row, "energy_j": 2 * row["energy_j"]}
    if row.get("topic") == "wait":
        return {**row, "busy": [True] * len(row["busy"])}
    if row.get("topic") == "slowdown":
        pairs = [{**pair, "metered_s": 1.02 * pair["plain_s"]} for pair in row["pairs"]]
        return {**row, "pairs": pairs}
    return row


def check_build_needs_no_optional_library(directory):
    included = "".join(path.read_text() for path in directory.rglob("*.o.d"))
    assert "Python.h" in included
    assert not re.findall(r"jansson\.h|event2/|cmocka\.h", included)
    links = "".join(path.read_text() for path in directory.rglob("link.txt"))
    assert "bin/joules" in links
    assert not re.findall(r"(?:/lib|-l)(?:jansson|event|cmocka)\w*(?:\.a|\.so|\s)", links)


def check_record(record, rows, sim, env, tmp_path):
    text = record.read_text()
    for private in (sim.uuid(0), str(ROOT), str(tmp_path), env["SLURM_JOB_ID"]):
        assert private not in text
    assert rows[0]["hostname"] == "host"

    meters = tmp_path / "meters.jsonl"
    meters.write_text("".join(json.dumps(row) + "\n" for row in rows if "topic" not in row))
    assert {"readings", "window", "step", "phase", "session_end"} <= record_schema.check(meters)
    assert "interleaved 30 ms: copy" in run(BUILD / "bin" / "joules", "report", record).stdout

    probes = [row for row in rows if row.get("topic") == "probe"]
    assert [row["cycle_ms"] for row in probes] == [104, 20.2, 50]
    for row in probes:
        assert row["findings"]["buffer"]["clock_offset_ms"] == pytest.approx(0, abs=10)
        sources = set(re.findall(r",0,(\w+),", row["readings_csv"]))
        assert sources == {"instant", "average", "buffer", "counter"}
    (tmp_path / "probe.csv").write_text(probes[0]["readings_csv"])
    replay = {**env, "NVSIM_BOARDS": f"replay:file={tmp_path / 'probe.csv'}"}
    del replay["NVSIM_STATE"]
    replayed = json.loads(run(BUILD / "bin" / "joules", "doctor", "--json", env=replay).stdout)
    assert replayed["devices"][0]["power_w"] == pytest.approx(70, abs=3)


@pytest.mark.rehearsal
def test_a_sound_board_passes(simulate, env, tmp_path):
    sim = simulate(BOARD)
    env.update(SLURM_JOB_ID="job4711")
    variables = [f"BUILD={tmp_path}/build", f"PYTHON={sys.executable}"]
    options = f"HARDWARE_OPTIONS={' '.join(OPTIONS)}"
    done = run("make", "-C", ROOT, "test-hardware", *variables, options, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    table = verdicts(done.stdout)
    assert set(table.values()) == {"pass"}
    assert collections.Counter(check for check, _ in table) == CHECKS
    check_build_needs_no_optional_library(tmp_path / "build-hardware")

    (record,) = (tmp_path / "build-hardware").glob("*.jsonl")
    assert f"The recording is in {record}" in done.stdout
    rows = [json.loads(line) for line in record.read_text().splitlines()]
    check_record(record, rows, sim, env, tmp_path)

    # The record alone gives the same table, and every figure in it can fail.
    copy = tmp_path / "copy.jsonl"
    assert judged(rows, copy) == (0, table)
    failing = {**dict.fromkeys(table, "FAIL"), ("run", "every part ran"): "pass"}
    assert judged(map(spoiled, rows), copy) == (1, failing)
    status, unvouched = judged((row for row in rows if row.get("topic") != "probe"), copy)
    assert (status, unvouched["totals", "whole plan"]) == (1, "no truth")


@pytest.mark.rehearsal
def test_a_faulty_board_fails_and_leaves_a_record(simulate, env, joules_bin, tmp_path):
    # Its power never reaches a kernel's own within a step, and it is lost before the end.
    sim = simulate(f"{BOARD}:rise_ms=400")
    record = tmp_path / "record.jsonl"
    command = [sys.executable, HARDWARE / "run.py", joules_bin, record, *OPTIONS]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert any("the CUDA wait" in line for line in process.stdout)
        sim.fault(0, "lost")
        output = process.stdout.read()
    table = verdicts(output)
    assert process.returncode == 1, output
    assert re.search(r"\nsteps +interleaved 30 ms +FAIL .* J .* -\d\d\.\d% ", output), output
    assert table["totals", "copy alone"] == "pass", output
    assert table["slowdown", "training"] == table["run", "every part ran"] == "FAIL", output
    assert verdicts(run(sys.executable, HARDWARE / "checks.py", record).stdout) == table


def test_without_a_gpu_it_stops_at_once(env, joules_bin, tmp_path):
    env["CUDA_VISIBLE_DEVICES"] = ""
    done = run(sys.executable, HARDWARE / "run.py", joules_bin, tmp_path / "record", env=env)
    assert done.returncode == 1 and "no NVIDIA GPU" in done.stderr
    assert not (tmp_path / "record").exists()


@pytest.mark.frameworks
def test_the_real_kernels_run_as_far_as_a_cpu_allows(env):
    code = """
        import cuda_load, torch
        load = cuda_load.CudaLoad("cpu", side=16)
        load.prepare()
        with torch.profiler.profile() as profile:
            for kernel in ("matmul", "copy", "forward", "backward") * 2:
                load.launch(kernel)
        print(*{event.name for event in profile.events()})
    """
    done = python(code, env=env, cwd=HARDWARE)
    assert done.returncode == 0, done.stderr
    assert {"aten::mm", "aten::copy_", "aten::tanh_backward"} <= set(done.stdout.split())
    assert "SGD.step" in done.stdout
