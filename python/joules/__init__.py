"""The energy of GPU and CPU workloads: in total, per step and per phase, with an error bound.

with joules.Meter(output="run.jsonl") as meter:
    for batch in loader:
        with meter.step():
            with meter.window("forward"):
                ...
print(meter.summary(), meter.phases())
"""

from ._batches import Batches
from ._collector import Collector
from ._core import VERSION as _VERSION
from ._core import JoulesError
from ._load import load
from ._meter import Meter
from ._request import Request
from ._warn import JoulesWarning
from ._window import Window

__version__ = _VERSION
__all__ = [
    "Batches",
    "Collector",
    "Device",
    "DeviceError",
    "DeviceLostError",
    "DeviceResult",
    "Devices",
    "Footprint",
    "JoulesError",
    "JoulesWarning",
    "Meter",
    "NoPermissionError",
    "Notice",
    "OutOfRangeError",
    "Phase",
    "Process",
    "RawDevice",
    "Report",
    "Request",
    "Result",
    "Serving",
    "Share",
    "Summary",
    "Table",
    "Telemetry",
    "UnsupportedError",
    "Window",
    "devices",
    "load",
    "profile",
    "report",
    "tune",
]


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext joules`, which adds the `%%joules` cell magic."""
    from ._magic import register

    register(shell)


# `typing` and `dataclasses` each take longer to import than this whole package, so the modules
# above import the first only for type checkers, and those below are imported on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import profile, tune
    from ._devices import Devices, Notice, RawDevice, devices
    from ._errors import (
        DeviceError,
        DeviceLostError,
        NoPermissionError,
        OutOfRangeError,
        UnsupportedError,
    )
    from ._report import Report, report
    from ._results import Device, DeviceResult, Footprint, Phase, Result, Summary
    from ._shares import Serving, Share
    from ._table import Table
    from ._telemetry import Process, Telemetry
else:

    def __getattr__(name: str) -> object:
        if name == "torch":  # Not in __all__, since it needs PyTorch.
            return __import__("importlib").import_module(".torch", __name__)
        if name not in __all__:
            raise AttributeError(f"module 'joules' has no attribute {name!r}")
        if name in ("profile", "tune"):  # `from . import profile` would come back here.
            return __import__("importlib").import_module(f".{name}", __name__)
        if name in ("Report", "Table", "report"):
            from . import _report

            return getattr(_report, name)
        from . import _devices, _errors, _results, _shares, _telemetry

        homes = (_errors, _results, _shares, _telemetry, _devices)
        return next(getattr(home, name) for home in homes if hasattr(home, name))

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
