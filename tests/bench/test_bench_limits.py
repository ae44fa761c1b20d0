"""joules bench --power-limits: the frontier, and the limit coming back whatever happens."""

import ctypes
import json
import os
import resource
import shlex
import signal
import sys
import time
from pathlib import Path

import amdgpu
import live_sysfs
import nvsim
import pytest
from cli_harness import PATIENCE_S, has_ended, process_state, wait_until
from serve_harness import Relay
from zeusd import Zeusd

LOAD = shlex.join([sys.executable, "-S", nvsim.__file__])
ORIGINALS_W = [650, 450]
SWEEP = ("bench", "--power-limits", "600,300")
HARMLESS = {"SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH", "SIGTSTP", "SIGTTIN", "SIGTTOU"}
FATAL = [s for s in signal.Signals if s.name not in {"SIGKILL", "SIGSTOP", *HARMLESS}]
HANG = "echo $$ > pid; exec sleep 60"
# Slower to end, where init takes its time to reap an orphan.
GRANDCHILD_HANGS = f"sh -c '{HANG}'; true"


def limits_w(sim):
    return [sim.limit_w(gpu) for gpu in range(sim.gpu_count)]


def set_limit(sim, gpu, limit_w):
    handle = ctypes.c_void_p()
    sim.library.nvmlDeviceGetHandleByIndex_v2(gpu, ctypes.byref(handle))
    sim.library.nvmlDeviceSetPowerManagementLimit(handle, limit_w * 1000)


@pytest.fixture
def sim(cli, simulate):
    """Two boards whose limits differ from each other's and from the default."""
    sim = simulate("datacenter:root=1*2")
    sim.library.nvmlInit_v2()
    for gpu, limit_w in enumerate(ORIGINALS_W):
        set_limit(sim, gpu, limit_w)
    assert limits_w(sim) == ORIGINALS_W
    return sim


def pending_signals(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("ShdPnd:")[1].split()[0], 16)


def hung_pid(directory):
    path = directory / "pid"
    return int(wait_until(lambda: path.exists() and path.read_text().strip()))


def test_the_frontier_and_the_best_limit(cli, sim):
    options = ("--power-limits", "200W, 700,400,280", "--max-slowdown", "70%", "-w0", "-r2")
    result = cli.run("bench", *options, "--export-json", "-", f"{LOAD} 700:0.5", timeout=60)
    assert limits_w(sim) == ORIGINALS_W
    found = {row["power_limit_w"]: row for row in json.loads(result.stdout)["results"]}
    for limit_w, row in found.items():
        cut = 1 - limit_w / 700
        work_s = 0.5 * (1 + 0.2 * cut + 8 * cut**4)
        above_idle_j = min(run["energy_j"] - 140 * run["time_s"] for run in row["runs"])
        assert above_idle_j == pytest.approx(2 * (limit_w - 70) * work_s, rel=0.08)

    # The choices must follow from the means, whatever this machine's load did to those.
    points = {w: (row["energy_j"]["mean"], row["time_s"]["mean"]) for w, row in found.items()}
    for limit_w, (energy_j, time_s) in points.items():
        beaten = any(j < energy_j and s <= time_s for j, s in points.values())
        assert found[limit_w]["on_frontier"] != beaten
    _, best_w = min((j, w) for w, (j, s) in points.items() if s <= 1.7 * points[700][1])
    assert [w for w, row in found.items() if row["best"]] == [best_w]
    assert f"Best within 70% slowdown: {best_w:g} W".encode() in result.stderr


def test_an_amd_gpu_is_swept_too(cli, sysfs):
    machine = live_sysfs.Machine(sysfs)
    cap = amdgpu.Card(machine, "mi210", 3).hwmon / "power1_cap"
    cli.env.update(machine.env)
    command = f"echo $(cat {cap}) >> seen; sleep 0.3"
    result = cli.run(*SWEEP, "-w0", "-r1", "-c0", "--export-json", "-", command)
    assert (cli.directory / "seen").read_text().split() == ["600000000", "300000000"]
    assert int(cap.read_text()) == 550 * 10**6
    for found in json.loads(result.stdout)["results"]:
        assert found["power_w"]["mean"] == pytest.approx(100, rel=0.05)


def test_each_frontier_names_its_parameters(cli, sim):
    result = cli.run(*SWEEP, "-w0", "-r1", "-L", "n", "1,2", "--prepare", ": {n}", "true")
    assert b"Energy against time for true (n=2)\n" in result.stdout


def test_only_the_chosen_gpus_are_limited(cli, sim, tmp_path):
    job = cli.start(*SWEEP, "--gpus", "1", HANG)
    hung_pid(tmp_path)
    during_w = limits_w(sim)
    job.terminate()
    job.wait(PATIENCE_S)
    assert during_w == [650, 600]


@pytest.mark.parametrize(
    ("boards", "words"),
    [
        ("datacenter:root=1,datacenter", b"SYS_ADMIN"),
        ("datacenter:limit_w=0", b"support"),
        ("", b"no GPU"),
    ],
)
def test_limits_that_cannot_be_set_are_refused_first(cli, simulate, tmp_path, boards, words):
    sim = simulate(boards)
    before_w = limits_w(sim)
    result = cli.run("bench", "--power-limits", "700,500", "touch ran")
    assert (result.returncode, (tmp_path / "ran").exists()) == (1, False)
    assert words in result.stderr
    assert limits_w(sim) == before_w


def test_a_failure_restores_the_limits(cli, sim):
    assert cli.run(*SWEEP, "test ! -e once && touch once").returncode == 1
    assert limits_w(sim) == ORIGINALS_W


def nth_run(count):
    return f"echo >> log; test $(wc -l < log) -lt {count} || {{ {HANG}; }}"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("arguments", "limit_w"),
    [
        pytest.param(("--prepare", HANG, "true"), 600, id="preparation"),
        pytest.param((GRANDCHILD_HANGS,), 600, id="first warm-up"),
        pytest.param((nth_run(2),), 300, id="second warm-up"),
        pytest.param((nth_run(3),), 600, id="first run"),
        pytest.param((nth_run(4),), 300, id="second run"),
        pytest.param(("-r2", nth_run(6)), 600, id="last run"),
        pytest.param(("-w0", "--cooldown", "1h", "true"), 300, id="cooldown"),
    ],
)
def test_an_interrupt_at_each_stage_restores_them(cli, sim, tmp_path, arguments, limit_w, number):
    job = cli.start(*SWEEP, *arguments)
    pid = None if "--cooldown" in arguments else hung_pid(tmp_path)
    wait_until(lambda: limits_w(sim) == [limit_w] * 2)
    job.send_signal(number)
    assert job.wait(PATIENCE_S) == 128 + number
    assert limits_w(sim) == ORIGINALS_W
    assert pid is None or wait_until(lambda: has_ended(pid))


@pytest.mark.parametrize("changes", [1, 2, 3, 4])
def test_an_interrupt_between_two_changes_restores_them(cli, simulate, changes):
    sim = simulate("datacenter:root=1:call_ms=10*2")
    job = cli.start(*SWEEP, "-r1000", "true")
    seen = [limits_w(sim)]

    def changed_enough():
        if (now := limits_w(sim)) != seen[-1]:
            seen.append(now)
        return len(seen) > changes

    wait_until(changed_enough)
    for _ in range(3):
        job.send_signal(signal.SIGINT)
    job.wait(PATIENCE_S)
    assert limits_w(sim) == [700, 700]


@pytest.mark.parametrize("number", FATAL, ids=lambda number: number.name)
def test_every_catchable_signal_restores_them(cli, sim, tmp_path, number):
    def setup():
        signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    job = cli.start(*SWEEP, HANG, setup=setup)
    hung_pid(tmp_path)
    job.send_signal(number)
    assert job.wait(PATIENCE_S) == 128 + number
    assert limits_w(sim) == ORIGINALS_W


def test_a_crash_restores_them(cli, sim, tmp_path):
    job = cli.start(*SWEEP, HANG, setup=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)))
    hung_pid(tmp_path)
    ctypes.CDLL(None).tgkill(job.pid, job.pid, signal.SIGABRT)  # As abort() does.
    assert job.wait(PATIENCE_S) == -signal.SIGABRT
    assert limits_w(sim) == ORIGINALS_W


def test_they_come_back_even_after_sigkill(cli, sim, tmp_path):
    job = cli.start(*SWEEP, HANG)
    pid = hung_pid(tmp_path)
    assert limits_w(sim) == [600, 600]
    job.kill()
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: limits_w(sim) == ORIGINALS_W)


def test_a_signal_ends_joules_in_a_driver_call_that_hangs(cli, sim, tmp_path):
    job = cli.start(*SWEEP, HANG)
    hung_pid(tmp_path)
    sim.fault(0, "hang")
    job.terminate()
    wait_until(lambda: not pending_signals(job.pid))  # It has begun to restore the limits.
    job.terminate()
    assert job.wait(10 + PATIENCE_S) == -signal.SIGTERM
    sim.fault(0, "none")
    wait_until(lambda: limits_w(sim) == ORIGINALS_W)
    os.kill(hung_pid(tmp_path), signal.SIGKILL)


def test_they_are_back_before_a_stubborn_command_has_gone(cli, sim, tmp_path):
    job = cli.start(*SWEEP, f"trap '' TERM; {GRANDCHILD_HANGS}")
    pid = hung_pid(tmp_path)
    job.terminate()
    wait_until(lambda: limits_w(sim) == ORIGINALS_W)
    assert job.wait(PATIENCE_S) == 143
    wait_until(lambda: has_ended(pid))


def test_a_signal_that_was_ignored_stays_so(cli, sim):
    ignore = lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)  # noqa: E731
    assert cli.run(*SWEEP, "-r1", "kill -HUP $PPID", setup=ignore).returncode == 0


def test_ctrl_z_lifts_the_limit_and_the_run_is_repeated(cli, sim, tmp_path):
    shell = cli.shell()
    command = f"echo >> log; test -e pid || {{ {GRANDCHILD_HANGS}; }}"
    (tmp_path / "job.sh").write_text(command)
    shell.type(b"$J bench -w0 -r1 --power-limits 300 'sh job.sh'\n")
    pid = hung_pid(tmp_path)
    shell.type(b"\x1a")
    shell.expect(rb"Stopped")
    assert limits_w(sim) == ORIGINALS_W
    wait_until(lambda: process_state(pid) == "T")

    shell.type(b"fg\n")
    wait_until(lambda: process_state(pid) != "T")
    assert limits_w(sim) == [300, 300]
    os.kill(pid, signal.SIGKILL)
    shell.expect(rb"1 run\b")
    assert (tmp_path / "log").read_text() == "\n\n"
    assert limits_w(sim) == ORIGINALS_W


def test_a_driver_that_turns_flaky_does_not_keep_them(cli, sim):
    spoil = f"{sys.executable} -c \"import nvsim; nvsim.Sim.attach().fault(-1, 'flaky')\""
    result = cli.run(*SWEEP, spoil)
    assert (result.returncode, limits_w(sim)) == (1, ORIGINALS_W)
    assert b"power limit" in result.stderr


def test_a_limit_that_cannot_be_restored_is_named(cli, sim):
    spoil = f"{sys.executable} -c \"import nvsim; nvsim.Sim.attach().fault(0, 'lost')\""
    result = cli.run(*SWEEP, spoil)
    assert (result.returncode, limits_w(sim)) == (1, [600, 450])
    assert f"{sim.uuid(0)} back to 650 W".encode() in result.stderr


def unprivileged(cli, path):
    """The same boards, behind a driver that refuses every control."""
    return {**cli.env, "NVSIM_BOARDS": "datacenter*2", "JOULES_SOCKET": str(path)}


def test_a_sweep_through_a_relay_outlasts_its_restart(cli, sim, public, tmp_path):
    path = public / "relay.sock"
    relay = Relay(cli, path, "--allow-controls")
    job = cli.start(*SWEEP, nth_run(4), env=unprivileged(cli, path))
    hung_pid(tmp_path)
    assert limits_w(sim) == [300, 300]
    relay.process.terminate()
    relay.process.wait(PATIENCE_S)
    job.terminate()
    time.sleep(0.3)  # For the first tries to fail.
    Relay(cli, path, "--allow-controls")
    assert (job.wait(PATIENCE_S), limits_w(sim)) == (143, ORIGINALS_W)


def test_a_change_that_was_made_but_reported_as_failed_is_undone(cli, sim, public):
    class Unreliable(Zeusd):
        def answer(self, method, path, query):
            found = super().answer(method, path, query)
            if method == "POST":
                set_limit(sim, int(query["gpu_ids"]), int(query["power_limit_mw"]) // 1000)
            return (504, {}) if method == "POST" and len(self.controls) == 1 else found

    with Unreliable(public / "relay.sock"):
        result = cli.run(*SWEEP, "true", env=unprivileged(cli, public / "relay.sock"))
    assert (result.returncode, limits_w(sim)) == (1, ORIGINALS_W)
    assert b"answered 504" in result.stderr
