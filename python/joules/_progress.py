"""The line that shows how far the trials have got."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time

_REDRAW_S = 0.1
_LOG_EVERY_S = 10


class Progress:
    """One line that is redrawn on a terminal; elsewhere, a line now and then."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown and sys.stderr is not None
        self._live = self.shown and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._period_s = _REDRAW_S if self._live else _LOG_EVERY_S
        self._due_s = time.monotonic() + (0 if self._live else _LOG_EVERY_S)
        self._step = ("", 0)

    def update(self, stage: str, done: int, total: int, left_s: float, celsius: float) -> None:
        changed, self._step = (stage, done) != self._step, (stage, done)
        if not self.shown or (time.monotonic() < self._due_s and not (changed and self._live)):
            return
        self._due_s = time.monotonic() + self._period_s
        line = f"joules: {done}/{total} trials, {stage}" if total else f"joules: {stage}"
        if stage == "cooling down" and not math.isnan(celsius):
            line += f" at {celsius:.0f} C"
        if not math.isnan(left_s):
            line += ", about {}:{:02} left".format(*divmod(math.ceil(left_s), 60))
        self.write(f"\r{line}\x1b[K" if self._live else f"{line}\n")

    def clear(self) -> None:
        if self._live:
            self.write("\r\x1b[K")

    def write(self, text: str) -> None:
        if self.shown:
            # A closed stream must not cost a result.
            with contextlib.suppress(OSError, ValueError):
                print(text, end="", file=sys.stderr, flush=True)
