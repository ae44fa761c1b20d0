"""Telemetry in records and summaries, held against what NVIDIA's own bindings read."""

import json
import os

import pytest
from cli_harness import PATIENCE_S, fields, python, rows, wait_until

THERMAL, APPLICATION_CLOCKS = 0x20, 0x2
HOSTILE = b'a"\x1b[2J\xff\n\\b'
WITH_BINDINGS = """
import json, sys
sys.path[:0] = {path!r}
from pynvml import *
nvmlInit()
gpu = nvmlDeviceGetHandleByIndex(0)
memory, busy = nvmlDeviceGetMemoryInfo(gpu), nvmlDeviceGetUtilizationRates(gpu)
print(json.dumps(dict(
    utilization_pct=busy.gpu, memory_utilization_pct=busy.memory, memory_total_bytes=memory.total,
    memory_free_bytes=memory.free, memory_used_bytes=memory.used,
    temperature_c=nvmlDeviceGetTemperature(gpu, 0),
    graphics_clock_mhz=nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_GRAPHICS),
    memory_clock_mhz=nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_MEM),
    power_limit_w=nvmlDeviceGetEnforcedPowerLimit(gpu) / 1e3,
    reasons=nvmlDeviceGetCurrentClocksThrottleReasons(gpu),
    processes=[dict(pid=p.pid, name=nvmlSystemGetProcessName(p.pid), memory_bytes=p.usedGpuMemory)
               for p in nvmlDeviceGetComputeRunningProcesses(gpu)])))
"""


def one_sample(cli, tmp_path):
    assert cli.run("record", "-m", "1", "-o", "r.jsonl").returncode == 0
    return rows(tmp_path / "r.jsonl", "sample")[-1]["devices"]


@pytest.mark.parametrize("old_driver", [False, True])
def test_recorded_values_are_those_that_nvidias_bindings_read(cli, simulate, tmp_path, old_driver):
    import pynvml

    sim = simulate(old_driver=old_driver)
    sim.set_power(700)
    sim.throttle(0, THERMAL)
    for pid in range(100, 140):
        sim.add_process(0, pid, b"worker-%d" % pid, pid << 28)
    wait_until(lambda: one_sample(cli, tmp_path)[0]["utilization_pct"] == 100)
    (recorded,) = one_sample(cli, tmp_path)

    # The bindings need the newer driver, and one that is not sanitized.
    (tmp_path / "libnvidia-ml.so.1").symlink_to(sim.env["NVSIM_CONTROL"])
    source = WITH_BINDINGS.format(path=[os.path.dirname(pynvml.__file__)])
    reader = cli.spawn(python(source), env={**cli.env, "LD_LIBRARY_PATH": str(tmp_path)})
    expected = json.loads(reader.communicate(timeout=PATIENCE_S)[0])
    assert expected.pop("reasons") == THERMAL | 0x4
    assert recorded["throttle_reasons"] == ["power_cap", "software_thermal"]
    assert len(expected["processes"]) == 40
    assert {key: recorded[key] for key in expected} == expected


def test_a_missing_field_hides_nothing_else(cli, simulate, tmp_path):
    simulate("datacenter:mig=2,datacenter:telemetry=0:limit_w=0")
    sliced, bare = one_sample(cli, tmp_path)
    assert "utilization_pct" not in sliced
    assert (sliced["temperature_c"], sliced["processes"]) == (32, [])
    assert set(bare) == {"id", "energy_j", "power_w", "peak_power_w"}
    assert bare["power_w"] == pytest.approx(70, abs=6)


def test_a_board_with_no_power_sensor_keeps_its_telemetry(cli, simulate, tmp_path):
    simulate("datacenter:usage=0:instant=0:average=0:counter=0:buffer=0,datacenter")
    unpowered, _ = one_sample(cli, tmp_path)
    assert (unpowered["power_w"], unpowered["temperature_c"]) == (None, 32)
    assert unpowered["energy_j"] is None
    end = rows(tmp_path / "r.jsonl")[-1]
    assert (end["complete"], len(end["warnings"])) == (True, 1)
    assert (end["devices"][0]["source"], end["devices"][0]["in_total"]) == ("none", False)


def test_processes_of_every_sort(cli, simulate, tmp_path):
    sim = simulate()
    sim.add_process(0, 7, HOSTILE, 5)
    sim.add_process(0, 8, b"", 2**64 - 1)
    sim.add_process(0, 7, HOSTILE, 5, graphics=True)
    sim.add_process(0, 9, b"Xorg", 6, graphics=True)
    assert one_sample(cli, tmp_path)[0]["processes"] == [
        {"pid": 7, "name": HOSTILE.decode(errors="replace"), "memory_bytes": 5},
        {"pid": 8},
        {"pid": 9, "name": "Xorg", "memory_bytes": 6, "graphics": True},
    ]


@pytest.mark.parametrize("verb", ["run", "wrap"])
def test_a_run_records_the_light_version(cli, simulate, tmp_path, verb):
    simulate()
    cli.run(verb, "-o", "r.jsonl", "-i", "100ms", "sleep", "0.3")
    device = rows(tmp_path / "r.jsonl", "sample")[-1]["devices"][0]
    assert {"utilization_pct", "memory_used_bytes", "temperature_c", "throttle_reasons"} < set(
        device
    )
    assert not {"processes", "graphics_clock_mhz"} & set(device)


def test_nothing_is_queried_that_nobody_will_see(cli, simulate):
    def other_calls(*arguments):
        sim = simulate()
        cli.run(*arguments)
        return sim.calls(0, "other")

    start_up = other_calls("run", "-q", "true")
    assert other_calls("run", "-q", "sleep", "1") == start_up
    assert other_calls("run", "sleep", "1") > start_up


def run_until_checked(cli, sim, verb, prepare):
    """Runs `cat` until every GPU has been checked twice since `prepare` got its pid."""
    job = cli.start(verb, "sh", "-c", "echo $$; exec cat")
    prepare(int(job.out.expect(rb"\d+\n")[0]))
    before = [sim.calls(gpu, "other") for gpu in range(sim.gpu_count)]
    wait_until(lambda: all(sim.calls(gpu, "other") >= n + 4 for gpu, n in enumerate(before)))
    return job.communicate(timeout=PATIENCE_S)[1]


@pytest.mark.parametrize("verb", ["run", "wrap"])
@pytest.mark.darwin_too
def test_the_summary_names_throttled_and_shared_gpus(cli, simulate, verb):
    sim = simulate("datacenter*4")

    def prepare(child_pid):
        sim.throttle(0, APPLICATION_CLOCKS)
        sim.throttle(1, THERMAL)
        sim.throttle(3, THERMAL)
        sim.add_process(0, child_pid, b"ours")
        sim.add_process(1, 1, b"Xorg", graphics=True)
        sim.add_process(2, os.getpid(), b"theirs")

    stderr = run_until_checked(cli, sim, verb, prepare)
    assert (fields(stderr)["throttled"], fields(stderr)["shared"]) == ("gpu1,gpu3", "gpu2")
    assert b"throttled (software_thermal)" in stderr
    assert b"another job (process %d)" % os.getpid() in stderr


def test_a_pid_from_another_namespace_is_a_stranger_only_if_it_was_there_first(cli, simulate):
    unknown_pid = 2**22 + 1
    sim = simulate("datacenter*2")
    sim.add_process(0, unknown_pid, b"")
    cli.run("run", "-q", "true")
    start_up = sim.calls(1, "other")

    def prepare(_):
        wait_until(lambda: sim.calls(1, "other") >= 2 * start_up + 4)
        sim.add_process(1, unknown_pid + 1, b"")

    assert fields(run_until_checked(cli, sim, "run", prepare))["shared"] == "gpu0"
