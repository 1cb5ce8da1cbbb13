"""Files and data frames as tables. Libraries do the parsing."""

import csv
import io
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evolog.api.table import GAP
from evolog.errors import UsageError
from evolog.extras import require
from evolog.space.choice import is_missing
from evolog.tables import spelling
from evolog.tables.table import SPELLED, Table

DELIMITERS = ",;\t|"
HEADER_ROWS = 50
"""The header is looked for among this many, as a title or notes may stand above it."""
NESTED = ("params", "metrics")
"""The keys of a JSON record that hold columns, as in `Trial.to_dict`."""

_CSV, _JSONL = (".csv", ".tsv", ".txt"), (".jsonl", ".ndjson")
_NOT_FINITE = {word: float(word) for word in ("inf", "-inf", "nan")}


def from_file(
    path: Path, is_parameter: Callable[[str], bool], encoding: str | None, mark: str | None
) -> Table:
    """The table in a file. `is_parameter` tells the header by its cells."""
    suffix = path.suffix.lower()
    try:
        if suffix in _CSV:
            return _from_csv(str(path), _text(path, encoding), is_parameter, mark)
        if suffix in _JSONL:
            return _from_jsonl(str(path), _text(path, encoding), mark)
        if suffix == ".parquet":
            return _from_parquet(path, mark)
    except OSError as error:
        raise UsageError(f"{path} can't be read: {error.strerror or error}.") from None
    raise UsageError(
        f"{path} must end in .csv, .tsv, .jsonl or .parquet. Save a workbook as CSV, and name the "
        "study in an Optuna storage with --study (in Python, study=)."
    )


def from_frame(frame: Any, mark: str | None, name: str = "The data frame") -> Table:
    """The table in a data frame. An index counts as columns if it has names."""
    levels = frame.index.names if hasattr(frame, "index") else ()
    if any(level and level not in frame for level in levels):
        frame = frame.reset_index()
    parts = (label if isinstance(label, tuple) else [label] for label in frame.columns)
    names = ["_".join(filter(None, map(str, part))) for part in parts]
    _check_names(name, names)
    columns: dict[str, Sequence[Any]] = {
        own: [GAP if _is_empty(x) else x for x in frame[label].to_list()]
        for own, label in zip(names, frame.columns, strict=True)
    }
    spelled = columns.keys() & getattr(frame, "attrs", {}).get(SPELLED, ())
    for column in spelled:
        columns[column] = ["" if x is GAP else str(x) for x in columns[column]]
    return _marked(Table(name, columns, range(len(frame)), spelled=spelled), mark)


def _is_empty(cell: Any) -> bool:
    return is_missing(cell) or type(cell).__name__ == "NaTType"


def _text(path: Path, encoding: str | None) -> str:
    data = path.read_bytes()
    try:
        return data.decode(encoding := encoding or json.detect_encoding(data))
    except LookupError:
        raise UsageError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise UsageError(
            f'{path}, line {line}: it is not {encoding} text. Save it as "CSV UTF-8", or name its '
            "encoding: --encoding cp1252 (in Python, encoding=) is Excel's in Western Europe and "
            "the Americas."
        ) from None


def _from_csv(name: str, text: str, is_parameter: Callable[[str], bool], mark: str | None) -> Table:
    with _long_fields():
        delimiter, top = _header(text, is_parameter)
        reader = _reader(text, delimiter, strict=True)
        rows, lines, line = list[list[str]](), list[int](), 1
        try:
            for place, row in enumerate(reader):
                if place >= top and "".join(row).strip() and not (rows and row == rows[0]):
                    rows.append(row)
                    lines.append(line)
                line = reader.line_num + 1
        except csv.Error as error:
            raise UsageError(
                f"{name}, line {line}: {error}. Close the quotes, and double a quote inside them."
            ) from None
    if not rows:
        raise UsageError(f"{name} is empty. It needs a header, and a row for each trial.")
    names = [*map(spelling.unquoted, rows[0])]
    _check_names(name, names)
    _even_out(name, rows, lines, delimiter)
    columns: dict[str, Sequence[Any]] = {
        own: cells[1:] for own, cells in zip(names, zip(*rows, strict=True), strict=True) if own
    }
    table = Table(name, columns, lines[1:], "line", columns.keys())
    return _marked(table, mark, "." if delimiter == "," else None)


def _reader(text: str, delimiter: str, strict: bool = False) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


@contextmanager
def _long_fields() -> Iterator[None]:
    """A wide array or a large extra is longer than the csv module expects."""
    usual = csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    try:
        yield
    finally:
        csv.field_size_limit(usual)


def _header(text: str, is_parameter: Callable[[str], bool]) -> tuple[str, int]:
    """The delimiter and the first row with which the most parameters are named."""
    head = "".join(islice(io.StringIO(text, newline=""), HEADER_ROWS))
    merits = {
        (delimiter, place): (
            sum(is_parameter(spelling.unquoted(cell)) for cell in row),
            sum(bool(cell.strip()) for cell in row) > 1,
            -place,
        )
        for delimiter in DELIMITERS
        for place, row in enumerate(_reader(head, delimiter))
    }
    return max(merits, key=merits.__getitem__, default=(",", 0))


def _even_out(name: str, rows: list[list[str]], lines: list[int], delimiter: str) -> None:
    """Give each row the header's width. Only empty cells may be left off, or go beyond it."""
    width = len(rows[0])
    named = max(place for place, cell in enumerate(rows[0], 1) if cell.strip())
    for row, line in zip(rows, lines, strict=True):
        if len(row) > named and "".join(row[named:]).strip():
            raise UsageError(
                f"{name}, line {line}: it has more cells than the header has names. Name each "
                f"column, and put quotes around a cell that holds a {delimiter!r}."
            )
        if len(row) != width:
            row[:] = (row + [""] * width)[:width]


def _check_names(name: str, names: Iterable[str]) -> None:
    for column, count in Counter(filter(None, names)).items():
        if count > 1:
            raise UsageError(f"{name} has {count} columns named {column!r}. Rename all but one.")


def _from_jsonl(name: str, text: str, mark: str | None) -> Table:
    records, lines = [], []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            records.append(_record(line, f"{name}, line {number}"))
            lines.append(number)
    names = dict.fromkeys(chain.from_iterable({tuple(record): None for record in records}))
    columns: dict[str, Sequence[Any]] = {n: [x.get(n, GAP) for x in records] for n in names}
    for column in columns:
        if column.startswith("metrics.") and {*map(type, columns[column])} != {float}:
            columns[column] = [*map(_with_infinities, columns[column])]
    return _marked(Table(name, columns, lines, "line", has_none=True), mark)


def _record(line: str, where: str) -> dict[str, Any]:
    cause = "it is no object"
    try:
        if isinstance(record := json.loads(line), dict):
            for key in NESTED:
                if isinstance(record.get(key), dict):
                    record |= {f"{key}.{name}": x for name, x in record.pop(key).items()}
            return record
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", str(error))
    raise UsageError(f'{where}: {cause}. Each line must be JSON such as {{"x": 0.5, "value": 1}}.')


def _with_infinities(data: Any) -> Any:
    """`export` writes the numbers that JSON lacks as text."""
    if isinstance(data, dict):
        return {key: _with_infinities(x) for key, x in data.items()}
    if isinstance(data, list):
        return [*map(_with_infinities, data)]
    return _NOT_FINITE.get(data, data)


def _from_parquet(path: Path, mark: str | None) -> Table:
    require("tables", "pandas", "pyarrow")
    import pandas as pd
    import pyarrow as pa

    path.stat()
    try:  # Arrow's types keep whole numbers whole beside a null
        frame = pd.read_parquet(path, dtype_backend="pyarrow")
    except pa.ArrowException as error:
        raise UsageError(f"{path} is not a whole Parquet file: {error} Write it again.") from None
    return from_frame(frame, mark, str(path))


def _marked(table: Table, mark: str | None, usual: str | None = ".") -> Table:
    """The table with its decimal mark."""
    texts = [cells for cells in table.columns.values() if str in map(type, cells)]
    cells = (x for x in chain.from_iterable(zip(*texts, strict=True)) if type(x) is str)
    return replace(table, mark=mark or spelling.decimal_mark(cells, usual))
