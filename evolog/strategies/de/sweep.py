"""A round that changes one parameter at a time, from the best point so far."""

import numpy as np
from numpy.random import Generator

from evolog.engine.strategy import Problem, Proposal, Scored
from evolog.space import Units
from evolog.strategies.de.axes import Axes
from evolog.strategies.de.round import FEWEST_MEMBERS, Round
from evolog.strategies.population import Member

BLOCK = 16
DECADES = (-2.0, -0.3)
"""How far away a better optimum lies is unknown, so steps span these powers of ten."""


class Sweep(Round):
    """Leaves a local optimum where parameters barely interact, which a converged population can't.

    It has no first points, and never counts as full: its members' spread means nothing. A
    child's memo names the axis that was changed.
    """

    def __init__(self, problem: Problem, axes: Axes, number: int, start: Member) -> None:
        super().__init__(problem, axes, FEWEST_MEMBERS, number, ())
        self._centre = start

    def propose(self, rng: Generator) -> list[Proposal]:
        return self._breed(rng, [self._centre])

    def is_full(self) -> bool:
        return False

    def _breed(self, rng: Generator, ranked: list[Member]) -> list[Proposal]:
        axes, centre = self._axes, ranked[0].units
        rows = axes.filled(rng, np.tile(centre, (BLOCK, 1)))
        changed = rng.choice(np.flatnonzero(~np.isnan(centre)), BLOCK)
        shortest = np.zeros(axes.count)
        shortest[: axes.numbers] = axes.rungs(centre[: axes.numbers])
        lengths = np.maximum(10 ** rng.uniform(*DECADES, BLOCK), shortest[changed])
        draws = rng.random(BLOCK)
        stepped = centre[changed] + np.copysign(lengths, draws - 0.5)
        rows[np.arange(BLOCK), changed] = np.where(changed < axes.numbers, stepped, draws)
        pairs = zip(axes.decode(rows), changed.tolist(), strict=True)
        return [Proposal(point, [self.number, axis]) for point, axis in pairs]

    def _select(self, fact: Scored, row: Units) -> None:
        self.members.add(fact, row)
        if fact.score <= self._centre.score:
            self._centre = Member(fact.trial, row, fact.score)
