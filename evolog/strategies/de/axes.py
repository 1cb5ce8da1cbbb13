"""A space as DE sees it: axes with an order, along which to step, and choices, which have none."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolog.space import Choice, Point, Space, Units
from evolog.space.numeric import Numeric

Indices = NDArray[np.intp]


class Axes:
    """Converts points to rows of the unit cube that hold the numbers first, then the choices.

    A row has NaN for each parameter that is inactive.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        parameters = list(space.values())
        unordered = [isinstance(parameter, Choice) for parameter in parameters]
        self._order = np.argsort(unordered, kind="stable")
        self._inverse = np.argsort(self._order, kind="stable")
        self._parameters = [parameters[axis] for axis in self._order]

        self.count = len(parameters)
        self.numbers = self.count - sum(unordered)
        self.options = np.array([p.size for p in self._parameters[self.numbers :]], np.intp)
        """How many values each choice has."""
        self.conditional = any(parameter.when for parameter in parameters)
        self.discrete = any(parameter.size for parameter in parameters)
        ladders = [p for p in self._parameters[: self.numbers] if isinstance(p, Numeric)]
        self._rungs = np.array([1.0 / p.size if p.size else 0.0 for p in ladders])

    def encode(self, point: Point) -> Units:
        row = self._space.encode(point, np.nan)
        return row[self._order] if self.numbers < self.count else row

    def decode(self, rows: Units) -> list[Point]:
        return self._space.decode(rows[:, self._inverse] if self.numbers < self.count else rows)

    def filled(self, rng: Generator, rows: Units) -> Units:
        """The rows with a value on every axis, for a child in which an inactive one wakes up.

        It comes from another row, or is random where that row has none either.
        """
        if not self.conditional:
            return rows
        rows = np.where(np.isnan(rows), rng.permuted(rows, axis=0), rows)
        return np.where(np.isnan(rows), rng.random(rows.shape), rows)

    def nudge(self, rng: Generator, rows: Units, chance: float) -> None:
        """Now and then move a stepped number by one step, or draw a choice afresh.

        Members soon agree exactly on a discrete axis, and then no difference can move it.
        """
        hit = rng.random(rows.shape) < chance / self.count
        numbers, choices = rows[..., : self.numbers], rows[..., self.numbers :]
        signs = 2 * rng.integers(2, size=numbers.shape) - 1
        numbers += hit[..., : self.numbers] * signs * self._rungs
        np.clip(numbers, 0.0, 1.0, out=numbers)
        np.copyto(choices, rng.random(choices.shape), where=hit[..., self.numbers :])


def mixed_choices(
    rng: Generator, base: Units, plus: Units, minus: Units, weight: Units | float
) -> Units:
    """What base + weight · (plus - minus) means for choices, which can only agree or differ."""
    moved = (plus != minus) & (rng.random(plus.shape) < weight)
    return np.where(moved, plus, base)
