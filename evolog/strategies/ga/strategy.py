"""The genetic algorithm's settings, and its cycle of selection, breeding and renewal."""

import math

import numpy as np
from numpy.random import Generator

from evolog.engine.goals import Score
from evolog.engine.strategy import (
    Dropped,
    Fact,
    Moved,
    Problem,
    Proposal,
    Scored,
    Search,
    Started,
    Strategy,
)
from evolog.space import Key, Point, Units
from evolog.strategies.ga.genome import Genome, Mixing
from evolog.strategies.population import Population
from evolog.strategies.sampling import latin_hypercube
from evolog.strategies.schedules import Rate, check_rate, rate_at
from evolog.strategies.settings import check_one_of, check_whole

SIZE_FOR_ONE_GOAL = 24
SIZE_FOR_SEVERAL_GOALS = 40
BLOCKS_A_POPULATION = 4
LARGEST_BLOCK = 16
ATTEMPTS = 4
"""How often a child whose point is taken is tried, mutated once more each time."""
PATIENCE = 10
"""Results with no new best before a renewal, for each member and each gene."""
COLLAPSED = 1e-7
"""A population has lost its diversity when it spans less than this of every axis."""
GROWTH = 1.5
LARGEST_GROWN = 200


class GA(Strategy, frozen=True, kw_only=True):
    """A steady-state genetic algorithm: the choice for many on/off genes, choices and integers.

        GA(population=20, crossover=Exponential(0.8, 0.6, 0.1), mutation=0.1)

    Parents win tournaments, and each child takes the place of the worst member unless it is worse
    still. Numbers get simulated binary crossover and polynomial mutation; choices are inherited
    whole and resampled.
    """

    population: int | None = None
    """The number of members. By default it suits the goals, and grows at each renewal."""
    crossover: Rate = 0.9
    """The probability that a child has two parents."""
    mutation: Rate = 0.2
    """The probability that a child is mutated. One that repeats a known point always is."""
    tournament: int = 2
    """How many members compete to be a parent. More makes the search greedier."""
    mixing: Mixing = "uniform"
    """Which parent gives each gene: either one, or with "one-point" the first up to a cut."""
    renewal: bool = True
    """Whether to start a fresh population when this one has collapsed or stalled."""

    def __post_init__(self) -> None:
        if self.population is not None:
            check_whole(self, "population", least=2)
        check_rate(self, "crossover", 0, 1)
        check_rate(self, "mutation", 0, 1)
        check_whole(self, "tournament", least=1)
        check_one_of(self, "mixing", "uniform", "one-point")
        check_one_of(self, "renewal", True, False)

    def start(self, problem: Problem) -> Search:
        return _GeneticSearch(self, problem)


class _Era:
    """One population's life, from its well-spread start to its renewal."""

    def __init__(self, number: int, size: int, goals: int, founders: int) -> None:
        self.number = number
        self.members = Population(size, goals)
        self.founders_wanted = founders
        self.in_flight: set[int] = set()
        self.best: Score | None = None
        self.stalled = 0

    def observe(self, fact: Scored, units: Units) -> None:
        self.members.add(fact, units)
        self.stalled += 1
        if self.best is None or fact.score < self.best:
            self.best, self.stalled = fact.score, 0


class _GeneticSearch(Search):
    """A proposal's memo is the number of its era."""

    def __init__(self, settings: GA, problem: Problem) -> None:
        self._settings = settings
        self._problem = problem
        self._genome = Genome(problem.space)
        usual = SIZE_FOR_ONE_GOAL if problem.goals == 1 else SIZE_FOR_SEVERAL_GOALS
        self._first_size = size = settings.population or usual
        # Leads come from a population that had converged, so they can't be the whole start.
        self._era = _Era(0, size, problem.goals, max(size, len(problem.leads) + size // 2))
        self._results = 0

    def propose(self, rng: Generator) -> list[Proposal]:
        era, space = self._era, self._problem.space
        missing = era.founders_wanted - len(era.in_flight)
        if missing > 0 or len(era.members) < 2:
            points = space.decode(latin_hypercube(rng, max(missing, self._block), len(space)))
        else:
            points = self._offspring(rng)
        return [Proposal(point, era.number) for point in points]

    def observe(self, fact: Fact) -> None:
        era = self._era
        if isinstance(fact, Moved):
            return
        self._results += not isinstance(fact, Started | Dropped) and fact.trial >= 0
        if fact.memo not in (None, era.number):
            return  # A late child of the last population would take over the new one.
        if isinstance(fact, Started):
            era.in_flight.add(fact.trial)
            return
        era.in_flight.discard(fact.trial)
        era.founders_wanted -= not isinstance(fact, Dropped) and fact.trial >= 0
        if isinstance(fact, Scored):
            era.observe(fact, self._problem.space.encode(fact.point, inactive=math.nan))
            if self._is_spent():
                self._renew()

    def population(self) -> list[int]:
        return [member.trial for member in self._era.members.ranked()]

    def rates(self) -> dict[str, float]:
        time = self._results / self._first_size
        return {
            "crossover": rate_at(self._settings.crossover, time),
            "mutation": rate_at(self._settings.mutation, time),
        }

    @property
    def _block(self) -> int:
        return min(math.ceil(self._era.members.size / BLOCKS_A_POPULATION), LARGEST_BLOCK)

    def _offspring(self, rng: Generator) -> list[Point]:
        ranked = np.array([member.units for member in self._era.members.ranked()])
        spreads, rates = _spreads(ranked), self.rates()
        first, second = ranked[self._parents(rng, len(ranked))]
        crossed = rng.random((len(first), 1)) < rates["crossover"]
        children = np.where(
            crossed, self._genome.cross(rng, first, second, self._settings.mixing), first
        )
        mutated = rng.random(len(children)) < rates["mutation"]
        mutated |= _alike(children, first) | _alike(children, second)
        children[mutated] = self._genome.mutate(rng, children[mutated], spreads)
        return self._untaken(rng, children, spreads)

    def _parents(self, rng: Generator, members: int) -> Units:
        """The ranks of two different parents for each child, the better one first."""
        shape = (self._settings.tournament, self._block)
        one = rng.integers(members, size=shape).min(axis=0)
        other = rng.integers(members - 1, size=shape).min(axis=0)
        return np.sort([one, other + (other >= one)], axis=0)

    def _untaken(self, rng: Generator, children: Units, spreads: Units) -> list[Point]:
        """The children's points, each mutated further while it is taken."""
        space = self._problem.space
        free: dict[Key, Point] = {}
        for _ in range(ATTEMPTS):
            # A gene that has just become active has no value to inherit.
            points = space.decode(
                np.where(np.isnan(children), rng.random(children.shape), children)
            )
            repeats = []
            for row, point in enumerate(points):
                key = space.key(point)
                if key in free or self._problem.taken(point):
                    repeats.append(row)
                else:
                    free[key] = point
            if not repeats:
                break
            children = self._genome.mutate(rng, children[repeats], spreads)
        # To offer nothing would end the run. Taken points make the engine look for a free one.
        return list(free.values()) or points

    def _is_spent(self) -> bool:
        era, size = self._era, self._era.members.size
        if not self._settings.renewal or self._problem.goals > 1:
            return False
        if era.stalled >= PATIENCE * (size + len(self._problem.space)):
            return True
        if era.founders_wanted >= 0 or era.founders_wanted % size:
            return False
        return bool(_spreads(np.array([m.units for m in era.members.ranked()])).max() < COLLAPSED)

    def _renew(self) -> None:
        grown = min(round(self._era.members.size * GROWTH), LARGEST_GROWN)
        size = self._settings.population or grown
        self._era = _Era(self._era.number + 1, size, self._problem.goals, size)


def _spreads(rows: Units) -> Units:
    """How much of each axis the rows span, and 0 where it is inactive in them all."""
    return np.asarray(np.fmax(np.fmax.reduce(rows) - np.fmin.reduce(rows), 0.0))


def _alike(children: Units, parents: Units) -> Units:
    return ~(np.abs(children - parents) > 0).any(axis=1)
