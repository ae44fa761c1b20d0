"""Uses whichever `zeus` is installed, and prints what it saw as JSON: zeus_script.py PART."""

import dataclasses
import enum
import importlib
import inspect
import json
import os
import sys
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

from nvsim import Sim

API = {
    "zeus.exception": "",
    "zeus.device.exception": "",
    "zeus.monitor.energy": "ZeusMonitor Measurement",
    "zeus.monitor.power": "PowerMonitor PowerSample PowerDomain infer_counter_update_period",
    "zeus.monitor.temperature": "TemperatureMonitor TemperatureSample",
    "zeus.profile": "measure profile_parameters profile_measurement_duration "
    "profile_cooldown_duration TrialResult SweepResult SweepReport",
    "zeus.device": "get_gpus get_cpus get_soc",
    "zeus.device.gpu.common": "GPU GPUs EmptyGPUs",
    "zeus.device.cpu": "get_current_cpu_index",
    "zeus.device.cpu.common": "CPU CPUs EmptyCPUs CpuDramMeasurement",
    "zeus.device.cpu.rapl": "",
    "zeus.device.soc.common": "SoC SoCMeasurement EmptySoC",
    "zeus.device.soc.apple": "AppleSilicon AppleSiliconMeasurement",
    "zeus.device.soc.jetson": "Jetson JetsonMeasurement",
    "zeus.utils.framework": "sync_execution all_reduce is_distributed get_rank get_world_size",
    "zeus.utils.zeusd": "",
}

# Their values must be equal; or for those after "~", of the same shape.
CALLS = """
    ~window(0.3)
    ~window(0.3, ZeusMonitor([1, 0], [], True))
    ~window(0, ZeusMonitor([], []))
    window(0, cancel=True)
    shortest_window().gpu_energy
    monitor.begin_window("a", False)
    monitor.begin_window("a", False)
    monitor.begin_window("a", False, restart=True)
    list(monitor.measurement_states)
    monitor.reset_windows()
    monitor.end_window("a", False)
    [getattr(monitor, name) for name in ATTRIBUTES]
    ZeusMonitor([2], [])
    monitor.begin_window("a")
    ZeusMonitor([0], [], sync_execution_with="jax").begin_window("a")
    ZeusMonitor([0], [], sync_execution_with="cupy").begin_window("a")
    ZeusMonitor([0], [], sync_execution_with="other").begin_window("a")
    log_of_a_window().partition("\\n")[0]
    ~[float(cell) for cell in log_of_a_window().splitlines()[1].replace(",w,", ",").split(",")]
    len(gpus), [gpu.gpu_index for gpu in gpus.gpus], type(gpus).__name__
    gpus.get_name(0), gpus.getName(1), gpus.gpus[0].supports_nonblocking_setters
    gpus.get_name(2)
    gpus.get_instant_power_usage(0), gpus.get_average_power_usage(1), gpus.get_gpu_temperature(0)
    gpus.get_average_memory_power_usage(0), gpus.supports_get_total_energy_consumption(0)
    ~gpus.get_total_energy_consumption(0)
    gpus.get_power_management_limit_constraints(0), gpus.get_persistence_mode(0)
    gpus.get_supported_memory_clocks(0), gpus.get_supported_graphics_clocks(0, 1593)
    gpus.get_supported_graphics_clocks(0, 3)
    gpus.set_power_management_limit(0, 300_000)
    gpus.set_power_management_limit(0, 700_000)
    gpus.set_gpu_locked_clocks(0, 900, 1200)
    gpus.set_power_management_limit(1, 300_000), gpus.get_power_management_limit(1)
    gpus.set_power_management_limit(1, 1)
    gpus.reset_power_management_limit(1), gpus.get_power_management_limit(1)
    gpus.set_gpu_locked_clocks(1, 900, 1200), gpus.reset_gpu_locked_clocks(1)
    gpus.set_persistence_mode(1, True), gpus.get_persistence_mode(1)
    get_soc()
    sim.fault(1, "lost") or gpus.get_instant_power_usage(1)
"""
MONITOR_CALLS = """
    wait_for_samples()
    PowerMonitor([])
    PowerMonitor(power_domains=["x"])
    power.get_power(), power.get_power(0), power.gpu_indices, power.update_period
    power.get_power_timeline("device_instant", 5), power.get_energy(0, 1)
    power.get_power_timeline("memory_average")
    ~power.get_all_power_timelines(1)
    ~power.get_energy(0, time.time())
    temperature.get_temperature(), temperature.update_period
    ~temperature.get_temperature_timeline()
    power.stop(), power.stop(), temperature.stop(), power.get_power()
"""
ATTRIBUTES = ("gpu_indices", "cpu_indices", "soc_is_present", "sync_with", "log_file")


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in found]


def api():
    seen = {}
    for module_name, names in API.items():
        module = importlib.import_module(module_name)
        for name, item in vars(module).items():
            if name.endswith("Error") and item.__module__ == module_name:
                seen[f"{module_name}.{name}"] = [base.__name__ for base in item.__mro__]
        for name in names.split():
            item = getattr(module, name)
            if isinstance(item, enum.EnumMeta):
                seen[name] = [repr(member) for member in item]
                continue
            seen[name] = parameters(item)
            for key, member in inspect.getmembers(item) if inspect.isclass(item) else ():
                if not key.startswith("_"):
                    seen[f"{name}.{key}"] = parameters(member) if callable(member) else "value"
    return seen


def shape(value):
    if dataclasses.is_dataclass(value):
        return [type(value).__name__, shape(dataclasses.asdict(value))]
    if isinstance(value, dict):
        return [[repr(key), shape(item)] for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        return [type(value).__name__, *sorted({json.dumps(shape(item)) for item in value})]
    return type(value).__name__


def calls(lines=CALLS):
    from zeus.device import get_gpus, get_soc  # noqa: F401
    from zeus.monitor import PowerMonitor, TemperatureMonitor, ZeusMonitor

    sys.modules.update(torch=None, jax=None, cupy=None)
    sim, gpus, monitor = Sim.attach(), get_gpus(), ZeusMonitor(cpu_indices=[])
    power = PowerMonitor(update_period=0.1, power_domains=["device_instant"])
    temperature = TemperatureMonitor()

    def window(seconds, monitor=monitor, **options):
        monitor.begin_window("w", False)
        time.sleep(seconds)
        return monitor.end_window("w", False, **options)

    def wait_for_samples():
        while not (power.get_power() and temperature.get_temperature()):
            time.sleep(0.05)
        time.sleep(0.5)

    def shortest_window():
        return min((window(0) for _ in range(10)), key=lambda result: result.total_energy)

    def log_of_a_window():
        logging_monitor = ZeusMonitor([1, 0], [], log_file="logs/log.csv")
        window(0.3, logging_monitor)
        logging_monitor.log_file.close()
        return Path("logs/log.csv").read_text()

    seen, names = {}, {**globals(), **locals()}
    for number, call in enumerate(line.strip() for line in lines.strip().splitlines()):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                value = eval(call.lstrip("~"), names)
                outcome = {"value": shape(value) if call[0] == "~" else repr(value)}
            except Exception as error:
                outcome = {"raises": type(error).__name__, "message": str(error)}
        first_sentences = {f"{w.category.__name__}: {w.message}".split(". ")[0] for w in caught}
        # Whether this is given depends on who runs the tests.
        outcome["warnings"] = sorted(text for text in first_sentences if "SYS_ADMIN" not in text)
        seen[f"{call} #{number}" if call in seen else call] = outcome
    return seen


def monitor_calls():
    return calls(MONITOR_CALLS)


def energies():
    """Each way to measure over the truth, for 20 s of a changing load."""
    from zeus.monitor import PowerMonitor, ZeusMonitor
    from zeus.profile import measure

    cuda = SimpleNamespace(is_available=lambda: True, synchronize=lambda gpu: None)
    distributed = SimpleNamespace(is_available=lambda: True, is_initialized=lambda: False)
    sys.modules.update(torch=SimpleNamespace(cuda=cuda, distributed=distributed), jax=None)
    sim, monitor = Sim.attach(), ZeusMonitor(cpu_indices=[])
    power = PowerMonitor(update_period=0.05, power_domains=["device_instant"])

    def work():
        for power_w in (400, 550, 480):
            sim.set_power(power_w)
            time.sleep(0.37)

    def true_j(start_s, duration_s):
        return sim.true_energy_j(int(start_s * 1e9), int((start_s + duration_s) * 1e9))

    work()
    start_s, start_time = time.monotonic(), time.time()
    monitor.begin_window("all")
    trial = measure(work, monitor, 20, 0, num_warmup_iterations=0, num_calibration_iterations=1)
    trial_start_s = time.monotonic() - trial.total_time
    result = monitor.end_window("all")
    work()
    power_j = sum(power.get_energy(start_time, start_time + result.time).values())
    return {
        "window": result.total_energy / true_j(start_s, result.time),
        "timeline": power_j / true_j(start_s, result.time),
        "trial": trial.total_energy / true_j(trial_start_s, trial.total_time),
        "trial shape": shape(trial),
    }


if __name__ == "__main__":
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    print(json.dumps(globals()[sys.argv[1]]()))
