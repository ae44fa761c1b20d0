"""ZeusMonitor's CSV file.

A row must be in the file when end_window() returns, which is before the sensors have passed the
window's end. So it is written with the figures at hand, and a thread then puts the settled ones in
their place. A pipe cannot be rewritten, and gets each row once it has settled.
"""

from __future__ import annotations

import contextlib
import math
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import joules

if TYPE_CHECKING:
    from zeus.monitor.energy import Measurement


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if any(c in name for c in ',"\r\n') else name


def _as_wide(value: float, width: int) -> str:
    """Moves the value in its last digits if that keeps its row's length, for `tail -f`'s sake."""
    near = value
    # No neighbour is as short as "0.0", and a search for one would take the job's time.
    for _ in range(200 if abs(len(repr(value)) - width) <= 2 else 0):
        if len(repr(near)) == width:
            return repr(near)
        near = math.nextafter(near, math.inf)
    return repr(value)


@dataclass
class _Row:
    head: str
    energies: list[str]
    window: joules.Window
    places: list[int]

    def text(self) -> bytes:
        return f"{self.head}{','.join(self.energies)}\n".encode(errors="backslashreplace")

    def settle(self) -> list[str]:
        figures = self.window.result().devices
        settled_j = [figures[place].energy_j for place in self.places]
        return [
            "" if energy_j is None else _as_wide(energy_j, len(first))
            for energy_j, first in zip(settled_j, self.energies)
        ]


class WindowLog:
    def __init__(self, path: Path, gpu_indices: list[int]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.file = path.open("w", encoding="utf-8", newline="")
        self._gpu_indices = list(gpu_indices)
        # A descriptor of our own, since programs close `file` after their last window.
        self._raw = os.fdopen(os.dup(self.file.fileno()), "wb", buffering=0)
        self._rewritable = stat.S_ISREG(os.fstat(self._raw.fileno()).st_mode)
        self._start_worker()
        columns = ",".join(f"gpu{index}_energy" for index in gpu_indices)
        self._write(f"start_time,window_name,elapsed_time,{columns}\n".encode())

    def __del__(self) -> None:
        for name in ("file", "_raw"):  # Absent if the constructor raised.
            if file := getattr(self, name, None):
                file.close()

    def _start_worker(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._pending: list[_Row] = []
        self._offset = 0  # Where the first of those starts in the file.
        self._worker = ThreadPoolExecutor(1, "zeus-log")  # Python waits for it at exit.

    def _write(self, text: bytes) -> None:
        while text:
            text = text[self._raw.write(text) :]

    def add(
        self,
        start_time: float,
        key: object,
        result: Measurement,
        window: joules.Window | float,
        places: dict[int, int],
    ) -> None:
        head = f"{start_time!r},{_quoted(str(key))},{result.time!r},"
        if isinstance(window, float):
            self._write(f"{head}\n".encode(errors="backslashreplace"))
            return
        energies = [repr(result.gpu_energy[index]) for index in self._gpu_indices]
        row = _Row(head, energies, window, [places[index] for index in self._gpu_indices])
        if self._pid != os.getpid():
            self._start_worker()
        with self._lock:
            if self._rewritable:
                if not self._pending:
                    self._offset = self._raw.seek(0, os.SEEK_CUR)
                self._write(row.text())
            self._pending.append(row)
            if len(self._pending) > 1:
                return
        try:
            self._worker.submit(self._settle)
        except RuntimeError:  # Python is exiting, and starts no more work on threads.
            self._settle()

    def _settle(self) -> None:
        more = True
        while more:
            settled = [row.settle() for row in self._pending[:]]
            with self._lock:
                rows, self._pending = self._pending, self._pending[len(settled) :]
                more = bool(self._pending)
                written = sum(len(row.text()) for row in rows)
                for row, energies in zip(rows, settled):
                    row.energies = energies
                with contextlib.suppress(OSError):  # A full disk is reported by the next add().
                    if self._rewritable:
                        self._replace_tail(written, b"".join(row.text() for row in rows))
                    else:
                        self._write(b"".join(row.text() for row in rows[: len(settled)]))

    def _replace_tail(self, length: int, text: bytes) -> None:
        # If somebody else has written to the file since, the first figures stay.
        if os.fstat(self._raw.fileno()).st_size != self._offset + length:
            return
        self._raw.seek(self._offset)
        self._write(text)
        if len(text) < length:
            self._raw.truncate()
        self._offset += len(text) - sum(len(row.text()) for row in self._pending)
