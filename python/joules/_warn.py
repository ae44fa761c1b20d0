"""Warnings that point at the caller's line."""

from __future__ import annotations

import sys


class JoulesWarning(UserWarning):
    """Something that limits the figures, with its cause and, where there is one, its fix."""

    __module__ = "joules"


def warn(message: str) -> None:
    import warnings

    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, JoulesWarning, stacklevel=level)
