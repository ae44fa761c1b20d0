"""How the ranks of a job tune together, without a collective.

They leave messages in the key-value store that torch.distributed was started with. Reading one
never waits for its writer, so a rank that is missing or has failed holds nobody up.
"""

from __future__ import annotations

import itertools
import json
import sys
from typing import Any

from . import _core

_tuners = itertools.count()  # Every rank makes its tuners in the same order.


class _OwnStore(dict[str, str]):
    set = dict.__setitem__

    def check(self, keys: list[str]) -> bool:
        return keys[0] in self


class Board:
    """Where the ranks post their messages. A message replaces the last of its name."""

    def __init__(self, together: bool) -> None:
        self._together = together
        self._prefix = f"joules/tune/{next(_tuners)}/" if together else ""
        self._store: Any = _OwnStore()
        self.rank, self.count = 0, 1  # Among those that take part.
        self.stride = 1  # Only every so many of the job's ranks do, as when one serves its node.

    def join(self) -> None:
        """For when steps have begun, since the job's ranks have met by then."""
        modules: dict[str, Any] = sys.modules
        dist = modules.get("torch.distributed")
        if self._together and dist and dist.is_available() and dist.is_initialized():
            self._store = dist.distributed_c10d._get_default_store()
            self.rank, self.count = (
                dist.get_rank() // self.stride,
                dist.get_world_size() // self.stride,
            )
        elif self._together and _core.has_peers():
            raise _core.JoulesError(
                "this is one of several ranks, which can agree on a limit only through "
                "torch.distributed. If each works alone on its own GPUs, pass together=False"
            )

    def post(self, name: str, value: object) -> None:
        self._store.set(self._prefix + name, json.dumps(value))

    def read(self, name: str) -> Any:
        """None if nothing has been posted."""
        key = self._prefix + name
        return json.loads(self._store.get(key)) if self._store.check([key]) else None
