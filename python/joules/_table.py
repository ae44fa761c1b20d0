"""Tidy tables, and how tables show in a notebook."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ._figure import figure

_MOST_SHOWN = 20


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return figure(value, trim=True) if isinstance(value, float) else str(value)


def html_table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        inner = "".join(f"<{tag}>{html.escape(_cell(cell))}</{tag}>" for cell in cells)
        return f"<tr>{inner}</tr>"

    head = line("th", headings) if headings else ""
    body = "".join(line("td", row) for row in rows)
    # Without these classes, Jupyter takes the text between two dollar signs for a formula.
    return (
        '<table class="tex2jax_ignore mathjax_ignore" style="white-space: nowrap">'
        f"<thead>{head}</thead><tbody>{body}</tbody></table>"
    )


class Table(dict[str, list[Any]]):
    """A dict of columns of equal length, which `pandas.DataFrame` takes as it is.

    An unknown number is NaN, and unknown text is None.
    """

    __module__ = "joules"

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each row, as a dict."""
        return (dict(zip(self, values)) for values in zip(*self.values()))

    def _shown(self) -> tuple[list[Sequence[object]], str]:
        """The first and last rows, and the table's size in words."""
        count, half = len(next(iter(self.values()), ())), _MOST_SHOWN // 2
        columns = [
            column if count <= _MOST_SHOWN else [*column[:half], "...", *column[-half:]]
            for column in self.values()
        ]
        return list(zip(*columns)), f"{count} row{'s' * (count != 1)}, {len(self)} columns"

    def __repr__(self) -> str:
        rows, size = self._shown()
        lines = [[_cell(value) for value in row] for row in (list(self), *rows)]
        widths = [max(map(len, column)) for column in zip(*lines)]
        return "\n".join([*("  ".join(map(str.rjust, line, widths)) for line in lines), size])

    def _repr_html_(self) -> str:
        rows, size = self._shown()
        return f"{html_table(self, rows)}<p>{size}</p>"
