"""Apple silicon, on the fake IOReport. The double aborts on any misuse of a reference."""

import dataclasses
import json
import signal
import sys
import time
from collections import Counter

import applesim
import pytest
from applesim import M5_MAX_GAPS_S, ULTRA_GAPS_S, Channel, Mac
from cli_harness import PATIENCE_S, fields, number, rows, wait_until, warnings

RAILS = {"cpu": "cpu", "gpu": "gpu", "npu": "ane", "dram": "dram"}
BUSY = {"cpu": 21, "gpu": 33, "ane": 7, "dram": 4}
# Idle at both ends, so that it does not matter how promptly the sampler is scheduled there.
LOAD = ["ane=0:0.1", "cpu=21,gpu=9,dram=4:0.1", "cpu=5,gpu=33,ane=7,dram=3:0.1", "ane=0:0.3"]


@pytest.fixture
def boot(cli, tmp_path):
    def make(chip="M4"):
        mac = Mac(tmp_path / "mac", chip)
        cli.env.update(mac.env)
        return mac

    return make


@pytest.fixture
def boot_virtually(virtual_job, env, tmp_path):
    def make(chip="M4"):
        mac = Mac(tmp_path / "mac", chip, lambda: job.now_ns)
        env.update(mac.env)
        job = virtual_job("", scope="all")
        return job, mac

    return make


class Run:
    """A run of the whole chip, with the truth between its own two ends."""

    def __init__(self, cli, mac, levels=LOAD, meanwhile=None):
        path, self.mac = cli.directory / "run.jsonl", mac
        path.unlink(missing_ok=True)
        command = ["cat"] if meanwhile else [sys.executable, "-S", applesim.__file__, *levels]
        job = cli.start("run", "--scope", "all", "-o", path, *command)
        if meanwhile:
            wait_until(lambda: rows(path))
            meanwhile(job)
        _, self.stderr = job.communicate(timeout=PATIENCE_S)
        assert job.returncode == 0, self.stderr
        self.read(path)

    def read(self, path):
        (self.end,) = rows(path, "session_end")
        self.devices = {device["id"]: device for device in self.end["devices"]}
        self.start_ns = rows(path, "session_start")[0]["analysis"]["start_ns"]
        self.end_ns = self.start_ns + rows(path, "readings")[-1]["run_ns"]

    def true_j(self, *rails):
        return sum(self.mac.true_energy_j(rail, self.start_ns, self.end_ns) for rail in rails)

    def counted_j(self, kind):
        devices = self.devices.values()
        return sum(
            each["energy_j"] for each in devices if each["kind"] == kind and each["in_total"]
        )

    def check(self, tolerance=0.01):
        for kind, rail in RAILS.items():
            assert self.counted_j(kind) == pytest.approx(self.true_j(rail), rel=tolerance), kind
        assert self.end["total_energy_j"] == pytest.approx(self.true_j(*BUSY), rel=tolerance)
        assert self.end["complete"]
        assert warnings(self.stderr) == self.end["warnings"] == []
        return self

    def blocks(self):
        return Counter(name.rsplit("-", 1)[0] for name in self.devices)


class VirtualRun(Run):
    """The same on a virtual clock, for what depends on where in a batch things happen."""

    stderr = b""

    def __init__(self, job, mac, *levels, after_w=None):
        """A level is a time in seconds, and the powers that are held for it."""
        self.mac = mac
        job.open(lead_s=0)
        for duration_s, powers_w in levels:
            mac.set_power(**powers_w)
            job.wait(duration_s)
        mac.set_power(**after_w or {})
        job.stop()
        self.read(job.record)


def pause(duration_s):
    return lambda job: time.sleep(duration_s)


@pytest.mark.parametrize(
    ("chip", "dies", "cores", "clusters", "srams"),
    [
        ("M1 Max", 1, (2, 8), (1, 2), 1),
        ("M1 Ultra", 2, (4, 16), (2, 4), 2),
        ("M4", 1, (6, 4), (1, 1), 1),
        ("M4 Pro", 1, (2, 8), (1, 2), 1),
        ("M5 Max", 1, (12, 6), (2, 1), 0),
    ],
)
def test_each_chip_is_counted_once_and_broken_down(cli, boot, chip, dies, cores, clusters, srams):
    run = Run(cli, boot(chip)).check()
    expected = Counter({"cpu": dies, "gpu": 1, "ane": dies, "dram": dies, "gpu-sram": srams})
    for part, counts in (("core", cores), ("cluster", clusters), ("manager", clusters)):
        expected.update({f"e-{part}": counts[0], f"p-{part}": counts[1]})
    assert run.blocks() == +expected
    for part, share in (("-core-", 0.8), ("-cluster-", 1), ("-manager-", 0.1)):
        parts = [device for name, device in run.devices.items() if part in name]
        assert all(device["inside"] and not device["in_total"] for device in parts)
        parts_j = sum(device["energy_j"] for device in parts)
        assert parts_j == pytest.approx(share * run.true_j("cpu"), rel=0.01, abs=0.001 * len(parts))


def test_cores_are_numbered_by_name_and_not_by_place(cli, boot):
    mac = boot()
    mac.channels = [channel for channel in mac.channels if not channel.name.startswith("PCPU")]
    mac.channels += [Channel(f"PCPU{n}", "cpu", (n + 1) / 100) for n in reversed(range(12))]
    mac.save()
    run = Run(cli, mac).check()
    shares = [run.devices[f"p-core-{n}"]["energy_j"] / run.true_j("cpu") for n in range(12)]
    assert shares == pytest.approx([(n + 1) / 100 for n in range(12)], abs=0.002)


def test_the_default_total_is_the_gpu_and_the_rest_follow(cli, boot):
    boot().set_power(cpu=200, gpu=300, ane=100, dram=50)
    result = cli.run("run", "sleep", "0.5")
    line = fields(result.stderr)
    assert line["scope"] == "gpu"
    total_j = number(line["estimated"])
    for kind, share in (("cpu", 2 / 3), ("npu", 1 / 3), ("dram", 1 / 6)):
        assert number(line[kind]) == pytest.approx(share * total_j, abs=1.5)


def test_modelled_figures_are_never_given_as_measured(cli, boot, tmp_path):
    boot().set_power(**BUSY)
    result = cli.run("run", "-o", "r.jsonl", "sleep", "0.3")
    assert not {"total", "error"} & fields(result.stderr).keys()
    assert b"a model, not a measurement" in result.stderr
    record = tmp_path / "r.jsonl"
    assert '"modelled":true' in record.read_text()
    for text in record.read_text(), record.read_text().replace(',"modelled":true', ""):
        record.write_text(text)
        assert json.loads(cli.run("report", "--json", record).stdout)["modelled"]
        assert b"is an estimate" in cli.run("report", record).stderr


def test_monitor(cli, boot):
    boot("M1 Ultra").set_power(**BUSY)
    result = cli.run("monitor", "--json", "--scope", "all", "-w", "0.3", "-n", "3")
    windows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row["energy_j"] for row in windows] == pytest.approx([0.3 * 65] * 3, rel=0.01)


@pytest.mark.parametrize("unit", [" mJ  ", "uJ", "nJ "])
def test_units_are_per_channel(cli, boot, unit):
    mac = boot()
    mac["DRAM"].unit = unit
    mac.save()
    Run(cli, mac).check()


@pytest.mark.parametrize("unit", ["", "mW", "mJ x10", "m" * 60])
def test_a_channel_in_an_unknown_unit_gives_way_to_its_fallback(cli, boot, unit):
    mac = boot("M1 Ultra")
    mac["GPU Energy"].unit, mac["GPU Energy"].share = unit, 7
    mac.save()
    assert Run(cli, mac).check().blocks()["gpu"] == 2


@pytest.mark.parametrize("origin", [2**62, -(2**62)])
def test_the_origin_is_arbitrary(cli, boot, origin):
    mac = boot()
    for channel in mac.channels:
        channel.origin = origin
    mac.save()
    Run(cli, mac).check()


def test_names_that_repeat_or_only_resemble_one_are_not_added(cli, boot):
    mac = boot()
    names = ["DIE_0_CPU Energy", "CPU Energy Limit", "GPU Energy 2", "DRAM0", "DRAM_SRAM", "ANE0_1"]
    names += ["ANE SRAM", "LANE", "", "x" * 80]
    mac.channels += [Channel(name, "cpu", number=900 + n) for n, name in enumerate(names)]
    mac.channels += [
        dataclasses.replace(mac[name]) for name in ("CPU Energy", "GPU Energy", "DRAM")
    ]
    mac.save()
    Run(cli, mac).check()


def test_two_counters_of_one_name_are_both_counted_wherever_they_are_listed(cli, boot):
    mac = boot()
    mac["DRAM"].share = 0.25
    mac.channels.append(Channel("DRAM", "dram", 0.75, number=900, origin=5))
    mac.save()
    mac.set_power(**BUSY)

    def shuffle(job):
        time.sleep(0.3)
        mac.channels.reverse()
        mac.save()
        time.sleep(0.3)

    assert Run(cli, mac, meanwhile=shuffle).check().blocks()["dram"] == 2


@pytest.mark.parametrize("stamps", ["none", "short", "array", "stuck", "junk"])
def test_stamps_are_not_relied_on(cli, boot, stamps):
    mac = boot()
    for channel in mac.channels:
        channel.stamps = stamps
    mac.save()
    Run(cli, mac).check()


def test_the_double_never_counts_backwards_when_its_load_is_descheduled(cli, boot):
    mac = boot()
    mac.set_power(**BUSY)

    def descheduled_after_reading_the_clock():
        now_ns, count = time.monotonic_ns(), mac.sample_count()
        wait_until(lambda: mac.sample_count() > count)
        time.sleep(0.05)
        return now_ns

    def rest(job):
        time.sleep(0.3)
        mac.now_ns = descheduled_after_reading_the_clock
        mac.set_power()
        time.sleep(0.3)

    assert Run(cli, mac, meanwhile=rest).end["complete"]


def test_a_value_without_a_stamp_is_dated_by_its_sample(cli, boot):
    mac = boot()
    for channel in mac.channels:
        channel.stamps = "none"
    mac.save()
    mac.set_power(**BUSY)
    mac.slow_down()
    Run(cli, mac, meanwhile=pause(1)).check()


def test_a_block_that_rests_drew_nothing_and_delays_nothing(cli, boot):
    mac = boot()
    mac["ANE"].stamps = mac["GPU Energy"].stamps = "stuck"
    mac.save()
    mac.set_power(gpu=0)
    run = Run(cli, mac, meanwhile=pause(0.6)).check()
    assert run.devices["ane-0"]["energy_j"] == run.devices["gpu-0"]["energy_j"] == 0
    assert mac.sample_count() <= 4 * run.end["duration_s"] + 12  # A wait would poll closely.


@pytest.mark.parametrize(
    ("chip", "gaps_s", "duration_s"),
    [("M5 Max", M5_MAX_GAPS_S, 0.2), ("M1 Ultra", ULTRA_GAPS_S, 2)],
)
@pytest.mark.computes
def test_batches_are_waited_for_and_spread_over_their_time(
    boot_virtually, chip, gaps_s, duration_s
):
    job, mac = boot_virtually(chip)
    mac.set_power(**BUSY)
    job.wait(0.4)
    mac.batch(gaps_s, age_s=0.4)
    run = VirtualRun(job, mac, (duration_s, BUSY), after_w=BUSY).check()
    assert run.devices["cpu-0"]["peak_power_w"] < 1.01 * BUSY["cpu"]


@pytest.mark.parametrize("age_s", [0.3, 1.8])
@pytest.mark.computes
def test_batches_without_stamps_are_not_squeezed_into_the_run(boot_virtually, age_s):
    job, mac = boot_virtually()
    for channel in mac.channels:
        channel.stamps = "none"
    mac.batch(age_s=age_s)
    run = VirtualRun(job, mac, (0.3, {}))
    assert run.counted_j("cpu") == pytest.approx(run.true_j("cpu"), rel=0.2)
    assert run.end["complete"]


@pytest.mark.parametrize("duration_s", [0.3, 2.4])
@pytest.mark.computes
def test_the_bound_covers_a_load_that_starts_or_stops_inside_a_batch(boot_virtually, duration_s):
    job, mac = boot_virtually()
    mac.batch(age_s=1.2)
    run = VirtualRun(job, mac, (0.05, {}), (duration_s, {"cpu": 30}))
    cpu = run.devices["cpu-0"]
    assert 0.01 * run.true_j("cpu") < abs(cpu["energy_j"] - run.true_j("cpu")) < cpu["error_j"]
    assert run.counted_j("gpu") == pytest.approx(run.true_j("gpu"), rel=0.01)
    assert run.devices["gpu-0"]["error_j"] < 0.05 * run.true_j("gpu")


@pytest.mark.parametrize("how", ["frozen with fresh stamps", "zero"])
def test_frozen_channels_are_absent_while_the_gpu_counts(cli, boot, how):
    mac = boot()
    for channel in mac.channels:
        if channel.unit == "mJ" and how == "zero":
            channel.origin = channel.share = 0
        if how == "frozen with fresh stamps":
            channel.stamps = "afresh"
    mac.freeze(how != "zero")
    run = Run(cli, mac)
    assert {name for name, each in run.devices.items() if each["energy_j"] is not None} == {"gpu-0"}
    assert run.end["total_energy_j"] == pytest.approx(run.true_j("gpu"), rel=0.01)
    assert not run.end["complete"]
    named = sorted(line.split()[2] for line in warnings(run.stderr))
    assert named == [b"ane-0", b"cpu-0", b"dram-0"]
    assert not {"cpu", "dram", "npu"} & set(fields(run.stderr))


@pytest.mark.computes
def test_a_gpu_that_is_frozen_too_is_not_taken_for_idle(boot_virtually):
    job, mac = boot_virtually()
    mac["GPU Energy"].share = 0
    mac.freeze()
    assert VirtualRun(job, mac, (0.6, BUSY)).end["total_energy_j"] is None


@pytest.mark.computes
def test_a_gpu_may_rest_while_the_cpu_is_frozen(boot_virtually):
    job, mac = boot_virtually()
    mac.freeze()
    run = VirtualRun(job, mac, (0.1, {"gpu": 0}), (0.3, {"gpu": 20}), (3.3, {"gpu": 0}))
    assert run.devices["gpu-0"]["complete"]
    assert run.counted_j("gpu") == pytest.approx(run.true_j("gpu"), rel=0.01)


def test_channels_that_thaw_are_measured_again(cli, boot):
    mac = boot()
    mac.set_power(**BUSY)  # At idle, one millijoule more in a 20 ms reading would be a new peak.
    mac.freeze()

    def thaw(job):
        job.err.expect(rb"cpu-0 is not being updated")
        mac.freeze(False)
        wait_until(lambda: any(map(has_power, rows(cli.directory / "run.jsonl", "sample"))))

    def has_power(sample):
        return all(device["power_w"] is not None for device in sample["devices"])

    cpu = Run(cli, mac, meanwhile=thaw).devices["cpu-0"]
    assert not cpu["complete"]
    assert cpu["peak_power_w"] == pytest.approx(BUSY["cpu"], rel=0.05)


@pytest.mark.parametrize("function", ["IOReportCreateSamples", "CFDictionaryGetValue"])
def test_a_sample_that_fails_for_a_moment_loses_nothing(cli, boot, function):
    mac = boot()
    mac.set_power(**BUSY)

    def fail(job):
        mac.fail(function)
        count = mac.sample_count()
        wait_until(lambda: mac.sample_count() > count + 1)
        mac.fail(function, False)

    Run(cli, mac, meanwhile=fail).check()


def test_being_stopped_loses_nothing(cli, boot):
    mac = boot()
    mac.set_power(**BUSY)

    def stop(job):
        job.send_signal(signal.SIGSTOP)
        time.sleep(3.3)
        job.send_signal(signal.SIGCONT)

    Run(cli, mac, meanwhile=stop).check()


@pytest.mark.parametrize("fault", ["reset", "invalid", "gone"])
def test_a_fault_in_one_channel_is_a_gap_in_that_one(cli, boot, fault):
    mac = boot()
    mac.set_power(**BUSY)

    def spoil(job):
        if fault == "gone":
            mac.channels.remove(mac["DRAM"])
        else:
            mac["DRAM"].share, mac["DRAM"].origin = (1e-3, 0) if fault == "reset" else (0, -(2**63))
        mac.save()
        job.err.expect(rb"warning: dram-0")

    run = Run(cli, mac, meanwhile=spoil)
    assert [name for name, each in run.devices.items() if not each["complete"]] == ["dram-0"]
    assert (run.devices["dram-0"]["energy_j"] or 0) < run.true_j("dram")
    assert run.counted_j("cpu") == pytest.approx(run.true_j("cpu"), rel=0.01)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("CFStringCreateWithCString", b"no energy model"),
        ("IOReportCopyChannelsInGroup", b"no energy model"),
        ("CFDictionaryCreateMutableCopy", b"refused a subscription"),
        ("IOReportCreateSubscription", b"refused a subscription"),
        ("IOReportCreateSamples", b"None of the 0 channels"),
        ("CFDictionaryGetValue", b"None of the 0 channels"),
    ],
)
def test_any_result_may_be_null(cli, boot, function, message):
    mac = boot()
    mac.fail(function)
    assert message in cli.run("doctor").stdout
    assert mac.references()[0] == 0
    result = cli.run("run", "sh", "-c", "exit 7")
    assert result.returncode == 7
    assert "total" not in fields(result.stderr)


def test_a_library_that_has_changed_is_named(cli, boot):
    boot()
    cli.env["LD_PRELOAD"] = cli.env["LD_PRELOAD"].replace("report_double", "report_double_changed")
    assert b"lacks IOReportCreateSamples" in cli.run("doctor").stdout


def test_other_machines_hear_nothing_of_apple(cli):
    assert b"apple" not in cli.run("doctor").stdout.lower()


def test_one_sample_serves_every_channel_and_is_released(cli, boot):
    mac = boot("M1 Ultra")
    run = Run(cli, mac, meanwhile=pause(1.5))
    assert mac.sample_count() <= 4 * run.end["duration_s"] + 12
    assert mac.references()[1] <= 5
