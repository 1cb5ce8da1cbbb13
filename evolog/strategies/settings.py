"""Checks of a strategy's settings, for its `__post_init__`."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr


def check(owner: Struct, name: str, how: Callable[..., Any], *limits: Any) -> None:
    """Put a setting through one of `evolog.checks`, and keep its plain form."""
    force_setattr(owner, name, how(title(owner, name), getattr(owner, name), *limits))


def title(owner: Struct, name: str) -> str:
    """What to call a setting in a message."""
    return f"{type(owner).__name__}'s {name}"
