"""The commands `matcha` and `timemory-nvml`: each becomes the joules binary, under its own name."""

from __future__ import annotations

import os
import shutil
import sys
from typing import NoReturn

from joules.command import become


def _become(name: str) -> NoReturn:
    script = sys.argv[0]
    # A script is told its full path, but `timemory-nvml -o` names its file after what was typed.
    typed = script if os.path.basename(script) == name and shutil.which(name) != script else name
    become(typed, [os.path.dirname(os.path.realpath(script))])


def matcha() -> NoReturn:
    _become("matcha")


def timemory_nvml() -> NoReturn:
    _become("timemory-nvml")
