"""Jetson modules, Grace sockets, Intel GPUs and Cray nodes, as their drivers show them in sysfs.

Functions that return draws give what truly flows through each meter.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from live_sysfs import NOTHING, Draw, Machine

GPU, CPU, SOC, DDR = Draw(0, 9), Draw(1, 4), Draw(1.5, 2), Draw(0.5, 2.5)
CV, REST, CARRIER = Draw(0, 0.7), Draw(1, 1.2), Draw(2, 2)
MODULE = GPU + CPU + SOC + DDR + CV + REST

# The rails of each monitor chip. NC is a channel that is not connected.
JETSONS = {
    "nano": [{"POM_5V_IN": MODULE, "POM_5V_GPU": GPU, "POM_5V_CPU": CPU}],
    "tx1": [{"VDD_IN": MODULE, "VDD_GPU": GPU, "VDD_CPU": CPU}],
    "tx2": [
        {"VDD_SYS_GPU": GPU, "VDD_SYS_SOC": SOC, "VDD_4V0_WIFI": REST},
        {"VDD_IN": MODULE, "VDD_SYS_CPU": CPU, "VDD_SYS_DDR": DDR},
        {"VDD_MUX": MODULE + CARRIER, "VDD_5V0_IO_SYS": CARRIER, "VDD_3V3_SYS": CARRIER},
        {"VDD_3V3_IO_SLP": CARRIER, "VDD_1V8_IO": CARRIER, "VDD_M2_IN": CARRIER},
    ],
    "tx2-nx": [{"VDD_IN": MODULE, "VDD_CPU_GPU": CPU + GPU, "VDD_SOC": SOC}],
    "agx-xavier": [{"GPU": GPU, "CPU": CPU, "SOC": SOC}, {"CV": CV, "VDDRQ": DDR, "SYS5V": REST}],
    "orin-nx": [{"VDD_IN": MODULE, "VDD_CPU_GPU_CV": CPU + GPU + CV, "VDD_SOC": SOC}],
    "agx-orin": [
        {"VDD_GPU_SOC": GPU + SOC, "VDD_CPU_CV": CPU + CV, "VIN_SYS_5V0": REST + DDR},
        {"NC": NOTHING, "VDDQ_VDD2_1V8AO": DDR},
        {"CVB_ATX_12V": CARRIER, "CVB_ATX_3V3": CARRIER},
    ],
    "thor": [{"VDD_GPU": GPU + CV, "VDD_CPU_SOC_MSS": CPU + SOC, "VIN_SYS_5V0": REST + DDR}],
}
RAIL_MV = 5000


def _i2c_device(machine: Machine, driver: str, address: int) -> Path:
    name = f"7-{address:04x}"
    device = machine.write(f"devices/platform/c250000.i2c/i2c-7/{name}", name=driver)
    machine.link(f"bus/i2c/drivers/{driver}/{name}", device)
    return device


def add_ina3221(machine: Machine, address: int, rails: dict[str, Draw], jetpack: int = 5) -> Path:
    if jetpack < 5:
        directory = machine.write(_i2c_device(machine, "ina3221x", address) / "iio:device3")
        for n, (label, draw) in enumerate(rails.items()):
            files = {f"rail_name_{n}": label, f"in_voltage{n}_input": RAIL_MV}
            machine.write(directory, **files, **{f"crit_current_limit_{n}": "32760 ma"})
            machine.reading(directory / f"in_power{n}_input", "power", draw, 1e3)
            machine.reading(directory / f"in_current{n}_input", "power", draw, 1e6 / RAIL_MV)
        return directory

    device = _i2c_device(machine, "ina3221", address)
    sums = {"in7_label": "sum of shunt voltages", "in7_input": 9000, "curr4_input": 4000}
    directory = machine.add_hwmon(device, name="ina3221", update_interval=7, **sums)
    for n, (label, draw) in enumerate(rails.items(), 1):
        files = {f"in{n}_label": label, f"in{n}_input": RAIL_MV, f"in{n + 3}_input": 3000}
        machine.write(directory, **files)
        path = directory / f"curr{n}_input"
        machine.reading(path, "power", draw, 1e6 / RAIL_MV, step_s=0.0066, window_s=0.0022)
    return directory


def add_ina238(machine: Machine, draw: Draw) -> None:
    directory = machine.add_hwmon(_i2c_device(machine, "ina238", 0x44), name="ina238")
    machine.reading(directory / "power1_input", "power", draw, 1e6)


def add_jetson(machine: Machine, module: str, jetpack: int = 5) -> dict[str, Draw]:
    machine.write("firmware/devicetree/base", model=f"NVIDIA Jetson {module}")
    for address, rails in enumerate(JETSONS[module], 0x40):
        add_ina3221(machine, address, rails, jetpack)
    return {label: draw for rails in JETSONS[module] for label, draw in rails.items()}


def add_power_meter(
    machine: Machine, label: str, draw: Draw, interval_ms: int = 50, under_device: bool = True
) -> Path:
    count = len(list(machine.root.glob("devices/LNXSYSTM:00/*")))
    device = machine.write(f"devices/LNXSYSTM:00/ACPI000D:{count:02x}")
    hwmon = machine.add_hwmon(device)
    files = {
        "name": "power_meter",
        "power1_oem_info": label,
        "power1_average_interval": interval_ms,
    }
    path = machine.write(device if under_device else hwmon, **files) / "power1_average"
    machine.reading(path, "power", draw, 1e6, step_s=0.01, window_s=interval_ms / 1e3)
    return path


def add_grace(machine: Machine, socket: int, gpu: Draw | None, **settings: Any) -> dict[str, Draw]:
    cores, io, memory = Draw(30, 150 + 20 * socket), Draw(5, 8), Draw(15, 40)
    meters = {"SysIO": io, "CPU": cores, "Grace": cores + io + memory}
    if gpu:
        meters["Module"] = meters["Grace"] + gpu + Draw(10, 30)
    for part, draw in meters.items():
        add_power_meter(machine, f"{part} Power Socket {socket}", draw, **settings)
    return meters


def add_ampere(machine: Machine, sockets: int) -> Draw:
    """An Arm server whose sockets each have a rail for the cores and one for I/O."""
    rails = {"CPU power": Draw(16, 150), "IO power": Draw(30, 36)}
    machine.write("devices/system/cpu", modalias="cpu:type:aarch64:feature:,0000,0001")
    for socket in range(sockets):
        device = machine.write(f"devices/platform/APMC0D29:{socket:02x}")
        hwmon = machine.add_hwmon(device, name="apm_xgene")
        for n, (label, draw) in enumerate(rails.items(), 1):
            machine.write(hwmon, **{f"power{n}_label": label})
            machine.reading(hwmon / f"power{n}_input", "power", draw, 1e6)
    return sum(rails.values(), NOTHING) * sockets


def add_intel_gpu(
    machine: Machine, driver: str, bus: int, counters: dict[str, Draw]
) -> dict[str, Path]:
    """`counters` may have "card", and xe's "pkg" or i915's "gt0" and "gt1". Returns their files.

    A part that draws NOTHING has a counter that stays at 0, as the card's does on some B580s.
    """
    device = machine.write(f"devices/pci0000:00/0000:{bus:02x}:00.0", device="0x56c0")
    machine.write(device / "drm" / f"renderD{bus}")
    machine.write("../dev/dri", **{f"renderD{bus}": ""})
    hwmon, files = machine.add_hwmon(device, name=driver), {}
    for part, draw in counters.items():
        number = 2 if part == "pkg" else 1
        directory = hwmon
        if driver == "xe":
            machine.write(hwmon, **{f"energy{number}_label": part})
        elif part != "card":
            directory = machine.add_hwmon(device, name=f"i915_{part}")
        files[part] = directory / f"energy{number}_input"
        machine.reading(files[part], "energy", draw, 1e6, start=0 if draw == NOTHING else 2**40)
    return files


def add_cray(machine: Machine, accelerators: list[Draw]) -> dict[str, Draw]:
    parts = {"cpu": Draw(40, 220), "memory": Draw(60, 90)}
    parts |= {f"accel{n}": draw for n, draw in enumerate(accelerators)}
    parts["node"] = sum(parts.values(), Draw(20, 45))
    others = {"raw_scan_hz": 10, "generation": 7, "startup": 1700000000123456, "version": 3}
    directory = machine.write("cray/pm_counters", power_cap="0 W", **others)
    machine.reading(directory / "freshness", "energy", Draw(10, 10), 1, step_s=0.1)
    for part, draw in parts.items():
        prefix = "" if part == "node" else f"{part}_"
        for what, unit, start in (("energy", "J", 2**33), ("power", "W", 0)):
            timing: dict[str, Any] = {
                "step_s": 0.1,
                "window_s": 0.1,
                "words": f"{unit} 1700000000654321 us",
            }
            machine.reading(directory / (prefix + what), what, draw, 1, start=start, **timing)
    return parts
