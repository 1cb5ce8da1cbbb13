"""One local optimum, and the evolution strategy that climbs it.

A generation is the centre and mirrored pairs of samples around it. Three rules keep ripples and
noise from trapping it, and all three look only at ranks:

- The centre steps toward the better half of the samples and away from the worse, so that errors
  average out (weighted recombination with negative weights).
- It is then drawn toward the best of the latest results, or it would wander off a very rough peak.
- The radius follows the share of samples that beat the centre. The centre was not picked for its
  score, so half of them do as long as ripples hide the slope, and the radius grows beyond those.
"""

import functools
import math
from collections import deque
from operator import attrgetter

import numpy as np
from numpy.random import Generator

from evolog.engine.state.goals import Score
from evolog.space import Units
from evolog.strategies.population import Member
from evolog.strategies.tracker.lattice import Lattice
from evolog.strategies.tracker.shape import Shape

NO_SCORE = Score(math.inf, (math.inf,))
"""What a trial that failed or was pruned ranks as."""

FEWEST_PAIRS, PAIRS_PER_AXIS, MOST_PAIRS = 2, 0.3, 32
LENGTH_SPREAD = 0.25
"""The deviation of the logarithm of a sample's distance, without which one axis has two samples."""
WIDEST_RADIUS, FINEST_RADIUS = 0.25, 1e-12
"""As shares of the unit cube's diagonal."""
REOPENED_RADIUS = 0.05
"""The least radius after a discrete parameter has changed for the better, as others may follow."""
TARGET_SUCCESS = 0.25
GROWTH, SHRINKAGE = 0.55, 0.45
"""The change in the radius's logarithm if half the samples beat the centre, and if none does."""
PULL, PULL_GENERATIONS = 0.6, 5
"""How far the centre goes toward the best results, and from how many generations those are."""
SLOPE_MEMORY = 0.2
MOST_IN_FLIGHT, LONGEST_WAIT = 3, 2
"""In generations' sizes: the samples in flight, and the results that wait for the centre's."""

_SCORE = attrgetter("score")


class Generation:
    """The trials around one centre."""

    def __init__(self) -> None:
        self.asked = 0
        """How many samples have begun."""
        self.samples: list[Member] = []
        self.has_centre = False
        """Whether the centre has been asked."""
        self.centre_score: Score | None = None

    def begin(self, is_centre: bool) -> None:
        """Count a trial that is now in flight."""
        self.has_centre |= is_centre
        self.asked += not is_centre

    def cancel(self, is_centre: bool) -> None:
        """Take back a trial that said nothing."""
        self.has_centre &= not is_centre
        self.asked -= not is_centre

    def end(self, result: Member, is_centre: bool) -> None:
        """Keep a trial's result."""
        if is_centre:
            self.centre_score = result.score
        else:
            self.samples.append(result)


class Peak:
    """A centre and a radius, and the best result that they have given."""

    def __init__(self, start: Member, radius: float, lattice: Lattice) -> None:
        self._lattice, self._diagonal = lattice, math.sqrt(len(start.units))
        self._pairs = min(round(FEWEST_PAIRS + PAIRS_PER_AXIS * len(start.units)), MOST_PAIRS)
        self._shape = Shape(len(start.units))
        self.best, self.centre, self.radius = start, start.units, radius
        self.slope = 0.0
        """About how much the loss changes over a unit of distance. 0 until that has been seen."""
        self.is_stale = False
        """Whether `best` is from before the objective moved."""
        self.idle = 0
        """How many generations have ended since the record."""
        self._record = start.score
        """The best score as it first came. Under noise, repeats make that of `best` worse."""
        self.generation = Generation()
        self._latest = deque([start], maxlen=2 * self._pairs * PULL_GENERATIONS)

    @property
    def has_room(self) -> bool:
        """Whether a further sample could be of use."""
        in_flight = self.generation.asked - len(self.generation.samples)
        is_full = in_flight >= 2 * self._pairs * MOST_IN_FLIGHT
        return not is_full and self.radius > FINEST_RADIUS * self._diagonal

    @property
    def is_due(self) -> bool:
        """Whether the generation has enough results to end. It never waits for its slowest."""
        generation = self.generation
        awaits_centre = generation.has_centre and generation.centre_score is None
        return len(generation.samples) >= 2 * self._pairs * (LONGEST_WAIT if awaits_centre else 1)

    def draw(self, rng: Generator, boldness: float) -> Units:
        """A generation's samples, or one more pair if it has those. `boldness` widens them."""
        pairs, dimensions = 1 if self.generation.asked else self._pairs, len(self.centre)
        lengths = boldness * self.radius * rng.lognormal(0, LENGTH_SPREAD, (pairs, 1))
        steps = lengths * self._shape.steps(rng, pairs)
        samples = self.centre + np.concatenate((steps, -steps), axis=1).reshape(-1, dimensions)
        return self._lattice.varied(samples, self.centre, rng, boldness)

    def add(self, result: Member) -> None:
        """Take in a result, of whichever generation."""
        if result.score is NO_SCORE:
            return
        self._latest.append(result)
        if self.is_stale or result.score < self._record:
            self._record, self.idle = result.score, 0
        if self.is_stale or result.score < self.best.score:
            if self._lattice.differ(result.units, self.best.units):
                self.radius = max(self.radius, REOPENED_RADIUS)
            self.best, self.is_stale = result, False
            self.centre = self._lattice.snapped(self.centre, result.units, self.radius)

    def advance(self) -> None:
        """End the generation."""
        ranked = sorted(self.generation.samples, key=_SCORE)
        units = np.array([sample.units for sample in ranked])
        steps, weights = units - self.centre, _contrasts(len(ranked))
        # A step that was rounded, or cut short at a bound, says nothing of the peak's shape.
        is_plain = self._lattice.is_continuous & (np.abs(units - 0.5).max(axis=0) < 0.5)
        self._measure_slope(ranked)
        self._shape.learn(steps * is_plain, weights)
        self._move(weights @ steps)
        self._resize(ranked, self.generation.centre_score or self.best.score)
        self.generation = Generation()
        self.idle += 1

    def outdate(self, distance: float) -> None:
        """Expect the top to have moved by up to this distance. Moves add up as a random walk's."""
        self.radius = min(math.hypot(self.radius, distance), WIDEST_RADIUS * self._diagonal)
        self.is_stale, self.generation = True, Generation()
        self._shape = Shape(len(self.centre))
        self._latest.clear()

    def _move(self, step: Units) -> None:
        stepped = self.centre + step
        elite = sorted(self._latest, key=_SCORE)[: 2 * self._pairs]
        anchor = _weights(len(elite)) @ [member.units for member in elite]
        centre = (stepped + PULL * (anchor - stepped)).clip(0, 1)
        self.centre = self._lattice.snapped(centre, self.best.units, self.radius)

    def _resize(self, ranked: list[Member], reference: Score) -> None:
        excess = sum(sample.score < reference for sample in ranked) / len(ranked) - TARGET_SUCCESS
        if excess < 0:
            change = SHRINKAGE * excess / TARGET_SUCCESS
        else:
            change = GROWTH * min(excess / (0.5 - TARGET_SUCCESS), 1)
        self.radius = min(self.radius * math.exp(change), WIDEST_RADIUS * self._diagonal)

    def _measure_slope(self, ranked: list[Member]) -> None:
        losses = [loss for sample in ranked if (loss := sample.score.losses[0]) < math.inf]
        if len(losses) > 1:
            mean = sum(losses) / len(losses)
            spread = sum(abs(loss - mean) for loss in losses) / len(losses)
            # A random step goes uphill by about its length over the root of the dimension.
            if math.isfinite(slope := spread * self._diagonal / self.radius):
                self.slope += (SLOPE_MEMORY if self.slope else 1) * (slope - self.slope)


@functools.cache
def _weights(count: int) -> Units:
    """The usual logarithmic weights of this many parents, best first. They sum to 1."""
    weights = np.log((count + 0.5) / np.arange(1, count + 1))
    return np.asarray(weights / weights.sum())


@functools.cache
def _contrasts(count: int) -> Units:
    """Weights for the better half, and their opposites for the worse. They sum to 0."""
    half = _weights(count // 2) / 2
    return np.concatenate((half, np.zeros(count % 2), -half[::-1]))
