"""joules.devices(): raw readings and controls, on doubles only."""

import os
import signal
import time
from pathlib import Path

import joules
import nvsim
import rapl
from sdk_child import in_child, raises

ROOT_BOARD = "datacenter:root=1"


def sysfs():
    return Path(os.environ["JOULES_SYSFS_ROOT"])


@in_child("datacenter,pascal,geforce")
def test_identity_follows_the_visibility_variable():
    sim = nvsim.Sim.attach()
    os.environ["CUDA_VISIBLE_DEVICES"] = "2,0"
    found = joules.devices()
    assert [(d.index, d.physical_index, d.id) for d in found] == [
        (0, 2, sim.uuid(2)),
        (1, 0, sim.uuid(0)),
    ]
    assert "H100" in found[1].name and found.gpus == tuple(found)
    assert len({d.pci_address for d in found}) == 2
    assert all(len(d.pci_address) == len("0000:3b:00.0") for d in found)
    assert [d.id for d in joules.devices(gpus=1)] == [sim.uuid(0)]
    with raises(joules.JoulesError, "there is no GPU '5'"):
        joules.devices(gpus=5)


@in_child(None)
def test_no_device_is_an_empty_list_that_says_why():
    found = joules.devices()
    assert found == () and found.notices


@in_child("datacenter,pascal")
def test_readings_and_capabilities():
    sim = nvsim.Sim.attach()
    new, old = joules.devices()
    sim.set_power(200)
    time.sleep(1.3)
    assert new.power_w() == new.power_w("average") == old.power_w() == 200
    assert 0 < new.power_w("memory") < 200
    assert new.temperature_c() == new.telemetry().temperature_c > 20

    assert {"energy", "average_power", "power_limit", "graphics_clocks"} <= new.capabilities
    assert "instant_power" in old.capabilities and "energy" not in old.capabilities
    with raises(joules.UnsupportedError, "energy counter of gpu 1"):
        old.energy_j()
    with raises(ValueError, "domain"):
        new.power_w("peak")

    sim.add_process(0, 4321, b"python")
    sim.throttle(0, 0x4)
    state = new.telemetry()
    assert state.throttle_reasons == ("power_cap",)
    assert [(p.pid, p.name) for p in state.processes] == [(4321, "python")]


@in_child()
def test_the_counter_never_decreases():
    sim = nvsim.Sim.attach()
    (gpu,) = joules.devices()
    start_ns, before_j = time.monotonic_ns(), gpu.energy_j()
    time.sleep(0.3)
    last_j = gpu.energy_j()
    sim.fault(0, "reset")
    time.sleep(0.3)
    after_j = gpu.energy_j()
    assert before_j < last_j < after_j
    assert after_j - before_j < sim.true_energy_j(start_ns, time.monotonic_ns()) + 70 * 0.11


@in_child()
def test_a_lost_gpu_is_an_error_of_its_own():
    (gpu,) = joules.devices()
    nvsim.Sim.attach().fault(0, "lost")
    for read in (gpu.energy_j, gpu.power_w, gpu.temperature_c, gpu.power_limit_w):
        with raises(joules.DeviceLostError, "dmesg"):
            read()
    assert gpu.telemetry().lost


@in_child(None)
def test_a_wrap_is_corrected_and_a_reset_adds_nothing():
    tree = rapl.Powercap(sysfs())
    zone = tree.add("intel-rapl:0", "package-0", power_w=100, wraps_after_j=5)
    (cpu,) = joules.devices()
    assert cpu.capabilities == {"energy"}
    before_j = cpu.energy_j()
    tree.draw(0.2)
    assert abs(cpu.energy_j() - before_j - 20) < 1e-3

    zone.counter.write_text("1000000\n")
    assert abs(cpu.energy_j() - before_j - 21) < 1e-3
    with raises(joules.UnsupportedError):
        cpu.set_power_limit(100)


@in_child(None)
def test_a_garbled_read_adds_nothing():
    zone = rapl.Powercap(sysfs()).add("intel-rapl:0", "package-0")
    zone.counter.write_text("100000000000\n")
    (cpu,) = joules.devices()
    before_j = cpu.energy_j()
    for step, garbled in enumerate(["1000", "10000000000", "200000000000"], 1):
        zone.counter.write_text(f"{garbled}\n")
        assert abs(cpu.energy_j() - before_j - (step - 1)) < 0.01
        zone.counter.write_text(f"{100000000000 + step * 10**6}\n")
        assert abs(cpu.energy_j() - before_j - step) < 0.01


@in_child(None)
def test_wraps_between_two_reads_are_all_counted():
    zone = rapl.Powercap(sysfs()).add("intel-rapl:0", "package-0")
    (zone.directory / "max_energy_range_uj").write_text("100000000\n")

    def show(energy_j):
        (zone.directory / "next").write_text(f"{energy_j % 100 * 10**6}\n")
        (zone.directory / "next").replace(zone.counter)

    show(0)
    (cpu,) = joules.devices()
    assert cpu.energy_j() == 0
    for energy_j in range(20, 241, 20):
        show(energy_j)
        time.sleep(0.1)
    assert abs(cpu.energy_j() - 240) < 1e-3


@in_child(ROOT_BOARD)
def test_each_control_is_set_and_reset():
    sim = nvsim.Sim.attach()
    (gpu,) = joules.devices()
    lowest_w, highest_w = gpu.power_limit_range_w()
    assert lowest_w < 400 < gpu.power_limit_w() <= highest_w
    gpu.set_power_limit(400.5)
    assert gpu.power_limit_w() == sim.limit_w(0) == 400.5
    gpu.reset_power_limit()
    assert sim.limit_w(0) == 700

    graphics, memory = gpu.supported_graphics_clocks_mhz(), gpu.supported_memory_clocks_mhz()
    assert (
        graphics == sorted(graphics, reverse=True) == gpu.supported_graphics_clocks_mhz(memory[0])
    )
    free = gpu.telemetry()
    gpu.lock_graphics_clocks(graphics[-1], graphics[3])
    gpu.lock_memory_clocks(memory[-1], memory[-1])
    locked = gpu.telemetry()
    assert (locked.graphics_clock_mhz, locked.memory_clock_mhz) == (graphics[3], memory[-1])
    gpu.reset_graphics_clocks()
    gpu.reset_memory_clocks()
    assert gpu.telemetry().graphics_clock_mhz == free.graphics_clock_mhz
    assert gpu.telemetry().memory_clock_mhz == free.memory_clock_mhz

    gpu.set_persistence_mode(True)
    assert gpu.persistence_mode() is True
    gpu.reset_persistence_mode()
    assert gpu.persistence_mode() is False


@in_child("datacenter,datacenter:limit_w=0")
def test_unsupported_no_permission_and_out_of_range_differ():
    gpu, limitless = joules.devices()
    with raises(joules.NoPermissionError, "SYS_ADMIN"):
        gpu.set_power_limit(400)
    with raises(joules.NoPermissionError, "joules serve"):
        gpu.reset_graphics_clocks()
    with raises(joules.OutOfRangeError, "9000.0 W was asked for"):
        gpu.set_power_limit(9000)
    with raises(joules.OutOfRangeError, "MHz"):
        gpu.lock_graphics_clocks(1, 2)
    with raises(joules.OutOfRangeError):
        gpu.supported_graphics_clocks_mhz(memory_clock_mhz=7)
    with raises(joules.UnsupportedError):
        limitless.set_power_limit(400)
    with raises(ValueError, "finite"):
        gpu.set_power_limit(float("nan"))
    with raises(ValueError, "above the highest"):
        gpu.lock_graphics_clocks(1400, 1200)
    gpu.set_power_limit(700)  # No change, so no permission is needed.


@in_child(ROOT_BOARD)
def test_a_block_restores_what_was_there_before():
    sim = nvsim.Sim.attach()
    (gpu,) = joules.devices()
    gpu.set_power_limit(600)
    free_mhz, clocks = gpu.telemetry().graphics_clock_mhz, gpu.supported_graphics_clocks_mhz()
    with (
        raises(KeyboardInterrupt),
        gpu.configured(power_limit_w=500, graphics_clocks_mhz=clocks[2]),
    ):
        with gpu.configured(power_limit_w=400, graphics_clocks_mhz=(clocks[5], clocks[4])):
            assert (sim.limit_w(0), gpu.telemetry().graphics_clock_mhz) == (400, clocks[4])
        assert (sim.limit_w(0), gpu.telemetry().graphics_clock_mhz) == (500, clocks[2])
        raise KeyboardInterrupt
    assert (sim.limit_w(0), gpu.telemetry().graphics_clock_mhz) == (600, free_mhz)

    with raises(joules.OutOfRangeError), gpu.configured(power_limit_w=500, memory_clocks_mhz=1):
        raise AssertionError("the block ran")
    assert sim.limit_w(0) == 600


@in_child(f"{ROOT_BOARD}:call_ms=30")
def test_an_interrupt_while_a_setting_is_applied_restores_it():
    sim = nvsim.Sim.attach()
    (gpu,) = joules.devices()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        with gpu.configured(power_limit_w=500):
            time.sleep(10)
    assert sim.limit_w(0) == 700


@in_child(ROOT_BOARD)
def test_a_forked_child_reads_but_does_not_undo_its_parents_block():
    sim = nvsim.Sim.attach()
    (gpu,) = joules.devices()
    with gpu.configured(power_limit_w=500):
        pid = os.fork()
        if pid:
            assert os.waitpid(pid, 0)[1] == 0 and sim.limit_w(0) == 500
    if not pid:
        os._exit(gpu.power_limit_w() != 500)


@in_child()
def test_a_meter_gives_telemetry_only_when_asked():
    with joules.Meter() as plain, joules.Meter(telemetry=["load"], interval=0.05) as meter:
        while (state := meter.telemetry(0)) is None:
            time.sleep(0.01)
        assert state.temperature_c > 20 and state.processes is state.graphics_clock_mhz is None
        assert plain.telemetry(0) is None


@in_child("datacenter:name=GPU \udcff")
def test_a_name_that_is_not_utf8_can_be_printed():
    with joules.Meter() as meter:
        names = [meter.devices[0].name, joules.devices()[0].name]
    assert names == ["GPU \ufffd"] * 2
