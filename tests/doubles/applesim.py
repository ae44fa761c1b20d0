"""A simulated Mac: the channels and the load behind the fake IOReport in tests/doubles/apple.

As a script it is a workload. Started with a Mac's environment,

    python applesim.py cpu=20,gpu=30:0.7 ane=6:0.5

holds each set of powers for that many seconds, then returns to idle.
"""

from __future__ import annotations

import dataclasses
import fcntl
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

IDLE_W = {"cpu": 2.0, "gpu": 0.5, "ane": 0.0, "dram": 1.0}
PER_JOULE = {"mJ": 1e3, "uJ": 1e6, "nJ": 1e9}
# The gaps between batches, which take turns.
M5_MAX_GAPS_S = (2.03, 2.23)
ULTRA_GAPS_S = (1.5, 0.6)


@dataclasses.dataclass
class Channel:
    name: str
    rail: str
    share: float = 1.0
    unit: str = "mJ"
    # "true"; "afresh" at every sample; "stuck"; "junk"; or RawElements is "none", "short", "array".
    stamps: str = "true"
    origin: int = 123_456_789
    number: int = 0
    frozen_ns: int = 0
    batch_ns: int = 0
    gaps_s: tuple[float, float] = (0, 0)

    def row(self) -> str:
        gaps_ns = [round(gap_s * 1e9) for gap_s in self.gaps_s]
        ticks_per_j = self.share * PER_JOULE.get(self.unit.strip(), 1e3)
        fields = [self.name, self.unit, self.stamps, self.number, list(IDLE_W).index(self.rail)]
        fields += [self.origin, self.frozen_ns, self.batch_ns, *gaps_ns, ticks_per_j]
        return "\t".join(map(str, fields)) + "\n"


def _cpu(
    clusters: list[tuple[str, str, str, int]], die: str = "", share: float = 1
) -> list[Channel]:
    """Clusters share the CPU's power evenly. In each, cores take 80% and the manager 10%."""
    channels = [Channel(f"{die}CPU Energy", "cpu", share)]
    share /= len(clusters)
    for cluster, core, manager, count in clusters:
        channels += [Channel(f"{die}{cluster}", "cpu", share)]
        channels += [Channel(f"{die}{manager}", "cpu", share / 10)]
        channels += [Channel(f"{die}{manager}_SRAM", "cpu", share / 50)]
        for n in range(count):
            channels += [Channel(f"{die}{core}{n}", "cpu", 0.8 * share / count)]
            channels += [Channel(f"{die}{core}{n}_SRAM", "cpu", 0.1 * share / count)]
            # These have no die in their names, so an Ultra lists each twice.
            channels += [Channel(f"{cluster}DTL{n}{k:x}", "cpu", share / 99) for k in range(12)]
    return channels


def _blocks(suffix: str, share: float = 1) -> list[Channel]:
    rails = {"ANE": "ane", "DRAM": "dram", "GPU": "gpu"}
    channels = [Channel(name + suffix, rail, share) for name, rail in rails.items()]
    parts = {"GPU SRAM": "gpu", "GPU CS": "gpu", "DCS": "dram", "AMCC": "dram", "ISP": "cpu"}
    return channels + [Channel(name + suffix, rail, share / 10) for name, rail in parts.items()]


def chip_channels(chip: str) -> list[Channel]:
    acc = [("EACC_CPU", "EACC_CPU", "EACC_CPM", 2)]
    acc += [(f"PACC{k}_CPU", f"PACC{k}_CPU", f"PACC{k}_CPM", 4) for k in range(2)]
    m4 = [("ECPU", "ECPU", "ECPM", 6), ("PCPU", "PCPU", "PCPM", 4)]
    m5 = [(f"MCPU{k}", f"MCPU{k}_", f"MCPM{k}", 6) for k in range(2)]
    m5 += [("PCPU", "PACC_", "PCPM", 6)]
    dies = [_cpu(acc, f"DIE_{die}_", 0.5) + _blocks(f"0_{die}", 0.5) for die in range(2)]
    channels = {
        "M1 Max": _cpu(acc) + _blocks("0"),
        "M1 Ultra": dies[0] + dies[1],
        "M4": _cpu(m4) + _blocks(""),
        "M4 Pro": _cpu(acc) + _blocks(""),
        "M5 Max": [channel for channel in _cpu(m5) + _blocks("") if channel.name != "GPU SRAM"],
    }[chip]
    channels += [Channel("PCIe Port 0 Energy", "dram", 0.1, "uJ")]
    channels += [Channel("apciec0 Energy", "dram", 0.1, "uJ")]
    channels += [Channel("GPU Energy", "gpu", unit="nJ", stamps="afresh")]
    for number, channel in enumerate(channels):
        channel.number = number
    return channels


class Mac:
    """Change `channels` and call save(), at any time. `env` puts a process on this machine."""

    def __init__(
        self,
        directory: Path,
        chip: str | None = None,
        now_ns: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self.directory, self.now_ns = directory, now_ns
        if chip:
            directory.mkdir()
            self.channels = chip_channels(chip)
            self.save()
            self._add_level(lambda: 0, IDLE_W)

    @classmethod
    def attach(cls) -> Mac:
        """The Mac that this process is on, to set its load and read its truth."""
        return cls(Path(os.environ["APPLESIM"]))

    @property
    def env(self) -> dict[str, str]:
        build = os.environ.get("JOULES_BUILD_DIR") or Path(__file__).resolve().parents[2] / "build"
        folder = Path(build).resolve() / "tests" / "doubles" / "apple"
        preload = f"{folder}/libfoundation_double.so {folder}/libioreport_double.so"
        return {
            "APPLESIM": str(self.directory),
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {preload}",
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def __getitem__(self, name: str) -> Channel:
        return next(channel for channel in self.channels if channel.name == name)

    def save(self) -> None:
        draft = self.directory / "channels.new"
        draft.write_text("".join(channel.row() for channel in self.channels))
        draft.replace(self.directory / "channels")

    def _in_millijoules(self) -> list[Channel]:
        return [channel for channel in self.channels if channel.unit == "mJ"]

    def batch(self, gaps_s: tuple[float, float] = M5_MAX_GAPS_S, age_s: float = 1) -> None:
        """As under macOS 27. The latest batch is `age_s` old."""
        for channel in self._in_millijoules():
            channel.gaps_s, channel.batch_ns = gaps_s, self.now_ns() - int(age_s * 1e9)
        self.save()

    def freeze(self, frozen: bool = True) -> None:
        """As some chips do under macOS 27: all but `GPU Energy` stand still."""
        for channel in self._in_millijoules():
            channel.frozen_ns = self.now_ns() if frozen else 0
        self.save()

    def fail(self, function: str, failing: bool = True) -> None:
        """Makes a function of either library return NULL."""
        path = self.directory / function
        path.touch() if failing else path.unlink()

    def slow_down(self) -> None:
        """Each sample is 50 ms old when it is returned."""
        self.fail("promptness")

    def _add_level(self, now_ns: Callable[[], int], powers_w: dict[str, float]) -> None:
        with (self.directory / "load").open("a") as load:
            # A sample between the dating and the writing would count the old power for too long,
            # and the counter would then fall.
            fcntl.flock(load, fcntl.LOCK_EX)
            load.write("\t".join(map(str, [now_ns(), *powers_w.values()])) + "\n")

    def set_power(self, **powers_w: float) -> None:
        """The rails that are not named go idle."""
        self._add_level(self.now_ns, {**IDLE_W, **powers_w})

    def true_energy_j(self, rail: str, start_ns: int, end_ns: int) -> float:
        column, energy_j = 1 + list(IDLE_W).index(rail), 0.0
        for line in reversed((self.directory / "load").read_text().splitlines()):
            since_ns = max(start_ns, int(line.split()[0]))
            if since_ns < end_ns:
                energy_j += float(line.split()[column]) * (end_ns - since_ns) / 1e9
                end_ns = since_ns
        return energy_j

    def references(self) -> tuple[int, int]:
        """How many objects the latest process has yet to release, and the most that it ever had."""
        path = self.directory / "references"
        held, most = path.read_text().split() if path.exists() else (0, 0)
        return int(held), int(most)

    def sample_count(self) -> int:
        return (self.directory / "samples").stat().st_size


if __name__ == "__main__":
    mac = Mac.attach()
    for level in sys.argv[1:]:
        powers, duration_s = level.split(":")
        pairs = (pair.split("=") for pair in powers.split(","))
        mac.set_power(**{rail: float(power_w) for rail, power_w in pairs})
        time.sleep(float(duration_s))
    mac.set_power()
