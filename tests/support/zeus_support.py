"""For the bodies of the Zeus drop-in's tests, which run in a child: see sdk_child.py."""

import contextlib
import csv
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

from rapl import Powercap

NOBODY = 65534
ZERO = "The energy consumption of one or more GPUs was measured as zero"


def fake_torch(has_cuda=True, wait=None):
    """Returns the list of the GPUs that were waited for."""
    waits = []

    def synchronize(gpu):
        waits.append(gpu)
        if wait:
            wait()

    cuda = SimpleNamespace(is_available=lambda: has_cuda, synchronize=synchronize)
    sys.modules["torch"] = SimpleNamespace(cuda=cuda, __version__="2.0")
    return waits


def no_frameworks():
    sys.modules.update(torch=None, jax=None, cupy=None)


def window(monitor, seconds=0.0, action=None, **options):
    monitor.begin_window("w", sync_execution=False)
    if action:
        action()
    if seconds:
        time.sleep(seconds)
    return monitor.end_window("w", sync_execution=False, **options)


def read_log(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def unreached_window(monitor, **options):
    """A reading can fall in the shortest window, but not in many in a row."""
    for _ in range(20):
        time.sleep(0.003)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = window(monitor, **options)
        if caught:
            warnings.warn(caught[-1].message, stacklevel=1)
            break
    return result


@contextlib.contextmanager
def two_packages():
    """RAPL with DRAM on the second package only, beside zones that are not packages."""
    with tempfile.TemporaryDirectory() as directory:
        os.umask(0o022)
        os.chmod(directory, 0o755)
        os.environ["JOULES_SYSFS_ROOT"] = f"{directory}/sys"
        tree = Powercap(Path(directory, "sys"))
        tree.add("intel-rapl:0", "package-0", 100, wraps_after_j=5)
        tree.add("intel-rapl:0:0", "core", 60)
        tree.add("intel-rapl:1", "package-1", 50)
        tree.add("intel-rapl:1:0", "dram", 20, unit="server-dram")
        tree.add("intel-rapl:2", "psys", 400)
        yield tree


@contextlib.contextmanager
def unprivileged(tree=None):
    """Without root's rights, and so without those to the tree's counters."""
    for zone in tree.zones.values() if tree else ():
        zone.counter.chmod(0)
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)
