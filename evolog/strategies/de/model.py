"""A quadratic model of the latest results, to screen children with and to steer some of them."""

import math
from collections import deque
from collections.abc import Iterable
from functools import cache

import numpy as np

from evolog.engine.strategy import Problem
from evolog.space import Row, Units
from evolog.strategies.de.axes import Axes, Indices, Mask

MOST_COUPLED = 24
"""With more numbers than this, products of two axes cost too much to fit, and are left out."""
MOST_TERMS = 350
"""A space that would need more terms than this has no model."""
RESULTS_A_TERM, NOISY_RESULTS_A_TERM = 2, 8

LEVEL = 0.3
"""Results worse than this quantile weigh ever less, so that the fit is about relative errors."""
FAILURE = 5.0
"""How many times as far above the best as that quantile a failure counts."""
PLATEAU = 1e-2
"""Penalties differ among themselves, as do the other losses, by under this share of their gap."""
RIDGE = 1e-3
"""The penalty on curvature. Slopes get its square."""
SCARCE, SCARCE_FACTOR = 1.1, 30
"""With fewer results a term than this, the penalty on interactions is so many times as large."""
SHARP = 0.5
"""A model is sharp if its error is under this share of the results' spread."""
REACH = 0.67
"""The longest step along any principal direction, in radii of the sample."""
SMALLEST_SCALE = 1e-15
JITTER = 1e-10
"""Added to the correlations' diagonal, since a sample may lie in a plane."""
ROUNDING = 1e-14
"""A share of the diagonal that keeps the fit regular where the ridge would be rounded away."""


class Sample:
    """The latest results: for each, its row, and its outcomes, which are losses and excesses."""

    def __init__(self, axes: Axes, problem: Problem) -> None:
        self._axes, self._goals = axes, problem.goals
        terms = 1 + axes.numbers + len(_pairs(axes.numbers)[0]) + int(axes.options.sum())
        self.terms = terms if terms <= MOST_TERMS else 0
        depth = NOISY_RESULTS_A_TERM if problem.noisy else RESULTS_A_TERM
        self._latest: deque[tuple[Row, tuple[float, ...] | None]] = deque(maxlen=depth * self.terms)

    def extend(self, results: Iterable[tuple[Row, tuple[float, ...] | None]]) -> None:
        """Take in results in place of the oldest. A failure has no outcomes."""
        self._latest.extend(results)

    def model(self, centre: Units) -> "Model | None":
        """The model around the best member, if there are enough results to fit one.

        A constraint that all results keep is left out. Only a lone outcome may be infinite: among
        several, that counts as the worst finite one.
        """
        if len(self._latest) < self._axes.count + 2:
            return None
        rows, each = zip(*self._latest, strict=True)
        failure = (math.inf,) * len(next(filter(None, each), "1"))
        outcomes = np.array([*zip(*[found or failure for found in each], strict=True)])
        outcomes[0, _is_penalty(outcomes[0])] = np.inf
        finite = np.isfinite(outcomes)
        if not finite.any(axis=1).all():
            return None
        if len(outcomes) > 1:
            low = outcomes.min(axis=1, keepdims=True, where=finite, initial=np.inf)
            high = outcomes.max(axis=1, keepdims=True, where=finite, initial=-np.inf)
            binding = (high[:, 0] > 0) | (np.arange(len(high)) < self._goals)
            outcomes = outcomes.clip(low, high)[binding]
        # Divided by 8, two differences of floats can be added with no overflow.
        return Model(self._axes, centre, self._axes.units(rows), outcomes / 8)


class Model:
    """A ridge regression of each outcome on the numbers, their products, and the choices.

    It works in whitened coordinates, in which the sample is a round cloud around `centre`. So it
    depends neither on the objective's scale nor on how far the population has contracted.
    """

    def __init__(self, axes: Axes, centre: Units, rows: Units, outcomes: Units) -> None:
        """`outcomes` has a row for each outcome, and a column for each of `rows`."""
        self._axes, self._centre = axes, centre[: axes.numbers]
        if axes.conditional:
            rows = np.where(np.isnan(rows), centre, rows)
        lowest = outcomes.min(axis=1, keepdims=True)
        unit, weights, targets = _weighed(outcomes - lowest)
        self._whiten((rows[:, : axes.numbers] - self._centre).T * weights, weights)
        terms = self._terms(rows)
        terms *= weights
        coefficients = self._fit(terms, targets, weights)

        count, (first, second) = axes.numbers, _pairs(axes.numbers)
        self._offsets = coefficients[:, :1]
        if len(outcomes) > 1:
            self._offsets = self._offsets + lowest / unit  # An excess counts from 0.
        self._slopes = coefficients[:, 1 : 1 + count]
        self._products = np.zeros((len(outcomes), count, count))
        self._products[:, first, second] = coefficients[:, 1 + count : 1 + count + len(first)]
        self._effects = coefficients[:, 1 + count + len(first) :]
        self.can_descend = len(outcomes) == 1 and count > 0

    def predict(self, rows: Units) -> Units:
        """A row for each outcome, in a unit of its own, and a column for each of these rows."""
        whitened = self._whitened(rows)
        curved = np.einsum("oar,ar->or", self._products @ whitened, whitened)
        predicted: Units = self._offsets + self._slopes @ whitened + curved
        return predicted + self._effects @ self._chosen(rows) if self._effects.size else predicted

    def descend(self, numbers: Units, damping: Units) -> Units:
        """Move each row by a damped Newton step on the only outcome, within the model's reach.

        The damping is in units of the model's error. So rows gather where the model is sure that
        it matters, as across a valley, and stay apart where it isn't, as along it.
        """
        hessian = self._products[0] + self._products[0].T
        curvatures, directions = np.linalg.eigh(hessian)
        curvatures = np.maximum(curvatures, 0.0)
        gradients = (self._whitened(numbers).T @ hessian + self._slopes) @ directions
        reach = REACH * math.sqrt(len(hessian))
        least = (np.abs(gradients) / reach - curvatures).max(axis=1)
        damping = np.maximum(damping * self._error + SMALLEST_SCALE, least)
        steps = gradients / (curvatures + damping[:, None])
        return np.asarray(numbers - steps @ (self._colouring @ directions).T)

    def _whiten(self, offsets: Units, weights: Units) -> None:
        """`offsets` come weighted."""
        covariance = offsets @ offsets.T / (weights @ weights)
        variances = covariance.diagonal() + SMALLEST_SCALE**2
        if self._axes.discrete:
            variances += (self._axes.rungs(self._centre) / 4) ** 2
        if len(variances) > MOST_COUPLED:
            covariance[:] = 0.0
        covariance.flat[:: len(variances) + 1] = variances * (1 + JITTER)
        self._colouring = np.linalg.cholesky(covariance)
        self._whitening = np.linalg.inv(self._colouring)

    def _whitened(self, rows: Units) -> Units:
        return np.asarray(self._whitening @ (rows[:, : len(self._centre)] - self._centre).T)

    def _chosen(self, rows: Units) -> Units:
        """A row for each value of each choice, with 1 in the columns of the rows that have it."""
        options = self._axes.options
        values = np.minimum((rows[:, len(self._centre) :] * options).astype(np.intp), options - 1)
        chosen = np.zeros((options.sum(), len(rows)))
        chosen[(values + options.cumsum() - options).T, np.arange(len(rows))] = 1.0
        return chosen

    def _terms(self, rows: Units) -> Units:
        whitened, (first, second) = self._whitened(rows), _pairs(len(self._centre))
        products = whitened.take(first, axis=0)
        products *= whitened.take(second, axis=0)
        chosen = [self._chosen(rows)] if self._axes.options.size else []
        return np.concatenate([np.ones((1, len(rows))), whitened, products, *chosen])

    def _fit(self, terms: Units, targets: Units, weights: Units) -> Units:
        """The coefficients for each outcome. `terms` and `targets` come weighted."""
        (size, results), count = terms.shape, len(self._centre)
        mass = weights @ weights
        ridge = np.full(size, RIDGE * mass / results)
        ridge[: count + 1] *= RIDGE
        if results < SCARCE * size:
            ridge[2 * count + 1 :] *= SCARCE_FACTOR
        gram = terms @ terms.T
        gram.flat[:: size + 1] += ridge + ROUNDING * gram.diagonal()
        coefficients = np.linalg.solve(gram, terms @ targets.T).T

        misses = coefficients[0] @ terms - targets[0]
        spread = targets[0] - weights * (weights @ targets[0] / mass)
        self._error = math.sqrt(misses @ misses / mass / max(1 - size / results, 0.1))
        self.is_sharp = self._error < SHARP * math.sqrt(spread @ spread / mass)
        return np.asarray(coefficients)


def _is_penalty(losses: Units) -> Mask:
    """Which losses stand for failures, as they lie on a plateau far above all the others."""
    halves = losses / 2  # so that their differences are finite
    low, top = halves.min(), halves.max(where=halves < np.inf, initial=-np.inf)
    if low < top:
        is_high: Mask = halves >= top - PLATEAU * (top - low)
        if 0 < halves[~is_high].max() - low < PLATEAU * (top - low) and is_high.sum() > 1:
            return is_high
    return np.zeros(len(losses), bool)


def _weighed(heights: Units) -> tuple[Units | float, Units, Units]:
    """Each outcome's unit, each result's weight, and the weighted heights in those units."""
    if len(heights) > 1:
        unit = heights.max(axis=1, keepdims=True)
        unit[unit == 0] = 1.0
        return unit, np.ones(heights.shape[1]), heights / unit
    ordered = np.sort(heights[0])
    finite = ordered[: ordered.searchsorted(np.inf)]
    level = float(finite[int(LEVEL * len(finite))] or finite[-1] or 1.0)
    weights = level / (level + heights[0])
    weights[heights[0] == np.inf] = 1 / (1 + FAILURE)
    return level, weights, 1 - weights[None]


@cache
def _pairs(numbers: int) -> tuple[Indices, Indices]:
    """The two axes of each product, squares first."""
    first, second = np.triu_indices(numbers if numbers <= MOST_COUPLED else 0, 1)
    return np.r_[:numbers, first], np.r_[:numbers, second]
