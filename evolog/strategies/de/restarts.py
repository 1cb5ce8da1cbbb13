"""The default DE: one round after another, each begun when the last has no more to give."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from evolog.engine.goals import Score
from evolog.engine.strategy import Fact, Moved, Problem, Proposal, Scored, Search
from evolog.strategies.de.adaptive import AdaptiveRound
from evolog.strategies.de.axes import Axes
from evolog.strategies.de.classic import ClassicRound, Recipe
from evolog.strategies.de.round import Round
from evolog.strategies.schedules import Rate

MEMBERS, MEMBERS_AN_AXIS, MOST_FIRST_MEMBERS = 4, 3.0, 100
FRONT_MEMBERS = 60
"""The fewest members for several goals, since they must cover a front."""
NOISY_FACTOR = 2
GROWTH, MOST_MEMBERS = 2.0, 400

SWEEP_EVERY = 4
"""The second round, and each so many after it, changes only an axis or two at a time.

That solves objectives with many local optima whose parameters barely interact.
"""
SWEEP_MEMBERS, SWEEP_F = 16, 0.5
SWEEP_VARIANT = "current-to-pbest/1/bin"
SWEEP_CR = 1.0

RESOLUTION = 1e-12
"""Scores, or positions in the unit cube, that are closer than this share count as the same."""
FLAT_PATIENCE, PATIENCE = 2, 30
"""How many populations' worth of results with no new best end a flat round, and any round."""
HOPELESS = 1e-2
"""A round ends when its scores differ by less than this share of its gap to an earlier round."""

_WORST = Score(math.inf, (math.inf,))


class RestartingSearch(Search):
    """Adaptive rounds of growing size, and now and then a sweep along the axes.

    `propose` judges when a round is spent, and the first memo of the next one puts that in the log.
    So a retraction moves no restart. With several goals, the first round never ends.
    """

    def __init__(
        self, problem: Problem, size: int | None, given: tuple[Rate | None, Rate | None]
    ) -> None:
        self._problem, self._given = problem, given
        self._axes = Axes(problem.space)
        self._first_size = size or _usual_size(problem)
        self._record = self._best = _WORST
        self._round = self._new_round(0)
        self._has_begun = False
        """Whether a point of its own was asked. Another strategy's stagnation ends no round."""
        self._stale = 0
        self.slow = self._round.slow

    def propose(self, rng: Generator) -> Sequence[Proposal]:
        if self._is_spent():
            return self._new_round(self._round.number + 1).propose(rng)
        return self._round.propose(rng)

    def observe(self, fact: Fact) -> None:
        assert not isinstance(fact, Moved)
        if fact.memo is not None:
            self._has_begun = True
            if fact.memo[0] < self._round.number:
                return  # A late result would draw the new round to the old optimum.
            if fact.memo[0] > self._round.number:
                self._restart(fact.memo[0])
        if type(fact) is Scored:
            if self._round.number and self._repeats_a_stranger(fact):
                return
            self._stale += self._has_begun
            if fact.score < self._best:
                if not _is_flat(fact.score, self._best):
                    self._stale = 0
                self._best = fact.score
        self._round.observe(fact)

    def population(self) -> Sequence[int]:
        return self._round.population()

    def is_full(self) -> bool:
        return self._round.is_full()

    def rates(self) -> Mapping[str, float]:
        return self._round.rates()

    def _restart(self, number: int) -> None:
        self._record = min(self._record, self._best)
        self._round, self._best, self._stale = self._new_round(number), _WORST, 0

    def _new_round(self, number: int) -> Round:
        problem, axes = self._problem, self._axes
        sweeps = self._given == (None, None) and not problem.noisy
        if sweeps and number % SWEEP_EVERY == 1:
            recipe = Recipe(SWEEP_VARIANT, SWEEP_MEMBERS, SWEEP_F, SWEEP_CR / axes.count, True)
            return ClassicRound(problem, axes, recipe, number)
        earlier = number - sweeps * math.ceil((number - 1) / SWEEP_EVERY)
        size = round(min(self._first_size * GROWTH ** min(earlier, 20), MOST_MEMBERS))
        return AdaptiveRound(problem, axes, max(size, self._first_size), self._given, number)

    def _repeats_a_stranger(self, fact: Scored) -> bool:
        """Whether this is a noisy run's repeat of a point from outside the round."""
        return fact.replaces is not None and self._round.members.get(fact.replaces) is None

    def _is_spent(self) -> bool:
        members = self._round.members
        if self._problem.goals > 1 or not self._round.is_full():
            return False
        if self._stale > PATIENCE * members.size:
            return True
        ranked = members.ranked()
        best, middle = ranked[0], ranked[len(ranked) // 2]
        if _is_flat(best.score, middle.score) and self._stale > FLAT_PATIENCE * members.size:
            return True
        if self._record < best.score and _is_hopeless(self._record, best.score, middle.score):
            return True
        return bool(np.abs(best.units - middle.units).max() < RESOLUTION)


def _usual_size(problem: Problem) -> int:
    size = min(MEMBERS + round(MEMBERS_AN_AXIS * len(problem.space)), MOST_FIRST_MEMBERS)
    size = max(size, FRONT_MEMBERS) if problem.goals > 1 else size
    return size * NOISY_FACTOR if problem.noisy else size


def _is_flat(one: Score, other: Score) -> bool:
    if one.violation or other.violation:
        return math.isclose(one.violation, other.violation, rel_tol=RESOLUTION)
    return math.isclose(one.losses[0], other.losses[0], rel_tol=RESOLUTION)


def _is_hopeless(record: Score, best: Score, middle: Score) -> bool:
    if best.violation:
        return middle.violation - best.violation < HOPELESS * (best.violation - record.violation)
    spread, gap = middle.losses[0] - best.losses[0], best.losses[0] - record.losses[0]
    return not middle.violation and spread < HOPELESS * gap
