"""Jetson, Grace, Intel GPUs and Cray nodes, and faults in sysfs. All on a virtual clock."""

import errno
import shutil

import boards
import pytest
from amdgpu import Card
from boards import CARRIER, GPU, JETSONS, MODULE
from live_sysfs import NOTHING, Draw
from platform_harness import (
    H100,
    add_package,
    as_ordinary_user,
    codes,
    counted,
    near,
    work_in_steps,
)
from platforms import PLATFORMS


@pytest.mark.parametrize("platform", PLATFORMS)
def test_totals_and_windows_follow_a_changing_load(machine, measure, platform):
    draw = PLATFORMS[platform](machine)
    for at_s, level in ((0.004, 1), (11.2, 0.1), (16.3, 0.8), (29.999, 0)):
        machine.set_load(level, at_s)
    spans = [(0, 30), (2, 9), (9, 19), (19, 30)]
    run = measure(30, spans=spans)
    for (from_s, until_s), result in zip([spans[0], *spans], [run, *run["spans"]]):
        true_j = machine.truth_j(draw, until_s, from_s)
        assert result["energy_j"] == near(true_j)
        assert abs(result["energy_j"] - true_j) <= result["error_j"]
    assert (run["complete"], codes(run, warnings_only=True)) == (True, [])


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_sampler_that_is_preempted_keeps_its_bound_and_makes_no_peak(machine, measure, platform):
    draw = PLATFORMS[platform](machine)
    machine.set_load(1, -5)
    for trial in range(20):
        run = measure(2 + trial * 0.0131, preempt=0.02 + trial * 0.0005)
        assert abs(run["energy_j"] - draw.busy_w * run["duration_s"]) <= run["error_j"]
        assert run["complete"] and run["peak_power_w"] < 1.3 * draw.busy_w


# ---- Jetson ----


@pytest.mark.parametrize("jetpack", [4, 5])
@pytest.mark.parametrize("module", JETSONS)
def test_each_jetsons_total_is_its_module(machine, measure, module, jetpack):
    rails = boards.add_jetson(machine, module, jetpack)
    work_in_steps(machine)
    run = measure()
    assert (run["scope"], len(counted(run))) == ("platform", 1)
    assert run["energy_j"] == near(machine.truth_j(MODULE, 3))
    assert set(run["devices"]) - {"module"} == set(rails) - {"NC"}
    assert measure(scope="all")["energy_j"] == run["energy_j"]

    gpus = [name for name, device in run["devices"].items() if device["kind"] == "gpu"]
    if module in ("tx2-nx", "orin-nx", "agx-orin"):
        assert (gpus, codes(run)) == ([], ["rail"])
        assert not any(device["kind"] == "cpu" for device in run["devices"].values())
    else:
        assert (len(gpus), codes(run)) == (1, [])
        assert measure(scope="gpu")["energy_j"] == near(machine.truth_j(rails[gpus[0]], 3))


def test_a_gated_gpu_really_draws_nothing(machine, measure):
    boards.add_jetson(machine, "nano")
    machine.spoil(next(machine.root.rglob("curr2_input")), b"-8\n", 0.5, 1)
    machine.set_load(1, 2)
    run = measure(scope="gpu")
    assert (run["energy_j"], run["complete"], codes(run)) == (near(GPU.busy_w), True, [])


@pytest.mark.parametrize(("current_ma", "share"), [(-20, 0), (-99999, 1)])
def test_only_a_slightly_negative_current_is_a_rail_at_rest(machine, measure, current_ma, share):
    rails = dict.fromkeys(("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"), Draw(5, 5))
    directory = boards.add_ina3221(machine, 0x40, rails)
    machine.spoil(directory / "curr1_input", b"%d\n" % current_ma, 1, 1.5)
    assert measure()["energy_j"] == near(42.5 + 2.5 * share)


def test_thors_input_is_its_total(machine, measure):
    boards.add_jetson(machine, "thor")
    boards.add_ina238(machine, MODULE + CARRIER)
    run = measure()
    assert (counted(run), run["energy_j"]) == (["VIN"], near(machine.truth_j(MODULE + CARRIER, 3)))


def test_a_carriers_monitors_never_pass_for_the_module(machine, measure):
    boards.add_jetson(machine, "orin-nx")
    boards.add_ina3221(machine, 0x43, {"VDD_IN": CARRIER, "VDD_M2_IN": CARRIER, "X_GPU": CARRIER})
    boards.add_ina238(machine, CARRIER)
    run = measure()
    assert (counted(run), run["energy_j"]) == (["VDD_IN"], near(machine.truth_j(MODULE, 3)))
    assert len(run["devices"]) == 6


def test_a_part_of_a_module_is_not_its_total(machine, measure):
    boards.add_ina3221(machine, 0x40, JETSONS["agx-xavier"][0])
    run = measure()
    assert (run["devices"], codes(run)) == ({}, [])  # Some other board with this chip.
    machine.write("../etc", nv_tegra_release="# R35 (release)")
    run = measure()
    assert (len(run["devices"]), run["energy_j"], codes(run)) == (3, None, ["unknown"])


def test_a_reading_may_have_its_unit_after_it(machine, measure):
    boards.add_jetson(machine, "nano", jetpack=4)
    machine.spoil(next(machine.root.rglob("in_power0_input")), b"2500 mw\n", -1, 9)
    assert measure()["energy_j"] == near(7.5)


def test_a_chip_that_averages_for_long_is_late_by_half_of_that(machine, measure):
    directory = boards.add_ina3221(machine, 0x40, {"VDD_IN": MODULE})
    machine.write(directory, update_interval=400)
    machine.reading(directory / "curr1_input", "power", MODULE, 200, window_s=0.4)
    machine.set_load(1, 1)
    (span,) = measure(spans=[(0.7, 2)])["spans"]
    assert span["energy_j"] == near(machine.truth_j(MODULE, 2, 0.7))


def test_rails_that_only_root_may_read(env):
    def build(machine):
        boards.add_jetson(machine, "nano", jetpack=4)
        for path in machine.root.rglob("in_power?_input"):
            path.chmod(0)

    found = as_ordinary_user(build, env)
    (notice,) = (notice for notice in found["notices"] if notice["sensor"] == "jetson")
    assert (found["ports"], notice["code"]) == ([], "denied")
    assert "in_power0_input" in notice["message"]


def test_a_gpu_that_its_driver_measures_is_not_added_to_its_rail(machine, measure, env):
    env["NVSIM_BOARDS"] = "datacenter"
    boards.add_jetson(machine, "thor")
    machine.set_load(1, -1)
    assert measure()["energy_j"] == near(3 * H100.idle_w)


def test_a_gpu_whose_driver_has_no_sensor_is_no_cause_for_a_warning(machine, measure):
    boards.add_jetson(machine, "orin-nx")
    shutil.rmtree(Card(machine, "polaris", 5).hwmon)
    run = measure()
    assert (counted(run), codes(run, warnings_only=True)) == (["VDD_IN"], [])


# ---- Grace ----


@pytest.mark.parametrize("under_device", [True, False])
def test_grace_hoppers_meters_are_never_added_to_what_they_include(
    machine, measure, env, under_device
):
    env["NVSIM_BOARDS"] = "datacenter*2"
    sockets = [boards.add_grace(machine, n, H100, under_device=under_device) for n in (1, 0)]
    machine.set_load(1, -1)
    grace_w, module_w = (sum(s[part].busy_w for s in sockets) for part in ("Grace", "Module"))
    gpu_w = 2 * H100.idle_w
    for scope, power_w in ({"cpu": grace_w, "all": gpu_w + grace_w, "platform": module_w}).items():
        assert measure(scope=scope)["energy_j"] == near(3 * power_w)
    run = measure()
    assert (run["energy_j"], codes(run)) == (near(3 * gpu_w), [])
    assert [run["devices"][f"socket-{n}/grace"]["index"] for n in (0, 1)] == [0, 1]


@pytest.mark.parametrize("interval_ms", [50, 1000])
def test_graces_averaging_is_allowed_for(machine, measure, interval_ms):
    draw = boards.add_grace(machine, 0, None, interval_ms=interval_ms)["Grace"]
    machine.set_load(1, 1)
    machine.set_load(0, 4.4)
    run = measure(5)
    assert (run["energy_j"], run["complete"]) == (near(machine.truth_j(draw, 5)), True)
    assert run["wait_s"] < interval_ms / 2000 + 0.15


def test_a_meter_with_an_unknown_label_is_in_no_total(machine, measure):
    draw = boards.add_grace(machine, 0, None)["Grace"]
    for label in ("Total Power Socket 0", "Grace Power Socket 0 (peak)", "Grace Power Socket 0"):
        boards.add_power_meter(machine, label, draw)
    run = measure(scope="all")
    assert (len(run["devices"]), counted(run)) == (6, ["socket-0/grace"])


def test_a_meter_that_averages_over_minutes_is_in_no_total(machine, measure):
    boards.add_power_meter(machine, "Grace Power Socket 0", Draw(100, 300), interval_ms=300_000)
    run = measure()
    assert (run["energy_j"], codes(run)) == (None, ["slow"])


@pytest.mark.parametrize(("sockets", "meters"), [(2, 0), (1, 1), (0, 1), (0, 2)])
def test_an_arm_server_is_measured_by_its_rails_or_its_one_meter(machine, measure, sockets, meters):
    rails, whole = boards.add_ampere(machine, sockets), Draw(120, 400)
    for _ in range(meters):
        boards.add_power_meter(machine, "", whole)
    work_in_steps(machine)
    whole_j = near(machine.truth_j(whole, 3), 0.02) if meters == 1 else None
    assert measure(scope="platform")["energy_j"] == whole_j
    assert measure()["energy_j"] == (near(machine.truth_j(rails, 3), 0.02) if sockets else whole_j)


def test_grace_is_not_read_again_as_another_arm_server(machine, measure):
    boards.add_ampere(machine, 0)
    meters = boards.add_grace(machine, 0, None)
    assert len(measure()["devices"]) == len(meters)


def test_an_ordinary_machine_is_left_alone(machine, measure):
    meter = boards.add_power_meter(machine, "Dell Inc.", Draw(300, 300))
    machine.watch(meter)
    for name in ("coretemp", "nvme", "xenon", "ina3221"):
        other = machine.add_hwmon(machine.write(f"devices/{name}"), name=name, energy1_input=5)
    machine.write("bus/pci/drivers/amdgpu", bind="")
    machine.link("class/drm/card0/device", other)
    run = measure()
    assert (run["devices"], codes(run), machine.journal()) == ({}, [], [])


# ---- Intel GPUs ----

CARD = Draw(40, 200)


@pytest.mark.parametrize(
    ("driver", "counters", "share"),
    [
        ("i915", {"card": 1}, 1),
        ("i915", {"gt0": 0.4, "card": 1, "gt1": 0.5}, 1),
        ("xe", {"card": 1, "pkg": 0.8}, 1),
        ("xe", {"card": 1}, 1),
        ("xe", {"pkg": 0.8}, 0.8),
    ],
)
def test_an_intel_gpu_counts_once(machine, measure, driver, counters, share):
    for bus in (0x9A, 0x18):
        boards.add_intel_gpu(machine, driver, bus, {k: CARD * v for k, v in counters.items()})
    work_in_steps(machine)
    run = measure(scope="all")
    assert run["energy_j"] == near(2 * share * machine.truth_j(CARD, 3))
    assert len(run["devices"]) == 2 * len(counters)
    gpus = [(d["index"], d["pci_address"]) for d in run["devices"].values() if d["kind"] == "gpu"]
    assert gpus == [(0, "0000:18:00.0"), (2 if "gt1" in counters else 1, "0000:9a:00.0")]


def intel_buses(run):
    gpus = [device for device in run["devices"].values() if device["kind"] == "gpu"]
    return {gpu["index"]: int(gpu["pci_address"][5:7], 16) for gpu in gpus}


@pytest.mark.parametrize(
    ("tiles", "hierarchy", "mask", "buses"),
    [
        (1, "", "1", {0: 4}),
        (1, "", "2,0", {0: 3, 1: 5}),
        (1, "", "9,1.0,1", {0: 4}),
        (1, "", "", {0: 3, 1: 4, 2: 5}),
        (1, "", "7", {}),
        (2, "", "3", {0: 4}),
        (2, "FLAT", "0,1,4", {0: 3, 2: 5}),
        (2, "FLAT", "0.1,2", {0: 4}),
        (2, "COMPOSITE", "0.1,2", {0: 3, 1: 5}),
    ],
)
def test_the_affinity_mask_chooses_intel_gpus(machine, measure, env, tiles, hierarchy, mask, buses):
    parts = {"card": CARD, **{f"gt{tile}": CARD * 0.4 for tile in range(tiles)}}
    for bus in (3, 4, 5):
        boards.add_intel_gpu(machine, "i915", bus, parts)
    env.update(ZE_AFFINITY_MASK=mask, ZE_FLAT_DEVICE_HIERARCHY=hierarchy)
    run = measure()
    assert (intel_buses(run), len(run["devices"])) == (buses, len(buses) * len(parts))
    assert (run["energy_j"], codes(run)) == (
        (near(120 * len(buses)), []) if buses else (None, ["hidden"])
    )
    assert intel_buses(measure(numbering="physical")) == {0: 3, 1: 4, 2: 5}


@pytest.mark.parametrize(
    ("tiles", "mask", "selector", "buses"),
    [
        (1, "", "level_zero:1", {0: 4}),
        (1, "1,2", "level_zero:1", {0: 5}),
        (2, "", "level_zero:3,4", {0: 4, 1: 5}),
        (1, "", "level_zero:gpu", {0: 3, 1: 4, 2: 5}),
    ],
)
def test_the_selector_chooses_among_those(machine, measure, env, tiles, mask, selector, buses):
    parts = {"card": CARD, **{f"gt{tile}": CARD * 0.4 for tile in range(tiles)}}
    for bus in (3, 4, 5):
        boards.add_intel_gpu(machine, "i915", bus, parts)
    env.update(ZE_AFFINITY_MASK=mask, ONEAPI_DEVICE_SELECTOR=selector)
    assert intel_buses(measure()) == buses
    assert intel_buses(measure(numbering="physical")) == {0: 3, 1: 4, 2: 5}


def test_the_mask_counts_the_gpus_that_level_zero_does(machine, measure, env):
    for bus in (3, 4):
        boards.add_intel_gpu(machine, "xe", bus, {"card": CARD})
    machine.write("bus/pci/drivers/i915/0000:00:02.0")
    env["ZE_AFFINITY_MASK"] = "1"
    assert intel_buses(measure()) == {0: 4}
    env["ZE_ENABLE_PCI_ID_DEVICE_ORDER"] = "1"
    assert intel_buses(measure()) == {0: 3}
    (machine.root.parent / "dev/dri/renderD3").unlink()
    assert intel_buses(measure()) == {0: 4}
    (machine.root.parent / "dev/dri/renderD4").unlink()
    assert codes(measure()) == ["denied"]


@pytest.mark.parametrize("spans", [[], [(1.5, 2.5)]])
@pytest.mark.parametrize("from_s", [-1, 1])
def test_a_power_that_no_arc_can_draw_is_a_gap(machine, measure, from_s, spans):
    draw = Draw(40, 3868)
    boards.add_intel_gpu(machine, "xe", 3, {"card": draw})
    machine.set_load(1, from_s)
    run = measure(spans=spans)
    # The last read that counts comes 2 ms after the change.
    measured_j = near(machine.truth_j(draw, 1.002)) if from_s > 0 else None
    assert (run["energy_j"], run["complete"]) == (measured_j, False)


@pytest.mark.parametrize("below_top_j", [150, 1000])
def test_a_rapl_reset_near_the_top_of_the_range_is_no_wrap(machine, measure, below_top_j):
    counter = add_package(machine, NOTHING)
    range_uj = int(counter.with_name("max_energy_range_uj").read_text())
    # The counter has had 11 s at 100 W when it goes back to 0, a second into the run.
    start_uj = range_uj - (1100 + below_top_j) * 10**6
    machine.reading(counter, "energy", Draw(100, 100), 1e6, start=start_uj, modulus=range_uj)
    wrapped = measure(12)
    assert (wrapped["energy_j"], wrapped["complete"]) == (near(1200), True)
    top_uj = range_uj - below_top_j * 10**6
    machine.reading(counter, "energy", Draw(100, 100), 1e6, start=start_uj, modulus=top_uj)
    run = measure()
    assert (run["energy_j"], run["complete"], codes(run)) == (near(290, 0.02), False, ["reset"])


def test_the_package_stands_in_for_a_card_counter_that_stays_at_0(machine, measure):
    boards.add_intel_gpu(machine, "xe", 3, {"card": NOTHING, "pkg": CARD})
    run = measure()
    assert (list(run["devices"]), run["energy_j"]) == (["intel-0000:03:00.0"], near(120))


def test_the_package_stands_in_on_a_gpu_that_was_asleep_at_first(machine, measure):
    files = boards.add_intel_gpu(machine, "xe", 3, {"card": NOTHING, "pkg": CARD})
    machine.suspend(files["card"].parents[2], -1, 1)
    run = measure(spans=[(2, 3)])
    assert (run["spans"][0]["energy_j"], codes(run)) == (near(40), ["asleep"])


def test_choosing_between_card_and_package_wakes_no_gpu(machine, measure):
    files = boards.add_intel_gpu(machine, "xe", 3, {"card": CARD, "pkg": CARD * 0.8})
    machine.watch(*files.values())
    machine.suspend(files["card"].parents[2], -1, 1)
    measure()
    assert min(time_s for time_s, _, _ in machine.journal()) >= 1


@pytest.mark.parametrize(("stopped_s", "complete"), [(20, True), (600, False)])
def test_an_intel_counter_that_went_unread_may_have_wrapped(machine, measure, stopped_s, complete):
    boards.add_intel_gpu(machine, "xe", 3, {"card": CARD})
    run = measure(stopped_s + 2, starved_s=(1, 1 + stopped_s))
    assert (run["complete"], codes(run)) == (complete, [] if complete else ["gap"])


def test_a_sleeping_intel_gpu_is_not_woken(machine, measure):
    counter = boards.add_intel_gpu(machine, "i915", 3, {"card": CARD})["card"]
    machine.watch(counter)
    machine.suspend(counter.parents[2], 1, 2)
    run = measure()
    assert not [time_s for time_s, _, _ in machine.journal() if 1 < time_s < 2]
    assert (run["energy_j"], run["complete"], codes(run)) == (near(80, 0.1), False, ["asleep"])


def test_three_vendors_have_distinct_numbers(machine, measure, env):
    env["NVSIM_BOARDS"] = "datacenter"
    Card(machine, "mi250", 5)
    Card(machine, "mi250-die1", 6)
    boards.add_intel_gpu(machine, "xe", 3, {"card": CARD})
    run = measure()
    assert [device["index"] for device in run["devices"].values()] == [0, 1, 3]
    env["CUDA_VISIBLE_DEVICES"] = ""
    (alone,) = measure()["devices"].values()
    assert (alone["index"], alone["physical_index"]) == (0, 3)
    assert run["energy_j"] == near(3 * (H100.idle_w + 100 + 40))


# ---- Cray ----


def test_a_cray_node_is_more_than_its_parts(machine, measure):
    parts = boards.add_cray(machine, [Draw(90, 500)] * 2)
    run = measure(10)
    assert (counted(run), run["scope"], codes(run)) == (["node"], "platform", [])
    for part, draw in parts.items():
        device = run["devices"]["node" if part == "node" else f"node/{part}"]
        assert device["energy_j"] == near(10 * draw.idle_w)
    assert measure(10, scope="cpu,dram")["energy_j"] == near(1000)


def test_a_cray_node_is_not_added_to_other_sensors(machine, measure):
    card = Card(machine, "mi300x", 5)
    node = boards.add_cray(machine, [card.draw])["node"]
    add_package(machine, Draw(35, 35))
    boards.add_power_meter(machine, "Module Power Socket 0", Draw(200, 200))
    assert counted(measure()) == [card.id]
    assert counted(measure(scope="gpu,cpu,dram")) == [card.id, "package-0", "node/memory"]
    for scope in ("all", "platform"):
        assert measure(10, scope=scope)["energy_j"] == near(10 * node.idle_w)


def test_an_empty_slot_and_whole_joules(machine, measure):
    boards.add_cray(machine, [Draw(0, 0), Draw(3, 3)])
    run = measure(20)
    empty, faint = (run["devices"][f"node/accel{n}"] for n in (0, 1))
    assert (empty["energy_j"], codes(run)) == (0, [])
    assert abs(faint["energy_j"] - 60) <= faint["error_j"] < 3


def test_a_cray_counter_that_restarts_leaves_a_gap(machine, measure):
    node = boards.add_cray(machine, [])["node"]
    counter = machine.root / "cray/pm_counters/energy"
    for tick in range(40):
        line = b"%d J 1 us\n" % (tick * node.idle_w / 10)
        machine.spoil(counter, line, 3 + tick / 10, 3.1 + tick / 10)
    run = measure(6)
    assert (run["complete"], codes(run)) == (False, ["reset"])
    assert 4.5 * node.idle_w < run["energy_j"] < 6 * node.idle_w


# ---- Faults ----


def spoilable(machine, platform):
    """The files of a 100 W channel, its id, and the id of another channel."""
    draw = Draw(100, 100)
    if platform in ("mi300x", "mi100"):
        card, other = Card(machine, platform, 5, draw), Card(machine, platform, 6)
        files = [card.table, card.hwmon / f"power1_{card.chip.power_files[0]}"]
        return files, card.id, other.id
    if platform == "jetson":
        directory = boards.add_ina3221(machine, 0x40, {"VDD_IN": draw, "VDD_GPU": draw})
        return [directory / "curr1_input"], "VDD_IN", "VDD_GPU"
    if platform == "grace":
        files = [boards.add_power_meter(machine, f"Grace Power Socket {n}", draw) for n in (0, 1)]
        return files[:1], "socket-0/grace", "socket-1/grace"
    if platform == "intel":
        files = [boards.add_intel_gpu(machine, "xe", bus, {"card": draw})["card"] for bus in (3, 4)]
        return files[:1], "intel-0000:03:00.0", "intel-0000:04:00.0"
    if platform == "rapl":
        files = [add_package(machine, draw, number) for number in (0, 1)]
        return files[:1], "package-0", "package-1"
    boards.add_cray(machine, [draw])
    return [machine.root / "cray/pm_counters/accel0_energy"], "node/accel0", "node"


FAULTS = {
    "empty": b"",
    "short": slice(3),
    "garbled": b"12\xfe\x00zz\n",
    "huge": b"9" * 40 + b"\n",
    "negative": b"-99999999999\n",
    "vanished": errno.ENOENT,
    "unplugged": errno.ENODEV,
    "EPERM": errno.EPERM,
    "ENODATA": errno.ENODATA,
}
FAULTY = ["mi300x", "mi100", "jetson", "grace", "intel", "cray", "rapl"]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("platform", FAULTY)
def test_a_lasting_fault_is_a_gap_on_that_channel_alone(machine, measure, platform, fault):
    files, spoilt, other = spoilable(machine, platform)
    for path in files:
        machine.spoil(path, FAULTS[fault], 3, 7)
    run = measure(12)
    device = run["devices"][spoilt]
    assert not device["complete"]
    assert 100 * (12 - 4 - 2.2) < device["energy_j"] < 100 * (12 - 3.9)
    assert device["peak_power_w"] < 120
    assert run["devices"][other]["complete"]
    assert codes(run) in (["gap"], ["lost"])


@pytest.mark.parametrize("fault", ["empty", "short", "garbled", "vanished", "EPERM"])
@pytest.mark.parametrize("platform", FAULTY)
def test_a_brief_fault_is_bridged(machine, measure, platform, fault):
    files, spoilt, _ = spoilable(machine, platform)
    for path in files:
        machine.spoil(path, FAULTS[fault], 3, 3.3)
    run = measure(6)
    device = run["devices"][spoilt]
    assert (device["energy_j"], device["complete"], codes(run)) == (near(600), True, [])


@pytest.mark.parametrize("content", [b"0\n", b"1300\n"])
def test_a_young_counter_that_dips_and_returns_adds_no_energy(machine, measure, content):
    machine.spoil(add_package(machine, Draw(100, 100)), content, 1, 1.3)
    run = measure()
    assert 250 < run["energy_j"] < 275
    assert (run["peak_power_w"], run["complete"], codes(run)) == (near(100, 0.1), False, ["reset"])


@pytest.mark.parametrize("platform", FAULTY)
def test_a_channel_that_never_reads_is_absent_and_holds_nothing_up(machine, measure, platform):
    files, spoilt, other = spoilable(machine, platform)
    for path in files:
        machine.spoil(path, b"", -1, 99)
    run = measure()
    assert (run["devices"][spoilt]["energy_j"], run["devices"][other]["complete"]) == (None, True)
    assert run["devices"][spoilt]["source"] == "none"
    assert run["wait_s"] < 0.3


@pytest.mark.parametrize("platform", ["mi100", "jetson", "grace"])
def test_time_in_which_power_went_unsampled_is_a_gap(machine, measure, platform):
    _, name, _ = spoilable(machine, platform)
    device = measure(10, starved_s=(2, 8))["devices"][name]
    assert (device["energy_j"], device["complete"]) == (near(400, 0.03), False)


def test_a_table_that_fails_alone_costs_no_energy(machine, measure):
    card = Card(machine, "mi300x", 5)
    machine.spoil(card.table, slice(90), 1, 4)
    run = measure(20)
    assert (run["energy_j"], run["complete"]) == (near(2000), True)
    assert run["devices"][card.id]["source"] == "counter"
