"""A run's trials as rows and columns."""

from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from evolog.engine.state.snapshot import Snapshot
from evolog.extras import require
from evolog.space.choice import read_label
from evolog.space.parameter import plain
from evolog.space.space import COLUMN

if TYPE_CHECKING:
    import pandas as pd


Row = dict[str, Any]
"""A trial's cells by column. It has no entry where the trial has no value."""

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

_DTYPES = {float: "float64", int: "Int64", bool: "boolean", str: "string"}


def to_dataframe(history: Snapshot) -> "pd.DataFrame":
    """A row for each trial, with a column `params.NAME` or `metrics.NAME` for each of those.

    `rank` is 1 for the best, and empty for a trial that can't be it. A choice that is an object
    appears as its label, so a replay gives the same table. An array or a permutation is one
    cell, which holds a list. `folder` is there if any trial has one.
    """
    require("tables", "pandas")
    import pandas as pd

    names, rows = as_rows(history)
    columns = {}
    for name in names:
        dtype = COLUMNS.get(name) or _dtype([row[name] for row in rows if name in row])
        gap = pd.NA if dtype == "object" else None  # None may be one of the choices
        columns[name] = pd.Series([row.get(name, gap) for row in rows], dtype=dtype)
    return pd.DataFrame(columns)


def as_rows(history: Snapshot) -> tuple[list[str], list[Row]]:
    """The names of the columns, and a row for each trial."""
    state, read, rows = history.run_state, cache(read_label), []
    ranks = {trial: rank for rank, trial in enumerate(history.ranked(), 1)}
    for trial in history.trials:
        asked, told = state.asked(trial.id), state.told(trial.id, history.seq)
        own = {
            **{
                name: getattr(trial, name) for name in ("id", "value", "epoch", "duration", "error")
            },
            "rank": ranks.get(trial.id),
            "status": trial.status.value,
            "origin": trial.origin.value,
            "asked": datetime.fromtimestamp(asked.time, UTC),
            "ended": told and datetime.fromtimestamp(told.time, UTC),
        }
        row = {name: own[name] for name in COLUMNS if own[name] is not None}
        row |= {"folder": str(trial.folder)} if trial.folder else {}
        logged = state.objective_of(trial.id).space
        for name, x in history.point(trial.id).items():
            is_nan = x in logged.get(name, {}).get("nans", ())
            if isinstance(x, tuple):
                row[COLUMN + name] = plain(trial.params[name])
            else:
                row[COLUMN + name] = read(x, is_nan) if isinstance(x, str) else x
        rows.append(row | {f"metrics.{name}": x for name, x in trial.metrics.items()})
    names = dict.fromkeys([*COLUMNS, *(COLUMN + name for name in history.space or ())])
    for row in rows:
        names.update(row)
    return sorted(names, key=lambda name: name.startswith("metrics.")), rows


def _dtype(values: list[Any]) -> str:
    kinds = set(map(type, values))
    if len(kinds) != 1 or (kinds == {int} and max(map(abs, values)) >= 2**63):
        return "object"
    return _DTYPES.get(kinds.pop(), "object")
