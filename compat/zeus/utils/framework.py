"""Waiting for a framework's queued work, and figures across ranks. Frameworks load on first use."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import Any, Literal

SyncWith = Literal["torch", "jax", "cupy"]

_TITLES = {"torch": "Pytorch", "jax": "JAX", "cupy": "CuPy"}  # As Zeus's messages spell them.
_checked: dict[str, Any] = {}


def _has_gpu(name: str, module: Any) -> bool:
    if name == "jax":
        try:
            return bool(module.devices("gpu"))
        except RuntimeError:
            return False
    return name == "cupy" or bool(module.cuda.is_available())


def _load(name: str, ensure_cuda: bool = True) -> Any:
    if name not in _TITLES:
        raise RuntimeError("No framework is available.")
    if name in _checked and _checked[name] is sys.modules.get(name):
        return _checked[name]
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        raise RuntimeError(f"Failed to import {_TITLES[name]}") from error
    if ensure_cuda:
        if not _has_gpu(name, module):
            raise RuntimeError(
                f"{_TITLES[name]} is installed, but without CUDA support. Choose another framework "
                "with `sync_execution_with`, or pass `sync_execution=False`."
            )
        _checked[name] = module
    return module


def _is_available(name: str, ensure_available: bool = False, ensure_cuda: bool = True) -> bool:
    try:
        _load(name, ensure_cuda)
    except RuntimeError:
        if ensure_available:
            raise
        return False
    return True


def torch_is_available(ensure_available: bool = False, ensure_cuda: bool = True) -> bool:
    return _is_available("torch", ensure_available, ensure_cuda)


def jax_is_available(ensure_available: bool = False, ensure_cuda: bool = True) -> bool:
    return _is_available("jax", ensure_available, ensure_cuda)


def cupy_is_available(ensure_available: bool = False) -> bool:
    return _is_available("cupy", ensure_available)


def sync_execution(gpu_devices: Sequence[int], sync_with: SyncWith = "torch") -> None:
    """Waits for the work that the framework has queued on those GPUs."""
    framework = _load(sync_with)
    if sync_with == "torch":
        for gpu in gpu_devices:
            framework.cuda.synchronize(gpu)
    elif sync_with == "cupy":
        for gpu in gpu_devices:
            framework.cuda.Device(gpu).synchronize()
    else:
        # JAX has no call that drains a device, but runs each device's work in order.
        devices = [framework.devices("gpu")[gpu] for gpu in gpu_devices]
        devices.append(framework.devices("cpu")[0])
        framework.block_until_ready([framework.device_put(0.0, device=d) + 0 for d in devices])


def _torch_group() -> Any:
    """A program that has set up ranks has imported its framework, so none is imported here."""
    group = getattr(sys.modules.get("torch"), "distributed", None)
    return group if group and group.is_available() and group.is_initialized() else None


def _jax_devices() -> int:
    # Asking JAX before it has started would make it reserve the GPUs' memory.
    started = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", True)
    return sys.modules["jax"].device_count() if sys.modules.get("jax") and started else 1


def is_distributed() -> bool:
    return bool(_torch_group()) or _jax_devices() > 1


def get_rank() -> int:
    if group := _torch_group():
        return int(group.get_rank())
    return int(sys.modules["jax"].process_index()) if _jax_devices() > 1 else 0


def get_world_size() -> int:
    if group := _torch_group():
        return int(group.get_world_size())
    return int(sys.modules["jax"].process_count()) if _jax_devices() > 1 else 1


def _refuse_several_jax_devices() -> None:
    if not _torch_group() and _jax_devices() > 1:
        raise NotImplementedError("Figures cannot be combined across several JAX devices.")


def all_reduce(
    object: list[int] | list[float], operation: Literal["sum", "max"]
) -> list[int] | list[float]:
    """Each item's sum or maximum over the ranks, without loss of precision."""
    if operation not in ("sum", "max"):
        raise ValueError(f"operation must be 'sum' or 'max', not {operation!r}")
    _refuse_several_jax_devices()
    group = _torch_group()
    if not group:
        return object
    gathered: list[Any] = [None] * group.get_world_size()
    group.all_gather_object(gathered, list(object))
    return [sum(column) if operation == "sum" else max(column) for column in zip(*gathered)]
