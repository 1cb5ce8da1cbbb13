"""Checks of a strategy's settings, for its `__post_init__`."""

import math
from numbers import Integral, Real

from msgspec import Struct
from msgspec.structs import force_setattr

from evolog.errors import UsageError


def check_number(owner: Struct, name: str, low: float = -math.inf, high: float = math.inf) -> None:
    """Require a finite number from `low` to `high`, and store it as a plain float."""
    value = getattr(owner, name)
    if not is_number(value) or not low <= value <= high:
        raise bad_setting(owner, name, f"a finite number{span(low, high)}")
    force_setattr(owner, name, float(value))


def check_whole(owner: Struct, name: str, least: int) -> None:
    """Require a whole number of at least `least`, and store it as a plain int."""
    value = getattr(owner, name)
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise bad_setting(owner, name, f"a whole number of at least {least}")
    force_setattr(owner, name, int(value))


def check_one_of(owner: Struct, name: str, *options: str | bool) -> None:
    """Require one of some words, or of True and False."""
    value = getattr(owner, name)
    if not any(type(value) is type(option) and value == option for option in options):
        raise bad_setting(owner, name, " or ".join(map(repr, options)))


def bad_setting(owner: Struct, name: str, expected: str) -> UsageError:
    """The error for a setting that is not what it should be."""
    value = getattr(owner, name)
    return UsageError(f"{type(owner).__name__}'s {name} is {value!r}. Make it {expected}.")


def is_number(value: object) -> bool:
    """Whether this is a finite number, and no bool."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def span(low: float, high: float) -> str:
    """A range in words, to follow a noun."""
    if math.isfinite(high):
        return f" from {low:g} to {high:g}"
    return f" of at least {low:g}" if math.isfinite(low) else ""
