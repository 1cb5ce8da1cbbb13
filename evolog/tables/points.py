"""A table's cells as points, inside a space or not."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from evolog.api.table import GAP
from evolog.checks import is_number
from evolog.errors import UsageError
from evolog.space import (
    Choice,
    Coordinate,
    Float,
    Int,
    Parameter,
    Permutation,
    Point,
    Space,
    Vector,
)
from evolog.space.numeric import ROUNDING, Numeric
from evolog.space.parameter import plain, shown
from evolog.space.vector import is_many, nested
from evolog.tables import spelling
from evolog.tables.layout import PLAIN, Layout
from evolog.tables.table import Table

NOTHING = {"", "-", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "none", "null", "<na>"}
"""What people and programs put in a cell of numbers that has none."""


def points(table: Table, layout: Layout, space: Space, as_they_are: Sequence[bool]) -> list[Point]:
    """Each row's point, with defaults for what it lacks, and without what is inactive.

    The rows that are to be taken `as_they_are` lose nothing, and an empty cell is never a choice.
    """
    columns = _coordinates(table, layout, space)
    rows = zip(*columns.values(), strict=True) if columns else [()] * len(table)
    found = [{n: x for n, x in zip(columns, row) if x is not GAP} for row in rows]  # noqa: B905
    defaults = {name: p.default for name, p in space.items() if p.default is not None}
    blanks = defaults if table.has_none else defaults | _blanks(space, [*columns])
    if blanks or any(parameter.when for parameter in space.values()):
        found = [
            space.completed(point, defaults) if is_exact else _settled(point, space, blanks)
            for point, is_exact in zip(found, as_they_are, strict=True)
        ]
    for name in (name for name in space if name not in columns and name not in defaults):
        if any(name in space.completed(point, {name: 0}) for point in found):
            raise table.refusal(
                f"it has no column for the parameter {name!r}. Its columns are "
                f"{shown([*table.columns])}. Name one so, or give {name!r} a default: the value "
                "that these trials had."
            )
    return found


def label(choice: Choice, cell: str, mark: str | None) -> Coordinate | None:
    """The choice that a cell spells, if any."""
    if choice.holds(cell):
        return cell
    found = choice.coordinate(spelling.unquoted(cell))
    return _alike(choice, spelling.value(cell, mark), cell) if found is None else found


def not_a_number(cell: Any, mark: str | None) -> UsageError:
    """The error for a cell that should be one."""
    example = f"1234{mark or '.'}5"
    return UsageError(
        f"{shown(cell)} is not a number such as {example}. Correct or empty the cell, or delete "
        "the row if it is no trial."
    )


def _coordinates(table: Table, layout: Layout, space: Space) -> dict[str, list[Any]]:
    """For each parameter that has a column, or one for each element, its coordinates or GAPs."""
    columns, found = dict(layout.params), {}
    for name, parameter in space.items():
        parts = [name + x for x in parameter.subscripts()] if isinstance(parameter, Vector) else []
        if name in columns:
            found[name] = _column(parameter, table, columns.pop(name), layout.prefix == PLAIN)
        elif parts and all(part in columns for part in parts):
            rows = zip(*(table.values(columns.pop(part)) for part in parts), strict=True)
            found[name] = [GAP if GAP in row else _given(parameter, [*row]) for row in rows]
    for name, column in columns.items():
        found[name] = [x if x is GAP else _stray(None, x) for x in table.values(column)]
    return found


def _column(parameter: Parameter, table: Table, column: str, is_strict: bool) -> list[Any]:
    if isinstance(parameter, Choice):
        return table.each(column, partial(_choice, parameter, table.mark, column in table.spelled))
    read = partial(_numbers, parameter, table.mark, is_strict)
    if isinstance(parameter, Float) and not parameter.step and (floats := table.floats(column)):
        low, high = parameter.low, parameter.high
        with suppress(UsageError):  # for `each` to say where
            return [x if x is GAP or low <= x <= high else read(x) for x in floats]
    return table.each(column, read)


def _choice(choice: Choice, mark: str | None, is_spelled: bool, cell: Any) -> Any:
    if cell is GAP or (is_spelled and not cell.strip()):
        return GAP
    found = None if is_spelled else choice.coordinate(cell)
    if found is None:
        found = label(choice, cell, mark) if type(cell) is str else _alike(choice, cell, str(cell))
    if found is None:
        return _stray(choice, spelling.value(cell, mark) if is_spelled else cell)
    return found


def _alike(choice: Choice, value: Any, text: str) -> Coordinate | None:
    """The choice that is this value, or the only one that a table could have made it of."""
    if (found := choice.coordinate(value)) is not None:
        return found

    def is_alike(own: Any, caption: str) -> bool:
        spelled: Any = spelling.number(own, ".") if type(own) is str else own
        if is_number(spelled) and is_number(value):
            return math.isclose(spelled, value, rel_tol=ROUNDING * (type(spelled) is float))
        names = {spelling.folded(name) for name in (caption, str(own))}
        return not is_number(spelled) and spelling.folded(text) in names

    triples = zip(choice.labels, choice.values, choice.captions, strict=True)
    alike = [label for label, own, caption in triples if is_alike(own, caption)]
    return alike[0] if len(alike) == 1 else None


def _numbers(parameter: Parameter, mark: str | None, is_strict: bool, cell: Any) -> Any:
    """Only a program's table can hold what was a value before the parameter changed its kind."""
    value = spelling.value(cell, mark) if type(cell) is str else plain(cell)
    if value is GAP or (not is_many(value) and str(value).lower() in NOTHING):
        return GAP
    if isinstance(parameter, Numeric) and type(value) is bool:  # a spreadsheet's 0 and 1
        value = int(value)
    if is_strict and isinstance(parameter, Numeric) and not is_number(value):
        raise not_a_number(cell, mark)
    if is_strict and isinstance(parameter, Vector) and not is_many(value):
        raise UsageError(f"{shown(cell)} is not a list. Write one in brackets, such as [2, 0, 1].")
    return _given(parameter, value)


def _given(parameter: Parameter, value: Any) -> Coordinate:
    found = parameter.coordinate(value)
    return _stray(parameter, value) if found is None else found


def _stray(parameter: Parameter | None, value: Any) -> Coordinate:
    """The coordinate that a value would have if the parameter had that value."""
    value = plain(value)
    if isinstance(parameter, Vector) and is_many(value) and len(value):
        items = value if isinstance(parameter, Permutation) else nested(value).flat
        return tuple(_stray(None, item) for item in map(plain, items))  # type: ignore[misc]
    if is_number(value) and not isinstance(parameter, Choice):
        if isinstance(parameter, Int) and value == int(value):
            return int(value)
        return value if type(value) is int and not isinstance(parameter, Float) else float(value)
    return Choice([value]).labels[0]


def _blanks(space: Space, named: list[str]) -> Point:
    """The choices that a table shows as empty cells."""
    choices = {name: p for name, p in space.items() if isinstance(p, Choice) and name in named}
    found = ((n, p.coordinate(blank)) for n, p in choices.items() for blank in (math.nan, ""))
    return {name: label for name, label in found if label is not None}


def _settled(point: Point, space: Space, blanks: Point) -> Point:
    """A point outside the space keeps all that it has, for a later space to judge."""
    active = space.completed({}, blanks | point)
    if point.keys() <= active.keys() or (point.keys() <= space.keys() and space.holds(active)):
        return active
    return active | point
