"""Reads simulated boards through NVIDIA's Python bindings, for the double's own tests."""

import ctypes

import nvsim
import pynvml as nvml

MS = 1_000_000
AVERAGE, INSTANT = nvml.NVML_FI_DEV_POWER_AVERAGE, nvml.NVML_FI_DEV_POWER_INSTANT


class Rig:
    """Boards in this process, on a virtual clock, without noise or jitter unless asked for."""

    def __init__(self, directory, monkeypatch):
        self.path = directory / "state"
        self.now_ns, self.wall_offset_ns = 5000 * MS, 1_800_000_000_000 * MS
        read, spend = ctypes.CFUNCTYPE(ctypes.c_int64), ctypes.CFUNCTYPE(None, ctypes.c_int64)
        self.callbacks = (
            read(lambda: self.now_ns),
            read(lambda: self.now_ns + self.wall_offset_ns),
            spend(lambda ns: self.wait(ns / MS)),
        )
        self.library = nvsim.Sim("", self.path).library
        self.library.nvsim_use_clock(*self.callbacks)
        monkeypatch.setattr(nvml, "nvmlLib", self.library)

    def start(self, boards, **settings):
        self.sim = nvsim.Sim(boards, self.path, **{"noise_w": 0, "jitter_ms": 0, **settings})
        nvml.nvmlInit()
        return nvml.nvmlDeviceGetHandleByIndex(0)

    def wait(self, duration_ms):
        self.now_ns += round(duration_ms * MS)

    def hold(self, power_w, duration_ms):
        self.sim.set_power(power_w)
        self.wait(duration_ms)

    def changes_ms(self, read, count, step_ms=0.05):
        """Runs until a reading has changed `count` times, under a load that keeps rising."""
        times_ms, last = [], read()
        for step in range(100_000):
            self.hold(100 + step / 100, step_ms)
            if (value := read()) != last:
                last = value
                times_ms.append(self.now_ns / MS)
                if len(times_ms) == count:
                    return times_ms
        raise AssertionError("the reading stopped changing")


def gaps(times):
    return [later - earlier for earlier, later in zip(times, times[1:])]


def field(gpu, field_id, scope=0):
    (entry,) = nvml.nvmlDeviceGetFieldValues(gpu, [(field_id, scope)])
    if entry.nvmlReturn:
        raise nvml.NVMLError(entry.nvmlReturn)
    return entry.value.ullVal if entry.valueType == 3 else entry.value.uiVal


def instant_w(gpu):
    return field(gpu, INSTANT) / 1000


def usage_w(gpu):
    return nvml.nvmlDeviceGetPowerUsage(gpu) / 1000


def counter_j(gpu):
    return nvml.nvmlDeviceGetTotalEnergyConsumption(gpu) / 1000


def buffer(gpu, last_seen_us=0, kind=nvml.NVML_TOTAL_POWER_SAMPLES):
    _, samples = nvml.nvmlDeviceGetSamples(gpu, kind, last_seen_us)
    return [(sample.timeStamp, sample.sampleValue.uiVal / 1000) for sample in samples]


def status(call, *arguments):
    try:
        call(*arguments)
    except nvml.NVMLError as error:
        return error.value
    return 0
