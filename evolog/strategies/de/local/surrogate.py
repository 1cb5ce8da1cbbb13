"""The model of lq-CMA-ES (Hansen, 2019): linear, then diagonal, then full, as the results allow.

Unlike his, its Hessian is drawn towards the shape of the search distribution, the more so the worse
it fits. That keeps ripples and kinks out of it.
"""

import math
from collections.abc import Collection
from functools import cache

import numpy as np

from evolog.space import Units
from evolog.strategies.de.axes import Indices
from evolog.strategies.de.local.bench import Probe, mirrored
from evolog.strategies.de.local.normal import Normal

RESULTS_A_TERM = 2
"""It is fitted to the latest results, so many for each term of the full model."""
ENOUGH = 1.1
"""The model grows once it has so many results for each term."""
KEPT, TOP_WEIGHT = 0.75, 20.0
"""Only this share of them count, the best ones, with weights that fall from this to 1."""
SHRINKAGE = 1.0
"""The penalty on the Hessian's departure from a sphere, for each share of unexplained variance."""
RIDGE = 1e-8
LATEST, TRUSTED = 15, 0.8
"""It is trusted if it ranks so many of the latest results with this Kendall's tau."""


def depth(axes: int) -> int:
    """How many of the latest results a model takes."""
    return max(LATEST, int(RESULTS_A_TERM * (axes + 1) * (axes + 2) / 2))


def fit(normal: Normal, probes: Collection[Probe]) -> "Surrogate | None":
    """The model of these good probes, which come oldest first. None if they don't fix one."""
    if len(probes) < LATEST:
        return None
    rows, losses = np.array([each.row for each in probes]), np.array([each.loss for each in probes])
    try:
        return Surrogate(normal, rows, losses / 2)  # Halved, so that their differences are finite.
    except np.linalg.LinAlgError:
        return None


class Surrogate:
    """A weighted regression of the losses, in coordinates where the distribution is round."""

    def __init__(self, normal: Normal, rows: Units, losses: Units) -> None:
        self._centre, (self._whitening, self._colouring) = normal.mean, normal.frame()
        count = len(self._centre)
        first, second = _products(count)
        sizes = [size for size in (count, len(first)) if ENOUGH * (1 + count + size) <= len(rows)]
        size = max(sizes, default=0)
        self._first, self._second = first[:size], second[:size]
        self.is_full = size == len(first)

        terms = self._terms(rows)
        kept = losses.argsort()[: math.ceil(max(KEPT * len(rows), ENOUGH * terms.shape[1]))]
        heights = losses[kept] - losses[kept[0]]
        self._coefficients = _regression(terms[kept], heights / heights[-1], count)
        self.is_trusted = _tau(terms[-LATEST:] @ self._coefficients, losses[-LATEST:]) >= TRUSTED

    def ranked(self, rows: Units) -> Units:
        """The draws, best first."""
        return rows[(self._terms(mirrored(rows)) @ self._coefficients).argsort()]

    def hessian(self) -> Units:
        """In the whitened coordinates."""
        half = np.zeros_like(self._whitening)
        half[self._first, self._second] = self._coefficients[1 + len(half) :]
        return half + half.T

    def optimum(self) -> Units:
        """Where a Newton step from the mean leads, damped to the length of a usual draw."""
        count = len(self._centre)
        curvatures, directions = np.linalg.eigh(self.hessian())
        curvatures, reach = np.maximum(curvatures, 0.0), math.sqrt(count)
        slopes = self._coefficients[1 : 1 + count] @ directions
        step = -slopes / (curvatures + max((np.abs(slopes) / reach - curvatures).max(), RIDGE))
        step *= reach / max(reach, math.sqrt(step @ step))
        return np.asarray(self._centre + directions @ step @ self._colouring)

    def _terms(self, rows: Units) -> Units:
        whitened = (rows - self._centre) @ self._whitening
        products = whitened.take(self._first, axis=1) * whitened.take(self._second, axis=1)
        return np.concatenate([np.ones((len(rows), 1)), whitened, products], axis=1)


def _regression(terms: Units, heights: Units, axes: int) -> Units:
    """The coefficients, from results that come best first. A plain fit tells how far to shrink."""
    (count, size), linear = terms.shape, 1 + axes
    weights = np.linspace(TOP_WEIGHT, 1, count)
    terms, heights = terms * weights[:, None], heights * weights
    gram, moments = terms.T @ terms, heights @ terms
    gram.flat[:: size + 1] *= 1 + RIDGE
    coefficients = np.linalg.solve(gram, moments)
    if size > linear:
        errors = heights - terms @ coefficients
        spread = heights - weights * (heights @ weights) / (weights @ weights)
        unexplained = (errors @ errors) / (spread @ spread) * count / (count - size)
        penalty = SHRINKAGE * unexplained * gram.diagonal()[linear:].mean()
        gram.flat[linear * (size + 1) :: size + 1] += penalty
        gram[linear : linear + axes, linear : linear + axes] -= penalty / axes  # The mean is free.
        coefficients = np.linalg.solve(gram, moments)
    if not np.isfinite(coefficients).all():
        raise np.linalg.LinAlgError("The losses are level, or overflow.")
    return np.asarray(coefficients, float)


def _tau(one: Units, other: Units) -> float:
    """Kendall's rank correlation."""
    agreement = np.sign(one[:, None] - one) * np.sign(other[:, None] - other)
    return float(agreement.sum()) / (len(one) * (len(one) - 1))


@cache
def _products(axes: int) -> tuple[Indices, Indices]:
    """The two axes of each product, squares first."""
    first, second = np.triu_indices(axes, 1)
    return np.r_[:axes, first], np.r_[:axes, second]
