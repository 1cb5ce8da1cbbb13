"""The proportions of a peak, so that its samples can follow a valley.

This is the matrix adaptation of MA-ES, with negative weights and no evolution path.
"""

import math

import numpy as np
from numpy.random import Generator

from evolog.space import Units

RATE = 0.3
MOST_AXES = 50
"""With more, a peak stays round: learning would cost the cube of that, and never be done."""
THINNEST = 1e-7


class Shape:
    """A linear map that keeps the mean square of a random direction's length."""

    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._maps: tuple[Units, Units] | None = None
        """The map and its inverse, both for row vectors. None while the peak is round."""

    def steps(self, rng: Generator, count: int) -> Units:
        """Rows of about unit length, orthogonal before the map if there is room for that."""
        steps = rng.standard_normal((count, self._dimensions))
        if 1 < count <= self._dimensions:
            steps = np.linalg.qr(steps.T).Q.T
        else:
            steps /= np.linalg.norm(steps, axis=1, keepdims=True)
        return steps @ self._maps[0] if self._maps else steps

    def learn(self, steps: Units, weights: Units) -> None:
        """Stretch along the steps with positive weights, and shrink along the others."""
        if not 1 < self._dimensions <= MOST_AXES:
            return
        identity = np.eye(self._dimensions)
        forward, inverse = self._maps or (identity, identity)
        plain = steps @ inverse
        squares = (plain * plain).sum(axis=1)
        change = identity + (plain.T * (RATE * weights / (squares + (squares == 0)))) @ plain
        forward, inverse = change @ forward, inverse @ np.linalg.inv(change)
        scale = math.sqrt(np.vdot(forward, forward) / self._dimensions)
        if np.abs(inverse).max() * scale * THINNEST < 1:
            self._maps = forward / scale, inverse * scale
