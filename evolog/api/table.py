"""A run's trials as the columns of a table."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain, count, repeat
from typing import TYPE_CHECKING, Any

from evolog.engine.outcome import Status
from evolog.engine.state.events import Frozen, Reported, Retracted, Told
from evolog.engine.state.goals import Goals
from evolog.engine.state.snapshot import Snapshot
from evolog.extras import require
from evolog.space import Coordinate, Point, Space
from evolog.space.choice import read_label
from evolog.space.numeric import Numeric
from evolog.space.parameter import plain
from evolog.space.space import COLUMN

if TYPE_CHECKING:
    import pandas as pd


Columns = dict[str, list[Any]]

GAP: Any = type("Gap", (), {})()
"""A cell with no value. Not None, which may be one of the choices."""

COLUMNS = {
    "id": "int64",
    "status": "string",
    "value": "float64",
    "rank": "Int64",
    "epoch": "int64",
    "origin": "string",
    "duration": "float64",
    "asked": "datetime64[us, UTC]",
    "ended": "datetime64[us, UTC]",
    "error": "string",
}
"""The columns of every table, with their types. Parameters and metrics follow."""

TIMES = ("asked", "ended")
REPORTS, SET_ASIDE = "reports", "set_aside"
"""Columns that are there only if a trial needs them."""

_DONE = Status.done
_DTYPES = {float: "float64", int: "Int64", bool: "boolean", str: "string"}


def to_dataframe(history: Snapshot) -> "pd.DataFrame":
    """A row for each trial, with a column `params.NAME` or `metrics.NAME` for each of those.

    `rank` is 1 for the best, and empty for a trial that can't be it. A choice that is an object
    appears as its label, so a replay gives the same table. An array or a permutation is one
    cell, which holds a list. `folder`, `reports` and `set_aside` are there if any trial has one.
    """
    require("tables", "pandas")
    import pandas as pd

    series = {}
    for name, cells in as_columns(history).items():
        kinds = {*map(type, cells)}
        dtype = COLUMNS.get(name) or _dtype(kinds - {type(GAP)}, cells)
        if type(GAP) in kinds:
            gap = pd.NA if dtype == "object" else None
            cells = [gap if cell is GAP else cell for cell in cells]
        if name in TIMES:
            microseconds = (pd.Series(cells, dtype="float64") * 1e6).round().astype("Int64")
            cells = pd.to_datetime(microseconds, unit="us", utc=True)
        series[name] = pd.Series(cells, dtype=dtype)
    return pd.DataFrame(series)


def as_columns(history: Snapshot) -> Columns:
    """Each column's cells, by trial id. The `TIMES` are seconds since 1970."""
    state, upto, ids = history.run_state, history.seq, range(len(history.trials))
    columns: Columns = {name: [] for name in COLUMNS}
    points: list[Mapping[str, Any]] = []
    metrics: list[Mapping[str, Any]] = []
    ends = [state.told(id, upto) for id in ids]
    for stretch in state.stretches(upto):
        trials, manner, _ = stretch
        objective, own = history.objective_for(manner.epoch), ends[trials.start : trials.stop]
        columns["epoch"] += [manner.epoch] * len(trials)
        columns["origin"] += [manner.origin.value] * len(trials)
        own_points = state.points(stretch, objective)
        points += _values(own_points, state.space(objective), stretch.space, bool(manner.stray))
        numbers = [objective.goals.named(told.metrics) if told else {} for told in own]
        columns["value"] += map(_value, own, numbers, repeat(objective.goals))
        metrics += (
            x | y.extras if y and y.extras else x for x, y in zip(numbers, own, strict=True)
        )
    ranks = dict(zip(history.ranked(), count(1)))
    columns["id"], columns["asked"] = [*ids], state.ask_times(upto)
    columns["status"] = [*map(str, state.statuses(upto))]
    columns["rank"] = [*map(ranks.get, ids, repeat(GAP))]
    for name, field in (("duration", "duration"), ("ended", "time"), ("error", "error")):
        cells = map(getattr, ends, repeat(field), repeat(None))
        columns[name] = [GAP if cell is None else cell for cell in cells]
    for frozen in state.every(Frozen, upto):
        columns["duration"][frozen.trial] = state.duration(frozen.trial, upto) or GAP
    for retracted in state.every(Retracted, upto):
        columns["error"][retracted.trial] = retracted.reason or GAP
    columns |= _spread(COLUMN, points, history.space or ())
    if any(folders := [*map(history.folder, ids)]):
        columns["folder"] = [str(folder) if folder else GAP for folder in folders]
    return columns | _occasional(history, ids) | _spread("metrics.", metrics, ())


def _occasional(history: Snapshot, ids: range) -> Columns:
    state, columns = history.run_state, Columns()
    if state.count(Reported, history.seq):
        curves = (state.curve(id, history.seq) for id in ids)
        columns[REPORTS] = [{x.step: x.value for x in curve} or GAP for curve in curves]
    problems = map(history.objective_for, state.objectives(history.seq))
    if aside := {id for x in problems for trials in x.outdated.values() for id in trials}:
        columns[SET_ASIDE] = [id in aside for id in ids]
    return columns


def _values(
    points: list[Point], shown: Space, asked: Space, is_stray: bool
) -> list[Mapping[str, Any]]:
    """Points with plain data in place of labels and flat tuples."""
    if not is_stray and all(isinstance(x, Numeric) for x in (*shown.values(), *asked.values())):
        return list(points)
    logged = asked.to_data()
    read = cache(
        lambda name, label: read_label(label, label in logged.get(name, {}).get("nans", ()))
    )

    def value(name: str, x: Coordinate) -> Any:
        if isinstance(x, tuple):
            return plain(shown.params({name: x})[name])
        return read(name, x) if isinstance(x, str) else x

    return [{name: value(name, x) for name, x in point.items()} for point in points]


def _value(told: Told | None, metrics: Mapping[str, float], goals: Goals) -> Any:
    value = goals.metric(metrics, goals.first, None) if told and told.status is _DONE else None
    return GAP if value is None else float(value)


def _spread(prefix: str, records: list[Mapping[str, Any]], first: Iterable[str]) -> Columns:
    names = dict.fromkeys(chain(first, *{tuple(record): None for record in records}))
    return {prefix + name: [record.get(name, GAP) for record in records] for name in names}


def _dtype(kinds: set[type], cells: list[Any]) -> str:
    if len(kinds) != 1 or (kinds == {int} and any(x is not GAP and abs(x) >= 2**63 for x in cells)):
        return "object"
    return _DTYPES.get(kinds.pop(), "object")
