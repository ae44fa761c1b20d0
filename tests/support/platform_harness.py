"""What the tests of the sysfs back ends share."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from live_sysfs import Draw, Machine
from paths import BUILD

NOBODY = 65534
H100 = Draw(70, 70)


def near(true_j, share=0.01):
    return pytest.approx(true_j, rel=share)


def work_in_steps(machine):
    """A job that starts with the run, pauses once, and ends with it after 3 s."""
    for at_s, level in ((0.004, 1), (1.2, 0.1), (1.63, 0.8), (2.999, 0)):
        machine.set_load(level, at_s)


def add_package(machine, draw, number=0, **timing):
    files = {"name": f"package-{number}", "max_energy_range_uj": 65532610987}
    counter = machine.write(f"class/powercap/intel-rapl:{number}", **files) / "energy_uj"
    machine.reading(counter, "energy", draw, 1e6, **timing)
    return counter


def counted(run):
    return [name for name, device in run["devices"].items() if device["in_total"]]


def codes(run, warnings_only=False):
    """Those of the notices that a machine with none of these devices would not get."""
    ours = [n for n in run["notices"] if n["warning"] or n["sensor"] not in ("nvml", "rapl")]
    return [n["code"] for n in ours if n["warning"] or not warnings_only]


def as_ordinary_user(build, env):
    """The ports and notices that such a user gets on the machine that `build` makes."""
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory) / "sys"
        root.mkdir()
        build(Machine(root, virtual=True))
        for path in (root.parent, *root.parent.rglob("*/")):
            path.chmod(0o755)
        program = shutil.copy(BUILD / "tests" / "sensor" / "read_ports", directory)
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        env = {**env, "JOULES_SYSFS_ROOT": str(root)}
        return json.loads(subprocess.check_output([program], env=env, **user))
