"""A run's trials as a table: a DataFrame, or a file."""

import csv
import json
import math
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from evolog.api.history import History
from evolog.api.summary import printable
from evolog.api.table import COLUMNS, GAP, TIMES, Columns, as_columns, to_dataframe
from evolog.engine.state.snapshot import strict
from evolog.errors import UsageError
from evolog.extras import require
from evolog.space import Vector
from evolog.space.space import COLUMN

__all__ = ["export", "to_dataframe"]

FORMULA_STARTS = ("=", "+", "-", "@")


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


def _columns(history: History) -> Columns:
    columns, spelled = as_columns(history), cache(lambda x: str(datetime.fromtimestamp(x, UTC)))
    return columns | {n: [x if x is GAP else spelled(x) for x in columns[n]] for n in TIMES}


def _write_csv(history: History, path: Path) -> None:
    columns = _columns(history)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows(zip(*map(_cells, columns.values()), strict=True))


def _cells(column: list[Any]) -> Iterable[Any]:
    kinds = {*map(type, column)}
    if kinds <= {int, float}:
        return column
    return map(cache(_cell) if kinds <= {str, type(GAP)} else _cell, column)


def _cell(value: Any) -> Any:
    """A number, or text that neither a spreadsheet nor a terminal will act on."""
    if isinstance(value, int | float):
        return value
    text = "" if value is GAP else printable(str(value), keep="\n")
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def _write_jsonl(history: History, path: Path) -> None:
    columns = _columns(history)
    for name, column in columns.items():
        blank = None if name in COLUMNS else GAP
        if {*map(type, column)} != {float} or not math.isfinite(sum(column)):
            columns[name] = [blank if x is GAP else strict(x) for x in column]
    with path.open("w", encoding="utf-8") as file:
        for row in zip(*columns.values(), strict=True):
            record = {name: x for name, x in zip(columns, row, strict=True) if x is not GAP}
            file.write(json.dumps(record) + "\n")


def _write_parquet(history: History, path: Path) -> None:
    require("tables", "pandas", "pyarrow")
    import pandas as pd

    frame = to_dataframe(history)
    arrays = [name for name in frame if _holds_arrays(history, name, frame[name].dropna())]
    for name in arrays:
        frame[name] = [None if x is pd.NA else x for x in frame[name]]
    for name in frame.columns[frame.dtypes == "object"]:  # a Parquet column holds one type
        if name not in arrays:
            frame[name] = pd.array(
                [x if x is pd.NA else str(x) for x in frame[name]], dtype="string"
            )
    frame.to_parquet(path, index=False)


def _holds_arrays(history: History, column: str, cells: Any) -> bool:
    """Whether a column is that of an array, with cells that are all of one type for Parquet."""
    import pyarrow as pa

    if not (history.space and isinstance(history.space.get(column.removeprefix(COLUMN)), Vector)):
        return False
    try:
        return bool(pa.types.is_list(pa.array(list(cells)).type))
    except (pa.ArrowException, OverflowError):
        return False
