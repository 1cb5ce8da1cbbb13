"""Points as rows of bytes, and the ways from those to everything but the unit cube."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, repeat, starmap
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from evolog.space.choice import Choice, read_label
from evolog.space.numeric import Float
from evolog.space.parameter import Cells, Coordinate, Parameter, Scalar, slices
from evolog.space.vector import Vector, as_list

Point: TypeAlias = dict[str, Coordinate]
"""The coordinates of the active parameters, by name. Never changed once made."""

Row: TypeAlias = bytes
"""A point's cells as native float64s, with NaN where inactive. Equal points have equal rows."""

INACTIVE, NEGATIVE_ZERO = struct.pack("d", math.nan), struct.pack("d", -0.0)
NUMBERS = frozenset({int, float})
FEW_ROWS = 8
"""Up to this many rows of scalars are read sooner one by one than through numpy."""
UNFIT = (KeyError, TypeError, ValueError, OverflowError, struct.error)
"""What packing raises for something that is no coordinate."""


class Layout(Mapping[str, Parameter]):
    """Named parameters in a fixed order, each with its cells in a row.

    A search of the bytes tells quickly that a row has no inactive cell. A false match, across two
    cells, only takes the slower way.
    """

    width: int
    """How many cells a row has."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self._parameters = dict(parameters)
        self._names = tuple(parameters)
        self._choices = {name: p for name, p in self.items() if isinstance(p, Choice)}
        self._places = slices({name: p.width for name, p in self.items()})
        self.width = sum(p.width for p in self.values())
        self._struct = struct.Struct(f"{self.width}d")
        self._void = np.dtype(f"V{self._struct.size}")
        self._is_flat = all(isinstance(p, Scalar) and p.width == 1 for p in self.values())
        self._readers = [(n, _reader(p)) for n, p in self.items() if not isinstance(p, Float)]
        self._all_floats = not self._readers

    def row(self, point: Mapping[str, Any]) -> Row:
        """A point's row, whether or not it is within the bounds.

        It raises ValueError for an unknown name or label, a wrong length or a wrong kind of number.
        """
        if self._all_floats and tuple(point) == self._names:
            try:
                row = self._struct.pack(*point.values())
            except UNFIT:
                pass
            else:
                if NEGATIVE_ZERO not in row:
                    return row
        if not point.keys() <= self._parameters.keys():
            raise ValueError(f"{min(point.keys() - self.keys())!r} is not a parameter.")
        return self._packed([*map(point.get, self._names)])

    def point_of(self, row: Row) -> Point:
        """The point in a row."""
        if not self._is_flat:
            return self.points_of([row])[0]
        point = dict(zip(self._names, self._struct.unpack(row)))  # noqa: B905
        if INACTIVE in row:
            point = {name: cell for name, cell in point.items() if cell == cell}
        for name, read in self._readers:
            if name in point:
                point[name] = read(point[name])
        return point

    def points_of(self, rows: Sequence[Row]) -> list[Point]:
        """The point in each row."""
        if self._is_flat and len(rows) <= FEW_ROWS:
            return [*map(self.point_of, rows)]
        return self._dicts(rows, lambda parameter, cells: parameter.unpack(cells))

    def params(self, point: Point) -> dict[str, Any]:
        """A new dict of the values that an objective gets. Takes points from other spaces too."""
        params: dict[str, Any] = point.copy()
        for name, coordinate in () if {*map(type, point.values())} <= NUMBERS else point.items():
            if type(coordinate) is str:
                choice = self._choices.get(name)
                params[name] = choice.value(coordinate) if choice else read_label(coordinate)
            elif isinstance(coordinate, tuple | list):
                vector = self._parameters.get(name)
                params[name] = (vector.value if isinstance(vector, Vector) else as_list)(coordinate)
        return params

    def params_of(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        """What an objective gets for each row. No two share an array or a list."""
        if self._is_flat and len(rows) <= FEW_ROWS:
            points = map(self.point_of, rows)
            return [*map(self.params, points)] if self._choices else [*points]
        return self._dicts(rows, lambda parameter, cells: parameter.each(cells))

    def columns(self, rows: Sequence[Row]) -> dict[str, NDArray[Any]]:
        """A new array for each parameter, whose first axis runs along the rows.

        Whole numbers are int64s and choices are objects. An inactive parameter has NaN among
        floats and None among objects. So whole numbers with a `when` come as floats, in any rows.
        """
        columns = {}
        for name, parameter, cells, active in self._parts(self.cells(rows)):
            column = parameter.column(cells)
            if parameter.when or active is not None:
                blank = None if column.dtype == object else np.nan
                whole = np.full((len(rows), *column.shape[1:]), blank)
                whole[... if active is None else active] = column
                column = whole
            columns[name] = column
        return columns

    def to_table(self, rows: Sequence[Row]) -> list[list[Any]]:
        """Plain data: for each row, a number, label or list for each parameter, or else None."""
        if self._all_floats and INACTIVE not in (joined := b"".join(rows)):
            return list(np.frombuffer(joined).reshape(-1, self.width).tolist())
        if self._is_flat and len(rows) <= FEW_ROWS:
            return [[*map(self.point_of(row).get, self._names)] for row in rows]
        columns = [
            _spread(parameter.listed(cells), active)
            for _, parameter, cells, active in self._parts(self.cells(rows))
        ]
        return [*map(list, zip(*columns, strict=True))]

    def from_json(self, text: bytes) -> list[Row]:
        """The rows whose table this is, as JSON. It raises ValueError for anything else."""
        try:
            table = self._read_table(text)
            if self._all_floats and b"null" not in text:
                return [*starmap(self._struct.pack, table)]
            columns = map(_cell_columns, self._parameters.values(), zip(*table, strict=True))
            return [*map(self._struct.pack, *chain.from_iterable(columns))] if table else []
        except (*UNFIT, msgspec.MsgspecError) as error:
            raise ValueError(f"It is no table of this space's points: {error}") from None

    def from_cells(self, cells: Cells) -> list[Row]:
        """The rows of a matrix that `cells` gave. It raises ValueError if one is no point."""
        cells = cells.astype(float)
        for name, parameter, part, _ in self._parts(cells):
            if not (np.isfinite(part).all() and parameter.can_unpack(part)):
                raise ValueError(f"A point has no value of {name!r}.")
        return self._rows(cells)

    def cells(self, rows: Sequence[Row]) -> Cells:
        """The rows as a matrix, which can't be written to."""
        return np.frombuffer(b"".join(rows)).reshape(-1, self.width)

    def __getitem__(self, name: str) -> Parameter:
        return self._parameters[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @cached_property
    def _read_table(self) -> Callable[[bytes], list[tuple[Any, ...]]]:
        entries = tuple(_entry(parameter) | None for parameter in self._parameters.values())
        return msgspec.json.Decoder(list[tuple[entries]]).decode  # type: ignore[valid-type]

    def _rows(self, cells: Cells) -> list[Row]:
        # Adding zero turns -0.0 into 0.0.
        return list(np.add(cells, 0.0, order="C").view(self._void).ravel().tolist())

    def _packed(self, coordinates: Sequence[Any]) -> Row:
        cells: list[float] = []
        for (name, parameter), x in zip(self._parameters.items(), coordinates, strict=True):
            try:
                cells += [math.nan] * parameter.width if x is None else parameter.pack(x)
            except UNFIT:
                raise ValueError(f"{x!r:.200} can't be a value of {name!r}.") from None
        try:
            return self._struct.pack(*cells)
        except UNFIT:
            raise ValueError(f"{coordinates!r:.200} is not a point.") from None

    def _parts(self, cells: Cells) -> Iterator[tuple[str, Parameter, Cells, NDArray[Any] | None]]:
        """Each parameter's cells where it is active, and in which rows that is, unless in all."""
        blanks = np.isnan(cells)
        has_blanks = blanks.any()
        for name, place in self._places.items():
            if has_blanks and not (active := ~blanks[:, place.start]).all():
                yield name, self._parameters[name], cells[active, place], active
            else:
                yield name, self._parameters[name], cells[:, place], None

    def _dicts(
        self, rows: Sequence[Row], read: Callable[[Parameter, Cells], list[Any]]
    ) -> list[dict[str, Any]]:
        cells = self.cells(rows)
        if self._all_floats and not np.isnan(cells).any():
            return [*map(dict, map(zip, repeat(self._names), cells.tolist()))]
        dicts: list[dict[str, Any]] = [{} for _ in rows]
        for name, parameter, part, active in self._parts(cells):
            owners = dicts if active is None else [dicts[i] for i in np.flatnonzero(active)]
            for owner, value in zip(owners, read(parameter, part), strict=True):
                owner[name] = value
        return dicts


def _reader(parameter: Parameter) -> Callable[[Any], Any]:
    """From the one cell of a choice or a whole number to its coordinate."""
    if isinstance(parameter, Choice):
        return dict(enumerate(parameter.labels)).__getitem__
    return int


def _spread(values: list[Any], active: NDArray[Any] | None) -> list[Any]:
    rest = iter(values)
    return values if active is None else [next(rest) if x else None for x in active.tolist()]


def _entry(parameter: Parameter) -> Any:
    """The type of a parameter's entries in a table."""
    if isinstance(parameter, Vector):
        return list[int | float | str]
    return str if isinstance(parameter, Choice) else float if isinstance(parameter, Float) else int


def _cell_columns(parameter: Parameter, entries: Sequence[Any]) -> Iterable[Iterable[float]]:
    """A column of a table as a column for each of the parameter's cells."""
    if parameter.width == 1 and not isinstance(parameter, Choice | Vector):
        return [map({None: math.nan}.get, entries, entries)]
    blank = [math.nan] * parameter.width
    return zip(*(blank if x is None else parameter.pack(x) for x in entries), strict=True)
