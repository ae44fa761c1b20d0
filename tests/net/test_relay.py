"""`joules serve --socket`: zeusd's protocol, its safe defaults, and clients that misbehave."""

import contextlib
import os
import resource
import signal
import socket
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cli_harness import Reader, python, wait_until
from rapl import Powercap
from serve_harness import (
    GROUP,
    Relay,
    needs_root,
    two_sockets,
)

ENERGY = "/cpu/get_cumulative_energy?cpu=true&dram=true"
SET_LIMIT = "/gpu/set_power_limit?gpu_ids=0&power_limit_mw=300000&block=true"


@pytest.fixture
def start(cli, public):
    return lambda *options, **settings: Relay(cli, public / "relay.sock", *options, **settings)


def test_discovery_has_what_zeus_needs(start, simulate, sysfs):
    simulate("datacenter,pascal")
    two_sockets(sysfs)
    relay = start()
    assert "2 CPU zones, 2 GPUs, controls off" in relay.greeting
    found = relay.get("/discover")
    assert [(gpu["id"], gpu["cumulative_energy_available"]) for gpu in found["gpus"]] == [
        (0, True),
        (1, False),
    ]
    assert "H100" in found["gpus"][0]["name"] and found["gpus"][0]["pci_address"][:5] == "0000:"
    assert [(cpu["id"], cpu["dram_available"]) for cpu in found["cpus"]] == [(0, True), (1, False)]
    assert set(found["enabled_api_groups"]) == {"gpu-control", "gpu-read", "cpu-read"}
    assert found["auth_required"] is False
    assert relay.get("/time")["timestamp_ms"] / 1e3 == pytest.approx(time.time(), abs=5)


def test_cpus_have_the_kernels_numbers(start, sysfs):
    powercap = Powercap(sysfs)
    for number, name in enumerate(["package-0", "psys", "package-1"]):
        powercap.add(f"intel-rapl:{number}", name)
    zones = {cpu["id"]: cpu["zone"] for cpu in start().get("/discover")["cpus"]}
    assert zones == {0: "package-0", 1: "psys", 2: "package-1"}


def test_energy_is_right_across_a_wrap(start, sysfs):
    powercap = two_sockets(sysfs)
    relay = start()
    before = relay.get(ENERGY)
    powercap.draw(1)
    time.sleep(0.06)
    after = relay.get(ENERGY + "&cpu_ids=1%2C0")
    for cpu, key, true_j in [("0", "cpu", 100), ("0", "dram", 20), ("1", "cpu", 60)]:
        used_uj = after[cpu][f"{key}_energy_uj"] - before[cpu][f"{key}_energy_uj"]
        assert isinstance(used_uj, int) and used_uj / 1e6 == pytest.approx(true_j, rel=1e-4)
    assert after["1"]["dram_energy_uj"] is None
    alone = relay.get("/cpu/get_cumulative_energy?cpu=false&dram=true&cpu_ids=0")
    assert list(alone) == ["0"] and alone["0"]["cpu_energy_uj"] is None


def test_a_young_counter_that_dips_and_returns_adds_no_energy(start, sysfs):
    counter = Powercap(sysfs).add("intel-rapl:0", "package-0").counter
    counter.write_text("1000000000\n")
    relay = start()
    for energy_uj in (1000, 1005000000):
        counter.write_text(f"{energy_uj}\n")
        time.sleep(0.06)
        served_uj = relay.get(ENERGY)["0"]["cpu_energy_uj"]
    assert served_uj == 1005000000


def test_readings_are_50_ms_apart_however_many_ask(start, sysfs):
    counter = two_sockets(sysfs).zones["intel-rapl:1"].counter
    relay = start()
    seen, began_s = set(), time.monotonic()
    for energy_uj in range(300):
        counter.write_text(f"{262_000_000_000 + energy_uj}\n")
        seen.add(relay.get(ENERGY)["1"]["cpu_energy_uj"])
        alone = relay.get("/cpu/get_cumulative_energy?cpu=true&dram=false&cpu_ids=1")
        seen.add(alone["1"]["cpu_energy_uj"])
        time.sleep(0.001)
    assert 2 < len(seen) <= (time.monotonic() - began_s) / 0.05 + 2


def test_cpu_power(cli, start, sysfs):
    cli.env.update(two_sockets(sysfs).live())
    relay = start()
    for pause_s in (1.1, 0.3):  # After the longer one, the answer has to take two readings.
        time.sleep(pause_s)
        power_mw = relay.get("/cpu/get_power")["power_mw"]
        assert power_mw["1"]["dram_mw"] is None
        assert power_mw["0"] == pytest.approx({"cpu_mw": 100e3, "dram_mw": 20e3}, rel=0.05)


def test_a_counter_that_cannot_be_read_is_an_error_and_not_a_number(start, sysfs):
    zone = two_sockets(sysfs).zones["intel-rapl:1"]
    relay = start()
    zone.counter.write_text("")
    time.sleep(0.06)
    status, content = relay.ask(ENERGY)
    assert (status, list(content["errors"])) == (500, ["1"])
    assert relay.get(ENERGY + "&cpu_ids=0")["0"]["cpu_energy_uj"] > 0
    zone.publish()
    wait_until(lambda: relay.ask(ENERGY)[0] == 200)


def test_one_empty_read_is_no_error(start, sysfs):
    counter = Powercap(sysfs).add("intel-rapl:0", "package-0").counter
    counter.write_text("1000000\n")
    relay = start()
    os.mkfifo(sysfs / "pipe")
    (sysfs / "next").write_text("2000000\n")
    (sysfs / "pipe").rename(counter)
    time.sleep(0.06)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(relay.get, ENERGY)
        with counter.open("w"):  # The relay's read ends, empty, when this closes.
            (sysfs / "next").rename(counter)
    assert answer.result()["0"]["cpu_energy_uj"] == 2000000


def test_gpu_readings(start, simulate):
    sim = simulate("datacenter,pascal", noise_w=0)
    relay = start()
    assert relay.get("/gpu/get_power")["power_mw"] == {"0": 70000, "1": 70000}
    assert relay.get("/gpu/get_power_limit?gpu_ids=0") == {"0": {"power_limit_mw": 700000}}
    limits = relay.get("/gpu/get_power_limit_constraints?gpu_ids=0")["0"]
    assert 0 < limits["min_power_limit_mw"] < limits["max_power_limit_mw"] == 700000
    assert relay.get("/gpu/get_cumulative_energy?gpu_ids=0")["0"]["energy_mj"] > 0
    status, content = relay.ask("/gpu/get_cumulative_energy")
    assert (status, list(content["errors"])) == (400, ["1"])
    sim.fault(0, "lost")
    assert relay.ask("/gpu/get_cumulative_energy")[0] == 500


def test_controls_are_refused_and_logged_by_default(start, simulate):
    sim = simulate("datacenter:root=1")
    relay = start()
    for target in (SET_LIMIT, SET_LIMIT.replace("true", "false")):
        status, content = relay.ask(target, "POST")
        assert status == 403 and "--allow-controls" in content["errors"]["0"]
        relay.process.err.expect(
            b"control: uid=%d gpu=0 set_power_limit power_limit_mw=300000: refused" % os.geteuid()
        )
    assert sim.limit_w(0) == 700


def test_allowed_controls(start, simulate):
    sim = simulate("datacenter:root=1*2,datacenter")
    relay = start("--allow-controls")

    def post(route, gpus="0", block="true"):
        joint = "&" if "?" in route else "?"
        return relay.ask(f"/gpu/{route}{joint}gpu_ids={gpus}&block={block}", "POST")

    assert post("set_power_limit?power_limit_mw=300500") == (200, None)
    assert (sim.limit_w(0), sim.limit_w(1)) == (300.5, 700)
    assert post("set_power_limit?power_limit_mw=400000", "0%2C1", "false") == (200, None)
    wait_until(lambda: (sim.limit_w(0), sim.limit_w(1)) == (400, 400))
    for enabled in (True, False):
        assert post(f"set_persistence_mode?enabled={str(enabled).lower()}")[0] == 200
        assert relay.get("/gpu/get_persistence_mode?gpu_ids=0") == {"0": {"enabled": enabled}}
    assert post("set_gpu_locked_clocks?min_clock_mhz=900&max_clock_mhz=1200")[0] == 200
    relay.process.err.expect(rb"set_gpu_locked_clocks min_clock_mhz=900 max_clock_mhz=1200: done")
    for route in ("reset_gpu_locked_clocks", "reset_mem_locked_clocks", "reset_locked_clocks"):
        assert post(route) == (200, None)
    status, content = post("set_power_limit?power_limit_mw=9000000")
    assert status == 400 and "9000.0 W was asked for" in content["errors"]["0"]
    status, content = post("set_power_limit?power_limit_mw=500000", "1,2")
    assert (status, list(content["errors"]), sim.limit_w(1)) == (403, ["2"], 500)


@needs_root
def test_the_log_has_the_callers_uid(start, cli, simulate, public):
    simulate("datacenter:root=1")
    relay = start("--allow-controls", "--group", str(GROUP))
    source = f"""
import os, socket
os.setgroups([{GROUP}]); os.setgid(65534); os.setuid(65534)
client = socket.socket(socket.AF_UNIX); client.connect({str(relay.path)!r})
client.sendall(b"POST {SET_LIMIT} HTTP/1.0\\r\\n\\r\\n"); client.recv(99)"""
    assert cli.spawn(python(source)).wait() == 0
    relay.process.err.expect(rb"control: uid=65534 gpu=0 set_power_limit .*: done")


BAD_REQUESTS = [
    ("GET", ENERGY + "&cpu_ids=3", None, 400, "CPU 3 not found"),
    ("GET", ENERGY + "&cpu_ids=", None, 400, "numbers"),
    ("GET", ENERGY + "&cpu_ids=0,", None, 400, "numbers"),
    ("GET", ENERGY + "&cpu_ids=-1", None, 400, "numbers"),
    ("GET", ENERGY + "&cpu_ids=4294967296", None, 400, "numbers"),
    ("GET", ENERGY + "&cpu_ids=0%00", None, 400, "query"),
    ("GET", ENERGY + "&cpu=true", None, 400, "twice"),
    ("GET", ENERGY + "&watts=1", None, 400, "unknown argument 'watts'"),
    ("GET", "/cpu/get_cumulative_energy?cpu=true", None, 400, "dram is missing"),
    ("GET", "/cpu/get_cumulative_energy?cpu=1&dram=1", None, 400, "true or false"),
    ("GET", SET_LIMIT, None, 405, "POST"),
    ("POST", SET_LIMIT.replace("gpu_ids=0&", ""), None, 400, "gpu_ids is missing"),
    ("POST", SET_LIMIT.replace("=0", "=0,7"), None, 400, "GPU 7 not found"),
    ("POST", SET_LIMIT.replace("300000", "3e5"), None, 400, "whole number"),
    ("POST", "/gpu/0/set_power_limit", '{"block": true, "power_limit_mw": 3}', 404, "Zeus 0.16"),
    ("GET", "/cpu/0/supports_dram_energy", None, 404, "Zeus 0.16"),
    ("GET", "/auth/whoami", None, 404, "tokens"),
    ("GET", "/cpu/stream_power", None, 404, "streams"),
]


def test_bad_requests_are_told_why_and_change_nothing(start, simulate, sysfs):
    sim = simulate("datacenter:root=1")
    two_sockets(sysfs)
    relay = start("--allow-controls")
    for method, target, body, expected, words in BAD_REQUESTS:
        status, content = relay.ask(target, method, body)
        assert status == expected and words in content["error"], target
    assert sim.limit_w(0) == 700


def converse(relay, request):
    """All that the relay says before it closes the connection."""
    with relay.connect() as client:
        with contextlib.suppress(ConnectionError):
            client.sendall(request)
        return Reader(client.fileno()).rest()


def test_malformed_oversized_and_half_sent_requests(start):
    relay = start("--idle-timeout", "300ms")
    post = b"POST /gpu/0/set_power_limit HTTP/1.1\r\n"
    for request in [
        b"\0\xff\xfe nonsense\r\n\r\n",
        b"GET\r\n\r\n",
        b"DELETE /time HTTP/1.1\r\n\r\n",
        b"GET /" + b"a" * 1_000_000 + b" HTTP/1.1\r\n\r\n",
        b"GET /time HTTP/1.1\r\n" + b"Name: value\r\n" * 100_000 + b"\r\n",
        post + b"Content-Length: 99999999999\r\n\r\n",
        post + b"Content-Length: -5\r\n\r\n",
        post + b"Transfer-Encoding: chunked\r\n\r\n" + b"ff\r\n%s\r\n" % (b"x" * 255) * 9,
        post + b"Transfer-Encoding: chunked\r\n\r\n" + b"0" * 1_000_000,
        post + b"Content-Length: 10\r\n\r\n{",
        b"GET /time HTT",
        b"",
    ]:
        assert b" 200 " not in converse(relay, request), request[:60]
        assert "timestamp_ms" in relay.get("/time")


def test_a_trickle_is_cut_off(start):
    relay = start("--idle-timeout", "300ms")
    with relay.connect() as client, pytest.raises(ConnectionError):
        for _ in range(500):
            client.send(b"G")
            time.sleep(0.05)


def test_keep_alive_and_pipelining(start, simulate):
    simulate("datacenter")
    relay = start("--idle-timeout", "2s")
    pair = b"GET /gpu/get_power HTTP/1.1\r\n\r\nGET /time HTTP/1.1\r\n\r\n"
    said = converse(relay, pair * 200 + b"GET /time HTTP/1.1\r\nConnection: close\r\n\r\n")
    assert (said.count(b"200 OK"), said.count(b"power_mw")) == (401, 200)


def test_a_client_that_never_reads_is_cut_off(start):
    relay = start("--idle-timeout", "5m")
    with relay.connect() as client, pytest.raises(ConnectionError):
        for _ in range(2000):
            client.sendall(b"GET /discover HTTP/1.1\r\n\r\n" * 1000)
    assert "timestamp_ms" in relay.get("/time")


def open_descriptors(process):
    return len(list(Path(f"/proc/{process.pid}/fd").iterdir()))


def test_connections_are_limited_and_nobody_is_locked_out(start):
    relay = start("--idle-timeout", "5m")
    at_rest = open_descriptors(relay.process)
    with contextlib.ExitStack() as stack:
        hoard = [stack.enter_context(relay.connect()) for _ in range(400)]
        assert "timestamp_ms" in relay.get("/time")
        assert hoard[0].recv(1) == b""
        wait_until(lambda: 190 < open_descriptors(relay.process) - at_rest <= 200)
    wait_until(lambda: open_descriptors(relay.process) == at_rest)


@needs_root
def test_a_hoarder_loses_only_its_own_connections(start, cli):
    relay = start("--idle-timeout", "5m", "--group", str(GROUP))
    source = f"""
import os, socket
os.setgroups([{GROUP}]); os.setgid(65534); os.setuid(65534)
hoard = [socket.socket(socket.AF_UNIX) for _ in range(300)]
for client in hoard: client.connect({str(relay.path)!r})
hoard[0].recv(1)"""
    with relay.connect() as oldest:
        assert cli.spawn(python(source)).wait(30) == 0
        oldest.sendall(b"GET /time HTTP/1.1\r\n\r\n")
        assert b"200 OK" in oldest.recv(999)


def test_it_recovers_from_running_out_of_descriptors(start):
    relay = start(setup=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)))
    with contextlib.ExitStack() as stack:
        for _ in range(60):
            stack.enter_context(relay.connect())
        wait_until(lambda: open_descriptors(relay.process) == 40)
    assert "timestamp_ms" in relay.get("/time")


def test_a_hung_gpu_holds_up_neither_the_cpu_nor_the_exit(start, simulate, sysfs):
    sim = simulate("datacenter:root=1")
    two_sockets(sysfs)
    relay = start("--allow-controls")
    sim.fault(0, "hang")
    with relay.connect() as gone:
        gone.sendall(b"GET /gpu/get_power HTTP/1.1\r\n\r\n")
    with ThreadPoolExecutor() as pool:
        time.sleep(0.2)
        late = pool.submit(relay.ask, SET_LIMIT, "POST")
        assert relay.get(ENERGY) and relay.get("/cpu/get_power") and relay.get("/discover")
        time.sleep(4.5)
        assert relay.ask("/gpu/get_power")[0] == 503
        sim.fault(0, "none")
        assert late.result()[0] == 503 and sim.limit_w(0) == 700
    assert relay.get("/gpu/get_power")

    sim.fault(0, "hang")
    assert relay.ask(SET_LIMIT.replace("true", "false"), "POST")[0] == 200
    relay.process.terminate()
    assert relay.process.wait(30) == 0


def test_the_socket_is_the_groups_and_goes_with_the_server(cli, public):
    path = public / "new" / "relay.sock"
    relay = Relay(cli, path, "--group", str(os.getegid()), setup=lambda: os.umask(0))
    status = path.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (0o660, os.getegid())
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o755
    relay.process.send_signal(signal.SIGINT)
    assert relay.process.wait(30) == 0 and not path.exists()


def test_only_a_dead_servers_socket_is_replaced(start, cli, public):
    relay = start()
    second = cli.run("serve", "--socket", relay.path)
    assert second.returncode == 1 and b"a server is listening there" in second.stderr
    assert relay.get("/time")
    relay.process.kill()
    relay.process.wait()
    assert relay.path.exists() and start().get("/time")

    (public / "file").write_text("precious")
    (public / "link").symlink_to(public / "nowhere")
    for name in ("file", "link"):
        refused = cli.run("serve", "--socket", public / name)
        assert refused.returncode == 1 and b"not a socket" in refused.stderr
    assert (public / "file").read_text() == "precious" and (public / "link").is_symlink()


def test_systemd_is_told_when_it_answers(start, cli, public):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(public / "notify"))
        manager.settimeout(30)
        start(env={**cli.env, "NOTIFY_SOCKET": str(public / "notify")})
        assert manager.recv(99) == b"READY=1"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, b"nothing to serve"),
        (["--prometheus", ":0", "--allow-controls"], 2, b"add --socket"),
        (["--socket", ""], 2, b"needs a path"),
        (["--socket", "s" * 200], 1, b"100 bytes"),
        (["--socket", "s", "--group", "no-such-group"], 1, b"groupadd"),
        (["--socket", "s", "--gpus", "5"], 1, b"no GPU '5'"),
    ],
)
def test_usage(cli, arguments, status, words):
    result = cli.run("serve", *arguments)
    assert result.returncode == status and words in result.stderr
    assert not (cli.directory / "s").exists()
