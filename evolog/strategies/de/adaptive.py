"""Adaptive differential evolution: current-to-pbest/1 at rates that follow success."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from evolog.engine.strategy import Fact, Problem, Proposal, Scored, Search, Started
from evolog.space import Units
from evolog.strategies.de.axes import Axes, mixed_choices
from evolog.strategies.de.classic import BLOCK, PBEST, SLOW_ABOVE, binomial
from evolog.strategies.de.start import seeds, seeds_wanted
from evolog.strategies.population import Population
from evolog.strategies.schedules import Rate, rate_at


class AdaptiveSearch(Search):
    def __init__(
        self, problem: Problem, size: int | None, weight: Rate | None, crossover: Rate | None
    ) -> None:
        self._axes = Axes(problem.space)
        size = size or min(8 + 3 * self._axes.count, 100)
        self._population = Population(size, problem.goals)
        self._archive: deque[Units] = deque(maxlen=size)
        self._leads = [self._axes.encode(lead) for lead in problem.leads]
        self._given = {"F": weight, "CR": crossover}
        self._successes = deque([(0.5, 0.8)] * 10, maxlen=50)
        self._sown = self._results = 0
        self.slow = self._axes.count > SLOW_ABOVE

    def propose(self, rng: Generator) -> list[Proposal]:
        members, axes = self._population.ranked(), self._axes
        if wanted := seeds_wanted(self._population.size, len(members), self._sown):
            rows = seeds(rng, wanted, axes.count, self._leads)
            return [Proposal(point, []) for point in axes.decode(rows)]
        rows = axes.filled(rng, np.array([member.units for member in members] + [*self._archive]))
        size, rates = len(members), self.rates()
        count = min(BLOCK, size // 2)
        parents = rng.permutation(size)[:count]
        weights = np.clip(rates["F"] + 0.1 * rng.standard_cauchy((count, 1)), 0.1, 1).round(3)
        crossovers = np.clip(rng.normal(rates["CR"], 0.1, (count, 1)), 0.01, 1).round(3)
        base = rows[parents]
        leader = rows[rng.integers(max(2, round(PBEST * size)), size=count)]
        plus, minus = rows[rng.integers([[size], [len(rows)]], size=(2, count))]
        mutants = base + weights * (leader - base + plus - minus)
        mutants = np.where(mutants < 0, base / 2, np.where(mutants > 1, (base + 1) / 2, mutants))
        part = np.s_[:, axes.numbers :]
        led = mixed_choices(rng, base[part], leader[part], base[part], weights)
        mutants[part] = mixed_choices(rng, led, plus[part], minus[part], weights)
        children = np.where(binomial(rng, base.shape, crossovers), mutants, base)
        axes.nudge(rng, children, 0.3)
        memos = zip(parents, weights.ravel().tolist(), crossovers.ravel().tolist(), strict=True)
        return [
            Proposal(point, [members[parent].trial, *pair])
            for point, (parent, *pair) in zip(axes.decode(children), memos, strict=True)
        ]

    def observe(self, fact: Fact) -> None:
        if isinstance(fact, Started):
            self._sown += fact.memo == []
        elif isinstance(fact, Scored):
            self._sown += fact.memo is None
            self._results += 1
            parent = self._population.get(fact.memo[0]) if fact.memo else None
            if parent is not None and fact.score.dominates(parent.score):
                self._successes.append((fact.memo[1], fact.memo[2]))
            left = self._population.add(fact, self._axes.encode(fact.point))
            if left is not None and left.trial != fact.trial:
                self._archive.append(left.units)

    def population(self) -> Sequence[int]:
        return [member.trial for member in self._population.ranked()]

    def rates(self) -> Mapping[str, float]:
        successes, t = np.array(self._successes), self._results / self._population.size
        means = ((successes**2).sum(axis=0) / successes.sum(axis=0)).tolist()
        return {
            name: mean if given is None else rate_at(given, t)
            for (name, given), mean in zip(self._given.items(), means, strict=True)
        }
