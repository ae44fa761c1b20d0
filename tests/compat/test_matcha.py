"""`matcha run`, `wrap` and `monitor`, on the simulated driver."""

import json
import re
import signal
import sys
import time
import urllib.request

import nvsim
import pytest
from amdgpu import Card
from cli_harness import PATIENCE_S, SUFFIX, logging, make_zone, python, rows, wait_until
from compat_harness import MATCHA_SUMMARY, interrupt_after
from live_sysfs import Draw, Machine


def summary(stdout):
    """Joules, watt-hours, seconds, mean and peak watts, and samples, from the last line."""
    return [*map(float, MATCHA_SUMMARY.fullmatch(stdout.splitlines(keepends=True)[-1]).groups())]


def steps_of(matcha, *lines, **pace):
    done = matcha.run("wrap", "--output", "steps.jsonl", *logging(*lines, **pace))
    assert done.returncode == 0, done.stderr
    return rows(matcha.directory / "steps.jsonl", "step")


def test_run_leaves_the_streams_alone_and_ends_stdout_with_the_summary(matcha):
    script = "cat; echo err >&2; echo ${PYTHONUNBUFFERED:-unset}; exit 7"
    matcha.env.pop("PYTHONUNBUFFERED", None)
    done = matcha.run("run", "sh", "-c", script, input=b"step 1\nstep 2\n")
    assert (done.returncode, done.stderr) == (7, b"err\n")
    assert done.stdout.startswith(b"step 1\nstep 2\nunset\nmatcha_energy total:")
    assert summary(done.stdout)[5] >= 1


def test_the_total_is_every_gpu_and_no_cpu(matcha, sim, sysfs):
    counter = make_zone(sysfs, "intel-rapl:0", "package-0")
    script = f"echo 110000000 > {counter}; {sys.executable} -S {nvsim.__file__} 300:1"
    start_ns = time.monotonic_ns()
    done = matcha.run("run", "--output", "run.jsonl", "sh", "-c", script)
    end_ns = time.monotonic_ns()
    energy_j, energy_wh, duration_s, mean_w, peak_w, _ = summary(done.stdout)
    end = rows(matcha.directory / "run.jsonl")[-1]
    idle_s = (end_ns - start_ns) / 1e9 - end["duration_s"]
    true_j = sim.true_energy_j(start_ns, end_ns) - 170 * idle_s
    assert energy_j == pytest.approx(true_j, rel=0.05)
    assert end["total_energy_j"] == pytest.approx(sum(g["energy_j"] for g in end["gpus"]), abs=0.01)
    assert energy_wh == pytest.approx(energy_j / 3600, abs=0.006)
    assert mean_w == pytest.approx(energy_j / end["duration_s"], abs=2)
    assert duration_s == pytest.approx(end["duration_s"], abs=0.06)
    assert peak_w == 600


def test_a_board_without_a_counter_is_polled(matcha, simulate):
    simulate("pascal", noise_w=0)
    done = matcha.run("run", "--output", "run.jsonl", "sleep", "0.3")
    assert summary(done.stdout)[3] == 70
    assert rows(matcha.directory / "run.jsonl")[-1]["energy_source"] == "polled"


@pytest.mark.parametrize(
    ("flags", "watts"),
    [("", 170), ("--gpu 1", 100), ("--gpus=0", 70), ("--gpus 1,0", 170), ("--gpus all", 170)],
)
def test_gpus_have_their_physical_numbers(matcha, flags, watts):
    matcha.env["CUDA_VISIBLE_DEVICES"] = "1"
    done = matcha.run("run", *flags.split(), "sh", "-c", "echo $CUDA_VISIBLE_DEVICES; sleep 0.1")
    assert done.stdout.startswith(b"1\n")
    assert summary(done.stdout)[3] == watts


def test_every_rank_prints_its_summary(matcha):
    matcha.env.update(RANK="1", WORLD_SIZE="2", LOCAL_RANK="1")
    assert summary(matcha.run("run", "sleep", "0.1").stdout)[3] == 170


@pytest.mark.parametrize("command", ["run", "wrap"])
@pytest.mark.parametrize("dashes", [[], ["--"]])
def test_words_after_the_command_are_its_own(matcha, command, dashes):
    done = matcha.run(command, "--int=50", *dashes, "echo", "--gpus", "-p", "--", "$HOME")
    assert done.stdout.startswith(b"--gpus -p -- $HOME\nmatcha_energy ")


def test_the_summary_names_the_gpus_on_request(matcha):
    expected = b"matcha_energy gpus:2x NVIDIA H100 80GB HBM3 total:"
    assert matcha.run("run", "--summary-gpus", "true").stdout.startswith(expected)
    matcha.env["MATCHA_SUMMARY_GPUS"] = "1"
    assert matcha.run("wrap", "true").stdout.startswith(expected)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("run", 2, b"usage: matcha run"),
        ("wrap --nonsense true", 2, b"usage: matcha wrap"),
        ("run -p true", 2, b"usage: matcha run"),
        ("train.py", 2, b"usage: matcha"),
        ("run --interval 1.5 true", 2, b"matcha: --interval"),
        ("monitor --window 0", 2, b"matcha: --window"),
        ("run --label x touch ran", 1, b"matcha: --label"),
        ("run --label =x touch ran", 1, b"matcha: --label"),
        ("wrap --json touch ran", 1, b"matcha: wrap --json needs --output"),
        ("run --otlp URL touch ran", 1, b"matcha: --otlp needs a URL"),
        ("run --gpu 2 touch ran", 1, b"no GPU '2'"),
        ("run --output . touch ran", 1, b"cannot write"),
        ("run no-such-command", 127, b"matcha: no-such-command: command not found\n"),
        ("wrap /dev/null", 126, b"matcha: /dev/null"),
    ],
)
def test_refusals(matcha, arguments, status, said):
    done = matcha.run(*arguments.split())
    assert (done.returncode, done.stdout) == (status, b"")
    assert said in done.stderr
    assert not (matcha.directory / "ran").exists()


def test_help_and_version(matcha):
    done = matcha.run()
    assert (done.returncode, done.stderr) == (1, b"")
    assert done.stdout.startswith(b"usage: matcha ")
    assert re.fullmatch(rb"matcha 0\.3\.1\+joules\.\S+\n", matcha.run("--version").stdout)
    assert b"--window" in matcha.run("monitor", "-h").stdout


@pytest.mark.parametrize("command", ["run touch ran", "wrap touch ran", "monitor"])
def test_without_a_gpu_nothing_starts(matcha, simulate, sysfs, command):
    simulate("")
    make_zone(sysfs, "intel-rapl:0", "package-0")
    done = matcha.run(*command.split())
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.startswith(b"matcha: ")
    assert not (matcha.directory / "ran").exists()


@pytest.mark.parametrize(("backend", "status"), [("NVML", 0), ("rocm", 1), ("cuda", 1)])
def test_a_forced_back_end_has_no_fallback(matcha, backend, status):
    matcha.env["MATCHA_BACKEND"] = backend
    done = matcha.run("run", "true")
    assert done.returncode == status
    assert (b"MATCHA_BACKEND" in done.stderr) == bool(status)


@pytest.mark.parametrize(("backend", "used", "watts"), [("", "nvml", 170), ("rocm", "rocm", 250)])
def test_only_one_makers_gpus_are_measured(matcha, sysfs, backend, used, watts):
    matcha.env["MATCHA_BACKEND"] = backend
    machine = Machine(sysfs)
    matcha.env.update(machine.env)
    Card(machine, "mi300x", 5, Draw(250, 250))
    matcha.run("run", "--output", "run.jsonl", "sleep", "0.5")
    start, end = rows(matcha.directory / "run.jsonl")
    assert (start["backend"], start["gpus"][0]["idx"]) == (used, 0)
    assert end["avg_power_w"] == pytest.approx(watts, rel=0.05)


@pytest.mark.parametrize("command", ["run", "wrap"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_child_and_the_summary_follows(matcha, command, number):
    process = matcha.start(command, "sh", "-c", "echo ready; exec sleep 60")
    process.out.expect(b"ready")
    process.send_signal(number)
    assert summary(process.out.rest())
    assert process.wait(PATIENCE_S) == 128 + number


@pytest.mark.parametrize("flags", [[], ["-p"], ["--output", "run.jsonl"]])
def test_wrap_gives_each_interval_to_the_marker_that_ends_it(matcha, flags):
    script = (
        "echo $PYTHONUNBUFFERED; echo 'step 10'; sleep 0.3; echo err >&2; echo 'step 13 a' >&2;"
        r"printf 'bar\r\377 end'; exit 3"
    )
    done = matcha.run("wrap", *flags, "sh", "-c", script)
    assert (done.returncode, done.stderr) == (3, b"")
    text = MATCHA_SUMMARY.sub(b"SUMMARY", SUFFIX.sub(b" SUFFIX", done.stdout))
    assert text == b"1\nstep 10\nerr\nstep 13 a SUFFIX\nbar\r\xff end\nSUMMARY"
    step_j, mean_w, peak_w = map(float, SUFFIX.search(done.stdout).groups())
    assert (mean_w, peak_w) == (170, 170)
    assert step_j <= summary(done.stdout)[0] / 3 + 0.5


def test_a_marker_line_is_not_kept_waiting_by_a_frozen_sensor(matcha, sim):
    process = matcha.start("wrap", "sh", "-c", "sleep 0.3; echo step 1; read _; echo step 2; cat")
    process.out.expect(b"step 1\n")
    sim.fault(None, "frozen")
    process.stdin.write(b"\n")
    process.out.expect(b"step 2.*\n")
    assert process.poll() is None


def test_marker_forms(matcha):
    markers = [
        "step 1",
        "Training STEP \t2",
        "step:3/20000",
        "global_step:  4",
        "iter 5",
        "Iteration 6",
        "[7/1000]",
        "  8/500 train_loss: 2.1",
        "9/500 val_loss 2",
        "tttg: c10/131",
        "[99/100] iter 98 step:97 step 11 step 96",
        "globalStep 12",
        "\x1b[1mstep\x1b[0m 13",
    ]
    others = ["warmup_step:30/200", "step 40 WARMUP", "step=50", "iter:60", "step_avg:356ms"]
    others += ["'step': 70", " 80%|████| 80/100 [00:01<00:00]", "[ 90/100]", "writer 300"]
    others += ["at 400/500 train_loss", "step " + "9" * 30]
    steps = steps_of(matcha, "step 0", *others, *markers, pause_s=0.03)
    # A busy machine may show us two lines at once, which end one interval.
    found = [n for row in steps for n in range(row["step"] - row["step_gap"] + 1, row["step"] + 1)]
    assert found == list(range(1, 14))
    assert len(steps) > 6


def test_a_repeated_or_falling_number_is_one_step(matcha):
    steps = steps_of(matcha, "step 5", "step 9", "step 9 val", "step 2", pause_s=0.3)
    assert [(row["step"], row["step_gap"]) for row in steps] == [(9, 4), (9, 1), (2, 1)]


def test_ranks_that_log_one_step_make_one_step(matcha):
    lines = ["\n".join(f"[rank{rank}] step {n}" for rank in range(4)) for n in range(4)]
    steps = steps_of(matcha, *lines, pause_s=0.2)
    assert [(row["step"], row["step_gap"]) for row in steps] == [(1, 1), (2, 1), (3, 1)]


def test_the_record_has_matchas_rows_only_and_is_appended_to(matcha):
    matcha.env["MATCHA_RUN_ID"] = "from-env"
    line = "step 100 train_time:356ms acc=91% total=3 {'lr': 1e-4}"
    flags = ["--output", "100%p.jsonl", "--label", " a =1", "--label=a=2=3", "--interval", "20"]
    matcha.run("wrap", *flags, *logging("step 0", line, pause_s=0.3))
    matcha.run("run", *flags, "--run-id", "from-flag", *logging("step 1", "step 2"))
    start, step, end, again, _ = record = rows(matcha.directory / "100%p.jsonl")
    assert [row["type"][-3:] for row in record] == ["art", "tep", "end", "art", "end"]
    assert (start["run_id"], again["run_id"]) == ("from-env", "from-flag")
    assert (start["labels"], start["interval_ms"], start["backend"]) == ({"a": "2=3"}, 20, "nvml")
    assert step["train_metrics"] == {"train_time_ms": 356, "acc": 91, "lr": 1e-4}
    assert step["energy_j"] == pytest.approx(170 * step["duration_s"], rel=0.01)
    assert step["energy_per_step_j"] == pytest.approx(step["energy_j"] / 100, abs=1e-3)
    assert (end["total_steps"], end["energy_per_step_j"]) == (1, end["total_energy_j"])
    assert end["mean_step_energy_j"] == pytest.approx(step["energy_per_step_j"], abs=1e-3)


def test_json_shares_a_stderr_that_is_a_file(matcha):
    with (matcha.directory / "log").open("wb") as log:
        done = matcha.run("run", "--json", "sh", "-c", "echo mine >&2", stderr=log)
    start, mine, end = (matcha.directory / "log").read_text().splitlines()
    assert re.fullmatch("[0-9a-f]{12}", json.loads(start)["run_id"])
    assert (mine, json.loads(end)["type"]) == ("mine", "session_end")
    assert summary(done.stdout)


def test_a_lost_gpu_is_a_warning_on_stderr(matcha, sim):
    process = matcha.start("wrap", *python("print('ready'); input()"))
    process.out.expect(b"ready")
    sim.fault(1, "lost")
    process.err.expect(b"matcha: warning: ")
    process.stdin.write(b"\n")
    assert MATCHA_SUMMARY.sub(b"", process.out.rest()) == b"ready\n"


def test_prometheus_serves_matchas_names(matcha):
    script = "echo step 1; sleep 0.2; echo step 2 loss=0.5; cat"
    process = matcha.start("wrap", "--prometheus", "127.0.0.1:0", "sh", "-c", script)
    url = process.err.expect(rb"matcha: prometheus endpoint at (\S+)\n")[1].decode()
    scrape = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    wait_until(lambda: re.search(rb"matcha_step_number\{.*\} 2\b", scrape(url).read()))
    assert re.search(rb'matcha_metric_loss\{.*backend="nvml".*\} 0\.5', scrape(url).read())


def test_monitor_prints_a_row_for_each_window_of_one_gpu(matcha):
    process = matcha.start("monitor", "--gpu", "1", "--window", "0.25")
    text = interrupt_after(process, rb"\n +1 ")
    rule = "  " + "─" * 52
    assert text.startswith(
        f"\n  ⚡ matcha — gpu energy metering\n{rule}\n  gpu        NVIDIA H100 80GB HBM3\n"
        f"  tdp        700W\n  sampling   every 100ms\n{rule}\n\n"
        f"    step      energy      time    avg W   peak W  power\n{rule}\n"
        "  monitoring NVIDIA H100 80GB HBM3 — press Ctrl+C to stop\n\n"
        "       0     25.00 J    0.250s   100.0W   100.0W  "
    )
    closing = dict(re.findall(r"^  (\S+(?: \S+)?)  +(\S.*)", text.split("summary")[1], re.M))
    assert int(closing["steps"]) == text.count("0.250s")
    assert closing["avg power"] == closing["peak power"] == "100.0W"
    assert "matcha_energy" not in text
    assert process.err.rest() == b""


def test_monitor_scales_large_energies_and_prices_them(matcha, simulate):
    simulate("datacenter:counter=0:idle_w=650*8", noise_w=0)
    text = interrupt_after(matcha.start("monitor"), rb"\n +0 ")
    assert "       0     5.20 kJ    1.000s  5200.0W  5200.0W  ██████████░░\n" in text
    assert re.search(r"total energy    \d+\.\d\d Wh\n", text)
    assert re.search(r"est\. cost       \$0\.\d{6} @ \$0\.12/kWh\n", text)


def test_the_dashboard_is_redrawn_in_place_on_a_terminal(matcha):
    command = [matcha.binary, "monitor", "--dashboard", "--interval", "100"]
    process, terminal = matcha.in_terminal(command, env={**matcha.env, "TERM": "xterm"})
    terminal.expect(rb"\x1b\[4F")
    terminal.expect(rb"1  NVIDIA H100 80GB HBM3 +100W/ 700W +0% +\d+C +0\.6/80\.0G  \[#-{9}\]")
    terminal.expect(rb"total   170W   peak   170W   elapsed +00:\d\d   energy \d+\.\d J")
    terminal.type(b"\x03")
    terminal.expect(rb"stopped\s+duration   00:\d\d\s+energy .* J\s+avg power  170\.0W")
    assert process.wait(PATIENCE_S) == 0
