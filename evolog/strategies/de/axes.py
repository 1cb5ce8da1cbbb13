"""A space as DE sees it: axes with an order, along which to step, and choices, which have none."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolog.space import Choice, Point, Row, Space, Units
from evolog.space.numeric import Numeric

Indices = NDArray[np.intp]
Mask = NDArray[np.bool]


class Axes:
    """Converts points to rows of the unit cube that hold the numbers first, then the choices.

    A row has NaN for each parameter that is inactive.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        parameters = list(space.axes)
        unordered = [isinstance(parameter, Choice) for parameter in parameters]
        self._order = np.argsort(unordered, kind="stable")
        self._inverse = np.argsort(self._order, kind="stable")

        self.count = len(parameters)
        self.numbers = self.count - sum(unordered)
        self.options = np.array([p.size for p in parameters if isinstance(p, Choice)], np.intp)
        """How many values each choice has."""
        self.conditional = any(parameter.when for parameter in space.values())
        self.discrete = any(parameter.size for parameter in parameters)
        """Whether any parameter is."""

        ladders = [_ladder(p) for p in parameters if isinstance(p, Numeric)]
        self._first_rungs, self._spans = np.array(ladders).reshape(-1, 2).T
        self._even = (self._first_rungs > 0) & (self._spans == 0)

    def encode(self, point: Point) -> Units:
        row = self._space.encode(point, math.nan)
        return row[self._order] if self.numbers < self.count else row

    def units(self, rows: Sequence[Row]) -> Units:
        units = self._space.units(rows, math.nan)
        return units[:, self._order] if self.numbers < self.count else units

    def rows(self, units: Units) -> list[Row]:
        return self._space.rows(units[:, self._inverse] if self.numbers < self.count else units)

    def filled(self, rng: Generator, rows: Units) -> Units:
        """The rows with a value on every axis, for a child in which an inactive one wakes up.

        It comes from another row, or is random where that row has none either.
        """
        if not self.conditional:
            return rows
        rows = np.where(np.isnan(rows), rng.permuted(rows, axis=0), rows)
        return np.where(np.isnan(rows), rng.random(rows.shape), rows)

    def rungs(self, numbers: Units) -> Units:
        """About how far one step is from these positions: 0 on a continuum."""
        return np.asarray(self._first_rungs * np.exp(-self._spans * numbers))

    def nudge(self, rng: Generator, rows: Units, chance: float) -> None:
        """Now and then move a stepped number by one step, or draw a choice afresh.

        Members soon agree exactly on a discrete axis, and then no difference can move it.
        """
        hit = rng.random(rows.shape) < chance / self.count
        draws = rng.random(rows.shape)
        numbers, choices = np.s_[..., : self.numbers], np.s_[..., self.numbers :]
        steps = np.copysign(self.rungs(rows[numbers]), draws[numbers] - 0.5)
        rows[numbers] = np.clip(rows[numbers] + hit[numbers] * steps, 0.0, 1.0)
        np.copyto(rows[choices], draws[choices], where=hit[choices])

    def snap(self, rows: Units) -> None:
        """Move evenly stepped numbers to the middle of their cells, where results are encoded."""
        numbers, rungs = rows[..., : self.numbers], np.where(self._even, self._first_rungs, 1.0)
        middles = np.minimum((np.floor(numbers / rungs) + 0.5) * rungs, 1 - rungs / 2)
        np.copyto(numbers, middles, where=self._even)


def mixed_choices(
    rng: Generator, base: Units, plus: Units, minus: Units, weight: Units | float
) -> Units:
    """What base + weight · (plus - minus) means for choices, which can only agree or differ."""
    moved = (plus != minus) & (rng.random(plus.shape) < weight)
    return np.where(moved, plus, base)


def binomial(rng: Generator, shape: tuple[int, ...], rate: Units | float) -> Mask:
    """Which axes come from the mutant: each at this rate, and at least one."""
    mask = rng.random(shape) < rate
    flat = mask.reshape(-1, shape[-1])
    flat[np.arange(len(flat)), (rng.random(len(flat)) * shape[-1]).astype(np.intp)] = True
    return mask


def exponential(rng: Generator, shape: tuple[int, ...], rate: float) -> Mask:
    """Which axes come from the mutant: a run from a random one, which goes on at this rate."""
    count, axes = shape
    lengths = 1 + np.cumprod(rng.random((count, axes - 1)) < rate, axis=1).sum(axis=1)
    offsets = (np.arange(axes) - rng.integers(axes, size=(count, 1))) % axes
    return np.asarray(offsets < lengths[:, None])


def _ladder(number: Numeric) -> tuple[float, float]:
    """A step's length at the low end, and the rate at which it shrinks: 0 unless on a log scale."""
    if not number.size:
        return 0.0, 0.0
    if not (number.log and number.step):
        return 1 / number.size, 0.0
    span = math.log1p(number.size * number.step / number.low)
    return number.step / number.low / span, span
