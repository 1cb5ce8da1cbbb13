"""Points in the forms that users hold them in: dicts, trials, and the rows of tables."""

from collections.abc import Iterable, Mapping
from typing import Any

from evolog.checks import refusal
from evolog.errors import UsageError


class Incomplete(UsageError):
    """A point lacks a value."""


def as_params(given: Any) -> Mapping[str, Any]:
    """The values in one point."""
    if _is_frame(given) and len(given) == 1:
        (given,) = given.to_dict("records")
    elif hasattr(given, "_asdict"):
        given = given._asdict()
    elif hasattr(type(given), "params"):
        given = given.params
    elif hasattr(given, "to_dict") and not _is_frame(given):
        given = given.to_dict()
    if not isinstance(given, Mapping):
        raise UsageError(
            f"A point is a dict of parameter values, a Trial or a table's row, not {given!r}."
        )
    return given


def as_many(name: str, given: Any) -> list[Mapping[str, Any]]:
    """The values in each of several points, or in a single one."""
    if _is_frame(given):
        given = given.to_dict("records")
    elif isinstance(given, Mapping) or hasattr(given, "to_dict") or hasattr(given, "_asdict"):
        given = [] if isinstance(given, Mapping) and not given else [given]
    elif not isinstance(given, Iterable):
        raise refusal(name, given, "a list of points, such as [{'x': 0.5}]")
    return [as_params(point) for point in given]


def _is_frame(given: Any) -> bool:
    return hasattr(given, "columns") and hasattr(given, "to_dict")
