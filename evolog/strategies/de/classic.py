"""Differential evolution as Storn and Price (1997) gave it, less the generations."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from evolog.engine.strategy import Fact, Problem, Proposals, Results, Search, Starts
from evolog.space import Units
from evolog.strategies.de.axes import Axes, Indices, binomial, exponential, mixed_choices
from evolog.strategies.de.seats import Seats
from evolog.strategies.de.seeds import FEWEST_MEMBERS, seeds
from evolog.strategies.population import is_slow
from evolog.strategies.schedules import Rate, rate_at

VARIANTS = tuple(
    f"{mutation}/1/{crossover}"
    for mutation in ("rand", "best", "current-to-pbest")
    for crossover in ("bin", "exp")
)
BLOCK = 16
SEED = -1
"""The memo of a first point."""
SLOW_NUMBERS = 100_000
"""With more in the population or a batch, a block takes milliseconds to make."""
PBEST = 0.1
"""The share of the members from which current-to-pbest draws its leader."""


class Recipe(Struct, frozen=True):
    """A classic variant's settings, with none left open."""

    variant: str
    size: int
    weight: Rate
    crossover: Rate
    against_parent: bool


class ClassicRound(Search):
    """One mutation and one crossover at the rates given, with children clipped to the bounds.

    Members sit in seats, which breed in turn. A child's memo is its parent's seat, so a late child
    meets whoever sits there by then.
    """

    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        self._axes, self._recipe, self._batch = Axes(problem.space), recipe, problem.batch
        self._leads = [*map(self._axes.encode, problem.leads)]
        self._mutation, _, pattern = recipe.variant.split("/")
        self._crossed = binomial if pattern == "bin" else exponential
        self._seats = Seats(recipe.size, problem.goals)
        self._sown = self._children = self._results = 0
        numbers = self._axes.count * max(recipe.size, problem.batch)
        self.slow = numbers > SLOW_NUMBERS or is_slow(recipe.size, problem.goals)

    def propose(self, rng: Generator) -> Proposals:
        wanted = self._recipe.size - self._sown
        if wanted <= 0 and len(self._seats.rows) >= FEWEST_MEMBERS:
            return self._breed(rng)
        count = wanted if wanted > 0 else max(FEWEST_MEMBERS, self._batch)
        units = seeds(rng, count, self._axes.count, self._leads)
        return Proposals(self._axes.rows(units), [SEED] * count)

    def started(self, block: Starts) -> None:
        if block.trials[0] >= 0:  # One that is ruled out costs nothing.
            sown = block.memos.count(SEED)
            self._sown += sown
            self._children += len(block.memos) - sown - block.memos.count(None)

    def scored(self, block: Results) -> None:
        seats, against_parent = self._seats, self._recipe.against_parent
        self._results += len(block.trials)
        columns = block.trials, block.rows, block.scores, block.memos, block.replaces
        for trial, row, score, memo, replaces in zip(*columns, strict=True):
            self._sown += memo is None and replaces is None
            is_child = against_parent and memo is not None and memo != SEED
            seats.offer(trial, row, score, memo if is_child else None, replaces)

    def observe(self, fact: Fact) -> None:
        """A trial with no result never becomes a member."""

    def population(self) -> Sequence[int]:
        return [self._seats.trials[seat] for seat in self._seats.ranked()]

    def is_full(self) -> bool:
        return len(self._seats.rows) == self._recipe.size

    def rates(self) -> Mapping[str, float]:
        recipe, age = self._recipe, self._results / self._recipe.size
        return {"F": rate_at(recipe.weight, age), "CR": rate_at(recipe.crossover, age)}

    def _breed(self, rng: Generator) -> Proposals:
        rates, size = self.rates(), len(self._seats.rows)
        members = self._axes.filled(rng, self._axes.units(self._seats.rows))
        parents = (self._children + np.arange(max(min(BLOCK, size), self._batch))) % size
        mutants = self._mutants(rng, members, parents, rates["F"])
        is_mutated = self._crossed(rng, mutants.shape, rates["CR"])
        children = np.where(is_mutated, mutants, members[parents])
        return Proposals(self._axes.rows(children), parents.tolist())

    def _mutants(self, rng: Generator, members: Units, parents: Indices, weight: float) -> Units:
        donor, plus, minus = _others(rng, parents, len(members))
        if self._mutation == "rand":
            base = members[donor]
        elif self._mutation == "best":
            base = members[np.full_like(parents, self._seats.ranked()[0])]
        else:
            best = self._seats.ranked()[: max(2, round(PBEST * len(members)))]
            leaders, own = members[rng.choice(best, len(parents))], members[parents]
            base = self._added(rng, own, leaders, own, weight)
        return self._added(rng, base, members[plus], members[minus], weight)

    def _added(
        self, rng: Generator, base: Units, plus: Units, minus: Units, weight: float
    ) -> Units:
        """base + weight · (plus - minus)"""
        total = base + weight * (plus - minus)
        if self._axes.options.size:
            part = np.s_[:, self._axes.numbers :]
            total[part] = mixed_choices(rng, base[part], plus[part], minus[part], weight)
        return total


def _others(rng: Generator, parents: Indices, size: int) -> Indices:
    """For each parent three seats, which differ from its own and from each other."""
    # Each draw is from the offsets that are left, and so steps over those drawn before it.
    first, second, third = 1 + rng.integers(
        [[size - 1], [size - 2], [size - 3]], size=(3, len(parents))
    )
    second += second >= first
    third += third >= np.minimum(first, second)
    third += third >= np.maximum(first, second)
    return np.asarray((parents + np.array([first, second, third])) % size)
