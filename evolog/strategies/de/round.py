"""One population's life, from its first points on: what every kind of DE has in common."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from evolog.engine.strategy import Fact, Failed, Problem, Proposal, Pruned, Scored, Search, Started
from evolog.space import Point, Units
from evolog.strategies.de.axes import Axes
from evolog.strategies.population import Member, Population, is_slow
from evolog.strategies.sampling import latin_hypercube

FEWEST_MEMBERS = 4
"""A parent and three donors."""

NEAR_LEADS = 0.5
"""The share of a first population that is drawn around its leads, if it has any."""
LEAD_DECADES = (-3.0, -1.0)
"""How far from them the optimum lies is unknown, so distances span these powers of ten."""

SLOW_ABOVE = 100
"""With more parameters than this, a block takes milliseconds to make."""


class Round(Search):
    """Fills a population with well-spread points, and then breeds from it.

    Every memo is a list that starts with the round's number. A first point's holds nothing else.
    """

    def __init__(
        self, problem: Problem, axes: Axes, size: int, number: int, leads: Sequence[Units]
    ) -> None:
        self.members = Population(size, problem.goals)
        self.number = number
        self.slow = axes.count > SLOW_ABOVE or is_slow(size, problem.goals)
        self._axes, self._leads = axes, leads
        self._sown = self._children = self._results = 0

    def propose(self, rng: Generator) -> list[Proposal]:
        wanted = self.members.size - self._sown
        if wanted <= 0 and len(self.members) >= FEWEST_MEMBERS:
            return self._breed(rng, self.members.ranked())
        rows = seeds(rng, wanted if wanted > 0 else FEWEST_MEMBERS, self._axes.count, self._leads)
        return [Proposal(point, [self.number]) for point in self._axes.decode(rows)]

    def observe(self, fact: Fact) -> None:
        if type(fact) is Started:
            if fact.memo is not None and fact.trial >= 0:  # One that is ruled out costs nothing.
                is_seed = len(fact.memo) == 1
                self._sown += is_seed
                self._children += not is_seed
        elif type(fact) is Scored:
            self._sown += fact.memo is None and fact.replaces is None
            self._results += 1
            self._select(fact, self._axes.encode(fact.point))
        elif type(fact) is Failed or type(fact) is Pruned:
            self._learn_failure(fact.point)

    def population(self) -> Sequence[int]:
        return [member.trial for member in self.members.ranked()]

    def is_full(self) -> bool:
        return len(self.members) == self.members.size

    @property
    def _age(self) -> float:
        """The time that schedules read."""
        return self._results / self.members.size

    @abstractmethod
    def _breed(self, rng: Generator, ranked: list[Member]) -> list[Proposal]:
        """A block of children, given the members, best first."""

    @abstractmethod
    def _select(self, fact: Scored, row: Units) -> None:
        """Let a result compete for a place."""

    def _learn_failure(self, point: Point) -> None:
        """Note a point that gave no result. It never becomes a member."""


def seeds(rng: Generator, count: int, dimensions: int, leads: Sequence[Units]) -> Units:
    """A Latin hypercube, after some rows near the leads if there are any."""
    near = int(NEAR_LEADS * count) if leads else 0
    spread = latin_hypercube(rng, count - near, dimensions)
    if not near:
        return spread
    centres = np.array(leads)[(len(leads) * rng.random(near) ** 2).astype(np.intp)]
    radii = 10 ** rng.uniform(*LEAD_DECADES, (near, 1))
    rows = centres + radii * rng.standard_normal(centres.shape)
    return np.vstack([np.where(np.isnan(rows), rng.random(rows.shape), rows), spread])
