"""The child of `run` and of `wrap` must not be able to tell that it is being measured."""

import os
import re
import shlex
import signal
from pathlib import Path

import pytest
from cli_harness import (
    PATIENCE_S,
    children,
    fields,
    has_ended,
    process_state,
    python,
    wait_until,
    workload,
)

pytestmark = [pytest.mark.parametrize("verb", ["run", "wrap"]), pytest.mark.darwin_too]

REPORTER = workload("report_signals.py")
READY = rb"ready (\d+) (\d+)\r?\n"


def signals_seen(joules_pid, reader):
    """joules passes signals on in order, so once a last one has arrived, so has any duplicate."""
    os.kill(joules_pid, signal.SIGRTMAX)
    reader.expect(rb"got SIGRTMAX")
    return [name.decode() for name in re.findall(rb"got (SIG\w+)", reader.seen)][:-1]


@pytest.mark.parametrize(
    ("script", "status"),
    [("exit 0", 0), ("exit 42", 42), ("kill -TERM $$", 143), ("kill -KILL $$", 137)],
)
def test_status_is_the_childs(cli, verb, script, status):
    result = cli.run(verb, "sh", "-c", script)
    assert result.returncode == status
    assert "duration" in fields(result.stderr)


@pytest.mark.parametrize(
    ("content", "mode", "status", "message"),
    [
        ("exit 7\n", 0o755, 7, b"joules_energy"),
        ("#!/bin/sh\n", 0o644, 126, b"./script: Permission denied"),
        ("#!/bin/sh\r\nexit 0\r\n", 0o755, 127, b"its interpreter was not found"),
    ],
)
def test_scripts_run_as_under_a_shell(cli, verb, tmp_path, content, mode, status, message):
    (tmp_path / "script").write_bytes(content.encode())
    (tmp_path / "script").chmod(mode)
    result = cli.run(verb, "./script")
    assert result.returncode == status
    assert message in result.stderr


def test_missing_command_is_named_as_plain_text(cli, verb):
    result = cli.run(verb, "no\x1b[2Jsuch\ncommand")
    assert result.returncode == 127
    assert rb"joules: no\x1b[2Jsuch\x0acommand: command not found" in result.stderr


def test_everything_after_the_first_word_is_the_childs(cli, verb):
    result = cli.run(verb, "--quiet", "--", "printf", "%s|", "--help", "--", "", "-v")
    assert (result.stdout, result.stderr) == (b"--help|--||-v|", b"")
    assert cli.run(verb, "-q", "echo", "--version=3", "-q").stdout == b"--version=3 -q\n"


def test_streams_reach_the_child(cli, verb):
    result = cli.run(verb, "-q", "sh", "-c", "cat; echo oops >&2", input=b"in\x00\xff")
    assert (result.stdout, result.stderr) == (b"in\x00\xff", b"oops\n")


def test_child_gets_inherited_descriptors_and_none_of_ours(cli, verb, simulate):
    simulate()
    with open(os.devnull) as extra:
        settings = {"pass_fds": [extra.fileno()]}
        alone = cli.spawn(["ls", "/proc/self/fd"], **settings).out.rest()
        assert cli.run(verb, "-o", "r.jsonl", "ls", "/proc/self/fd", **settings).stdout == alone


def test_mask_and_dispositions_are_inherited(cli, verb):
    def setup():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        for ignored in (signal.SIGHUP, signal.SIGCHLD, signal.SIGPIPE):
            signal.signal(ignored, signal.SIG_IGN)

    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    alone = cli.spawn(show, setup).out.rest()
    assert cli.run(verb, *show, setup=setup).stdout == alone
    assert cli.run(verb, "sh", "-c", "exit 9", setup=setup).returncode == 9


def test_closed_streams_stay_closed(cli, verb, simulate, tmp_path):
    simulate()
    script = "for n in 0 1 2; do test -e /proc/$$/fd/$n && exit 1; done; exit 5"
    result = cli.run(verb, "-o", "r.jsonl", "sh", "-c", script, setup=lambda: os.closerange(0, 3))
    assert result.returncode == 5
    assert b"joules_energy" not in (tmp_path / "r.jsonl").read_bytes()


def test_broken_stderr_leaves_the_status_alone(cli, verb):
    reader, writer = os.pipe()
    os.close(reader)
    assert cli.run(verb, "sh", "-c", "exit 3", stderr=writer).returncode == 3
    os.close(writer)


def test_signals_to_joules_reach_the_child_once(cli, verb):
    job = cli.start(verb, *REPORTER)
    job.out.expect(READY)
    names = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGTERM"]
    for name in names:
        job.send_signal(signal.Signals[name])
        job.out.expect(f"got {name}".encode())
    assert signals_seen(job.pid, job.out) == names
    job.stdin.close()
    assert job.wait(PATIENCE_S) == 0


def test_signals_to_the_whole_job_arrive_once(cli, verb):
    job = cli.start(verb, *REPORTER)
    job.out.expect(READY)
    os.killpg(job.pid, signal.SIGINT)
    job.out.expect(rb"got SIGINT")
    for pid in [*children(job.pid), job.pid]:  # As Slurm does it.
        os.kill(pid, signal.SIGUSR1)
    job.out.expect(rb"got SIGUSR1")
    assert signals_seen(job.pid, job.out) == ["SIGINT", "SIGUSR1"]
    job.send_signal(signal.SIGINT)
    job.out.expect(rb"got SIGINT")


def test_helpers_cannot_be_mistaken_for_joules(cli, verb, system):
    """On macOS a process can change only its arguments."""
    shown = ("cmdline",) if system == "darwin" else ("comm", "cmdline")
    job = cli.start(verb, "cat")
    job.stdin.write(b"up\n")
    job.out.expect(rb"up")

    def names():
        files = [Path(f"/proc/{pid}/{n}") for pid in children(job.pid) for n in shown]
        return b"".join(file.read_bytes() for file in files)

    assert wait_until(lambda: b"joules" not in names())
    assert b"(sentinel)" in names()


def test_fatal_signal_still_gives_a_summary(cli, verb):
    job = cli.start(verb, "sh", "-c", "echo up; exec cat")
    job.out.expect(rb"up")
    job.terminate()
    assert job.wait(PATIENCE_S) == 143
    assert "duration" in fields(job.err.rest())


def test_signal_before_the_child_starts_is_not_lost(cli, verb):
    # Pending from before joules itself started, and unblocked only by the child.
    def setup():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)

    unblock = "import signal; signal.pthread_sigmask(signal.SIG_SETMASK, []); print('survived')"
    result = cli.run(verb, *python(unblock), setup=setup)
    assert (result.returncode, result.stdout) == (143, b"")


def test_killing_joules_leaves_the_job_running(cli, verb):
    job = cli.start(verb, "sh", "-c", "echo up; read line; echo $line; echo also >&2")
    job.out.expect(rb"up\n")
    processes = children(job.pid)
    job.kill()
    job.wait(PATIENCE_S)
    job.stdin.write(b"unharmed\n")
    assert job.out.rest() == b"up\nunharmed\n"
    assert job.err.rest() == b"also\n"
    wait_until(lambda: all(map(has_ended, processes)))


def test_no_process_is_left_behind(cli, verb):
    job = cli.start(verb, "sh", "-c", "echo up; read line")
    job.out.expect(rb"up")
    processes = children(job.pid)
    job.communicate(b"\n", PATIENCE_S)
    assert [process_state(pid) for pid in processes] == [None] * len(processes)


@pytest.mark.parametrize("prefix", [[], ["env", "timeout", "600"]], ids=["plain", "own-group"])
def test_terminal_keys_arrive(cli, verb, prefix):
    # timeout(1) leaves the foreground group, so only joules can get the keys to it.
    command = [*prefix, "sh", "-c", "echo up; exec sleep 600"]
    job, terminal = cli.in_terminal([cli.binary, verb, *command])
    terminal.expect(rb"up\r\n")
    terminal.type(b"\x03")
    assert job.wait(PATIENCE_S) == 130
    assert b"joules_energy" in terminal.rest()


def test_ctrl_c_arrives_exactly_once(cli, verb):
    job, terminal = cli.in_terminal([cli.binary, verb, *REPORTER])
    terminal.expect(READY)
    terminal.type(b"\x03")
    terminal.expect(rb"got SIGINT")
    terminal.type(b"\x1c")
    terminal.expect(rb"got SIGQUIT")
    assert signals_seen(job.pid, terminal) == ["SIGINT", "SIGQUIT"]
    terminal.type(b"\n")
    assert job.wait(PATIENCE_S) == 0


def test_hangup_reaches_the_child_of_a_session_leader(cli, verb):
    job, terminal = cli.in_terminal([cli.binary, verb, "sh", "-c", "echo up; exec sleep 600"])
    terminal.expect(rb"up\r\n")
    os.close(terminal.fd)
    terminal.fd = None
    assert job.wait(PATIENCE_S) == 129


def test_ctrl_z_and_fg(cli, verb):
    shell = cli.shell()
    shell.type(f"$J {verb} {shlex.join(REPORTER)}\n".encode())
    pids = [int(pid) for pid in shell.expect(READY).groups()]
    for _ in range(2):
        shell.type(b"\x1a")
        shell.expect(rb"(?s)Stopped.*prompt> ")
        assert [process_state(pid) for pid in pids] == ["T", "T"]
        shell.type(b"fg\n")
        wait_until(lambda: "T" not in map(process_state, pids))
        # Until joules has run again, the signal has its default action and stops it at once.
        signals_seen(pids[1], shell)
    shell.type(b"\n")
    shell.expect(rb"(?s)finished.*joules_energy.*prompt> ")
    shell.type(b"echo status=$?\n")
    assert shell.expect(rb"status=(\d+)")[1] == b"0"


def test_child_that_ignores_ctrl_z_keeps_the_terminal(cli, verb):
    shell = cli.shell()
    shell.type(f"$J {verb} sh -c 'trap \"\" TSTP; echo u$?p; read a; echo got $a'\n".encode())
    shell.expect(rb"u0p")
    shell.type(b"\x1atext\n")
    shell.expect(rb"(?s)got text.*joules_energy")
    assert b"Stopped" not in shell.seen


def test_child_stopped_from_outside_does_not_stop_joules(cli, verb):
    job = cli.start(verb, *REPORTER)
    child = int(job.out.expect(READY)[1])
    os.kill(child, signal.SIGSTOP)
    wait_until(lambda: process_state(child) == "T")
    os.kill(child, signal.SIGCONT)
    job.stdin.close()
    assert job.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("_round", range(25))  # The key races with the death that it causes.
def test_ctrl_c_ends_a_shell_loop(cli, verb, _round):
    shell = cli.shell()
    shell.type(f'for n in 1 2; do $J {verb} sh -c "echo round$n; exec cat"; done\n'.encode())
    shell.expect(rb"round1")
    shell.type(b"\x03")
    shell.expect(rb"(?s)joules_energy.*(prompt> |round2)")
    shell.type(b"echo status=$?\n")
    assert b"round2" not in shell.seen
    assert shell.expect(rb"status=(\d+)")[1] == b"130"
