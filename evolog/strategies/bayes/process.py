"""Gaussian process regression, after Rasmussen and Williams (2006), chapters 2, 4 and 5."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import minimize

from evolog.strategies.kernels import Floats, Kernel

# Normal priors on the logarithms of the kernel's parameters, as (mean, deviation, low, high).
LENGTH = (math.log(0.25), 0.75, math.log(0.005), math.log(100.0))
"""For one axis. It grows with the root of their number, as distances do (Hvarfner et al., 2024)."""
TREND = (0.0, 1.0, math.log(1e-3), math.log(100.0))
SIGNAL = (0.0, 1.0, math.log(0.05), math.log(100.0))
NOISE = (math.log(1e-3), 3.0, math.log(1e-6), math.log(2.0))
VARIANCES = 3
"""How many of the parameters follow the length scales."""

FIT_STEPS = 15
JITTER = 1e-6
"""The noise of a value that is taken as exact. It keeps the covariance positive definite."""


class Evaluated(NamedTuple):
    """Basis functions at some features: their expected sum, and each times its weight's spread."""

    mean: Floats
    scaled: Floats
    pull_back: Callable[[Floats, Floats], Floats]
    """From a function's derivatives by those two to its gradient by features."""


Basis: TypeAlias = Callable[[Floats], Evaluated]
"""Known functions, of which the unknown one may hold any amounts. See section 2.7."""


class Data(NamedTuple):
    """What a process is fitted to."""

    features: Floats
    axes: NDArray[np.intp]
    """For each feature, the axis whose length scale it takes."""
    targets: Floats
    """Standardised, as the priors assume."""
    noise_shares: Floats
    """Each target's noise, as a multiple of that of one result."""
    basis: Basis | None = None


class Prediction(NamedTuple):
    mean: Floats
    deviation: Floats
    pull_back: Callable[[Floats, Floats], Floats]
    """From a function's derivatives by the mean and the deviation to its gradient by features."""


class Process:
    """The posterior over a function, given data and the kernel's parameters.

    The function is a sum of a random plane and of what the kernel describes. The plane carries a
    slope on into regions without data, where the kernel alone falls back to the mean.

    `logs` holds the logarithms of each axis's length scale, and of the variances of the plane's
    slopes, the signal and the noise. The constant mean is the likeliest, unless `level` gives it.
    """

    def __init__(self, kernel: Kernel, logs: Floats, data: Data, level: float | None = None):
        self._kernel, self._logs, self._data = kernel, logs, data
        self.lengths: Floats = np.exp(logs[data.axes])
        """The length scale of each feature."""
        self._trend, self._signal, self._noise = np.exp(logs[-VARIANCES:])
        self._scaled = data.features / self.lengths
        self._norms = _squared_norms(self._scaled)
        covariance, self._correlations, self._slopes = self._covary(self._scaled)
        self._based, targets = data.basis and data.basis(data.features), data.targets
        if self._based:
            covariance += self._based.scaled @ self._based.scaled.T
            targets = targets - self._based.mean
        covariance.flat[:: len(covariance) + 1] += self._noise * data.noise_shares + JITTER
        factor, _ = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        self._whiten, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
        ones, targets = self._whiten.sum(axis=1), self._whiten @ targets
        self._level = ones @ targets / (ones @ ones) if level is None else level
        self._residuals = targets - self._level * ones
        self._weights = self._residuals @ self._whiten

    def predict(self, features: Floats) -> Prediction:
        """The function's mean and deviation, without noise. Equations 2.25 and 2.26."""
        scaled = features / self.lengths
        covariances, _, slopes = self._covary(scaled)
        level, variance = self._level, self._signal + self._trend * _squared_norms(scaled)
        known, based = self._based, self._data.basis and self._data.basis(features)
        if known and based:
            covariances += based.scaled @ known.scaled.T
            level, variance = level + based.mean, variance + _squared_norms(based.scaled)
        whitened = covariances @ self._whiten.T
        deviation = np.sqrt(np.maximum(variance - _squared_norms(whitened), JITTER**2))

        def pull_back(by_mean: Floats, by_deviation: Floats) -> Floats:
            by_variance = (by_deviation / deviation)[:, None]
            pulls = by_mean[:, None] * self._weights - by_variance * (whitened @ self._whiten)
            planar = pulls @ self._scaled + by_variance * scaled
            sloped = pulls * slopes
            curved = sloped.sum(axis=1)[:, None] * scaled - sloped @ self._scaled
            gradient: Floats = (self._trend * planar + 2.0 * self._signal * curved) / self.lengths
            if known and based:
                by_scaled = pulls @ known.scaled + by_variance * based.scaled
                gradient += based.pull_back(by_mean, by_scaled)
            return gradient

        return Prediction(level + covariances @ self._weights, deviation, pull_back)

    def expansion(self) -> tuple[float, Floats, Floats]:
        """The mean: its level, and each datum's weight in the kernel's sum and in the plane's."""
        return float(self._level), self._signal * self._weights, self._trend * self._weights

    def assuming(self, features: Floats, targets: Floats) -> Self:
        """The posterior if the function were known to take these values too."""
        known = self._data
        data = Data(
            np.vstack([known.features, features]),
            known.axes,
            np.concatenate([known.targets, targets]),
            np.concatenate([known.noise_shares, np.zeros(len(targets))]),
            known.basis,
        )
        return type(self)(self._kernel, self._logs, data, self._level)

    def misfit(self) -> tuple[float, Floats]:
        """The negative log marginal likelihood, and its gradient by `logs`. Equations 5.8, 5.9."""
        value = self._residuals @ self._residuals / 2 - np.log(self._whiten.diagonal()).sum()
        by_covariance = self._whiten.T @ self._whiten
        by_covariance -= self._weights[:, None] * self._weights
        by_noise = self._noise * (by_covariance.diagonal() @ self._data.noise_shares) / 2
        by_signal = self._signal * np.vdot(by_covariance, self._correlations) / 2
        pulls = by_covariance * self._slopes
        # The sum over pairs of pull times squared difference, without an array for each feature.
        spread = self._scaled * (pulls.sum(axis=1)[:, None] * self._scaled - pulls @ self._scaled)
        by_plane = self._trend * (self._scaled * (by_covariance @ self._scaled)).sum(axis=0)
        by_feature = -2.0 * self._signal * spread.sum(axis=0) - by_plane
        by_length = np.bincount(self._data.axes, by_feature, minlength=len(self._logs) - VARIANCES)
        return value, np.append(by_length, [by_plane.sum() / 2, by_signal, by_noise])

    def _covary(self, scaled: Floats) -> tuple[Floats, Floats, Floats]:
        """The covariances with the data, and the kernel's correlations and slopes."""
        products = scaled @ self._scaled.T
        squares = self._norms - 2.0 * products
        squares += _squared_norms(scaled)[:, None]
        correlations, slopes = self._kernel(np.abs(squares, out=squares))
        products *= self._trend
        products += self._signal * correlations
        return products, correlations, slopes


def _squared_norms(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def prior(dimensions: int) -> Floats:
    """The means, deviations, lows and highs of `logs`, as four rows."""
    table = np.array([LENGTH] * dimensions + [TREND, SIGNAL, NOISE]).T
    table[0, :dimensions] += math.log(dimensions) / 2
    return table


def fit(kernel: Kernel, start: Floats, data: Data) -> Floats:
    """Climb from `start` toward the kernel's most probable parameters."""
    means, deviations, lows, highs = prior(len(start) - VARIANCES)

    def cost(standard: Floats) -> tuple[float, Floats]:
        value, gradient = Process(kernel, means + deviations * standard, data).misfit()
        return float(value + standard @ standard / 2), gradient * deviations + standard

    start, lows, highs = ((logs - means) / deviations for logs in (start, lows, highs))
    found = minimize(
        cost,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=np.column_stack([lows, highs]),
        options={"maxfun": FIT_STEPS, "ftol": 1e-4, "gtol": 0.05},
    )
    logs: Floats = means + deviations * found.x
    return logs
