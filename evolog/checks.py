"""Checks on the values that users give. Each returns a plain form, or says what is wrong."""

import math
import operator
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeVar

from evolog.errors import UsageError

T = TypeVar("T")

MOST_HELD = 100_000


def refusal(name: str, value: object, expected: str) -> UsageError:
    """The error for a value that is not what it should be."""
    return UsageError(f"{name}={value!r} must be {expected}.")


def whole(name: str, value: Any, least: int, alternative: str = "", most: float = math.inf) -> int:
    """A whole number from `least` to `most`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise refusal(name, value, f"a whole number from {least}{alternative}")
    if value > most:
        raise refusal(name, value, f"at most {most:,}")
    return operator.index(value)


def count(name: str, value: Any, least: int) -> int:
    """A number of things that are all to be held in memory, such as a population's members."""
    return whole(name, value, least, most=MOST_HELD)


def whole_or_none(name: str, value: Any, least: int) -> int | None:
    """The same for an option that may be left out."""
    return None if value is None else whole(name, value, least)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    if not is_number(value) or not low <= value <= high:
        raise refusal(name, value, f"a finite number{span(low, high)}")
    return float(value)


def positive(name: str, value: Any, unit: str = "") -> float:
    """A number above 0, which may be infinite."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) > 0:
        raise refusal(name, value, f"a number {f'of {unit} ' if unit else ''}above 0")
    return float(value)


def timeout(value: Any) -> float | None:
    """Seconds, or None for no limit."""
    return None if value is None else positive("timeout", value, "seconds")


def one_of(name: str, value: Any, *options: T) -> T:
    """One of some words, or of True and False."""
    for option in options:
        if type(value) is type(option) and value == option:
            return option
    raise refusal(name, value, " or ".join(map(repr, options)))


def instance(name: str, value: Any, kind: type, example: str) -> Any:
    """An object of some class, and not the class itself or its name."""
    if not isinstance(value, kind):
        raise refusal(name, value, f"an instance, such as {example}")
    return value


def variables(env: Any) -> dict[str, str]:
    """Environment variables."""
    if not isinstance(env, Mapping):
        raise UsageError(f"env must give a dict of environment variables, not {env!r}.")
    for name, value in env.items():
        texts = isinstance(name, str) and isinstance(value, str)
        if not texts or not name or "=" in name or "\0" in name + value:
            raise UsageError(
                f"env has {name!r}: {value!r}. Give each variable a name and a value as text, "
                "such as {'OMP_NUM_THREADS': '2'}."
            )
    return dict(env)


def is_number(value: object) -> bool:
    """Whether this is a finite number, and no bool."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def span(low: float, high: float) -> str:
    """A range in words, to follow a noun."""
    if math.isfinite(high):
        return f" from {low:g} to {high:g}"
    return f" of at least {low:g}" if math.isfinite(low) else ""
