"""Where unfinished learning curves will end, as far as those that got further can tell.

The steps are cut at a few *knots*. What a curve gains from one knot to the next is a Gaussian
process of its level, its slope and its trial's point, fitted to the curves that have both knots.
A forecast goes from knot to knot, and the variances add up. This is the autoregressive model of
Kennedy and O'Hagan (2000) with each link fitted by itself, so it costs a few small solves.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evolog.engine.strategy import Curve
from evolog.strategies.kernels import Floats, matern, squared_distances
from evolog.strategies.penalties import LARGEST

Flags: TypeAlias = NDArray[np.bool_]

KNOT_RATIO = 1.4
"""The least ratio of one knot to the last."""
HEADROOM = 2.0
"""How far below the lowest loss the logarithm's pole lies, in distances up to the median."""
PERSISTENCE = 0.4
"""The share of its slope that a curve is expected to keep, before there is any evidence."""
LENGTH = 0.35
"""The length scale of the points, for one axis. It grows with the root of their number."""
SHARED, BY_SLOPE, BY_LEVEL, BY_POINT, NOISE = 2.0, 0.3, 1.5, 1.0, 0.05
"""The parts of a gain's prior variance."""
TYPICAL_GAIN, PRIOR_WEIGHT = 0.05, 3.0
"""The unit of those parts over a doubling of the step, and how many curves that guess is worth."""


class Forecast(NamedTuple):
    """Normal beliefs about the last losses, on a scale that `losses` undoes."""

    means: Floats
    deviations: Floats
    pole: float
    unit: float

    def losses(self) -> Floats:
        """The means in the units of the reports."""
        return np.asarray(self.pole + self.unit * np.exp(np.minimum(self.means, 100.0)))


def forecast(
    units: Floats,
    unordered: Flags,
    curves: Sequence[Curve],
    finished: Sequence[bool],
    horizon: float = 0,
) -> Forecast:
    """Each curve's loss at `horizon`, or else the furthest step. Their last must be finite.

    `units` has each one's point, and `unordered` marks the axes of choices. A finished curve stays
    at its last loss.
    """
    ends = np.array([max(curve[-1][0], 1) for curve in curves], float)
    knots = _knots(ends[~np.asarray(finished)], horizon or ends.max())
    table = np.array([_at(curve, np.concatenate([knots, knots / 2])) for curve in curves])
    is_known = (knots <= ends[:, None]) | np.asarray(finished)[:, None]
    lasts = np.clip([curve[-1][1] for curve in curves], -LARGEST, LARGEST)
    lowest = table.min()
    unit = max(np.median(lasts) - lowest, 1e-3 * (lasts.max() - lowest), 1e-9 * abs(lowest), 1e-200)
    pole = lowest - HEADROOM * unit
    levels, halfway = np.split(np.log((table - pole) / unit).T, 2)
    slopes, variances, likeness = (
        levels - halfway,
        np.zeros(len(curves)),
        _likeness(units, unordered),
    )
    for link, doublings in enumerate(np.log2(knots[1:] / knots[:-1])):
        known = is_known[:, link + 1]
        gains = (levels[link + 1] - levels[link]) / doublings
        gains, doubts = _gains(likeness, levels[link], slopes[link], gains, known)
        levels[link + 1, ~known] = levels[link, ~known] + gains * doublings
        slopes[link + 1, ~known] = gains
        variances[~known] += doubts * doublings**2
    return Forecast(levels[-1], np.sqrt(variances), pole, unit)


def _knots(ends: Floats, horizon: float) -> Floats:
    """The steps at which curves break off, less those that follow another closely."""
    knots: list[float] = []
    for step in np.unique(ends[ends < horizon]):
        if not knots or step >= KNOT_RATIO * knots[-1]:
            knots.append(step)
    return np.array([*knots, horizon], float)


def _at(curve: Curve, steps: Floats) -> Floats:
    own, losses = np.array([pair for pair in curve if math.isfinite(pair[1])]).T
    return np.asarray(np.interp(steps, own, np.clip(losses, -LARGEST, LARGEST)))


def _likeness(units: Floats, unordered: Flags) -> Floats:
    """The correlations of the points. Any two choices are equally far apart."""
    numbers, choices = np.nan_to_num(units[:, ~unordered], nan=0.5), units[:, unordered]
    squares = squared_distances(numbers, numbers)
    for column in np.nan_to_num(choices, nan=0.5).T:
        squares += (column[:, None] != column) / 2
    return matern(squares / (max(len(unordered), 1) * LENGTH**2))[0]


def _gains(
    likeness: Floats, levels: Floats, slopes: Floats, gains: Floats, known: Flags
) -> tuple[Floats, Floats]:
    """The means and variances of the gains that are not known."""
    expected = PERSISTENCE * slopes
    own = BY_POINT * likeness + NOISE * np.eye(len(levels))
    if not known.any():
        return expected, TYPICAL_GAIN**2 * own.diagonal()
    covariance = own + SHARED
    for weight, trait in ((BY_SLOPE, slopes), (BY_LEVEL, levels)):
        standard = np.tanh((trait - trait[known].mean()) / (2 * trait.std() + 1e-9)) * 2
        covariance += weight * np.outer(standard, standard)
    across, surprises = covariance[np.ix_(known, ~known)], (gains - expected)[known]
    solved = np.linalg.solve(covariance[np.ix_(known, known)], np.column_stack([surprises, across]))
    misfit = PRIOR_WEIGHT * TYPICAL_GAIN**2 + surprises @ solved[:, 0]
    scale = misfit / (PRIOR_WEIGHT + known.sum())
    left = covariance.diagonal()[~known] - np.einsum("ij,ij->j", across, solved[:, 1:])
    return expected[~known] + solved[:, 0] @ across, scale * left
