"""The step meter of matcha's early releases."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from . import _table
from ._backends import GpuSpec
from ._recording import Recording
from ._results import SessionResult, StepResult


class Meter:
    """Made by `init()` or `watch()`. It never synchronises with a GPU."""

    def __init__(self, recording: Recording, quiet: bool = True) -> None:
        self._recording = recording
        self._quiet = quiet

    def step_start(self) -> None:
        """Opens a step, or starts the open one again."""
        self._recording.begin_step()

    def step_end(self, step: int) -> StepResult:
        """Closes the step, without waiting for the sensor. With none open, the result is zeros."""
        result = self._recording.end_step(step)
        if not self._quiet:
            print(_table.row(result), flush=True)
        return result

    def finish(self) -> SessionResult:
        """Stops measuring. The result's figures, and those of its steps, have settled."""
        is_first = self._recording.result is None
        result = self._recording.finish()
        if is_first and not self._quiet:
            print(_table.closing(result), flush=True)
        return result


def init(
    gpus: GpuSpec = "all", interval_ms: int = 100, quiet: bool = True, gpu: int | None = None
) -> Meter:
    """Starts measuring GPUs, by their physical numbers. `gpu` overrides `gpus`."""
    recording = Recording(gpus if gpu is None else gpu, None)
    if not quiet:
        print(_table.opening(recording, interval_ms), flush=True)
    return Meter(recording, quiet)


@contextmanager
def watch(
    gpus: GpuSpec = "all", interval_ms: int = 100, quiet: bool = True, gpu: int | None = None
) -> Iterator[Meter]:
    """As `init()`, and finishes the meter on the way out."""
    meter = init(gpus, interval_ms, quiet, gpu)
    try:
        yield meter
    finally:
        meter.finish()
