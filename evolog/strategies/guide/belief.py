"""A Gaussian process whose basis functions are the sketches of earlier runs.

That is f(x) = Σ wₖ·sketchₖ(x) + own(x), as in Rasmussen and Williams (2006), section 2.7. The
results decide the weights, so an unrelated run comes to count for nothing, and a reversed one to
count in reverse.
"""

import math

import numpy as np

from evolog.space import Units
from evolog.strategies.guide.sketch import NOISE, Kernel
from evolog.strategies.kernels import Floats

TRUST, DOUBT = 0.7, 1.0
"""The mean and the deviation of the sum of the weights, before any result."""
LEVEL = 3.0
"""The deviation of a constant term. The first results may all be good, or all bad."""
OWN = 0.5
"""The variance of what this objective shares with none of the earlier ones."""
HOPE = 2.5
"""A point is judged by its mean less so many deviations. With less, a population lacks spread."""


class Belief:
    """The process at a fixed set of rows, which takes in one of them at a time.

    Each adds a column to a Cholesky factor, and so costs one pass over the rows.
    """

    def __init__(self, units: Units, sketched: Floats, kernel: Kernel) -> None:
        self._units, self._kernel = units, kernel
        self._mean = TRUST * sketched.mean(axis=1)
        weighted = sketched * DOUBT / math.sqrt(sketched.shape[1])
        self._basis = np.column_stack([np.full(len(units), LEVEL), weighted])
        self._variance = OWN + np.square(self._basis).sum(axis=1)
        self._factor: list[Floats] = []

    def take_in(self, place: int, height: float | None = None) -> None:
        """The result at a row. One that is yet to come is believed to be as predicted."""
        column = OWN * self._kernel(self._units, self._units[place : place + 1])[:, 0]
        column += self._basis @ self._basis[place]
        for earlier in self._factor:
            column -= earlier * earlier[place]
        deviation = math.sqrt(max(column[place], 0.0) + NOISE)
        column /= deviation
        if height is not None:
            self._mean += column * (height - self._mean[place]) / deviation
        self._variance -= np.square(column)
        self._factor.append(column)

    def hopes(self) -> Floats:
        """How low each row may be. The very first choice goes by the mean alone."""
        hope = HOPE if self._factor else 0.0
        return np.asarray(self._mean - hope * np.sqrt(self._variance.clip(0.0)))
