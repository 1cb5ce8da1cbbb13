"""Bayesian linear regression that finds out which groups of its features matter.

A weight's prior variance is the product of its group's and its kind's, each the square of a
half-Cauchy variable: a grouped horseshoe. The Gibbs sampler is Makalic and Schmidt's (2016).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from evolog.inspect.evidence import Array

FEWEST_STEPS, EFFORT = 30, 4e9
"""A chain is cut short at this many multiplications. Many points leave it less to find out."""
QUIETEST = 1e-4
"""The least noise, as a share of the targets' variance. It keeps the matrices well conditioned."""
FIRST_NOISE = 0.02
LARGEST = 10.0
"""The most prior variance that a weight may have, on the same scale."""


class Design(NamedTuple):
    """The features of some points. Each of the other arrays has an entry for each column."""

    features: Array
    groups: Array
    """From 0, with no gaps."""
    kinds: Array
    typical: Array
    """A first guess at its weight's variance, for targets whose variance is 1."""


class Draw(NamedTuple):
    """One sample of the posterior."""

    weights: Array
    variances: Array
    """Those of the weights' prior."""
    noise: float


def sample(design: Design, targets: Array, steps: int, rng: np.random.Generator) -> list[Draw]:
    """Draws from a chain of up to so many steps, which takes the rows of targets in turn."""
    points, features = design.features.shape
    cost = points**2 * features if points < features else features**3 / 3
    steps, sampler = min(max(int(EFFORT / cost), FEWEST_STEPS), steps), _Sampler(design, rng)
    return [sampler.step(targets[step % len(targets)]) for step in range(steps)][steps // 3 :]


class _Sampler:
    """A Markov chain, whose targets may change from step to step."""

    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self._design, self._rng, features = design, rng, design.features
        self._gram = features.T @ features if len(features) >= features.shape[1] else None
        self._levels = design.groups, design.kinds
        self._scales = [np.ones(level.max() + 1) for level in self._levels]
        self._noise = FIRST_NOISE

    def step(self, targets: Array) -> Draw:
        """The next sample, for targets whose variance is about 1."""
        variances = np.minimum(self._variances(), LARGEST)
        weights = self._weights(targets, variances)
        for level, scales in zip(self._levels, self._scales, strict=True):
            squares = np.bincount(level, weights**2 / self._variances(), len(scales)) * scales
            auxiliary = self._rng.exponential(size=len(scales)) / (1 + 1 / scales)
            shape = (np.bincount(level, minlength=len(scales)) + 1) / 2
            scales[:] = (auxiliary + squares / 2) / self._rng.gamma(shape)
        misses = targets - self._design.features @ weights
        self._noise = max(misses @ misses / self._rng.chisquare(len(targets)), QUIETEST)
        return Draw(weights, variances, self._noise)

    def _variances(self) -> Array:
        (groups, kinds), (by_group, by_kind) = self._levels, self._scales
        return np.array(self._design.typical * by_group[groups] * by_kind[kinds])

    def _weights(self, targets: Array, variances: Array) -> Array:
        """A draw given the variances, by a matrix as wide as the points or the features, if fewer.

        It corrects a draw from the prior by what that misses (Bhattacharya et al., 2016).
        """
        features, normal = self._design.features, self._rng.standard_normal
        prior = np.sqrt(variances) * normal(len(variances))
        misses = targets - features @ prior - np.sqrt(self._noise) * normal(len(targets))
        if self._gram is None:
            kernel = _with_diagonal((features * variances) @ features.T, self._noise)
            return np.array(prior + variances * (_solve(kernel, misses) @ features))
        precision = _with_diagonal(self._gram.copy(), self._noise / variances)
        return np.array(prior + _solve(precision, misses @ features))


def left_out(features: Array, targets: Array, draws: list[Draw]) -> Array:
    """What the model predicts for each point from all the others, at the draws' mean variances."""
    variances = np.exp(np.mean([np.log(draw.variances) for draw in draws], axis=0))
    noise = np.mean([draw.noise for draw in draws])
    factor = np.linalg.cholesky(_with_diagonal(features.T @ features, noise / variances))
    half = solve_triangular(factor, features.T, lower=True)
    leverage = np.sum(half**2, axis=0)
    return np.array(targets - (targets - half @ targets @ half) / (1 - leverage))


def _with_diagonal(matrix: Array, more: Array | float) -> Array:
    matrix.flat[:: len(matrix) + 1] += more
    return matrix


def _solve(matrix: Array, right: Array) -> Array:
    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return np.array(cho_solve(factor, right, check_finite=False))
