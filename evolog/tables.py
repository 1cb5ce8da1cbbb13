"""A run's trials as a table: a DataFrame, or a file."""

import csv
import json
import math
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evolog.api.history import History
from evolog.api.summary import printable
from evolog.errors import UsageError
from evolog.extras import require
from evolog.space.choice import read_label

if TYPE_CHECKING:
    import pandas as pd


Row = dict[str, Any]
"""A trial's cells by column. It has no entry where the trial has no value."""

COLUMNS = {
    "id": "int64",
    "status": "string",
    "value": "float64",
    "epoch": "int64",
    "origin": "string",
    "duration": "float64",
    "asked": "datetime64[us, UTC]",
    "ended": "datetime64[us, UTC]",
    "error": "string",
}
"""The columns of every table, with their types. Parameters and metrics follow."""

FORMULA_STARTS = ("=", "+", "-", "@")
_DTYPES = {float: "float64", int: "Int64", bool: "boolean", str: "string"}


def to_dataframe(history: History) -> "pd.DataFrame":
    """A row for each trial, with a column `params.NAME` or `metrics.NAME` for each of those.

    A choice that is an object appears as its label, so a replay gives the same table.
    """
    require("tables", "pandas")
    import pandas as pd

    names, rows = _table(history)
    columns = {}
    for name in names:
        dtype = COLUMNS.get(name) or _dtype([row[name] for row in rows if name in row])
        gap = pd.NA if dtype == "object" else None  # None may be one of the choices
        columns[name] = pd.Series([row.get(name, gap) for row in rows], dtype=dtype)
    return pd.DataFrame(columns)


def export(history: History, file: str | os.PathLike[str]) -> None:
    """Write the table as .csv, .jsonl or .parquet. Only the last needs the `tables` extra."""
    writers = {".csv": _write_csv, ".jsonl": _write_jsonl, ".parquet": _write_parquet}
    with writing(file, writers) as path:
        writers[path.suffix.lower()](history, path)


@contextmanager
def writing(file: str | os.PathLike[str], suffixes: Collection[str]) -> Iterator[Path]:
    """The path of an output in one of these formats. Trouble with the file is a UsageError."""
    path = Path(file).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"The name {str(path)!r} must end in {' or '.join(suffixes)}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path
    except OSError as error:
        raise UsageError(f"{path} can't be written: {error}. Choose another place.") from None


def _table(history: History) -> tuple[list[str], list[Row]]:
    ledger, plain, rows = history.ledger, cache(read_label), []
    for trial in history.trials:
        asked, told = ledger.asked[trial.id], ledger.result(trial.id, history.seq)
        own = {
            **{
                name: getattr(trial, name) for name in ("id", "value", "epoch", "duration", "error")
            },
            "status": trial.status.value,
            "origin": trial.origin.value,
            "asked": datetime.fromtimestamp(asked.time, UTC),
            "ended": told and datetime.fromtimestamp(told.time, UTC),
        }
        row = {name: own[name] for name in COLUMNS if own[name] is not None}
        for name, x in asked.point.items():
            row[f"params.{name}"] = plain(x) if isinstance(x, str) else x
        rows.append(row | {f"metrics.{name}": x for name, x in trial.metrics.items()})
    names = dict.fromkeys([*COLUMNS, *(f"params.{name}" for name in history.space or ())])
    for row in rows:
        names.update(row)
    return sorted(names, key=lambda name: name.startswith("metrics.")), rows


def _dtype(values: list[Any]) -> str:
    kinds = set(map(type, values))
    if len(kinds) != 1 or (kinds == {int} and max(map(abs, values)) >= 2**63):
        return "object"
    return _DTYPES.get(kinds.pop(), "object")


def _write_csv(history: History, path: Path) -> None:
    names, rows = _table(history)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, names))
        writer.writerows([_cell(row.get(name, "")) for name in names] for row in rows)


def _cell(value: Any) -> Any:
    """A number, or text that neither a spreadsheet nor a terminal will act on."""
    if isinstance(value, int | float):
        return value
    text = printable(str(value), keep="\n")
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def _write_jsonl(history: History, path: Path) -> None:
    names, rows = _table(history)
    with path.open("w", encoding="utf-8") as file:
        for row in rows:
            record = {n: strict(row.get(n)) for n in names if n in row or n in COLUMNS}
            file.write(json.dumps(record, default=str) + "\n")


def strict(value: Any) -> Any:
    """The value with text in place of what JSON lacks."""
    if isinstance(value, dict):
        return {str(name): strict(x) for name, x in value.items()}
    if isinstance(value, list | tuple):
        return [strict(x) for x in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _write_parquet(history: History, path: Path) -> None:
    require("tables", "pandas", "pyarrow")
    import pandas as pd

    frame = to_dataframe(history)
    for name in frame.columns[frame.dtypes == "object"]:  # a Parquet column holds one type
        frame[name] = pd.array([x if x is pd.NA else str(x) for x in frame[name]], dtype="string")
    frame.to_parquet(path, index=False)
