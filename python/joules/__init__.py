"""The energy of GPU and CPU workloads: in total, per step and per phase, with an error bound.

with joules.Meter(output="run.jsonl") as meter:
    for batch in loader:
        with meter.step():
            with meter.window("forward"):
                ...
print(meter.summary(), meter.phases())
"""

from ._core import VERSION as _VERSION
from ._core import JoulesError
from ._load import load
from ._meter import Meter
from ._warn import JoulesWarning
from ._window import Window

__version__ = _VERSION
__all__ = [
    "Device",
    "DeviceResult",
    "JoulesError",
    "JoulesWarning",
    "Meter",
    "Phase",
    "Result",
    "Summary",
    "Window",
    "load",
]

# `typing` and `dataclasses` each take longer to import than this whole package, so the modules
# here import the first only for type checkers, and the second when a result is first needed.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._results import Device, DeviceResult, Phase, Result, Summary
else:

    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f"module 'joules' has no attribute {name!r}")
        from . import _results

        return getattr(_results, name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
