"""wrap --follow: steps from a growing log."""

import os
import signal
import time

import cli_harness
import pytest
from cli_harness import PATIENCE_S, SUFFIX, fields, process_state, rows, wait_until, workload
from report_harness import table


def append(path, text):
    with open(path, "a") as log:
        log.write(text)


class Attached:
    """joules attached to a log, with no command."""

    def __init__(self, cli, log, **settings):
        self.log, self.record = log, log.parent / "r.jsonl"
        self.job = cli.start("wrap", "--follow", log, "-o", self.record, **settings)
        self.job.err.expect(rb"Ctrl-C")

    def get_going(self):
        self.step = cli_harness.log_until_measured(self.job, self.log, self.record)

    def next_step(self, write=append):
        self.step += 1
        write(self.log, f"step {self.step} loss 1.5\n")
        self.job.err.expect(rb"step %d" % self.step + SUFFIX.pattern)

    def finish(self):
        self.job.send_signal(signal.SIGINT)
        assert self.job.wait(PATIENCE_S) == 0
        steps = rows(self.record, "step")
        assert fields(self.job.err.rest())["steps"] == str(sum(row["step_gap"] for row in steps))
        return [(row["step"], row["step_gap"]) for row in steps]


@pytest.fixture
def log(tmp_path, simulate, cli):
    simulate("datacenter:idle_w=400")
    return tmp_path / "train.log"


def test_with_a_command_nothing_is_intercepted(cli, simulate, tmp_path):
    sim = simulate("ideal")
    cli.env["STEP_ENDS"] = "ends"
    script = 'readlink /proc/$$/fd/1; "$@" > late.log; exit 5'
    command = ["sh", "-c", script, "sh", *workload("plain_loop.py", 6)]
    job = cli.start("wrap", "--follow", "late.log", "-o", "r.jsonl", *command)
    assert job.out.rest().decode() == os.readlink(f"/proc/self/fd/{job.stdout.fileno()}") + "\n"
    assert job.wait(PATIENCE_S) == 5
    steps = rows(tmp_path / "r.jsonl", "step")
    assert [row["step"] for row in steps] == [2, 3, 4, 5, 6]
    cli_harness.check_steps(sim, tmp_path / "r.jsonl", tmp_path / "ends")
    assert len(SUFFIX.findall(job.err.rest())) == 5
    assert b"energy" not in (tmp_path / "late.log").read_bytes()


def test_the_bound_allows_for_a_line_that_was_read_late(cli, log):
    def write_unseen(path, text):
        attached.job.send_signal(signal.SIGSTOP)
        wait_until(lambda: process_state(attached.job.pid) == "T")
        append(path, text)
        time.sleep(0.5)
        attached.job.send_signal(signal.SIGCONT)

    attached = Attached(cli, log)
    attached.get_going()
    attached.next_step(write_unseen)
    for _ in range(6):
        attached.next_step()
    attached.finish()
    errors_j = [row["error_j"] for row in rows(attached.record, "step")[-7:]]
    late_j = 0.5 * 400
    assert min(errors_j[:2]) >= late_j > 4 * min(errors_j[2:])
    again = table(cli, "steps", "--reanalyse", attached.record)[-7:]
    assert [float(row["error_j"]) for row in again] == pytest.approx(errors_j, abs=0.01)


def test_history_is_skipped(cli, log):
    log.write_text("".join(f"step {n} loss 1.5\n" for n in range(1, 1000)) + "step 1")
    attached = Attached(cli, log)
    append(log, "000 loss 1.5\n")
    attached.get_going()
    assert all(step - gap > 1000 for step, gap in attached.finish())


def test_log_may_appear_late_be_truncated_and_be_rotated(cli, log):
    def truncate(path, text):
        path.write_text(text)

    def overwrite_with_more(path, text):
        with open(path, "r+") as file:
            file.write(text + "padding\n" * 100)

    def rotate(path, text):
        path.rename(path.with_suffix(".1"))
        append(path, text)

    def finish_rotated_file(path, text):
        path.rename(path.with_suffix(".2"))
        append(path.with_suffix(".2"), text)

    attached = Attached(cli, log)
    attached.get_going()
    first = attached.step + 1
    for write in (truncate, overwrite_with_more, rotate, finish_rotated_file, append):
        attached.next_step(write)
    assert attached.finish()[-5:] == [(first + n, 1) for n in range(5)]


@pytest.mark.darwin_too
def test_ignored_hangup_does_not_end_it(cli, log):
    attached = Attached(cli, log, setup=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    attached.job.send_signal(signal.SIGHUP)
    attached.get_going()
    assert attached.finish()


@pytest.mark.darwin_too
def test_ctrl_z_with_no_command(cli, log):
    shell = cli.shell()
    shell.type(b"sh -c 'echo pid=$$; exec $J wrap --follow train.log'\n")
    pid = int(shell.expect(rb"(?s)pid=(\d+).*Ctrl-C")[1])
    shell.type(b"\x1a")
    shell.expect(rb"(?s)Stopped.*prompt> ")
    shell.type(b"fg\n")
    wait_until(lambda: process_state(pid) != "T")
    shell.type(b"\x03")
    assert shell.expect(rb"joules_energy total")


def test_following_our_own_stderr_adds_no_step_lines(cli, log):
    script = "for n in 1 2 3 4 5; do echo step $n loss 1.5; sleep 0.1; done"
    with log.open("ab") as file:
        cli.run("wrap", "--follow", log, "sh", "-c", script, stdout=file, stderr=file)
    assert not SUFFIX.search(log.read_bytes())
    assert "energy_per_step" in fields(log.read_bytes())


def test_log_that_never_appears(cli):
    result = cli.run("wrap", "--follow", "missing.log", "true")
    assert result.returncode == 0
    assert b"missing.log never appeared" in result.stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--follow", "."], 1, b"not a regular file"),
        (["--follow", "/dev/null/log"], 1, b"Not a directory"),
        (["--follow="], 2, b"needs a file name"),
        (["--follow", "log", "--pty"], 2, b"choose one"),
    ],
)
def test_refusals(cli, tmp_path, options, status, message):
    result = cli.run("wrap", *options, "touch", "started")
    assert result.returncode == status
    assert message in result.stderr
    assert not (tmp_path / "started").exists()
