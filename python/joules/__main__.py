"""`python -m joules`: becomes the joules command that was installed with this package."""

from __future__ import annotations

import os
import sysconfig

from .command import become


def _script_directories() -> list[str]:
    """Those of the installation that holds this package; else of `--target` and a build tree."""
    packages = os.path.dirname(os.path.dirname(__file__))
    schemes = [sysconfig.get_paths(), *map(sysconfig.get_paths, sysconfig.get_scheme_names())]
    ours = [
        paths["scripts"]
        for paths in schemes
        if os.path.realpath(paths["platlib"]) == os.path.realpath(packages)
    ]
    return ours or [os.path.join(parent, "bin") for parent in (packages, os.path.dirname(packages))]


if __name__ == "__main__":
    become("joules", _script_directories())
