"""Differential evolution as Storn and Price (1997) gave it, less the generations."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from evolog.engine.strategy import Problem, Proposal, Scored
from evolog.space import Units
from evolog.strategies.de.axes import Axes, Indices, binomial, exponential, mixed_choices
from evolog.strategies.de.round import Round
from evolog.strategies.population import Member
from evolog.strategies.schedules import Rate, rate_at

VARIANTS = tuple(
    f"{mutation}/1/{crossover}"
    for mutation in ("rand", "best", "current-to-pbest")
    for crossover in ("bin", "exp")
)
BLOCK = 16
PBEST = 0.1
"""The share of the members from which current-to-pbest draws its leader."""


class Recipe(Struct, frozen=True):
    """A classic variant's settings, with none left open."""

    variant: str
    size: int
    weight: Rate
    crossover: Rate
    against_parent: bool


class ClassicRound(Round):
    """One mutation and one crossover at the rates given, with children clipped to the bounds.

    Members sit in seats, which breed in turn. A child's memo names its parent's seat, so a late
    child meets whoever sits there by then.
    """

    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        axes = Axes(problem.space)
        super().__init__(problem, axes, recipe.size, 0, [*map(axes.encode, problem.leads)])
        self._recipe = recipe
        self._mutation, _, pattern = recipe.variant.split("/")
        self._crossed = binomial if pattern == "bin" else exponential
        self._seats: list[int] = []

    def rates(self) -> Mapping[str, float]:
        recipe = self._recipe
        return {"F": rate_at(recipe.weight, self._age), "CR": rate_at(recipe.crossover, self._age)}

    def _breed(self, rng: Generator, ranked: list[Member]) -> list[Proposal]:
        rates, size = self.rates(), len(ranked)
        rows = self._axes.filled(rng, np.array([member.units for member in ranked]))
        places = {member.trial: place for place, member in enumerate(ranked)}
        seats = [(self._children + turn) % size for turn in range(min(BLOCK, size))]
        parents = np.array([places[self._seats[seat]] for seat in seats])
        mutants = self._mutants(rng, rows, parents, rates["F"])
        children = np.where(self._crossed(rng, mutants.shape, rates["CR"]), mutants, rows[parents])
        points = self._axes.decode(children)
        return [Proposal(p, [self.number, seat]) for p, seat in zip(points, seats, strict=True)]

    def _select(self, fact: Scored, row: Units) -> None:
        """A result with no parent to compete with, or tied on several goals, faces the worst."""
        vacated = fact.replaces if fact.replaces in self._seats else None
        if parent := self._rival(fact):
            if parent.score.dominates(fact.score):
                return
            if fact.score == parent.score or fact.score.dominates(parent.score):
                vacated = parent.trial
                self.members.remove(vacated)
        if left := self.members.add(fact, row):
            vacated = left.trial
        if vacated is None:
            self._seats.append(fact.trial)
        elif vacated != fact.trial:
            self._seats[self._seats.index(vacated)] = fact.trial

    def _rival(self, fact: Scored) -> Member | None:
        is_child = fact.memo is not None and len(fact.memo) > 1 and fact.replaces is None
        if is_child and self._recipe.against_parent and self.is_full():
            return self.members.get(self._seats[fact.memo[1]])
        return None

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
        if self._axes.options.size:
            part = np.s_[:, self._axes.numbers :]
            total[part] = mixed_choices(rng, base[part], plus[part], minus[part], weight)
        return total
