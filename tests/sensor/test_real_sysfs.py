"""The AMD and Intel back ends on the sysfs values of real GPUs.

The values are the test snapshots of LACT, in $JOULES_DATA/sysfs/gpus.csv. Each is one moment, so
power is steady and counters stand still.
"""

import csv
import json
import os
import struct
import subprocess
from pathlib import Path

import pytest
from paths import BUILD
from platform_harness import codes, near

DATA = os.environ.get("JOULES_DATA")
pytestmark = pytest.mark.skipif(not DATA, reason="JOULES_DATA is not set")


class Snapshot:
    def __init__(self, rows):
        self.driver, self.address = rows[0]["driver"], rows[0]["pci"]
        self.files = {
            row["path"]: bytes.fromhex(row["value"])
            if row["encoding"] == "hex"
            else f"{row['value']}\n".encode()
            for row in rows
        }

    def hwmon(self, name):
        """A file's millionths as whole units, or None if there is no such file."""
        values = [int(data) / 1e6 for path, data in self.files.items() if Path(path).name == name]
        return values[0] if values else None

    def build(self, machine, address=None):
        device = machine.write(f"devices/pci0000:00/{address or self.address}")
        machine.link(f"bus/pci/drivers/{self.driver}/{device.name}", device)
        for path, data in self.files.items():
            (machine.write((device / path).parent) / Path(path).name).write_bytes(data)
        for hwmon in device.glob("hwmon/*"):
            machine.link(hwmon / "device", device)
            machine.link(f"class/hwmon/{hwmon.name}", hwmon)
        return device


def load_snapshots():
    rows = {}
    if DATA:
        with open(Path(DATA) / "sysfs" / "gpus.csv", newline="") as file:
            for row in csv.DictReader(file):
                rows.setdefault(row["board"], []).append(row)
    return {board: Snapshot(its_rows) for board, its_rows in rows.items()}


SNAPSHOTS = load_snapshots()
AMD = [board for board, snapshot in SNAPSHOTS.items() if snapshot.driver == "amdgpu"]
# For each channel, what follows the GPU's id, and the file that it must read.
INTEL = {
    "a380-i915": {"": "energy1_input"},
    "a380-xe": {"": "energy2_input"},
    "b580": {"": "energy1_input", "/pkg": "energy2_input"},
    "b580-6.16": {"": "energy2_input"},
}
WITHOUT_A_METER = ["hd7870", "cometlake", "tigerlake"]


@pytest.fixture
def read_ports(env):
    program = BUILD / "tests" / "sensor" / "read_ports"
    env = {**env, "NVSIM_BOARDS": ""}
    return lambda: json.loads(subprocess.check_output([program], env=env))["ports"]


def reading(value):
    return "unsupported" if value is None else pytest.approx(value, abs=1e-6)


def test_every_board_is_covered():
    assert sorted([*AMD, *INTEL, *WITHOUT_A_METER]) == sorted(SNAPSHOTS)
    assert len(SNAPSHOTS) >= 25


@pytest.mark.parametrize("board", AMD)
def test_an_amd_gpu_is_one_channel_with_its_own_readings(machine, read_ports, board):
    snapshot = SNAPSHOTS[board]
    snapshot.build(machine)
    (port,) = read_ports()
    assert (port["id"], port["shared"]) == (f"amdgpu-{snapshot.address}", False)
    assert ("APU" in port["name"]) == (board in ("phoenix", "strixpoint", "vangogh"))
    assert port["instant_w"] == reading(snapshot.hwmon("power1_input"))
    assert port["average_w"] == reading(snapshot.hwmon("power1_average"))
    assert port["power_limit_w"] == (snapshot.hwmon("power1_cap") or 0)

    table = snapshot.files.get("gpu_metrics", b"")
    ticks = struct.unpack_from("<Q", table, 24)[0] if table[2:4] == b"\1\3" else 0
    assert port["counter_j"] == [reading(ticks / 2**16 or None)]


@pytest.mark.parametrize("board", ["rx6900xt", "rx7600s", "rx7800xt", "rx9070"])
def test_a_real_table_gives_the_power_that_hwmon_does(machine, read_ports, board):
    snapshot = SNAPSHOTS[board]
    next(snapshot.build(machine).glob("hwmon/*/power1_average")).unlink()
    (port,) = read_ports()
    assert port["average_w"] == snapshot.hwmon("power1_average")


@pytest.mark.parametrize("board", AMD)
def test_an_amd_gpu_is_measured_by_its_power_or_not_at_all(machine, measure, board):
    snapshot = SNAPSHOTS[board]
    snapshot.build(machine)
    run = measure(3)
    power_w = snapshot.hwmon("power1_input") or snapshot.hwmon("power1_average")
    if power_w is None:
        assert (run["energy_j"], codes(run)) == (None, ["unsupported"])
    else:
        assert (run["energy_j"], run["complete"]) == (near(3 * power_w), True)
        # Only this board has a counter, which fails its trial by standing still.
        assert codes(run) == (["counter"] if board == "rx6900xt" else [])


def test_a_radeon_that_idles_below_a_watt_is_not_a_second_die(machine, read_ports):
    snapshot = SNAPSHOTS["rx7600s"]
    resting = snapshot.build(machine, "0000:04:00.0")
    (hwmon,) = resting.glob("hwmon/*")
    machine.write(hwmon, power1_average=0)
    table = bytearray(snapshot.files["gpu_metrics"])
    struct.pack_into("<H", table, 22, 0)
    (resting / "gpu_metrics").write_bytes(table)
    (machine.root / "class/hwmon" / hwmon.name).unlink()  # Its twin has the same number.
    snapshot.build(machine)
    assert [(port["average_w"], port["shared"]) for port in read_ports()] == [
        (1, False),
        (0, False),
    ]


@pytest.mark.parametrize("board", INTEL)
def test_an_intel_gpu_reads_its_widest_working_counter(machine, read_ports, board):
    snapshot = SNAPSHOTS[board]
    snapshot.build(machine)
    assert {port["id"]: (port["inside"], port["counter_j"]) for port in read_ports()} == {
        f"intel-{snapshot.address}{part}": (part != "", [reading(snapshot.hwmon(file))])
        for part, file in INTEL[board].items()
    }


@pytest.mark.parametrize("duration_s", [0.05, 0.5, 3, 30])
@pytest.mark.parametrize("board", INTEL)
def test_an_intel_counter_that_stands_still_is_not_0_joules(machine, measure, board, duration_s):
    SNAPSHOTS[board].build(machine)
    run = measure(duration_s, spans=[(0, duration_s / 2)])
    results = [run, run["devices"][f"intel-{SNAPSHOTS[board].address}"], *run["spans"]]
    assert [(result["energy_j"], result["complete"]) for result in results] == [(None, False)] * 3


def test_an_intel_package_that_stands_still_is_not_0_joules(machine, measure):
    snapshot = SNAPSHOTS["b580"]
    snapshot.build(machine)
    assert measure()["devices"][f"intel-{snapshot.address}/pkg"]["energy_j"] is None


@pytest.mark.parametrize("board", WITHOUT_A_METER)
def test_a_gpu_without_a_meter_has_no_channel(machine, read_ports, measure, board):
    SNAPSHOTS[board].build(machine)
    assert (read_ports(), measure()["energy_j"]) == ([], None)
