"""Stand-ins for the kernel's RAPL interfaces, under a directory that plays /sys."""

from __future__ import annotations

import contextlib
import os
import shutil
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from live_sysfs import Draw, Machine

# Nanojoules in one tick of the 32-bit register, which sets where `energy_uj` wraps.
UNITS_NJ = {"intel": 61035, "amd": 15258, "server-dram": 15300, "server-psys": 10**9}
VENDORS = {"intel": "0000", "amd": "0002", "hygon": "0009"}
REGISTER_TICKS = 2**32


@dataclass
class Zone:
    directory: Path
    unit_nj: int
    start_ticks: int
    power_w: float
    true_energy_j: float = 0.0

    @property
    def counter(self) -> Path:
        return self.directory / "energy_uj"

    @property
    def range_uj(self) -> int:
        return (REGISTER_TICKS - 1) * self.unit_nj // 1000

    def publish(self) -> None:
        ticks = (self.start_ticks + int(self.true_energy_j * 1e9 / self.unit_nj)) % REGISTER_TICKS
        # Renamed into place, since a sysfs file is never seen half written.
        fresh = self.directory / "fresh"
        text = b"%d\n" % (ticks * self.unit_nj // 1000)
        with fresh.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, len(text))  # Or ext4 writes it out at the rename.
            file.write(text)
        fresh.replace(self.counter)


class Powercap:
    """A powercap tree as the kernel lays it out, whose zones know the energy that they drew."""

    def __init__(self, root: Path, vendor: str = "intel"):
        self.root = Path(root)
        self.zones: dict[str, Zone] = {}
        self._tree = self.root / "devices" / "virtual" / "powercap"
        self._links = self.root / "class" / "powercap"
        self._links.mkdir(parents=True)
        cpu = self.root / "devices" / "system" / "cpu"
        cpu.mkdir(parents=True, exist_ok=True)
        (cpu / "modalias").write_text(f"cpu:type:x86,ven{VENDORS[vendor]}fam0019mod0001:feature:\n")

    def add(
        self,
        entry: str,
        name: str,
        power_w: float = 10,
        unit: str = "intel",
        wraps_after_j: float = 1000,
    ) -> Zone:
        """Adds the zone whose directory is `entry`, such as "intel-rapl:0:1"."""
        parts = entry.split(":")
        directory = self._tree
        for depth in range(1, len(parts) + 1):
            directory /= ":".join(parts[:depth])
            directory.mkdir(parents=True, exist_ok=True)
            link = self._links / directory.name
            if not link.is_symlink():
                link.symlink_to(os.path.relpath(directory, self._links))
                (directory / "subsystem").symlink_to(os.path.relpath(self._links, directory))
        start_ticks = REGISTER_TICKS - round(wraps_after_j * 1e9 / UNITS_NJ[unit])
        zone = self.zones[entry] = Zone(directory, UNITS_NJ[unit], start_ticks, power_w)
        (directory / "name").write_text(f"{name}\n")
        (directory / "max_energy_range_uj").write_text(f"{zone.range_uj}\n")
        zone.publish()
        return zone

    def draw(self, duration_s: float, share: float = 1) -> None:
        """Every zone draws that share of its power for `duration_s`, however late sleeps end."""
        start_s, drawn_s = time.monotonic(), 0.0
        while drawn_s < duration_s:
            time.sleep(0.01)
            due_s = min(time.monotonic() - start_s, duration_s)
            self._advance((due_s - drawn_s) * share)
            drawn_s = due_s

    def live(self) -> dict[str, str]:
        """Makes the zones draw all the time, for a process with the environment that this returns.

        A counter's value is made as it is read, so a busy machine cannot make it late.
        """
        machine = Machine(self.root)
        for zone in self.zones.values():
            linked = machine.root / "class" / "powercap" / zone.directory.name / "energy_uj"
            machine.reading(linked, "energy", Draw(zone.power_w, zone.power_w), 1e6, step_s=1e-6)
        return machine.env

    @contextlib.contextmanager
    def running(self, period_s: float = 0.01):
        """Keeps the counters moving, with an update every `period_s`."""
        stop = threading.Event()

        def run() -> None:
            start_s, updates = time.monotonic(), 0
            while not stop.wait(period_s - (time.monotonic() - start_s) % period_s):
                due = int((time.monotonic() - start_s) / period_s)
                self._advance((due - updates) * period_s)
                updates = due

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()

    def mask(self) -> None:
        """Empties the tree and leaves the links dangling, as container runtimes do."""
        shutil.rmtree(self._tree)
        self._tree.mkdir()

    def mount_for_zeus(self) -> None:
        """Masks the tree, but shows its `intel-rapl` directory under zeus_sys, beside the root."""
        source = self._tree / "intel-rapl"
        target = self.root.parent / "zeus_sys" / "class" / "powercap" / "intel-rapl"
        target.parent.mkdir(parents=True)
        source.rename(target)
        for zone in self.zones.values():
            zone.directory = target / zone.directory.relative_to(source)
        self.mask()

    def _advance(self, duration_s: float) -> None:
        for zone in self.zones.values():
            zone.true_energy_j += zone.power_w * duration_s
            zone.publish()


def add_power_pmu(root: Path, powers_w: dict[str, float], cpus: dict[int, tuple[int, int]]) -> None:
    """Describes a perf `power` PMU whose events really are the kernel's CPU clock.

    That clock counts nanoseconds, so each event's scale makes it a counter of constant power, read
    through the real system call. `cpus` gives each listed CPU's package and die.
    """
    software_pmu, cpu_clock = 1, 0
    pmu = Path(root) / "bus" / "event_source" / "devices" / "power"
    (pmu / "events").mkdir(parents=True)
    (pmu / "type").write_text(f"{software_pmu}\n")
    (pmu / "cpumask").write_text(",".join(map(str, cpus)) + "\n")
    for event, power_w in powers_w.items():
        (pmu / "events" / event).write_text(f"event={cpu_clock:#04x}\n")
        (pmu / "events" / f"{event}.scale").write_text(f"{power_w * 1e-9:.12e}\n")
        (pmu / "events" / f"{event}.unit").write_text("Joules\n")
    for cpu, (package, die) in cpus.items():
        topology = Path(root) / "devices" / "system" / "cpu" / f"cpu{cpu}" / "topology"
        topology.mkdir(parents=True)
        (topology / "physical_package_id").write_text(f"{package}\n")
        (topology / "die_id").write_text(f"{die}\n")
