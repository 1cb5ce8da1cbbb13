"""The search distribution of CMA-ES, and how it adapts.

Rates and weights are the defaults of Hansen's tutorial (2016). A point that was drawn before the
last update enters as an injected solution does (Hansen, 2011).
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evolog.space import Units
from evolog.strategies.de.local.bench import mirrored

MOST_ELONGATED = 1e15
"""The largest ratio of two variances."""
BENDING, MOST_BEND = 0.1, 2.0
"""How far an update goes towards a Hessian's shape, and the largest log-ratio that it heeds."""
ROUNDNESS = 0.01
"""The share of a few rows' mean variance that is added in each direction, as they may lie flat."""
TINY = 1e-12


class Normal:
    """A normal distribution in the unit cube, and the two evolution paths that adapt it."""

    def __init__(self, mean: Units, covariance: Units) -> None:
        self.mean, self._sigma = mean, 1.0
        self._sigma_path = self._path = np.zeros(len(mean))
        self._set(covariance)

    @classmethod
    def round(cls, mean: Units, sigma: float) -> "Normal":
        return cls(mean, sigma**2 * np.eye(len(mean)))

    @classmethod
    def like(cls, rows: Units, mean: Units, widest: float) -> "Normal":
        """One that is spread as these rows are, up to this standard deviation."""
        offsets = rows - rows.mean(axis=0)
        variances, directions = np.linalg.eigh(offsets.T @ offsets / len(rows))
        variances = np.minimum(variances + ROUNDNESS * variances.mean() + TINY**2, widest**2)
        return cls(mean, directions * variances @ directions.T)

    @property
    def width(self) -> float:
        """The largest standard deviation."""
        return self._sigma * self._longest

    def frame(self) -> tuple[Units, Units]:
        """The symmetric matrices that whiten a step from the mean, and that undo it."""
        return self._inverse_root / self._sigma, self._root * self._sigma

    def draw(self, rng: Generator, count: int) -> Units:
        """Points that may lie outside the unit cube. They stand for their mirror images in it."""
        steps = rng.standard_normal((count, len(self.mean))) @ self._root
        return np.asarray(self.mean + self._sigma * steps)

    def update(self, rows: Units, hessian: Units | None = None) -> None:
        """Learn from a generation, best first, and from the Hessian in whitened coordinates."""
        n, rates = len(self.mean), _rates(len(self.mean), len(rows))
        # A bad draw counts as drawn. Its image would make a narrow valley seem narrower yet.
        rows = np.where(rates.weights[:, None] > 0, mirrored(rows), rows)
        weights, steps = rates.weights, (rows - self.mean) / self._sigma

        # A good step is cut to a plausible length, and a bad one is set to the usual length.
        norms = np.maximum(np.linalg.norm(steps @ self._inverse_root, axis=1), TINY)
        longest = math.sqrt(n) + 2 * n / (n + 2)
        lengths = np.where(weights > 0, np.minimum(norms, longest), math.sqrt(n))
        steps *= (lengths / norms)[:, None]
        self._move(np.maximum(weights, 0.0) @ steps, rates)

        kept = self._covariance if hessian is None else self._bent(hessian)
        self._set(
            (1 - rates.rank_one - rates.rank_mu * weights.sum()) * kept
            + rates.rank_one * np.outer(self._path, self._path)
            + rates.rank_mu * (steps.T * weights) @ steps
        )

    def _move(self, step: Units, rates: "_Rates") -> None:
        n, whitened = len(step), step @ self._inverse_root
        self.mean = self.mean + self._sigma * step
        self._sigma_path = _cumulated(self._sigma_path, whitened, rates.sigma, rates.mass)
        expected = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
        length = math.sqrt(self._sigma_path @ self._sigma_path) / expected
        self._sigma *= math.exp(min(1.0, rates.sigma / rates.damping * (length - 1)))
        is_steady = length < 1.4 + 2 / (n + 1)
        self._path = _cumulated(self._path, is_steady * step, rates.path, rates.mass)

    def _bent(self, hessian: Units) -> Units:
        """The covariance with the same volume, but nearer to the inverse of the Hessian.

        Glasmachers and Krause (2020) do so with curvatures that they measure along lines.
        """
        curvatures, directions = np.linalg.eigh(hessian)
        logs = np.log(np.abs(curvatures) / (np.abs(curvatures).max() or 1.0) + TINY)
        logs = (logs - np.sort(logs)[len(logs) // 2]).clip(-MOST_BEND, MOST_BEND)
        root = self._root @ directions * np.exp(BENDING / 2 * (logs.mean() - logs))
        return np.asarray(root @ root.T)

    def _set(self, covariance: Units) -> None:
        values, vectors = np.linalg.eigh(covariance)
        roots = np.sqrt(np.maximum(values, values[-1] / MOST_ELONGATED))
        self._covariance, self._longest = covariance, float(roots[-1])
        self._root, self._inverse_root = vectors * roots @ vectors.T, vectors / roots @ vectors.T


class _Rates(NamedTuple):
    weights: Units
    mass: float
    """The effective number of parents."""
    sigma: float
    damping: float
    path: float
    rank_one: float
    rank_mu: float


@lru_cache(maxsize=64)
def _rates(n: int, size: int) -> _Rates:
    raw = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))
    good, bad = raw[raw > 0], raw[raw <= 0]
    mass, bad_mass = good.sum() ** 2 / (good @ good), bad.sum() ** 2 / (bad @ bad)
    sigma = (mass + 2) / (n + mass + 5)
    damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1) + sigma
    path = (4 + mass / n) / (n + 4 + 2 * mass / n)
    one = 2 / ((n + 1.3) ** 2 + mass)
    mu = min(1 - one, 2 * (0.25 + mass + 1 / mass - 2) / ((n + 2) ** 2 + mass))
    negative = min(1 + one / mu, 1 + 2 * bad_mass / (mass + 2), (1 - one - mu) / (n * mu))
    weights = np.r_[good / good.sum(), -negative * bad / bad.sum()]
    return _Rates(weights, mass, sigma, damping, path, one, mu)


def _cumulated(path: Units, step: Units, rate: float, mass: float) -> Units:
    return (1 - rate) * path + math.sqrt(rate * (2 - rate) * mass) * step
