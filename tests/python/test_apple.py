"""The Python package on the fake IOReport."""

import pytest
from applesim import Mac
from sdk_child import python

PROLOGUE = """
import time, joules, applesim
mac = applesim.Mac.attach()

def true_j(result, *rails):
    start_ns = int(result.start_s * 1e9)
    end_ns = start_ns + int(result.duration_s * 1e9)
    return sum(mac.true_energy_j(rail, start_ns, end_ns) for rail in rails or applesim.IDLE_W)
"""


@pytest.fixture
def mac(env, simulate, tmp_path):
    simulate("")
    mac = Mac(tmp_path / "mac", "M1 Ultra")
    env.update(mac.env)
    return mac


def succeeds(code, env):
    done = python(f"exec({PROLOGUE!r})\nif True:{code}", "-W", "error", env=env)
    assert done.returncode == 0, done.stderr


def test_windows_and_the_run_are_right_and_closing_releases_everything(mac, env):
    code = """
        with joules.Meter(scope="all") as meter:
            steps = []
            for n, power_w in enumerate([30, 34, 28]):
                mac.set_power(cpu=power_w, gpu=power_w / 2, ane=power_w / 5, dram=3)
                with meter.step(n) as step:
                    time.sleep(1)
                steps.append(step)
        for result in [*(step.result() for step in steps[1:]), meter.summary()]:
            assert abs(result.energy_j / true_j(result) - 1) < 0.01, (result, true_j(result))
        del meter, step, steps, result
    """
    succeeds(code, env)
    assert mac.references() == (0, 5)


def test_a_window_shorter_than_a_batch_waits_for_it(mac, env):
    mac.batch(age_s=0.3)
    code = """
        with joules.Meter(scope="cpu") as meter:
            with meter.window("short") as window:
                time.sleep(0.1)
            result = window.result()
        assert result.complete and abs(result.energy_j / true_j(result, "cpu") - 1) < 0.01, result
        assert result.error_j > result.energy_j
    """
    succeeds(code, env)


def test_raw_counters_and_frozen_ones(mac, env):
    mac.freeze()
    code = """
        devices = {device.id: device for device in joules.devices()}
        mac.set_power(gpu=10)
        time.sleep(0.1)
        def read():
            return time.monotonic_ns(), devices["gpu-0"].energy_j(), time.monotonic_ns()
        before_ns, first_j, start_ns = read()
        time.sleep(3.2)
        end_ns, last_j, after_ns = read()
        assert (end_ns - start_ns) / 1e8 <= last_j - first_j <= (after_ns - before_ns) / 1e8
        try:
            devices["cpu-0"].energy_j()
        except joules.DeviceError:
            pass
        else:
            raise AssertionError("a frozen counter gave a reading")
    """
    succeeds(code, env)


def test_a_python_whose_clock_is_not_the_meters_is_refused(env):
    code = "import sys; sys.platform, sys.version_info = 'darwin', (3, 9, 6); import joules"
    assert "joules needs Python 3.10" in python(code, env=env).stderr
