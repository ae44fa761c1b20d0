"""The NVML back end's raw reads, and what it says when the driver is missing or broken."""

import json
import subprocess
import sys
import time

import pytest
from paths import BUILD

TOOLS = BUILD / "tests" / "sensor"
MS = 1_000_000


@pytest.fixture
def read_ports(env):
    def read():
        found = json.loads(subprocess.check_output([TOOLS / "read_ports"], env=env))
        return found["ports"], [n for n in found["notices"] if n["sensor"] == "nvml"]

    return read


def sources(port):
    readings = {key: port[f"{key}_w"] for key in ("instant", "average", "memory")}
    readings.update(buffer=port["buffer"], counter=port["counter_j"][0])
    assert not {"failed", "lost"} & {value for value in readings.values() if isinstance(value, str)}
    return {key for key, value in readings.items() if value != "unsupported"}


@pytest.mark.parametrize(
    ("board", "old_driver", "expected"),
    [
        ("datacenter", False, "instant average memory buffer counter"),
        ("datacenter", True, "average buffer counter"),
        ("datacenter:usage=0", False, "instant average memory buffer counter"),
        ("nobuffer", False, "instant average memory counter"),
        ("a100", False, "instant buffer counter"),
        ("a100", True, "instant buffer counter"),
        ("pascal", False, "instant"),
        ("pascal", True, "instant"),
        ("geforce", False, "instant average buffer counter"),
        ("gh200", False, "instant average memory buffer"),
        ("gh200:gpu_scope=0", False, "memory buffer"),
        ("gh200:name=NVIDIA GB200", False, "instant average memory buffer"),
        ("estimate-only", False, "buffer"),
        ("jetson", False, ""),
    ],
)
def test_sources(simulate, read_ports, board, old_driver, expected):
    sim = simulate(board, old_driver=old_driver, noise_w=0)
    (port,), notices = read_ports()
    assert sources(port) == set(expected.split())
    assert port["id"] == sim.uuid(0)
    assert not notices
    for key in {"instant", "average"} & sources(port):
        assert port[f"{key}_w"] == pytest.approx(70)


def test_opening_never_reads_the_counter(simulate, read_ports):
    sim = simulate("geforce")
    (port,), _ = read_ports()
    assert sim.calls(0, "counter") == len(port["counter_j"]) == 3


def test_every_route_gives_the_same_counter(simulate, read_ports):
    sim = simulate()
    sim.fault(0, "frozen")
    (port,), _ = read_ports()
    assert port["counter_j"] == [port["counter_j"][0]] * 3
    assert port["counter_j"][0] > 0
    assert len(port["buffer"]) == 120
    assert port["buffer"][-1][0] == pytest.approx(time.time_ns(), abs=30e9)
    assert port["buffer_again"] == []


def test_a_driver_that_takes_liberties(env, read_ports):
    env["LD_LIBRARY_PATH"] = str(TOOLS / "unruly")
    (port,), _ = read_ports()
    assert (port["instant_w"], port["average_w"]) == (123.456, 54.321)
    assert port["memory_w"] == "unsupported"
    assert port["counter_j"] == ["unsupported", "unsupported", "failed"]
    assert port["buffer"] == [[n * MS, n * 10] for n in (1, 2, 3, 4)]
    assert port["buffer_again"] == []
    assert (port["id"], port["power_limit_w"], port["max_power_w"]) == ("nvml-0", 0, 3500)


# Name, architecture, period and window in ms, and whether counter reads may lose energy.
MODELS = [
    ("Tesla P100-PCIE-16GB", 4, 20, 10, False),
    ("Tesla V100-SXM2-32GB", 5, 20, 10, False),
    ("NVIDIA GeForce GTX 1080 Ti", 4, 20, 10, True),
    ("Quadro P4000", 4, 20, 10, True),
    ("NVIDIA TITAN V", 5, 20, 10, True),
    ("Tesla T4", 6, 100, 100, False),
    ("Quadro RTX 8000", 6, 100, 21, True),
    ("NVIDIA GeForce RTX 2080 Ti", 6, 100, 100, True),
    ("NVIDIA A100-SXM4-80GB", 7, 100, 25, False),
    ("NVIDIA A800 80GB PCIe", 7, 100, 25, False),
    ("NVIDIA A30", 7, 100, 25, False),
    ("NVIDIA A10G", 7, 100, 100, False),
    ("NVIDIA RTX A1000", 7, 100, 100, True),
    ("NVIDIA RTX A3000 Laptop GPU", 7, 100, 100, True),
    ("NVIDIA L40S", 8, 100, 100, False),
    ("NVIDIA RTX 2000 Ada Generation", 8, 100, 100, True),
    ("NVIDIA H200", 9, 100, 25, False),
    ("NVIDIA B200", 10, 100, 25, False),
    ("NVIDIA GeForce RTX 5090", 10, 100, 100, True),
    ("NVIDIA Graphics Device", 99, 100, 25, False),
]


@pytest.mark.parametrize("knows_architecture", [True, False])
def test_models(simulate, read_ports, knows_architecture):
    simulate(
        ",".join(
            f"datacenter:name={name}:arch={arch if knows_architecture else -1}:instant=0"
            for name, arch, *_ in MODELS
        ),
        free_calls=True,
    )
    ports, _ = read_ports()
    found = [
        (p["name"], p["period_ns"] / MS, p["window_ns"] / MS, p["counter_lossy"]) for p in ports
    ]
    assert found == [(name, *traits) for name, _, *traits in MODELS]
    # Without the instant field, only these may offer the plain power call in its place.
    ga100 = ("NVIDIA A100-SXM4-80GB", "NVIDIA A800 80GB PCIe", "NVIDIA A30")
    assert [p["name"] for p in ports if "instant" in sources(p)] == [
        name for name, arch, *_ in MODELS if arch <= 6 or name in ga100
    ]


def test_an_unknown_name_falls_back_on_the_architecture(simulate, read_ports):
    simulate(",".join(f"datacenter:name=Prototype:arch={arch}" for arch in (5, 6, 8, 9)))
    ports, _ = read_ports()
    assert [port["window_ns"] / MS for port in ports] == [10, 100, 100, 25]
    assert {(port["power_limit_w"], port["max_power_w"]) for port in ports} == {(700, 1750)}


@pytest.mark.parametrize(
    ("status", "code", "fix"),
    [
        (4, "denied", "/dev/nvidia"),
        (9, "unloaded", "modprobe"),
        (18, "mismatch", "Reboot"),
        (999, "broken", "restart"),
        (11, "broken", "dmesg"),
    ],
)
def test_a_broken_driver_has_its_own_cause_and_fix(simulate, read_ports, status, code, fix):
    simulate(init_error=status)
    ports, (notice,) = read_ports()
    assert (ports, notice["code"], notice["warning"]) == ([], code, True)
    assert f"error {status}" in notice["message"]
    assert fix in notice["fix"]


def test_a_file_that_is_no_library(tmp_path, env, read_ports):
    (tmp_path / "libnvidia-ml.so.1").touch()
    env["LD_LIBRARY_PATH"] = str(tmp_path)
    _, (notice,) = read_ports()
    assert (notice["code"], notice["warning"]) == ("broken", True)
    assert str(tmp_path) in notice["message"]


def has_real_driver():
    command = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libnvidia-ml.so.1')"]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.skipif(has_real_driver(), reason="this machine's own driver cannot be hidden")
@pytest.mark.parametrize(
    ("sign", "code"),
    [(None, "absent"), ("nouveau", "absent"), ("nvidia", "library"), ("proc", "library")],
)
def test_a_missing_library_matters_only_beside_a_driver(sysfs, read_ports, sign, code):
    if sign == "proc":
        (sysfs.parent / "proc" / "driver" / "nvidia").mkdir(parents=True)
    elif sign:
        device = sysfs / "bus" / "pci" / "devices" / "0000:1a:00.0"
        driver = sysfs / "bus" / "pci" / "drivers" / sign
        device.mkdir(parents=True)
        driver.mkdir(parents=True)
        (device / "vendor").write_text("0x10de\n")
        (device / "class").write_text("0x030200\n")
        (device / "driver").symlink_to(driver)
        (driver / device.name).symlink_to(device)
    _, (notice,) = read_ports()
    assert (notice["code"], notice["warning"]) == (code, code == "library")


def test_a_hanging_driver_is_given_up_and_may_wake_later(simulate, env, joules_bin):
    simulate().fault(0, "hang")
    job = "import nvsim, time; nvsim.Sim.attach().fault(0, 'none'); time.sleep(0.3); exit(7)"
    command = [joules_bin, "run", sys.executable, "-c", job]
    start_s = time.monotonic()
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert time.monotonic() - start_s >= 10
    assert result.returncode == 7
    assert result.stderr.count("no progress for 10 s") == 1
    assert "total:" not in result.stderr
