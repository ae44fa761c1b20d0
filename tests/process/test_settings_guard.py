"""Settings come back after a kill, for bench, configured() and the tuner.

JOULES_STRESS=all makes it 200 kills.
"""

import contextlib
import ctypes
import os
import random
import signal
import subprocess
import sys
import time

import pytest
from cli_harness import PATIENCE_S, wait_until
from paths import WORKLOADS
from sdk_child import python
from serve_harness import Relay

pytestmark = pytest.mark.unsanitized

KILLS = 200 if os.environ.get("JOULES_STRESS") == "all" else 12
OWNERS = ["bench", "configured", "tuner"]


def settings(sim):
    """Each board's limit, persistence mode and clocks, with the load off."""
    sim.set_idle()
    found, value, nvml = [], ctypes.c_uint(), sim.library
    for gpu in range(sim.gpu_count):
        handle = ctypes.c_void_p()
        nvml.nvmlDeviceGetHandleByIndex_v2(gpu, ctypes.byref(handle))
        assert nvml.nvmlDeviceGetPersistenceMode(handle, ctypes.byref(value)) == 0
        found += [sim.limit_w(gpu), value.value]
        for clock in (0, 2):
            assert nvml.nvmlDeviceGetClockInfo(handle, clock, ctypes.byref(value)) == 0
            found.append(value.value in (345, 1980, 2619))  # It is not locked.
    return found


@pytest.fixture
def sim(cli, simulate):
    """Boards whose calls take long enough for a kill to fall inside one."""
    sim = simulate("datacenter:root=1:call_ms=1*2")
    sim.library.nvmlInit_v2()
    handle = ctypes.c_void_p()
    sim.library.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(handle))
    sim.library.nvmlDeviceSetPowerManagementLimit(handle, 650_000)
    return sim


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_any_moment_leaves_no_setting_changed(cli, sim, public, seed, record_property):
    owner, whole_group, relayed = OWNERS[seed % 3], seed // 3 % 2, seed // 6 % 2
    env, found = cli.env, settings(sim)
    if relayed:
        Relay(cli, public / "relay.sock", "--allow-controls")
        boards = env["NVSIM_BOARDS"].replace("root=1", "root=0")
        env = {**env, "NVSIM_BOARDS": boards, "JOULES_SOCKET": str(public / "relay.sock")}
    command = [sys.executable, WORKLOADS / "changes_settings.py", owner, "fork"]
    if owner == "bench":
        command = [cli.binary, "bench", "--power-limits", "600,300", "-c0", "-r9999", "true"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=env, start_new_session=True, **pipes) as job:
        try:
            wait_until(lambda: [sim.limit_w(0), sim.limit_w(1)] != [650, 700])
            time.sleep(random.Random(seed).expovariate(1 / (0.5 if owner == "tuner" else 0.05)))
            assert job.poll() is None, job.stderr.read()
            (os.killpg if whole_group else os.kill)(job.pid, signal.SIGKILL)
            killed_s = time.monotonic()
            wait_until(lambda: settings(sim) == found)
            record_property("restored_s", time.monotonic() - killed_s)
            time.sleep(0.4 * relayed)  # A request may have been on its way.
            wait_until(lambda: settings(sim) == found)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def test_the_guard_does_not_keep_the_jobs_pipes_open(cli, sim):
    found = settings(sim)
    command = [sys.executable, WORKLOADS / "changes_settings.py", "configured"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=cli.env, **pipes) as job:
        try:
            wait_until(lambda: sim.limit_w(1) != 700)
            sim.fault(-1, "hang")
        finally:
            job.kill()
        try:
            job.communicate(timeout=PATIENCE_S)
            assert sim.limit_w(1) != 700  # The guard is still waiting for the driver.
        finally:
            sim.fault(-1, "none")
    wait_until(lambda: settings(sim) == found)


def test_a_block_that_has_ended_leaves_no_guard_and_no_note(cli, sim):
    code = """
        import joules, os
        first, second = joules.devices().gpus
        with first.configured(power_limit_w=500):
            pass
        try:
            print("left a child", os.waitpid(-1, os.WNOHANG), flush=True)
        except ChildProcessError:
            pass
        with second.configured(power_limit_w=500):
            with first.configured(power_limit_w=400):
                pass
            first.set_power_limit(300)
            os._exit(0)
    """
    done = python(code, env=cli.env)
    assert (done.stdout, done.stderr) == ("", "")
    wait_until(lambda: sim.limit_w(1) == 700)
    assert sim.limit_w(0) == 300


def test_without_the_command_a_block_warns_and_still_restores(cli, sim):
    code = """
        import joules, joules.command
        joules.command.find = lambda directories: None
        gpu = joules.devices()[0]
        with gpu.configured(power_limit_w=500):
            print(gpu.power_limit_w())
    """
    done = python(code, env=cli.env)
    assert (done.stdout, sim.limit_w(0)) == ("500.0\n", 650)
    assert "A kill would leave GPU 0" in done.stderr and "command is missing" in done.stderr
