"""ZeusMonitor's CSV file.

A row must be in the file when end_window() returns, which is before the sensors have passed the
window's end. So it is written with the figures at hand, and a thread then puts the settled ones in
their place. A pipe cannot be rewritten, and gets each row once it has settled.
"""

from __future__ import annotations

import contextlib
import csv
import io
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


def _line(*cells: object) -> bytes:
    text = io.StringIO()
    # The writer ends rows with "\r\n", which makes it quote both characters. Zeus's end with "\n".
    csv.writer(text).writerow(cells)
    return f"{text.getvalue()[:-2]}\n".encode(errors="backslashreplace")


@dataclass
class _Row:
    head: tuple[float, str, float]
    places: list[int]
    written: bytes  # With the first figures.

    def settled(self, result: joules.Result) -> bytes:
        return _line(*self.head, *(result.devices[place].energy_j for place in self.places))


class WindowLog:
    def __init__(self, path: Path, gpu_indices: list[int]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path.resolve()
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        self._status = os.fstat(self._fd)
        # Programs close `file` after their last window, when rows have yet to settle.
        self.file = os.fdopen(self._fd, "w", encoding="utf-8", newline="", closefd=False)
        self._gpu_indices = list(gpu_indices)
        self._rewritable = stat.S_ISREG(self._status.st_mode)
        self._pid: int | None = None  # Of the process whose worker has started.
        columns = [f"gpu{index}_energy" for index in gpu_indices] or [""]
        self._write(_line("start_time", "window_name", "elapsed_time", *columns))

    def __del__(self) -> None:
        if hasattr(self, "file") and self._is_open():  # It is absent if the constructor raised.
            self.file.close()
            os.close(self._fd)

    def _is_open(self) -> bool:
        """The program may have closed every descriptor, and given the number to another file."""
        with contextlib.suppress(OSError):
            return os.path.samestat(os.fstat(self._fd), self._status)
        return False

    def _descriptor(self) -> int:
        if not self._is_open():
            if not (self._rewritable and os.path.samestat(self._path.stat(), self._status)):
                raise OSError(f"the log {self._path} was closed, and cannot be opened again")
            self._fd = os.open(self._path, os.O_WRONLY)
            os.lseek(self._fd, 0, os.SEEK_END)
        return self._fd

    def _start_worker(self, meter: joules.Meter) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._collector = meter.collector()
        self._settling = False
        self._offset = 0  # Where the first row that has not settled starts in the file.
        self._worker = ThreadPoolExecutor(1, "zeus-log")  # Python waits for it at exit.

    def _write(self, text: bytes) -> None:
        while text:
            text = text[os.write(self._descriptor(), text) :]

    def add(
        self,
        start_time: float,
        key: object,
        result: Measurement,
        window: joules.Window | float,
        meter: joules.Meter | None,
        places: dict[int, int],
    ) -> None:
        head = start_time, str(key), result.time
        if isinstance(window, float) or meter is None:
            self._write(_line(*head, ""))
            return
        first = _line(*head, *(result.gpu_energy[index] for index in self._gpu_indices))
        row = _Row(head, [places[index] for index in self._gpu_indices], first)
        if self._pid != os.getpid():
            self._start_worker(meter)
        with self._lock:
            if self._rewritable:
                if not self._settling:
                    self._offset = os.lseek(self._descriptor(), 0, os.SEEK_CUR)
                self._write(row.written)
            self._collector.add(window, row)
            if self._settling:
                return
            self._settling = True
        try:
            self._worker.submit(self._settle)
        except RuntimeError:  # Python is exiting, and starts no more work on threads.
            self._settle()

    def _settle(self) -> None:
        more = True
        while more:
            settled = self._collector.take(wait=True)
            text = b"".join(row.settled(result) for row, result in settled)
            with self._lock, contextlib.suppress(OSError):  # The next add() reports a full disk.
                rest = b"".join(row.written for row in self._collector.tags)
                more = self._settling = bool(rest)
                written = sum(len(row.written) for row, _ in settled) + len(rest)
                if self._rewritable:
                    self._replace_tail(written, text, rest)
                else:
                    self._write(text)

    def _replace_tail(self, length: int, settled: bytes, rest: bytes) -> None:
        # If somebody else has written to the file since, the first figures stay.
        fd = self._descriptor()
        if os.fstat(fd).st_size != self._offset + length:
            return
        os.lseek(fd, self._offset, os.SEEK_SET)
        self._write(settled + rest)
        if len(settled + rest) < length:
            os.ftruncate(fd, self._offset + len(settled + rest))
        self._offset += len(settled)
