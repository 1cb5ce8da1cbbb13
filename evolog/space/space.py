"""A whole search space, and the points in it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evolog.errors import UsageError
from evolog.space.choice import Choice, is_missing, read_label
from evolog.space.cube import Cube
from evolog.space.given import Incomplete, as_params
from evolog.space.layout import FEW_ROWS, INACTIVE, Layout, Point, Row
from evolog.space.numeric import Float, Int
from evolog.space.parameter import MOST_NUMBERS, Coordinate, Parameter, Scalar, Units, shown
from evolog.space.permutation import Permutation
from evolog.space.shares import Shares
from evolog.space.vector import Vector, as_list

COLUMN = "params."
"""What the names of the parameters' columns begin with in evolog's tables."""

Key: TypeAlias = tuple[Coordinate | None, ...]


class Space(Layout):
    """Named parameters in a fixed order, and the unit cube that they span."""

    axes: Sequence[Scalar]
    """A Float, an Int or a Choice for each axis of the unit cube.

    An array has one for each element. A parameter with one value has none.
    """
    dimensions: int
    """How many axes there are: at least one."""
    spans: Mapping[str, slice]
    """Which axes are each parameter's."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        _check(parameters)
        super().__init__(parameters)
        self._conditions = {name: self._condition(name) for name, p in self.items() if p.when}
        self._gates = [
            (self._places[name], self._places[parent], np.array([*map(self[parent].pack, wanted)]))
            for name, condition in self._conditions.items()
            for parent, wanted in condition.items()
        ]
        self._cube = Cube(parameters)
        self.axes, self.spans = self._cube.axes or (Float(0, 1),), self._cube.spans
        self.dimensions = len(self.axes)

    def rows(self, units: Units) -> list[Row]:
        """The rows at these positions in the unit cube. What lies outside it is clipped."""
        if units.ndim != 2 or units.shape[1] != self.dimensions:
            raise UsageError(
                f"Positions in this space have the shape (count, {self.dimensions}), not "
                f"{units.shape}. Take the length from space.dimensions."
            )
        cells = self._cube.to_cells(units)
        for own, parent, wanted in self._gates:  # A parent comes before its children.
            cells[~(cells[:, None, parent] == wanted).all(axis=2).any(axis=1), own] = np.nan
        return self._rows(cells)

    def units(self, rows: Sequence[Row], inactive: float = 0.5) -> Units:
        """The rows' positions in the unit cube, with `inactive` on the axes that they lack."""
        joined = b"".join(rows)
        units = self._cube.to_units(np.frombuffer(joined).reshape(-1, self.width))
        if inactive == inactive and (len(rows) > FEW_ROWS or INACTIVE in joined):
            units[np.isnan(units)] = inactive
        return units

    def decode(self, units: Units) -> list[Point]:
        """The points at these positions in the unit cube. What lies outside it is clipped."""
        return self.points_of(self.rows(units))

    def unordered(self) -> NDArray[np.bool_]:
        """Which axes of the unit cube are choices, and so have no order."""
        return np.array([isinstance(axis, Choice) for axis in self.axes], bool)

    def encode(self, point: Point, inactive: float = 0.5) -> Units:
        """A point's position in the unit cube, with `inactive` on the axes that it lacks."""
        units: Units = self.units([self.row(point)], inactive)[0]
        return units

    def gates(self, name: str) -> Iterator[tuple[int, Units]]:
        """The axes that a parameter depends on, each with the positions that make it active."""
        for parent, wanted in self._conditions.get(name, {}).items():
            for axis in self[parent].axes:
                cells = np.array([*map(axis.pack, wanted)], float)
                yield self.spans[parent].start, axis.to_units(cells)[:, 0]
            if not self[parent].axes:
                yield from self.gates(parent)

    def key(self, point: Point) -> Key:
        """A hashable that is equal for equal points."""
        if len(point) == len(self._names) > 1 and tuple(point) == self._names:  # as is usual
            return tuple(point.values())
        return tuple(map(point.get, self._names))

    def holds(self, point: Point) -> bool:
        """Whether the point has exactly the active parameters, each with one of its values."""
        active = [name for name in self._names if self._is_active(name, point)]
        return len(active) == len(point) and all(
            name in point and self._parameters[name].holds(point[name]) for name in active
        )

    def nearest(self, point: Point) -> Point:
        """The closest stand-in for a point from another space."""
        return self._without_inactive(
            {n: p.nearest(point.get(n, p.default)) for n, p in self.items()}
        )

    def points(self, levels: Mapping[str, list[Coordinate]] | None = None) -> Iterator[Point]:
        """Every point once, the last axis changing fastest.

        An axis named in `levels` takes those coordinates. Every other axis must be discrete.
        """
        levels = levels or {}
        sizes = [len(levels[n]) if n in levels else p.size or 0 for n, p in self.items()]
        indices = [0] * len(self)
        while True:
            point = self._without_inactive(
                {
                    name: levels[name][index] if name in levels else p.at(index)
                    for (name, p), index in zip(self.items(), indices, strict=True)
                }
            )
            yield point
            for axis in reversed(range(len(self))):
                if self._names[axis] in point and indices[axis] + 1 < sizes[axis]:
                    indices[axis:] = [indices[axis] + 1] + [0] * (len(self) - axis - 1)
                    break
            else:
                return

    def point(self, params: Any, fallback: Point | None = None) -> Point:
        """The point for values that a user gave. Those of inactive parameters are dropped.

        A parameter that is left out has its default, or else its coordinate in `fallback`.
        """
        values = as_params(params)
        if any(str(name).startswith(COLUMN) and name not in self for name in values):
            values = {n[len(COLUMN) :]: x for n, x in values.items() if str(n).startswith(COLUMN)}
        if unknown := [n for n, x in values.items() if n not in self and not is_missing(x)]:
            raise UsageError(f"{unknown[0]!r} is not a parameter. The space has {list(self)}.")
        point: Point = {}
        for name in filter(lambda name: self._is_active(name, point), self._names):
            parameter, value = self[name], values.get(name)
            if name in values and not (is_missing(value) and parameter.coordinate(value) is None):
                point[name] = self._coordinate(name, value)
            elif parameter.default is not None:
                point[name] = parameter.default
            elif fallback:
                point[name] = fallback[name]
            else:
                raise Incomplete(f"The point {shown(dict(values))} needs a value for {name!r}.")
        return point

    def drawn(self, units: Units) -> Point:
        """A coordinate for every parameter, active or not, at one position in the unit cube."""
        return self.point_of(self._cube.to_cells(units[None]).tobytes())

    def completed(self, point: Point, defaults: Point) -> Point:
        """A point from an earlier space, with these coordinates for the active ones it lacks."""
        whole: Point = {}
        for name in self._names:
            if name in point or (name in defaults and self._is_active(name, whole)):
                whole[name] = point[name] if name in point else defaults[name]
        return whole | point

    def to_data(self) -> dict[str, dict[str, Any]]:
        """The definition as the log holds it."""
        data = {name: parameter.to_data() for name, parameter in self.items()}
        for name, condition in self._conditions.items():
            data[name]["when"] = condition
        for name, parameter in self.items():
            if (default := parameter.default) is not None:
                data[name]["default"] = list(default) if isinstance(default, tuple) else default
        return data

    @classmethod
    def from_data(cls, data: Mapping[str, Mapping[str, Any]]) -> Self:
        """The space that `to_data` described, with each object's label in its place."""
        parameters = {name: _parameter(entry) for name, entry in data.items()}
        for name, entry in data.items():
            default = entry.get("default")
            parameters[name].default = tuple(default) if isinstance(default, list) else default
        return cls(parameters)

    def __getstate__(self) -> dict[str, Any]:
        return {"_parameters": self._parameters}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Space.__init__(self, state["_parameters"])

    def __repr__(self) -> str:
        return f"Space({self._parameters!r})"

    def _coordinate(self, name: str, value: Any) -> Coordinate:
        coordinate = self[name].coordinate(value)
        if coordinate is None:
            raise UsageError(
                f"{shown(value)} is not a value of {name!r}, which is {self[name]!r}."
                + self[name].hint
            )
        return coordinate

    def _condition(self, name: str) -> dict[str, list[Coordinate]]:
        for parent, wanted in self[name].when.items():
            if parent not in self._names[: self._names.index(name)]:
                raise UsageError(
                    f"{name!r} depends on {parent!r}. Put that before it in the space."
                )
            if isinstance(self[parent], Vector):
                raise UsageError(
                    f"{name!r} depends on {parent!r}, which has several elements. Let it depend on "
                    "a Choice, or on one Int."
                )
            if self[parent].size is None or not wanted:
                raise UsageError(
                    f"{name!r} would never be active. Let it depend on one or more values of a "
                    "Choice, an Int or a Float with a step."
                )
        return {
            parent: [self._coordinate(parent, value) for value in wanted]
            for parent, wanted in self[name].when.items()
        }

    def _is_active(self, name: str, point: Point) -> bool:
        condition = self._conditions.get(name)
        return not condition or all(point.get(p) in wanted for p, wanted in condition.items())

    def _without_inactive(self, point: Point) -> Point:
        for name in self._conditions:
            if not self._is_active(name, point):
                del point[name]
        return point


def _check(parameters: Mapping[str, Parameter]) -> None:
    if not isinstance(parameters, Mapping) or not parameters:
        raise UsageError(
            f"A space is a dict of parameters, such as {{'x': Float(0, 1)}}, not {parameters!r}."
        )
    for name, parameter in parameters.items():
        if not isinstance(name, str) or not name or not name.isprintable():
            raise UsageError(f"A parameter's name must be printable text, not {name!r}.")
        if not isinstance(parameter, Parameter):
            raise UsageError(
                f"The parameter {name!r} is {parameter!r}. "
                "Use Float(low, high), Int(low, high) or Choice([...])."
            )
    if (
        numbers := sum(p.width if isinstance(p, Vector) else 1 for p in parameters.values())
    ) > MOST_NUMBERS:
        raise UsageError(
            f"The space has {numbers:,} parameters, counting each element of an array, and the "
            f"limit is {MOST_NUMBERS:,}. Fix some of them, or search groups in turn."
        )


def _parameter(entry: Mapping[str, Any]) -> Parameter:
    """The parameter that an entry of `Space.to_data` describes, less its default."""
    when = {parent: as_list(wanted) for parent, wanted in entry.get("when", {}).items()}
    if "choice" in entry:
        values = [read_label(x, x in entry.get("nans", ())) for x in entry["choice"]]
        named = "captions" in entry and dict(zip(entry["captions"], values, strict=True))
        return Choice(named or values, when=when)
    if items := entry.get("permutation"):
        return Permutation(items if isinstance(items, int) else as_list(items), when=when)
    if "shares" in entry:
        return Shares(entry["shares"], when=when)
    options = {key: entry[key] for key in ("shape", "log", "step") if key in entry}
    if "int" in entry:
        return Int(*entry["int"], **options, when=when)
    return Float(*entry["float"], **options, when=when)
