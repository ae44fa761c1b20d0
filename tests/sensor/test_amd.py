"""AMD GPUs: sources, dies, partitions, APUs and numbering. All on a virtual clock."""

import errno
import shutil

import pytest
from amdgpu import LAYOUTS, Card
from live_sysfs import Draw
from platform_harness import (
    H100,
    add_package,
    as_ordinary_user,
    codes,
    counted,
    near,
    work_in_steps,
)


def numbers(run):
    gpus = [(d["index"], name) for name, d in run["devices"].items() if d["kind"] == "gpu"]
    return dict(gpus)


# ---- Sources ----


@pytest.mark.parametrize("revision", [*list(LAYOUTS)[1:], (1, 9)])
def test_each_revisions_counter_drives_the_curve(machine, measure, revision):
    # The power readings are low, so only the counter gives the right figure.
    card = Card(machine, "mi300x", 5, revision=revision, power_gain=0.9)
    work_in_steps(machine)
    run = measure()
    assert run["devices"][card.id]["source"] == "counter"
    assert run["energy_j"] == near(machine.truth_j(card.draw, 3), 0.001)
    assert run["peak_power_w"] == near(500, 0.1)
    assert (run["complete"], codes(run)) == (True, [])
    assert run["wait_s"] < 0.03


@pytest.mark.parametrize(
    ("chip", "settings", "source", "notes"),
    [
        ("polaris", {}, "instant", []),
        ("vega20", {}, "instant", []),
        ("mi100", {}, "average", []),
        ("mi100", {"counter": "good", "counter_gain": 0.9}, "average", []),
        ("rdna4", {}, "average", []),
        ("ryzen", {}, "instant", []),
        ("mi300x", {"revision": (1, 10), "counter_gain": 0.9}, "instant", ["revision"]),
        ("mi300x", {"revision": (4, 0), "counter_gain": 0.9}, "instant", ["revision"]),
        ("mi210", {"counter": "frozen"}, "average", ["counter"]),
        ("mi210", {"counter_gain": 5}, "average", ["counter"]),
        ("mi210", {"counter_gain": 1.5}, "average", ["counter"]),
        ("mi300x", {"counter_gain": 0.5}, "instant", ["counter"]),
        ("rdna2", {"counter_gain": 0.001}, "average", ["counter"]),
    ],
)
def test_without_a_good_counter_power_is_sampled(machine, measure, chip, settings, source, notes):
    card = Card(machine, chip, 5, **settings)
    work_in_steps(machine)
    run = measure()
    true_j = machine.truth_j(card.draw, 3)
    assert run["devices"][card.id]["source"] == source
    assert run["energy_j"] == near(true_j)
    assert abs(run["energy_j"] - true_j) <= run["error_j"] < 0.05 * true_j
    assert (run["complete"], codes(run), codes(run, warnings_only=True)) == (True, notes, [])


@pytest.mark.parametrize("duration_s", [0.005, 0.05, 0.3, 45])
@pytest.mark.parametrize("gain", [1, 5])
def test_no_run_is_too_short_or_long_for_the_trial(machine, measure, gain, duration_s):
    card = Card(machine, "mi300x", 5, counter_gain=gain)
    run = measure(duration_s)
    assert run["energy_j"] == near(100 * duration_s, 0.01 if duration_s > 0.1 else 0.1)
    assert run["devices"][card.id]["source"] == ("counter" if gain == 1 else "instant")
    assert run["complete"]
    assert run["wait_s"] < 0.05


def test_a_good_counter_that_failed_its_trial_gets_another(machine, measure):
    card = Card(machine, "mi210", 5)
    machine.spoil(card.hwmon / "power1_average", b"50000000\n", -1, 1)
    run = measure(15, spans=[(2, 15)])
    assert run["devices"][card.id]["source"] == "counter"
    assert run["spans"][0]["energy_j"] == near(1300, 0.001)


@pytest.mark.parametrize("step_s", [0.07, 0.23])
def test_a_counter_that_moves_in_steps(machine, measure, step_s):
    card = Card(machine, "mi300x", 5, counter_step_s=step_s)
    machine.set_load(1, -1)
    for duration_s in (2, 2.1, 2.2):
        run = measure(duration_s)
        assert (run["energy_j"], codes(run)) == (near(machine.truth_j(card.draw, duration_s)), [])


@pytest.mark.parametrize("period_s", [0.02, 0.04, 0.1])
def test_a_periodic_load_cannot_keep_step_with_the_samples(machine, measure, period_s):
    card = Card(machine, "polaris", 5)
    for turn in range(round(30 / period_s)):
        machine.set_load(1, turn * period_s)
        machine.set_load(0, (turn + 0.3) * period_s)
    run, true_j = measure(30), machine.truth_j(card.draw, 30)
    assert abs(run["energy_j"] - true_j) <= run["error_j"] < 0.08 * true_j


def test_a_narrow_counter_wraps(machine, measure):
    card = Card(machine, "rdna2", 5, power_gain=0.9)
    machine.set_load(1, 0)
    run = measure(6)
    assert run["devices"][card.id]["source"] == "counter"
    assert (run["energy_j"], run["complete"], codes(run)) == (near(3000, 0.001), True, [])


def test_a_counter_that_stops_costs_no_energy(machine, measure):
    card = Card(machine, "mi300x", 5, counter_freezes_s=1)
    work_in_steps(machine)
    run = measure()
    assert run["energy_j"] == near(machine.truth_j(card.draw, 3))
    assert (run["devices"][card.id]["source"], codes(run)) == ("instant", ["frozen"])


def test_a_counter_that_is_reset_costs_no_energy(machine, measure):
    card = Card(machine, "mi210", 5, counter="32-bit")  # Where no wrap is expected.
    machine.set_load(1, 0)
    run = measure(6)
    assert (run["energy_j"], run["complete"]) == (near(3000), True)
    assert run["devices"][card.id]["source"] == "counter"


def test_instant_power_is_preferred_and_a_source_can_be_forced(machine, measure):
    card = Card(machine, "mi300x", 5, power_gain=0.9)
    machine.reading(card.hwmon / "power1_average", "power", card.draw * 0.8, 1e6)
    for source, true_j in (("instant", 270), ("average", 240), ("counter", 300)):
        assert measure(source=source)["energy_j"] == near(true_j)
    card.table.unlink()
    assert measure()["energy_j"] == near(270)


def test_a_counter_with_nothing_to_be_tried_against_holds_up_no_result(machine, measure):
    card = Card(machine, "mi300x", 5, revision=(1, 3))  # Its table has no instant power.
    machine.spoil(card.hwmon / "power1_input", b"", 0.05, 99)
    run = measure(5)
    assert (run["complete"], codes(run)) == (False, ["gap"])
    assert run["wait_s"] < 0.03


def test_the_table_stands_in_for_a_failing_power_file(machine, measure):
    card = Card(machine, "mi300x", 5)
    machine.spoil(card.hwmon / "power1_input", b"", -1, 99)
    run = measure()
    assert (run["energy_j"], run["devices"][card.id]["source"]) == (near(300), "counter")


def test_without_hwmon_the_table_gives_power(machine, measure):
    good, bad = Card(machine, "mi300x", 5), Card(machine, "mi210", 6, counter="ones")
    for card in (good, bad):
        shutil.rmtree(card.hwmon)
    devices = measure()["devices"].values()
    assert [(d["source"], d["energy_j"]) for d in devices] == [
        ("counter", near(300)),
        ("average", near(300)),
    ]


def test_a_guest_with_no_meter_is_unmeasured(machine, measure):
    shutil.rmtree(Card(machine, "polaris", 5).hwmon)
    run = measure()
    assert (run["energy_j"], codes(run)) == (None, ["unsupported"])


@pytest.mark.parametrize("chip", ["mi300x", "polaris"])
def test_a_sleeping_card_is_not_woken_nor_counted_as_zero(machine, measure, chip):
    card = Card(machine, chip, 5)
    machine.suspend(card.directory, -1, 1)
    machine.watch(*(p for p in (*card.hwmon.glob("*_[ic]*"), card.table) if p.is_file()))
    run = measure(spans=[(0.1, 0.9), (1.1, 3)], require="gpu")
    assert min(time_s for time_s, _, _ in machine.journal()) >= 1
    assert [span["energy_j"] for span in run["spans"]] == [None, near(190)]
    assert (run["complete"], codes(run)) == (False, ["asleep"])


def test_a_reset_during_discovery_does_not_cost_the_counter(machine, measure):
    card = Card(machine, "mi300x", 5)
    for path in (card.table, card.hwmon / "power1_input"):
        machine.spoil(path, errno.EPERM, -1, 0.5)
    run = measure(spans=[(1.2, 3)])
    assert run["devices"][card.id]["source"] == "counter"
    assert (run["spans"][0]["energy_j"], run["complete"]) == (near(180), False)


# ---- Dies, partitions and APUs ----


def add_mi250s(machine, order):
    """Two modules. In `order`, capitals are first dies and small letters their partners."""
    draws = {"a": Draw(90, 90), "b": Draw(400, 400)}
    return {
        die: Card(machine, "mi250" if die.isupper() else "mi250-die1", 0x10 + n, draws[die.lower()])
        for n, die in enumerate(order)
    }


@pytest.mark.parametrize("order", ["AaBb", "aAbB", "AabB", "aABb"])
def test_an_mi250_counts_once_whichever_die_comes_first(machine, measure, env, order):
    cards = add_mi250s(machine, order)
    run = measure(1)
    assert numbers(run) == {0: cards["A"].id, 2: cards["B"].id}
    assert (run["energy_j"], codes(run)) == (near(490), [])

    second = order.index("b")
    assert measure(1, gpus=second)["energy_j"] == near(400)
    assert measure(1, gpus="2,3")["energy_j"] == near(400)
    env["ROCR_VISIBLE_DEVICES"] = str(second)
    run = measure(1)
    assert (numbers(run), run["energy_j"]) == ({0: cards["B"].id}, near(400))
    assert run["devices"][cards["B"].id]["shared"]


def test_a_job_that_is_given_only_a_second_die_is_charged_the_module(machine, measure):
    cards = add_mi250s(machine, "AaBb")
    for die in "AaB":
        cards[die].withhold()
    run = measure(1)
    assert (numbers(run), run["energy_j"]) == ({0: cards["B"].id}, near(400))


def test_dies_are_paired_by_serial_number_where_there_is_one(machine, measure):
    cards = add_mi250s(machine, "ABab")
    for die, card in cards.items():
        machine.write(card.directory, serial_number=f"6921{die.lower()}")
    assert [measure(1, gpus=n)["energy_j"] for n in range(4)] == [near(90), near(400)] * 2


def test_a_second_die_may_have_a_power_file_that_reads_zero(machine, measure):
    cards = add_mi250s(machine, "Aa")
    machine.write(cards["a"].hwmon, power1_average=0)
    run = measure(1, gpus="1")
    assert (counted(run), run["energy_j"], codes(run)) == ([cards["A"].id], near(90), [])
    machine.write(cards["a"].hwmon, power1_average=50 * 10**6)
    assert measure(1)["energy_j"] == near(140)


def test_a_second_die_without_its_partner_is_not_zero_joules(machine, measure):
    Card(machine, "mi250-die1", 5)
    run = measure(1)
    assert (run["energy_j"], codes(run)) == (None, ["unsupported"])


def test_partitions_count_their_socket_once(machine, measure, env):
    first = Card(machine, "mi300x", 5, Draw(150, 150), partitions=8)
    second = Card(machine, "mi300x", 6, Draw(700, 700), partitions=8)
    run = measure(1)
    assert (numbers(run), run["energy_j"]) == ({0: first.id, 8: second.id}, near(850))
    assert measure(1, gpus="15")["energy_j"] == near(700)
    with pytest.raises(RuntimeError, match=r"no GPU '16'.*: 0, 1, .* 14, 15$"):
        measure(1, gpus="16")
    env["HIP_VISIBLE_DEVICES"] = "11,3,12"
    run = measure(1)
    assert (numbers(run), run["energy_j"]) == ({0: second.id, 1: first.id}, near(850))
    assert all(device["shared"] for device in run["devices"].values())


@pytest.mark.parametrize("chip", ["ryzen", "mi300a"])
def test_the_cpu_is_never_added_to_an_apu(machine, measure, chip):
    card = Card(machine, chip, 5, Draw(60, 60))
    add_package(machine, Draw(45, 45))
    for scope in ({}, {"scope": "all"}, {"scope": "gpu,cpu"}):
        run = measure(1, **scope)
        assert (counted(run), run["energy_j"], codes(run)) == ([card.id], near(60), [])
    assert measure(1, scope="cpu")["energy_j"] == near(45)


def test_the_cpu_is_added_to_a_discrete_card(machine, measure):
    Card(machine, "mi300x", 5)
    add_package(machine, Draw(45, 45))
    assert measure(1, scope="all")["energy_j"] == near(145)


def test_a_ryzen_beside_another_gpu_changes_no_total(machine, measure, env):
    env["NVSIM_BOARDS"] = "datacenter"
    apu = Card(machine, "ryzen", 5, Draw(60, 60))
    add_package(machine, Draw(45, 45))
    run = measure(1)
    assert (run["energy_j"], codes(run)) == (near(H100.idle_w), [])
    assert run["devices"][apu.id]["inside"]
    assert measure(1, scope="all")["energy_j"] == near(H100.idle_w + 45)
    assert measure(1, gpus="1")["energy_j"] == near(60)
    env["CUDA_VISIBLE_DEVICES"] = next(iter(run["devices"]))
    assert codes(measure(1)) == []


# ---- Numbering ----

BUSES = (0x65, 0x05, 0xE5, 0x15)  # In the compute driver's order.


@pytest.mark.parametrize(
    ("variables", "expected", "notices"),
    [
        ({}, [0, 1, 2, 3], []),
        ({"HIP": "2,0"}, [2, 0], []),
        ({"CUDA": "3"}, [3], []),
        ({"HIP": "1", "CUDA": "3"}, [1], []),
        ({"HIP": "", "CUDA": "3"}, [], ["hidden"]),
        ({"ROCR": ""}, [], ["hidden"]),
        ({"CUDA": "-1"}, [], ["hidden"]),
        ({"ROCR": "NoDevFiles"}, [], ["hidden"]),
        ({"ROCR": "3,1,2", "HIP": "2,0"}, [2, 3], []),
        ({"ROCR": "3,1", "CUDA": "1"}, [1], []),
        ({"ROCR": " 3 , 1,"}, [3, 1], []),
        ({"ROCR": "1,1,2"}, [1], ["visibility"]),
        ({"HIP": "1,1,2"}, [1, 2], []),
        ({"ROCR": "1,4,2"}, [1], ["visibility"]),
        ({"HIP": "1,x,2"}, [1], ["visibility"]),
        ({"HIP": "99999999999999999999999"}, [], ["visibility"]),
        ({"ROCR": "GPU-A0B0C0D0E0F000E5,1"}, [2, 1], []),
        ({"HIP": "GPU-a0b0c0d0e0f0001"}, [3], []),
        ({"ROCR": "GPU-a0b0"}, [], ["visibility"]),
        ({"ROCR": "1", "HIP": "1"}, [], ["visibility"]),
    ],
)
def test_numbers_are_hips(machine, measure, env, variables, expected, notices):
    cards = [Card(machine, "mi300x", bus) for bus in BUSES]
    env.update({f"{name}_VISIBLE_DEVICES": value for name, value in variables.items()})
    env["GPU_DEVICE_ORDINAL"] = "1"
    run = measure(0.01)
    assert numbers(run) == {number: cards[n].id for number, n in enumerate(expected)}
    assert codes(run) == notices
    for n in expected:
        device = run["devices"][cards[n].id]
        assert device["pci_address"] == cards[n].address
        assert device["physical_index"] == sorted(BUSES).index(BUSES[n])


def test_nodes_are_taken_in_numeric_order(machine, measure):
    cards = [Card(machine, "mi210", 0x40 - n) for n in range(12)]
    assert numbers(measure(0.01)) == {n: card.id for n, card in enumerate(cards)}


def test_withheld_gpus_take_no_number(machine, measure):
    cards = [Card(machine, "mi300x", bus) for bus in BUSES]
    cards[0].withhold()
    (machine.root.parent / "dev/dri/renderD130").unlink()
    assert numbers(measure(0.01)) == {0: cards[1].id, 1: cards[3].id}
    cards[1].withhold()
    cards[3].withhold()
    run = measure(0.01)
    assert (run["devices"], codes(run)) == ({}, ["denied"])


@pytest.mark.parametrize("fault", [b"", b"\xfezz\n", errno.ENOENT, errno.EIO])
def test_a_damaged_node_shifts_no_number_and_is_not_dropped_in_silence(machine, measure, fault):
    first, second, third = (Card(machine, "mi300x", bus) for bus in BUSES[:3])
    for path in (first.nodes[0].with_name("0") / "gpu_id", first.nodes[0] / "gpu_id"):
        machine.spoil(path, fault, -1, 99)
    machine.spoil(second.nodes[0] / "properties", fault, -1, 99)
    run = measure(1)
    assert numbers(run) == {0: first.id, 2: third.id}
    assert (run["energy_j"], run["complete"], codes(run)) == (near(200), False, ["lost"])


def test_a_render_node_that_may_not_be_opened_takes_no_number(env):
    def build(machine):
        for bus, mode in ((5, 0o444), (6, 0o666)):
            Card(machine, "mi300x", bus)
            (machine.root.parent / f"dev/dri/renderD{123 + bus}").chmod(mode)

    ports = as_ordinary_user(build, env)["ports"]
    assert [(port["index"], port["id"][-2:]) for port in ports] == [(0, "06")]


@pytest.mark.parametrize("missing", [["class/kfd"], ["class/kfd", "bus"], ["class/drm"]])
def test_parts_of_sysfs_may_be_missing(machine, measure, missing):
    cards = [Card(machine, "rdna4", bus, unique_id=0) for bus in (3, 9)]
    for name in missing:
        shutil.rmtree(machine.root / name)
    run = measure(1)
    assert (numbers(run), run["energy_j"]) == ({0: cards[0].id, 1: cards[1].id}, near(200))


def test_two_vendors_are_both_shown(machine, measure, env):
    env["NVSIM_BOARDS"] = "datacenter*2"
    card = Card(machine, "mi300x", 5)
    run = measure()
    first, second, _ = run["devices"]
    assert numbers(run) == {0: first, 1: second, 2: card.id}
    assert run["energy_j"] == near(3 * (2 * H100.idle_w + 100))
    assert counted(measure(gpus="2")) == [card.id]

    env["CUDA_VISIBLE_DEVICES"] = "1"
    run = measure()
    assert (numbers(run), codes(run, warnings_only=True)) == ({0: second}, [])
    env["HIP_VISIBLE_DEVICES"] = "0"
    with pytest.raises(RuntimeError, match="after CUDA_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES"):
        measure(gpus="2")
