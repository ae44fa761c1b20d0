"""Reads a record."""

from __future__ import annotations

import os

from ._warn import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FORMAT = 1
_MAX_LINE_BYTES = 16 * 2**20
_MAX_LINE_MARKS = 500_000  # Commas and opening brackets, each of which takes memory.
_PATIENCE_LINES = 100  # A file is not a record if this many come before the first row.
_DAMAGE_NAMED = 10
_ROW_TYPES = ("session_start", "sample", "readings", "step", "window", "phase", "session_end")
_ROW_START = b'{"type"'


def load(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The rows of a JSON Lines record, in order.

    A line that is damaged or cut short, as by a kill, is skipped with a JoulesWarning, as `joules
    report` does. Another kind of file, a line past the limits or a newer format raises ValueError,
    naming the file and the line.
    """
    import json

    name = os.fsdecode(path)
    decode = json.JSONDecoder(parse_constant=lambda _: None).decode
    rows: list[dict[str, Any]] = []
    skipped: list[str] = []
    skipped_count = 0
    foreign = ""  # The error to give unless a row is found.

    with open(path, "rb") as file:
        lines = iter(lambda: file.readline(_MAX_LINE_BYTES + 1), b"")
        for number, line in enumerate(lines, 1):
            where = f"{name}:{number}"
            if excess := _excess(line):
                raise ValueError(f"{where}: {excess}, so not a row of a record")
            try:
                text = line.decode("utf-8-sig").rstrip()
                if not text:
                    continue
                row = decode(text)
                _check_row(row, first=not rows)
            except (ValueError, RecursionError) as error:
                reason = _reason(error)
                what = f"a damaged line ({reason})"
                if not line.endswith(b"\n"):
                    what = "the last line, which was cut short"
                if skipped_count == _DAMAGE_NAMED:
                    what = "a damaged line; any others in this file are skipped without a word"
                if skipped_count <= _DAMAGE_NAMED:
                    skipped.append(f"{where}: skipped {what}")
                skipped_count += 1
                if not (rows or foreign or _could_be_cut(line)):
                    foreign = f"{where}: not a joules record, which is JSON Lines ({reason})"
                if not rows and foreign and skipped_count >= _PATIENCE_LINES:
                    break
                continue
            if problem := _format_fault(row):
                raise ValueError(f"{where}: {problem}")
            rows.append(row)

    if foreign and not rows:
        raise ValueError(foreign)
    for warning in skipped:
        warn(warning)
    return rows


def _excess(line: bytes) -> str:
    if len(line) > _MAX_LINE_BYTES:
        return "over 16 MiB long"
    if len(line) > _MAX_LINE_MARKS and sum(map(line.count, b",[{")) > _MAX_LINE_MARKS:
        return f"over {_MAX_LINE_MARKS} commas and opening brackets"
    return ""


def _reason(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start + 1} is not UTF-8"
    if hasattr(error, "msg") and hasattr(error, "colno"):
        return f"{error.msg}: column {error.colno}"
    return str(error)


def _could_be_cut(line: bytes) -> bool:
    # After a power failure a file can end in the zeros of blocks that were never written.
    start = line.rstrip(b"\0")[: len(_ROW_START)]
    one_unfinished = not line.endswith((b"\n", b"}")) or line.count(b"{") > line.count(b"}")
    return bool(start) and _ROW_START.startswith(start) and b"\r" not in line and one_unfinished


def _check_row(row: object, first: bool) -> None:
    if not isinstance(row, dict) or not isinstance(row.get("type"), str):
        raise ValueError('a row is a JSON object with a "type"')
    # Later rows may be of types that newer writers of the same format have added.
    if first and row["type"] not in _ROW_TYPES:
        raise ValueError(f"no record begins with a row of type {row['type']!r}")


def _format_fault(row: dict[str, Any]) -> str:
    """Why this version cannot read the record that `row` begins; or ""."""
    version = row.get("format", _FORMAT) if row["type"] == "session_start" else _FORMAT
    if type(version) is not int:
        return f"the record's format is {version!r}, which is not a whole number"
    if version > _FORMAT:
        return f"the record has format {version}, but this joules reads {_FORMAT}; upgrade it"
    return ""
