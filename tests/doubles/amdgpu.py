"""AMD GPUs as amdgpu and its compute driver show them in sysfs."""

from __future__ import annotations

import errno
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from live_sysfs import Draw, Machine

TICKS_PER_J = 2**16


@dataclass(frozen=True)
class Layout:
    size: int
    power: int
    energy: int
    hotspot: int
    busy: int
    energy_width: int = 8


LAYOUTS = {
    (1, 0): Layout(80, 34, 36, 18, 28, energy_width=4),
    (1, 1): Layout(96, 22, 24, 6, 16),
    (1, 2): Layout(104, 22, 24, 6, 16),
    (1, 3): Layout(120, 22, 24, 6, 16),
    (1, 4): Layout(288, 10, 24, 4, 12),
    (1, 5): Layout(360, 10, 88, 4, 12),
    (1, 6): Layout(1664, 10, 16, 4, 12),
    (1, 7): Layout(2208, 10, 24, 4, 12),
    (1, 8): Layout(3872, 10, 24, 4, 12),
}


def listed_table() -> tuple[bytearray, Layout]:
    """Revision 1.9, with entries of odd lengths between those that matter."""
    u8, u16, u32, u64 = 0, 2, 4, 6
    entries = [(20, u8, 3), (0, u16, 1), (1, u16, 1), (3, u16, 1), (30, u32, 5), (4, u16, 1)]
    entries += [(7, u64, 1), (8, u64, 1)]
    table, places = bytearray(struct.pack("<4xi", len(entries))), {}
    for number, kind, count in entries:
        table += struct.pack("<Q", 3 << 24 | kind << 20 | number << 10 | count)
        places[number] = len(table)
        table += b"\xff" * (count << kind // 2)
    return table, Layout(len(table), places[3], places[7], places[0], places[4])


@dataclass(frozen=True)
class Chip:
    name: str
    model: int
    power_files: tuple[str, ...]
    revision: tuple[int, int] | None
    counter: str
    """"good", "32-bit", "frozen", "ones", "unfilled" for 0, or "zero" for a second die."""


CHIPS = {
    "polaris": Chip("", 0x67DF, ("input",), None, "ones"),
    "vega20": Chip("Radeon VII", 0x66AF, ("input",), (1, 0), "32-bit"),
    "mi100": Chip("AMD Instinct MI100", 0x738C, ("average",), (1, 3), "frozen"),
    "mi210": Chip("AMD Instinct MI210", 0x740F, ("average",), (1, 3), "good"),
    "mi250": Chip("AMD Instinct MI250X", 0x740C, ("average",), (1, 3), "good"),
    "mi250-die1": Chip("AMD Instinct MI250X", 0x740C, (), (1, 3), "zero"),
    "mi300x": Chip("AMD Instinct MI300X", 0x74A1, ("input",), (1, 5), "good"),
    "mi300a": Chip("", 0x74A0, ("input",), (1, 5), "good"),
    "rdna2": Chip("", 0x73BF, ("average",), (1, 3), "32-bit"),
    "rdna4": Chip("", 0x7550, ("average",), (1, 3), "unfilled"),
    "ryzen": Chip("", 0x1681, ("input", "average"), (2, 1), "ones"),
}

OVERDRIVE = """OD_SCLK:
0: 500Mhz
1: 1700Mhz
OD_MCLK:
0: 400Mhz
1: 1600MHz"""


class Card:
    """One PCI device, and its nodes in the compute driver, which are numbered as they are made."""

    def __init__(
        self,
        machine: Machine,
        chip: str,
        bus: int,
        draw: Draw = Draw(100, 500),  # noqa: B008
        *,
        partitions: int = 1,
        revision: tuple[int, int] | None = None,
        counter: str | None = None,
        counter_gain: float = 1,
        power_gain: float = 1,
        counter_freezes_s: float = math.inf,
        counter_step_s: float = 0.001,
        unique_id: int | None = None,
    ):
        self.machine, self.chip, self.draw = machine, CHIPS[chip], draw
        self.address = f"0000:{bus:02x}:00.0"
        self.unique_id = 0xA0B0C0D0E0F000 << 8 | bus if unique_id is None else unique_id
        self.id = f"GPU-{self.unique_id:016x}" if self.unique_id else f"amdgpu-{self.address}"
        self.directory = machine.write(
            f"devices/pci0000:{bus:02x}/{self.address}",
            vendor="0x1002",
            device=hex(self.chip.model),
            gpu_busy_percent=37,
            mem_busy_percent=12,
            mem_info_vram_total=64 << 30,
            mem_info_vram_used=3 << 30,
            power_dpm_force_performance_level="auto",
            pp_od_clk_voltage=OVERDRIVE,
            pp_dpm_sclk="S: 95Mhz *\n0: 500Mhz\n1: 1700Mhz",
            pp_dpm_mclk="0: 400Mhz\n1: 700Mhz\n2: 1200Mhz\n3: 1600Mhz *",
        )
        if chip.startswith(("mi2", "mi3")):
            machine.script(self.directory / "pp_od_clk_voltage", "instinct", f"{chip[2]}00", 400)
        if self.unique_id:
            machine.write(self.directory, unique_id=f"{self.unique_id:016x}")
        if self.chip.name:
            machine.write(self.directory, product_name=self.chip.name)
        machine.link(f"bus/pci/drivers/amdgpu/{self.address}", self.directory)
        machine.link(f"class/drm/card{255 - bus}/device", self.directory)
        self._add_hwmon(draw * power_gain)

        self.table = self.directory / "gpu_metrics"
        if revision := revision or self.chip.revision:
            timing = {"freezes_s": counter_freezes_s, "step_s": counter_step_s}
            self._add_table(revision, counter or self.chip.counter, counter_gain, timing)
        self.nodes = [self._add_node(bus, partition) for partition in range(partitions)]

    def _add_hwmon(self, draw: Draw) -> None:
        self.hwmon = self.machine.add_hwmon(
            self.directory,
            name="amdgpu",
            temp1_label="edge",
            temp1_input=41000,
            temp2_label="mem",
            temp2_input=50000,
            temp3_label="junction",
            temp3_input=63000,
            freq1_input=1500 * 10**6,
            freq2_input=1600 * 10**6,
        )
        if self.chip.power_files:
            caps_w = {"cap": 550, "cap_min": 0, "cap_max": 600, "cap_default": 560}
            self.machine.write(self.hwmon, **{f"power1_{k}": w * 10**6 for k, w in caps_w.items()})
        for file in self.chip.power_files:
            window_s = 0.01 if file == "average" else 0.001
            path = self.hwmon / f"power1_{file}"
            self.machine.reading(path, "power", draw, 1e6, window_s=window_s)

    def _add_table(
        self, revision: tuple[int, int], counter: str, gain: float, timing: dict[str, Any]
    ) -> None:
        if revision == (1, 9):
            table, layout = listed_table()
        else:
            # What is unknown has a counter where most have it, for a guesser to find.
            layout = LAYOUTS.get(revision, LAYOUTS[1, 3])
            table = bytearray(b"\xff" * layout.size)
        struct.pack_into("<HBB", table, 0, layout.size, *revision)
        struct.pack_into("<H", table, layout.hotspot, 64)
        struct.pack_into("<H", table, layout.busy, 38)
        if counter in ("zero", "unfilled", "frozen"):
            struct.pack_into("<Q", table, layout.energy, 65000 * (counter == "frozen"))
            struct.pack_into("<H", table, layout.power, 0)
        self.table.write_bytes(table)
        if counter != "zero":
            self.machine.reading(self.table, "power", self.draw, 1, place=(layout.power, 2))
        if counter in ("good", "32-bit"):
            # A narrow one wraps 1500 J after the origin of time, if the card was idle until then.
            narrow = 2**32 - round((10 * self.draw.idle_w + 1500) * TICKS_PER_J)
            start, modulus = (2**45, 0) if counter == "good" else (narrow, 2**32)
            where: dict[str, Any] = {
                "place": (layout.energy, layout.energy_width),
                "modulus": modulus,
            }
            units = TICKS_PER_J * gain
            self.machine.reading(
                self.table, "energy", self.draw, units, start=start, **where, **timing
            )

    def _add_node(self, bus: int, partition: int) -> Path:
        topology = self.machine.root / "class/kfd/kfd/topology/nodes"
        if not topology.exists():
            self.machine.write(topology / "0", gpu_id=0, properties="cpu_cores_count 64")
            self.machine.write("class/kfd/kfd/proc")
        number = len(list(topology.iterdir()))
        properties = {
            "cpu_cores_count": 0,
            "simd_count": 416,
            "location_id": bus << 8 | partition,
            "domain": 0,
            "drm_render_minor": 127 + number,
            "unique_id": self.unique_id,
        }
        self.machine.write("../dev/dri", **{f"renderD{127 + number}": ""})
        text = "\n".join(f"{name} {value}" for name, value in properties.items())
        return self.machine.write(topology / str(number), gpu_id=5000 + number, properties=text)

    def withhold(self) -> None:
        """As a device cgroup does."""
        for node in self.nodes:
            for file in ("gpu_id", "properties"):
                self.machine.spoil(node / file, errno.EPERM, -math.inf, math.inf)

    def add_process(self, pid: int, name: str, vram_bytes: int, partition: int = 0) -> None:
        gpu_id = int((self.nodes[partition] / "gpu_id").read_text())
        self.machine.write(f"class/kfd/kfd/proc/{pid}", **{f"vram_{gpu_id}": vram_bytes})
        self.machine.write(f"../proc/{pid}", comm=name)
