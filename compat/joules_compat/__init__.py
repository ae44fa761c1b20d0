"""The commands `matcha` and `timemory-nvml`: each becomes the joules binary, under its own name."""

from __future__ import annotations

import os
import signal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def _on_path(name: str) -> str | None:
    paths = (os.path.join(directory, name) for directory in os.get_exec_path())
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def _restore_locale() -> None:
    """In the C locale Python sets LC_CTYPE, and the measured command would inherit that."""
    try:
        with open("/proc/self/environ", "rb") as file:
            given = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
    except OSError:
        return
    if given:
        os.environb[b"LC_CTYPE"] = given[0].partition(b"=")[2]
    else:
        os.environb.pop(b"LC_CTYPE", None)


def _become(name: str) -> NoReturn:
    script = sys.argv[0]
    beside = os.path.join(os.path.dirname(os.path.realpath(script)), "joules")
    binary = beside if os.path.isfile(beside) else _on_path("joules")
    if binary is None:
        sys.exit(f"{name}: the joules command is missing; install joules in this environment")
    # A script is told its full path, but `timemory-nvml -o` names its file after what was typed.
    typed = script if os.path.basename(script) == name and _on_path(name) != script else name
    # Python ignores these, and the measured command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    _restore_locale()
    os.execv(binary, [typed, *sys.argv[1:]])


def matcha() -> NoReturn:
    _become("matcha")


def timemory_nvml() -> NoReturn:
    _become("timemory-nvml")
