"""A run's trials as a file, from which `load` gets them back."""

import csv
import json
import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from evolog.api.history import History
from evolog.api.table import COLUMNS, GAP, TIMES, Columns, as_columns, to_dataframe
from evolog.engine.state.snapshot import strict
from evolog.errors import UsageError
from evolog.extras import require
from evolog.space import Choice, Vector
from evolog.space.space import COLUMN
from evolog.tables import points, spelling
from evolog.tables.table import SPELLED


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
        writer.writerow(map(_speller(history, "error", guards=True), columns))
        cells = (_cells(x, _speller(history, name, guards=True)) for name, x in columns.items())
        writer.writerows(zip(*cells, strict=True))


def _cells(column: list[Any], spell: Callable[[str], str]) -> Iterable[Any]:
    if {*map(type, column)} <= {int, float}:
        return column
    return ("" if x is GAP else spell(x) if type(x) is str else str(x) for x in column)


def _speller(history: History, column: str, guards: bool) -> Callable[[str], str]:
    """From a column's text to a cell that `load` won't take for anything else, such as a number."""
    name = column.removeprefix(COLUMN)
    choice = history.space.get(name) if history.space and name != column else None

    def is_read(text: str, cell: str) -> bool:
        if column in COLUMNS:
            return spelling.unquoted(cell) == text
        if isinstance(choice, Choice) and choice.holds(own := Choice([text]).labels[0]):
            return bool(cell.strip()) and points.label(choice, cell, ".") == own
        return bool(spelling.value(cell, ".") == text)

    return cache(lambda text: spelling.spelled(text, partial(is_read, text), guards))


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
    mixed = frame.columns[frame.dtypes == "object"]  # a Parquet column holds one type
    frame.attrs[SPELLED] = [name for name in mixed if name not in arrays]
    for name in frame.attrs[SPELLED]:
        column = [GAP if x is pd.NA else x for x in frame[name]]
        cells = _cells(column, _speller(history, name, guards=False))
        frame[name] = pd.array([str(cell) or pd.NA for cell in cells], dtype="string")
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
