"""A monotone map from losses in any units to targets that a Gaussian process fits well."""

import numpy as np

from evolog.strategies.kernels import Floats
from evolog.strategies.penalties import LARGEST

KNEE = 2.5
"""How far above the median, in spreads, losses start to count by their logarithm."""
WIDEST_GAP = 3.0
"""The most spreads between one target and the next. It takes the sting out of outliers."""
WIDEST_MARGIN = 4.0
"""A squeezed excess is clipped to this, about 27 times the typical one."""
LEAST_TYPICAL = 0.05
"""The least typical excess, as a share of a large one. Results that crowd along a band would
otherwise squeeze a smooth metric into a step."""
LEAST_SPREAD = 0.1
"""Keeps excesses that are all but equal from being stretched into large differences."""


class Warp:
    """Standardises losses, and squeezes the bad ones, whose exact size matters little.

    The unit is the spread of the better half. So neither the losses' offset, nor their scale, nor
    a diverged trial hides the differences among the good ones.
    """

    def __init__(self, losses: Floats) -> None:
        self._knots = np.unique(np.clip(losses, -LARGEST, LARGEST))
        self.flat = len(self._knots) < 2
        if self.flat:
            self._knots = self._knots[0] + np.array([0.0, max(abs(self._knots[0]), 1.0)])
        good, median = np.interp([0.1, 0.5], np.linspace(0, 1, len(self._knots)), self._knots)
        spreads = (self._knots - median) / max(median - good, 1 / LARGEST)
        squeezed = np.minimum(spreads, KNEE * np.arcsinh(np.abs(spreads) / KNEE))
        heights = np.cumsum(np.clip(np.diff(squeezed, prepend=squeezed[0]), 1e-12, WIDEST_GAP))
        targets = np.interp(losses, self._knots, heights)
        self._heights = (heights - targets.mean()) / (1.0 if self.flat else targets.std())

    def __call__(self, losses: Floats) -> Floats:
        return np.asarray(np.interp(losses, self._knots, self._heights))

    def undo(self, targets: Floats) -> Floats:
        """The losses at these targets. Beyond those seen, the map goes on at its mean slope."""
        knots, heights = self._knots, self._heights
        middle = (len(knots) - 1) // 2
        below = (knots[middle + 1] - knots[0]) / (heights[middle + 1] - heights[0])
        above = (knots[-1] - knots[middle]) / (heights[-1] - heights[middle])
        beyond = targets - np.clip(targets, heights[0], heights[-1])
        slopes = np.where(beyond < 0, below, above)
        return np.asarray(np.interp(targets, heights, knots) + beyond * slopes)


def squeezed(excesses: Floats) -> Floats:
    """A bound's excesses in units of the typical one, with the large ones by their logarithm."""
    clipped = np.clip(excesses, -LARGEST, LARGEST)
    sizes = np.abs(clipped[clipped != 0])
    middle, large = np.quantile(sizes, [0.5, 0.9]) if len(sizes) else (1.0, 1.0)
    typical = max(middle, LEAST_TYPICAL * large, 1 / LARGEST)
    return np.asarray(np.arcsinh(clipped / typical))


def margins(excesses: Floats) -> tuple[Floats, float]:
    """Standardised targets for a bound's excesses, and the target at which it is just kept."""
    # An excess that never goes below 0 would leave the model unsure of every feasible point.
    targets = np.clip(squeezed(excesses), -WIDEST_MARGIN, WIDEST_MARGIN) - (excesses == 0)
    centre, spread = targets.mean(), max(targets.std(), LEAST_SPREAD)
    return (targets - centre) / spread, float(-centre / spread)
