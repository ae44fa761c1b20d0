"""`joules doctor`, and its probe."""

import csv
import json
import os
import re
import signal
import subprocess
import sys

import pytest
from live_sysfs import Draw, Machine
from paths import BUILD
from platform_harness import add_package
from rapl import Powercap

HEADER = "t_ms,gpu,source,value"
POLL_MS = 2


@pytest.fixture
def doctor(env, joules_bin):
    def run(*arguments, status=0):
        command = [joules_bin, "doctor", *arguments]
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
        assert result.returncode == status, result.stderr
        return result

    return run


def test_channels_sources_and_standing(simulate, sysfs, env, doctor):
    sim = simulate("datacenter:counter=0,nobuffer:counter=0,estimate-only", noise_w=0)
    env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    tree = Powercap(sysfs)
    tree.add("intel-rapl:0", "package-0")
    tree.add("intel-rapl:0:0", "core")
    report = json.loads(doctor("--json").stdout)
    assert report["scope"] == "gpu"
    assert [
        (d["id"], d["sensor"], d["source"], d["in_total"], d["inside"], d["estimate"])
        for d in report["devices"]
    ] == [
        (sim.uuid(0), "nvml", "buffer", True, False, False),
        (sim.uuid(1), "nvml", "instant", True, False, False),
        (sim.uuid(2), "nvml", "buffer", False, False, True),
        ("package-0", "rapl", "counter", False, False, False),
        ("package-0/core", "rapl", "counter", False, True, False),
    ]
    assert report["devices"][0]["power_w"] == pytest.approx(70, rel=0.01)

    lines = doctor("--gpus", "1", "--scope", "gpu,cpu").stdout.splitlines()
    assert lines[1].split()[:6] == ["gpu1", "nvml", "instant", "70.0", "W", "yes"]
    assert "no, part of another" in lines[3]
    assert "Totals cover: gpu,cpu." in lines


def test_what_is_missing_comes_with_its_fix(simulate, sysfs, doctor):
    simulate(init_error=18)
    tree = Powercap(sysfs)
    tree.add("intel-rapl:0", "package-0")
    tree.mask()
    report = json.loads(doctor("--json").stdout)
    assert (report["devices"], report["scope"]) == ([], "")
    notices = report["notices"]
    assert [(n["code"], n["warning"]) for n in notices] == [("mismatch", True), ("masked", False)]

    text = doctor().stdout
    assert text.startswith("Nothing is measured")
    for notice in notices:
        assert f"{notice['message']} Fix: {notice['fix']}" in " ".join(text.split())
    assert "`--security-opt unmask=/sys/devices/virtual/powercap`" in text
    assert "no sensor to probe" in doctor("--probe", status=1).stderr
    doctor("--require", "gpu", status=1)


def test_a_drivers_name_stays_text(simulate, doctor):
    name = 'Evil\x1b[2J\n"%s'
    simulate(f"datacenter:name={name}")
    assert json.loads(doctor("--json").stdout)["devices"][0]["name"] == name
    assert "\x1b" not in doctor().stdout


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--save", "file"], 2, "need --probe"),
        (["true"], 2, "need --probe"),
        (["--probe", "--duration", "soon"], 2, "not a time"),
        (["--probe", "--duration", "2h"], 2, "at most"),
        (["--probe", "--gpus", "5"], 1, "5"),
        (["--probe", "--save", "/dev/null/fixture.csv"], 1, "cannot write"),
    ],
)
def test_bad_requests_are_refused_before_the_load_starts(
    simulate, doctor, tmp_path, arguments, status, words
):
    simulate()
    result = doctor(*arguments, "--", "touch", tmp_path / "started", status=status)
    assert words in result.stderr
    assert not result.stdout
    assert not (tmp_path / "started").exists()


# The probe's figures are checked on a virtual clock, where a busy machine cannot disturb them.


@pytest.fixture
def probe(env):
    def run(board, load="started", duration="30s", **variables):
        command = [BUILD / "tests" / "probe" / "virtual_probe", duration, load]
        output = subprocess.check_output(
            command, env={**env, "NVSIM_BOARDS": board, **variables}, text=True
        )
        report, rest = output.split("\n", 1)
        text, _, fixture = rest.partition("\n#")
        return {**json.loads(report), "text": text}, f"#{fixture}"

    return run


@pytest.mark.parametrize("offset_ms", [0, 30, -45])
def test_an_ideal_board(probe, offset_ms):
    found, _ = probe(f"ideal:counter_offset_ms={offset_ms}")
    counter = found["counter"]
    assert found["power"] == {"instant": True, "period_ms": pytest.approx(101.15, abs=0.05)}
    assert found["buffer"] == {
        "entries": 120,
        "spacing_ms": 20,
        "idle_spacing_ms": 20,
        "missing_pct": 0,
        "undrained_missing_pct": 0,
        "clock_offset_ms": pytest.approx(0, abs=POLL_MS),
        "repeats": False,
    }
    assert counter["period_ms"] == pytest.approx(101.15, abs=0.1)
    assert counter["offset_ms"] == pytest.approx(offset_ms, abs=2)
    assert (counter["sums_buffer"], counter["sums_instant"]) == (True, False)
    assert [(route["name"], route["lossy"]) for route in counter["routes"]] == [
        ("call", False),
        ("field 83", False),
        ("field 191", False),
    ]
    costs = {
        (call["name"], call["under_load"]): (call["median_ms"], call["cpu_median_ms"])
        for call in found["calls"]
    }
    assert costs["counter call", False] == costs["counter call", True] == (4, 4)
    assert costs["instant", True] == costs["buffer", False] == (0, 0)
    assert found["inconclusive"] == []


def test_the_recorded_boards_traits(probe):
    found, _ = probe("datacenter")
    buffer, counter = found["buffer"], found["counter"]
    assert buffer["spacing_ms"] == pytest.approx(20.12, abs=0.05)
    assert buffer["missing_pct"] == pytest.approx(10, abs=0.5)
    assert counter["period_ms"] == pytest.approx(100.8, abs=0.1)
    assert (counter["sums_buffer"], counter["sums_instant"]) == (True, False)
    assert [route["lossy"] for route in counter["routes"]] == [False] * 3
    assert found["inconclusive"] == []


@pytest.mark.parametrize("missing_pct", [10, 30])
def test_missing_entries(probe, missing_pct):
    found, _ = probe(f"ideal:buffer_missing={missing_pct / 100}")
    buffer = found["buffer"]
    assert buffer["spacing_ms"] == pytest.approx(20, abs=0.05)
    assert buffer["missing_pct"] == pytest.approx(missing_pct, abs=0.5)
    # That is of only a hundred entries.
    assert buffer["undrained_missing_pct"] == pytest.approx(missing_pct, abs=2)
    assert "% of entries are missing while it is being read" in found["text"]


@pytest.fixture
def probe_entries(probe, tmp_path):
    def run(times_ms):
        rows = [HEADER, *(f"{time_ms},0,buffer,100" for time_ms in times_ms)]
        (tmp_path / "entries.csv").write_text("\n".join(rows) + "\n")
        return probe(f"replay:file={tmp_path / 'entries.csv'}", "none")

    return run


def test_gaps_that_end_with_the_draining_are_told_apart(probe_entries):
    # The probe leaves the buffer unread for its last two seconds.
    last_ms = float(probe_entries(range(0, 30000, 20))[1].splitlines()[-1].split(",")[0])
    found, _ = probe_entries(ms for ms in range(0, 30000, 20) if ms % 200 or ms > last_ms - 2000)
    assert found["buffer"]["missing_pct"] == pytest.approx(10, abs=0.5)
    assert found["buffer"]["undrained_missing_pct"] == 0


def test_a_dozing_buffers_pauses_are_no_gaps(probe):
    buffer = probe("dozing")[0]["buffer"]
    assert (buffer["idle_spacing_ms"], buffer["spacing_ms"], buffer["missing_pct"]) == (1000, 20, 0)


def test_a_buffer_that_stays_empty(probe):
    found, _ = probe("datacenter:buffer_empty=1")
    assert {key: value for key, value in found["buffer"].items() if value is not None} == {
        "entries": 0
    }
    assert "buffer   stays empty" in found["text"]
    assert found["inconclusive"] == []


@pytest.mark.parametrize("board", ["datacenter", "dozing"])
@pytest.mark.parametrize("load", ["started", "none"])
@pytest.mark.parametrize("skew_ms", [-230, 7, 60000])
def test_the_buffers_clock(probe, board, load, skew_ms):
    found, _ = probe(f"{board}:buffer_skew_ms={skew_ms}", load)
    assert found["buffer"]["clock_offset_ms"] == pytest.approx(skew_ms, abs=POLL_MS)


def test_a_clock_is_not_guessed_from_entries_that_were_not_seen_to_arrive(probe_entries):
    found, _ = probe_entries([-2000, -1000, 3100, 4100])
    assert found["buffer"]["clock_offset_ms"] is None
    assert any("the buffer's clock" in doubt for doubt in found["inconclusive"])


def test_stamps_from_1970_are_compared_and_saved_on_the_hosts_clock(probe):
    found, fixture = probe("datacenter:buffer_1970=1")
    usual, usual_fixture = probe("datacenter")
    offset_ms = found["buffer"]["clock_offset_ms"]
    assert offset_ms < -50 * 365 * 86400e3
    assert f"host's is {offset_ms:.1f} ms" in found["text"]
    assert found["counter"] == usual["counter"]
    comment, rows = fixture.split("\n", 1)
    assert float(re.search(r"offset_ms=(\S+)", comment)[1]) == pytest.approx(offset_ms, abs=0.01)
    assert rows == usual_fixture.split("\n", 1)[1]


@pytest.mark.parametrize(("load", "tolerance"), [("none", 0.002), ("started", 0.01)])
def test_the_counter_against_the_buffer(probe, load, tolerance):
    found, _ = probe("datacenter:buffer_gain=1.25", load)
    assert found["counter"]["buffer_ratio"] == pytest.approx(0.8, abs=tolerance)
    shown_pct = float(re.search(r"it counts (\S+)% of the buffer", found["text"])[1])
    assert shown_pct / 100 == pytest.approx(0.8, abs=tolerance)


def test_a_lossy_counter(probe):
    found, _ = probe("geforce")
    assert len(found["counter"]["routes"]) == 3
    for route in found["counter"]["routes"]:
        assert route["lossy"]
        assert route["loss_per_read_ms"] == pytest.approx(13, abs=2)
        for loss, true_pct in zip(route["losses"], (1.3, 13, 75.6)):
            assert loss["achieved_hz"] == pytest.approx(loss["rate_hz"], rel=0.02)
            assert loss["missing_pct"] == pytest.approx(true_pct, abs=1.5)
            assert loss["error_pct"] < 2


def test_a_difference_in_gain_is_no_loss(probe):
    route = probe("datacenter:counter_gain=0.9")[0]["counter"]["routes"][0]
    assert route["lossy"] is False
    assert [loss["missing_pct"] for loss in route["losses"]] == pytest.approx([10] * 3, abs=1.5)


def test_a_buffer_that_only_repeats(probe):
    found, _ = probe("repeating")
    assert found["buffer"]["repeats"] is True
    assert found["counter"]["sums_buffer"] is False


@pytest.mark.parametrize(
    ("board", "period_ms", "present"),
    [
        ("pascal", 20, {"power"}),
        ("gh200:wander_ms=0", 101.15, {"power", "buffer"}),
        ("nobuffer:instant=0:period_ms=50", 50, {"power", "counter"}),
    ],
)
def test_boards_that_lack_sources(probe, board, period_ms, present):
    found, _ = probe(board)
    assert {source for source in ("power", "buffer", "counter") if found[source]} == present
    assert found["power"]["period_ms"] == pytest.approx(period_ms, abs=0.05)


def test_steady_power_leaves_questions_open(probe):
    found, _ = probe("datacenter", "none", NVSIM_NOISE_W="0")
    counter = found["counter"]
    assert found["power"]["period_ms"] is found["buffer"]["repeats"] is None
    assert counter["offset_ms"] is counter["sums_buffer"] is counter["sums_instant"] is None
    assert counter["routes"][0]["lossy"] is False
    assert len(found["inconclusive"]) == 3


def test_aliasing_is_not_taken_for_a_loss(probe):
    found, _ = probe("nobuffer", "already")
    assert [route["lossy"] for route in found["counter"]["routes"]] == [None] * 3
    assert any("steady power" in doubt for doubt in found["inconclusive"])


def test_a_counter_that_sums_the_instant_readings(probe, tmp_path):
    rows, energy_j = [HEADER], 1000
    for update in range(400):
        power_w = 100 + update * 37 % 300
        energy_j += power_w / 10
        rows += [f"{update}00,0,instant,{power_w}", f"{update}00,0,counter,{energy_j}"]
    (tmp_path / "sums.csv").write_text("\n".join(rows) + "\n")
    found, _ = probe(f"replay:file={tmp_path / 'sums.csv'}", "none")
    assert found["counter"]["sums_instant"] is True


def test_a_fixture_replays_with_its_traits(probe, tmp_path):
    original, fixture = probe("ideal:buffer_repeats=1:period_ms=97", "already")
    comment = r"# gpu=0 limit_w=700 buffer_offset_ms=\S+ name=NVIDIA H100 80GB HBM3"
    assert re.match(f"{comment}\n{HEADER}\n", fixture)
    (tmp_path / "saved.csv").write_text(fixture)
    replayed, _ = probe(f"replay:file={tmp_path / 'saved.csv'}", "none")
    assert replayed["name"] == original["name"]
    assert replayed["power"]["period_ms"] == pytest.approx(97, abs=0.05)
    offset_ms = pytest.approx(0, abs=POLL_MS)
    assert replayed["buffer"] == {**original["buffer"], "clock_offset_ms": offset_ms}


# The real command, on the real clock.

LOAD = """
import nvsim, os, sys, time
open(sys.argv[1], "w").write(str(os.getpid()))
print("from the load", flush=True)
nvsim.Sim.attach().set_power(300)
time.sleep(100)
"""


def is_running(pid_file):
    try:
        os.kill(int(pid_file.read_text()), 0)
    except ProcessLookupError:
        return False
    return True


def test_probe_under_load_then_replay(simulate, doctor, tmp_path):
    sim = simulate("datacenter,geforce:counter_cost_ms=0.5:idle_w=40")
    saved, pid_file = tmp_path / "saved.csv", tmp_path / "pid"
    saved.write_text("stale\n" * 100000)
    options = ["--probe", "--json", "--duration", "2s", "--gpus", "1", "--save", saved]
    result = doctor(*options, "--", sys.executable, "-c", LOAD, pid_file)
    (found,) = json.loads(result.stdout)["devices"]
    assert (found["id"], found["fault"], found["buffer"]["spacing_ms"]) == (sim.uuid(1), None, 20)
    assert {call["under_load"] for call in found["calls"]} == {False, True}
    for words in ("other meters will read low", "gpu1: reading the counter", "from the load"):
        assert words in result.stderr
    assert not is_running(pid_file)
    assert sim.calls(0, "counter") == 0

    comment, *lines = saved.read_text().splitlines()
    assert re.fullmatch(r"# gpu=1 limit_w=450 \S+ name=NVIDIA GeForce RTX 4090", comment)
    rows = list(csv.DictReader(lines))
    assert {row["source"] for row in rows} == {"instant", "average", "buffer", "counter"}
    assert max(float(r["value"]) for r in rows if r["source"] == "buffer") == pytest.approx(
        300, abs=5
    )

    simulate(f"replay:file={saved}:gpu=1")
    (device,) = json.loads(doctor("--json").stdout)["devices"]
    assert (device["name"], device["power_limit_w"]) == ("NVIDIA GeForce RTX 4090", 450)
    assert device["power_w"] == pytest.approx(40, abs=3)


@pytest.mark.parametrize(("step_s", "period_ms"), [(0.05, pytest.approx(50, rel=0.1)), (1e4, None)])
def test_a_cpu_zones_update_period(probe, sysfs, step_s, period_ms):
    machine = Machine(sysfs, virtual=True)
    add_package(machine, Draw(10, 10), step_s=step_s)
    found, _ = probe("", "none", "50s", **machine.env)
    assert found["counter"]["period_ms"] == period_ms
    assert any("update period" in doubt for doubt in found["inconclusive"]) == (period_ms is None)


def test_cpu_zones(sysfs, env, doctor):
    machine = Machine(sysfs)
    add_package(machine, Draw(10, 10), step_s=0.05)
    env.update(machine.env, CUDA_VISIBLE_DEVICES="")
    (found,) = json.loads(doctor("--probe", "--json", "--duration", "50s").stdout)["devices"]
    (call,) = found["calls"]
    assert call["name"] == "counter read"
    assert 0 < call["cpu_median_ms"] < 5
    assert "no GPU" in doctor("--probe", "--save", sysfs / "saved.csv", status=1).stderr


def test_a_load_that_cannot_start(simulate, doctor):
    simulate("pascal")
    result = doctor("--probe", "--duration", "1s", "--", "no-such-load", status=1)
    assert "no-such-load: command not found" in result.stderr
    assert "counter  none" in result.stdout


@pytest.mark.parametrize(
    ("event", "status", "words"),
    [
        ("interrupt", 130, "stopped early: it was interrupted"),
        ("lost", 1, "stopped early: the device was lost"),
        ("hang", 1, "the driver has stopped answering"),
    ],
)
def test_a_probe_cut_short(simulate, env, joules_bin, event, status, words):
    sim = simulate()
    command = [joules_bin, "doctor", "--probe", "--duration", "10m"]
    with subprocess.Popen(
        command,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any("gpu0: timing" in line for line in process.stdout)
        if event == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            sim.fault(0, event)
        assert words in process.stdout.read()
    assert process.returncode == status


@pytest.mark.parametrize(
    ("boards", "part_time"),
    [
        ("pascal", True),
        ("gh200", True),
        ("datacenter", False),
        ("nobuffer", False),
        ("geforce", False),
    ],
)
def test_a_board_that_cannot_reveal_a_load_in_step_is_pointed_out(
    doctor, simulate, boards, part_time
):
    simulate(boards)
    notices = json.loads(doctor("--json").stdout)["notices"]
    assert any(notice["code"] == "part-time" for notice in notices) == part_time


@pytest.mark.parametrize(
    "boards", ["datacenter:buffer_1970=1", "datacenter:buffer_empty=1", "dozing"]
)
def test_the_power_shown_is_right_whatever_the_buffer_does(doctor, simulate, boards):
    simulate(f"{boards}:idle_w=70")
    (device,) = json.loads(doctor("--json").stdout)["devices"]
    assert device["power_w"] == pytest.approx(70, abs=3)
