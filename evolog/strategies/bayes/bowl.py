"""A bowl around the middle of the space, as a basis function of a loss's process.

Users put their bounds around where they expect the best, so many objectives worsen toward all the
corners alike. A kernel learns that of one corner at a time, and this of all at once. The results
decide how deep it is, and whether it is a bowl at all, or a dome.
"""

import numpy as np

from evolog.strategies.bayes.process import Evaluated
from evolog.strategies.kernels import Floats

DEPTH = 1.0
"""The prior deviation of the corners' height over the middle's."""
CORNER, TYPICAL = 1 / 4, 1 / 12
"""The square of a feature at a bound, and its mean."""


def bowl(numbers: int, features: Floats) -> Evaluated:
    """Over the first so many features, which are those of numbers."""
    offsets, scale = features[:, :numbers], DEPTH / (CORNER * numbers)

    def pull_back(_: Floats, by_scaled: Floats) -> Floats:
        gradient = np.zeros_like(features)
        gradient[:, :numbers] = 2 * scale * offsets * by_scaled
        return gradient

    heights = scale * (np.square(offsets) - TYPICAL).sum(axis=1, keepdims=True)
    return Evaluated(np.zeros(len(features)), heights, pull_back)
