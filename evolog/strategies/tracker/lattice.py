"""The discrete axes of a space, on which small steps and averages lead nowhere."""

import math

import numpy as np
from numpy.random import Generator

from evolog.space import Space, Units

CHANGE_RATE = 0.25
"""The chance that a sample changes some discrete parameter, however small the radius has become."""


class Lattice:
    """Keeps a peak's centre on its best discrete values, and has samples try others."""

    def __init__(self, space: Space) -> None:
        self.is_continuous = np.array([not axis.size for axis in space.axes])
        self._axes = np.flatnonzero(~self.is_continuous)
        self._cells = np.array([1 / axis.size for axis in space.axes if axis.size])
        self._is_choice = space.unordered()[self._axes]

    def differ(self, one: Units, other: Units) -> bool:
        """Whether two trials' positions differ in a discrete parameter."""
        return bool(len(self._axes) and (one[self._axes] != other[self._axes]).any())

    def snapped(self, centre: Units, best: Units, radius: float) -> Units:
        """The centre, with the best's choices, and its numbers where steps seldom leave a cell."""
        if not len(self._axes):
            return centre
        coarse = self._axes[self._is_choice | (self._cells > radius / math.sqrt(len(centre)))]
        centre = centre.copy()
        centre[coarse] = best[coarse]
        return centre

    def varied(self, samples: Units, centre: Units, rng: Generator, boldness: float) -> Units:
        """The samples, of which some now have another choice or go one cell further.

        `boldness` multiplies the chance of that.
        """
        if not len(self._axes):
            return samples
        drawn, own = samples[:, self._axes], centre[self._axes]
        changes = rng.random(drawn.shape) < boldness * CHANGE_RATE / len(self._axes)
        choices = np.where(changes, rng.random(drawn.shape), own)
        numbers = drawn + changes * np.copysign(self._cells, drawn - own)
        samples[:, self._axes] = np.where(self._is_choice, choices, numbers)
        return samples
