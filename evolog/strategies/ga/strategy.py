"""The genetic algorithm's settings, and its cycle of selection, breeding and renewal."""

import math
from typing import ClassVar, get_args

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolog import checks
from evolog.engine.strategy import (
    Dropped,
    Fact,
    Failed,
    Moved,
    Problem,
    Proposal,
    Pruned,
    Scored,
    Search,
    Started,
    Strategy,
)
from evolog.space import Key, Point, Units
from evolog.strategies.ga.era import Era, era_of, spreads_of
from evolog.strategies.ga.genome import Genome, Mask, Mixing
from evolog.strategies.ga.orders import Orders
from evolog.strategies.guide import guided
from evolog.strategies.misses import Misses
from evolog.strategies.population import is_slow
from evolog.strategies.repair import Sample
from evolog.strategies.schedules import Rate, check_rate, rate_at
from evolog.strategies.settings import check

USUAL_SIZE = 32
ORDERS_SIZE = 16
"""For one goal over nothing but permutations."""
GROWTH = 1.5
LARGEST_GROWN = 200
BLOCKS_A_POPULATION = 3
LARGEST_BLOCK = 16
ATTEMPTS = 4
"""How often a child whose point is taken is tried, mutated once more each time."""
NEAR_LEADS = 0.5
"""The share of the founders that are mutants of an earlier objective's best points."""
LEAD_SPREAD = 0.01
"""The finest step of those mutations, as a share of a parameter's range."""
REPAIRED_SHARE = 0.9
"""Under constraints, the other children are left as they are, in case the model is wrong."""
WELL_RANKED = 0.25
"""An infeasible child is tried again if it would have been among this share of the members."""
SLOW_REPAIRS_ABOVE = 10
"""With more genes than this, the model of the constraints takes milliseconds to fit."""
SLOW_ABOVE = 200
"""With more genes or excesses than this, a block takes milliseconds to breed."""


class GA(Strategy, frozen=True, kw_only=True):
    """A steady-state genetic algorithm: the choice for orders, on/off genes, choices and integers.

        GA(population=20, crossover=Exponential(0.8, 0.6, 0.1), mutation=0.1)

    Parents win tournaments. A child takes the place of a member that is almost the same, or else of
    the worst, unless it is worse still. Numbers get simulated binary crossover and polynomial
    mutation; choices are inherited whole and resampled. A permutation gets one of four moves or
    four crossovers, more often those that have lately worked; `mutation` and `crossover` weigh the
    two kinds. Under constraints, a model of them moves children's numbers to where they are kept.
    """

    learns: ClassVar[bool] = True

    population: int | None = None
    """The number of members. By default 32, or 16 for orders alone, and more at each renewal."""
    crossover: Rate = 0.9
    """The probability that a child has two parents."""
    mutation: Rate = 0.5
    """The probability that a child is mutated. One that repeats a known point always is."""
    tournament: int = 4
    """How many members compete to be a parent. More makes the search greedier."""
    mixing: Mixing = "varied"
    """The crossover: "uniform", "one-point" or "two-point". "varied" draws the first or last."""
    renewal: bool = True
    """Whether to start a fresh population when this one has collapsed or stalled."""

    def __post_init__(self) -> None:
        if self.population is not None:
            check(self, "population", checks.count, 2)
        check_rate(self, "crossover", 0, 1)
        check_rate(self, "mutation", 0, 1)
        check(self, "tournament", checks.count, 1)
        check(self, "mixing", checks.one_of, *get_args(Mixing))
        check(self, "renewal", checks.one_of, True, False)

    def start(self, problem: Problem) -> Search:
        return guided(problem, _GeneticSearch(self, problem))


class _GeneticSearch(Search):
    """A proposal's memo is the number of its era, and an era begins with its first ask.

    So the log fixes when each renewal came, and a retraction can't move one. With permutations
    a child's memo is a list: the era, its parent's trial, and the operators that made it. That of
    a near miss's retry has the first two.
    """

    def __init__(self, settings: GA, problem: Problem) -> None:
        self._settings = settings
        self._problem = problem
        self._genome = Genome(problem.space)
        self._orders = Orders(problem.space)
        only_orders = problem.goals == 1 and not self._orders.genes.any()
        usual = ORDERS_SIZE if only_orders else USUAL_SIZE
        self._first_size = settings.population or max(usual, problem.batch)
        self._era = Era(0, self._first_size, problem, extra_founders=len(problem.leads))
        self._results = 0
        self._sample, self._misses = Sample(problem), Misses()
        self._repairs = self._sample.is_of_use and not self._orders.spans
        self.slow = problem.space.dimensions > (
            SLOW_REPAIRS_ABOVE if self._repairs else SLOW_ABOVE
        ) or is_slow(self._first_size, problem.goals)

    def propose(self, rng: Generator) -> list[Proposal]:
        era = self._era
        if self._settings.renewal and era.is_spent():
            era = self._next_era(era.number + 1)
        if wanted := era.founders_wanted():
            points = self._untaken(rng, self._founders(rng, wanted, era.number == 0), 1.0)
        elif self._orders.spans:
            return self._reordered(rng)
        else:
            return self._offspring(rng)
        return [Proposal(point, era.number) for point in points]

    def observe(self, fact: Fact) -> None:
        if isinstance(fact, Moved):
            return
        if (era := era_of(fact.memo)) is not None and era > self._era.number:
            self._era, self._misses = self._next_era(era), Misses()
        if isinstance(fact, Scored) and isinstance(fact.memo, list):
            _, parent, *uses = fact.memo
            if member := self._era.members.get(parent):
                self._orders.learn(uses, fact.score.dominates(member.score))
        if self._repairs:
            self._note_constraints(fact)
        if fact.trial >= 0:  # A point that was ruled out cost nothing, and counts for nothing.
            self._results += not isinstance(fact, Started | Dropped)
            self._era.observe(fact)

    def population(self) -> list[int]:
        return [member.trial for member in self._era.members.ranked()]

    def is_full(self) -> bool:
        return len(self._era.members) == self._era.members.size

    def rates(self) -> dict[str, float]:
        time = self._results / self._first_size
        return {
            "crossover": rate_at(self._settings.crossover, time),
            "mutation": rate_at(self._settings.mutation, time),
        }

    def _note_constraints(self, fact: Started | Scored | Pruned | Failed | Dropped) -> None:
        if isinstance(fact, Scored):
            genes = self._problem.space.encode(fact.point, math.nan)
            self._sample.add(genes, fact.excesses)
            self.slow |= len(fact.excesses) > SLOW_ABOVE
            if era_of(fact.memo) == self._era.number and (ranked := self._era.members.ranked()):
                bar = ranked[int(WELL_RANKED * len(ranked))]
                self._misses.scored(fact, genes, ranked[0].score, bar.score)
        elif not isinstance(fact, Started):
            self._misses.ended(fact)
        elif isinstance(fact.memo, list):
            self._misses.retried(fact.trial, fact.memo[1])

    def _next_era(self, number: int) -> Era:
        grown = min(round(self._era.members.size * GROWTH), LARGEST_GROWN)
        return Era(number, self._settings.population or grown, self._problem)

    def _founders(self, rng: Generator, count: int, near_leads: bool) -> Units:
        """Rows that are well spread, after some near the leads if there are any."""
        space, leads = self._problem.space, self._problem.leads
        near = int(NEAR_LEADS * count) if leads and near_leads else 0
        spread = self._genome.spread(rng, count - near)
        if not near:
            return spread
        rows = np.array([space.encode(lead, math.nan) for lead in leads])
        rows = rows[np.arange(near) % len(leads)]
        return np.vstack([self._mutated(rng, rows, LEAD_SPREAD), spread])

    def _offspring(self, rng: Generator) -> list[Proposal]:
        ranked = self._era.rows()
        spreads = spreads_of(ranked)
        first, second = ranked[self._parents(rng, len(ranked))]
        children, number = self._children(rng, first, second, spreads), self._era.number
        retries: dict[int, Units] = {}
        if self._repairs and (model := self._sample.model(ranked[0])):
            chosen = rng.random((len(children), 1)) < REPAIRED_SHARE
            children = np.where(chosen, model.repaired(children), children)
            retries = self._misses.repaired(model)
        return [
            *(Proposal(self._points(rng, row[None])[0], [number, t]) for t, row in retries.items()),
            *(Proposal(point, number) for point in self._untaken(rng, children, spreads)),
        ]

    def _reordered(self, rng: Generator) -> list[Proposal]:
        """The offspring in a space with permutations."""
        ranked, trials, orders = self._era.rows(), self.population(), self._orders
        spreads, parents = spreads_of(ranked), self._parents(rng, len(ranked))
        first, second = ranked[parents]
        others = first
        if orders.genes.any():
            others = self._children(rng, orders.hidden(first), orders.hidden(second), spreads)
        rows, uses = orders.bred(rng, first, second, others, self.rates())
        proposals = [
            Proposal(point, [self._era.number, trials[parent], *used])
            for point, parent, used in zip(self._points(rng, rows), parents[0], uses, strict=True)
            if not self._problem.taken(point)
        ]
        return proposals or [
            Proposal(x, self._era.number) for x in self._untaken(rng, rows, spreads)
        ]

    def _children(self, rng: Generator, first: Units, second: Units, spreads: Units) -> Units:
        rates = self.rates()
        crossed = rng.random((len(first), 1)) < rates["crossover"]
        children = np.where(
            crossed, self._genome.cross(rng, first, second, self._settings.mixing), first
        )
        mutated = rng.random(len(children)) < rates["mutation"]
        mutated |= _alike(children, first) | _alike(children, second)
        children[mutated] = self._genome.mutate(rng, children[mutated], spreads)
        return children

    def _mutated(self, rng: Generator, rows: Units, spreads: Units | float) -> Units:
        orders = self._orders
        if not orders.spans:
            return self._genome.mutate(rng, rows, spreads)
        others = self._genome.mutate(rng, orders.hidden(rows), spreads)
        return orders.bred(rng, rows, rows, others, {"crossover": 0, "mutation": 1})[0]

    def _points(self, rng: Generator, rows: Units) -> list[Point]:
        """A gene that has just become active has no value to inherit, and is drawn."""
        return self._problem.space.decode(np.where(np.isnan(rows), rng.random(rows.shape), rows))

    def _parents(self, rng: Generator, members: int) -> NDArray[np.int64]:
        """The ranks of two different parents for each child of a block, the better one first."""
        block = min(math.ceil(self._era.members.size / BLOCKS_A_POPULATION), LARGEST_BLOCK)
        shape = (self._settings.tournament, block)
        one = rng.integers(members, size=shape).min(axis=0)
        other = rng.integers(members - 1, size=shape).min(axis=0)
        return np.sort([one, other + (other >= one)], axis=0)

    def _untaken(self, rng: Generator, rows: Units, spreads: Units | float) -> list[Point]:
        """The rows' points, each mutated further while it is taken."""
        space = self._problem.space
        free: dict[Key, Point] = {}
        for _ in range(ATTEMPTS):
            points = self._points(rng, rows)
            repeats = []
            for row, point in enumerate(points):
                key = space.key(point)
                if key in free or self._problem.taken(point):
                    repeats.append(row)
                else:
                    free[key] = point
            if not repeats:
                break
            rows = self._mutated(rng, rows[repeats], spreads)
        # To offer nothing would end the run. Taken points make the engine look for a free one.
        return list(free.values()) or points


def _alike(children: Units, parents: Units) -> Mask:
    return np.asarray(~(np.abs(children - parents) > 0).any(axis=1))
