"""The simulated driver as whole processes load and share it."""

import os
import re
import subprocess
import sys
import time

import nvsim
import pynvml as nvml
import pytest
from nvml.rig import MS, counter_j


def child_env(sim):
    """An ordinary Python can load a sanitized driver only if the runtime comes first."""
    driver = nvsim.doubles_dir() / "nvml" / "libnvidia-ml.so.1"
    runtimes = re.findall(
        r"/\S+/lib[at]san\S+", subprocess.check_output(["ldd", driver], text=True)
    )
    preload = {"LD_PRELOAD": runtimes[0], "ASAN_OPTIONS": "detect_leaks=0"} if runtimes else {}
    return {**os.environ, **sim.env, **preload}


def child(code):
    start = "from pynvml import *; nvmlInit(); gpu = nvmlDeviceGetHandleByIndex(0)\n"
    return [sys.executable, "-c", start + code]


@pytest.mark.parametrize(
    ("boards", "message"),
    [
        ("voodoo", "unknown board 'voodoo'"),
        ("datacenter:colour=red", "unknown override 'colour'"),
        ("datacenter:period_ms=0", "bad value '0' for period_ms"),
        ("datacenter*60,pascal*5", "more than 64 boards"),
        ("replay", "needs file=PATH"),
        ("replay:file={}/absent.csv", "No such file"),
        ("replay:file={}/bad.csv", "cannot read line 2"),
        ("ideal:meter={}/bad.csv", "only a replay takes meter=PATH"),
        ("replay:file={0}/polls.csv:meter={0}/polls.csv", "polls.csv: cannot read line 1"),
        ("replay:file={0}/polls.csv:meter={0}/unsorted.csv", "unsorted.csv: cannot read line 3"),
    ],
)
def test_bad_boards_are_refused(tmp_path, boards, message):
    (tmp_path / "bad.csv").write_text("t_ms,gpu,source,value\n0,0,volts,12\n")
    (tmp_path / "polls.csv").write_text("t_ms,util_pct,power_w,instant_w\n0,0,56,57\n")
    (tmp_path / "unsorted.csv").write_text("t_ms,meter_w\n1,60\n0,60\n")
    with pytest.raises(ValueError, match=message):
        nvsim.Sim(boards.format(tmp_path), tmp_path / "state")


def test_sims_in_one_process_stay_apart(tmp_path):
    one, two = nvsim.Sim("ideal", tmp_path / "1"), nvsim.Sim("pascal*2", tmp_path / "2")
    one.set_power(500)
    now_ns = time.monotonic_ns()
    energies_j = [sim.true_energy_j(now_ns, now_ns + 1000 * MS) for sim in (two, one)]
    assert energies_j == pytest.approx([140, 500])


def test_workload_script_drives_the_boards_of_other_processes(tmp_path):
    sim = nvsim.Sim("ideal*2", tmp_path / "state")
    start_ns = time.monotonic_ns()
    command = [sys.executable, nvsim.__file__, "270:0.2", "570:0.6"]
    subprocess.run(command, env={**os.environ, **sim.env}, check=True)
    end_ns = time.monotonic_ns()
    # Sleeps overshoot on a busy machine, so look for the levels rather than their energy.
    times_ns = range(start_ns, end_ns + MS, MS)
    levels_w = [round(sim.true_energy_j(ns, ns + 1000, gpu=1) * 1e6) for ns in times_ns]
    held_w = [level_w for level_w in dict.fromkeys(levels_w) if levels_w.count(level_w) > 1]
    assert (held_w, levels_w[-1]) == ([70, 270, 570], 70)


@pytest.mark.parametrize(
    ("old_driver", "expected"), [(False, "580 0 0 0 0 0"), (True, "450 3 13 13 13 13")]
)
def test_old_driver_lacks_the_newer_calls(tmp_path, old_driver, expected):
    code = """
def status(call, *arguments):
    try:
        call(gpu, *arguments)
    except NVMLError as error:
        return error.value
    return 0
assert nvmlDeviceGetPowerUsage(gpu) == 70000
print(nvmlSystemGetDriverVersion()[:3], nvmlDeviceGetFieldValues(gpu, [186])[0].nvmlReturn,
      status(nvmlDeviceGetTemperatureV, 0), status(nvmlDeviceGetMemoryInfo, nvmlMemory_v2),
      status(nvmlDeviceGetComputeRunningProcesses_v3),
      status(nvmlDeviceGetCurrentClocksEventReasons))
"""
    sim = nvsim.Sim("datacenter", tmp_path / "state", old_driver=old_driver, noise_w=0)
    assert subprocess.check_output(child(code), env=child_env(sim), text=True).strip() == expected


def test_forked_child_must_initialise_again(tmp_path):
    code = """
import os
if os.fork() == 0:
    try:
        nvmlDeviceGetPowerUsage(gpu)
    except NVMLError_Uninitialized:
        nvmlInit()
        print(nvmlDeviceGetPowerUsage(gpu), flush=True)
    os._exit(0)
os.wait()
"""
    sim = nvsim.Sim("datacenter", tmp_path / "state", noise_w=0)
    assert subprocess.check_output(child(code), env=child_env(sim)) == b"70000\n"


def test_counter_read_burns_real_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(nvml, "nvmlLib", nvsim.Sim("datacenter", tmp_path / "state").library)
    nvml.nvmlInit()
    gpu = nvml.nvmlDeviceGetHandleByIndex(0)
    wall_s, cpu_s = time.monotonic(), time.thread_time()
    for _ in range(25):
        counter_j(gpu)
    assert time.monotonic() - wall_s >= 0.1
    assert time.thread_time() - cpu_s > 0.01  # It may have had to share its core.


def test_slow_call_sleeps(tmp_path, monkeypatch):
    sim = nvsim.Sim("ideal:slow_share=1:slow_ms=10", tmp_path / "state")
    monkeypatch.setattr(nvml, "nvmlLib", sim.library)
    nvml.nvmlInit()
    gpu = nvml.nvmlDeviceGetHandleByIndex(0)
    wall_s, cpu_s = time.monotonic(), time.thread_time()
    for _ in range(20):
        nvml.nvmlDeviceGetPowerUsage(gpu)
    assert time.monotonic() - wall_s >= 0.2
    assert time.thread_time() - cpu_s < 0.02


def test_killed_process_does_not_wedge_the_others(tmp_path):
    sim = nvsim.Sim("geforce", tmp_path / "state", free_calls=True)
    poll = child("print(flush=True)\nwhile True: nvmlDeviceGetTotalEnergyConsumption(gpu)")
    for _ in range(5):
        calls = sim.calls(0, "counter")
        with subprocess.Popen(poll, env=child_env(sim), stdout=subprocess.PIPE) as poller:
            poller.stdout.readline()
            deadline_s = time.monotonic() + 5
            while sim.calls(0, "counter") < calls + 100 and time.monotonic() < deadline_s:
                time.sleep(0.001)
            poller.kill()
        assert sim.calls(0, "counter") >= calls + 100
