"""The same command lines and scripts under the released matcha and under ours.

`usematcha` is the current release, and `matcha-gpu` the one that came before it.
"""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from cli_harness import PATIENCE_S, Cli, logging, rows
from compat_harness import interrupt_after, write_matcha_record
from paths import BUILD, SUPPORT

pytestmark = pytest.mark.peers


class Release(Cli):
    def python(self, source):
        """What a script gives to `show`, as JSON."""
        preamble = f"import json, sys, time\nsys.path.append({str(SUPPORT)!r})\n"
        preamble += "import matcha\ndef show(value): print(json.dumps(value))\n"
        done = subprocess.run(
            [self.interpreter, "-W", "error", "-c", preamble + source],
            **{"env": self.env, "capture_output": True, "text": True, "timeout": PATIENCE_S},
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def release(binary, interpreter, env, directory):
    driver = Release(str(binary), env, directory)
    driver.interpreter = interpreter
    with driver.cleanup:
        yield driver


@pytest.fixture
def ours(matcha):
    yield from release(matcha.binary, sys.executable, matcha.env, matcha.directory)


@pytest.fixture
def current(peers, peer_env, matcha):
    yield from release(peers / "matcha", peers / "python", peer_env(), matcha.directory)


@pytest.fixture
def earlier(peers, peer_env, matcha):
    directory = BUILD / "matcha-gpu"
    assert directory.exists(), "run `make test-peers`, which installs matcha-gpu"
    env = {**peer_env(), "PYTHONPATH": str(directory)}
    yield from release(directory / "bin" / "matcha", peers / "python", env, matcha.directory)


def shape(text):
    """With each figure reduced to its count of decimals, and no colours or padding of figures."""
    text = re.sub(r"\x1b\[[\d;]*m", "", text if isinstance(text, str) else text.decode())
    return re.sub(r" *\d+(\.\d+)?", lambda figure: f"<{len(figure[1] or '')}>", text)


def types(value):
    """The keys, in order, and the types within a JSON value."""
    if isinstance(value, dict):
        return [(key, types(item)) for key, item in value.items()]
    return [types(item) for item in value] if isinstance(value, list) else type(value).__name__


def mean_power_w(stdout):
    return int(re.search(rb"avg_power:(\d+)W peak_power:\d+W samples", stdout)[1])


def test_run_matches_matcha_gpu(ours, earlier):
    line = [
        "run",
        "--gpu",
        "1",
        "--interval",
        "20",
        "sh",
        "-c",
        "echo a; echo b >&2; sleep 4; exit 3",
    ]
    processes = [side.start(*line) for side in (ours, earlier)]
    (mine, my_errors), (theirs, errors) = (p.communicate(timeout=PATIENCE_S) for p in processes)
    assert (shape(mine), my_errors) == (shape(theirs), errors)
    assert [process.returncode for process in processes] == [3, 3]
    assert mean_power_w(mine) == pytest.approx(mean_power_w(theirs), rel=0.021)


def test_matcha_gpu_refuses_p_and_always_passes_output_on(ours, earlier):
    assert earlier.run("wrap", "-p", "true").returncode == 2
    command = ["sh", "-c", "echo a; echo b >&2"]
    theirs = shape(earlier.run("wrap", *command).stdout)
    assert shape(ours.run("wrap", "-p", *command).stdout) == theirs
    assert shape(ours.run("wrap", *command).stdout) == theirs


def test_monitor_matches_matcha_gpu(ours, earlier):
    def lines(side):
        process = side.start("monitor", "--gpu", "0", "--window", "0.5")
        text = shape(interrupt_after(process, "░".encode()))
        return list(dict.fromkeys(re.sub("monitoring .* —", "", text).splitlines()))

    assert lines(ours) == lines(earlier)


def test_wrap_matches_usematcha_line_for_line(ours, current):
    log = ["hello", "warmup_step:1/2", "step:0/9 val_loss:6.9", "step:1/9 train_time:356ms", "x"]
    log += ["Training Step 2", "iter 4", "iteration 5", "[6/9]", "7/9 train_loss: 2", "step=8"]
    log += ["tttg: c8/9", "global_step: 9", "'step': 10", "iter:10", "step 3"]
    ours.env["MATCHA_SUMMARY_GPUS"] = "1"
    mine, theirs = (side.run("wrap", *logging(*log, pause_s=0.15)) for side in (ours, current))
    assert (shape(mine.stdout), mine.stderr) == (shape(theirs.stdout), theirs.stderr)


def test_records_have_usematchas_fields_and_energy(ours, current):
    log = ["step 0", "step 10 loss=2.5 acc: 91% time:3ms lr=1e-4 total=1 {'grad_norm': -2}"]
    flags = ["--gpus", "0,1", "--label", " a =b=c", "--run-id", "id", "--interval", "50"]
    pause = logging(*log, pause_s=8)
    sides = {"mine": ours, "theirs": current}
    for process in [side.start("wrap", *flags, "--output", n, *pause) for n, side in sides.items()]:
        assert process.wait(PATIENCE_S) == 0
    mine, theirs = (rows(ours.directory / name) for name in sides)
    assert len(mine) == len(theirs) == 3
    exact = {"type", "run_id", "hostname", "driver_version", "interval_ms", "cmd", "labels"}
    exact |= {"step", "step_gap", "train_metrics", "total_steps"}
    for my_row, their_row in zip(mine, theirs):
        assert types(my_row)[: len(their_row)] == types(their_row)
        assert shape(my_row["ts"]) == shape(their_row["ts"])
        for key in their_row.keys() & exact:
            assert my_row[key] == their_row[key]
    assert mine[0]["gpus"] == theirs[0]["gpus"]
    for key in ("energy_j", "energy_per_step_j", "duration_s", "avg_power_w"):
        assert mine[1][key] == pytest.approx(theirs[1][key], rel=0.02)
    assert mine[2]["total_energy_j"] == pytest.approx(theirs[2]["total_energy_j"], rel=0.02)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--version",
        "nonsense",
        "run",
        "run -h",
        "run --nonsense true",
        "run --json false",
        "run --label x true",
        "run --gpus 5 true",
        "wrap --json true",
        "diff",
        "diff one",
        "diff one two",
    ],
)
def test_status_and_streams_match_usematcha(ours, current, line):
    def outcome(side):
        done = side.run(*line.split())
        return done.returncode, done.stdout.split()[:1], bool(done.stderr)

    assert outcome(ours) == outcome(current)


@pytest.mark.parametrize("command", ["run", "wrap"])
def test_ctrl_c_gives_the_childs_status_and_a_summary(ours, current, command):
    # matcha sets its handler only after it has started the child.
    for side, wait_s in ((ours, 0), (current, 1)):
        script = f"trap 'exit 9' INT; sleep {wait_s}; echo ready; while :; do sleep 0.05; done"
        process = side.start(command, "sh", "-c", script, env={**side.env, "PYTHONUNBUFFERED": "1"})
        process.out.expect(b"ready")
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        process.out.expect(b"matcha_energy ")
        assert process.wait(PATIENCE_S) == 9


def assert_same_diff(ours, current, *files):
    mine, theirs = (side.run("diff", *files) for side in (ours, current))
    assert (theirs.returncode, mine.returncode, mine.stderr) == (0, 0, b""), theirs.stderr
    assert mine.stdout.decode() == theirs.stdout.decode()


def test_each_diff_reads_the_others_records(ours, current, joules_bin):
    log = logging("step 1", "step 2 loss=3 acc=1", "step 3 loss=2", pause_s=0.3)
    ours.run("wrap", "--output", "ours.jsonl", *log)
    current.run("wrap", "--output", "theirs.jsonl", *log)
    native = ours.spawn([joules_bin, "wrap", "-o", "native.jsonl", "-i", "100ms", *log])
    assert native.wait(PATIENCE_S) == 0
    assert_same_diff(ours, current, "ours.jsonl", "theirs.jsonl")
    assert_same_diff(ours, current, "theirs.jsonl", "native.jsonl", "ours.jsonl")
    native = ours.spawn([joules_bin, "diff", "theirs.jsonl", "ours.jsonl"])
    assert native.wait(PATIENCE_S) == 0, native.err.rest()


def test_diff_matches_byte_for_byte(ours, current, tmp_path):
    names = ["NVIDIA A100-SXM4-80GB", "NVIDIA GeForce RTX 4090", "NVIDIA RTX A6000", "Tesla T4"]
    names += ["AMD Instinct MI300X", "NVIDIA GH200 480GB", "NVIDIA L40S", "NVIDIA A10G", ""]
    files = []
    for n, name in enumerate(names):
        metrics = {"loss": 3 - n % 4, "reward": n - 4.5, "a_very_long_name_of_tokens_per_s": n // 2}
        steps = [
            ([90 + n, 100, 130][: 1 + n % 3], metrics),
            ([70, 80, 75][: 1 + n % 3], {"mfu": n}),
        ]
        settings = {"hostname": "node" * (n + 1), "labels": {"variant": "é"} if n == 2 else {}}
        path = tmp_path / f"{n}.jsonl"
        files.append(write_matcha_record(path, 7.0 * 20**n, steps[: n % 5], name, **settings))
    for pair in zip(files[:6], files[:2:-1]):
        assert_same_diff(ours, current, *pair)
    assert_same_diff(ours, current, *files)


SURFACE = """
import dataclasses, inspect, trainer_stub
trainer_stub.install()
names = {name: getattr(matcha, name) for name in matcha.__all__ if name != "__version__"}
if "Session" in names:
    from matcha.callbacks import StepEnergyCallback as names_callback
    names["StepEnergyCallback"] = names_callback
surface = {}
for name, thing in names.items():
    surface[name] = []
    if dataclasses.is_dataclass(thing):
        surface.update({f"{name}.{field.name}": [] for field in dataclasses.fields(thing)})
    calls = {} if dataclasses.is_dataclass(thing) or name == "Meter" else {name: thing}
    if isinstance(thing, type):
        calls.update({f"{name}.{key}": getattr(thing, key) for key in dir(thing) if key[0] != "_"})
    for key, call in calls.items():
        parameters = inspect.signature(call).parameters.values() if callable(call) else []
        surface[key] = [[p.name, repr(p.default)] for p in parameters]
show(surface)
"""


def test_every_name_and_parameter_is_there(ours, current, earlier):
    [mine], [later], [first] = (side.python(SURFACE)[0] for side in (ours, current, earlier))
    for name, parameters in later.items():
        assert mine[name][: len(parameters)] == parameters, name
    for name, parameters in first.items():
        assert {key for key, _ in parameters} <= {key for key, _ in mine[name]}, name


def test_init_matches_matcha_gpu(ours, earlier):
    source = """
meter = matcha.init(gpu=1, interval_ms=10, quiet=True)
meter.step_start(); time.sleep(3); step = meter.step_end(1)
empty, run = meter.step_end(2), meter.finish()
show([step.energy_j / step.duration_s, run.avg_power_w, run.j_per_step / run.total_duration_s])
show([repr(empty), run.total_steps, run.gpu_name, round(run.total_energy_j / run.energy_kwh)])
show([step.samples, step.energy_mwh, step.peak_power_w, run.total_samples, run.energy_wh])
"""
    (mine, my_errors), (theirs, errors) = ours.python(source), earlier.python(source)
    assert mine[0] == pytest.approx(theirs[0], rel=0.02)
    assert (mine[1], types(mine[2]), my_errors) == (theirs[1], types(theirs[2]), errors)


def test_session_matches_usematcha(ours, current):
    source = """
def attempt(*calls):
    for call in calls:
        try:
            show(type(call()).__name__)
        except Exception as error:
            show([type(error).__name__, str(error).split()[:3]])
def state():
    names = "is_running steps_completed gpu_name gpu_names gpu_indices gpu_uuids driver_version"
    show([getattr(s, name) for name in names.split()] + [s.result is None, s.last_step is None])
s = matcha.Session([1, 0])
end, update = lambda: s.step_end(1), lambda: s.update_metrics({"loss": 1})
state(); attempt(s.stop, s.step_begin, end, update, s.start, s.start, matcha.Session().start)
attempt(end, update, s.step_begin, s.step_begin); state(); time.sleep(8)
attempt(end, s.stop, s.stop, s.start, s.step_begin, update); state()
show([s.last_step.avg_power_w, s.result.avg_power_w, *(g.avg_power_w for g in s.result.per_gpu)])
"""
    (mine, my_errors), (theirs, errors) = ours.python(source), current.python(source)
    assert (mine[:-1], my_errors) == (theirs[:-1], errors)
    assert mine[-1] == pytest.approx(theirs[-1], rel=0.02)


def test_the_callback_matches_usematcha(ours, current):
    source = """
import trainer_stub
trainer_stub.install()
from matcha.callbacks import StepEnergyCallback
for settings, state in [({}, {}), ({}, {"is_local_process_zero": False}), ({"gpus": 9}, {})]:
    callback = StepEnergyCallback(**settings)
    show(trainer_stub.train(callback, lambda: time.sleep(0.3), **state))
    print(callback.disabled, callback.result is None, file=sys.stderr)
"""
    (mine, my_errors), (theirs, errors) = ours.python(source), current.python(source)
    assert types(mine) == types(theirs)
    mine, theirs = (shape(text).splitlines() for text in (my_errors, errors))
    assert mine[0] == theirs[0].replace("counter", "polled")
    assert (mine[1:4], mine[5:]) == (theirs[1:4], theirs[5:])  # Between them, a warning's words.
