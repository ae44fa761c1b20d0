"""The session of matcha's later releases: the same measurement, with a stricter life cycle."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ._backends import GpuSpec
from ._recording import Recording
from ._results import SessionResult, StepResult

_active = threading.Lock()  # Held by the one session that is running.


def _forget_parents_session() -> None:
    global _active
    _active = threading.Lock()


os.register_at_fork(after_in_child=_forget_parents_session)


class Session:
    """Measures GPUs, by their physical numbers, from `start()` to `stop()`."""

    def __init__(
        self, gpus: GpuSpec = "all", interval_ms: int = 100, backend: str | None = None
    ) -> None:
        self._gpus, self._interval_ms, self._backend = gpus, interval_ms, backend
        self._recording: Recording | None = None
        self._claim = _active
        self._metrics: dict[str, float] = {}

    def start(self) -> Session:
        if self._recording:
            raise RuntimeError("matcha: session already started; make a new one")
        self._claim = _active
        if not self._claim.acquire(blocking=False):
            raise RuntimeError("matcha: another session is already active; stop() that one first")
        try:
            self._recording = Recording(self._gpus, self._backend)
        except BaseException:
            self._claim.release()
            raise
        return self

    def _started(self, call: str) -> Recording:
        if not self._recording:
            raise RuntimeError(f"matcha: {call}() called before start()")
        return self._recording

    def stop(self) -> SessionResult:
        """The settled figures; the same result on every call."""
        recording = self._started("stop")
        was_running = self.is_running
        result = recording.finish()
        if was_running:
            self._claim.release()
        return result

    def step_begin(self) -> None:
        if not self._recording or not self.is_running:
            raise RuntimeError("matcha: session is not running")
        if self._recording.open_step is not None:
            raise RuntimeError("matcha: step_begin() called twice; end a step with step_end()")
        self._recording.begin_step()

    def step_end(self, step: int) -> StepResult:
        """Closes the step, without waiting for the sensor."""
        if not self._recording or self._recording.open_step is None:
            raise RuntimeError("matcha: step_end() called without a matching step_begin()")
        return self._recording.end_step(step)

    @contextmanager
    def step(self, step: int) -> Iterator[None]:
        self.step_begin()
        try:
            yield
        finally:
            self.step_end(step)

    def update_metrics(self, metrics: Mapping[str, float]) -> None:
        """Merges the values that are numbers into `metrics`."""
        self._started("update_metrics")
        for name, value in metrics.items():
            with suppress(TypeError, ValueError):
                self._metrics[name] = float(value)

    def __enter__(self) -> Session:
        return self if self._recording else self.start()

    def __exit__(self, exception_type: object, exception: object, traceback: object) -> None:
        self.stop()

    @property
    def metrics(self) -> dict[str, float]:
        return dict(self._metrics)

    @property
    def is_running(self) -> bool:
        return self._recording is not None and self._recording.result is None

    @property
    def result(self) -> SessionResult | None:
        return self._recording.result if self._recording else None

    @property
    def last_step(self) -> StepResult | None:
        return self._recording.steps[-1] if self._recording and self._recording.steps else None

    @property
    def steps_completed(self) -> int:
        return len(self._recording.steps) if self._recording else 0

    @property
    def energy_source(self) -> str:
        return self._recording.energy_source if self._recording else "unknown"

    @property
    def backend(self) -> str:
        return self._recording.backend if self._recording else ""

    @property
    def gpu_name(self) -> str:
        return self._recording.gpu_name if self._recording else ""

    @property
    def driver_version(self) -> str:
        return self._recording.gpus[0].driver_version if self._recording else ""

    @property
    def gpu_names(self) -> list[str]:
        return [gpu.name for gpu in self._recording.gpus] if self._recording else []

    @property
    def gpu_indices(self) -> list[int]:
        return [gpu.index for gpu in self._recording.gpus] if self._recording else []

    @property
    def gpu_uuids(self) -> list[str]:
        return [gpu.id for gpu in self._recording.gpus] if self._recording else []


@contextmanager
def session(
    gpus: GpuSpec = "all", interval_ms: int = 100, backend: str | None = None
) -> Iterator[Session]:
    """A started `Session`, which is stopped on the way out."""
    with Session(gpus, interval_ms, backend) as started:
        yield started
