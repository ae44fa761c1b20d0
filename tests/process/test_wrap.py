"""Steps and their figures, and the bytes around them."""

import os
import random
import re
import signal
import subprocess
import time

import cli_harness
import pytest
from cli_harness import (
    PATIENCE_S,
    SUFFIX,
    fields,
    number,
    peak_memory_kib,
    python,
    rows,
    wait_until,
    warnings,
    workload,
)
from rapl import Powercap

STEADY = "datacenter:idle_w=400"
BURST_ADVICE = b"arrive in bursts"


def echo(job, text, until):
    """Has a wrapped `cat` print `text`, late enough not to join the previous burst."""
    time.sleep(0.06)
    job.stdin.write(text)
    return job.out.expect(until)


def start_echo(cli, *options, **settings):
    job = cli.start("wrap", "-o", "r.jsonl", *options, "cat", **settings)
    echo(job, b"ready\n", rb"ready\n")
    return job


def finish(job):
    job.stdin.close()
    assert job.wait(PATIENCE_S) == 0
    return job.out.rest(), job.err and job.err.rest()


def steps_and_gaps(tmp_path):
    return [(row["step"], row["step_gap"]) for row in rows(tmp_path / "r.jsonl", "step")]


def test_the_lines_the_record_and_the_summary_agree(cli, simulate, tmp_path):
    simulate("ideal")
    cli.env["STEP_ENDS"] = "ends"
    result = cli.run("wrap", "-o", "r.jsonl", *workload("plain_loop.py", 7))
    first, *lines = result.stdout.splitlines()
    assert first == b"step:1/7 train_loss:1.0000 train_time:350ms"
    steps = rows(tmp_path / "r.jsonl", "step")
    assert steps_and_gaps(tmp_path) == [(step, 1) for step in range(2, 8)]

    for line, row in zip(lines, steps):
        text = f"step:{row['step']}/7 train_loss:{1 / row['step']:.4f} train_time:350ms"
        energy_j, average_w, peak_w = SUFFIX.fullmatch(line.removeprefix(text.encode())).groups()
        assert float(energy_j) == pytest.approx(row["energy_per_step_j"], abs=0.0501)
        assert float(average_w) == pytest.approx(row["avg_power_w"], abs=0.551)
        assert float(peak_w) == pytest.approx(row["peak_power_w"], abs=0.551)
        assert row["error_j"] > 0
        loss = round(1 / row["step"], 4)
        assert row["train_metrics"] == {"train_loss": loss, "train_time_ms": 350}
    assert list(steps[0])[4:13] == [
        *("step", "step_gap", "energy_j", "energy_per_step_j", "duration_s", "avg_power_w"),
        *("peak_power_w", "gpus", "train_metrics"),
    ]

    summary = fields(result.stderr)
    in_steps_j = sum(row["energy_j"] for row in steps)
    assert len(result.stderr.splitlines()) == 1
    assert summary["steps"] == "6"
    assert number(summary["energy_per_step"]) == pytest.approx(in_steps_j / 6, abs=0.06)
    outside_j = number(summary["total"]) - in_steps_j
    assert number(summary["outside_steps"]) == pytest.approx(outside_j, abs=1.01)


def test_skipped_steps_share_their_interval(cli, simulate, tmp_path):
    simulate(STEADY)
    job = start_echo(cli)
    echo(job, b"step 10 loss 3.0\n", rb"3.0\n")
    shown = echo(job, b"step 20 loss 2.0\r\n", rb"2.0" + SUFFIX.pattern + rb"\r\n")
    _, stderr = finish(job)
    (row,) = rows(tmp_path / "r.jsonl", "step")
    assert (row["step"], row["step_gap"]) == (20, 10)
    assert float(shown[1]) == pytest.approx(400 * row["duration_s"] / 10, rel=0.03)
    assert fields(stderr)["steps"] == "10"


def test_figure_goes_to_the_stream_of_its_line(cli, simulate):
    simulate(STEADY)
    job = cli.start("wrap", "sh", "-c", "echo ready; cat >&2")
    job.out.expect(rb"ready")
    job.out, stdout = job.err, job.out
    echo(job, b"step 1 loss 3.0\n", rb"3.0\n")
    echo(job, b"step 2 loss 2.0\n", rb"2.0" + SUFFIX.pattern + rb"\n")
    finish(job)
    assert stdout.rest() == b"ready\n"


def test_partial_lines_appear_at_once_and_split_markers_count(cli, simulate, tmp_path):
    simulate(STEADY)
    job = start_echo(cli)
    echo(job, b"step 11 loss 3.0\nContinue? ", rb"Continue\? ")
    echo(job, b"\nst", rb"\nst")
    echo(job, b"ep 1", rb"ep 1")
    echo(job, b"2 loss 2.0", rb"2.0")
    echo(job, b"\nstep 13 loss 1.0\r", rb"1.0\r")
    echo(job, b"\nend", rb"end")
    stdout, _ = finish(job)
    expected = b"Continue? \nstep 12 loss 2.0<figure>\nstep 13 loss 1.0\r\nend"
    assert SUFFIX.sub(b"<figure>", stdout).endswith(expected)
    assert steps_and_gaps(tmp_path) == [(12, 1), (13, 1)]


def test_bars_are_measured_and_left_intact(cli, simulate, tmp_path):
    simulate(STEADY)
    job = start_echo(cli)
    bars = [
        f"\rTraining: {n * 20:3}%|\x1b[32m{'█' * n:5}\x1b[0m| {n}/5 [00:0{n}<00:0{5 - n}, "
        f"1.00it/s, loss=2.{n}]".encode()
        for n in range(6)
    ]
    for bar in bars:
        echo(job, bar, re.escape(bar))
    stdout, stderr = finish(job)
    assert stdout == b"ready\n" + b"".join(bars)
    assert steps_and_gaps(tmp_path) == [(2, 1), (3, 1), (4, 1), (5, 1)]
    assert "energy_per_step" in fields(stderr)


@pytest.mark.parametrize(("boards", "options"), [(STEADY, ["--quiet"]), ("", [])])
def test_nothing_is_appended_when_quiet_or_unmeasured(cli, simulate, tmp_path, boards, options):
    simulate(boards)
    job = start_echo(cli, *options)
    lines = [b"step %d loss 1.5\n" % step for step in (1, 2, 3)]
    for line in lines:
        echo(job, line, line)
    stdout, stderr = finish(job)
    assert stdout == b"ready\n" + b"".join(lines)
    assert steps_and_gaps(tmp_path) == [(2, 1), (3, 1)]
    if boards:
        assert stderr == b""
    else:
        assert list(fields(stderr))[-2:] == ["samples", "steps"]


@pytest.mark.darwin_too
def test_line_goes_bare_when_the_sensor_hangs(cli, simulate):
    sim = simulate(STEADY)
    job = start_echo(cli)
    echo(job, b"step 1 loss 3.0\n", rb"3.0\n")
    sim.fault(0, "hang")
    assert echo(job, b"step 2 loss 2.0\n", rb"step 2.*\n")[0] == b"step 2 loss 2.0\n"


def test_child_does_not_wait_for_a_held_line(cli, simulate):
    sim = simulate(STEADY)
    job = start_echo(cli)
    echo(job, b"step 1 loss 3.0\n", rb"3.0\n")
    sim.fault(0, "hang")
    flood = b"step 2 loss 2.0\n" + b"filler\n" * 1_000_000
    stdout, _ = job.communicate(flood, PATIENCE_S)
    assert stdout == flood


def test_burst_is_one_interval_with_advice_once(cli, simulate, tmp_path):
    simulate(STEADY)
    job = start_echo(cli, stderr=subprocess.STDOUT)
    for first in (1, 11, 21):
        burst = b"".join(b"step %d loss 1.5\n" % step for step in range(first, first + 10))
        echo(job, burst, rb"step %d loss.*\n" % (first + 9))
    output, _ = finish(job)
    assert steps_and_gaps(tmp_path) == [(20, 10), (30, 10)]
    assert re.findall(rb"step (\d+) loss 1.5 energy", output) == [b"20", b"30"]
    (advice,) = (line for line in output.splitlines() if BURST_ADVICE in line)
    assert advice.startswith(b"joules: ")
    assert b"--pty" in advice


def test_costly_steps_are_named(cli, simulate):
    sim = simulate("datacenter:idle_w=20")
    job = start_echo(cli)
    for step in range(1, 9):
        if step == 6:
            sim.set_power(690)
            time.sleep(0.3)
            sim.set_idle()
        echo(job, b"step %d loss 1.5\n" % step, rb"step.*\n")
    _, stderr = finish(job)
    assert re.search(rb"joules: costliest steps.*: 6 \(\d+\.\dJ, \d+\.\dx\)", stderr)


def test_no_steps_points_to_the_steps_command(cli, simulate):
    simulate()
    result = cli.run("wrap", "echo", "nothing here")
    assert b"no steps were found. 'joules steps" in result.stderr
    assert "steps" not in fields(result.stderr)


def test_step_pattern_overrides_detection(cli, simulate, tmp_path):
    simulate()
    job = start_echo(cli, "--step-pattern", r"round (\d+)")
    for n in (1, 2, 3):
        echo(job, b"step %d loss 1.0 round %d\n" % (n, 5 * n), rb"round.*\n")
    finish(job)
    assert steps_and_gaps(tmp_path) == [(10, 5), (15, 5)]


def test_invalid_pattern_is_refused_before_the_child(cli, tmp_path):
    result = cli.run("wrap", "--step-pattern", "step (", "touch", "started")
    assert result.returncode == 2
    assert result.stderr.startswith(b"joules: --step-pattern: ")
    assert not (tmp_path / "started").exists()


def test_python_is_unbuffered_under_wrap_only(cli):
    cli.env.pop("PYTHONUNBUFFERED", None)
    assert cli.run("wrap", "-p", "printenv", "PYTHONUNBUFFERED").stdout == b"1\n"
    assert cli.run("run", "printenv", "PYTHONUNBUFFERED").stdout == b""


@pytest.mark.parametrize("options", [[], ["--pty"]])
@pytest.mark.darwin_too
def test_binary_output_passes_unchanged(cli, simulate, tmp_path, options):
    simulate()
    out, err = (random.Random(seed).randbytes(3_000_000) for seed in (1, 2))
    (tmp_path / "out").write_bytes(out)
    (tmp_path / "err").write_bytes(err)
    result = cli.run("wrap", *options, "sh", "-c", "cat out & cat err >&2; wait")
    assert result.stdout == out
    assert result.stderr.startswith(err + b"\njoules: ")


@pytest.mark.darwin_too
def test_order_is_exact_when_both_streams_share_a_place(cli, simulate):
    simulate(STEADY)
    script = "for n in $(seq 40); do echo step $n loss 1.5; echo note >&2; sleep 0.01; done"
    output = cli.run("wrap", "sh", "-c", script, stderr=subprocess.STDOUT).stdout
    assert SUFFIX.search(output)
    expected = b"".join(b"step %d loss 1.5\nnote\n" % n for n in range(1, 41))
    assert re.sub(rb"(?m)^joules.*\n", b"", SUFFIX.sub(b"", output)) == expected


@pytest.mark.parametrize(
    "flood",
    ["head -c 100000000 /dev/zero | tr '\\0' x", "seq -f 'step %.0f loss 1.5' 1000000"],
    ids=["one-line", "markers"],
)
def test_memory_does_not_grow_with_the_output(cli, simulate, flood):
    simulate()
    script = f"echo before >&2; read a; {flood}; echo after >&2; read a"
    job = cli.start("wrap", "sh", "-c", script, stdout=subprocess.DEVNULL)
    job.err.expect(rb"before")
    before_kib = peak_memory_kib(job.pid)
    job.stdin.write(b"\n")
    job.err.expect(rb"after")
    assert peak_memory_kib(job.pid) - before_kib < cli_harness.growth_limit_kib(cli.binary)


@pytest.mark.parametrize("options", [[], ["--pty"]])
@pytest.mark.darwin_too
def test_closed_stdout_reaches_the_child(cli, options):
    job = cli.start("wrap", *options, "sh", "-c", "while :; do echo y; done")
    job.out.expect(rb"y\n")
    job.stdout.close()
    assert job.wait(PATIENCE_S) == 141
    assert "duration" in fields(job.err.rest())


def test_full_disk_behind_stdout_does_not_end_the_job(cli):
    with open("/dev/full", "wb") as full:
        result = cli.run("wrap", "sh", "-c", "seq 300000 && exit 6", stdout=full)
    assert result.returncode == 6
    assert [b"No space left" in line for line in warnings(result.stderr)] == [True]


@pytest.mark.parametrize(
    ("stream", "script", "status"),
    [
        ("stdout", "echo result", 1),
        ("stdout", "true", 0),
        ("stderr", "echo result >&2", 1),
        ("stderr", "echo result", 0),
    ],
)
def test_lost_output_fails_as_the_bare_command_does(cli, stream, script, status):
    with open("/dev/full", "wb") as full:
        assert cli.spawn(["sh", "-c", script], **{stream: full}).wait(PATIENCE_S) == status
        assert cli.run("wrap", "sh", "-c", script, **{stream: full}).returncode == status


BLOCKED_WRITER = """
import os, select
os.set_blocking(1, False)
count = 0
while select.select([], [1], [], 0.5)[1]:
    count += os.write(1, b"x" * 4096)
os.write(2, b"blocked after %d\\n" % count)
os.read(0, 1)
"""


@pytest.mark.darwin_too
def test_slow_reader_holds_back_only_its_own_stream_and_loses_nothing(cli, tmp_path):
    job = cli.start("wrap", "-o", "r.jsonl", *python(BLOCKED_WRITER))
    count = int(job.err.expect(rb"blocked after (\d+)\n")[1])
    assert count < 4 << 20
    job.stdin.close()
    wait_until(lambda: rows(tmp_path / "r.jsonl", "session_end"))
    assert job.out.rest() == b"x" * count
    assert job.wait(PATIENCE_S) == 0


BLOCKED_STEPS = """
import itertools, os, select, time
os.set_blocking(1, False)
for step in itertools.count(1):
    if not select.select([], [1], [], 0.5)[1]:
        break
    os.write(1, f"step {step} loss 1.5\\n".encode().ljust(4096, b"\\n"))
    time.sleep(0.06 * (step < 10))
os.write(2, b"blocked\\n")
os.set_blocking(1, True)
os.write(1, b"\\nend\\n")
os.read(0, 1)
"""


@pytest.mark.parametrize("options", [[], ["--pty"]])
def test_the_bound_allows_for_a_line_behind_a_slow_reader(cli, simulate, tmp_path, options):
    simulate(STEADY)
    job = cli.start("wrap", *options, "-o", "r.jsonl", *python(BLOCKED_STEPS))
    job.err.expect(rb"blocked\n")
    job.out.expect(rb"end\n")
    finish(job)
    errors_j = [row["error_j"] for row in rows(tmp_path / "r.jsonl", "step")]
    assert max(errors_j) >= 0.5 * 400 and min(errors_j) < 0.03 * 400


def test_the_bound_allows_for_a_line_that_came_while_joules_was_stopped(cli, simulate, tmp_path):
    simulate(STEADY)
    job = start_echo(cli)
    echo(job, b"step 1 loss 1.5\n", rb"step.*\n")
    time.sleep(0.4)  # It is asleep by then.
    job.send_signal(signal.SIGSTOP)
    wait_until(lambda: cli_harness.process_state(job.pid) == "T")
    job.stdin.write(b"step 2 loss 1.5\n")
    time.sleep(0.5)
    job.send_signal(signal.SIGCONT)
    job.out.expect(rb"step 2.*\n")
    finish(job)
    (step,) = rows(tmp_path / "r.jsonl", "step")
    assert step["end_delay_s"] >= 0.5 and step["error_j"] >= 0.99 * 400 * step["end_delay_s"]
    (end,) = rows(tmp_path / "r.jsonl", "session_end")
    assert end["after_steps"]["error_j"] >= 0.99 * 400 * step["end_delay_s"]
    assert end["before_steps"]["error_j"] >= 0.99 * 400 * step["start_delay_s"]


@pytest.mark.darwin_too
def test_term_ends_a_job_whose_reader_has_stalled(cli):
    job = cli.start("wrap", *python(BLOCKED_WRITER))
    job.err.expect(rb"blocked")
    job.terminate()
    assert job.wait(PATIENCE_S) == 143
    assert "duration" in fields(job.err.rest())


def test_non_blocking_stdout_loses_nothing(cli):
    result = cli.run("wrap", "seq", "200000", setup=lambda: os.set_blocking(1, False))
    assert result.stdout.split() == [b"%d" % n for n in range(1, 200001)]


STRAGGLER = "mkfifo go; (read a < go; echo late; touch survived) & echo $!; exit 3"


@pytest.mark.darwin_too
def test_straggler_still_writes_to_a_pipe_which_ends_with_it(cli, tmp_path):
    job = cli.start("wrap", "sh", "-c", STRAGGLER)
    assert job.wait(PATIENCE_S) == 3
    (tmp_path / "go").write_text("\n")
    assert re.fullmatch(rb"\d+\nlate\n", job.out.rest())
    assert not warnings(job.err.rest())
    assert (tmp_path / "survived").exists()


@pytest.mark.darwin_too
def test_straggler_holds_only_the_streams_that_it_kept(cli):
    job = cli.start("wrap", "sh", "-c", "mkfifo go; (read a < go) >/dev/null & echo early")
    assert (job.out.rest(), job.wait(PATIENCE_S)) == (b"early\n", 0)


@pytest.mark.darwin_too
def test_straggler_still_writes_to_a_file(cli, tmp_path):
    log = tmp_path / "log"
    with log.open("wb") as file:
        assert (
            cli.run("wrap", "-q", "sh", "-c", STRAGGLER, stdout=file, stderr=file).returncode == 3
        )
    (tmp_path / "go").write_text("\n")
    wait_until(lambda: log.read_bytes().endswith(b"late\n"))
    assert re.fullmatch(rb"\d+\nlate\n", log.read_bytes())


@pytest.mark.darwin_too
def test_straggler_that_never_stops_writing(cli):
    job = cli.start("wrap", "sh", "-c", "yes & exit 3", stdout=subprocess.DEVNULL)
    assert job.wait(PATIENCE_S) == 3


def test_cpu_steps_get_figures_too(cli, sysfs):
    tree = Powercap(sysfs)
    tree.add("intel-rapl:0", "package-0", power_w=50)
    cli.env.update(tree.live())
    job = start_echo(cli)
    echo(job, b"step 1 loss 3.0\n", rb"3.0\n")
    time.sleep(1)
    power_w = int(echo(job, b"step 2 loss 2.0\n", rb"2.0" + SUFFIX.pattern)[2])
    assert power_w == pytest.approx(50, rel=0.2)


def test_the_mean_leaves_out_steps_that_were_not_measured(cli, simulate, tmp_path):
    sim = simulate(STEADY)
    job = start_echo(cli)
    for step in (1, 2):
        echo(job, b"step %d loss 1.0\n" % step, rb"step %d .*\n" % step)
    (measured,) = wait_until(lambda: rows(tmp_path / "r.jsonl", "step"))
    sim.fault(0, "lost")
    for step in (3, 4):
        echo(job, b"step %d loss 1.0\n" % step, rb"step %d .*\n" % step)
    summary = fields(job.communicate(timeout=PATIENCE_S)[1])
    assert summary["steps"] == "3"
    assert number(summary["energy_per_step"]) == pytest.approx(measured["energy_j"], abs=0.06)
