"""CPU energy through a relay: ours, each generation of zeusd, and ones that fail."""

import json
import signal
import time

import pytest
from cli_harness import make_zone, rows, wait_until, warnings
from rapl import Powercap
from serve_harness import (
    GROUP,
    MEMBER,
    OUTSIDER,
    Relay,
    as_user,
    needs_root,
    two_sockets,
)
from zeusd import Zeusd

WAITS = ["sh", "-c", "echo started; cat; exit 7"]


@pytest.fixture
def path(public):
    return public / "relay.sock"


@pytest.fixture
def client(cli, public, path):
    """The settings of a process that has no CPU counters of its own."""
    return {"env": {**cli.env, "JOULES_SYSFS_ROOT": str(public), "JOULES_SOCKET": str(path)}}


@pytest.fixture
def measure(cli, client, tmp_path):
    """The record's last row, and the warnings, of a run around `action`."""

    def run(action, *options):
        record = tmp_path / "run.jsonl"
        job = cli.start("run", "-o", record, *options, *WAITS, **client)
        job.out.expect(b"started")
        action()
        _, stderr = job.communicate(timeout=30)
        assert job.returncode == 7
        return rows(record)[-1], b"\n".join(warnings(stderr))

    return run


def draw(powercap, duration_s):
    """Between quiet spells, because a rise after a standstill is spread back over all of it."""
    powercap.draw(0.3, share=1e-4)
    powercap.draw(duration_s)
    powercap.draw(0.3, share=1e-4)


def by_id(end, key):
    return {device["id"]: device[key] for device in end["devices"]}


def test_a_run_is_within_1_percent(cli, path, sysfs, measure):
    powercap = two_sockets(sysfs)
    Relay(cli, path)
    end, said = measure(lambda: draw(powercap, 1.5))
    truth_j = {"package-0": 150, "package-0/dram": 30, "package-1": 90}
    assert by_id(end, "energy_j") == pytest.approx(truth_j, rel=0.01)
    assert end["total_energy_j"] == pytest.approx(270, rel=0.01) and not said


def test_other_clients_do_not_disturb_the_readings(cli, path, sysfs, client):
    relay = Relay(cli, path, env={**cli.env, **two_sockets(sysfs).live()})
    job = cli.start("run", "-o", "run.jsonl", "sleep", "1.5", **client)
    while job.poll() is None:
        relay.get("/cpu/get_cumulative_energy?cpu=true&dram=true")
        time.sleep(0.004)
    end = rows(cli.directory / "run.jsonl")[-1]
    assert end["avg_power_w"] == pytest.approx(180, rel=0.01) and end["peak_power_w"] < 225


def test_the_platform_is_not_added_to_its_packages(cli, path, sysfs, measure):
    powercap = Powercap(sysfs)
    powercap.add("intel-rapl:0", "package-0", 20)
    powercap.add("intel-rapl:1", "psys", 50)
    Relay(cli, path)
    end, _ = measure(lambda: draw(powercap, 0.5))
    assert by_id(end, "energy_j") == pytest.approx({"package-0": 10, "psys": 25}, rel=0.01)
    assert end["total_energy_j"] == pytest.approx(10, rel=0.01)


@needs_root
def test_a_member_of_the_group_measures(cli, public, path, sysfs):
    powercap = two_sockets(sysfs)
    Relay(cli, path, "--group", str(GROUP))
    binary, user = as_user(cli, public, MEMBER, path)
    job = cli.spawn([binary, "run", "--verbose", *WAITS], **user)
    job.out.expect(b"started")
    draw(powercap, 1)
    stderr = job.communicate(timeout=30)[1]
    assert b"total:180J" in stderr and b"CPU energy is not measured" not in stderr


@needs_root
def test_anyone_else_is_refused_and_told_what_to_do(cli, public, path, sysfs):
    two_sockets(sysfs)
    Relay(cli, path, "--group", str(GROUP))
    binary, user = as_user(cli, public, OUTSIDER, path)
    report = json.loads(cli.spawn([binary, "doctor", "--json"], **user).out.rest())
    notices = {notice["sensor"]: notice for notice in report["notices"]}
    assert report["devices"] == []
    assert notices["relay"]["code"] == "denied" and "usermod" in notices["relay"]["fix"]
    for name in ("joules-relay", "70-joules-rapl.rules"):
        assert name in notices["rapl"]["fix"]


def test_counters_that_can_be_read_directly_are(cli, sysfs, path):
    make_zone(sysfs, "intel-rapl:0", "package-0")
    result = cli.run("doctor", "--json", env={**cli.env, "JOULES_SOCKET": str(path)})
    report = json.loads(result.stdout)
    assert [device["sensor"] for device in report["devices"]] == ["rapl"]
    assert "relay" not in [notice["sensor"] for notice in report["notices"]]


@pytest.mark.parametrize("settings", [{}, {"chunked": True}], ids=str)
def test_zeusd(path, client, measure, tmp_path, settings):
    client["env"]["ZEUSD_SOCK_PATH"] = client["env"].pop("JOULES_SOCKET")

    def await_readings():
        """Until every curve has passed the present, as a sample in the record shows."""
        record = tmp_path / "run.jsonl"
        start_ns = wait_until(lambda: rows(record))[0]["analysis"]["start_ns"]
        now_s = (time.monotonic_ns() - start_ns) / 1e9
        wait_until(lambda: any(row["elapsed_s"] > now_s for row in rows(record, "sample")))

    def draw_between_readings():
        await_readings()
        zeusd.draw(0.7)
        await_readings()

    with Zeusd(path, **settings) as zeusd:
        zeusd.rest()
        end, _ = measure(draw_between_readings, "--interval", "0.1")
    truth_j = {"package-0": 70, "package-0/dram": 14, "package-1": 42}
    assert end["complete"] and by_id(end, "energy_j") == pytest.approx(truth_j, rel=0.01)


@pytest.mark.parametrize("version", ["0.2", "0.3"])
def test_an_old_zeusd_is_named_as_the_cause(path, measure, version):
    with Zeusd(path, version):
        end, said = measure(lambda: None)
    assert end["total_energy_j"] is None
    assert b"older than zeusd 0.5" in said and b"Upgrade zeusd" in said


def test_zeusds_second_cpu_may_be_the_platform(path, public, measure):
    make_zone(public, "intel-rapl:1", "psys").unlink()
    with Zeusd(path):
        end, _ = measure(lambda: time.sleep(0.3))
    assert by_id(end, "in_total") == {"package-0": True, "package-0/dram": True, "psys": False}


def says(reply):
    return lambda stream: stream.write(reply)


def reply_of(body):
    return says(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def trickles(stream):
    for _ in range(600):
        stream.write(b"H")
        time.sleep(0.1)


def floods(stream):
    stream.write(b"HTTP/1.1 200 OK\r\n\r\n")
    for _ in range(1000):
        stream.write(b"[" * 10_000)


FAULTS = {
    "silent": (lambda stream: time.sleep(60), b"does not answer"),
    "trickles": (trickles, b"does not answer"),
    "hangs up": (says(b""), b"cannot be reached"),
    "floods": (floods, b"not zeusd's protocol"),
    "not HTTP": (says(b"SSH-2.0-OpenSSH\r\n\r\n"), b"not zeusd's protocol"),
    "cut short": (says(b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"cpus":['), b"protocol"),
    "not JSON": (reply_of(b"<html>"), b"not zeusd's protocol"),
    "twins": (reply_of(b'{"cpus":[{"id":0},{"id":0}]}'), b"not zeusd's protocol"),
    "half a list": (reply_of(b'{"cpus":[{"id":0},{"id":'), b"not zeusd's protocol"),
    "tokens": (reply_of(b'{"cpus":[{"id":0}],"auth_required":true}'), b"demands a token"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_relay_that_is_bad_from_the_start(path, measure, name):
    with Zeusd(path) as zeusd:
        zeusd.fault, words = FAULTS[name]
        end, said = measure(lambda: None)
    assert end["total_energy_j"] is None and words in said and str(path).encode() in said


def test_an_absent_relay(measure):
    end, said = measure(lambda: None)
    assert end["total_energy_j"] is None
    assert b"cannot be reached (No such file or directory)" in said and b"systemctl" in said


@pytest.mark.parametrize(
    "fault",
    [
        FAULTS["silent"][0],
        reply_of(b'{"0":{"cpu_energy_uj":-1,"dram_energy_uj":1e3},"1":{"cpu_energy_uj":"7"}}'),
        reply_of(b'{"0":{"cpu_energy_uj":%d},"1":{"cpu_energy_uj":%d}}' % (2**64 - 1, 2**64)),
    ],
    ids=["silent", "not counts", "absurd"],
)
def test_a_relay_that_goes_bad_leaves_a_gap(path, measure, fault):
    def go_bad():
        time.sleep(0.5)
        zeusd.fault = fault
        time.sleep(1.5)

    with Zeusd(path) as zeusd:
        end, said = measure(go_bad)
    assert not end["complete"] and b"missing" in said
    assert 0 < end["total_energy_j"] < 180 * (end["duration_s"] - 1)


def test_a_relay_that_pauses_loses_nothing(cli, path, sysfs, measure):
    powercap = two_sockets(sysfs)
    relay = Relay(cli, path)

    def pause():
        draw(powercap, 0.2)
        relay.process.send_signal(signal.SIGSTOP)
        draw(powercap, 0.1)
        relay.process.send_signal(signal.SIGCONT)
        draw(powercap, 0.2)

    end, _ = measure(pause)
    assert end["total_energy_j"] == pytest.approx(90, rel=0.01)


def test_a_restarted_relay_is_used_again(cli, path, sysfs, measure):
    powercap = Powercap(sysfs)
    powercap.add("intel-rapl:0", "package-0", 100)
    first = Relay(cli, path)

    def restart():
        time.sleep(0.5)
        first.process.send_signal(signal.SIGKILL)
        time.sleep(2)
        Relay(cli, path)
        time.sleep(3)

    with powercap.running():
        end, said = measure(restart)
    assert not end["complete"] and b"missing" in said
    assert 200 < end["total_energy_j"] < 100 * (end["duration_s"] - 1.5)
