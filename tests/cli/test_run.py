"""Options, refusals and the summary."""

import re

import pytest
from cli_harness import SUMMARY, fields, make_zone, number, python, rows, warnings

BUSY = python("import time\nwhile time.process_time() < 0.3: pass")


def test_version_and_help(cli):
    assert re.fullmatch(rb"joules \d+\.\d+\.\d+\n", cli.run("--version").stdout)
    commands = re.findall(rb"^  (\w+)  ", cli.run("--help").stdout, re.MULTILINE)
    assert {b"run", b"wrap", b"steps"} <= set(commands)
    for command in commands:
        result = cli.run(command, "--help")
        assert (result.returncode, result.stderr) == (0, b"")
        assert result.stdout.startswith(b"usage: joules " + command)
        assert result.stdout == cli.run("help", command).stdout
        assert max(map(len, result.stdout.splitlines())) <= 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "usage: joules"),
        (["python"], "joules run python"),
        (["--quiet", "run"], "options go after the command"),
        (["run"], "no command"),
        (["run", "--"], "no command"),
        (["run", "--output"], "--output needs a value"),
        (["wrap"], "no command"),
    ],
)
def test_usage_errors(cli, arguments, message):
    result = cli.run(*arguments)
    assert (result.returncode, result.stdout) == (2, b"")
    assert message in result.stderr.decode()


@pytest.mark.parametrize("verb", ["run", "wrap"])
@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--frobnicate"], 2, "--frobnicate"),
        (["-x"], 2, "'-x'"),
        (["--quiet=yes"], 2, "takes no value"),
        (["--interval", "soon"], 2, "soon"),
        (["--scope=disk"], 2, "disk"),
        (["--source", "guess"], 2, "guess"),
        (["--label", "novalue"], 2, "novalue"),
        (["--scope", "\x1b[2J"], 2, r"\x1b[2J"),
        (["--gpus", "7"], 1, "7"),
        (["--gpus", "none", "--require", "gpu"], 1, "gpu"),
        (["--output", "/dev/null/run.jsonl"], 1, "/dev/null"),
        (["--output", "."], 1, "directory"),
    ],
)
def test_refusals_come_before_the_child(cli, simulate, tmp_path, verb, options, status, message):
    simulate()
    result = cli.run(verb, *options, "touch", "started")
    assert (result.returncode, result.stdout) == (status, b"")
    assert message.lower() in result.stderr.decode().splitlines()[0].lower()
    assert b"joules_energy" not in result.stderr
    assert not (tmp_path / "started").exists()


def test_summary_of_one_gpu(cli, simulate, tmp_path):
    simulate("datacenter:idle_w=400")
    result = cli.run("run", "-o", "r.jsonl", "sh", "-c", "echo out; sleep 0.5")
    assert result.stdout == b"out\n"
    assert SUMMARY.fullmatch(result.stderr.removesuffix(b"\n"))
    summary = fields(result.stderr)
    assert list(summary)[5:] == ["error", "scope"]
    assert summary["scope"] == "gpu"
    assert number(summary["avg_power"]) == pytest.approx(400, rel=0.02)
    (end,) = rows(tmp_path / "r.jsonl", "session_end")
    assert number(summary["total"]) == pytest.approx(end["total_energy_j"], abs=0.501)
    assert 0 < end["error_j"] <= number(summary["error"]) + 0.001


def test_several_gpus_are_listed_and_can_be_chosen(cli, simulate):
    simulate("datacenter:idle_w=100,datacenter:idle_w=200,datacenter:idle_w=400")
    summary = fields(cli.run("run", "--gpu=0,2", "sleep", "0.3").stderr)
    assert [key for key in summary if key.startswith("gpu")] == ["gpu0", "gpu2"]
    first_j, second_j = number(summary["gpu0"]), number(summary["gpu2"])
    assert second_j == pytest.approx(4 * first_j, rel=0.05)
    assert number(summary["total"]) == pytest.approx(first_j + second_j, abs=1)


@pytest.mark.parametrize(
    ("options", "scope", "kinds"),
    [
        ([], "gpu", ["cpu", "dram"]),
        (["--scope", "all"], "gpu,cpu,dram", ["gpu", "cpu", "dram"]),
        (["--gpus", "none"], "cpu,dram", ["cpu", "dram"]),
    ],
)
def test_other_kinds_follow_the_total(cli, simulate, sysfs, options, scope, kinds):
    simulate()
    cpu = make_zone(sysfs, "intel-rapl:0", "package-0")
    dram = make_zone(sysfs, "intel-rapl:0:0", "dram")
    # 1<> overwrites in place, so that a counter is never seen empty.
    # A rise is spread back to the one before, so a first small one keeps the rest inside the run.
    script = f"echo 100000001 1<>{cpu}; echo 100000001 1<>{dram}; "
    script += f"sleep 0.4; echo 112000000 1<>{cpu}; echo 103000000 1<>{dram}; sleep 0.6"
    summary = fields(cli.run("run", *options, "sh", "-c", script).stderr)
    assert summary["scope"] == scope
    assert list(summary)[7:] == kinds
    assert (round(number(summary["cpu"])), round(number(summary["dram"]))) == (12, 3)
    if "," in scope:
        assert number(summary["total"]) == pytest.approx(
            sum(number(summary[kind]) for kind in kinds), abs=1
        )


def test_no_sensor_gives_a_labelled_estimate(cli):
    result = cli.run("run", *BUSY)
    why, model, _ = result.stderr.decode().splitlines()
    assert "joules doctor" in why
    assert "not a measurement" in model
    summary = fields(result.stderr)
    assert list(summary) == ["estimated", "duration", "avg_power", "samples"]
    assert number(summary["estimated"]) > 0


def test_broken_driver_is_said_first(cli, simulate):
    simulate(init_error=18)
    result = cli.run("run", "true")
    assert result.returncode == 0
    assert warnings(result.stderr) == result.stderr.splitlines()[:1]
    assert b"NVML error 18" in result.stderr
    assert "total" not in fields(result.stderr)
    assert cli.run("run", "--quiet", "true").stderr.splitlines() == warnings(result.stderr)


def test_a_short_run_keeps_two_digits(cli, simulate):
    simulate("datacenter:idle_w=20")
    line = cli.run("run", "sleep", "0.01").stderr
    assert re.search(rb"total:\S*[1-9]\.?\d+J \(0\.0+[1-9]\d+Wh\) duration:0\.0*[1-9]\d+s", line), (
        line
    )


def test_verbose_lists_devices_and_notes(cli, simulate):
    simulate("datacenter,pascal")
    cli.env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    stderr = cli.run("run", "--verbose", "sleep", "0.3").stderr
    assert re.search(rb"gpu0 +buffer +[\d.]+J +[\d.]+J .*H100", stderr)
    assert re.search(rb"gpu1 +instant +[\d.]+J +[\d.]+J .*P100", stderr)
    assert b"joules: note: " in stderr
    assert SUMMARY.fullmatch(stderr.splitlines()[-1])
