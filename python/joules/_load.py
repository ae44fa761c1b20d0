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
_BOM = b"\xef\xbb\xbf"


def load(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The rows of a JSON Lines record, in order.

    A last line that was cut short, as by a kill, is skipped with a JoulesWarning. Any other damage,
    a line of over 16 MiB or a newer format raises ValueError, naming the file and the line.
    """
    import json

    name = os.fsdecode(path)
    decode = json.JSONDecoder(parse_constant=lambda _: None).decode
    rows: list[dict[str, Any]] = []
    cut: tuple[int, str] | None = None  # A line that is forgiven only if it proves to be the last.

    with open(path, "rb") as file:
        lines = iter(lambda: file.readline(_MAX_LINE_BYTES + 1), b"")
        for number, raw in enumerate(lines, 1):
            if len(raw) > _MAX_LINE_BYTES:
                raise ValueError(f"{name}:{number}: over 16 MiB long, so not a row of a record")
            line = raw.removeprefix(_BOM).strip()
            if not line:
                continue
            if cut:
                raise ValueError(f"{name}:{cut[0]}: {cut[1]}")
            try:
                row = decode(line.decode())
            except (ValueError, RecursionError) as error:
                what = "the row is damaged" if rows else "not a joules record, which is JSON Lines"
                problem = f"{what} ({_reason(error)})"
                if not _could_be_cut(line, first=not rows):
                    raise ValueError(f"{name}:{number}: {problem}") from None
                cut = number, problem
                continue
            if problem := _fault(row, first=not rows):
                raise ValueError(f"{name}:{number}: {problem}")
            rows.append(row)

    if cut:
        warn(f"{name}:{cut[0]}: skipped the last line, which was cut short")
    return rows


def _reason(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start + 1} is not UTF-8"
    if hasattr(error, "msg") and hasattr(error, "colno"):
        return f"{error.msg}: column {error.colno}"
    return str(error)


def _could_be_cut(line: bytes, first: bool) -> bool:
    # After a power failure a file can end in the zeros of blocks that were never written.
    start = line.rstrip(b"\0")[: len(_ROW_START)]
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
