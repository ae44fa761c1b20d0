"""Warnings that point at the caller's line."""

from __future__ import annotations

import sys


class JoulesWarning(UserWarning):
    """Something that limits the figures, with its cause and, where there is one, its fix."""

    __module__ = "joules"


def sentence(message: str, fix: str) -> str:
    return f"{message.rstrip('.')}. Fix: {fix}" if fix else message


def warn(message: str) -> None:
    import warnings

    level, frame = 1, sys._getframe()
    while frame.f_back and (
        frame.f_globals.get("__package__") == __package__
        or frame.f_globals.get("__name__") == "contextlib"
    ):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, JoulesWarning, stacklevel=level)
