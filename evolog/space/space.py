"""A whole search space, and the points in it."""

from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from evolog.errors import UsageError
from evolog.space.choice import Choice, is_missing, read_label
from evolog.space.given import Incomplete, as_params
from evolog.space.numeric import Float, Int
from evolog.space.parameter import Coordinate, Parameter, Units

MAX_PARAMETERS = 10_000
COLUMN = "params."
"""What the names of the parameters' columns begin with in evolog's tables."""

Point: TypeAlias = dict[str, Coordinate]
"""The coordinates of the active parameters, by name. Never changed once made."""

Key: TypeAlias = tuple[Coordinate | None, ...]


class Space(Mapping[str, Parameter]):
    """Named parameters in a fixed order, which is that of the axes of the unit cube."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        _check(parameters)
        self._parameters = dict(parameters)
        self._names = tuple(parameters)
        self._choices = {name: p for name, p in self.items() if isinstance(p, Choice)}
        self._conditions = {name: self._condition(name) for name, p in self.items() if p.when}
        # Plain linear floats are common and hot enough to convert as one array.
        linear = [p for p in self.values() if isinstance(p, Float) and not (p.log or p.size)]
        self._linear = len(linear) == len(self) and not self._conditions
        self._low, self._high = (
            np.array([p.low for p in linear]),
            np.array([p.high for p in linear]),
        )
        self._width = self._high - self._low

    def decode(self, units: Units) -> list[Point]:
        """The points at these rows of the unit cube. What lies outside it is clipped."""
        if self._linear:
            rows = np.clip(self._low + units * self._width, self._low, self._high).tolist()
            return [dict(zip(self._names, row, strict=True)) for row in rows]
        axes = np.clip(units, 0.0, 1.0).T
        columns = [p.from_units(axis) for p, axis in zip(self.values(), axes, strict=True)]
        rows = zip(*columns, strict=True)
        return [self._without_inactive(dict(zip(self._names, row, strict=True))) for row in rows]

    def encode(self, point: Point, inactive: float = 0.5) -> Units:
        """A point's position in the unit cube, with `inactive` on the axes that it lacks."""
        if self._linear:
            units = np.array(self.key(point), float)
            units -= self._low
            units /= self._width
            return units
        items = self._parameters.items()
        return np.array(
            [p.to_unit(point[name]) if name in point else inactive for name, p in items]
        )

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

    def params(self, point: Point) -> dict[str, Any]:
        """A new dict of the values that an objective gets. Takes points from other spaces too."""
        params: dict[str, Any] = point.copy()
        for name, coordinate in point.items() if str in map(type, point.values()) else ():
            if type(coordinate) is str:
                choice = self._choices.get(name)
                params[name] = choice.value(coordinate) if choice else read_label(coordinate)
        return params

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
                raise Incomplete(f"The point {dict(values)!r} needs a value for {name!r}.")
        return point

    def drawn(self, units: Units) -> Point:
        """A coordinate for every parameter, active or not, at one position in the unit cube."""
        axes = zip(self.items(), units[:, None], strict=True)
        return {name: parameter.from_units(unit)[0] for (name, parameter), unit in axes}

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
            data[name] |= {} if parameter.default is None else {"default": parameter.default}
        return data

    @classmethod
    def from_data(cls, data: Mapping[str, Mapping[str, Any]]) -> Self:
        """The space that `to_data` described, with each object's label in its place."""
        parameters: dict[str, Parameter] = {}
        for name, entry in data.items():
            when = {
                parent: [read_label(c) if isinstance(c, str) else c for c in coordinates]
                for parent, coordinates in entry.get("when", {}).items()
            }
            options = {key: entry[key] for key in ("log", "step") if key in entry}
            if "choice" in entry:
                values = [read_label(x, x in entry.get("nans", ())) for x in entry["choice"]]
                named = "captions" in entry and dict(zip(entry["captions"], values, strict=True))
                parameters[name] = Choice(named or values, when=when)
            elif "int" in entry:
                parameters[name] = Int(*entry["int"], **options, when=when)
            else:
                parameters[name] = Float(*entry["float"], **options, when=when)
            parameters[name].default = entry.get("default")
        return cls(parameters)

    def __getitem__(self, name: str) -> Parameter:
        return self._parameters[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Space({self._parameters!r})"

    def _coordinate(self, name: str, value: Any) -> Coordinate:
        coordinate = self[name].coordinate(value)
        if coordinate is None:
            raise UsageError(f"{value!r} is not a value of {name!r}, which is {self[name]!r}.")
        return coordinate

    def _condition(self, name: str) -> dict[str, list[Coordinate]]:
        for parent, wanted in self[name].when.items():
            if parent not in self._names[: self._names.index(name)]:
                raise UsageError(
                    f"{name!r} depends on {parent!r}. Put that before it in the space."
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
    if len(parameters) > MAX_PARAMETERS:
        raise UsageError(
            f"The space has {len(parameters):,} parameters and the limit is {MAX_PARAMETERS:,}. "
            "Fix some of them, or search groups in turn."
        )
    for name, parameter in parameters.items():
        if not isinstance(name, str) or not name or not name.isprintable():
            raise UsageError(f"A parameter's name must be printable text, not {name!r}.")
        if not isinstance(parameter, Parameter):
            raise UsageError(
                f"The parameter {name!r} is {parameter!r}. "
                "Use Float(low, high), Int(low, high) or Choice([...])."
            )
