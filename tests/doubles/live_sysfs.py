"""A stand-in for /sys whose readings are made as they are read, from a load that it knows.

tests/sensor/live_sysfs.c serves the files to any process that has `Machine.env`.
"""

from __future__ import annotations

import json
import math
import os
import struct
import subprocess
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("JOULES_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve()
VIRTUAL_ORIGIN_NS = 1000 * 10**9
PAST_NS = 10 * 10**9
CHANGE = struct.Struct("dd")


@dataclass(frozen=True)
class Draw:
    """What a part draws when the machine's load is 0, and when it is 1."""

    idle_w: float
    busy_w: float

    def __add__(self, other: Draw) -> Draw:
        return Draw(self.idle_w + other.idle_w, self.busy_w + other.busy_w)

    def __mul__(self, factor: float) -> Draw:
        return Draw(self.idle_w * factor, self.busy_w * factor)


NOTHING = Draw(0, 0)


class Machine:
    """With `virtual`, times count from the start of `measure()`; otherwise from now."""

    def __init__(self, root: Path, virtual: bool = False):
        self.root = Path(root).resolve()
        self.origin_ns = VIRTUAL_ORIGIN_NS if virtual else time.monotonic_ns()
        self._load = self.root.parent / "load"
        self._load.write_bytes(CHANGE.pack(self.origin_ns - PAST_NS, 0))
        self._hwmon_count = 0
        self.env = {"JOULES_SYSFS_ROOT": str(self.root), "LIVE_SYSFS": str(self.root)}
        if not virtual:
            library = BUILD / "tests" / "sensor" / "liblive_sysfs.so"
            self.env["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()
            self.env["ASAN_OPTIONS"] = (
                os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
            )

    # ---- The load and the truth ----

    def ns(self, time_s: float) -> float:
        return self.origin_ns + time_s * 1e9

    def set_load(self, level: float, at_s: float) -> None:
        """Changes must come in order."""
        with self._load.open("ab") as file:
            file.write(CHANGE.pack(self.ns(at_s), level))

    def true_energy_j(self, draw: Draw, start_ns: float, end_ns: float) -> float:
        changes = [*CHANGE.iter_unpack(self._load.read_bytes()), (math.inf, 0)]
        busy_ns = sum(
            level * max(0, min(until_ns, end_ns) - max(from_ns, start_ns))
            for (from_ns, level), (until_ns, _) in zip(changes, changes[1:])
        )
        return (draw.idle_w * (end_ns - start_ns) + (draw.busy_w - draw.idle_w) * busy_ns) / 1e9

    def truth_j(self, draw: Draw, until_s: float, from_s: float = 0) -> float:
        return self.true_energy_j(draw, self.ns(from_s), self.ns(until_s))

    def measure(
        self,
        env: Mapping[str, str],
        duration_s: float = 3,
        spans: Iterable[tuple[float, float]] = (),
        starved_s: tuple[float, float] = (0, 0),
        **options: object,
    ) -> Any:
        """Runs a meter on the virtual clock."""
        pairs = [*options.items(), *(("span", f"{a} {b}") for a, b in spans)]
        words = [duration_s, *starved_s, *(word for pair in pairs for word in pair)]
        command = [str(BUILD / "tests" / "sensor" / "virtual_sysfs"), *map(str, words)]
        env = {"NVSIM_BOARDS": "", "NVSIM_NOISE_W": "0", **env, **self.env}
        done = subprocess.run(command, env=env, capture_output=True, timeout=120)
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        return json.loads(done.stdout)

    # ---- Files ----

    def write(self, directory: Path | str, **files: object) -> Path:
        directory = self.root / directory
        directory.mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (directory / name).write_text(f"{value}\n")
        return directory

    def link(self, name: Path | str, target: Path) -> None:
        name = self.root / name
        name.parent.mkdir(parents=True, exist_ok=True)
        name.symlink_to(os.path.relpath(target, name.parent))

    def add_hwmon(self, device: Path, **files: object) -> Path:
        """Numbers fall, so that nothing can lean on them."""
        self._hwmon_count += 1
        directory = self.write(device / "hwmon" / f"hwmon{60 - self._hwmon_count}", **files)
        self.link(directory / "device", device)
        self.link(f"class/hwmon/{directory.name}", directory)
        return directory

    def script(self, path: Path, *words: object) -> None:
        path.touch()
        with open(f"{path}.live", "a") as file:
            file.write(" ".join(map(str, words)) + "\n")

    def reading(
        self,
        path: Path,
        what: str,
        draw: Draw,
        units: float,
        *,
        step_s: float = 0.001,
        window_s: float = 0.001,
        start: int = 0,
        modulus: int = 0,
        freezes_s: float = math.inf,
        place: tuple[int, int] = (0, 0),
        words: str = "",
    ) -> None:
        """Serves "energy" or "power", in `units` per joule or watt.

        The file is a line of text, unless `place` gives an offset and a width in its bytes.
        """
        timing_ns = (step_s * 1e9, window_s * 1e9)
        figures = (draw.idle_w, draw.busy_w, units, *timing_ns, start, modulus, self.ns(freezes_s))
        self.script(path, what, *figures, *place, *words.split())

    def spoil(self, path: Path, fault: int | bytes | slice, from_s: float, until_s: float) -> None:
        """For that time, reads give an errno, other contents, or only a slice's first bytes."""
        if isinstance(fault, bytes):
            kind, detail = "bytes", fault.hex(" ")
        else:
            kind, detail = (
                ("cut", f"{fault.stop}") if isinstance(fault, slice) else ("error", f"{fault}")
            )
        self.script(path, kind, self.ns(from_s), self.ns(until_s), detail)

    def watch(self, *paths: Path) -> None:
        """Reads of these files go into the journal, and so do writes, which then change nothing."""
        for path in paths:
            self.script(path, "journal")

    def journal(self) -> list[tuple[float, Path, str]]:
        """Each open's time and file, and what was written."""
        path = self.root.parent / "journal"
        lines = path.read_text().splitlines() if path.exists() else []
        entries = (line.split(" ", 2) for line in lines if line)
        return [((int(ns) - self.origin_ns) / 1e9, Path(name), text) for ns, name, text in entries]

    def suspend(self, device: Path, from_s: float, until_s: float) -> None:
        status = self.write(device / "power", runtime_status="active") / "runtime_status"
        self.spoil(status, b"suspended\n", from_s, until_s)
