"""The same scripts and commands under the released Zeus and under the drop-in.

Each difference that is allowed here is in docs/reference/drop-ins.md.
"""

import ast
import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest
from paths import WORKLOADS
from sdk_child import eventually

pytestmark = pytest.mark.peers

SCRIPT = WORKLOADS / "zeus_script.py"

# Zeus gained these after 0.16.0.
NEWER = {
    "measure": "warmup_settle_duration=None",
    "PowerMonitor.get_power": "power_domain='device_instant'",
    "PowerMonitor.get_energy": "power_domain=None",
}
INTERNAL = {"AppleSiliconMeasurement.from_metrics"}
OTHER_MESSAGES = {"ZeusMonitor([2], [])", "gpus.get_name(2)", "get_soc()"}
SHORTEST = "shortest_window().gpu_energy"
BEFORE_THE_START = 'power.get_power_timeline("device_instant", 5), power.get_energy(0, 1)'
FAKE_TORCH = "class cuda:\n    is_available = lambda: True\n    synchronize = lambda gpu: None\n"
# The released one gives its pollers 10 s to import their libraries, too little on a busy machine.
PATIENCE = """
from multiprocessing.synchronize import Event
wait = Event.wait
Event.wait = lambda event, timeout=None: wait(event, 120 if timeout == 10 else timeout)
"""


@pytest.fixture
def both(env, peer_env, peers, simulate, tmp_path):
    """Starts a command under the released package and then under ours, each on new boards."""

    def start(*arguments, boards="datacenter", modules=None, **settings):
        for name, source in {"sitecustomize": PATIENCE, **(modules or {})}.items():
            (tmp_path / f"{name}.py").write_text(source)
        for python, variables in [(peers / "python", peer_env), (sys.executable, env.copy)]:
            sim = simulate(boards, **settings)
            variables = {**variables(), "COLUMNS": "80"}
            variables["PYTHONPATH"] += os.pathsep + str(tmp_path)
            with subprocess.Popen(
                [python, *arguments],
                env=variables,
                cwd=tmp_path,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            ) as process:
                try:
                    yield process, sim
                finally:
                    process.kill()

    return start


def output(process, status=0):
    stdout, stderr = process.communicate(timeout=200)
    assert process.returncode == status, stderr
    return stdout


def test_signatures_fields_and_exceptions(both):
    theirs, ours = (json.loads(output(process)) for process, _ in both(SCRIPT, "api"))
    for name, parameter in NEWER.items():
        theirs[name].append(parameter)
    theirs["Jetson.get_total_energy_consumption"].remove("timeout=15.0")
    assert theirs.keys() - ours.keys() == INTERNAL and len(theirs) > 200
    added = {name.split(".")[1] for name in ours.keys() - theirs.keys()}
    assert added == {"reset_locked_clocks", "power_monitor"}  # The second is made on first use.
    assert {k: (theirs[k], ours[k]) for k in theirs.keys() & ours if theirs[k] != ours[k]} == {}


def test_values_types_exceptions_and_warnings(both):
    runs = both(SCRIPT, "calls", boards="datacenter,datacenter:root=1", noise_w=0)
    theirs, ours = (json.loads(output(process)) for process, _ in runs)
    for call in OTHER_MESSAGES:
        assert theirs[call].pop("message") != ours[call].pop("message")
    cancelled = theirs["window(0, cancel=True)"]
    cancelled["value"] = cancelled["value"].replace("cpu_energy={}", "cpu_energy=None")

    # Zeus gives 0 J for what it did not measure, and the drop-in never does.
    their_short, short = theirs.pop(SHORTEST), ours.pop(SHORTEST)
    assert their_short["value"] == "{0: 0.0, 1: 0.0}"
    assert min(ast.literal_eval(short["value"]).values()) > 0
    assert [text.split(",")[0] for text in short["warnings"]] == their_short["warnings"]
    assert {k: (theirs[k], ours[k]) for k in theirs if theirs[k] != ours[k]} == {}


def test_values_of_the_power_and_temperature_monitors(both):
    # Without a counter, whose corrections depend on timing, our power is exactly the sensor's.
    runs = both(SCRIPT, "monitor_calls", boards="datacenter:counter=0*2", noise_w=0)
    theirs, ours = (json.loads(output(process)) for process, _ in runs)
    theirs[BEFORE_THE_START]["value"] = theirs[BEFORE_THE_START]["value"].replace("0.0", "nan")
    for call in (BEFORE_THE_START, "~power.get_energy(0, time.time())"):
        assert "reaches beyond the time" in ours[call]["warnings"].pop()
    assert {k: (theirs[k], ours[k]) for k in theirs if theirs[k] != ours[k]} == {}


def test_energies_agree_within_2_percent(both):
    runs = both(SCRIPT, "energies", boards="datacenter*2")
    theirs, ours = (json.loads(output(process)) for process, _ in runs)
    assert ours.pop("trial shape") == theirs.pop("trial shape")
    assert ours == pytest.approx(theirs, rel=0.02)
    assert ours == pytest.approx(dict.fromkeys(ours, 1), rel=0.01)


def without_figures(text):
    return re.sub(r"\d+(\.\d+)?", "0", text)


def test_the_energy_command(both):
    texts, powers_w = [], []
    for process, sim in both("-m", "zeus.monitor", "energy", modules={"torch": FAKE_TORCH}):
        sim.set_power(300)
        assert eventually(lambda sim=sim: sim.calls(0, "counter"))
        time.sleep(8)
        process.send_signal(signal.SIGINT)
        text = output(process)
        time_s, energy_j = re.search(r"time=([\d.]+).*?0: ([\d.]+)", text, re.DOTALL).groups()
        powers_w.append(float(energy_j) / float(time_s))
        texts.append(without_figures(text).splitlines()[:4])  # The released one reads this CPU.
    assert texts[0] == texts[1] and powers_w[1] == pytest.approx(powers_w[0], rel=0.02)


def test_the_power_command(both):
    texts = []
    # The released one starts a process for each domain, which is slow.
    boards = "datacenter:average=0:memory_scope=0"
    command = ["-u", "-m", "zeus.monitor", "power", "--update-period", "0.3"]
    for process, _ in both(*command, boards=boards):
        first = [process.stdout.readline() for _ in range(4)]
        process.send_signal(signal.SIGINT)
        last = process.stdout.read()
        assert process.wait() == 0, process.stderr.read()
        # The released one's pretty-printer may put each dict on a line of its own.
        words = "".join(first).split()[:4] + last[last.index("\nTotal time") :].split()
        texts.append(without_figures(" ".join(words)))
    assert texts[0] == texts[1]


@pytest.mark.parametrize("arguments", [[], ["heat"], ["power", "--gpu-indices", "x"]])
def test_usage_errors(both, arguments):
    assert [output(process, 2) for process, _ in both("-m", "zeus.monitor", *arguments)] == ["", ""]


def test_show_env(both):
    absent = dict.fromkeys(["torch", "jax", "cupy"], "raise ImportError")
    runs = both("-m", "zeus.show_env", boards="datacenter*2", modules=absent)
    theirs, ours = (output(process).split("-" * 80) for process, _ in runs)
    del theirs[3], ours[3]  # The released one reads this machine's CPU.
    theirs[4] = theirs[4].replace(" or ZEUSD_HOST_PORT", "")
    assert ours == theirs


def test_the_power_limit_optimizer_and_its_profile(both, tmp_path):
    script, profile = WORKLOADS / "zeus_optimizer.py", tmp_path / "profile.json"
    runs = []
    for process, _ in both(script, profile, boards="datacenter:root=1"):
        runs.append(json.loads(output(process)))
        profile.unlink()
    texts = [run.pop("profile") for run in runs]
    assert runs[0] == runs[1] and runs[1]["states"][-1][0] == "Done"
    assert without_figures(texts[0]) == without_figures(texts[1])
    for theirs, ours in zip(*(json.loads(text)["measurements"] for text in texts)):
        assert ours["power_limit"] == theirs["power_limit"]
        # The released one may miss or gain a tenth of a second of the counter.
        power_w = theirs["energy"] / theirs["time"]
        assert ours["energy"] / ours["time"] == pytest.approx(power_w, rel=0.15)

    for text in texts:  # Each reads the other's file.
        profile.write_text(text)
        for process, _ in both(script, profile, boards="datacenter:root=1"):
            assert json.loads(output(process))["states"][0] == runs[0]["states"][-1]
