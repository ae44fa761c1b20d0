"""The record's format: its schema, its sample, and the other programs that read or write it."""

import json
import re
import signal
import subprocess
from pathlib import Path

import jsonschema
import pytest
from cli_harness import logging, make_zone, rows, wait_until
from made_records import Session, Span, even_steps, gpu, save, stamp
from paths import ROOT, SAMPLES
from record_schema import SCHEMA, check
from report_harness import near, report, succeed, table

SAMPLE = SAMPLES / "format-1.jsonl"
LOOP = logging(*(f"step {n} loss: 2" for n in range(4)), pause_s=0.1)
RATES = ["--region", "DE", "--pue", "1.2", "--price-kwh", "$0.1", "--price-gpu-hour", "$2"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "-l", "a=b", *RATES, "true"],
        ["wrap", "--scope", "all", "-i", "50ms", *LOOP],
        ["record", "-s", "50ms", "-m", "3", "-f", "%H:%M"],
        ["record", "-s", "50ms", "-m", "5", "-c", "2"],
        ["monitor", "-w", "0.1", "-n", "2"],
        ["bench", "-r", "2", "-w", "0", "-c", "1ms", "sleep 0.05"],
    ],
    ids=lambda arguments: arguments[0],
)
@pytest.mark.parametrize("boards", ["datacenter,estimate-only,jetson", ""])
def test_every_command_writes_to_the_schema(cli, simulate, sysfs, tmp_path, arguments, boards):
    if boards:
        simulate(boards).add_process(0, 1, b"other")
        make_zone(sysfs, "intel-rapl:0", "package-0")
    done = cli.run(arguments[0], "-o", "r.jsonl", *arguments[1:])
    if not boards and arguments[0] in ("record", "monitor", "bench") and done.returncode != 0:
        assert b"joules doctor" in done.stderr
        return
    assert done.returncode == 0, done.stderr
    assert {"session_start", "session_end"} <= check(tmp_path / "r.jsonl")


@pytest.mark.parametrize("command", ["run", "wrap"])
def test_the_matcha_command_writes_to_the_schema(cli, simulate, command):
    simulate("datacenter*2")
    cli.binary = Path(cli.binary).parents[1] / "compat-bin" / "matcha"
    done = cli.run(command, "--output", "r.jsonl", *LOOP)
    assert done.returncode == 0, done.stderr
    assert {"session_start", "session_end"} <= check(cli.directory / "r.jsonl")


def test_the_daemon_writes_to_the_schema_while_a_gpu_is_lost(cli, simulate, tmp_path):
    sim = simulate("datacenter*2")
    daemon = cli.start("serve", "--textfile", "m.prom", "-o", "r.jsonl", "-i", "50ms")
    wait_until(lambda: rows(tmp_path / "r.jsonl", "sample"))
    sim.fault(1, "lost")
    wait_until(lambda: b'"complete":false' in (tmp_path / "r.jsonl").read_bytes())
    daemon.send_signal(signal.SIGTERM)
    daemon.wait()
    assert check(tmp_path / "r.jsonl") == {"session_start", "sample", "session_end"}
    assert [device["complete"] for device in report(cli, "r.jsonl")["devices"]] == [True, False]


def test_ranks_and_their_takeovers_write_to_the_schema(cli, simulate, tmp_path):
    simulate()
    path, ranks = tmp_path / "r.jsonl", []
    for rank in "01":
        launch = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2", "SLURM_JOB_ID": "7"}
        env = {**cli.env, **launch, "TMPDIR": str(tmp_path)}
        ranks.append(cli.start("run", "-o", path, "cat", env=env))
        wait_until(lambda: len(rows(path, "session_start")) == len(ranks))
    ranks[0].communicate()
    wait_until(lambda: any(row.get("takeover") for row in rows(path)))
    ranks[1].communicate()
    check(path)
    result = report(cli, path)
    assert (result["record_count"], result["complete"], result["warnings"]) == (3, True, [])
    assert result["devices"][0]["avg_power_w"] == pytest.approx(70, rel=0.1)


def test_made_up_records_keep_to_the_schema_too(tmp_path):
    run = Session([gpu(0, 100, telemetry=True)], 0, 3, [*even_steps(2, 1), Span("a", 0, 1)])
    assert len(check(run.save(tmp_path / "r.jsonl"))) == 6


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"format":1', '"format":"1"'),
        ('"elapsed_s"', '"elapsed"'),
        ('"step_gap":1', '"step_gap":0'),
        ('"fitted":true', '"fitted":true,"undeclared":1'),
        ('"counter_agrees"', '"counter_agreed"'),
        ('Z"', '"'),
    ],
)
def test_the_schema_finds_faults(tmp_path, old, new):
    (tmp_path / "r.jsonl").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(jsonschema.ValidationError):
        check(tmp_path / "r.jsonl")


def test_the_published_schema_allows_additions():
    validator = jsonschema.Draft202012Validator(SCHEMA)
    validator.check_schema(SCHEMA)
    for row in rows(SAMPLE):
        validator.validate({**row, "new": 1})
    validator.validate({"type": "new", "ts": stamp(0), "run_id": "a"})


def test_every_field_of_the_schema_is_documented():
    def fields(part):
        inner = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
        own = part.get("properties", ()) if isinstance(part, dict) else ()
        return set(own).union(*map(fields, inner))

    def documented(page):
        return set(re.findall(r"`(\w+)`", (ROOT / "docs/reference" / page).read_text()))

    rates = fields(SCHEMA["$defs"]["rates"])
    assert rates - documented("carbon.md") == set()
    assert fields(SCHEMA) - rates - documented("record.md") == set()


def test_the_sample_of_format_1_stays_readable(cli):
    assert len(check(SAMPLE)) == 6
    result = report(cli, SAMPLE)
    first, second = result["runs"]
    assert (result["total_energy_j"], result["complete"]) == (near(318.381 + 467.579), True)
    assert first["per_step"]["energy_j"]["median"] == 105.757
    assert first["energy_per_unit_j"] == near((105.301 + 107.155 + 105.757) / 3000)
    assert [(p["name"], p["energy_j"]) for p in first["phases"]] == [
        ("forward", 93.175),
        ("backward", 225.105),
    ]
    assert first["co2e_g"] == pytest.approx(318.381 / 3.6e6 * 41.4)
    assert (second["cmd"], second["steps"]) == (["python", "loop.py"], 3)


def as_documented(word):
    """The one line of the manual's Python that holds this word."""
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/reports.md").read_text(), re.S
    )
    (line,) = [line for block in blocks for line in block.splitlines() if word in line]
    return line


@pytest.mark.parametrize("filler", [0, 25_000], ids=["short", "long"])
def test_pandas_and_duckdb_load_a_record_as_documented(tmp_path, monkeypatch, filler):
    import duckdb
    import pandas

    head, *body = [{**row, "run_id": "123.0"} for row in rows(SAMPLE)]
    sample = next(row for row in body if row["type"] == "sample")
    save(tmp_path / "run.jsonl", [head, *[{**sample, "devices": []}] * filler, *body])
    monkeypatch.chdir(tmp_path)
    names = {"pandas": pandas, "duckdb": duckdb}
    for word in "pandas.read_json", "duckdb.sql":
        exec(as_documented(word), names)
        frame = names.pop("rows")
        frame = frame if isinstance(frame, pandas.DataFrame) else frame.df()
        assert frame[frame.type == "step"].energy_j.sum() == near(638.882)
        assert list(frame[frame.type == "session_end"].outside_energy_j > 0) == [True, True]
        assert set(frame.run_id) == {"123.0"}


def matcha_rows():
    def row(kind, time_s, **fields):
        return {"type": kind, "ts": stamp(time_s), "run_id": "m", **fields}

    def gpus(energy_j):
        return [{"idx": 2, "energy_j": energy_j / 4}, {"idx": 5, "energy_j": 3 * energy_j / 4}]

    boards = [{"idx": n, "uuid": f"GPU-{n}", "name": "NVIDIA H100"} for n in (2, 5)]
    return [
        row("session_start", 0, matcha_version="0.3.1", hostname="h", gpus=boards, cmd=["x"]),
        row("step", 3, step=10, step_gap=10, energy_j=800.0, duration_s=2.0, gpus=gpus(800)),
        row("step", 5, step=20, step_gap=10, energy_j=1200.0, duration_s=2.0, gpus=gpus(1200)),
        row("session_end", 6, total_energy_j=2400.0, duration_s=6.0, gpus=gpus(2400)),
    ]


def test_matchas_records_are_read(cli, tmp_path):
    result = report(cli, save(tmp_path / "m.jsonl", matcha_rows()))
    assert (result["total_energy_j"], result["error_j"], result["scope"]) == (2400, None, "gpu")
    assert [(d["label"], d["energy_j"]) for d in result["devices"]] == [
        ("gpu2", 600),
        ("gpu5", 1800),
    ]
    assert (result["steps"], result["mean_step_energy_j"], result["complete"]) == (20, 100, True)
    assert result["outside_energy_j"] == 400
    assert [step["start_s"] for step in table(cli, "steps", "m.jsonl")] == ["1.0", "3.0"]

    killed = report(cli, save(tmp_path / "k.jsonl", matcha_rows()[:-1]))
    assert (killed["total_energy_j"], killed["avg_power_w"], killed["complete"]) == (
        2000,
        500,
        False,
    )
    assert killed["devices"][1]["energy_j"] == 1500


def spare_rows(start_s=0, identity="id", killed=False):
    """With no field that can be left out: 300 and 100 W, but twice that from 5 s on, and a CPU."""

    def row(kind, time_s, **fields):
        return {"type": kind, "ts": stamp(time_s), "run_id": f"at{start_s}", **fields}

    devices = [{"kind": kind} for kind in ("gpu", "gpu", "cpu")]
    if identity:
        devices = [{**device, identity: f"GPU-{n}"} for n, device in enumerate(devices)]

    def readings(time_s):
        weight_s = sum(1 + (second >= 5) for second in range(start_s, time_s))
        return [{**d, "energy_j": w * weight_s} for d, w in zip(devices, (300, 100, 10))]

    end_s = start_s + 10
    final = readings(end_s)
    total_j = final[0]["energy_j"] + final[1]["energy_j"]
    end = row("session_end", end_s, total_energy_j=total_j, duration_s=10, devices=final)
    return [
        row("session_start", start_s, format=1, hostname="h", devices=devices),
        *(row("sample", t, devices=readings(t)) for t in range(start_s + 1, end_s + 1)),
        *([] if killed else [{**end, "scope": "gpu"}]),
    ]


@pytest.mark.parametrize("identity", ["id", "uuid", None])
@pytest.mark.parametrize("killed", [False, True])
def test_another_programs_record_needs_few_fields(cli, tmp_path, identity, killed):
    result = report(cli, save(tmp_path / "a.jsonl", spare_rows(0, identity, killed)))
    assert (result["total_energy_j"], result["scope"], result["duration_s"]) == (6000, "gpu", 10)
    assert (result["complete"], len(result["warnings"])) == (not killed, killed)
    assert [(d["label"], d["energy_j"], d["in_total"]) for d in result["devices"]] == [
        ("gpu0", 4500, True),
        ("gpu1", 1500, True),
        ("cpu0", 150, False),
    ]
    both = report(cli, "a.jsonl", save(tmp_path / "b.jsonl", spare_rows(3, identity, killed)))
    assert both["total_energy_j"] == near(400 * 5 + 800 * 8)


def test_the_scope_may_come_only_at_the_end(cli, tmp_path):
    *body, end = spare_rows()
    path = save(tmp_path / "r.jsonl", [*body, {**end, "scope": "cpu", "total_energy_j": 150}])
    result = report(cli, path)
    assert (result["scope"], result["total_energy_j"]) == ("cpu", 150)
    assert [device["in_total"] for device in result["devices"]] == [False, False, True]


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_total_with_no_figures_for_devices_merges_and_compares(cli, tmp_path, count):
    start, *_, end = matcha_rows()
    for host, energy_j in ("a", 2400), ("b", 3000):
        boards = [{"idx": n, "uuid": f"GPU-{host}{n}"} for n in range(count)]
        head = {**start, "hostname": host, "gpus": boards}
        save(tmp_path / f"{host}.jsonl", [head, {**end, "gpus": [], "total_energy_j": energy_j}])
    assert report(cli, "a.jsonl", "b.jsonl")["total_energy_j"] == 5400
    done = cli.run("diff", "--fail-above", "5%", "a.jsonl", "b.jsonl")
    assert done.returncode == 1 and b"25.0% higher" in done.stderr


@pytest.mark.peers
def test_a_record_of_the_released_matcha_compares_with_ours(cli, simulate, peers, tmp_path):
    simulate("datacenter*2")
    command = [peers / "matcha", "wrap", "--output", "m.jsonl", *LOOP]
    subprocess.run(command, env={**cli.env, "PYTHONPATH": ""}, cwd=tmp_path, check=True)
    succeed(cli, "wrap", "-o", "j.jsonl", *LOOP)
    (end,) = rows(tmp_path / "m.jsonl", "session_end")
    (change,) = json.loads(succeed(cli, "diff", "--json", "m.jsonl", "j.jsonl").stdout)[
        "candidates"
    ]
    assert change["total_energy_j"]["baseline"] == end["total_energy_j"]
    assert (change["steps"]["baseline"], change["steps"]["value"]) == (3, 3)
