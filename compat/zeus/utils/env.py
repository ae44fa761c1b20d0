"""Environment variables as typed values."""

from __future__ import annotations

import os
from typing import Any, TypeVar

Value = TypeVar("Value")


def get_env(name: str, valtype: type[Value], default: Value | None = None) -> Value:
    """A variable that is not set needs a default. A bool is "true" or "false", in any case."""
    text = os.environ.get(name)
    if text is None:
        if default is None:
            raise ValueError(f"Missing environment variable '{name}'")
        return default
    convert: Any = _truth if valtype is bool else valtype
    value: Value = convert(text)
    return value


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"Strange boolean environment variable value '{text.lower()}'")
    return text.lower() == "true"
