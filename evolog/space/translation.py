"""Placing the points of one space in the unit cube of another, which may differ in any part."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from evolog.checks import is_number
from evolog.space.array import Array
from evolog.space.choice import Choice, read_label
from evolog.space.layout import Point
from evolog.space.parameter import Coordinate, Parameter, Range, Scalar, Units
from evolog.space.permutation import Permutation
from evolog.space.shares import Shares
from evolog.space.space import Space

ELSEWHERE = -1.0
"""The position of a value that an axis has no place for, such as a choice that it lacks."""
REACH = 1.0
"""A number is of use up to this far outside its range, as a share of that range."""


def translated(points: Sequence[Point], source: Space, target: Space) -> tuple[Units, list[str]]:
    """The positions in the target's cube, and the names of the parameters that carry over.

    Parameters match by name, and values by what they are, whatever the scale. A number outside
    its range lies outside [0, 1]. What a point has no value for has its default, or else NaN.
    """
    units, shared = np.full((len(points), target.dimensions), np.nan), []
    for name, ours in target.items():
        if name in source and ours.axes:
            rows = np.array([_positions(x.get(name), source[name], ours) for x in points])
            if (np.abs(rows - 0.5) < 0.5 + math.log1p(REACH)).any():
                units[:, target.spans[name]] = rows
                shared.append(name)
        elif ours.default is not None and ours.axes:
            units[:, target.spans[name]] = _positions(ours.default, ours, ours)
    return units, shared


def _positions(coordinate: Any, theirs: Parameter, ours: Parameter) -> Sequence[float]:
    if coordinate is None:
        return [math.nan] * len(ours.axes)
    if isinstance(theirs, Scalar) and isinstance(ours, Scalar):
        return [_position(coordinate, theirs, ours)]
    if isinstance(theirs, Array) and isinstance(ours, Array):
        given = dict(zip(np.ndindex(theirs.shape), coordinate, strict=True))
        pairs = zip(np.ndindex(ours.shape), ours.elements, strict=True)
        return [_on_range(given[at], x) if at in given else math.nan for at, x in pairs if x.axes]
    if type(theirs) is type(ours) and isinstance(ours, Permutation | Shares):
        nearest: Any = ours.nearest(coordinate)
        if isinstance(ours, Shares) or len({*coordinate} & {*nearest}) > 1:
            return list(ours.to_units(np.array([ours.pack(nearest)], float))[0])
    return [math.nan] * len(ours.axes)


def _position(coordinate: Coordinate, theirs: Scalar, ours: Scalar) -> float:
    value = read_label(str(coordinate)) if isinstance(theirs, Choice) else coordinate
    if isinstance(ours, Range):
        return _on_range(value, ours) if is_number(value) else ELSEWHERE
    assert isinstance(ours, Choice)
    label = str(coordinate) if ours.holds(coordinate) else _closest(value, ours)
    return ELSEWHERE if label is None else ours.to_unit(label)


def _on_range(number: Any, ours: Range) -> float:
    if ours.low <= number <= ours.high:
        return ours.to_unit(ours.nearest(number))
    if ours.log and number <= 0:
        return ELSEWHERE
    unit = ours.to_unit(number)
    # Far values count by the logarithm of their distance, so that none dwarfs the range itself.
    inside = min(max(unit, 0.0), 1.0)
    return inside + math.copysign(math.log1p(min(abs(unit - inside), 1e9)), unit - inside)


def _closest(value: Any, ours: Choice) -> str | None:
    """Among choices that are numbers, the nearest to a number that lies between them."""
    numbers = {x: number for x in ours.labels if is_number(number := read_label(x))}
    if is_number(value) and numbers and min(numbers.values()) <= value <= max(numbers.values()):
        return min(numbers, key=lambda label: abs(numbers[label] - value))
    return None
