"""The parts of a window that are off the hot path. Entering and leaving are in ext/window.c."""

from __future__ import annotations

from . import _core
from ._options import past_ns
from ._run import check_timeout, wait_in_slices

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from ._results import Result

    Function = TypeVar("Function", bound=Callable[..., Any])


class Window(_core.Window):
    """A span of time to measure, from `Meter.window()`, `Meter.step()` or `Meter.begin()`."""

    __slots__ = ()
    __module__ = "joules"

    def begin(self, *, at: float | None = None) -> Window:
        """Opens the window now, or with no sync at a past `time.monotonic()` time."""
        self._begin(None if at is None else past_ns("at", at))
        return self

    def end(self, *, at: float | None = None) -> Window:
        """Ends the window now, or with no sync at a past time. A second call does nothing."""
        self._end(None if at is None else past_ns("at", at))
        return self

    def result(self, timeout: float | None = None) -> Result:
        """The ended window's figures, once the sensors have passed its end.

        That takes about one sensor period. Raises TimeoutError after `timeout` seconds.
        """
        check_timeout(timeout)
        if not wait_in_slices(self._wait, timeout):
            raise TimeoutError(f"the sensors have not passed the end of {self!r} yet")
        return self.peek()

    def peek(self) -> Result:
        """The figures as they stand, without waiting; an open window's up to now."""
        return self._run.result(self._peek(), self.unit)

    def end_and_peek(self, places: dict[int, int]) -> tuple[float, dict[int, float], bool, bool]:
        """As `end().peek()`, in a fraction of the time, for callers that need only joules.

        `places` maps keys of the caller's choice to positions in `Meter.devices`. Returns the
        duration, the energy by key (NaN if unknown), whether those figures are complete, and
        whether the readings of all those devices have reached the window.
        """
        return self._finish(places)

    def __call__(self, function: Function) -> Function:
        """Measures each call of `function` in a new window like this one."""
        import functools
        import inspect

        new_window = self._copy()._copy

        def plain(*args: Any, **kwargs: Any) -> Any:
            with new_window():
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with new_window():
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with new_window():
                return (yield from function(*args, **kwargs))

        if not callable(function) or isinstance(function, type):
            raise TypeError(f"a window decorates a function, not {function!r}")
        if inspect.isasyncgenfunction(function):
            raise TypeError("a window cannot decorate an async generator; use `with` inside it")
        wrapper: Any = plain
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = generator
        decorated: Function = functools.update_wrapper(wrapper, function)  # type: ignore[assignment]
        return decorated

    def __repr__(self) -> str:
        if self.name is not None:
            return f"<joules.Window {self.name!r}>"
        return "<joules.Window step>" if self.n is None else f"<joules.Window step {self.n}>"
