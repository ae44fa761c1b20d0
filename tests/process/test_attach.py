"""run --pid and wrap --follow LOG --pid: a job that is already running."""

import os
import signal
from pathlib import Path

import pytest
from cli_harness import (
    PATIENCE_S,
    fields,
    log_until_measured,
    number,
    python,
    rows,
    wait_until,
    warnings,
)
from serve_harness import OUTSIDER, needs_root

NO_PID = 5_000_000  # Above what Linux allows.
# It prints its child's pid, and then the number of any signal that it gets.
JOB = """
import os, signal, sys
if not (child := os.fork()):
    sys.stdin.read()
    os._exit(0)
for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}:
    signal.signal(number, lambda number, _: print(number, flush=True))
print(child, flush=True)
sys.stdin.read()
sys.exit(3)
"""


@pytest.fixture
def sim(simulate):
    return simulate("datacenter:idle_w=100,datacenter:idle_w=200,datacenter:idle_w=400")


@pytest.fixture
def job(cli):
    job = cli.spawn([*python(JOB), "--hf-token", "opensesame"])
    job.child = int(job.out.expect(rb"\d+\n")[0])
    return job


def attach(cli, job, *options, command="run", until=rb"already running"):
    joules = cli.start(command, "--pid", str(job.pid), *options)
    joules.err.expect(until)
    return joules


def finish(joules, job, status=0):
    """Ends the job but leaves it a zombie, as a busy parent would."""
    job.stdin.close()
    assert joules.wait(PATIENCE_S) == status
    return joules.err.rest()


@pytest.mark.darwin_too
def test_it_measures_the_gpus_of_the_process_and_its_descendants(cli, sim, job, system):
    sim.add_process(0, job.pid, b"python")
    sim.add_process(1, os.getpid(), b"python")
    sim.add_process(2, job.child, b"python")
    cli.env["CUDA_VISIBLE_DEVICES"] = "1"
    joules = attach(cli, job, "-o", "r.jsonl", "-i", "0.1")
    wait_until(lambda: len(rows(cli.directory / "r.jsonl", "sample")) > 2)
    stderr = finish(joules, job)
    summary = fields(stderr)
    assert number(summary["avg_power"]) == pytest.approx(500, rel=0.02)
    assert {"gpu0", "gpu2"} <= set(summary) and not {"gpu1", "shared", "complete"} & set(summary)
    (warning,) = warnings(stderr)
    assert warning.endswith(b"on GPU 0,2, so its earlier energy and its exit status are unknown")
    start, *_, end = rows(cli.directory / "r.jsonl")
    assert end["exit_code"] is None and "earlier energy" in end["warnings"][0]
    assert system == "darwin" or start["cmd"] == [*python(JOB), "--hf-token", "***"]
    assert b"its earlier energy is left out" in cli.run("report", "--methods", "r.jsonl").stdout
    assert job.wait(PATIENCE_S) == 3


def test_another_job_on_its_gpu_is_marked(cli, sim, job):
    sim.add_process(1, job.child, b"python")
    sim.add_process(1, os.getpid(), b"python")
    joules = attach(cli, job, "-o", "r.jsonl", "-i", "0.1")
    wait_until(lambda: len(rows(cli.directory / "r.jsonl", "sample")) > 4)
    assert fields(finish(joules, job))["shared"] == "gpu1"


@pytest.mark.darwin_too
def test_signals_end_the_measurement_and_never_reach_the_job(cli, sim, job):
    joules = attach(cli, job, "--gpus", "1")
    for sent in (signal.SIGUSR1, signal.SIGWINCH, signal.SIGTERM):
        joules.send_signal(sent)
    assert joules.wait(PATIENCE_S) == 0 and "total" in fields(joules.err.rest())
    job.stdin.close()
    assert job.out.rest() == b"%d\n" % job.child and job.wait(PATIENCE_S) == 3


def test_it_waits_for_a_gpu_and_warns_of_a_later_one(cli, sim, job):
    joules = attach(cli, job, until=rb"uses no GPU yet")
    sim.add_process(1, job.child, b"python")
    joules.err.expect(rb"already running on GPU 1,")
    sim.add_process(2, job.pid, b"python")
    joules.err.expect(rb"begun to use GPU 2, which is not being measured")
    summary = fields(finish(joules, job))
    assert number(summary["avg_power"]) == pytest.approx(200, rel=0.02)
    assert summary["complete"] == "false"


def test_a_job_that_never_uses_a_gpu_gives_no_figure(cli, sim, job):
    interrupted = attach(cli, job, until=rb"uses no GPU yet")
    interrupted.terminate()
    assert interrupted.wait(PATIENCE_S) == 1
    stderr = finish(attach(cli, job, until=rb"uses no GPU yet"), job, status=1)
    assert stderr.endswith(b"nothing was measured\n")


def test_the_numbers_of_another_namespace_are_not_guessed_at(cli, sim, job):
    sim.add_process(1, NO_PID, b"")
    done = cli.run("run", "--pid", str(job.pid))
    assert done.returncode == 1 and b"host's numbers. Name the job's GPUs" in done.stderr
    sim.add_process(0, job.pid, b"python")
    attach(cli, job, until=rb"the wrong GPUs may be measured")
    joules = attach(cli, job, "--gpus", "1", "-o", "r.jsonl", "-i", "0.1")
    wait_until(lambda: len(rows(cli.directory / "r.jsonl", "sample")) > 2)
    assert "shared" not in fields(finish(joules, job))


def test_gpus_that_list_no_processes_are_all_measured_with_a_warning(cli, simulate, job):
    simulate("datacenter:telemetry=0*2")
    joules = attach(cli, job, until=rb"no processes for GPU 0,1, which is measured whether or not")
    assert {"gpu0", "gpu1"} <= set(fields(finish(joules, job)))


def test_with_no_sensor_nothing_is_estimated(cli, job):
    assert not {"total", "estimated"} & set(fields(finish(attach(cli, job), job)))


def test_wrap_takes_the_steps_from_the_log(cli, sim, job):
    sim.add_process(2, job.child, b"python")
    options = "--follow", "log", "-o", "r.jsonl"
    joules = attach(cli, job, *options, command="wrap", until=rb"waiting for log")
    last = log_until_measured(joules, cli.directory / "log", cli.directory / "r.jsonl")
    summary = fields(finish(joules, job))
    first = rows(cli.directory / "r.jsonl", "step")[0]
    assert summary["steps"] == str(last - first["step"] + first["step_gap"])
    assert number(summary["avg_power"]) == pytest.approx(400, rel=0.02)


# In a namespace of its own, the next pid can be chosen.
REUSE = """
sleep 60 & job=$!
"$0" run --gpus all --pid $job 2> said & joules=$!
until grep -q running said; do sleep 0.02; done
kill -STOP $joules; kill -KILL $job; wait $job
echo $((job - 1)) > /proc/sys/kernel/ns_last_pid
sleep 60 &
test $! = $job && kill -CONT $joules && wait $joules
"""


@needs_root
def test_a_reused_pid_is_not_the_job(cli, sim):
    alone = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"]
    if cli.spawn([*alone, "echo 9 > /proc/sys/kernel/ns_last_pid"]).wait(PATIENCE_S) != 0:
        pytest.skip("needs a pid namespace")
    assert cli.spawn([*alone, REUSE, cli.binary]).wait(PATIENCE_S) == 0
    assert "total" in fields((cli.directory / "said").read_bytes())


@needs_root
def test_of_another_users_command_only_the_program_is_recorded(cli):
    job = cli.spawn(["/bin/sh", "-c", "cat; :", "private"], **OUTSIDER, cwd="/")
    finish(attach(cli, job, "-o", "r.jsonl"), job)
    assert rows(cli.directory / "r.jsonl")[0]["cmd"] == ["sh"]


def test_a_process_lasts_as_long_as_any_thread_and_a_thread_is_refused(cli):
    code = "import ctypes, sys, threading\nthreading.Thread(target=sys.stdin.read).start()\n"
    job = cli.spawn(python(code + "ctypes.CDLL(None).pthread_exit(0)"))
    wait_until(lambda: ") Z " in Path(f"/proc/{job.pid}/stat").read_text())
    (thread,) = {task.name for task in Path(f"/proc/{job.pid}/task").iterdir()} - {str(job.pid)}
    assert f"give its process, {job.pid}".encode() in cli.run("run", "--pid", thread).stderr
    finish(attach(cli, job), job)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (f"run --pid {NO_PID}", 1, b"there is no process 5000000"),
        (f"run --pid {2**32 + NO_PID}", 1, b"there is no process 4299967296"),
        ("run --pid 0", 2, b"--pid"),
        (f"run --pid {NO_PID} true", 2, b"give no command"),
        (f"run --pid {NO_PID} --units-per-run 5", 2, b"too low a figure"),
        (f"wrap --pid {NO_PID}", 2, b"add --follow"),
    ],
)
def test_refusals(cli, arguments, status, said):
    done = cli.run(*arguments.split())
    assert done.returncode == status and said in done.stderr
