"""Rough models of losses in any units: Gaussian processes with a fixed kernel, in numpy alone."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from evolog.engine.strategy import Lesson
from evolog.space import Space, Units
from evolog.strategies.kernels import Floats, matern, squared_distances
from evolog.strategies.penalties import LARGEST

Mask: TypeAlias = NDArray[np.bool]

LENGTH = 0.35
"""The kernel's length scale, over the root of the number of axes, as distances grow with that."""
UNLIKE = 0.3
"""The squared distance between two values of a choice."""
NOISE = 0.05
"""The variance that a fixed kernel is not expected to explain."""


class Kernel:
    """The correlation between rows of unit positions, on some of the axes."""

    def __init__(self, space: Space, axes: Mask) -> None:
        is_choice = space.unordered()
        self._numbers, self._choices = axes & ~is_choice, axes & is_choice
        self._rate = 1 / (LENGTH**2 * max(axes.sum(), 1))

    def __call__(self, rows: Units, others: Units, more: Floats | float = 0.0) -> Floats:
        """The correlation of each pair. `more` is added to their squared distance."""
        one, other = (np.nan_to_num(x[:, self._numbers], nan=0.5) for x in (rows, others))
        squares = squared_distances(one, other) + more
        one, other = (np.nan_to_num(x[:, self._choices], nan=-1.0) for x in (rows, others))
        for ours, theirs in zip(one.T, other.T, strict=True):
            squares += UNLIKE * (ours[:, None] != theirs)
        return matern(self._rate * squares)[0]


class Sketch:
    """What one earlier run says of the heights of each goal."""

    def __init__(self, lesson: Lesson, space: Space) -> None:
        self.units, self.heights = lesson.units, heights(lesson.losses, lesson.feasible)
        self._kernel = Kernel(space, varied(lesson.units))
        self._offsets = np.square(lesson.others).sum(axis=1)
        apart = squared_distances(lesson.others, lesson.others)
        covariance = self._kernel(lesson.units, lesson.units, apart) + NOISE * np.eye(len(apart))
        solved = np.linalg.solve(covariance, np.column_stack([np.ones(len(apart)), self.heights]))
        self._level = solved[:, 1:].sum(axis=0) / solved[:, 0].sum()
        self._weights = solved[:, 1:] - solved[:, :1] * self._level

    def __call__(self, rows: Units) -> Floats:
        """The heights at these rows, with a column for each goal."""
        correlations = self._kernel(rows, self.units, self._offsets)
        return np.asarray(self._level + correlations @ self._weights)


def heights(losses: Floats, feasible: Mask) -> Floats:
    """Each column of losses, standardised, by the logarithm of its gap to the best.

    So no unit or offset counts, and no outlier hides the differences among the good results. What
    failed or broke a constraint is as high as the worst. A goal with no result is flat.
    """
    result = np.zeros(losses.shape)
    for own, column in zip(result.T, losses.T, strict=True):
        if (is_good := feasible & np.isfinite(column)).any():
            gaps = column[is_good].clip(-LARGEST, LARGEST)
            gaps -= gaps.min()
            typical = np.median(gaps[gaps > 0]) if gaps.any() else 1.0
            own[is_good] = np.log(gaps + typical) - np.log(typical)
            own[~is_good] = max(own.max(), 1.0)
            own[:] = (own - own.mean()) / (own.std() or 1.0)
    return result


def varied(units: Units) -> Mask:
    """The axes on which some rows differ. A run says nothing of the others."""
    filled = np.nan_to_num(units, nan=-1.0)
    return np.asarray((filled != filled[0]).any(axis=0))
