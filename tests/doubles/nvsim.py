"""Drives the simulated NVIDIA driver from Python.

As a script it is a workload. Started with a Sim's environment,

    python nvsim.py 300:0.7 650:1.1 120:0.5

holds each WATTS:SECONDS level on every board, then returns to idle. Under a power limit, a level
takes longer.
"""

from __future__ import annotations

import ctypes
import functools
import math
import os
import sys
import time
from ctypes import c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p
from pathlib import Path

FAULTS = ("lost", "reset", "frozen", "stuck", "hang", "flaky", "none")
CALL_KINDS = ("counter", "power", "instant", "buffer", "other", "all")
SETTINGS = ("free_calls", "noise_w", "jitter_ms", "seed", "init_error")

_TEXT_SIZE = 96
_SIGNATURES = {
    "nvsim_configure": (c_char_p, [ctypes.POINTER(c_char_p)]),
    "nvsim_gpu_count": (c_int, []),
    "nvsim_set_power": (None, [c_int, c_double]),
    "nvsim_set_idle": (None, [c_int]),
    "nvsim_speed": (c_double, [c_int]),
    "nvsim_temperature_c": (c_double, [c_int]),
    "nvsim_limit_w": (c_double, [c_int]),
    "nvsim_true_energy_j": (c_double, [c_int, c_int64]),
    "nvsim_fault": (None, [c_int, c_char_p]),
    "nvsim_add_process": (None, [c_int, c_int, c_uint64, c_char_p, c_int]),
    "nvsim_throttle": (None, [c_int, c_uint64]),
    "nvsim_calls": (c_uint64, [c_int, c_char_p]),
    "nvsim_replay_start": (None, [c_int64]),
    "nvsim_uuid": (None, [c_int, c_int, c_char_p]),
    "nvsim_use_clock": (None, [c_void_p, c_void_p, c_void_p]),
}


def doubles_dir() -> Path:
    """Where CMake built this directory."""
    build = os.environ.get("JOULES_BUILD_DIR") or Path(__file__).resolve().parents[2] / "build"
    return Path(build).resolve() / "tests" / "doubles"


@functools.cache
def _load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _variable(name: str, value: object) -> tuple[str, str]:
    key = name.lower().removeprefix("nvsim_")
    if key not in SETTINGS:
        raise TypeError(f"unknown setting {name!r}: choose from {SETTINGS}")
    return f"NVSIM_{key.upper()}", str(int(value) if isinstance(value, bool) else value)


class Sim:
    """Simulated boards, shared with every process that is started with `env`.

    Settings are the NVSIM_ variables in lower case, such as `noise_w=0`. A GPU of -1 or None means
    all of them. Times are those of `time.monotonic_ns()`.
    """

    _configured: Sim | None = None

    def __init__(
        self, boards: str, state_path: str | Path, old_driver: bool = False, **settings: object
    ):
        driver_dir = str(doubles_dir() / ("nvml-old" if old_driver else "nvml"))
        search_path = filter(None, [driver_dir, os.environ.get("LD_LIBRARY_PATH")])
        self.env = {
            "LD_LIBRARY_PATH": os.pathsep.join(search_path),
            "NVSIM_CONTROL": str(doubles_dir() / "nvml" / "libnvsim_control.so"),
            "NVSIM_BOARDS": boards,
            "NVSIM_STATE": os.path.abspath(state_path),
            **dict(_variable(name, value) for name, value in settings.items()),
        }
        Path(state_path).unlink(missing_ok=True)  # An earlier Sim's faults must not carry over.
        self.gpu_count = self.library.nvsim_gpu_count()

    @classmethod
    def attach(cls) -> Sim:
        """Joins the Sim whose `env` this process was started with."""
        if "NVSIM_STATE" not in os.environ:
            raise RuntimeError("NVSIM_STATE is not set: start this process with a Sim's env")
        sim = cls.__new__(cls)
        sim.env = {
            name: value
            for name, value in os.environ.items()
            if name.startswith("NVSIM_") or name == "LD_LIBRARY_PATH"
        }
        sim.env.setdefault("NVSIM_CONTROL", str(doubles_dir() / "nvml" / "libnvsim_control.so"))
        sim.gpu_count = sim.library.nvsim_gpu_count()
        return sim

    @property
    def library(self) -> ctypes.CDLL:
        """The calls of nvsim.h and NVML. It serves one Sim at a time, and this switches it."""
        library = _load(self.env["NVSIM_CONTROL"])
        if Sim._configured is not self:
            settings = [os.fsencode(f"{name}={value}") for name, value in self.env.items()]
            error = library.nvsim_configure((c_char_p * (len(settings) + 1))(*settings))
            if error:
                raise ValueError(os.fsdecode(error))
            Sim._configured = self
        return library

    def set_power(self, watts: float, gpu: int | None = -1) -> None:
        if not 0 <= watts < math.inf:
            raise ValueError(f"bad power {watts} W")
        self.library.nvsim_set_power(self._index(gpu), watts)

    def set_idle(self, gpu: int | None = -1) -> None:
        self.library.nvsim_set_idle(self._index(gpu))

    def speed(self, gpu: int | None = -1) -> float:
        """The share of full speed at which the power limit lets the present load run."""
        return self.library.nvsim_speed(self._index(gpu))

    def temperature_c(self, gpu: int | None = -1) -> float:
        return self.library.nvsim_temperature_c(self._index(gpu))

    def limit_w(self, gpu: int | None = -1) -> float:
        return self.library.nvsim_limit_w(self._index(gpu))

    def work(self, watts: float, duration_s: float, gpu: int | None = -1) -> None:
        """Does work that takes `duration_s` at full speed, and leaves the load on."""
        self.set_power(watts, gpu)
        while duration_s > 0:
            speed, start_s = self.speed(gpu), time.monotonic()
            time.sleep(min(duration_s / speed, 0.1))
            duration_s -= speed * (time.monotonic() - start_s)

    def true_energy_j(self, start_ns: int, end_ns: int, gpu: int | None = None) -> float:
        energy_at = functools.partial(self.library.nvsim_true_energy_j, self._index(gpu))
        energy_j = energy_at(end_ns) - energy_at(start_ns)
        if math.isnan(energy_j):
            raise ValueError("the truth is unknown: an unmetered replay, or a time no longer kept")
        return energy_j

    def fault(self, gpu: int | None, name: str) -> None:
        if name not in FAULTS:
            raise ValueError(f"unknown fault {name!r}: choose from {FAULTS}")
        self.library.nvsim_fault(self._index(gpu), name.encode())

    def add_process(
        self, gpu: int, pid: int, name: bytes, memory_bytes: int = 2**30, graphics: bool = False
    ) -> None:
        self.library.nvsim_add_process(self._index(gpu), pid, memory_bytes, name, graphics)

    def throttle(self, gpu: int | None, reasons: int) -> None:
        self.library.nvsim_throttle(self._index(gpu), reasons)

    def calls(self, gpu: int | None, kind: str) -> int:
        if kind not in CALL_KINDS:
            raise ValueError(f"unknown kind {kind!r}: choose from {CALL_KINDS}")
        return self.library.nvsim_calls(self._index(gpu), kind.encode())

    def replay_start(self, zero_ns: int) -> None:
        self.library.nvsim_replay_start(zero_ns)

    def uuid(self, gpu: int, mig_slice: int = -1) -> str:
        text = ctypes.create_string_buffer(_TEXT_SIZE)
        self.library.nvsim_uuid(self._index(gpu), mig_slice, text)
        if not text.value:
            raise ValueError(f"GPU {gpu} has no slice {mig_slice}")
        return text.value.decode()

    def _index(self, gpu: int | None) -> int:
        # Checked here because the library would abort.
        if gpu is not None and not -1 <= gpu < self.gpu_count:
            raise ValueError(f"no GPU {gpu} among {self.gpu_count} boards")
        return -1 if gpu is None else gpu


def main(arguments: list[str]) -> None:
    try:
        levels = [(float(w), float(s)) for w, s in (level.split(":") for level in arguments)]
    except ValueError:
        levels = []
    if not levels:
        sys.exit("usage: nvsim.py WATTS:SECONDS...")
    sim = Sim.attach()
    end_s = time.monotonic()
    try:
        for power_w, duration_s in levels:
            sim.set_power(power_w)
            end_s += duration_s / sim.speed()
            time.sleep(max(0, end_s - time.monotonic()))
    finally:
        sim.set_idle()


if __name__ == "__main__":
    main(sys.argv[1:])
