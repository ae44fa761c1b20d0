"""Where the tree and its build are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("JOULES_BUILD_DIR", ROOT / "build")).resolve()
DOUBLES = ROOT / "tests" / "doubles"
SUPPORT = ROOT / "tests" / "support"
WORKLOADS = SUPPORT / "workloads"
SAMPLES = ROOT / "tests" / "record" / "samples"
