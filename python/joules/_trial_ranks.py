"""The ranks that profile together under torch.distributed; or this process alone."""

from __future__ import annotations

import sys
from typing import Any, TypeVar

from ._core import JoulesError

_Value = TypeVar("_Value")


class Ranks:
    def __init__(self) -> None:
        modules: dict[str, Any] = sys.modules
        self._dist: Any = modules.get("torch.distributed", False)
        joined = self._dist and self._dist.is_available() and self._dist.is_initialized()
        self.count: int = self._dist.get_world_size() if joined else 1
        self.rank: int = self._dist.get_rank() if joined else 0
        # A group of our own never mixes with the target's collectives, and waiting on NCCL would
        # keep a GPU busy while it should be cooling.
        self._group = self._dist.new_group(backend="gloo") if self.count > 1 else None

    def gather(self, value: _Value) -> list[_Value]:
        """Every rank's value, in order of rank."""
        values = [value] * self.count
        if self.count > 1:
            self._together(lambda: self._dist.all_gather_object(values, value, group=self._group))
        return values

    def meet(self) -> None:
        if self.count > 1:
            self._together(lambda: self._dist.barrier(group=self._group))

    @staticmethod
    def _together(call: Any) -> None:
        try:
            call()
        except RuntimeError as error:
            raise JoulesError("another rank stopped profiling; its own error says why") from error

    def close(self) -> None:
        """Drops the connections, which is how ranks that still wait learn that this one failed."""
        group, self._group = self._group, None
        if group is not None and self._dist.is_initialized():
            self._dist.destroy_process_group(group)
