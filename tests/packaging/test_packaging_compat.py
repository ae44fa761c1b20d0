"""`pip install . ./compat` into a clean environment, and each tool's name in use there."""

import re
import subprocess
import venv
from pathlib import Path

import pytest
import test_packaging
from test_packaging import BUILD_ENV, PIP, VERSION, run

pytestmark = pytest.mark.packaging

repository = test_packaging.repository

MEASURE = """
import importlib.metadata, time, matcha, zeus.profile, zeus.show_env
from zeus.monitor import ZeusMonitor
monitor = ZeusMonitor()
monitor.begin_window("nap", sync_execution=False)
time.sleep(0.3)
nap = monitor.end_window("nap", sync_execution=False)
print(zeus.__file__, importlib.metadata.version("joules-compat"), nap.total_energy / nap.time)
"""


def test_install_beside_joules(repository, tmp_path, env, simulate):
    prefix = tmp_path / "venv"
    venv.create(prefix, symlinks=True)
    # The build tools are in this environment, and the scripts must name the new one's Python.
    wheel = ["wheel", "--no-index", "--no-build-isolation", "--wheel-dir", tmp_path]
    run(*PIP, *wheel, ".", "./compat", env=BUILD_ENV, cwd=repository)
    run(*PIP, "--python", prefix, "install", "--no-index", *tmp_path.glob("*.whl"))
    assert list(tmp_path.glob(f"joules_compat-{VERSION}-py3-none-any.whl"))

    simulate(noise_w=0).set_power(250)
    del env["PYTHONPATH"]
    options = {"env": env, "cwd": prefix}
    path, version, power_w = run("bin/python", "-c", MEASURE, **options).stdout.split()
    assert Path(path).is_relative_to(prefix) and Path(path).with_name("py.typed").exists()
    assert version == VERSION and float(power_w) == pytest.approx(250, rel=0.02)

    line = run("bin/matcha", "run", "sleep", "0.3", **options).stdout
    power_w = re.fullmatch(r"matcha_energy .*avg_power:([\d.]+)W.*\n", line)[1]
    assert float(power_w) == pytest.approx(250, rel=0.05)
    usage = subprocess.run(["bin/timemory-nvml", "--help"], capture_output=True, **options)
    assert b"timemory-nvml" in usage.stdout + usage.stderr
