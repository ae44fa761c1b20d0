"""The parts of a request that are off the hot path. The rest is in ext/request.c."""

from __future__ import annotations

from . import _core
from ._run import check_timeout, wait_in_slices

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from ._shares import Share

    Outcome = Literal["done", "cancelled", "failed"]

_OUTCOMES = ("done", "cancelled", "failed")  # In the order of joules_outcome, from 1.
# By name, so that asyncio, concurrent.futures and Trio need not be imported.
_CANCELLATIONS = frozenset({"CancelledError", "Cancelled", "GeneratorExit"})


class Request(_core.Request):
    """One request to a server that batches, from `Meter.request()`."""

    __slots__ = ()
    __module__ = "joules"

    async def __aenter__(self) -> Request:
        return self.__enter__()

    async def __aexit__(self, exception_type: object, exception: object, traceback: object) -> None:
        self.__exit__(exception_type, exception, traceback)

    def end(self, outcome: Outcome = "done") -> Request:
        """Ends the request now. It keeps its energy whatever the outcome, which is set once."""
        if outcome not in _OUTCOMES:
            raise ValueError(f"outcome must be one of {_OUTCOMES}, not {outcome!r}")
        self._end(1 + _OUTCOMES.index(outcome))
        return self

    def _end_by(self, exception_type: type[BaseException]) -> None:
        cancelled = any(base.__name__ in _CANCELLATIONS for base in exception_type.__mro__)
        self.end("cancelled" if cancelled else "failed")

    def result(self, timeout: float | None = None) -> Share:
        """The ended request's share. Raises TimeoutError after `timeout` seconds.

        It takes a few seconds, and needs the next token of the requests that were open beside it.
        So in a coroutine, use `await asyncio.to_thread(request.result)`.
        """
        from ._shares import Share

        check_timeout(timeout)
        wait_in_slices(lambda timeout_ns: self._wait(timeout_ns) is not None, timeout)
        row = self._wait(0)
        if row is None:
            raise TimeoutError(f"{self!r} has not settled yet")
        self._run.warn_new()
        return Share(self.id, self.model, _OUTCOMES[row[0] - 1], *row[1:])

    def __repr__(self) -> str:
        return "<joules.Request>" if self.id is None else f"<joules.Request {self.id!r}>"
