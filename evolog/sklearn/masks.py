"""The GA over masks that have from one feature up to a cap."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.random import Generator

from evolog.engine.strategy import Fact, Problem, Proposal, Search
from evolog.space import Point
from evolog.strategies.ga import GA
from evolog.strategies.wrapper import Wrapper

STEPS = 50
"""How far a mask that is taken may wander in search of one that is free."""


class CappedGA(GA, frozen=True, kw_only=True):
    """The GA on on/off choices. A child with more than `cap` on loses some of them at random.

    Ruling it out would not do: of the masks of 100 features, one in 10**22 has 5 or fewer on.
    """

    cap: int = 1

    def start(self, problem: Problem) -> Search:
        return _Capped(super().start(problem), problem, self.cap)


class _Capped(Wrapper):
    def __init__(self, search: Search, problem: Problem, cap: int) -> None:
        super().__init__(search)
        self._problem, self._cap = problem, cap

    def propose(self, rng: Generator) -> list[Proposal]:
        block = cast(Sequence[Proposal], self._search.propose(rng))  # as the GA makes them
        return [Proposal(self._repair(p.point, rng), p.memo) for p in block]

    def observe(self, fact: Fact) -> None:
        self._search.observe(fact)

    def _repair(self, point: Point, rng: Generator) -> Point:
        space = self._problem.space
        mask = space.encode(point) > 0.5
        for _ in range(STEPS):
            chosen = np.flatnonzero(mask)
            mask[rng.permutation(chosen)[self._cap :]] = False
            (point,) = space.decode(mask[None].astype(float))
            if len(chosen) and not self._problem.taken(point):
                break
            # Drop a feature as readily as add one, however few are on.
            drops = len(chosen) > 1 and rng.random() < 0.5
            mask[rng.choice(np.flatnonzero(mask)) if drops else rng.integers(len(mask))] = not drops
        return point
