"""Parts of a whole."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evolog import checks
from evolog.space.numeric import Float
from evolog.space.parameter import MOST_NUMBERS, NO_DEFAULT, Cells, Coordinate, Scalar, Units, plain
from evolog.space.vector import Vector

ROUNDING = 1e-12
"""How far from 1 the shares of a point may sum."""
GIVEN_ROUNDING = 1e-5
"""Those that a user gives may be this far off, as when they were printed, and are then scaled."""
LAST = 1 - 2.0**-53
HEAVIEST = 5.0
"""The largest weight in a point's own position. Beyond it, positions crowd against 1."""


class Shares(Vector):
    """`count` numbers, none negative, that sum to 1. The objective gets a numpy array.

        Shares(5)                                # a recipe, a portfolio, the weights of an ensemble

    Every mixture is as likely as any other, and a share can be exactly 0. `when` and `default` are
    as in `Float`.
    """

    hint = " Give that many numbers, none negative, that sum to 1."

    def __init__(
        self, count: int, *, when: Mapping[str, Any] | None = None, default: ArrayLike = NO_DEFAULT
    ) -> None:
        count = checks.whole("Shares's count", count, 1, most=MOST_NUMBERS)
        super().__init__([Float(0, 1)] * count, when)
        self.size = 1 if count == 1 else None
        self.set_default(default)

    @property
    def axes(self) -> Sequence[Scalar]:
        """Each gives a weight with an exponential distribution. Scaled, those are uniform."""
        return () if self.size else self.elements

    @staticmethod
    def to_cells(units: Units) -> Cells:
        weights = -np.log1p(-np.minimum(units, LAST))
        weights[~weights.any(axis=1)] = 1.0
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @staticmethod
    def to_units(cells: Cells) -> Units:
        """Of the weights that give these shares, those whose mean is 1, if none is too heavy."""
        total = np.minimum(cells.shape[1], HEAVIEST / cells.max(axis=1, keepdims=True))
        return np.asarray(-np.expm1(-cells * total))

    def replaced(self, coordinate: Sequence[Any], index: int, element: Any) -> tuple[Any, ...]:
        others = [
            x * (1 - element) for x in _scaled([*coordinate[:index], *coordinate[index + 1 :]])
        ]
        return (*others[:index], element, *others[index:])

    def at(self, index: int) -> Coordinate:
        return _scaled([1.0] * self.width)

    def holds(self, coordinate: Any) -> bool:
        return self._is_mixture(coordinate, ROUNDING)

    def nearest(self, coordinate: Any) -> Coordinate:
        """New parts get nothing, and what dropped ones had is shared out."""
        if self.holds(coordinate):
            return tuple(map(float, coordinate))
        known = coordinate if isinstance(coordinate, tuple | list) else ()
        weights = [max(x, 0) if checks.is_number(x) else 0 for x in known]
        return _scaled((weights + [0] * self.width)[: self.width])

    def coordinate(self, value: Any) -> Coordinate | None:
        given = [*map(plain, self._flattened(value) or ())]
        return self.nearest(given) if self._is_mixture(given, GIVEN_ROUNDING) else None

    def to_data(self) -> dict[str, Any]:
        return {"shares": self.width}

    def __repr__(self) -> str:
        return self._spelled("Shares", self.width)

    def _is_mixture(self, shares: Any, rounding: float) -> bool:
        if not (self._fits(shares) and {*map(type, shares)} <= {int, float}):
            return False
        return min(shares) >= 0 and max(shares) <= 1 and abs(math.fsum(shares) - 1) <= rounding


def _scaled(weights: Sequence[float]) -> tuple[float, ...]:
    total = sum(weights)
    return tuple(x / total if total else 1 / len(weights) for x in weights)
