"""One local optimum, and the (1+1) evolution strategy that climbs it."""

import math

import numpy as np
from numpy.random import Generator

from evolog.engine.state.goals import Score
from evolog.space import Units

TARGET_SUCCESS = 0.25
"""The step grows if more than this share of tries beat their parent, and else shrinks."""
MAX_STEP = 0.25
SLOPE_MEMORY = 0.1
OPTIMISM = 1.0
"""How much of the estimated way to the top counts when peaks are compared."""


class Peak:
    """The best point known on a peak, and how far from the top that seems to be."""

    def __init__(self, trial: int, units: Units, score: Score, step: float) -> None:
        self.trial, self.units, self.step = trial, units, step
        self.score = score
        self.is_stale = False
        """Whether `score` is from before the objective moved."""
        self.home: Units | None = None
        """Where the top lay before that move, if it had been reached."""
        self.in_flight = 0
        self._slope = 0.0
        self._path = np.zeros(len(units))

    @property
    def reach(self) -> float:
        """The likely distance to the top: a well-adapted step is about that over the dimension."""
        return self.step * len(self.units)

    @property
    def promise(self) -> tuple[float, float]:
        """An optimistic score for the top."""
        return self.score.violation, self.score.losses[0] - OPTIMISM * self._slope * self.reach

    def draw(self, rng: Generator) -> Units:
        """A Gaussian step, stretched along recent progress so that it can follow a valley."""
        normal = rng.standard_normal(len(self.units) + 1)
        step: Units = self.step * (normal[1:] + normal[0] * self._path)
        return step

    def learn(self, parent: Score, step: float, score: Score | None) -> None:
        """Adapt the step to how a try did against its parent. None is a try that failed."""
        success = score is not None and score < parent
        # Tries in flight share one step, so together they may move it only so far.
        damping = (1 + len(self.units) / 2) * math.sqrt(1 + self.in_flight)
        change = (success - TARGET_SUCCESS) / (1 - TARGET_SUCCESS) / damping
        self.step = min(self.step * math.exp(change), MAX_STEP)
        if score is not None and math.isfinite(rise := score.losses[0] - parent.losses[0]):
            self._slope += (SLOPE_MEMORY if self._slope else 1) * (abs(rise) / step - self._slope)

    def climb(self, trial: int, units: Units, score: Score) -> None:
        """Move to a point that is no worse."""
        if length := math.dist(units, self.units):
            rate = 2 / (len(units) + 2)
            self._path = (1 - rate) * self._path + rate * 2 * (units - self.units) / length
        self.trial, self.units, self.score = trial, units, score

    def outdate(self, shift: float, was_reached: bool) -> None:
        """Expect the top to have moved by about `shift`."""
        self.home = self.units if was_reached else None
        self.step = min(max(self.step, shift / len(self.units)), MAX_STEP)
        self.is_stale, self.in_flight = True, 0
        self._path = np.zeros(len(self.units))
