"""python -m zeus.show_env: the frameworks and devices that are found. `joules doctor` says more."""

from __future__ import annotations

import http.client
import json
import logging
import os
import platform
import shutil
import socket
import time
from collections.abc import Iterator
from typing import Any

import joules

import zeus
from zeus.device._survey import Survey
from zeus.device.common import NO_TCP, relay_path
from zeus.device.cpu import _find_cpus
from zeus.device.cpu.rapl import RAPLCPUs
from zeus.device.gpu import _find_gpus
from zeus.device.soc import AppleSilicon, _find_soc
from zeus.exception import ZeusBaseError
from zeus.utils import framework

logger = logging.getLogger("zeus.show_env")

_GROUPS = {"can_read_gpu": "gpu-read", "can_control_gpu": "gpu-control", "can_read_cpu": "cpu-read"}


def _packages(_: Survey) -> Iterator[str]:
    yield f"Python version: {platform.python_version()}"
    yield f"Zeus: {zeus.__version__}"
    logger.info("Zeus's API is provided by joules %s.", joules.__version__)
    for title, name in (("PyTorch", "torch"), ("JAX", "jax"), ("CuPy", "cupy")):
        try:
            module = framework._load(name, ensure_cuda=False)
        except Exception as error:  # A broken installation can raise anything.
            logger.info("%s: %s", title, error.__cause__ or error)
            yield f"{title}: not available"
            continue
        support = "with" if framework._has_gpu(name, module) else "without"
        suffix = "" if name == "cupy" else f" ({support} CUDA support)"
        yield f"{title}: {module.__version__}{suffix}"


def _gpus(survey: Survey) -> Iterator[str]:
    gpus = _find_gpus(survey)
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        yield f"{name}={os.environ.get(name, '[NOT SET]')}"
    yield "Device index mapping: Physical (e.g., nvidia-smi) -> Zeus (or any CUDA application)"
    for index, gpu in enumerate(gpus.gpus):
        name = gpu.get_name() if gpu._found else "does not answer"
        yield f"  GPU {gpu.gpu_index} -> GPU {index} ({name})"


def _origin(device: joules.RawDevice) -> str:
    if device.sensor == "relay":
        return f"Zeusd at {relay_path()}"
    place = "bus/event_source/devices/power" if device.sensor == "perf" else "class/powercap"
    return f"{os.environ.get('JOULES_SYSFS_ROOT') or '/sys'}/{place}, {device.id}"


def _cpus(survey: Survey) -> Iterator[str]:
    cpus = _find_cpus(survey)
    assert isinstance(cpus, RAPLCPUs)
    for cpu in cpus.cpus:
        yield f"CPU {cpu.cpu_index}:"
        yield f"  CPU measurements available ({_origin(cpu._package)})"
        dram = f"available ({_origin(cpu._dram)})" if cpu._dram else "unavailable"
        yield f"  DRAM measurements {dram}"


def _soc(survey: Survey) -> Iterator[str]:
    soc = _find_soc(survey)
    yield f"{'Apple Silicon' if isinstance(soc, AppleSilicon) else 'NVIDIA Jetson'} SoC available."
    yield f"Available metrics: {', '.join(sorted(soc.get_available_metrics()))}"


def _ask(path: str, route: str) -> Any:
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.settimeout(5)
        connection.sock.connect(path)
        connection.request("GET", route)
        reply = connection.getresponse()
        if reply.status != 200:
            raise ValueError(f"{route} gave status {reply.status}")
        return json.loads(reply.read(1 << 20))


def _describe_daemon(path: str) -> Iterator[str]:
    found = _ask(path, "/discover")
    before_s = time.time()
    theirs_s = _ask(path, "/time")["timestamp_ms"] / 1e3
    offset_s = (before_s + time.time()) / 2 - theirs_s
    yield f"Endpoint: {path}"
    yield f"GPUs: {[(gpu['id'], gpu['name']) for gpu in found['gpus']]}"
    yield f"CPU IDs: {[cpu['id'] for cpu in found['cpus']]}"
    yield f"DRAM available: {[cpu['dram_available'] for cpu in found['cpus']]}"
    yield f"Auth required: {bool(found['auth_required'])}"
    yield f"Clock offset: {offset_s:+.3f} s"
    for name, group in _GROUPS.items():  # joules has no token to show.
        yield f"{name}: {group in found['enabled_api_groups'] and not found['auth_required']}"


def _daemon() -> list[str]:
    path = relay_path()
    if path is None and os.environ.get("ZEUSD_HOST_PORT"):
        return [f"Error: {NO_TCP}"]
    if path is None:
        return ["Not configured (set ZEUSD_SOCK_PATH to connect)."]
    try:
        return list(_describe_daemon(path))
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError) as error:
        return [f"Error: no daemon with zeusd 0.5's protocol answers at {path}: {error!r}"]


def main() -> None:
    logging.basicConfig(format="  [%(asctime)s] [%(name)s] %(message)s")
    logger.setLevel(logging.INFO)
    rule = "-" * shutil.get_terminal_size().columns
    survey = Survey()
    for title, describe, absent in (
        ("Package availability and versions", _packages, ""),
        ("Device availability", _gpus, "No GPUs available."),
        ("CPU availability", _cpus, "No CPUs available."),
        ("SoC availability", _soc, "No SoC available."),
    ):
        print(f"{rule}\n## {title}\n\nLogging output:", flush=True)
        try:
            lines = list(describe(survey))
        except ZeusBaseError as error:
            logger.info("%s", error)
            lines = [absent]
        print("\nDetected:", *(f"  {line}" for line in lines), "", sep="\n")
    print(f"{rule}\n## Zeusd daemon\n", *(f"  {line}" for line in _daemon()), "", rule, sep="\n")


if __name__ == "__main__":
    main()
