"""The Python package on each platform's double, and AMD's telemetry and controls."""

import errno
import json
import shutil

import pytest
import sdk_child
from amdgpu import Card
from live_sysfs import Machine
from platform_harness import near
from platforms import PLATFORMS


@pytest.fixture
def machine(sysfs, env):
    live = Machine(sysfs)
    live.set_load(1, -5)
    env.update(live.env)
    return live


@pytest.fixture
def evaluate(env):
    """Runs statements in a new interpreter, and returns the last as a value or an error's name."""

    def run(*statements):
        *before, last = statements
        code = [
            "import dataclasses, json, time, joules",
            "gpus = joules.devices().gpus",
            "try:",
            *(f"    {line}" for line in (*before, f"print(json.dumps({last}))")),
            "except joules.DeviceError as error:",
            "    print(json.dumps(type(error).__name__))",
        ]
        done = sdk_child.python("\n".join(code), env=env)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_window_is_within_a_percent(machine, evaluate, platform):
    draw = PLATFORMS[platform](machine)
    result = evaluate(
        "meter = joules.Meter()",
        f"with meter.window('work') as window: time.sleep({6 if platform == 'cray' else 1})",
        "[window.result().energy_j, window.result().duration_s]",
    )
    assert result[0] == near(draw.busy_w * result[1])


def test_every_die_of_a_module_is_waited_for(machine, evaluate):
    PLATFORMS["mi250"](machine)
    waited = evaluate(
        "import sys, types",
        "waited = []",
        "cuda = types.SimpleNamespace(is_initialized=lambda: True, device_count=lambda: 2, "
        "memory_reserved=lambda gpu: gpu, is_current_stream_capturing=bool, "
        "synchronize=waited.append)",
        "sys.modules['torch'] = types.SimpleNamespace(cuda=cuda)",
        "with joules.Meter(sync='torch') as meter, meter.window('work'): pass",
        "waited",
    )
    assert set(waited) == {1}


@pytest.mark.parametrize(
    ("chip", "settings", "has_energy"),
    [
        ("mi300x", {}, True),
        ("mi300x", {"counter_gain": 5}, False),
        ("mi210", {"counter": "frozen"}, False),
        ("rdna4", {}, False),
    ],
)
def test_a_raw_counter_is_tried_too(machine, evaluate, chip, settings, has_energy):
    Card(machine, chip, 5, **settings)
    capabilities, energy_j = (
        evaluate("sorted(gpus[0].capabilities)"),
        evaluate("gpus[0].energy_j()"),
    )
    assert ("energy" in capabilities) == has_energy
    assert ("instant_power" in capabilities) == (chip == "mi300x")
    assert "persistence_mode" not in capabilities
    assert energy_j == (near(2**29, 0.001) if has_energy else "UnsupportedError")


def test_telemetry(machine, evaluate):
    full, bare = Card(machine, "mi300x", 5, partitions=2), Card(machine, "mi300x", 6)
    full.add_process(700, "python", 1 << 30)
    full.add_process(700, "python", 1 << 29, partition=1)
    bare.add_process(700, "python", 0)
    shutil.rmtree(bare.hwmon)
    for name in ("gpu_busy_percent", "mem_busy_percent", "mem_info_vram_used"):
        (bare.directory / name).unlink()
    first, second = evaluate("[dataclasses.asdict(gpu.telemetry()) for gpu in gpus]")
    process = {"pid": 700, "name": "python", "memory_bytes": 3 << 29, "graphics": False}
    expected = {
        "utilization_pct": (37, 38),
        "memory_utilization_pct": (12, None),
        "memory_total_bytes": (64 << 30, 64 << 30),
        "memory_used_bytes": (3 << 30, None),
        "memory_free_bytes": (61 << 30, None),
        "temperature_c": (63, 64),
        "graphics_clock_mhz": (1500, None),
        "memory_clock_mhz": (1600, None),
        "power_limit_w": (550, None),
        "throttle_reasons": (None, None),
        "processes": ([process], []),
    }
    assert {key: (first[key], second[key]) for key in expected} == expected


def test_a_modules_telemetry_covers_both_dies(machine, evaluate):
    Card(machine, "mi250", 5)
    second = Card(machine, "mi250-die1", 6)
    machine.write(second.directory, gpu_busy_percent=99)
    machine.write(second.hwmon, temp3_input=80000)
    (state,) = evaluate("[dataclasses.asdict(gpu.telemetry()) for gpu in gpus]")
    assert (state["utilization_pct"], state["temperature_c"]) == (68, 80)
    assert state["memory_total_bytes"] == 128 << 30


def test_the_power_cap(machine, evaluate):
    cap = Card(machine, "mi300x", 5).hwmon / "power1_cap"
    assert evaluate("[gpus[0].power_limit_w(), gpus[0].power_limit_range_w()]") == [550, [1, 600]]
    assert evaluate("gpus[0].set_power_limit(601)") == "OutOfRangeError"
    assert evaluate("gpus[0].set_power_limit(299.9)", "gpus[0].power_limit_w()") == 300
    assert cap.read_text() == "300000000\n"
    assert evaluate("gpus[0].reset_power_limit()", "gpus[0].power_limit_w()") == 560


@pytest.mark.parametrize(
    ("error", "name"),
    [
        (errno.EACCES, "NoPermissionError"),
        (errno.EROFS, "NoPermissionError"),
        (errno.EINVAL, "UnsupportedError"),
        (errno.EIO, "DeviceError"),
    ],
)
def test_a_refused_cap(machine, evaluate, error, name):
    machine.script(Card(machine, "mi300x", 5).hwmon / "power1_cap", "refuse", error)
    assert evaluate("gpus[0].set_power_limit(300)") == name


def clock_files(machine, card):
    paths = [card.directory / f for f in ("power_dpm_force_performance_level", "pp_od_clk_voltage")]
    machine.watch(*paths)
    return paths


def commands(machine, card):
    return [text for _, path, text in machine.journal() if text and path.parent == card.directory]


def test_clock_ranges(machine, evaluate):
    Card(machine, "mi210", 5)
    radeon = Card(machine, "rdna2", 6)
    limits = "OD_SCLK:\n0: 500Mhz\n1: 2500Mhz\nOD_RANGE:\nSCLK:     500Mhz       3000Mhz\n"
    machine.write(radeon.directory, pp_od_clk_voltage=limits + "MCLK:     674Mhz       1075Mhz")
    assert evaluate(
        "[[g.supported_graphics_clocks_mhz(), g.supported_memory_clocks_mhz()] for g in gpus]"
    ) == [[[1700, 500], [1600, 400]], [[3000, 500], [1075, 674]]]
    assert evaluate("gpus[0].lock_graphics_clocks(400, 900)") == "OutOfRangeError"


def test_a_clock_is_locked_on_both_dies(machine, evaluate):
    dies = Card(machine, "mi250", 5), Card(machine, "mi250-die1", 6)
    for die in dies:
        clock_files(machine, die)
    assert evaluate("gpus[0].lock_graphics_clocks(800, 900)") is None
    for die in dies:
        assert commands(machine, die) == ["manual", "s 0 800", "s 1 900", "c"]


@pytest.mark.parametrize(
    ("chip", "lowest_mhz", "limits"),
    [("rdna2", 700, ["m 0 700", "m 1 1200"]), ("mi300x", 400, ["m 1 1200"])],
)
def test_clocks_are_freed_one_at_a_time(machine, evaluate, chip, lowest_mhz, limits):
    card = Card(machine, chip, 5)
    clock_files(machine, card)
    steps = ["lock_graphics_clocks(800, 900)", f"lock_memory_clocks({lowest_mhz}, 1200)"]
    assert evaluate(*(f"gpus[0].{step}" for step in (*steps, "reset_graphics_clocks()"))) is None
    locked, memory = ["manual", "s 0 800", "s 1 900", "c"], ["manual", *limits, "c"]
    freed = ["s 0 500", "s 1 1700", "c", "auto"]
    assert commands(machine, card) == locked + memory + freed + memory


@pytest.mark.parametrize(
    ("chip", "call", "limits"),
    [
        ("mi210", "lock_graphics_clocks(900, 900)", ["s 0 899", "s 1 900"]),
        ("mi300x", "lock_graphics_clocks(1700, 1700)", ["s 0 1699", "s 1 1700"]),
        ("mi300x", "lock_graphics_clocks(500, 500)", ["s 0 500", "s 1 501"]),
        ("mi300x", "lock_memory_clocks(400, 400)", ["m 1 401"]),
        ("rdna2", "lock_graphics_clocks(900, 900)", ["s 0 900", "s 1 900"]),
        ("mi300x", "lock_memory_clocks(700, 1200)", None),
        ("mi210", "lock_memory_clocks(400, 1200)", None),
    ],
)
def test_a_lock_is_one_that_the_kernel_takes(machine, evaluate, chip, call, limits):
    card = Card(machine, chip, 5)
    clock_files(machine, card)
    assert evaluate(f"gpus[0].{call}") == (None if limits else "UnsupportedError")
    assert commands(machine, card) == (["manual", *limits, "c"] if limits else [])


@pytest.mark.parametrize(
    ("chip", "last", "error"),
    [
        ("mi300x", "m 0 400", errno.EINVAL),
        ("mi210", "m 1 1200", errno.ENOSYS),
        ("mi300x", "c", errno.EINVAL),
        ("mi210", "c", errno.EINVAL),
    ],
)
def test_the_double_refuses_what_the_kernel_does(machine, evaluate, chip, last, error):
    _, path = clock_files(machine, Card(machine, chip, 5))
    assert error == evaluate(
        "import ctypes, os",
        "libc = ctypes.CDLL(None, use_errno=True)",
        f"send = lambda text: libc.write(os.open({str(path)!r}, os.O_WRONLY), text, len(text))",
        "assert send(b's 0 900') == send(b's 1 900') == 7",
        f"send(b{last!r}) == -1 and ctypes.get_errno()",
    )


def test_the_highest_clock_is_raised_first_when_the_lowest_would_pass_it(machine, evaluate):
    card = Card(machine, "mi300x", 5)
    machine.write(
        card.directory,
        power_dpm_force_performance_level="manual",
        pp_od_clk_voltage="OD_SCLK:\n0: 500Mhz\n1: 900Mhz",
        pp_dpm_sclk="0: 500Mhz\n1: 900Mhz *",
    )
    clock_files(machine, card)
    assert evaluate("gpus[0].lock_graphics_clocks(1200, 1400)") is None
    assert commands(machine, card) == ["s 1 1400", "s 0 1200", "c"]


def test_a_lock_that_fails_changes_nothing(machine, evaluate):
    card = Card(machine, "mi300x", 5)
    _, limits = clock_files(machine, card)
    machine.script(limits, "refuse", errno.EINVAL)
    assert evaluate("gpus[0].lock_graphics_clocks(800, 900)") == "OutOfRangeError"
    assert commands(machine, card) == ["manual", "auto"]
    limits.unlink()
    assert evaluate("gpus[0].lock_graphics_clocks(800, 900)") == "UnsupportedError"
    assert commands(machine, card) == ["manual", "auto"]
