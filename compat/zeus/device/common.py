"""What the kinds of device share: camelCase aliases, and whether controls are allowed."""

from __future__ import annotations

import functools
import os
import warnings
from abc import ABCMeta
from collections.abc import Callable
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])

NO_TCP = "joules does not use ZEUSD_HOST_PORT. Name the daemon's socket in ZEUSD_SOCK_PATH instead."

_CAP_SYS_ADMIN = 1 << 21


def has_sys_admin() -> bool:
    try:
        with open("/proc/self/status", "rb") as status:
            fields = dict(line.split(b":", 1) for line in status)
    except OSError:
        return False
    return bool(int(fields.get(b"CapEff", b"0"), 16) & _CAP_SYS_ADMIN)


def relay_path() -> str | None:
    """The socket through which libjoules does what this process may not."""
    return os.environ.get("JOULES_SOCKET") or os.environ.get("ZEUSD_SOCK_PATH") or None


def deprecated_alias(old_name: str) -> Callable[[Method], Method]:
    """Asks `DeprecatedAliasABCMeta` to offer a method under its former name too."""

    def mark(method: Method) -> Method:
        vars(method)["_former_name"] = old_name
        return method

    return mark


def _alias(old_name: str, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    # Not the method's __dict__, which would make the alias of an abstract method abstract too.
    @functools.wraps(method, updated=())
    def call(self: object, *args: Any, **kwargs: Any) -> Any:
        message = f"'{old_name}' is deprecated and will be removed in a future version. "
        warnings.warn(f"{message}Use '{name}' instead.", DeprecationWarning, stacklevel=2)
        return getattr(self, name)(*args, **kwargs)

    call.__name__ = old_name
    return call


class DeprecatedAliasABCMeta(ABCMeta):
    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> None:
        super().__init__(name, bases, members)
        for new_name, method in members.items():
            old_name = getattr(method, "__dict__", {}).get("_former_name")
            if old_name and old_name not in members:
                setattr(cls, old_name, _alias(old_name, new_name, method))
