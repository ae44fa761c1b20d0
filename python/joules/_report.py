"""Reports, as the joules command gives them.

The command runs as a child process for each form that is asked for. So the figures are its own, and
no record, however large or damaged, can exhaust or end the program that reads it.
"""

from __future__ import annotations

import csv
import html
import io
import json
import math
import os
import re
import subprocess
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from . import _options
from ._core import JoulesError
from ._figure import figure
from ._meter import Meter
from ._table import Table
from ._warn import warn
from .command import find, script_directories


def _text(cell: str) -> str | None:
    """Takes off the apostrophe that keeps a spreadsheet from running the text."""
    return re.sub(r"^'(?= *[-=+@])", "", cell) or None


def _real(cell: str) -> float:
    return float(cell) if cell else math.nan


def _whole(cell: str) -> float:
    return int(cell) if cell else math.nan


def _flag(cell: str) -> bool:
    return cell == "true"


def _time(cell: str) -> datetime:
    return datetime.fromisoformat(cell.replace("Z", "+00:00"))


# Any other column holds real numbers.
_COLUMNS: dict[Callable[[str], object], str] = {
    _text: "run_id hostname device id name kind sensor source unit cause throttle_reasons model "
    "outcome",
    _whole: "step step_gap count rank memory_used_bytes prompt_tokens cached_tokens output_tokens",
    _flag: "complete in_total modelled separable fitted",
    _time: "ts",
}
_PARSERS = {name: parser for parser, names in _COLUMNS.items() for name in names.split()}


def _write_record(meter: Meter, file: IO[bytes]) -> None:
    """Writes the meter's run up to now, without the other runs that its file may hold."""
    meter.wait()
    run, now_ns = meter._run, time.monotonic_ns()
    while run.read_record()[2] < now_ns:
        time.sleep(0.01)
    session, path, _ = run.read_record()
    is_finished = path is not None and run.stopped()
    if path is not None:
        if os.path.isfile(path):
            with open(path, "rb") as record:
                mark = f'"session":"{session}"'.encode()
                file.writelines(line for line in record if mark in line and line.endswith(b"\n"))
        if not file.tell():
            raise JoulesError(f"the meter's record is not in {path!r}; give report() its file")
    file.flush()
    if not is_finished:
        run.write_unrecorded(file.fileno())


class Report:
    """The merged figures of some records, from `joules.report()`. Tables are read on first use."""

    __module__ = "joules"

    def __init__(self, sources: Iterable[str | os.PathLike[str] | Meter], options: list[str]):
        self._options, self._directory = options, os.getcwd()
        self._paths: list[str] = []
        self._descriptors: list[int] = []
        for source in sources:
            if isinstance(source, Meter):
                file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, file.close)
                _write_record(source, file)
                self._descriptors.append(file.fileno())
            else:
                self._paths.append(os.path.abspath(os.fsdecode(source)))
        self._sizes = self._measure_files()
        #: Every figure, as `joules report --json` gives it.
        self.summary: dict[str, Any] = json.loads(self._run("--json"))
        for warning in self.summary["warnings"]:
            warn(warning)

    def _measure_files(self) -> set[tuple[Path, int, int]]:
        files: list[Path] = []
        for path in map(Path, self._paths):
            if path.exists() and not (path.is_file() or path.is_dir()):
                raise ValueError(f"{str(path)!r} can be read only once; save it to a file first")
            files += filter(Path.is_file, path.rglob("*.json*")) if path.is_dir() else [path]
        return {(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files}

    def _run(self, *form: str) -> str:
        binary = find(script_directories())
        if binary is None:
            raise JoulesError("the joules command is missing; install joules in this environment")
        files = [*self._paths, *(f"/dev/fd/{number}" for number in self._descriptors)]
        done = subprocess.run(
            [binary, "report", *self._options, *form, *files],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=self._directory,
            pass_fds=self._descriptors,
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().removeprefix("joules: ")
            error = ValueError if done.returncode == 2 else JoulesError
            raise error(said or f"joules report ended with status {done.returncode}")
        return done.stdout.decode()

    def _read(self, *form: str) -> str:
        output = self._run(*form)
        if self._measure_files() != self._sizes:
            warn(
                "The records have changed since this report was made, so its parts may disagree. "
                "Call joules.report() again."
            )
        return output

    def _table(self, rows: str) -> Table:
        lines = csv.reader(io.StringIO(self._read("--csv", rows)))
        names = [_text(name) or "" for name in next(lines)]
        parsers = [_PARSERS.get(name, _real) for name in names]
        if rows == "steps":  # The job's own metrics follow, and may have any name.
            first_metric = names.index("unit") + 1
            parsers[first_metric:] = [_real] * (len(names) - first_metric)
        columns: list[list[object]] = [[] for _ in names]
        for line in lines:
            for column, parse, cell in zip(columns, parsers, line):
                column.append(parse(cell))
        return Table(zip(names, columns))

    @cached_property
    def steps(self) -> Table:
        """A row for each step, with the energy of all ranks and the job's own metrics."""
        return self._table("steps")

    @cached_property
    def windows(self) -> Table:
        """A row for each window of each rank, with the step that it lies in."""
        return self._table("windows")

    @cached_property
    def phases(self) -> Table:
        """A row for each name of window, from the fit."""
        return self._table("phases")

    @cached_property
    def requests(self) -> Table:
        """A row for each request to a server, with its share of the energy."""
        return self._table("requests")

    @cached_property
    def devices(self) -> Table:
        """A row for each device, whether or not it is in the total."""
        return self._table("devices")

    @cached_property
    def power(self) -> Table:
        """A row for each device and interval between samples."""
        return self._table("samples")

    def markdown(self) -> str:
        """The report's tables as Markdown."""
        return self._read("--markdown")

    def latex(self) -> str:
        """The report's tables as LaTeX."""
        return self._read("--latex")

    def methods(self) -> str:
        """A paragraph on how the energy was measured."""
        return self._read("--methods")

    def html(self) -> str:
        """The page with charts, which is complete in itself."""
        return self._read("--html", "-")

    def __str__(self) -> str:
        return self._read().rstrip("\n")

    def __repr__(self) -> str:
        names = ("total_energy_j", "error_j", "duration_s")
        shown = [f"{name}={figure(self.summary[name], trim=True)}" for name in names]
        shown += [f"{name}={self.summary[name]!r}" for name in ("scope", "complete")]
        return f"Report({', '.join(shown)})"

    def _repr_html_(self) -> str:
        # The page may run its scripts, but cannot reach the notebook or its server.
        return (
            '<iframe title="Energy report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(self.html())}">'
            "</iframe>"
        )


def report(
    source: str | os.PathLike[str] | Meter,
    *more: str | os.PathLike[str] | Meter,
    run_id: str | None = None,
    scope: str | Iterable[str] | None = None,
    reanalyse: bool = False,
    detail: bool = False,
    idle_w: float | None = None,
    region: str | None = None,
    intensity: float | str | os.PathLike[str] | None = None,
    pue: float | None = None,
    price_kwh: float | str | None = None,
    price_gpu_hour: float | str | None = None,
) -> Report:
    """Merges records, directories of them and meters, as `joules report` does with these options.

    A meter needs no record, and one that is still open is reported up to this moment.
    """
    rates = {
        "idle-power": idle_w,
        "intensity": intensity,
        "pue": pue,
        "price-kwh": price_kwh,
        "price-gpu-hour": price_gpu_hour,
    }
    given = {
        "run-id": run_id,
        "scope": None if scope is None else _options.kinds_text(scope),
        "region": region,
        **{key: _options.rate_text(rate) for key, rate in rates.items() if rate is not None},
    }
    options = [f"--{key}={os.fspath(value)}" for key, value in given.items() if value is not None]
    return Report([source, *more], options + ["--reanalyse"] * reanalyse + ["--detail"] * detail)
