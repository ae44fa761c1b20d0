"""Ways into another library's code that do it no harm, whether joules fails or it is saved."""

from __future__ import annotations

import functools
import logging
import sys
import weakref
from contextlib import suppress
from typing import Any, Callable, TypeVar, cast

Hook = TypeVar("Hook", bound=Callable[..., None])


class Guarded:
    """A callback that turns itself off at its first failure, with one warning."""

    failure_log = logging.getLogger("joules")
    _disabled = False

    @property
    def disabled(self) -> bool:
        return self._disabled

    def end_run(self) -> None:
        """Stops measuring, if it has begun."""
        raise NotImplementedError


def guarded(hook: Hook) -> Hook:
    @functools.wraps(hook)
    def run(self: Guarded, *args: Any, **kwargs: Any) -> None:
        if self._disabled:
            return
        try:
            hook(self, *args, **kwargs)
        except Exception as error:
            self._disabled = True
            self.failure_log.warning(
                "%s is off and training goes on, since %s failed: %s",
                *(type(self).__name__, hook.__name__, error),
            )
            with suppress(Exception):
                self.end_run()

    return cast(Hook, run)


class ModuleHook:
    """A hook for a PyTorch module, which `torch.compile` calls instead of tracing."""

    def __init__(self, function: Callable[..., None]) -> None:
        import torch

        self._function = torch.compiler.disable(function)

    def __call__(self, *arguments: Any) -> None:
        self._function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """A saved or copied model gets a hook that does nothing, and that loads without joules."""
        return functools.partial, (sys.audit, "joules.hook")


class MethodHook:
    """Calls `before` and `after` around one object's method, for which a trainer has no hooks.

    Both are given the object, and `after` is also given the exception that ended the call, or None.
    """

    def __init__(
        self,
        owner: Any,
        name: str,
        before: Callable[[Any], None],
        after: Callable[[Any, BaseException | None], None],
    ) -> None:
        # A cycle would keep a deleted trainer's model on the GPU until the next collection.
        self._owner = weakref.ref(owner)
        self._name, self._before, self._after = name, before, after
        self._replaced = vars(owner).get(name)
        self._active = True
        setattr(owner, name, self)

    def _method(self) -> Any:
        owner = self._owner()
        return self._replaced or functools.partial(getattr(type(owner), self._name), owner)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._active:
            return self._method()(*args, **kwargs)
        self._before(self._owner())
        try:
            result = self._method()(*args, **kwargs)
        except BaseException as error:
            self._after(self._owner(), error)
            raise
        self._after(self._owner(), None)
        return result

    def remove(self) -> None:
        """If another hook has been put around this one, this one stays and does nothing."""
        self._active = False
        attributes = getattr(self._owner(), "__dict__", {})
        if attributes.get(self._name) is self:
            del attributes[self._name]
            if self._replaced:
                attributes[self._name] = self._replaced

    def __reduce__(self) -> tuple[Any, ...]:
        """A saved or copied trainer gets the plain method."""
        return functools.partial, (self._method(),)
