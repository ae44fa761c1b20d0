"""The warning about monitors that are made while a child process imports the main module."""

from __future__ import annotations

import sys
import warnings
from types import FrameType
from typing import Any


def warn_if_global_in_subprocess(self: Any) -> None:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__mp_main__":
            warnings.warn(
                f"{type(self).__name__} was instantiated during module import in a spawned "
                "subprocess, so each child makes one of its own. Make it inside a function, or "
                'under `if __name__ == "__main__":`.',
                stacklevel=3,
            )
            return
        frame = frame.f_back
