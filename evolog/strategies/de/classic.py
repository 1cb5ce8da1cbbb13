"""Differential evolution as Storn and Price (1997) gave it, less the generations."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolog.engine.strategy import Fact, Problem, Proposal, Scored, Search, Started
from evolog.space import Units
from evolog.strategies.de.axes import Axes, Indices, mixed_choices
from evolog.strategies.de.start import seeds, seeds_wanted
from evolog.strategies.population import Population
from evolog.strategies.schedules import Rate, rate_at

VARIANTS = tuple(
    f"{mutation}/1/{crossover}"
    for mutation in ("rand", "best", "current-to-pbest")
    for crossover in ("bin", "exp")
)
USUAL_F, USUAL_CR = 0.5, 0.9
MEMBERS_AN_AXIS, MOST_MEMBERS = 10, 100
BLOCK = 16
PBEST = 0.1
SLOW_ABOVE = 200
"""With more parameters than this, a first population takes milliseconds to decode."""

SEED = -1
"""The memo of a first point. A child's memo is its parent's id."""


class ClassicSearch(Search):
    """One mutation and one crossover at the rates given, with children clipped to the bounds."""

    def __init__(
        self,
        problem: Problem,
        size: int | None,
        weight: Rate | None,
        crossover: Rate | None,
        variant: str,
        against_parent: bool,
    ) -> None:
        self._axes = Axes(problem.space)
        size = size or min(MEMBERS_AN_AXIS * self._axes.count, MOST_MEMBERS)
        self._population = Population(size, problem.goals)
        self._leads = [self._axes.encode(lead) for lead in problem.leads]
        self._weight = USUAL_F if weight is None else weight
        self._crossover = USUAL_CR if crossover is None else crossover
        self._mutation, _, self._pattern = variant.split("/")
        self._against_parent = against_parent
        self._sown = self._results = 0
        self.slow = self._axes.count > SLOW_ABOVE

    def propose(self, rng: Generator) -> list[Proposal]:
        members = self._population.ranked()
        if wanted := seeds_wanted(self._population.size, len(members), self._sown):
            rows = seeds(rng, wanted, self._axes.count, self._leads)
            return [Proposal(point, SEED) for point in self._axes.decode(rows)]
        rates = self.rates()
        rows = self._axes.filled(rng, np.array([member.units for member in members]))
        parents = rng.permutation(len(rows))[: min(BLOCK, len(rows) // 2)]
        mutants = self._mutants(rng, rows, parents, rates["F"])
        crossed = (binomial if self._pattern == "bin" else exponential)(
            rng, mutants.shape, rates["CR"]
        )
        points = self._axes.decode(np.where(crossed, mutants, rows[parents]))
        return [Proposal(p, members[i].trial) for p, i in zip(points, parents, strict=True)]

    def observe(self, fact: Fact) -> None:
        if isinstance(fact, Started):
            self._sown += fact.memo == SEED
        elif isinstance(fact, Scored):
            self._sown += fact.memo is None
            self._results += 1
            self._select(fact)

    def population(self) -> Sequence[int]:
        return [member.trial for member in self._population.ranked()]

    def rates(self) -> Mapping[str, float]:
        t = self._results / self._population.size
        return {"F": rate_at(self._weight, t), "CR": rate_at(self._crossover, t)}

    def _select(self, child: Scored) -> None:
        """A child with no parent left to compete with, or tied on several goals, faces the worst."""
        full = len(self._population) == self._population.size
        parent = self._population.get(child.memo) if self._against_parent and full else None
        if parent is not None and child.replaces is None:
            if parent.score.dominates(child.score):
                return
            if child.score == parent.score or child.score.dominates(parent.score):
                self._population.remove(parent.trial)
        self._population.add(child, self._axes.encode(child.point))

    def _mutants(self, rng: Generator, rows: Units, parents: Indices, weight: float) -> Units:
        """`rows` are the members, best first."""
        keys = rng.random((len(parents), len(rows)))
        keys[np.arange(len(parents)), parents] = np.inf
        base, plus, minus = rows[np.argsort(keys, axis=1, kind="stable")[:, :3].T]
        if self._mutation == "best":
            base = np.broadcast_to(rows[0], base.shape)
        elif self._mutation == "current-to-pbest":
            leaders = rows[rng.integers(max(2, round(PBEST * len(rows))), size=len(parents))]
            base = self._added(rng, rows[parents], leaders, rows[parents], weight)
        return self._added(rng, base, plus, minus, weight)

    def _added(
        self, rng: Generator, base: Units, plus: Units, minus: Units, weight: float
    ) -> Units:
        """base + weight · (plus - minus)"""
        total = base + weight * (plus - minus)
        choices = np.s_[:, self._axes.numbers :]
        total[choices] = mixed_choices(rng, base[choices], plus[choices], minus[choices], weight)
        return total


def binomial(rng: Generator, shape: tuple[int, ...], rate: Units | float) -> NDArray[np.bool]:
    """Which axes come from the mutant: each at this rate, and at least one."""
    draws = rng.random(shape)
    return (draws < rate) | (draws == draws.min(axis=-1, keepdims=True))


def exponential(rng: Generator, shape: tuple[int, ...], rate: float) -> NDArray[np.bool]:
    """Which axes come from the mutant: a run from a random one, which goes on at this rate."""
    count, axes = shape
    lengths = 1 + np.cumprod(rng.random((count, axes - 1)) < rate, axis=1).sum(axis=1)
    offsets = (np.arange(axes) - rng.integers(axes, size=(count, 1))) % axes
    return np.asarray(offsets < lengths[:, None])
