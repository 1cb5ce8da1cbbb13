"""Arrays of numbers: what `Float` and `Int` make when they are given a shape."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolog import checks
from evolog.errors import UsageError
from evolog.space.cube import Cube
from evolog.space.parameter import (
    MOST_NUMBERS,
    NO_DEFAULT,
    Cells,
    Coordinate,
    Range,
    Scalar,
    Units,
    plain,
    shown,
)
from evolog.space.vector import Vector, as_list, is_many, nested

MOST_RANK = 8


class Array(Vector):
    """Numbers of one kind, each with its own bounds. The objective gets a numpy array."""

    elements: Sequence[Range]
    hint = " Give an array or a list of that shape, with each number in its range."

    def __init__(
        self,
        kind: Callable[..., Range],
        low: Any,
        high: Any,
        *,
        shape: Any = None,
        when: Mapping[str, Any] | None = None,
        default: Any = NO_DEFAULT,
        **options: Any,
    ) -> None:
        lows, highs = _bounds(low, high, shape)
        super().__init__(_elements(partial(kind, **options), lows, highs), when)
        self.shape, first = lows.shape, self.elements[0]
        self._is_whole = isinstance(first.low, int)
        self._is_uniform = all(element is first for element in self.elements)
        self._cube = Cube({str(index): element for index, element in enumerate(self.elements)})
        sizes = [element.size or 0 for element in self.elements]
        self.size = math.prod(sizes) or None
        is_single = checks.is_number(plain(default))
        self.set_default([default] * self.width if is_single else default)

    @property
    def axes(self) -> Sequence[Scalar]:
        return self._cube.axes

    def to_cells(self, units: Units) -> Cells:
        return self._cube.to_cells(units)

    def to_units(self, cells: Cells) -> Units:
        return self._cube.to_units(cells)

    def pack(self, coordinate: Sequence[Any]) -> Sequence[float]:
        if not self._fits(coordinate) or (self._is_whole and not self.holds(coordinate)):
            return super().pack(coordinate)
        return [x + 0.0 for x in coordinate]

    def can_unpack(self, cells: Cells) -> bool:
        return self.elements[0].can_unpack(cells.reshape(-1, 1))

    def column(self, cells: Cells) -> NDArray[Any]:
        return cells.astype(np.int64 if self._is_whole else float).reshape(-1, *self.shape)

    def value(self, coordinate: Sequence[Any]) -> Any:
        if not self._fits(coordinate) or isinstance(coordinate[0], str):
            return np.array(as_list(coordinate))
        return np.array(coordinate, None if self._is_whole else float).reshape(self.shape)

    def replaced(self, coordinate: Sequence[Any], index: int, element: Any) -> tuple[Any, ...]:
        return (*coordinate[:index], element, *coordinate[index + 1 :])

    def at(self, index: int) -> Coordinate:
        digits = []
        for element in reversed(self.elements):
            index, digit = divmod(index, element.size or 1)
            digits.append(element.at(digit))
        return tuple(reversed(digits))

    def holds(self, coordinate: Any) -> bool:
        if not self._fits(coordinate):
            return False
        first = self.elements[0]
        has_no_gaps = first.step == 1 if self._is_whole else first.step is None
        if self._is_uniform and has_no_gaps and {*map(type, coordinate)} == {type(first.low)}:
            is_inside = first.low <= min(coordinate) and max(coordinate) <= first.high
            return bool(is_inside) and not math.isnan(sum(coordinate))
        return all(element.holds(x) for element, x in zip(self.elements, coordinate, strict=True))

    def nearest(self, coordinate: Coordinate | None) -> Coordinate:
        """An array that has grown is filled up from its default, or else with middles."""
        known = coordinate if isinstance(coordinate, tuple | list) else ()
        spare = self.default if isinstance(self.default, tuple) else (None,) * self.width
        given = (*known, *spare[len(known) :])
        return tuple(element.nearest(x) for element, x in zip(self.elements, given, strict=False))

    def coordinate(self, value: Any) -> Coordinate | None:
        if (given := self._flattened(value)) is None:
            return None
        found: Any = [
            element.coordinate(x) for element, x in zip(self.elements, given, strict=True)
        ]
        return None if None in found else tuple(found)

    def to_data(self) -> dict[str, Any]:
        ends = [self._gathered([getattr(x, end) for x in self.elements]) for end in ("low", "high")]
        (kind, _), *options = self.elements[0].to_data().items()
        return {kind: ends, "shape": list(self.shape), **dict(options)}

    def __repr__(self) -> str:
        (kind, ends), *options = self.to_data().items()
        shape = self.shape if len(self.shape) > 1 else self.width
        return self._spelled(kind.title(), *ends, **dict(options) | {"shape": shape})

    def _gathered(self, ends: list[float]) -> Any:
        return ends[0] if len(set(ends)) == 1 else np.reshape(ends, self.shape).tolist()


def _bounds(low: Any, high: Any, shape: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both ends for every element. Without a shape, they give it."""
    lows, highs = nested(low), nested(high)
    wanted = None if shape is None else _shape(shape)
    try:
        common = wanted or np.broadcast_shapes(lows.shape, highs.shape)
        lows, highs = np.broadcast_to(lows, common), np.broadcast_to(highs, common)
    except ValueError:
        raise UsageError(
            f"low has the shape {lows.shape} and high {highs.shape}, which don't fit "
            f"{f'shape={shape!r}' if wanted else 'each other'}. Give each as one number, or as an "
            "array with one for each element."
        ) from None
    _shape(common)
    return lows, highs


def _shape(shape: Any) -> tuple[int, ...]:
    lengths = shape if is_many(shape) else [shape]
    if not 0 < len(lengths) <= MOST_RANK:
        raise checks.refusal("shape", shape, f"a length, or from 1 to {MOST_RANK} of them")
    checked = tuple(checks.whole("shape", n, 1, ", or a tuple of those") for n in lengths)
    if math.prod(checked) > MOST_NUMBERS:
        raise checks.refusal("shape", shape, f"that of at most {MOST_NUMBERS:,} numbers")
    return checked


def _elements(
    make: Callable[[Any, Any], Range], lows: NDArray[Any], highs: NDArray[Any]
) -> list[Range]:
    """Those with the same bounds are one object."""
    made: dict[str, Range] = {}
    elements = []
    for bounds in zip(lows.flat, highs.flat, strict=True):
        if any(map(is_many, bounds)):
            raise UsageError(f"The rows of {shown(lows.tolist())} or of its high differ in length.")
        if (key := repr(bounds)) not in made:
            made[key] = make(*bounds)
            if made[key].width > 1:
                raise UsageError(
                    f"{made[key]!r} can't have a shape: an array's whole numbers lie within "
                    "±2**53. Narrow it, or name each number."
                )
        elements.append(made[key])
    return elements
