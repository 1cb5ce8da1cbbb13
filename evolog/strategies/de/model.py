"""A quadratic model of the latest results, to screen children with and to steer some of them."""

import math
from functools import cache
from typing import Self

import numpy as np

from evolog.space import Units
from evolog.strategies.de.axes import Axes, Indices

MOST_COUPLED = 24
"""With more numbers than this, products of two axes cost too much to fit, and are left out."""
MOST_TERMS = 350
"""A space that would need more terms than this has no model."""
RESULTS_A_TERM = 2.0

LEVEL = 0.3
"""Results worse than this quantile weigh ever less, so that the fit is about relative errors."""
RIDGE = 1e-3
"""The penalty on curvature. Slopes get its square."""
SCARCE_RIDGE = 3e-2
"""The penalty on products of two axes, while there are fewer results than terms."""
SMALLEST_SCALE = 1e-15


class Sample:
    """The latest results: for each, its row, and its losses followed by its excesses."""

    def __init__(self, axes: Axes, goals: int, constraints: int) -> None:
        self.terms = 1 + axes.numbers + len(_pairs(axes.numbers)[0]) + int(axes.options.sum())
        self.goals = goals
        self._capacity = round(RESULTS_A_TERM * self.terms) if self.terms <= MOST_TERMS else 1
        self._fewest = axes.count + 2
        self._rows = np.empty((self._capacity, axes.count))
        self._outcomes = np.empty((self._capacity, goals + constraints))
        self._count = 0

    def add(self, row: Units, outcome: tuple[float, ...] | float) -> None:
        """Take in a result in place of the oldest. A failure's outcome is infinite."""
        place = self._count % self._capacity
        self._rows[place], self._outcomes[place] = row, outcome
        self._count += 1

    def data(self) -> tuple[Units, Units] | None:
        """The rows and their finite outcomes, if there are enough to fit.

        An infinite outcome counts as the worst finite one. A constraint that all keep is left out.
        """
        count = min(self._count, self._capacity)
        rows, outcomes = self._rows[:count], self._outcomes[:count]
        if count < self._fewest:
            return None
        if not (finite := np.isfinite(outcomes)).all():
            if not finite.any(axis=0).all():
                return None
            low = outcomes.min(axis=0, where=finite, initial=np.inf)
            outcomes = outcomes.clip(low, outcomes.max(axis=0, where=finite, initial=-np.inf))
        if outcomes.shape[1] > self.goals:
            binding = outcomes.max(axis=0) > 0
            binding[: self.goals] = True
            outcomes = outcomes[:, binding]
        # A quarter of the difference between two floats can be added to another with no overflow.
        return rows, outcomes / 4


class Model:
    """A ridge regression of each outcome on the numbers, their products, and the choices.

    It works in whitened coordinates, in which the sample is a round cloud around `centre`. So it
    depends neither on the objective's scale nor on how far the population has contracted.
    """

    def __init__(self, axes: Axes, centre: Units, rows: Units, outcomes: Units) -> None:
        self._axes, self._centre = axes, centre[: axes.numbers]
        self._pairs = _pairs(axes.numbers)
        self._choice = (
            np.repeat(np.arange(len(axes.options)), axes.options) if axes.options.size else None
        )
        self._floor = outcomes.min(axis=0)
        self._unit, weights, targets = _weighed(outcomes - self._floor)
        if axes.conditional:
            rows = np.where(np.isnan(rows), centre, rows)
        self._whiten((rows[:, : axes.numbers] - self._centre) * weights[:, None], weights)
        self._fit(self._terms(rows) * weights, targets, weights)

    @classmethod
    def of(cls, axes: Axes, sample: Sample, centre: Units) -> Self | None:
        """The model of a sample around the best member, if the sample allows one."""
        data = sample.data()
        return None if data is None else cls(axes, centre, *data)

    def predict(self, rows: Units) -> Units:
        """A row for each outcome and a column for each of these rows, in the outcome's own unit."""
        return self._coefficients.T @ self._terms(rows)

    def violations(self, predicted: Units, goals: int) -> Units:
        """How far each prediction oversteps the constraints."""
        excesses = predicted[goals:] + (self._floor / self._unit)[goals:, None]
        return np.asarray(np.maximum(excesses, 0.0).sum(axis=0))

    def descend(self, numbers: Units, damping: Units) -> Units:
        """Move each row by a damped Newton step on the only outcome, by at most the cloud's radius.

        The damping is in units of the model's error. So rows gather where the model is sure that
        it matters, as across a valley, and stay apart where it isn't, as along it.
        """
        count = len(self._centre)
        slopes, products = np.split(
            self._coefficients[1 : 1 + count + len(self._pairs[0]), 0], [count]
        )
        hessian = np.zeros((count, count))
        hessian[self._pairs] = products
        hessian = hessian + hessian.T
        curvatures, directions = np.linalg.eigh(hessian)
        curvatures = np.maximum(curvatures, 0.0)
        gradients = ((numbers - self._centre) @ self._to_round.T @ hessian + slopes) @ directions
        least = (np.abs(gradients) / (REACH * math.sqrt(count)) - curvatures).max(axis=1)
        damping = np.maximum(damping * self._error + SMALLEST_SCALE, least)
        steps = gradients / (curvatures + damping[:, None])
        return np.asarray(numbers - steps @ (self._from_round @ directions).T)

    def _whiten(self, offsets: Units, weights: Units) -> None:
        covariance = offsets.T @ offsets / (weights @ weights)
        variances = covariance.diagonal() + SMALLEST_SCALE**2
        if self._axes.discrete:
            variances = variances + (self._axes.rungs(self._centre) / 4) ** 2
        if len(variances) > MOST_COUPLED:
            covariance[:] = 0.0
        np.fill_diagonal(covariance, variances * (1 + JITTER))
        self._from_round = np.linalg.cholesky(covariance)
        self._to_round = np.linalg.inv(self._from_round)

    def _terms(self, rows: Units) -> Units:
        """A row for each term, and a column for each of these rows."""
        count, (first, second) = len(self._centre), self._pairs
        terms = np.empty((1 + count + len(first), len(rows)))
        terms[0] = 1.0
        round_ = np.matmul(
            self._to_round, (rows[:, :count] - self._centre).T, out=terms[1 : count + 1]
        )
        np.multiply(round_.take(first, axis=0), round_.take(second, axis=0), out=terms[count + 1 :])
        if self._choice is None:
            return terms
        options = self._axes.options
        taken = np.minimum((rows[:, count:] * options).astype(np.intp), options - 1)
        taken += np.cumsum(options) - options
        return np.vstack([terms, taken.T[self._choice] == np.arange(len(self._choice))[:, None]])

    def _fit(self, terms: Units, targets: Units, weights: Units) -> None:
        """`terms` and `targets` come weighted."""
        (size, results), count = terms.shape, len(self._centre)
        mass = weights @ weights
        ridge = np.full(size, RIDGE * mass / results)
        ridge[: count + 1] *= RIDGE
        if results < 1.1 * size:
            ridge[2 * count + 1 :] *= SCARCE_RIDGE / RIDGE
        gram = terms @ terms.T
        gram.flat[:: size + 1] += ridge
        self._coefficients = np.linalg.solve(gram, terms @ targets)
        target = targets[:, 0]
        misses = self._coefficients[:, 0] @ terms - target
        freedom = max(1 - size / results, 0.1)
        self._error = math.sqrt(misses @ misses / mass / freedom)
        spread = target - weights * (weights @ target / mass)
        self.is_sharp = (
            targets.shape[1] == 1
            and count > 0
            and self._error**2 < SHARP**2 * (spread @ spread) / mass
        )
        """Whether there is one outcome, and the model explains enough of it to `descend` on."""


REACH = 0.67
SHARP = 0.5
JITTER = 1e-10


def _weighed(heights: Units) -> tuple[Units, Units, Units]:
    """Each outcome's unit, each result's weight, and the weighted heights in those units."""
    if heights.shape[1] > 1:
        unit = heights.max(axis=0)
        unit[unit == 0] = 1.0
        return unit, np.ones(len(heights)), heights / unit
    ordered = np.sort(heights[:, 0])
    level = ordered[int(LEVEL * len(ordered))] or ordered[-1] or 1.0
    weights = level / (level + heights[:, 0])
    return np.array([level]), weights, (1 - weights)[:, None]


@cache
def _pairs(numbers: int) -> tuple[Indices, Indices]:
    """The two axes of each product, squares first."""
    first, second = np.triu_indices(numbers if numbers <= MOST_COUPLED else 0, 1)
    return np.r_[:numbers, first], np.r_[:numbers, second]
