"""matcha's Python interface, on joules. docs/reference/drop-ins.md lists the differences."""

import joules

from ._meter import Meter, init, watch
from ._results import GpuStats, SessionResult, StepResult
from ._session import Session, session

__version__ = f"0.3.1+joules.{joules.__version__}"
__all__ = [
    "GpuStats",
    "Meter",
    "Session",
    "SessionResult",
    "StepResult",
    "__version__",
    "init",
    "session",
    "watch",
]
