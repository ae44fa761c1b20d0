"""Callbacks for frameworks, each of which is imported only when its callback is asked for."""

from typing import TYPE_CHECKING

__all__ = ["StepEnergyCallback"]

if TYPE_CHECKING:
    from .hf import StepEnergyCallback
else:

    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import hf

        return hf.StepEnergyCallback
