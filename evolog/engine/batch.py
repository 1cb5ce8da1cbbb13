"""What an objective returns for a batch, taken apart into a result for each row."""

import math
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from evolog.engine.outcome import Outcome, Status, as_number, storable
from evolog.errors import ObjectiveError, UsageError

_REAL = "fiub"
"""The kinds of numpy type that hold real numbers."""


def outcome_of(returned: Any, rows: int, duration: float) -> Outcome:
    """The outcome of a batch. One of the wrong shape has an error, and none in `each`."""
    try:
        return Outcome(Status.done, duration=duration, each=_each(returned, rows))
    except UsageError as error:
        return Outcome(Status.failed, error=storable(str(error)), duration=duration, each=[])


def of_row(row: Any, duration: float | None) -> Outcome:
    """The outcome of one of a batch's rows."""
    outcome = row if isinstance(row, Outcome) else Outcome(Status.done, row)
    return replace(outcome, duration=duration)


def single(outcome: Outcome) -> Outcome:
    """The outcome of a job of one trial, batch or not. Raises if a batch had the wrong shape."""
    if outcome.each == []:
        raise ObjectiveError(f"{outcome.error} Fix the objective, and run again to resume.")
    return of_row(outcome.each[0], outcome.duration) if outcome.each else outcome


def _each(returned: Any, rows: int) -> list[Any]:
    if isinstance(returned, list) and len(returned) == rows and isinstance(returned[0], Mapping):
        return [*map(Outcome.of, returned)]
    if not (isinstance(returned, Mapping) or hasattr(returned, "columns")):
        return _numbers(_column("The result", returned, rows), rows)
    columns = {storable(str(n)): _column(repr(n), x, rows) for n, x in returned.items()}
    if not columns:
        raise _misshapen("The result", "is empty", rows)
    each = [dict(zip(columns, row)) for row in zip(*(x.tolist() for x in columns.values()))]  # noqa: B905
    are_numbers = all(x.ndim == 1 and x.dtype.kind in _REAL for x in columns.values())
    return each if are_numbers else [*map(Outcome.of, each)]


def _numbers(column: Any, rows: int) -> list[float]:
    if column.ndim > 1:
        raise _misshapen("The result", f"has the shape {column.shape}", rows)
    if column.dtype == object:
        return [math.nan if x is None else x for x in map(as_number, column)]
    if column.dtype.kind not in _REAL:
        raise _misshapen("The result", f"holds {column.dtype} in place of real numbers", rows)
    return list(column.astype(float).tolist())


def _column(name: str, values: Any, rows: int) -> Any:
    try:
        column = _array(values)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise _misshapen(name, f"is {reprlib.repr(values)}", rows) from None
    if values is None or (len(column) if column.ndim else 1) != rows:
        shape = f"has the shape {column.shape}" if column.ndim else f"is {reprlib.repr(values)}"
        raise _misshapen(name, shape, rows)
    return column.reshape(rows) if column.size == rows else column


def _array(values: Any) -> Any:
    import numpy as np  # which would slow the start of every worker

    if hasattr(values, "filled"):  # it is masked
        values = values.astype(float).filled(np.nan)
    elif hasattr(values, "detach"):  # numpy can't read a tensor with a gradient, or on a GPU
        values = values.tolist()
    if isinstance(values, list | tuple):
        with suppress(TypeError, ValueError, RuntimeError):
            if (column := np.asarray(values)).dtype.kind in _REAL:
                return _array(column)
        return np.fromiter(values, object, len(values))  # or numbers among text would become text
    column = np.asarray(values)
    return column.astype(float, copy=False) if column.dtype.kind == "f" else column


def _misshapen(name: str, what: str, rows: int) -> UsageError:
    return UsageError(
        f"{name} {what}, for a batch of {rows:,}. Return an array with a number for each row, or "
        "a dict of such arrays. The rows are along the first axis, so sum with axis=1."
    )
