"""Checks on the settings that several evaluators share."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from evolog.errors import UsageError


def positive(name: str, value: Any, unit: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) > 0:
        raise UsageError(f"{name}={value!r} must be a number of {unit} above 0.")
    return float(value)


def timeout(value: Any) -> float | None:
    return None if value is None else positive("timeout", value, "seconds")


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{name}={value!r} must be a whole number from {least}.")
    return int(value)


def variables(env: Any) -> dict[str, str]:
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
