"""--prometheus and --textfile, on `serve`, `run` and `wrap`."""

import contextlib
import json
import os
import shutil
import socket
import stat
import time

import pytest
from amdgpu import Card
from cli_harness import fields, python, rows, wait_until
from live_sysfs import Draw, Machine
from platform_harness import add_package
from rapl import Powercap
from serve_harness import Endpoint, Page, Relay

ENERGY = "joules_energy_joules_total"
WAITS = ["sh", "-c", "cat; exit 7"]


def serve(cli, *options):
    return Endpoint(cli.start("serve", "--prometheus", ":0", *options))


def page_when(endpoint, condition):
    def look():
        time.sleep(0.05)
        page = endpoint.scrape()
        return condition(page) and page

    return wait_until(look)


@pytest.mark.parametrize("barrier", ["render node", "cgroup"])
def test_serve_measures_amd_gpus_that_it_may_not_compute_on(cli, sysfs, barrier):
    machine = Machine(sysfs)
    cli.env.update(machine.env)
    cards = [Card(machine, "mi300x", bus) for bus in (5, 6)]
    for card, node in zip(cards, sysfs.parent.glob("dev/dri/renderD*")):
        card.withhold() if barrier == "cgroup" else node.unlink()
    page = serve(cli).scrape()
    assert [page.value("joules_device_info", id=card.id) for card in cards] == [1, 1]


def test_serve_takes_up_a_driver_that_comes_late(cli, sysfs):
    machine = Machine(sysfs)
    cli.env.update(machine.env)
    add_package(machine, Draw(50, 50))
    first = serve(cli, "--output", "node.jsonl")
    assert first.scrape().values("joules_device_info", kind="gpu") == []
    card = Card(machine, "mi300x", 5)
    assert Endpoint(first.process).scrape().value("joules_device_info", id=card.id) == 1
    first.process.terminate()
    assert first.process.wait() == 0
    ends = rows(cli.directory / "node.jsonl", "session_end")
    assert [len(end["devices"]) for end in ends] == [1, 2]


def test_dies_that_mirror_one_counter_are_all_relayed_but_count_once(cli, sysfs):
    tree = Powercap(sysfs, "amd")
    for die in (0, 1):
        tree.add(f"intel-rapl:{die}", f"package-0-die-{die}", 100)
    with tree.running():
        assert "2 CPU zones" in Relay(cli, "relay.sock").greeting
        client = Powercap(cli.directory / "client", "amd")
        env = {"JOULES_SOCKET": "relay.sock", "JOULES_SYSFS_ROOT": str(client.root)}
        found = json.loads(cli.start("doctor", "--json", env=env).out.rest())
    assert [(d["sensor"], d["in_total"]) for d in found["devices"] if d["kind"] == "cpu"] == [
        ("relay", True),
        ("relay", False),
    ]


def test_a_relay_takes_up_a_driver_that_comes_late(cli, sysfs):
    relay = Relay(cli, "relay.sock")
    assert "0 CPU zones" in relay.greeting
    Powercap(sysfs).add("intel-rapl:0", "package-0")
    relay.process.err.expect(rb"relay at .* 1 CPU zone,")


def test_power_telemetry_and_health(cli, simulate):
    sim = simulate("datacenter:counter=0*2")  # A counter's corrections depend on the scheduler.
    sim.set_power(400, 1)
    sim.throttle(1, 0x40)
    endpoint = serve(cli)
    page = page_when(endpoint, lambda page: any(page.values("joules_utilization_ratio")))
    assert page.values("joules_power_watts") == pytest.approx([70, 400], rel=0.02)
    assert page.value("joules_sensor_up", kind="gpu", index="1", id=sim.uuid(1)) == 1
    assert page.value("joules_device_info", index="0", sensor="nvml", source="buffer") == 1
    assert page.values("joules_power_limit_watts") == [700, 700]
    assert 0 < page.value("joules_utilization_ratio", index="1") <= 1
    assert page.value("joules_memory_size_bytes", index="0") == 80 * 2**30
    assert page.value("joules_graphics_clock_hertz", index="0") > 1e8
    assert page.values("joules_throttled", reason="hardware_thermal") == [0, 1]
    assert "run_id" not in page.text and "step" not in page.text
    assert endpoint.fetch("/health") == (200, "text/plain; charset=utf-8", b"ok\n")
    assert [endpoint.fetch(path)[0] for path in ("/", "/metrics?x=1", "/other")] == [200, 200, 404]
    assert endpoint.fetch("/metrics", "HEAD")[::2] == (200, b"")
    assert endpoint.fetch("/metrics", "POST")[0] == 405
    endpoint.process.terminate()
    assert endpoint.process.wait(30) == 0


def test_faults_never_turn_a_counter_back_nor_show_as_0_watts(cli, simulate):
    sim = simulate("datacenter*2")
    endpoint = serve(cli)
    readings = []

    def noting(condition):
        return lambda page: readings.append(page.values(ENERGY)) or condition(page)

    sim.fault(0, "reset")
    sim.fault(1, "lost")
    page = page_when(endpoint, noting(lambda page: page.values("joules_sensor_up") == [1, 0]))
    assert page.values("joules_power_watts", index="1") == []
    status, _, words = endpoint.fetch("/health")
    assert (status, words) == (503, f"gpu1 ({sim.uuid(1)}) gives no readings\n".encode())
    sim.fault(1, "none")
    page_when(endpoint, noting(lambda page: page.values("joules_sensor_up") == [1, 1]))
    series = [[row[0] for row in readings], [row[1] for row in readings if len(row) > 1]]
    assert all(values == sorted(values) and values[-1] > values[0] for values in series)


def test_a_driver_that_hangs_does_not_hold_up_a_scrape(cli, simulate):
    sim = simulate("datacenter")
    endpoint = serve(cli)
    page_when(endpoint, lambda page: page.values("joules_temperature_celsius"))
    sim.fault(0, "hang")
    page = page_when(endpoint, lambda page: not page.values("joules_temperature_celsius"))
    assert page.value(ENERGY) > 0
    page_when(endpoint, lambda page: page.value("joules_sensor_up") == 0)


def test_each_joule_is_in_the_counter_once(cli, simulate, sysfs):
    simulate("datacenter,estimate-only")
    powercap = Powercap(sysfs)
    for entry, name in [("0", "package-0"), ("0:0", "core"), ("0:1", "dram"), ("1", "psys")]:
        powercap.add(f"intel-rapl:{entry}", name)

    def kinds(page, name):
        return sorted(labels["kind"] for labels, _ in page.select(name))

    cli.env.update(powercap.live())
    parts, whole = (
        page_when(serve(cli, *scope), lambda page: page.text.count("_total{") == 6)
        for scope in ([], ["--scope", "platform"])
    )
    assert kinds(parts, ENERGY) == ["cpu", "dram", "gpu"]
    assert kinds(parts, "joules_overlapping_energy_joules_total") == ["cpu", "platform"]
    assert kinds(parts, "joules_estimated_energy_joules_total") == ["gpu"]
    assert kinds(whole, ENERGY) == ["platform"]


@pytest.mark.parametrize(("scope", "counted_w"), [("gpu", 60), ("cpu", 45)])
def test_an_apu_and_its_cpu_are_not_both_counted(cli, sysfs, scope, counted_w):
    machine = Machine(sysfs)
    Card(machine, "ryzen", 5, Draw(60, 60))
    add_package(machine, Draw(45, 45))
    cli.env.update(machine.env)
    page = page_when(
        serve(cli, "--scope", scope), lambda page: all(page.values("joules_sensor_up"))
    )
    assert page.values("joules_power_watts") == pytest.approx([counted_w], rel=0.05)
    assert len(page.values("joules_overlapping_power_watts")) == 1


def test_no_sensor_is_no_number(cli):
    endpoint = serve(cli)
    page = endpoint.scrape()
    assert "joules_total" not in page.text and "watts" not in page.text
    assert endpoint.fetch("/health")[0] == 503
    endpoint.process.err.expect(b"nothing is measured here")


def test_labels_stay_text(cli, simulate):
    simulate('datacenter:name=A "B\\')
    value = 'a"b\\n\n} 1\nevil{x="y"} 1 é'
    pairs = [f"note={value}", "my-key=1", "my.key=2", "9=3", "kind=4", "__name__=5"]
    options = [word for pair in pairs for word in ("--label", pair)]
    page = serve(cli, *options, "--label", os.fsdecode(b"bytes=\xff")).scrape()
    ((labels, _),) = page.select("joules_device_info")
    assert (
        labels.items()
        >= {
            "note": value,
            "my_key": "1",
            "label_my_key": "2",
            "label_9": "3",
            "label_kind": "4",
            "label___name__": "5",
            "bytes": "\ufffd",
            "kind": "gpu",
            "device_name": 'A "B\\',
        }.items()
    )


STEPS = """
import sys, time
for step in (10, 20, 30):
    time.sleep(0.5)
    print(f"step {step} loss: {6 / step} lr=1e-9")
sys.stdin.read()
"""


def test_wrap_adds_steps_and_training_metrics(cli, simulate):
    simulate("datacenter*2").set_power(200)
    options = ["--prometheus", ":0", "--run-id", "r1", "-o", "run.jsonl"]
    endpoint = Endpoint(cli.start("wrap", *options, *python(STEPS)))
    page = page_when(endpoint, lambda page: page.values("joules_step_number") == [30])
    endpoint.process.communicate(timeout=30)
    steps = rows(cli.directory / "run.jsonl", "step")
    assert all(labels["run_id"] == "r1" for _, labels, _ in page.samples)
    assert page.value("joules_steps_total") == 20
    waited_s = sum(step["start_delay_s"] + step["end_delay_s"] for step in steps)
    assert 0 < page.value("joules_steps_energy_error_joules") < 40 + 400 * waited_s
    assert not page.values("joules_steps_inseparable")
    for name, expected in [
        ("joules_steps_energy_joules_total", sum(step["energy_j"] for step in steps)),
        ("joules_step_energy_joules", steps[-1]["energy_per_step_j"]),
        ("joules_step_duration_seconds", steps[-1]["duration_s"] / 10),
        ("joules_step_device_energy_joules", steps[-1]["energy_per_step_j"]),
        ("joules_step_power_watts", steps[-1]["avg_power_w"]),
    ]:
        assert sum(page.values(name)) == pytest.approx(expected, rel=1e-3), name
    assert page.value("joules_training_metric", metric="loss") == 0.2
    assert page.value("joules_training_metric", metric="lr") == 1e-9


def test_stuck_scrapers_do_not_affect_the_job(cli, simulate):
    simulate("datacenter*8", free_calls=True)
    endpoint = Endpoint(cli.start("run", "--prometheus", ":0", *WAITS))
    with contextlib.ExitStack() as stack:
        for request in [b"GET /met"] * 250 + [b"GET /metrics HTTP/1.1\r\n\r\n" * 900] * 3:
            stack.enter_context(endpoint.connect()).sendall(request)
        for _ in range(20):  # Writing to these would raise SIGPIPE.
            with endpoint.connect() as gone:
                gone.sendall(b"GET /metrics HTTP/1.1\r\n\r\n" * 9)
        assert len(endpoint.scrape().values(ENERGY)) == 8
        _, stderr = endpoint.process.communicate(timeout=30)
    assert endpoint.process.returncode == 7 and "complete" not in fields(stderr)


def test_the_child_inherits_nothing(cli):
    plain, served = (
        cli.run("run", *options, "ls", "/proc/self/fd").stdout
        for options in ([], ["--prometheus", ":0", "--textfile", "a.prom"])
    )
    assert served == plain


@pytest.mark.parametrize("command", ["run", "wrap"])
def test_a_port_in_use_is_refused_before_the_child_starts(cli, command):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = f":{holder.getsockname()[1]}"
        result = cli.run(command, "--prometheus", address, "-o", "run.jsonl", "touch", "ran")
    assert result.returncode == 1 and b"Address already in use. Choose another" in result.stderr
    assert not {"ran", "run.jsonl"} & set(os.listdir(cli.directory))


def test_it_is_on_loopback_alone_unless_told(cli):
    port = serve(cli, "--quiet").port
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    told = cli.start("serve", "--prometheus", "127.0.0.2:0")
    port = int(told.err.expect(rb"http://127\.0\.0\.2:(\d+)/metrics")[1])
    socket.create_connection(("127.0.0.2", port)).close()


@pytest.mark.parametrize(
    "address", ["", ":", "host", ":65536", ":-1", "::1:9", "http://a:1", ":9 "]
)
def test_a_bad_address(cli, address):
    result = cli.run("run", "--prometheus", address, "echo", "ran")
    assert (result.returncode, result.stdout) == (2, b"") and b"[HOST]:PORT" in result.stderr


def test_the_text_file_is_always_whole_and_ends_with_the_totals(cli, simulate):
    simulate("datacenter*2")
    options = ["--textfile", "new/%r.prom", "--interval", "100ms", "-o", "run.jsonl"]
    job = cli.start("wrap", *options, *python(STEPS), setup=lambda: os.umask(0o077))
    path, seen = cli.directory / "new" / "0.prom", set()
    wait_until(path.exists)
    wait_until(lambda: seen.add(sum(Page(path.read_bytes()).values(ENERGY))) or len(seen) > 5)
    assert Page(path.read_bytes()).value("joules_running") == 1
    job.communicate(timeout=30)

    page, end = Page(path.read_bytes()), rows(cli.directory / "run.jsonl")[-1]
    assert sum(page.values(ENERGY)) == pytest.approx(end["total_energy_j"], abs=0.01)
    assert (page.value("joules_running"), page.value("joules_step_number")) == (0, 30)
    assert not page.values("joules_power_watts") and not page.values("joules_sensor_up")
    assert os.listdir(path.parent) == ["0.prom"] and stat.S_IMODE(path.stat().st_mode) == 0o644


def test_a_brief_run_leaves_its_file(cli, simulate):
    simulate("datacenter")
    assert cli.run("run", "--textfile", "a.prom", "sleep", "0.1").returncode == 0
    assert Page((cli.directory / "a.prom").read_bytes()).value(ENERGY) > 5


def test_a_text_file_that_cannot_be_written(cli):
    os.mkfifo(cli.directory / "pipe")
    for name, words in [("pipe", b"not a plain"), ("new/", b"not a plain"), ("pipe/a", b"write")]:
        result = cli.run("run", "--textfile", name, "echo", "ran")
        assert (result.returncode, result.stdout) == (1, b"") and words in result.stderr

    job = cli.start("run", "--textfile", "gone/a.prom", *WAITS)
    wait_until((cli.directory / "gone" / "a.prom").exists)
    shutil.move(cli.directory / "gone", cli.directory / "elsewhere")
    job.err.expect(b"warning: cannot write gone/a.prom")
    _, stderr = job.communicate(timeout=30)
    assert job.returncode == 7 and b"cannot write" not in stderr
