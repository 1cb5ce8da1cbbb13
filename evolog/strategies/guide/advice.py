"""Choosing points by what earlier runs found, as far as this run's results bear them out."""

import math
from functools import cached_property

import numpy as np
from numpy.random import Generator

from evolog.engine.state.goals import Score
from evolog.engine.strategy import Dropped, Fact, Moved, Problem, Scored, Started
from evolog.space import Point, Units
from evolog.strategies.guide.belief import Belief
from evolog.strategies.guide.sketch import Kernel, Sketch, heights
from evolog.strategies.kernels import Floats

LEADERS, MOST_LEADERS = 6, 96
"""How many of each run's best points are candidates, and of all runs'."""
NEARBY, ANYWHERE = 192, 64
"""How many more are drawn around those, and in the whole space."""
STRIDES = (0.02, 0.4)
"""The range of the deviation of a step from a leader, which is drawn on a log scale."""
AXES_CHANGED = 3.0
"""How many axes a step changes on average, in a large space."""
MOST_TRIALS = 128
"""With more trials of its own, a search needs no guide."""


class Guide:
    """Picks among candidates by a rough model, which needs no fit and so suits any space."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._space = problem, problem.space
        self._pending: dict[int, Point] = {}
        self._ends: dict[int, tuple[Point, Score | None]] = {}
        self.is_of_use = bool(problem.lessons)

    def observe(self, fact: Fact) -> None:
        """Take in any fact. A pruned trial counts as a failure does: as the worst so far."""
        if isinstance(fact, Moved) or not self.is_of_use:
            return
        self._pending.pop(fact.trial, None)
        self._ends.pop(fact.trial, None)  # it was only paused
        if isinstance(fact, Started):
            self._pending[fact.trial] = fact.point
        elif not isinstance(fact, Dropped):
            self._ends[fact.trial] = fact.point, fact.score if isinstance(fact, Scored) else None
        if isinstance(fact, Scored) and fact.replaces is not None:
            self._ends.pop(fact.replaces, None)
        self.is_of_use = len(self._ends) + len(self._pending) <= MOST_TRIALS

    def points(self, rng: Generator, count: int) -> list[Point]:
        """So many new points, if it finds them. Each allows for those before it."""
        space, results = self._space, self._heights()
        points = [point for point, _ in self._ends.values()] + [*self._pending.values()]
        known = space.units([*map(space.row, points)], math.nan)
        rows = space.rows(self._candidates(rng, _lowest(known, results, LEADERS)))
        belief = self._belief(np.vstack([known, space.units(rows, math.nan)]), results, rng)
        is_open = np.arange(len(known) + len(rows)) >= len(known)
        while len(points) < len(known) + count and is_open.any():
            # A lone run's best point comes first, as it is: a sketch blurs what was precise.
            is_first = len(self._sketches) == 1 and is_open[0]
            place = 0 if is_first else int(np.where(is_open, belief.hopes(), np.inf).argmin())
            point, is_open[place] = space.point_of(rows[place - len(known)]), False
            if point not in points and not self._problem.taken(point):
                points.append(point)
                belief.take_in(place)
        return points[len(known) :]

    @cached_property
    def _sketches(self) -> list[Sketch]:
        return [Sketch(lesson, self._space) for lesson in self._problem.lessons]

    def _heights(self) -> Floats:
        goals, scores = self._problem.goals, [score for _, score in self._ends.values()]
        losses = [score.losses if score else [math.inf] * goals for score in scores]
        is_feasible = np.array([bool(score and not score.violation) for score in scores], bool)
        return heights(np.reshape(losses, (-1, goals)), is_feasible)

    def _belief(self, units: Units, results: Floats, rng: Generator) -> Belief:
        """At rows that begin with the ended and the pending. Several goals get random shares."""
        shares = rng.dirichlet(np.ones(self._problem.goals))
        shares /= np.linalg.norm(shares)
        sketched = np.column_stack([sketch(units) @ shares for sketch in self._sketches])
        belief = Belief(units, sketched, Kernel(self._space, np.ones(units.shape[1], bool)))
        for place, height in enumerate([*results @ shares, *[None] * len(self._pending)]):
            belief.take_in(place, height)
        return belief

    def _candidates(self, rng: Generator, best: Units) -> Units:
        """The earlier runs' best points, others near those and this run's, and some anywhere."""
        sketches, is_choice = self._sketches, self._space.unordered()
        each = max(1, min(LEADERS, MOST_LEADERS // len(sketches)))
        leaders = np.vstack([_lowest(x.units, x.heights, each) for x in sketches])
        centres = np.vstack([leaders, best])
        nearby = centres[rng.integers(len(centres), size=NEARBY)]
        shortest, longest = np.log(STRIDES)
        strides = np.exp(rng.uniform(shortest, longest, (NEARBY, 1)))
        moved = np.where(is_choice, np.nan, nearby + strides * rng.standard_normal(nearby.shape))
        is_moved = rng.random(nearby.shape) < AXES_CHANGED / (len(is_choice) + AXES_CHANGED)
        anywhere = np.full((ANYWHERE, len(is_choice)), np.nan)
        units = np.vstack([leaders, np.where(is_moved, moved, nearby), anywhere])
        is_unknown = np.isnan(units) | (is_choice & (units < 0))
        return np.where(is_unknown, rng.random(units.shape), units)


def _lowest(units: Units, results: Floats, count: int) -> Units:
    """The rows with the least sum of heights, and those that are lowest in some goal."""
    order = results.sum(axis=1).argsort(kind="stable")[:count].tolist()
    return units[[*dict.fromkeys(order and [*order, *results.argmin(axis=0).tolist()])]]
