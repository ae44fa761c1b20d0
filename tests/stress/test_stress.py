"""Abuse. The job's output and status must be unharmed, and the figure right or marked incomplete.

JOULES_STRESS=all sweeps every case; otherwise a seeded sample runs.
"""

import itertools
import json
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from cli_harness import SUFFIX, rows, wait_until
from live_sysfs import Machine
from nvsim import Sim
from paths import BUILD
from platforms import PLATFORMS

pytestmark = pytest.mark.stress

ALL = os.environ.get("JOULES_STRESS") == "all"
BOARDS, TRUE_W = "datacenter:idle_w=300,nobuffer:idle_w=100", 400
JOB = """ulimit -n 256
for n in $(seq {steps}); do echo "step $n loss 0.5"; sleep 0.1; done
echo bye >&2; exit 7"""


@pytest.fixture
def lab(cli):
    """Each process has boards of its own under a steady load, so that many can run at once."""
    del cli.env["NVSIM_STATE"]
    cli.env.update(NVSIM_BOARDS=BOARDS, NVSIM_FREE_CALLS="1")
    return cli


class Trial:
    def __init__(self, cli, name, command="wrap", steps=4, prefix=(), options=(), **sabotage):
        self.name, self.steps = name, steps
        self.record = cli.directory / f"{name}.jsonl"
        self.evidence = cli.directory / f"{name}.sabotaged"
        env = {**cli.env, **{key: str(value) for key, value in sabotage.items()}}
        if sabotage:
            library = BUILD / "tests" / "stress" / "libsaboteur.so"
            preloads = f"{library} {env.get('LD_PRELOAD', '')}"
            env.update(LD_PRELOAD=preloads, SABOTAGED=str(self.evidence))
        words = [*prefix, cli.binary, command, "-o", self.record, *options]
        self.process = subprocess.Popen(
            [*words, "sh", "-c", JOB.format(steps=steps)],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def finish(self):
        try:
            self.stdout, self.stderr = self.process.communicate(timeout=120)
        finally:
            self.process.kill()
        return self

    def output_is_whole(self):
        lines = SUFFIX.sub(b"", self.stdout).replace(b" complete:false", b"").decode().splitlines()
        expected = [f"step {n} loss 0.5" for n in range(1, self.steps + 1)]
        return lines == expected and b"bye\n" in self.stderr

    def check(self, true_w=TRUE_W):
        story = self.name, self.process.returncode, self.stdout, self.stderr
        assert self.process.returncode == 7 and self.output_is_whole(), story
        for row in rows(self.record):
            energy_j = row.get("total_energy_j" if row["type"] == "session_end" else "energy_j")
            if energy_j is not None and row["complete"]:
                slack_j = row["error_j"] + 0.02 * energy_j + 0.01
                assert abs(energy_j - true_w * row["duration_s"]) <= slack_j, (story, row)
        ends = rows(self.record, "session_end")
        if ends and ends[0]["complete"] and ends[0]["total_energy_j"] is not None:
            assert ends[0]["duration_s"] >= 0.1 * self.steps, story
            return "right"
        assert b"joules: " in self.stderr or b"complete:false" in self.stderr, story
        return "marked"


def at_once(work, cases):
    with ThreadPoolExecutor(6) as pool:
        return list(pool.map(work, cases))


def tell(name, outcomes):
    print(name, {outcome: outcomes.count(outcome) for outcome in sorted(set(outcomes))})


def sweep(name, attempt, whole=ALL):
    """Tries failure 1, 2, 3... until they no longer happen."""
    stride = 1 if whole else 7
    turns = itertools.count(random.Random(name).randint(1, stride), stride)
    outcomes = []
    while batch := [found for found in at_once(attempt, itertools.islice(turns, 12)) if found]:
        outcomes += batch
    tell(name, outcomes)
    assert len(outcomes) > 40 // stride and "right" in outcomes


@pytest.mark.parametrize(
    "status", [3, 4, 7, 15, 999], ids=["unsupported", "denied", "size", "lost", "unknown"]
)
def test_each_driver_call_fails_in_turn(lab, status):
    sim = Sim(BOARDS, lab.directory / "names")
    powers_w = {sim.uuid(0): 300, sim.uuid(1): 100}

    def attempt(turn):
        trial = Trial(lab, f"call-{turn}", FAIL_CALL=turn, FAIL_STATUS=status).finish()
        listed = [device["id"] for row in rows(trial.record)[:1] for device in row["devices"]]
        # A board that the driver withholds is not the job's, just as under a device cgroup.
        withheld = status == 4 and len(listed) == 1
        outcome = trial.check(powers_w[listed[0]] if withheld else TRUE_W)
        return trial.evidence.exists() and outcome

    sweep(f"driver status {status}", attempt)


def fail_allocation(lab, command, true_w, turn):
    trial = Trial(lab, f"memory-{turn}", command, FAIL_ALLOCATION=turn).finish()
    # While the options are being read, it is not yet known what the job is.
    if turn <= 5 and trial.process.returncode in (1, 2):
        assert not trial.stdout and b"memory" in trial.stderr
        return "refused"
    outcome = trial.check(true_w)
    return trial.evidence.exists() and outcome


@pytest.mark.parametrize("command", ["run", "wrap"])
def test_each_allocation_fails_in_turn(lab, command):
    sweep(f"{command}'s allocations", partial(fail_allocation, lab, command, TRUE_W), whole=True)


@pytest.mark.parametrize("platform", ["mi300x", "mi250", "agx-orin", "grace", "intel"])
def test_each_allocation_fails_on_other_platforms(lab, sysfs, platform):
    machine = Machine(sysfs)
    machine.set_load(1, -5)
    draw = PLATFORMS[platform](machine)
    lab.env.update(machine.env, NVSIM_BOARDS="")
    sweep(f"{platform}'s allocations", partial(fail_allocation, lab, "run", draw.busy_w))


@pytest.mark.parametrize("command", ["run", "wrap"])
def test_descriptors_run_out(lab, command):
    def attempt(limit):
        prefix = ["prlimit", f"--nofile={limit}:"]
        return Trial(lab, f"files-{limit}", command, prefix=prefix).finish().check()

    outcomes = at_once(attempt, range(6, 32))
    tell(f"{command}'s descriptors", outcomes)
    assert outcomes[0] == "marked" and outcomes[-1] == "right"


def test_the_wall_clock_steps(lab):
    def attempt(case):
        step_s, at_ms = case
        trial = Trial(
            lab, f"wall{step_s}-{at_ms}", steps=12, WALL_STEP_S=step_s, WALL_STEP_AT_MS=at_ms
        )
        return trial.finish().check()

    times_ms = range(0, 1300, 50 if ALL else 600)
    outcomes = at_once(attempt, itertools.product([-86400, -1, 1, 3600], times_ms))
    tell("wall clock", outcomes)
    assert "right" in outcomes


def test_joules_is_stopped_and_continued(lab):
    def attempt(seed):
        chance = random.Random(seed)
        trial = Trial(lab, f"stop-{seed}", chance.choice(["run", "wrap"]), steps=20)
        for _ in range(3):
            time.sleep(chance.uniform(0, 0.5))
            trial.process.send_signal(signal.SIGSTOP)
            time.sleep(chance.choice([0.01, 0.3, 1, 3 if ALL else 0.5]))
            trial.process.send_signal(signal.SIGCONT)
        return trial.finish().check()

    tell("stopped", at_once(attempt, range(60 if ALL else 6)))


def test_a_driver_call_that_is_stopped_has_not_hung(lab):
    lab.env.update(NVSIM_BOARDS="datacenter:idle_w=100:call_ms=40*4", NVSIM_FREE_CALLS="0")
    trial = Trial(lab, "stopped-in-a-call", steps=65)
    wait_until(lambda: rows(trial.record, "step"))
    for _ in range(3):
        trial.process.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        trial.process.send_signal(signal.SIGCONT)
        time.sleep(0.5)
    trial.finish().check()
    assert b"not answering" not in trial.stderr


def test_the_sampler_is_starved_of_processor_time(lab):
    pin = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]

    def attempt(seed):
        trial = Trial(lab, f"starved-{seed}", "run", steps=15, prefix=pin)
        wait_until(lambda: rows(trial.record))
        for thread in Path(f"/proc/{trial.process.pid}/task").iterdir():
            os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))
        return trial.finish().check()

    for _ in range(3):
        lab.spawn([*pin, "timeout", "60" if ALL else "3", "sh", "-c", "while :; do :; done"])
    tell("starved", at_once(attempt, range(24 if ALL else 3)))


def test_the_disk_fills(lab):
    def attempt(room_bytes):
        prefix = ["prlimit", f"--fsize={room_bytes}"]
        trial = Trial(
            lab, f"disk-{room_bytes}", prefix=prefix, options=["--interval=50ms"]
        ).finish()
        assert trial.record.read_bytes().endswith(b"\n")
        return trial.check()

    outcomes = at_once(attempt, range(2500, 20000, 250 if ALL else 3000))
    tell("disk", outcomes)
    assert outcomes[0] == "marked"


def test_joules_is_killed_at_random_moments(lab):
    def attempt(seed):
        chance = random.Random(seed)
        command = chance.choice(["run", "wrap"])
        trial = Trial(lab, f"kill-{seed}", command, options=["--interval=50ms"], steps=8)
        time.sleep(chance.choice([0.03, 1]) * chance.random())
        trial.process.kill()
        if not trial.finish().stdout:
            assert not rows(trial.record, "step") and b"bye" not in trial.stderr
            return "before the job"
        assert trial.output_is_whole(), (seed, trial.stdout, trial.stderr)

        done = subprocess.run([lab.binary, "report", "--json", trial.record], capture_output=True)
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        assert report["complete"] <= bool(rows(trial.record, "session_end"))
        if report["complete"] or len(rows(trial.record, "sample")) > 2:
            true_j = TRUE_W * report["duration_s"]
            assert report["total_energy_j"] == pytest.approx(true_j, rel=0.02), seed
        return "right" if report["complete"] else "marked"

    outcomes = at_once(attempt, range(1000 if ALL else 24))
    tell("killed", outcomes)
    assert "marked" in outcomes


def test_64_gpus(lab):
    lab.env["NVSIM_BOARDS"] = "datacenter:idle_w=300*32,nobuffer:idle_w=100*32"
    trial = Trial(lab, "many", steps=20).finish()
    assert trial.check(32 * TRUE_W) == "right"
    assert len(rows(trial.record)[0]["devices"]) == 64


@pytest.mark.computes
@pytest.mark.long
def test_a_long_run_keeps_its_precision_and_its_memory(lab):
    days = 365 if ALL else 3
    lab.env["NVSIM_BOARDS"] = "datacenter"
    program = BUILD / "tests" / "stress" / "long_run"
    output = subprocess.check_output([program, str(days)], env=lab.env, text=True)
    found = {name: float(value) for name, value in map(str.split, output.splitlines())}
    print(found)
    assert found["complete"] and found["steps"] >= 1440 * days - 2
    assert found["energy_j"] == pytest.approx(found["true_j"], rel=1e-4)
    assert found["late_second_j"] == pytest.approx(found["true_late_second_j"], rel=0.005)
    assert found["last_heap_kib"] - found["first_heap_kib"] < 64
