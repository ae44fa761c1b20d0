"""Waiting for the work that a framework has queued on a GPU.

Frameworks are found in sys.modules and asked only what they can answer without initialising
anything: a CUDA context costs hundreds of megabytes on a GPU that may be another rank's.
"""

from __future__ import annotations

import sys

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal, Optional

    Sync = Optional[Literal["auto", "torch", "jax", "cupy", "mlx"]]
    Watch = tuple[dict[str, Any], str, object]


class Framework:
    module: str
    flag: str | None
    """The variable that changes when it first reaches a device, if there is one."""
    absent = False
    """It has been found that it never will."""

    def state(self) -> dict[str, Any]:
        """The namespace that holds the flag. Another thread may be halfway through importing it."""
        return getattr(sys.modules.get(self.module), "__dict__", {})

    def watch(self) -> Watch | None:
        """An entry that must change before on_gpu() can; None if it has to be asked each time."""
        if self.absent:
            return (vars(self), "absent", True)
        state = self.state()
        return (state, self.flag, state[self.flag]) if self.flag and self.flag in state else None

    def on_gpu(self) -> bool:
        raise NotImplementedError

    def recording(self) -> bool:
        """Whether this thread is capturing or tracing work rather than running it."""
        raise NotImplementedError

    def wait(self, gpus: frozenset[int]) -> None:
        """Waits for the GPUs in use: those among `gpus`, unless that is empty."""
        raise NotImplementedError


class Torch(Framework):
    """What PyTorch's back ends have in common."""

    flag: str | None = "_initialized"

    def on_gpu(self) -> bool:
        is_initialized = self.state().get("is_initialized")
        return bool(is_initialized and is_initialized())

    def recording(self) -> bool:
        torch = sys.modules["torch"]
        is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)  # From 2.3.
        return bool(is_compiling() or self.state().get("is_current_stream_capturing", bool)())


class TorchCuda(Torch):
    module = "torch"

    def state(self) -> dict[str, Any]:
        return getattr(super().state().get("cuda"), "__dict__", {})

    def wait(self, gpus: frozenset[int]) -> None:
        if not self.on_gpu():
            return
        torch = sys.modules["torch"]
        # synchronize() would create a missing context. No public call asks whether there is one.
        has_context = getattr(getattr(torch, "_C", None), "_cuda_hasPrimaryContext", None)
        for gpu in range(torch.cuda.device_count()):
            if gpus and gpu not in gpus:
                continue
            if has_context(gpu) if has_context else torch.cuda.memory_reserved(gpu):
                torch.cuda.synchronize(gpu)


class TorchXpu(Torch):
    module = "torch.xpu"

    def wait(self, gpus: frozenset[int]) -> None:
        if not self.on_gpu():
            return
        xpu = sys.modules["torch"].xpu
        for gpu in range(xpu.device_count()):
            if (not gpus or gpu in gpus) and xpu.memory_reserved(gpu):
                xpu.synchronize(gpu)


class TorchMps(Torch):
    module = "torch.mps"
    flag = None

    def on_gpu(self) -> bool:
        torch = sys.modules.get("torch")
        mps = getattr(getattr(torch, "backends", None), "mps", None)
        allocated = self.state().get("current_allocated_memory")
        if self.absent or not allocated or not hasattr(mps, "is_available"):
            return False
        self.absent = not mps.is_available()  # type: ignore[union-attr]
        return not self.absent and allocated() > 0

    def wait(self, gpus: frozenset[int]) -> None:
        if self.on_gpu():
            self.state()["synchronize"]()


class Mlx(Framework):
    module = "mlx.core"
    flag = None

    def on_gpu(self) -> bool:
        state = self.state()
        return "synchronize" in state and bool(state["default_device"]().type == state["gpu"])

    def recording(self) -> bool:
        return False  # A trace queues nothing.

    def wait(self, gpus: frozenset[int]) -> None:
        if self.on_gpu():
            self.state()["synchronize"]()


class Jax(Framework):
    module = "jax._src.xla_bridge"
    flag = "_default_backend"

    def _backends(self) -> list[Any]:
        # jax.devices() and jax.live_arrays() would initialise every back end.
        return list(self.state().get("_backends", {}).values())

    def on_gpu(self) -> bool:
        return any(backend.platform not in ("cpu", "interpreter") for backend in self._backends())

    def recording(self) -> bool:
        return False  # Waiting for concrete arrays does not disturb a trace.

    def wait(self, gpus: frozenset[int]) -> None:
        if self._in_callback():
            return
        # JAX has no call that drains a device, and running a marker on an unused GPU would make
        # it reserve most of that GPU's memory.
        for backend in self._backends():
            for array in backend.live_arrays():
                try:
                    array.block_until_ready()
                except RuntimeError:
                    if not array.is_deleted():  # Another thread may have donated it since.
                        raise

    @staticmethod
    def _in_callback() -> bool:
        """A host callback that waited for the computation that called it would never return."""
        frame: Any = sys._getframe()
        while frame:
            if frame.f_globals.get("__name__") in ("jax._src.callback", "jax._src.debugging"):
                return True
            frame = frame.f_back
        return False


class Cupy(Framework):
    module = "cupy"
    flag = None

    def on_gpu(self) -> bool:
        cuda = self.state().get("cuda")
        if not cuda or self.absent:
            return False
        try:
            return bool(cuda.driver.ctxGetCurrent())
        except cuda.driver.CUDADriverError:  # Nothing has initialised the driver yet.
            return False
        except RuntimeError:
            self.absent = True  # Each failed search for the driver takes over 100 microseconds.
            return False

    def recording(self) -> bool:
        cuda = sys.modules[self.module].cuda
        try:
            return not cuda.runtime.is_hip and bool(cuda.get_current_stream().is_capturing())
        except RuntimeError:  # The default stream cannot be asked while another one captures.
            return True

    def wait(self, gpus: frozenset[int]) -> None:
        if not self.on_gpu():
            return
        # Only the current GPU: CuPy cannot ask about another without creating a context there.
        runtime = sys.modules[self.module].cuda.runtime
        if not gpus or runtime.getDevice() in gpus:
            runtime.deviceSynchronize()


_FRAMEWORKS: dict[str, list[Framework]] = {
    "torch": [TorchCuda(), TorchXpu(), TorchMps()],
    "jax": [Jax()],
    "cupy": [Cupy()],
    "mlx": [Mlx()],
}
_ALL = [framework for named in _FRAMEWORKS.values() for framework in named]


def check(sync: object) -> str:
    """The name of a valid `sync`, with its framework imported."""
    if sync == "auto":
        return "auto"
    if not isinstance(sync, str) or sync not in _FRAMEWORKS:
        raise ValueError(
            f'sync must be "auto", "torch", "jax", "cupy", "mlx" or None, not {sync!r}'
        )
    try:
        __import__(Mlx.module if sync == "mlx" else sync)
    except ImportError as error:
        message = f'sync="{sync}" needs {sync}: {error}. Install it, or pass sync="auto" or None'
        raise ImportError(message, name=sync) from error
    return sync


def drain(sync: str, gpus: frozenset[int]) -> None:
    # What is watched is read first, so that a change made meanwhile by another thread shows.
    module_count = len(sys.modules)
    loaded = [framework for framework in _ALL if framework.module in sys.modules]
    watches = [framework.watch() for framework in loaded]
    active = [framework for framework in loaded if framework.on_gpu()]
    if active or None in watches:
        _core.watch()
    else:
        _core.watch(sys.modules, module_count, tuple(filter(None, watches)))

    # Frameworks share a GPU's context, so one's wait would ruin another's capture.
    if not any(framework.recording() for framework in active):
        for framework in active if sync == "auto" else _FRAMEWORKS[sync]:
            framework.wait(gpus)
