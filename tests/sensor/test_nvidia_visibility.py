"""Which GPUs are measured, and under which numbers."""

import json
import subprocess
import sys

import nvsim
import pytest
from paths import BUILD


@pytest.fixture
def visible(env):
    """For a value of the variable: {CUDA's number: position among the boards}, and the notices."""

    def look(sim, variable):
        uuids = [sim.uuid(gpu) for gpu in range(sim.gpu_count)]
        if variable is not None:
            env["CUDA_VISIBLE_DEVICES"] = variable.format(*uuids)
        found = json.loads(subprocess.check_output([BUILD / "tests/sensor/read_ports"], env=env))
        numbers = [port["index"] for port in found["ports"]]
        assert numbers == sorted(set(numbers))
        return (
            {port["index"]: uuids.index(port["id"]) for port in found["ports"]},
            [(n["code"], n["warning"]) for n in found["notices"] if n["sensor"] == "nvml"],
        )

    return look


HIDDEN, INVALID = [("hidden", False)], [("visibility", True)]


@pytest.mark.parametrize(
    ("variable", "boards", "notices"),
    [
        (None, [0, 1, 2, 3], []),
        ("2", [2], []),
        ("3,1", [3, 1], []),
        (" 3, 1 ", [3, 1], []),
        ("0,1,", [0, 1], []),
        ("1gpu2,2", [1, 2], []),
        ("{2},{0}", [2, 0], []),
        ("{3:.12},{1:.9}", [3, 1], []),
        ("", [], HIDDEN),
        ("-1", [], HIDDEN),
        ("NoDevFiles", [], HIDDEN),
        ("0,2,-1,1", [0, 2], []),
        ("0,4,1", [0], INVALID),
        ("1,,2", [1], INVALID),
        ("99999999999999999999", [], INVALID),
        ("all", [], INVALID),
        ("0,1,0", [], INVALID),
        ("{1},{1:.12}", [], INVALID),
        ("1,{2},3", [1], INVALID),
        ("{2},1", [2], INVALID),
        ("GPU-", [], INVALID),
        ("{0},GPU-nosuch,{1}", [0], INVALID),
        ("{0}0", [], INVALID),
        ("MIG-nosuch", [], INVALID),
    ],
)
def test_every_form_of_the_variable(simulate, visible, variable, boards, notices):
    sim = simulate("datacenter*4", free_calls=True)
    assert visible(sim, variable) == (dict(enumerate(boards)), notices)


@pytest.mark.parametrize(
    ("variable", "boards"),
    [
        ("{b2}", {0: 2}),
        ("{b2:.14}", {0: 2}),
        ("{a0},{a2}", {0: 1}),
        ("{a0},{a1},{b0}", {0: 1, 2: 2}),
        ("MIG-{{2}}/1/0", {0: 2}),
        ("MIG-{{1}}/1/0,MIG-{{1}}/2/0", {0: 1}),
        ("{{0}},{b1}", {0: 0, 1: 2}),
    ],
)
def test_a_slice_stands_for_its_board_once(simulate, visible, variable, boards):
    sim = simulate("datacenter,datacenter:mig=3*2", free_calls=True)
    slices = {f"{'ab'[gpu - 1]}{n}": sim.uuid(gpu, n) for gpu in (1, 2) for n in range(3)}
    assert visible(sim, variable.format(**slices)) == (boards, [])


@pytest.mark.parametrize(("variable", "boards"), [(None, {0: 1, 1: 3}), ("1", {0: 3})])
def test_a_device_cgroup_renumbers(simulate, visible, variable, boards):
    sim = simulate("geforce:denied=1,datacenter,datacenter:denied=1,datacenter")
    assert visible(sim, variable) == (boards, [])


@pytest.mark.parametrize(("boards", "code"), [("datacenter:denied=1*2", "denied"), ("", "absent")])
def test_a_job_without_gpus_is_not_warned(simulate, visible, boards, code):
    assert visible(simulate(boards), None) == ({}, [(code, False)])


@pytest.mark.parametrize(
    ("variable", "boards", "warned"),
    [
        (None, {0: 0, 2: 2}, True),
        ("1,2", {1: 2}, True),
        ("{1},{2}", {1: 2}, True),
        ("2,0", {0: 2, 1: 0}, False),
        ("{2}", {0: 2}, False),
    ],
)
def test_a_lost_gpu_keeps_its_place(simulate, visible, variable, boards, warned):
    sim = simulate("datacenter*3", free_calls=True)
    sim.fault(1, "lost")
    assert visible(sim, variable) == (boards, [("lost", True)] * warned)


@pytest.mark.parametrize(
    ("variable", "order", "warned"),
    [
        ("0", None, True),
        (None, "FASTEST_FIRST", True),
        ("0", "PCI_BUS_ID", False),
        ("{0}", None, False),
    ],
)
def test_mixed_models(simulate, visible, env, variable, order, warned):
    sim = simulate("geforce,datacenter", free_calls=True)
    if order:
        env["CUDA_DEVICE_ORDER"] = order
    assert visible(sim, variable)[1] == [("order", True)] * warned


def test_a_hostile_entry_stays_text(simulate, env, joules_bin):
    simulate()
    env["CUDA_VISIBLE_DEVICES"] = "\x1b[2J%s%n" + "x" * 5000
    result = subprocess.run([joules_bin, "run", "true"], env=env, capture_output=True, text=True)
    assert result.returncode == 0
    assert "[2J%s%nxxx" in result.stderr
    assert "\x1b" not in result.stderr


def run_steady(joules_bin, env, tmp_path):
    record = tmp_path / "run.jsonl"
    command = [joules_bin, "run", "--output", record, "sleep", "0.5"]
    subprocess.run(command, env=env, check=True, capture_output=True)
    rows = [json.loads(line) for line in record.read_text().splitlines()]
    return rows[0]["devices"], rows[-1]


def test_the_total_covers_only_visible_boards_each_once(simulate, env, joules_bin, tmp_path):
    board = "datacenter:counter=0"  # One source, since only the choice of boards is at issue.
    sim = simulate(f"{board}:idle_w=500,{board}:mig=7:idle_w=200,{board}", noise_w=0)
    env["CUDA_VISIBLE_DEVICES"] = ",".join([sim.uuid(2), sim.uuid(1, 0), sim.uuid(1, 6)])
    devices, end = run_steady(joules_bin, env, tmp_path)
    assert [(d["id"], d["index"], d["shared"]) for d in devices] == [
        (sim.uuid(2), 0, False),
        (sim.uuid(1), 1, True),
    ]
    assert end["total_energy_j"] / end["duration_s"] == pytest.approx(270, rel=0.01)


def test_a_sliced_board_is_shared_without_the_variable(simulate, env, joules_bin):
    simulate("datacenter:mig=2,datacenter")
    report = json.loads(subprocess.check_output([joules_bin, "doctor", "--json"], env=env))
    assert [device["shared"] for device in report["devices"]] == [True, False]


def test_grace_hoppers_cpu_is_not_counted_as_gpu(simulate, env, joules_bin, tmp_path):
    sim = simulate("gh200", noise_w=0)
    _, end = run_steady(joules_bin, env, tmp_path)
    assert end["total_energy_j"] / end["duration_s"] == pytest.approx(70, rel=0.01)
    assert not end["warnings"]
    command = [joules_bin, "run", "--source", "counter", sys.executable, nvsim.__file__, "1:0"]
    assert subprocess.run(command, env=env, capture_output=True).returncode == 1
    assert sim.calls(0, "counter") == 0
