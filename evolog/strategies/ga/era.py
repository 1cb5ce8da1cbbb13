"""One population's life, from its well-spread start until it has nothing more to give."""

import math
from typing import Any

import numpy as np

from evolog.engine.state.goals import Score
from evolog.engine.strategy import Dropped, Failed, Problem, Pruned, Scored, Started
from evolog.space import Units
from evolog.strategies.ga.orders import differences, spans_of
from evolog.strategies.population import Member, Population

BREEDING_SHARE = 0.25
"""How full a population must be to breed. With fewer, a few early results would sire them all."""
PATIENCE = 10
"""How many results with no progress end an era, for each member and each gene."""
PAIR_PATIENCE = 3
"""How many more for each pair of items in a permutation, which is one move of each kind."""
TWIN_SHARE = 0.08
"""Two individuals are twins if they differ in at most this share of the genes."""
COLLAPSED = 1e-9
"""A population has lost its diversity when it spans less than this of every axis."""


class Era:
    """The members, and the counts that say when to breed them and when to give them up."""

    def __init__(self, number: int, size: int, problem: Problem, extra_founders: int = 0) -> None:
        self.number = number
        self.members = Population(size, problem.goals)
        self._problem = problem
        self._orders = spans_of(problem.space)
        pairs = sum(math.comb(span.stop - span.start, 2) for span in self._orders)
        self._patience = PATIENCE * (size + problem.space.dimensions) + PAIR_PATIENCE * pairs
        self._unsown = size + extra_founders
        self._best: Score | None = None
        self._stalled = 0

    def observe(self, fact: Started | Scored | Pruned | Failed | Dropped) -> None:
        """Take in a fact, unless it is of an earlier era, whose best would take this one over."""
        if era_of(fact.memo) not in (None, self.number):
            return
        if isinstance(fact, Started):
            self._unsown -= 1
        elif isinstance(fact, Dropped):
            self._unsown += 1
        else:
            # Results that it did not ask for, such as a long history, don't wear its patience.
            self._stalled += fact.memo is not None
            if isinstance(fact, Scored) and not self._repeats_an_earlier_era(fact):
                self._admit(fact)

    def founders_wanted(self) -> int:
        """How many more well-spread points to ask for. With none, it is time to breed."""
        fewest = max(2, math.ceil(BREEDING_SHARE * self.members.size))
        return max(self._unsown, fewest if len(self.members) < fewest else 0)

    def is_spent(self) -> bool:
        """Whether the members have stopped making progress, or have become all alike."""
        size = self.members.size
        if len(self.members) < size:
            return False
        if self._stalled >= self._patience:
            return True
        return self._stalled >= size and bool(spreads_of(self.rows()).max() < COLLAPSED)

    def rows(self) -> Units:
        """The members' genes, best first."""
        return np.array([member.units for member in self.members.ranked()])

    def _repeats_an_earlier_era(self, fact: Scored) -> bool:
        """A noisy run goes on sampling its best points, whichever era found them."""
        if not self.number or fact.memo is not None or fact.replaces is None:
            return False
        return self.members.get(fact.replaces) is None

    def _admit(self, fact: Scored) -> None:
        """Progress is a new best or, with several goals, any new member."""
        genes = self._problem.space.encode(fact.point, math.nan)
        if twin := self._twin(fact, genes):
            if twin.score < fact.score:
                return
            self.members.remove(twin.trial)
        left = self.members.add(fact, genes)
        if fact.replaces is not None:
            self._best = self.members.ranked()[0].score  # The last may have been mere luck.
        elif self._problem.goals > 1:
            if left is None or left.score != fact.score:
                self._stalled = 0
        elif self._best is None or fact.score < self._best:
            self._best, self._stalled = fact.score, 0

    def _twin(self, fact: Scored, genes: Units) -> Member | None:
        """The member that a child nearly repeats, and must match to take its place.

        If it pushed out the worst, the leader's neutral mutants would soon be all there is.
        """
        most = int(TWIN_SHARE * len(genes))
        is_child = fact.memo is not None and fact.replaces is None
        if not (most and is_child) or self._problem.goals > 1:
            return None
        ranked = self.members.ranked()
        if len(ranked) < self.members.size or ranked[-1].score < fact.score:
            return None
        counts = differences(self._orders, self.rows(), genes)
        return ranked[counts.argmin()] if counts.min() <= most else None


def era_of(memo: Any) -> int | None:
    """The number of the era that a proposal was made in."""
    number: int | None = memo[0] if isinstance(memo, list) else memo
    return number


def spreads_of(rows: Units) -> Units:
    """How much of each axis the rows span, and 0 where it is inactive in them all."""
    return np.asarray(np.fmax(np.fmax.reduce(rows) - np.fmin.reduce(rows), 0.0))
