"""The default DE: one round after another, each begun when the last has no more to give."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from evolog.engine.state.goals import Score
from evolog.engine.strategy import Fact, Moved, Problem, Proposal, Scored, Search, Started
from evolog.strategies.de.adaptive import AdaptiveRound, Given
from evolog.strategies.de.axes import Axes
from evolog.strategies.de.round import Round
from evolog.strategies.de.sweep import Sweep
from evolog.strategies.population import Member

MEMBERS, MEMBERS_AN_AXIS, MOST_FIRST_MEMBERS = 4, 3.0, 100
FRONT_MEMBERS = 60
"""The fewest members for several goals, since they must cover a front."""
NOISY_FACTOR = 2
GROWTH, MOST_MEMBERS = 2.0, 400

RESOLUTION = 1e-12
"""Scores, or positions in the unit cube, that are closer than this share count as the same."""
FLAT_PATIENCE, PATIENCE = 2, 30
"""How many populations' worth of results with no new best end a flat round, and any round."""
SWEEP_PATIENCE, FRUITFUL_PATIENCE = 70, 220
"""How many results a parameter with no new best end a sweep, and one that has set a record."""
HOPELESS = 1e-2
"""A round ends when its scores differ by less than this share of its gap to an earlier round."""

_WORST = Score(math.inf, (math.inf,))


class RestartingSearch(Search):
    """Adaptive rounds from fresh points, each larger than the last.

    A round that sets a record is followed by a sweep, until one such sweep finds nothing. What a
    sweep finds, a small round polishes. With several goals, the first round never ends.

    `propose` judges when a round is spent, and the first memo of the next one puts that in the log.
    So a retraction moves no restart.
    """

    def __init__(self, problem: Problem, size: int | None, given: Given) -> None:
        self._problem, self._given = problem, given
        self._axes = Axes(problem.space)
        self._first_size = self._size = size or _usual_size(problem)
        leads = [self._axes.encode(lead) for lead in problem.leads]
        self._round: Round = AdaptiveRound(problem, self._axes, self._size, 0, leads, given)
        self._record = self._best = _WORST
        """The best score before this round, and in it."""
        self._stale = 0
        self._has_begun = False
        """Whether a point of its own was asked. Another strategy's stagnation ends no round."""
        self._sweeps_pay = not problem.noisy
        self.slow = self._round.slow

    def propose(self, rng: Generator) -> Sequence[Proposal]:
        if not self._is_spent():
            block = self._round.propose(rng)
            if not self._is_cornered(block):
                return block
        return self._next_round(self._round.number + 1).propose(rng)

    def observe(self, fact: Fact) -> None:
        assert not isinstance(fact, Moved)
        if fact.memo is not None:
            self._has_begun = True
            if fact.memo[0] < self._round.number:
                return  # A late result would draw the new round to the old optimum.
            if fact.memo[0] > self._round.number:
                self._restart(fact.memo[0])
        if type(fact) is Scored:
            if fact.memo is None and self._repeats_an_outsider(fact):
                return
            self._stale += self._has_begun
            if fact.score < self._best:
                if not _is_flat(fact.score, self._best):
                    self._stale = 0
                self._best = fact.score
        elif type(fact) is not Started:
            # A point that is ruled out costs nothing, but a sweep may have no others to offer.
            self._stale += self._has_begun and (fact.trial >= 0 or isinstance(self._round, Sweep))
        self._round.observe(fact)

    def population(self) -> Sequence[int]:
        return self._round.population()

    def is_full(self) -> bool:
        return self._round.is_full()

    def rates(self) -> Mapping[str, float]:
        return self._round.rates()

    def _restart(self, number: int) -> None:
        following = self._next_round(number)
        if isinstance(self._round, Sweep) and self._record_holder() is None:
            self._sweeps_pay = False
        self._record = min(self._record, self._best)
        self._best = self._record if isinstance(following, Sweep) else _WORST
        self._round, self._stale = following, 0
        self._size = max(self._size, following.members.size)

    def _next_round(self, number: int) -> Round:
        problem, axes, holder = self._problem, self._axes, self._record_holder()
        if holder and isinstance(self._round, Sweep):
            size, leads = self._first_size, [holder.units]
        elif holder and self._sweeps_pay:
            return Sweep(problem, axes, number, holder)
        else:
            size, leads = max(min(round(GROWTH * self._size), MOST_MEMBERS), self._size), []
        return AdaptiveRound(problem, axes, size, number, leads, self._given)

    def _record_holder(self) -> Member | None:
        """This round's best member, if it clearly beats the rounds before."""
        if self._best < self._record and not _is_flat(self._best, self._record):
            return self._round.members.ranked()[0]
        return None

    def _repeats_an_outsider(self, fact: Scored) -> bool:
        """Whether this is a noisy run's repeat of what may be a point from an earlier round."""
        if fact.replaces is None or self._round.number == 0:
            return False
        return self._round.members.get(fact.replaces) is None

    def _is_cornered(self, block: Sequence[Proposal]) -> bool:
        """Whether a round that could end has only taken points to offer."""
        could_end = self._round.is_full() or isinstance(self._round, Sweep)
        return (
            could_end
            and self._problem.goals == 1
            and all(self._problem.taken(proposal.point) for proposal in block)
        )

    def _is_spent(self) -> bool:
        members = self._round.members
        if isinstance(self._round, Sweep):
            patience = FRUITFUL_PATIENCE if self._best < self._record else SWEEP_PATIENCE
            return self._stale > patience * self._axes.count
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
    size = min(MEMBERS + round(MEMBERS_AN_AXIS * problem.space.dimensions), MOST_FIRST_MEMBERS)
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
