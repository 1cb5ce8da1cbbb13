"""A table's rows as trials that have ended."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any

from msgspec.structs import replace

from evolog.api.table import GAP, REPORTS, SET_ASIDE
from evolog.checks import is_number
from evolog.engine.decide.commands import Import, Past
from evolog.engine.outcome import Outcome, Status, as_number, storable
from evolog.engine.state.events import Origin
from evolog.engine.state.goals import VALUE, Goals, metrics_of
from evolog.errors import UsageError
from evolog.space import Point, Space
from evolog.space.parameter import shown
from evolog.space.vector import is_many
from evolog.tables import spelling
from evolog.tables.layout import OPTUNAS, Layout, find
from evolog.tables.points import NOTHING, not_a_number, points
from evolog.tables.table import Table

_DONE = Status.done
_SYNONYMS = {
    Status.done: ("", "complete", "completed", "finished", "ok", "success", "succeeded"),
    Status.failed: ("fail", "failure", "error", "crashed"),
    Status.timed_out: ("timeout",),
    Status.abandoned: ("cancelled", "canceled", "killed"),
    Status.running: ("waiting", "pending", "queued", "scheduled", "planned"),
}
_STATUSES = {spelling.folded(x): s for s in Status for x in (s.value, *_SYNONYMS.get(s, ()))}
_SPAN = re.compile(r"(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
"""A time span as pandas and Python print it."""


def trials(
    table: Table, layout: Layout, space: Space, goals: Goals, columns: dict[str, str]
) -> Import:
    """The command that records a table's finished rows. `columns` has each goal's."""
    fields = _Fields(table, layout)
    statuses, epochs, ranked = fields.statuses(), fields.epochs(), fields.ranked()
    exact = [layout.is_export and not is_ranked for is_ranked in ranked]
    present = epochs[ranked.index(True) if True in ranked else -1] if epochs else 0
    found = points(table, layout, space, exact)
    results, extras = _results(table, layout, goals, columns)
    ends = fields.errors(), fields.durations(), fields.curves(), epochs
    rows = map(Past, found, statuses, results, extras, *ends, repeat(None), fields.set_aside())
    kept = []
    for place, (row, word) in enumerate(zip(rows, fields.words, strict=True)):
        if not (word or (row.point and row.result is not None)):
            _check_is_a_trial(table, place, row, space)
        if row.status is not Status.running:
            kept.append(_ended(row, goals, layout.is_export))
    return Import(kept, present)


def _check_is_a_trial(table: Table, place: int, row: Past, space: Space) -> None:
    def is_whole(point: Point) -> bool:
        return point.keys() >= space.completed(point, dict.fromkeys(space, 0)).keys()

    if not row.point or (row.result is None and not is_whole(row.point)):
        lack = "neither a result nor every parameter" if row.point else "no parameter"
        raise table.refusal(f"it has {lack}. Delete it if it is no trial.", place)


def _ended(row: Past, goals: Goals, is_export: bool) -> Past:
    """A row with a status that the log can hold, and that fits its result."""
    if row.status is Status.retracted:
        status = _DONE if goals.score_of(row) else Status.failed
        return replace(row, status=status, error=None, retraction=row.error or "")
    if row.status is Status.paused:  # its curve still tells, but its checkpoint is elsewhere
        return replace(row, status=Status.pruned)
    if row.status is not _DONE or is_export:
        return row
    metrics = goals.read(row)
    # Not `goals.missing`, for which a lone number in another column would do.
    if lacking := [x for x in (*goals.directions, *goals.constraints) if x not in metrics]:
        return replace(row, status=Status.failed, error=f"It has no number for {lacking[0]!r}.")
    if goals.score(metrics) is None:
        return replace(row, status=Status.failed, error=goals.flaw(metrics))
    return row


def _results(
    table: Table, layout: Layout, goals: Goals, columns: dict[str, str]
) -> tuple[list[Any], list[Any]]:
    """Each row's numbers, and its other entries."""
    sources = _metric_columns(table, layout, goals, columns)
    scored = {*columns.values(), *(sources[name] for name in goals.constraints)}
    read = {
        column: _scores(table, column) if column in scored and not layout.is_export else None
        for column in sources.values()
    }
    numbers: list[dict[str, Any]] = [{} for _ in table.places]
    extras: list[dict[str, Any]] = [{} for _ in table.places]
    for name, column in sources.items():
        name, cells = storable(name), read[column] or _entries(table, column, layout.is_export)
        for own, others, cell in zip(numbers, extras, cells, strict=True):
            if cell is not GAP:
                (own if isinstance(cell, int | float) else others)[name] = cell
    if layout.is_export:
        _fill_goals(table, numbers, goals, columns)
    bare = (x[VALUE] if len(x) == 1 and type(x.get(VALUE)) is float else x or None for x in numbers)
    return [*bare], [x or None for x in extras]


def _metric_columns(
    table: Table, layout: Layout, goals: Goals, columns: dict[str, str]
) -> dict[str, str]:
    """The column of each metric. One that a goal has under another name keeps its own as well."""
    sources = dict(layout.metrics)
    for name in (name for name in goals.constraints if name not in columns):
        if (metric := find(name, sources)) is None:
            raise table.refusal(
                f"it has no column for the constraint on {name!r}, so no row is known to keep it. "
                f"Its columns are {shown([*table.columns])}."
            )
        sources[name] = sources.pop(metric)
    if layout.is_export:
        return sources
    if {*sources.values()} <= {*columns.values()}:
        return columns
    # Among several numbers a later goal finds its own only by name, and `minimize` names none.
    if layout.prefix == OPTUNAS and len(columns) == 1:
        (sources[VALUE],) = columns.values()
    return columns | {name: column for name, column in sources.items() if not find(name, columns)}


def _fill_goals(
    table: Table, numbers: list[dict[str, Any]], goals: Goals, columns: dict[str, str]
) -> None:
    """An export's results stay as they were, unless the run has another name for a goal."""
    for name, column in columns.items():
        for own, cell in zip(numbers, _scores(table, column), strict=True):
            if is_number(cell) and goals.metric(own, name, None) != cell:
                if own == {VALUE: cell}:
                    own.clear()
                own[name] = cell


def _scores(table: Table, column: str) -> list[Any]:
    """A column that decides the ranks, where text is a mistake. A constraint may be a list."""

    def score(cell: Any) -> Any:
        value = spelling.value(cell, table.mark) if type(cell) is str else cell
        if (number := as_number(value)) is not None and not isinstance(value, list):
            return number
        if is_many(value):
            return _entry(value)
        text = "" if value is GAP else str(value).lower()
        if text in NOTHING or text.startswith("#") or _STATUSES.get(text, _DONE) is not _DONE:
            return GAP  # as in #DIV/0!, or "failed"
        raise not_a_number(cell, table.mark)

    return table.floats(column) or table.each(column, score)


def _entries(table: Table, column: str, keeps_none: bool) -> Sequence[Any]:
    cells = table.values(column)
    if {*map(type, cells)} <= {float, bool, type(GAP)}:
        return cells
    try:
        return [GAP if x is GAP or (x is None and not keeps_none) else _entry(x) for x in cells]
    except UsageError as error:
        raise table.refusal(str(error), column=column) from None


def _entry(cell: Any) -> Any:
    """A cell as the plain data that a result would hold."""
    if type(cell) is float or (type(cell) is int and abs(cell) < 2**63):
        return cell
    outcome = Outcome.of({VALUE: cell})
    if outcome.status is not _DONE:
        raise UsageError(outcome.error)
    return (outcome.extras or metrics_of(outcome.result))[VALUE]


class _Fields:
    """The columns that say how the trials went, with the usual value where a table has none."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self._table, self._layout, self._columns = table, layout, layout.fields
        column = layout.fields.get("status")
        self.words = [""] * len(table) if column is None else table.texts(column)
        """What each row calls its status."""

    def statuses(self) -> list[Status]:
        words = self.words
        found = {word: _STATUSES.get(spelling.folded(word)) for word in dict.fromkeys(words)}
        for word in (word for word, status in found.items() if status is None):
            raise self._table.refusal(
                f"{shown(word)} is no status. Write done, failed, pruned or running, or rename the "
                "column if it means something else.",
                *(words.index(word), self._columns["status"]),
            )
        return [found[word] or _DONE for word in words]

    def epochs(self) -> list[int]:
        """Elsewhere than in an export, that word is likely to count passes over data."""
        if not self._layout.is_export:
            return [0] * len(self._table)
        return [int(x) if is_number(x) else 0 for x in self._values("epoch")]

    def ranked(self) -> list[bool]:
        return [x is not GAP and x is not None for x in self._values("rank")]

    def set_aside(self) -> list[bool]:
        """A watch may have met the next objective, so it ranks nowhere."""
        pairs = zip(self._values(SET_ASIDE), self._values("origin"), strict=True)
        return [x is True or origin == Origin.watch for x, origin in pairs]

    def errors(self) -> Iterator[str | None]:
        if "error" not in self._columns:
            return repeat(None)
        texts = self._table.texts(self._columns["error"])
        return (storable(text) if text else None for text in texts)

    def durations(self) -> Iterator[float | None]:
        return map(_seconds, self._values("duration"))

    def curves(self) -> Iterator[list[tuple[int, float]] | None]:
        table, steps = self._table, sorted(self._layout.steps)
        if steps:
            rows = zip(*(table.values(self._layout.steps[step]) for step in steps), strict=True)
            return (_curve(dict(zip(steps, row, strict=True))) for row in rows)
        if REPORTS not in self._columns:
            return repeat(None)
        return iter(table.each(self._columns[REPORTS], partial(_curve, mark=table.mark)))

    def _values(self, name: str) -> Sequence[Any]:
        column = self._columns.get(name)
        return [GAP] * len(self._table) if column is None else self._table.values(column)


def _seconds(cell: Any) -> float | None:
    if type(cell) is str and (span := _SPAN.fullmatch(cell)):
        days, hours, minutes, seconds = (float(part or 0) for part in span.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    cell = cell.total_seconds() if hasattr(cell, "total_seconds") else cell
    return float(cell) if type(cell) in (int, float) and 0 <= cell < math.inf else None


def _curve(cell: Any, mark: str | None = None) -> list[tuple[int, float]] | None:
    reports = spelling.value(cell, mark) if type(cell) is str else cell
    if reports is GAP or reports is None:
        return None
    try:
        return [(int(step), float(x)) for step, x in reports.items() if x is not GAP]
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise UsageError(f"{shown(cell)} is not a value for each step, as in {{1: 0.9}}.") from None
