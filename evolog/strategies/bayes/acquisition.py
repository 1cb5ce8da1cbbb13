"""How much a point promises, as a sum of logarithms that each model adds one term to.

A term takes a model's mean and deviation. It gives its value and its derivatives by those two.
They come as a row for each of the term's models, of which all terms here have one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy.special import erfcx, log_ndtr

from evolog.strategies.bayes.process import Process
from evolog.strategies.kernels import Floats

Slopes: TypeAlias = tuple[Floats, Floats, Floats]
Term: TypeAlias = Callable[[Floats, Floats], Slopes]

LOG_ROOT_TAU = math.log(math.tau) / 2
HOPELESS, CERTAIN = -1e5, 25.0
"""The standard scores between which erfcx neither overflows nor cancels to nothing."""
SOFTNESS = 0.01
"""The gain below which a confidence bound is bent, to stay positive and have a logarithm."""


class Promise(Protocol):
    """The logarithm of the gain on `best` that a mean and a deviation let one hope for."""

    def __call__(self, mean: Floats, deviation: Floats, *, best: Floats) -> Slopes: ...


def log_improvement(mean: Floats, deviation: Floats, *, best: Floats, xi: float = 0.0) -> Slopes:
    """The expected improvement on `best`, in the stable form of Ament et al. (2023)."""
    z = (best - xi - mean) / deviation
    near = np.clip(z, HOPELESS, CERTAIN)
    ratio = math.sqrt(math.pi / 2) * erfcx(near * -math.sqrt(0.5))  # Φ(z) / φ(z)
    linear = np.maximum(z / CERTAIN, 1.0)
    factor = (1.0 + near * ratio) * linear
    value = np.log(deviation * factor) - near * near / 2 - LOG_ROOT_TAU
    by_z = ratio / factor
    return value, -by_z / deviation, (1.0 - by_z * z) / deviation


def log_confidence_bound(mean: Floats, deviation: Floats, *, best: Floats, kappa: float) -> Slopes:
    """How far the optimistic bound lies below `best`."""
    gain = best - mean + kappa * deviation
    by_gain = 1.0 / np.hypot(gain, SOFTNESS)
    return np.arcsinh(gain / SOFTNESS) + math.log(SOFTNESS / 2), -by_gain, kappa * by_gain


def log_chance(mean: Floats, deviation: Floats, *, limit: float, power: float = 1.0) -> Slopes:
    """The probability of a value below `limit`, raised to a power."""
    z = np.maximum((limit - mean) / deviation, HOPELESS)
    value = log_ndtr(z)
    by_z = power * np.exp(-z * z / 2 - LOG_ROOT_TAU - value)
    return power * value, -by_z / deviation, -by_z * z / deviation


def log_deviation(mean: Floats, deviation: Floats) -> Slopes:
    """How little is known, for when there is nothing to improve on yet."""
    return np.log(deviation), np.zeros_like(mean), 1.0 / deviation


class Acquisition(NamedTuple):
    """The sum of the terms, as a function of features. The first term is the objective's."""

    terms: list[tuple[list[Process], Term]]

    def __call__(self, features: Floats) -> Floats:
        total = np.zeros(len(features))
        for processes, term in self.terms:
            means, deviations, _ = zip(*(p.predict(features) for p in processes), strict=True)
            total += term(np.array(means), np.array(deviations))[0].ravel()
        return total

    def with_gradient(self, features: Floats) -> tuple[Floats, Floats]:
        total, gradient = np.zeros(len(features)), np.zeros_like(features)
        for processes, term in self.terms:
            means, deviations, pulls = zip(*(p.predict(features) for p in processes), strict=True)
            value, *slopes = term(np.array(means), np.array(deviations))
            total += value.ravel()
            for pull_back, by_mean, by_deviation in zip(pulls, *slopes, strict=True):
                gradient += pull_back(by_mean, by_deviation)
        return total, gradient

    def lengths(self) -> Floats:
        """Each feature's shortest length scale among the goals."""
        return np.asarray(np.min([process.lengths for process in self.terms[0][0]], axis=0))
