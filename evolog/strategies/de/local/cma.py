"""The covariance matrix adaptation evolution strategy, with no wait for a generation's end.

Rates and weights are the defaults of Hansen's tutorial (2016). A result that was drawn before the
last update enters as an injected solution does (Hansen, 2011).
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evolog.space import Units
from evolog.strategies.de.local.bench import Bench, Probe, Waiting, mirrored

RESOLUTION = 1e-12
"""It ends when its losses, or its points in the unit cube, differ by less than this share."""
HOPELESS = 0.03
"""Or when its losses differ by less than this share of their gap to the record."""
PATIENCE = 50
"""Or after so many generations whose median loss is no new low."""
GROUPS = 8
"""A generation is drawn in so many parts, so that few points wait in line as it is updated."""
MOST_ELONGATED = 1e15
"""The largest ratio of two variances."""


def evolve(
    bench: Bench, rng: Generator, mean: Units, sigma: float, sizes: tuple[int, int]
) -> Waiting[None]:
    """Search around `mean`, with generations that grow by one from the first size to the second.

    Small ones get downhill sooner, and large ones average over more of the ripples there.
    """
    normal, (size, final) = Normal(mean, sigma), sizes
    out: list[Probe] = []
    level, stale = math.inf, 0
    while stale < PATIENCE and normal.sigma > RESOLUTION:
        while bench.queued or len(done := [each for each in out if each.has_ended]) < size:
            if not bench.queued:
                out += bench.order(normal.draw(rng, max(bench.width, size // GROUPS)))
            yield
        out = [probe for probe in out if not probe.has_ended]
        done.sort(key=lambda probe: probe.loss)
        best, middle = done[0].loss, done[len(done) // 2].loss
        if not middle - best > max(RESOLUTION * abs(best), HOPELESS * (best - bench.record)):
            return
        level, stale = (middle, 0) if middle < level else (level, stale + 1)
        normal.update(np.array([probe.row for probe in done]))
        # With more in flight than a generation, most results would be several updates old.
        size = max(min(size + 1, final), len(out))


class Normal:
    """The search distribution, and the two evolution paths that adapt it."""

    def __init__(self, mean: Units, sigma: float) -> None:
        self.mean, self.sigma = mean, sigma
        self._covariance = self._root = self._inverse_root = np.eye(len(mean))
        self._sigma_path = self._path = np.zeros(len(mean))

    def draw(self, rng: Generator, count: int) -> Units:
        steps = rng.standard_normal((count, len(self.mean))) @ self._root
        return mirrored(self.mean + self.sigma * steps)

    def update(self, rows: Units) -> None:
        """Learn from a generation, best first."""
        n, rates = len(self.mean), _rates(len(self.mean), len(rows))
        weights, steps = rates.weights, (rows - self.mean) / self.sigma
        step = np.maximum(weights, 0.0) @ steps
        self.mean = self.mean + self.sigma * step

        whitened = step @ self._inverse_root
        self._sigma_path = _cumulated(self._sigma_path, whitened, rates.sigma, rates.mass)
        expected = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
        length = np.linalg.norm(self._sigma_path) / expected
        self.sigma *= math.exp(min(1.0, rates.sigma / rates.damping * (length - 1)))
        is_steady = length < 1.4 + 2 / (n + 1)
        self._path = _cumulated(self._path, is_steady * step, rates.path, rates.mass)

        # A good step is cut to a plausible length, and a bad one is set to the usual length.
        norms = np.maximum(np.linalg.norm(steps @ self._inverse_root, axis=1), RESOLUTION)
        longest = math.sqrt(n) + 2 * n / (n + 2)
        lengths = np.where(weights > 0, np.minimum(norms, longest), math.sqrt(n))
        steps *= (lengths / norms)[:, None]
        self._covariance = (
            (1 - rates.rank_one - rates.rank_mu * weights.sum()) * self._covariance
            + rates.rank_one * np.outer(self._path, self._path)
            + rates.rank_mu * (steps.T * weights) @ steps
        )
        values, vectors = np.linalg.eigh(self._covariance)
        roots = np.sqrt(np.maximum(values, values[-1] / MOST_ELONGATED))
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
