"""Divides a training run's time into steps and the named stages between them.

At every moment exactly one stage is open, so their energies add up to the run's. A run goes from
`startup` to steps with `data` between them, and a pause such as `evaluation` can cut in anywhere.
A stage sometimes turns out to have been something else, and is then given again under that name:
`data` that led to no step was `bookkeeping`, and a step that a pause cut in two is `partial_step`.
Parts, such as `forward`, lie inside a step.
"""

from __future__ import annotations

import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._meter import Meter
    from ._sync import Sync
    from ._window import Window

STARTUP = "startup"
DATA = "data"
EVALUATION = "evaluation"
CHECKPOINT = "checkpoint"
BOOKKEEPING = "bookkeeping"
PARTIAL_STEP = "partial_step"
DATA_IN_STEP = "data_in_step"


class Stages:
    """With `sync`, every edge first waits for the GPU."""

    def __init__(self, meter: Meter, sync: Sync, first: str = STARTUP) -> None:
        self._meter, self._sync = meter, sync and meter._run.check_sync(sync)
        self._pauses: list[str] = []  # Nested, as for a checkpoint during an evaluation.
        self._resume_with = first
        self._part: Window | None = None
        self.in_step = False
        self._open(meter.window(first, sync=None))

    def _wait(self) -> None:
        if self._sync:
            self._meter._run.drain(self._sync)

    def _open(self, window: Window) -> None:
        self._start_s = time.monotonic()
        self._stage = window.begin()

    def _end_part(self) -> None:
        if self._part is not None:
            self._part.end()
            self._part = None

    def _close(self) -> None:
        """Ends the open stage, when what follows is not a step."""
        self._end_part()
        if self._stage.name in (DATA, None):
            self._stage.cancel()
            name = BOOKKEEPING if self._stage.name else PARTIAL_STEP
            self._stage = self._meter.begin(name, sync=None, at=self._start_s)
        self._stage.end()

    def _switch(self, name: str) -> None:
        self._wait()
        self._close()
        self._open(self._meter.window(name, sync=None))

    def begin_step(self, number: int) -> None:
        self._wait()
        self._stage.end()
        self._open(self._meter.step(number, sync=None))
        self.in_step, self._resume_with = True, PARTIAL_STEP

    def enter_part(self, name: str | None) -> bool:
        """Ends the part that is open. Says whether it entered another, which needs a step."""
        entering = bool(name) and self.in_step and not self._pauses
        if entering or self._part is not None:
            self._wait()
            self._end_part()
        if name and entering:
            self._part = self._meter.begin(name, sync=None)
        return entering

    def end_step(self) -> tuple[Window, float] | None:
        """Gives a whole step, still open so that it can take metrics, and the time to end it at."""
        self.in_step, self._resume_with = False, DATA
        if self._stage.name is not None:
            self._switch(DATA)
            return None
        self._wait()
        self._end_part()
        ended = self._stage, time.monotonic()
        self._open(self._meter.window(DATA, sync=None))
        return ended

    def note_bookkeeping(self) -> None:
        """Says that the time since the last step or pause was not spent on loading."""
        if self._stage.name == DATA:
            self._switch(DATA)

    def begin_pause(self, name: str) -> None:
        self._switch(name)
        self._pauses.append(name)

    def end_pause(self) -> Window:
        """Goes back to what the pause cut into, and gives the pause's window."""
        pause = self._stage
        self._pauses.pop()
        self._switch(self._pauses[-1] if self._pauses else self._resume_with)
        return pause

    def end(self, *, failed: bool) -> Window:
        """Gives the last stage. After a failure, a step that is still open is left out."""
        if not failed and not self._meter._run.stopped():
            self._wait()
            self._close()
        elif self._stage.name is None:
            for window in filter(None, (self._part, self._stage)):
                window.cancel()
        else:
            self._end_part()
            self._stage.end()
        return self._stage
