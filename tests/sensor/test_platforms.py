"""The real command on each platform's double, in real time."""

import json
import struct

import pytest
from amdgpu import Card
from cli_harness import fields, number, rows, wait_until, warnings
from live_sysfs import Draw, Machine
from platform_harness import near
from platforms import PLATFORMS


@pytest.fixture
def machine(cli, sysfs):
    """Busy since before the test, so that no figure depends on when a thread gets to run."""
    live = Machine(sysfs)
    live.set_load(1, -5)
    cli.env.update(live.env)
    return live


@pytest.mark.parametrize("platform", PLATFORMS)
def test_run_and_monitor_are_within_a_percent(cli, machine, platform):
    draw = PLATFORMS[platform](machine)
    duration_s = 6 if platform == "cray" else 1  # A late read can misplace its 0.1 s steps.
    monitor = cli.start("monitor", "--json", "--window", str(duration_s))
    done = cli.run("run", "-o", "run.jsonl", "sleep", str(duration_s))
    (end,) = rows(cli.directory / "run.jsonl", "session_end")
    assert end["total_energy_j"] == near(draw.busy_w * end["duration_s"])
    assert number(fields(done.stderr)["total"]) == pytest.approx(end["total_energy_j"], abs=0.51)
    assert (len(done.stderr.splitlines()), end["complete"]) == (1, True)

    row = json.loads(monitor.out.expect(rb".*\n")[0])
    assert row["avg_power_w"] == near(draw.busy_w)


@pytest.mark.parametrize("platform", ["mi250", "agx-orin", "grace", "intel", "cray"])
def test_the_probe_copes(cli, machine, platform):
    PLATFORMS[platform](machine)
    done = cli.run("doctor", "--probe", "--duration", "0.3", "--json", timeout=90)
    assert done.returncode == 0, done.stderr
    devices = json.loads(done.stdout)["devices"]
    assert devices
    assert all(device["calls"] for device in devices)


def test_doctor_says_that_a_gpu_shares_its_rail(cli, machine):
    PLATFORMS["agx-orin"](machine)
    report = cli.run("doctor").stdout.decode()
    assert "GPU and SoC together (VDD_GPU_SOC)" in report
    assert "GPU shares a power rail" in report
    assert "Totals cover: platform." in report


def test_a_ryzens_graphics_add_nothing_to_the_summary(cli, machine, simulate):
    simulate("datacenter")
    plain = cli.run("run", "sleep", "0.2").stderr
    Card(machine, "ryzen", 5, Draw(20, 60)).add_process(1, "init", 1 << 20)
    beside = cli.run("run", "-o", "run.jsonl", "sleep", "0.2").stderr
    assert (len(beside.splitlines()), set(fields(beside))) == (1, set(fields(plain)))
    assert len(rows(cli.directory / "run.jsonl", "session_end")[0]["gpus"]) == 1


def test_a_card_that_is_removed_harms_neither_the_job_nor_the_others(cli, machine):
    lost, kept = Card(machine, "mi300x", 5), Card(machine, "mi300x", 6)
    record = cli.directory / "run.jsonl"
    job = cli.start("record", "-s", "0.1", "-o", record, "sh", "-c", "cat; exit 3")
    wait_until(lambda: len(rows(record, "sample")) > 2)
    lost.directory.rename(lost.directory.with_name("gone"))
    wait_until(lambda: rows(record, "sample")[-1]["devices"][0].get("complete") is False)
    _, stderr = job.communicate(b"")
    (end,) = rows(record, "session_end")
    assert (job.returncode, end["complete"]) == (3, False)
    assert [b"GPU 0 was lost" in line for line in warnings(stderr)] == [True]
    assert end["devices"][1]["energy_j"] == near(kept.draw.busy_w * end["duration_s"])


@pytest.mark.parametrize(("bits", "throttled"), [(1, True), (1 << 34, True), (1 << 36, False)])
def test_throttling_and_other_jobs_are_reported(cli, machine, bits, throttled):
    card = Card(machine, "mi210", 5)
    card.table.write_bytes(card.table.read_bytes()[:112] + struct.pack("<Q", bits))
    stranger = cli.spawn(["cat"])
    card.add_process(stranger.pid, "cat", 1 << 30)
    summary = fields(cli.run("run", "sleep", "0.5").stderr)
    assert ("throttled" in summary, summary["shared"]) == (throttled, "gpu0")


def test_a_sleeping_cards_telemetry_is_not_read(cli, machine):
    card = Card(machine, "rdna4", 5)
    machine.suspend(card.directory, -9, 999)
    machine.watch(card.table, card.directory / "gpu_busy_percent", *card.hwmon.glob("power1_cap"))
    assert cli.run("record", "-s", "0.1", "-m", "3", "-o", "run.jsonl").returncode == 0
    assert machine.journal() == []
