"""CPU and memory energy, through powercap and through perf."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from paths import BUILD
from rapl import UNITS_NJ, Powercap, add_power_pmu
from sdk_child import python

READ_PORTS = BUILD / "tests" / "sensor" / "read_ports"
KINDS = ("gpu", "cpu", "dram", "platform")
NOBODY = 65534


@pytest.fixture
def sysfs():
    """As the shared fixture, but where another user can reach it."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        (Path(directory) / "sys").mkdir()
        mask = os.umask(0o022)
        yield Path(directory) / "sys"
        os.umask(mask)


@pytest.fixture
def env(env):
    return {**env, "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def discover(env, sysfs):
    """The ports by id, and the notices about the CPU."""

    def look(privileged=True):
        program, user = READ_PORTS, {}
        if not privileged and os.geteuid() == 0:
            program = shutil.copy(READ_PORTS, sysfs.parent)
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        found = json.loads(subprocess.check_output([program], env=env, **user))
        ports = {port["id"]: port for port in found["ports"]}
        assert len(ports) == len(found["ports"])
        return ports, [notice for notice in found["notices"] if notice["sensor"] != "nvml"]

    return look


@pytest.fixture
def measure(env, joules_bin, tmp_path):
    """The record's last row for a run around `action`."""

    def run(action):
        record = tmp_path / "run.jsonl"
        command = [joules_bin, "run", "-o", record, "sh", "-c", "echo started; cat"]
        with subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as process:
            assert process.stdout.readline() == b"started\n"
            action()
        assert process.returncode == 0
        return json.loads(record.read_text().splitlines()[-1])

    return run


BURST_J = 180 * (0.2 + 2 * 0.4 * 1e-4)  # What two_sockets() counts in a burst().


def burst(tree):
    """0.2 s at full power, between quiet spells that make the run's exact edges immaterial."""
    tree.draw(0.4, share=1e-4)
    tree.draw(0.2)
    tree.draw(0.4, share=1e-4)


def energies(end):
    return {device["id"]: device["energy_j"] for device in end["devices"]}


def roles(ports):
    return {
        zone: f"{KINDS[port['kind']]}{port['index']}{' inside' * port['inside']}"
        for zone, port in ports.items()
    }


def deny(zone):
    zone.counter.chmod(0o400 if os.geteuid() == 0 else 0)


def two_sockets(sysfs):
    tree = Powercap(sysfs)
    tree.add("intel-rapl:0", "package-0", 100)
    tree.add("intel-rapl:0:0", "core", 60)
    tree.add("intel-rapl:0:1", "dram", 10)
    tree.add("intel-rapl:1", "psys", 300)
    tree.add("intel-rapl:a", "package-1", 50)
    tree.add("intel-rapl:a:0", "dram", 20)
    return tree


TWO_SOCKETS = {
    "package-0": "cpu0",
    "package-0/core": "cpu2 inside",
    "package-0/dram": "dram0",
    "package-1": "cpu1",
    "package-1/dram": "dram1",
    "psys": "platform0",
}


def test_each_joule_counts_once(sysfs, measure):
    tree = two_sockets(sysfs)
    in_order = [tree.zones[f"intel-rapl:{n}"] for n in ("0", "0:0", "0:1", "a", "a:0", "1")]
    tree.add("intel-rapl-mmio:0", "package-0", 100)
    tree.add("intel-rapl-mmio:0:0", "dram", 10)
    end = measure(lambda: burst(tree))
    expected_j = {name: zone.true_energy_j for name, zone in zip(TWO_SOCKETS, in_order)}
    assert energies(end) == pytest.approx(expected_j, abs=0.01)
    assert end["total_energy_j"] == pytest.approx(BURST_J, abs=0.01)
    assert (end["scope"], end["complete"], end["warnings"]) == ("cpu,dram", True, [])


@pytest.mark.parametrize(("vendor", "counters"), [("amd", 2), ("hygon", 2), ("intel", 4)])
def test_dies_that_mirror_one_counter_count_once(sysfs, measure, vendor, counters):
    tree = Powercap(sysfs, vendor)
    for n, name in enumerate(["1-die-0", "1-die-1", "10-die-2", "10-die-3"]):
        zone = tree.add(f"intel-rapl:{n}", f"package-{name}", 100)
    end = measure(lambda: burst(tree))
    assert end["total_energy_j"] == pytest.approx(counters * zone.true_energy_j, abs=0.01)


def test_every_range_wraps(sysfs, measure):
    tree = Powercap(sysfs)
    zones = [
        tree.add(f"intel-rapl:{n}", f"package-{n}", 100, unit, wraps_after_j=7)
        for n, unit in enumerate(UNITS_NJ)
    ]
    ranges_uj = [262143328850, 65532610987, 65712999613, 4294967295000000]
    assert [zone.range_uj for zone in zones] == ranges_uj
    end = measure(lambda: burst(tree))
    for zone, energy_j in zip(zones, energies(end).values()):
        assert int(zone.counter.read_text()) < 20e6
        # One tick is the resolution, and the kernel's range is one short of the true modulus.
        assert energy_j == pytest.approx(zone.true_energy_j, abs=0.01 + 2 * zone.unit_nj * 1e-9)
    assert end["complete"]


def test_a_counter_rewritten_in_place_is_read_too(sysfs, measure):
    zone = Powercap(sysfs).add("intel-rapl:0", "package-0")
    zone.counter.write_text("1000000\n")

    def rewrite():
        for content in ("1000001\n", "1250000", "1250001"):  # Whole, even without a newline.
            zone.counter.write_text(content)
            time.sleep(0.2)

    end = measure(rewrite)
    assert end["total_energy_j"] == pytest.approx(0.25, abs=0.001)


def test_zones_are_known_by_name(sysfs, discover):
    two_sockets(sysfs)
    ports, notices = discover()
    assert (roles(ports), notices) == (TWO_SOCKETS, [])
    assert {(p["period_ns"], p["counter_range"]) for p in ports.values()} == {(0, 262143328850)}


def test_dies_and_strangers(sysfs, discover):
    tree = Powercap(sysfs)
    for number, die in enumerate((10, 2)):
        tree.add(f"intel-rapl:{number}", f"package-0-die-{die}")
        tree.add(f"intel-rapl:{number}:0", "dram")
    tree.add("intel-rapl:0:1", "uncore")
    tree.add("intel-rapl:2", "psys")
    tree.add("intel-rapl:3", "psys-1")
    tree.add("intel-rapl:4", "novelty")
    tree.add("intel-rapl:5", "package-0-die-2")
    tree.add("intel-rapl-mmio:0", "package-0")
    tree.add("dtpm:0", "package-7")
    assert roles(discover()[0]) == {
        "package-0-die-2": "cpu0",
        "package-0-die-10": "cpu1",
        "package-0-die-2/dram": "dram0",
        "package-0-die-10/dram": "dram1",
        "novelty": "cpu2 inside",
        "package-0-die-10/uncore": "cpu3 inside",
        "psys": "platform0",
        "psys-1": "platform1 inside",
    }


def test_mmio_serves_only_what_is_missing(sysfs, discover):
    tree = Powercap(sysfs)
    tree.add("intel-rapl:0", "package-0").counter.write_text("1000000\n")
    tree.add("intel-rapl-mmio:0", "package-0").counter.write_text("2000000\n")
    tree.add("intel-rapl-mmio:0:0", "dram").counter.write_text("3000000\n")
    readings = {zone: port["counter_j"] for zone, port in discover()[0].items()}
    assert readings == {"package-0": [1], "package-0/dram": [3]}


@pytest.mark.parametrize(("vendor", "shown"), [("intel", True), ("amd", False), ("hygon", False)])
def test_a_core_zone_that_is_one_core_is_hidden(sysfs, discover, vendor, shown):
    tree = Powercap(sysfs, vendor)
    tree.add("intel-rapl:0", "package-0")
    tree.add("intel-rapl:0:0", "core")
    assert list(discover()[0]) == ["package-0", "package-0/core"][: 1 + shown]


@pytest.mark.parametrize("content", ["", "\n", "12x\n", "-5\n", "9" * 25, "262143328851\n"])
def test_a_garbled_counter_is_a_failed_read(sysfs, discover, content):
    Powercap(sysfs).add("intel-rapl:0", "package-0").counter.write_text(content)
    assert discover()[0]["package-0"]["counter_j"] == ["failed"]


def test_an_unreadable_socket_does_not_pass_for_zero(sysfs, measure):
    tree = Powercap(sysfs)
    tree.add("intel-rapl:0", "package-0", 100)
    tree.add("intel-rapl:1", "package-1").counter.write_text("")
    del tree.zones["intel-rapl:1"]
    end = measure(lambda: tree.draw(0.1))
    assert not end["complete"]
    assert end["warnings"]


def test_the_mount_that_zeus_asks_for(sysfs, discover, measure):
    tree = two_sockets(sysfs)
    tree.mount_for_zeus()
    ports, notices = discover()
    assert (roles(ports), notices) == (TWO_SOCKETS, [])
    assert measure(lambda: burst(tree))["total_energy_j"] == pytest.approx(BURST_J, abs=0.01)


@pytest.mark.parametrize(
    ("code", "fix"), [("absent", "modprobe"), ("masked", "/zeus_sys"), ("denied", "chmod")]
)
def test_three_reasons_each_with_its_fix(sysfs, discover, code, fix):
    if code == "masked":
        two_sockets(sysfs).mask()
    elif code == "denied":
        for zone in two_sockets(sysfs).zones.values():
            deny(zone)
    ports, (notice,) = discover(privileged=False)
    assert (ports, notice["sensor"], notice["code"], notice["warning"]) == ({}, "rapl", code, False)
    assert fix in notice["fix"]


def test_a_denied_mount_outranks_the_mask_that_it_bypasses(sysfs, discover):
    tree = two_sockets(sysfs)
    tree.mount_for_zeus()
    for zone in tree.zones.values():
        deny(zone)
    assert [notice["code"] for notice in discover(privileged=False)[1]] == ["denied"]


@pytest.mark.parametrize(
    ("entry", "zone", "left"),
    [
        ("intel-rapl:a", "package-1", []),
        ("intel-rapl:a:0", "package-1/dram", ["package-0", "package-0/core", "package-1", "psys"]),
    ],
)
def test_a_part_does_not_pass_for_the_whole(sysfs, discover, entry, zone, left):
    deny(two_sockets(sysfs).zones[entry])
    ports, (notice,) = discover(privileged=False)
    assert (list(ports), notice["code"], notice["warning"]) == (left, "denied", True)
    assert f"zone {zone} " in notice["message"]


def test_nor_does_a_half_masked_tree(sysfs, discover):
    shutil.rmtree(two_sockets(sysfs).zones["intel-rapl:a"].directory)
    ports, (notice,) = discover()
    assert (ports, notice["code"], notice["warning"]) == ({}, "masked", True)


@pytest.fixture
def perf_cpus(sysfs, env, tmp_path):
    """Two CPUs on which the kernel lets us count."""
    cpus = sorted(os.sched_getaffinity(0))[:2]
    add_power_pmu(tmp_path, {"energy-pkg": 1}, {cpus[0]: (0, 0)})
    trial = subprocess.check_output([READ_PORTS], env={**env, "JOULES_SYSFS_ROOT": str(tmp_path)})
    notices = [(notice["sensor"], notice["code"]) for notice in json.loads(trial)["notices"]]
    if len(cpus) < 2 or ("perf", "denied") in notices:
        pytest.skip("needs two CPUs and the right to open system-wide perf events")
    return cpus


def test_perf_stands_in_for_a_masked_tree(sysfs, perf_cpus, discover, measure):
    two_sockets(sysfs).mask()
    powers_w = {"energy-pkg": 50, "energy-cores": 30, "energy-ram": 5, "energy-psys": 200}
    add_power_pmu(sysfs, powers_w, dict(zip(perf_cpus, [(0, 0), (1, 0)])))
    ports, notices = discover()
    assert (roles(ports), notices) == ({**TWO_SOCKETS, "package-1/core": "cpu3 inside"}, [])
    assert {port["sensor"] for port in ports.values()} == {"perf"}

    end = measure(lambda: time.sleep(0.5))
    assert end["total_energy_j"] / end["duration_s"] == pytest.approx(110, rel=0.05)


def test_perf_names_dies_as_powercap_does(sysfs, perf_cpus, discover):
    add_power_pmu(sysfs, {"energy-pkg": 50}, dict(zip(perf_cpus, [(3, 0), (3, 1)])))
    assert list(discover()[0]) == ["package-3-die-0", "package-3-die-1"]


def test_perf_is_all_or_nothing(sysfs, perf_cpus, discover):
    add_power_pmu(sysfs, {"energy-pkg": 50}, {perf_cpus[0]: (0, 0), 100000: (1, 0)})
    ports, (notice,) = discover()
    assert (ports, notice["sensor"], notice["code"]) == ({}, "perf", "broken")


def test_perf_is_never_added_to_powercap(sysfs, discover):
    two_sockets(sysfs)
    add_power_pmu(sysfs, {"energy-pkg": 50}, {0: (0, 0)})
    ports, notices = discover()
    assert ({port["sensor"] for port in ports.values()}, notices) == ({"rapl"}, [])


@pytest.mark.parametrize("has_powercap", [True, False])
def test_one_story_when_both_are_denied(sysfs, discover, has_powercap):
    paranoia = Path("/proc/sys/kernel/perf_event_paranoid")
    if not paranoia.exists() or int(paranoia.read_text()) <= 0:
        pytest.skip("this kernel does not refuse perf events to ordinary users")
    add_power_pmu(sysfs, {"energy-pkg": 50}, {0: (0, 0)})
    if has_powercap:
        deny(Powercap(sysfs).add("intel-rapl:0", "package-0"))
    ports, (notice,) = discover(privileged=False)
    assert (ports, notice["code"]) == ({}, "denied")
    assert notice["sensor"] == ("rapl" if has_powercap else "perf")
    assert notice["fix"].index("relay") < notice["fix"].index("perf_event_paranoid=0")


@pytest.mark.unsanitized
def test_perf_leaves_alone_the_files_that_took_its_descriptors(sysfs, env, perf_cpus):
    add_power_pmu(sysfs, {"energy-pkg": 50}, {perf_cpus[0]: (0, 0)})
    code = """
        import os, time, joules
        with joules.Meter(gpus="none") as meter:
            time.sleep(0.2)
            mine = os.open(os.__file__, os.O_RDONLY)
            for fd in range(3, mine):
                os.dup2(mine, fd)
            time.sleep(0.5)
        assert [os.lseek(fd, 0, os.SEEK_CUR) for fd in range(3, mine)] == [0] * (mine - 3) != []
        assert not meter.summary().complete
        del meter
        os.fstat(mine - 1)
    """
    done = python(code, env=env)
    assert done.returncode == 0, done.stderr
