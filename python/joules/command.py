"""Finds the joules command, and replaces the Python process with it."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import sysconfig
from typing import NoReturn

__all__ = ["become"]


def script_directories() -> list[str]:
    """Those of the installation that holds this package; else of `--target` and a build tree."""
    packages = os.path.dirname(os.path.dirname(__file__))
    schemes = [sysconfig.get_paths(), *map(sysconfig.get_paths, sysconfig.get_scheme_names())]
    ours = [
        paths["scripts"]
        for paths in schemes
        if os.path.realpath(paths["platlib"]) == os.path.realpath(packages)
    ]
    return ours or [os.path.join(parent, "bin") for parent in (packages, os.path.dirname(packages))]


def find(directories: list[str]) -> str | None:
    """The binary, from the directories or else from the PATH."""
    return shutil.which("joules", path=os.pathsep.join([*directories, *os.get_exec_path()]))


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


def become(name: str, directories: list[str]) -> NoReturn:
    """Runs the binary under this name. It is looked for in the directories, then on the PATH."""
    binary = find(directories)
    if binary is None:
        sys.exit(f"{name}: the joules command is missing; install joules in this environment")
    # Python ignores these, and the measured command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    _restore_locale()
    os.execv(binary, [name, *sys.argv[1:]])
