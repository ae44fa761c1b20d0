"""The Zeus drop-in on the doubles of AMD GPUs, Jetsons and Macs, and through a relay."""

import textwrap

import amdgpu
import boards
import pytest
from applesim import Mac
from live_sysfs import Draw, Machine
from nvsim import Sim
from sdk_child import python
from serve_harness import Relay, two_sockets

PRELUDE = """
import os, sys, time
from sdk_child import caught_warnings, close_to, raises
from zeus.device import get_cpus, get_gpus, get_soc
from zeus.device.gpu import *
from zeus.monitor import PowerMonitor, ZeusMonitor
from zeus_support import window
"""


@pytest.fixture
def check(env):
    def run(code, *arguments, **variables):
        source = f"{PRELUDE}arguments = {arguments!r}\n{textwrap.dedent(code)}"
        done = python(source, env={**env, **variables})
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def machine(env, sysfs, simulate):
    simulate("")
    machine = Machine(sysfs)
    machine.set_load(1, -5)
    env.update(machine.env)
    return machine


def test_amd_readings_in_hip_order(machine, check):
    for bus, chip, power_w in [(0x30, "mi300x", 500), (0x10, "mi100", 200), (0x20, "mi210", 300)]:
        amdgpu.Card(machine, chip, bus, Draw(50, power_w))
    code = """
        gpus = get_gpus()
        assert type(gpus).__name__ == "AMDGPUs" and [gpu.gpu_index for gpu in gpus.gpus] == [0, 2]
        assert gpus.get_name(0) == "AMD Instinct MI100" and gpus.get_gpu_temperature(0) == 63
        assert close_to(gpus.get_average_power_usage(0), 200_000)
        assert close_to(gpus.get_instant_power_usage(1), 500_000)
        assert [gpus.supports_get_total_energy_consumption(i) for i in (0, 1)] == [False, True]
        assert gpus.get_supported_graphics_clocks(1) == [1700, 500]
        assert gpus.get_power_management_limit(1) == 550_000
        for read in ("instant_power_usage", "average_memory_power_usage", "persistence_mode"):
            with raises(ZeusGPUNotSupportedError):
                getattr(gpus, f"get_{read}")(0)

        result = window(ZeusMonitor(), 1)
        assert close_to(result.gpu_energy[0], 200 * result.time, 0.05)
        assert close_to(result.gpu_energy[1], 500 * result.time, 0.05)
        assert [d.value for d in PowerMonitor([0]).measurement_domains] == ["device_average"]
    """
    check(code, HIP_VISIBLE_DEVICES="1,0")


def test_an_mi250s_even_die_reports_both(machine, check):
    for bus, chip in enumerate(["mi250", "mi250-die1"] * 2, 0x10):
        amdgpu.Card(machine, chip, bus)
    check("""
        gpus = get_gpus()
        assert len(gpus) == 4
        assert close_to(gpus.get_average_power_usage(2), 500_000)
        assert gpus.get_name(3) == "AMD Instinct MI250X"
        for read in (gpus.get_average_power_usage, gpus.get_total_energy_consumption):
            with raises(ZeusGPUNotSupportedError, "part of GPU 2"):
                read(3)
        with raises(ZeusGPUNotSupportedError, "part of GPU 0"):
            ZeusMonitor([1])
        assert list(window(ZeusMonitor(), 0.3).gpu_energy) == [0, 2]
    """)


def test_nvidia_comes_first_and_vendors_are_not_mixed(machine, simulate, check):
    amdgpu.Card(machine, "mi300x", 0x10)
    simulate()
    check("assert [gpu.get_name()[:6] for gpu in get_gpus().gpus] == ['NVIDIA']")


@pytest.mark.parametrize(
    ("module", "jetpack", "rails"),
    [
        ("nano", 4, ("POM_5V_CPU", "POM_5V_GPU")),
        ("agx-orin", 5, ("VDD_CPU_CV", "VDD_GPU_SOC")),
        ("orin-nx", 5, ("VDD_CPU_GPU_CV", None)),
    ],
)
def test_jetson(machine, check, module, jetpack, rails):
    draws = boards.add_jetson(machine, module, jetpack)
    powers_w = [rail and draws[rail].busy_w for rail in rails] + [boards.MODULE.busy_w]
    code = """
        from dataclasses import asdict, astuple
        soc, monitor = get_soc(), ZeusMonitor()
        assert type(soc).__name__ == "Jetson" and monitor.soc is soc and monitor.soc_is_present
        before = soc.get_total_energy_consumption()
        soc.begin_window("w")
        other = ZeusMonitor()
        other.begin_window("w")
        result = window(monitor, 1)
        assert (result.gpu_energy, result.cpu_energy) == ({}, None)
        for energy_mj, power_w in zip(astuple(result.soc_energy), arguments):
            assert energy_mj == power_w or close_to(energy_mj, power_w * result.time * 1e3), result
        used = soc.get_total_energy_consumption() - before
        assert used.total_energy_mj > 0.5 * result.soc_energy.total_energy_mj
        assert soc.get_available_metrics() == {k for k, v in asdict(used).items() if v}

        with raises(KeyError):
            soc.begin_window("w")
        assert soc.end_window("w").cpu_energy_mj > result.soc_energy.cpu_energy_mj
        with raises(KeyError):
            soc.end_window("w")
        zeroed = other.end_window("w", cancel=True).soc_energy
        assert astuple(zeroed) == tuple(power_w and 0.0 for power_w in arguments)
    """
    check(code, *powers_w)


@pytest.mark.parametrize(("chip", "cores"), [("M1 Ultra", (4, 16)), ("M5 Max", (12, 6))])
def test_apple_silicon(env, simulate, tmp_path, check, chip, cores):
    simulate("")
    mac = Mac(tmp_path / "mac", chip)
    mac.set_power(cpu=20, gpu=30, ane=4, dram=5)
    code = """
        chip, cores = arguments
        monitor = ZeusMonitor()
        assert type(monitor.soc).__name__ == "AppleSilicon" and not monitor.cpu_indices
        result = window(monitor, 1)
        soc = result.soc_energy
        figures_mj = [
            soc.cpu_total_mj, soc.gpu_mj, soc.ane_mj, soc.dram_mj,
            sum(soc.efficiency_cores_mj + soc.performance_cores_mj),
            sum(soc.efficiency_cluster_mj + soc.performance_cluster_mj),
            soc.efficiency_core_manager_mj + soc.performance_core_manager_mj,
        ]
        for energy_mj, power_w in zip(figures_mj, [20, 30, 4, 5, 16, 20, 2]):
            assert type(energy_mj) is int and close_to(energy_mj, power_w * result.time * 1e3, 0.05)
        assert (len(soc.efficiency_cores_mj), len(soc.performance_cores_mj)) == cores
        has_sram = "gpu_sram_mj" in monitor.soc.get_available_metrics()
        assert has_sram == (soc.gpu_sram_mj is not None) == (chip != "M5 Max")
        assert (soc - soc).efficiency_cores_mj == [0] * cores[0]
        soc.zero_all_fields()
        assert (soc.cpu_total_mj, soc.performance_cores_mj) == (0, [])
    """
    check(code, chip, cores, **mac.env)


def test_a_macs_frozen_counters_are_absent(simulate, tmp_path, check):
    simulate("")
    mac = Mac(tmp_path / "mac", "M4")
    mac.set_power(gpu=30)
    mac.freeze()
    code = """
        result = window(ZeusMonitor(), 1)
        assert (result.soc_energy.cpu_total_mj, result.soc_energy.dram_mj) == (None, None), result
        assert close_to(result.soc_energy.gpu_mj, 30_000 * result.time, 0.05)
        assert get_soc().get_available_metrics() == {"gpu_mj"}
    """
    check(code, **mac.env)


@pytest.fixture
def client(public, tmp_path):
    """The variables of a process with no CPU counters, and a driver that refuses every control."""
    variables = {"ZEUSD_SOCK_PATH": str(public / "relay.sock"), "JOULES_SYSFS_ROOT": str(public)}
    return {**Sim("datacenter", tmp_path / "unprivileged").env, **variables}


def test_rapl_and_setters_go_through_the_relay(cli, sysfs, simulate, client, check):
    sim = simulate("datacenter:root=1")
    env = {**cli.env, **two_sockets(sysfs).live()}
    Relay(cli, client["ZEUSD_SOCK_PATH"], "--allow-controls", env=env)
    code = """
        result = window(ZeusMonitor(), 1)
        assert close_to(result.cpu_energy[1], 60 * result.time, 0.25) and result.total_energy
        assert list(result.cpu_energy) == [0, 1] and list(result.dram_energy) == [0]
        gpus = get_gpus()
        assert gpus.gpus[0].supports_nonblocking_setters
        with caught_warnings() as caught:
            gpus.set_power_management_limit(0, 400_000)
            gpus.set_power_management_limit(0, 1, block=False)
            gpus.set_power_management_limit(0, 300_000, block=False)
        assert not caught

        sys.modules.update(torch=None, jax=None, cupy=None)
        from zeus.show_env import main
        main()
    """
    shown = check(code, **client).stdout
    assert sim.limit_w(0) == 300
    assert f"CPU measurements available (Zeusd at {client['ZEUSD_SOCK_PATH']})" in shown
    for line in ["CPU IDs: [0, 1]", "DRAM available: [True, False]", "can_read_cpu: True"]:
        assert f"\n  {line}\n" in shown


def test_a_relay_that_refuses_or_goes_away_raises(cli, sysfs, simulate, client, check):
    simulate()
    two_sockets(sysfs)
    Relay(cli, client["ZEUSD_SOCK_PATH"])
    code = """
        from zeus.device.exception import ZeusdError
        path, monitor = os.environ["ZEUSD_SOCK_PATH"], ZeusMonitor([])
        with raises(ZeusdError):
            window(monitor, action=lambda: os.rename(path, path + "~"))
        os.rename(path + "~", path)
        assert monitor.end_window("w").cpu_energy == {0: 0, 1: 0}
        with raises(ZeusdError, "--allow-controls"):
            get_gpus().set_power_management_limit(0, 300_000)
    """
    check(code, **client)


def test_an_unreachable_relay_warns_and_the_gpus_are_still_measured(client, check):
    code = """
        from zeus.device.cpu import ZeusCPUInitError
        for indices in (None, []):
            with caught_warnings() as caught:
                result = window(ZeusMonitor(indices), 0.3)
            assert result.cpu_energy is None and bool(result.total_energy) == (indices is None)
            assert ["relay.sock" in str(warning.message) for warning in caught] == [True]
        with raises(ZeusCPUInitError, "relay.sock"):
            get_cpus()

        os.environ["ZEUSD_HOST_PORT"] = os.environ.pop("ZEUSD_SOCK_PATH")
        with caught_warnings() as caught:
            ZeusMonitor()
        assert "ZEUSD_HOST_PORT" in str(caught[0].message)
    """
    check(code, **client)
