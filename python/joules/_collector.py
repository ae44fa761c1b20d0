"""Results as they settle. The queue is the library's."""

from __future__ import annotations

import time

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._results import Result
    from ._run import Run
    from ._window import Window


class Collector:
    """Holds ended windows until they have settled. From `Meter.collector()`."""

    __module__ = "joules"

    def __init__(self, run: Run) -> None:
        self._run = run
        self._queue = _core.Collector(run)

    def add(self, window: Window, tag: object = None) -> None:
        """Adds one of the meter's windows that has ended. `tag` comes back with its result."""
        if not getattr(window, "_aborted", False):  # Such a step never settles.
            self._queue.add(window, (tag, getattr(window, "unit", None)))

    def take(self, *, wait: bool = False) -> list[tuple[Any, Result]]:
        """Removes the windows that have settled, in the order added, and gives (tag, result)s.

        With `wait`, which takes about one sensor period, that is all that were added so far.
        """
        if wait:
            self._run.settle(time.monotonic_ns())
        self._run.warn_new()  # A warning that is raised must not lose what has been taken.
        taken = iter(self._queue.take, None)
        return [(tag, self._run.result(rows, unit)) for (tag, unit), rows in taken]

    @property
    def tags(self) -> list[Any]:
        """Those of the windows that have not been taken, oldest first."""
        return [tag for tag, _ in self._queue.tags()]
