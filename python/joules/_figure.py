"""How the package shows a figure."""

from __future__ import annotations

import math


def figure(value: float | None, significant: int = 4, *, trim: bool = False) -> str:
    """At least so many significant digits, and no exponent. `trim` drops zeros after the point."""
    if value is None or not math.isfinite(value):
        return str(value)
    scale = math.floor(math.log10(abs(value))) if value else 0
    text = f"{value:.{max(0, significant - 1 - scale)}f}"
    return text.rstrip("0").rstrip(".") if trim and "." in text else text
