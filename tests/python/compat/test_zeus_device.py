"""The drop-in's zeus.device on NVIDIA GPUs and RAPL, and its import paths and exceptions."""

import importlib
import os
import pickle
import time
from pathlib import Path

from nvsim import Sim
from sdk_child import caught_warnings, close_to, in_child, raises, steady_sim
from zeus_support import two_packages, unprivileged

NAMES = {
    "zeus": "__version__",
    "zeus.monitor": "ZeusMonitor PowerMonitor Measurement TemperatureMonitor",
    "zeus.monitor.power": "PowerDomain PowerSample infer_counter_update_period",
    "zeus.profile": "measure profile_parameters profile_measurement_duration "
    "profile_cooldown_duration TrialResult SweepReport SweepResult",
    "zeus.device": "get_gpus get_cpus get_soc",
    "zeus.device.gpu": "get_gpus GPU GPUs EmptyGPUs ZeusGPUInitError ZeusGPUHeterogeneousError",
    "zeus.device.cpu": "get_cpus CPUs ZeusCPUInitError",
    "zeus.device.soc": "get_soc SoC ZeusSoCInitError",
    "zeus.utils.framework": "sync_execution all_reduce is_distributed get_rank get_world_size",
}


@in_child(None)
def test_import_paths_and_exceptions():
    from zeus.device import get_cpus, get_gpus, get_soc
    from zeus.device.cpu import ZeusCPUInitError
    from zeus.device.gpu import EmptyGPUs, ZeusGPUInitError
    from zeus.device.soc import AppleSilicon, Jetson, ZeusSoCInitError
    from zeus.exception import ZeusBaseError

    for module, names in NAMES.items():
        assert set(names.split()) <= set(dir(importlib.import_module(module))), module
    for get, kind in [
        (get_gpus, ZeusGPUInitError),
        (get_cpus, ZeusCPUInitError),
        *((get, ZeusSoCInitError) for get in (get_soc, AppleSilicon, Jetson)),
    ]:
        with raises(kind):
            get()
        error = pickle.loads(pickle.dumps(kind("text")))
        assert isinstance(error, ZeusBaseError) and error.message == str(error) == "text"
    assert len(EmptyGPUs()) == 0
    with raises(ValueError, "No GPUs available."):
        EmptyGPUs().get_name(0)


@in_child("datacenter,pascal,geforce")
def test_readings_are_whole_milli_units_of_the_visible_gpus():
    from zeus.device import get_gpus
    from zeus.device.gpu import ZeusGPUHeterogeneousError, ZeusGPUNotSupportedError

    os.environ["CUDA_VISIBLE_DEVICES"] = "1,0"
    sim = steady_sim(70, 150)
    gpus = get_gpus()
    assert gpus is get_gpus() and len(gpus) == 2 and [g.gpu_index for g in gpus.gpus] == [1, 0]
    assert "P100" in gpus.get_name(0) and "H100" in gpus.gpus[1].get_name()
    readings = [
        gpus.get_instant_power_usage(0),
        gpus.get_average_power_usage(1),
        gpus.get_gpu_temperature(1),
        gpus.get_average_memory_power_usage(1),
        gpus.get_total_energy_consumption(1),
    ]
    assert readings[:3] == [150_000, 70_000, 32] and {type(value) for value in readings} == {int}
    assert 1_000 < readings[3] < 70_000 and readings[4] > 10**8
    steady_sim()
    assert 7_000 < gpus.get_total_energy_consumption(1) - readings[4] < 2_000_000
    assert [gpus.supports_get_total_energy_consumption(i) for i in (0, 1)] == [False, True]
    with raises(ZeusGPUNotSupportedError, "Not Supported"):
        gpus.get_total_energy_consumption(0)
    with raises(ZeusGPUHeterogeneousError):
        get_gpus(ensure_homogeneous=True)
    assert sim.calls(2, "counter") == 0


@in_child("pascal,gh200")
def test_a_grace_hopper_has_a_counter_that_leaves_its_cpu_out():
    from zeus.device import get_gpus

    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    steady_sim(100, 300)
    gpus = get_gpus()
    assert [gpus.supports_get_total_energy_consumption(i) for i in (0, 1)] == [False, True]
    first_mj, start_s = gpus.get_total_energy_consumption(1), time.monotonic()
    time.sleep(2)
    used_mj = gpus.get_total_energy_consumption(1) - first_mj
    assert type(used_mj) is int and close_to(used_mj, 300e3 * (time.monotonic() - start_s), 0.15)


@in_child("gh200:gpu_scope=0:buffer=0")
def test_a_grace_hopper_with_only_its_modules_readings_is_refused_in_few_words():
    from zeus.device import get_gpus
    from zeus.device.gpu import ZeusGPUNotSupportedError
    from zeus.monitor import PowerMonitor

    with caught_warnings() as caught:
        assert not get_gpus().supports_get_total_energy_consumption(0)
        with raises(ZeusGPUNotSupportedError):
            get_gpus().get_total_energy_consumption(0)
        with raises(ZeusGPUNotSupportedError):
            PowerMonitor()
    assert 0 < len(caught) <= 4


@in_child("gh200:gpu_scope=0")
def test_power_falls_back_to_the_modules_with_a_warning():
    from zeus.device import get_gpus

    for read in (get_gpus().get_instant_power_usage, get_gpus().get_average_power_usage):
        with caught_warnings() as caught:
            assert read(0) == 170_000
        [warning] = caught
        assert warning.category is UserWarning and warning.filename == __file__


@in_child("datacenter:memory_scope=0,datacenter")
def test_memory_power_that_is_absent_or_zero():
    from zeus.device import get_gpus
    from zeus.device.gpu import ZeusGPUNotSupportedError

    steady_sim(70, 0)
    with raises(ZeusGPUNotSupportedError):
        get_gpus().get_average_memory_power_usage(0)
    time.sleep(1)
    with caught_warnings() as caught:
        assert get_gpus().get_average_memory_power_usage(1) == 0
    assert [warning.category for warning in caught] == [UserWarning]


@in_child("datacenter*3")
def test_nvml_errors_keep_their_class_and_a_lost_gpu_its_number():
    from zeus.device.gpu import ZeusBaseGPUError, ZeusGPULostError, get_gpus
    from zeus.monitor import ZeusMonitor

    sim = steady_sim(100, 200, 300)
    sim.fault(1, "lost")
    gpus = get_gpus()
    assert gpus.get_instant_power_usage(2) == 300_000
    with raises(ZeusGPULostError):
        gpus.get_instant_power_usage(1)
    with caught_warnings() as caught:
        assert ZeusMonitor().gpu_indices == [0, 2]
    assert "GPU 1 does not answer" in str(caught[0].message)

    sim.fault(0, "flaky")
    seen = set()
    for _ in range(300):
        try:
            gpus.get_instant_power_usage(0)
        except ZeusBaseGPUError as error:
            seen.add(type(error).__name__)
    assert seen == {"ZeusGPUTimeoutError", "ZeusGPUUnknownError"}


@in_child("datacenter:root=1")
def test_controls():
    from zeus.device.gpu import ZeusGPUInvalidArgError, get_gpus

    sim, gpus = Sim.attach(), get_gpus()
    low_mw, high_mw = gpus.get_power_management_limit_constraints(0)
    gpus.set_power_management_limit(0, 300_500, block=False)
    assert (sim.limit_w(0), gpus.get_power_management_limit(0)) == (300.5, 300_500)
    with raises(ZeusGPUInvalidArgError):
        gpus.set_power_management_limit(0, low_mw - 1000)
    gpus.reset_power_management_limit(0)
    assert gpus.get_power_management_limit(0) == high_mw == 700_000
    gpus.set_persistence_mode(0, True)
    assert gpus.get_persistence_mode(0) is True and not gpus.gpus[0].supports_nonblocking_setters

    def clocks_mhz():
        state = gpus.gpus[0]._device.telemetry()
        return state.graphics_clock_mhz, state.memory_clock_mhz

    free_mhz = clocks_mhz()
    memory_mhz = gpus.get_supported_memory_clocks(0)[-1]
    graphics_mhz = gpus.get_supported_graphics_clocks(0, memory_mhz)[3]
    gpus.set_gpu_locked_clocks(0, graphics_mhz, graphics_mhz)
    gpus.set_memory_locked_clocks(0, memory_mhz, memory_mhz)
    assert clocks_mhz() == (graphics_mhz, memory_mhz) != free_mhz
    gpus.reset_locked_clocks(0)
    assert clocks_mhz() == free_mhz


@in_child()
def test_setters_without_sys_admin_warn_once_and_raise():
    from zeus.device.gpu import ZeusGPUNoPermissionError, get_gpus

    gpus = get_gpus()
    with unprivileged(), caught_warnings() as caught:
        with raises(ZeusGPUNoPermissionError, "Insufficient Permissions"):
            gpus.set_power_management_limit(0, 300_000)
        with raises(ZeusGPUNoPermissionError):
            gpus.set_gpu_locked_clocks(0, 900, 1200)
        gpus.set_power_management_limit(0, 700_000)
    [warning] = caught
    assert "SYS_ADMIN" in str(warning.message) and warning.filename == __file__


@in_child()
def test_camel_case_aliases_warn_once_for_each_call():
    from zeus.device import get_gpus

    gpus = get_gpus()
    with caught_warnings() as caught:
        assert gpus.getName(0) == gpus.gpus[0].getName() == gpus.get_name(0)
    assert [(w.category, w.filename) for w in caught] == [(DeprecationWarning, __file__)] * 2
    assert not hasattr(gpus, "getPersistenceMode")


@in_child(None)
def test_cpus():
    from zeus.device import get_cpus
    from zeus.device.cpu.common import CpuDramMeasurement as Used
    from zeus.device.cpu.rapl import get_current_rapl_zone_id

    with two_packages() as tree:
        cpus = get_cpus()
        assert cpus is get_cpus() and [cpu.cpu_index for cpu in cpus.cpus] == [0, 1]
        assert [cpus.supports_get_dram_energy_consumption(i) for i in (0, 1)] == [False, True]
        before = [cpus.get_total_energy_consumption(i) for i in range(len(cpus))]
        tree.draw(0.1)  # The first package wraps.
        first, second = (cpus.get_total_energy_consumption(i) - before[i] for i in (0, 1))
        assert close_to(first.cpu_mj, 10_000, 1e-4) and first.dram_mj is None
        assert close_to((second / 2).dram_mj, 1_000, 1e-4)

        processor = min(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [processor])
        topology = Path(tree.root, f"devices/system/cpu/cpu{processor}/topology")
        topology.mkdir(parents=True)
        (topology / "physical_package_id").write_text("1\n")
        assert get_current_rapl_zone_id() == get_current_rapl_zone_id(os.getpid()) == 1
    assert Used(5, None) - Used(1, 2) == Used(4, -2) and Used(4) / 2 == Used(2)


@in_child(None)
def test_cpus_without_permission_and_in_a_container():
    from zeus.device.cpu import ZeusCPUInitError, get_cpus
    from zeus.device.cpu.common import ZeusCPUNoPermissionError

    with raises(ZeusCPUInitError):
        get_cpus()
    with two_packages() as tree, unprivileged(tree), raises(ZeusCPUNoPermissionError, "only root"):
        get_cpus()
    with two_packages() as tree:
        tree.mount_for_zeus()
        assert len(get_cpus()) == 2
