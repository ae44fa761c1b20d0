"""Reads a record."""

from __future__ import annotations

import os

from ._warn import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FORMAT = 1
_MAX_LINE_BYTES = 16 * 2**20
_ROW_TYPES = ("session_start", "sample", "step", "window", "phase", "session_end")
_ROW_START = b'{"type"'


def load(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The rows of a JSON Lines record, in order.

    A run's last line is skipped with a JoulesWarning if it was cut short, as by a kill. Any other
    damage, a line of over 16 MiB or a newer format raises ValueError, naming the file and the line.
    """
    import json

    name = os.fsdecode(path)
    decode = json.JSONDecoder(parse_constant=lambda _: None).decode
    rows: list[dict[str, Any]] = []
    skipped: list[int] = []
    unforgiven = ""  # The error for a cut line, until it proves to be the last of its run.

    with open(path, "rb") as file:
        lines = iter(lambda: file.readline(_MAX_LINE_BYTES + 1), b"")
        for number, line in enumerate(lines, 1):
            if len(line) > _MAX_LINE_BYTES:
                raise ValueError(f"{name}:{number}: over 16 MiB long, so not a row of a record")
            try:
                text = line.decode("utf-8-sig").rstrip()
                if not text:
                    continue
                row = decode(text)
            except (ValueError, RecursionError) as error:
                what = "the row is damaged" if rows else "not a joules record, which is JSON Lines"
                problem = f"{name}:{number}: {what} ({_reason(error)})"
                if unforgiven or not _could_be_cut(line, first=not rows):
                    raise ValueError(unforgiven or problem) from None
                unforgiven = problem
                skipped.append(number)
                continue
            if problem := _fault(row, first=not rows):
                raise ValueError(unforgiven or f"{name}:{number}: {problem}")
            if unforgiven and row["type"] != "session_start":
                raise ValueError(unforgiven)
            unforgiven = ""
            rows.append(row)

    for number in skipped:
        warn(f"{name}:{number}: skipped the last line of a run, which was cut short")
    return rows


def _reason(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start + 1} is not UTF-8"
    if hasattr(error, "msg") and hasattr(error, "colno"):
        return f"{error.msg}: column {error.colno}"
    return str(error)


def _could_be_cut(line: bytes, first: bool) -> bool:
    if b"\r" in line.strip():  # Several rows, not part of one.
        return False
    # After a power failure a file can end in the zeros of blocks that were never written.
    start = line.strip().rstrip(b"\0")[: len(_ROW_START)]
    return _ROW_START.startswith(start) and bool(start or not first)


def _fault(row: object, first: bool) -> str:
    """Why `row` does not belong in a record that this version can read; or ""."""
    if not isinstance(row, dict) or not isinstance(row.get("type"), str):
        return 'not a row of a joules record, which is a JSON object with a "type"'
    if row["type"] == "session_start":
        version = row.get("format", _FORMAT)
        if type(version) is not int:
            return f"the record's format is {version!r}, which is not a whole number"
        if version > _FORMAT:
            return f"the record has format {version}, but this joules reads {_FORMAT}; upgrade it"
    # Later rows may be of types that newer writers of the same format have added.
    if first and row["type"] not in _ROW_TYPES:
        return f"not a joules record, which has no rows of type {row['type']!r}"
    return ""
