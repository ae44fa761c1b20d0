"""Changes of settings that are undone however this process ends.

src/process/settings_guard.h describes the guard. One serves all of this process's changes, so that
nested ones come back in order, and it runs only while there are any.
"""

from __future__ import annotations

import itertools
import math
import os
import socket
import struct
import subprocess
import threading
from contextlib import suppress

from . import _core, _errors
from .command import find, script_directories

_NAME = "(limit-guard)"
_NOTE = struct.Struct("iidd128s")  # As struct setting_note.
_WITHDRAWN = -1
_PATIENCE_S = 10
_REFUSALS = (_errors.UnsupportedError, _errors.NoPermissionError, ValueError)


class GuardError(_core.JoulesError):
    """The guard could not be started."""


class _Guard:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._numbers = itertools.count()
        self._held: set[int] = set()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def _start(self) -> socket.socket:
        binary = find(script_directories())
        if binary is None:
            raise FileNotFoundError("the joules command is missing; install joules again")
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [_NAME],
                executable=binary,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._running = process, ours
        ours.settimeout(_PATIENCE_S)
        if not ours.recv(1):
            raise ChildProcessError(f"{binary} ended at once; it may be of another version")
        return ours

    def _stop(self) -> None:
        """The guard first restores whatever has not been withdrawn."""
        running, self._running = self._running, None
        if running:
            process, ours = running
            with ours, suppress(OSError, subprocess.TimeoutExpired):
                ours.shutdown(socket.SHUT_WR)
                process.wait(_PATIENCE_S)

    def reserve(self) -> int:
        with self._lock:
            self._held.add(number := next(self._numbers))
        return number

    def note(
        self, number: int, device_id: str, control: int, previous: tuple[float, float]
    ) -> None:
        with self._lock:
            try:
                ours = self._running[1] if self._running else self._start()
                ours.sendall(_NOTE.pack(number, control, *previous, device_id.encode()))
            except OSError as error:
                self._stop()
                message = f"the process that restores settings after a kill cannot run: {error}"
                raise GuardError(message) from error

    def release(self, number: int, restored: bool) -> None:
        with self._lock:
            if self._running and restored:
                with suppress(OSError):
                    self._running[1].sendall(_NOTE.pack(number, _WITHDRAWN, 0, 0, b""))
            self._held.discard(number)
            if not self._held:
                self._stop()


_guard = _Guard()


def _forget_parents_guard() -> None:
    global _guard
    _guard = _Guard()


os.register_at_fork(after_in_child=_forget_parents_guard)


class Setting:
    """One control of one device, with the value that it has now. `restore()` must follow."""

    def __init__(
        self, machine: _core.Machine, place: int, device_id: str, control: int, is_lock: bool
    ) -> None:
        self._machine, self._place, self._id, self._control = machine, place, device_id, control
        try:
            self.previous = machine.get(place, control)
        except _errors.DeviceError:
            if not is_lock:
                raise
            self.previous = math.nan, math.nan  # We have set none.
        self._guard, self._number = _guard, -1
        self._changed = False

    def protect(self) -> None:
        """Tells the guard the previous value, or raises GuardError."""
        self._number = self._guard.reserve()
        self._guard.note(self._number, self._id, self._control, self.previous)

    def set(self, low: float, high: float) -> None:
        # A change that fails otherwise, or that Ctrl-C cuts short, may still have been made.
        changed, self._changed = self._changed, True
        try:
            self._machine.apply(self._place, self._control, low, high)
        except _REFUSALS:
            self._changed = changed
            raise

    def restore(self) -> None:
        if self._guard is not _guard:  # A forked child must not undo its parent's settings.
            return
        try:
            if self._changed:
                self._machine.restore(self._place, self._control, *self.previous)
                self._changed = False
        finally:
            self._guard.release(self._number, restored=not self._changed)
