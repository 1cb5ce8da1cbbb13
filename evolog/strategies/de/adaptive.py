"""Adaptive differential evolution: current-to-pbest/1, screened by a model.

The mutation, the archive and the adapted rates follow JADE (Zhang and Sanderson, 2009). Crossover
in the population's eigenbasis follows Guo and Yang (2015).
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from evolog.engine.strategy import Fact, Failed, Problem, Proposal, Pruned, Scored
from evolog.space import Point, Units
from evolog.strategies.de.axes import Axes, Indices, Mask, binomial, mixed_choices
from evolog.strategies.de.model import Model, Sample
from evolog.strategies.de.round import Round
from evolog.strategies.de.successes import Successes
from evolog.strategies.population import Member
from evolog.strategies.schedules import Rate, rate_at

Given: TypeAlias = tuple[Rate | None, Rate | None]
"""F and CR, or None for each that is to be adapted."""

BLOCK = 64
"""A block is half a population, and at most this."""
PBEST = 0.1
"""The share of the members from which a child's leader is drawn."""
CANDIDATES = 8
"""How many variations of each child the model chooses from."""
STEERED = 0.5
"""The share of the children that a sharp model moves downhill."""
BEST_DAMPING = 0.3
NUDGES = 0.3
"""How many discrete parameters of a child are nudged, on average, if all are discrete."""
MOST_ROTATED = 60
"""With more numbers than this, a population is too small to tell their correlations."""
SLOW_TERMS = 150
"""A model with more terms than this takes milliseconds to fit."""
MULTI_PBEST = 1.0
MULTI_MODE = 0


class AdaptiveRound(Round):
    """Each result replaces the worst member, if it is no worse.

    A child's memo holds its parent, its F and CR in percent, and 1 if it was crossed in the
    eigenbasis. One that the model moved holds only its parent, as it says nothing about the rates.
    """

    def __init__(
        self,
        problem: Problem,
        axes: Axes,
        size: int,
        number: int,
        leads: Sequence[Units],
        given: Given,
    ) -> None:
        super().__init__(problem, axes, size, number, leads)
        self._problem, self._given = problem, given
        self._archive: deque[Units] = deque(maxlen=size)
        self._successes = Successes()
        self._sample = Sample(axes, problem.goals, problem.constraints)
        self._rotates = 1 < axes.numbers <= MOST_ROTATED
        self.slow = self.slow or self._sample.terms > SLOW_TERMS or axes.numbers > MOST_ROTATED

    def observe(self, fact: Fact) -> None:
        if type(fact) is Failed or type(fact) is Pruned:
            self._sample.add(self._axes.encode(fact.point), math.inf)
        else:
            super().observe(fact)

    def rates(self) -> Mapping[str, float]:
        pairs = zip(self._given, self._successes.means(), strict=True)
        rates = (mean if given is None else rate_at(given, self._age) for given, mean in pairs)
        return dict(zip(("F", "CR"), rates, strict=True))

    def _select(self, fact: Scored, row: Units) -> None:
        self._sample.add(row, fact.score.losses + fact.excesses)
        memo = fact.memo
        is_trial_of_rates = memo is not None and len(memo) > 2
        parent = self.members.get(memo[1]) if is_trial_of_rates else None
        left = self.members.add(fact, row)
        stays = left is None or left.trial != fact.trial
        if left is not None and stays:
            self._archive.append(left.units)
        if is_trial_of_rates:
            # A parent that has left was worse than every member.
            won = stays and (parent is None or not parent.score.dominates(fact.score))
            self._successes.add(memo[2], memo[3], memo[4], won)

    def _breed(self, rng: Generator, ranked: list[Member]) -> list[Proposal]:
        axes, size = self._axes, len(ranked)
        rows = axes.filled(rng, np.array([*(member.units for member in ranked), *self._archive]))
        model = Model.of(axes, self._sample, rows[0])
        count = min(BLOCK, size // 2)
        parents = rng.permutation(size)[:count]
        weights, crossovers = self._drawn_rates(rng, count)
        rotated = rng.random(count) < self._rotates * self._successes.rotated_share()

        bases = rows[parents]
        donors = self._donors(rng, rows, size, (CANDIDATES if model else 1, count))
        candidates = self._crossed(rng, rows, bases, donors, weights, crossovers, rotated)
        steered = np.zeros(count, bool)
        if model:
            candidates = self._screened(rng, model, candidates, bases)
            if model.is_sharp:
                steered = self._steer(rng, model, candidates[0], rows[0])

        rates = np.rint(100 * np.hstack([weights, crossovers])).astype(int).tolist()
        memos = [
            [self.number, ranked[parent].trial, *(() if moved else (*pair, int(turned)))]
            for parent, pair, turned, moved in zip(
                parents.tolist(), rates, rotated.tolist(), steered.tolist(), strict=True
            )
        ]
        return list(map(Proposal, self._first_free(candidates), memos))

    def _drawn_rates(self, rng: Generator, count: int) -> tuple[Units, Units]:
        """A column of F and one of CR, with a row for each child."""
        drawn = self._successes.draw(rng, count)
        for column, given in zip(drawn, self._given, strict=True):
            if given is not None:
                column[:] = rate_at(given, self._age)
        return drawn

    def _donors(self, rng: Generator, rows: Units, size: int, shape: tuple[int, int]) -> Units:
        """For each candidate: a leader, a member drawn by rank, and any other row."""
        draws = rng.random((3, *shape))
        draws[0] *= max(2, round((PBEST if self._problem.goals == 1 else MULTI_PBEST) * size))
        draws[1] = np.floor((1 - np.sqrt(1 - draws[1])) * size)
        draws[2] = draws[1] + 1 + draws[2] * (len(rows) - 1)
        return rows.take(draws.astype(np.intp), axis=0, mode="wrap")

    def _crossed(
        self,
        rng: Generator,
        rows: Units,
        bases: Units,
        donors: Units,
        weights: Units,
        crossovers: Units,
        rotated: Mask,
    ) -> Units:
        """The candidates: an array of rows for each variation, with a row for each child."""
        axes, (leader, plus, minus) = self._axes, donors
        numbers, choices = np.s_[..., : axes.numbers], np.s_[..., axes.numbers :]
        steps = weights * (leader - bases + plus - minus)
        mask = binomial(rng, steps.shape, crossovers)
        crossed = steps * mask
        if rotated.any():
            cloud = rows[numbers] - rows[numbers].mean(axis=0)
            _, basis = np.linalg.eigh(cloud.T @ cloud)
            turned = (steps[numbers] @ basis * mask[numbers]) @ basis.T
            np.copyto(crossed[numbers], turned, where=rotated[:, None])
        # A coordinate out of bounds goes halfway from its parent to the bound.
        candidates = bases + crossed
        if (outside := np.abs(candidates - 0.5) > 0.5).any():
            np.copyto(candidates, (bases + (candidates > 1)) / 2, where=outside)
        if axes.options.size:
            led = mixed_choices(rng, bases[choices], leader[choices], bases[choices], weights)
            mutants = mixed_choices(rng, led, plus[choices], minus[choices], weights)
            candidates[choices] = np.where(mask[choices], mutants, bases[choices])
        if axes.discrete:
            axes.nudge(rng, candidates, NUDGES)
            axes.snap(candidates)
        return np.asarray(candidates)

    def _screened(self, rng: Generator, model: Model, candidates: Units, bases: Units) -> Units:
        """Each child's variations in the model's order: feasible first, then by their losses."""
        variations, count, _ = candidates.shape
        goals = self._problem.goals
        predicted = model.predict(candidates.reshape(variations * count, -1))
        losses = predicted[:goals].reshape(goals, variations, count)
        if goals > 1:
            if MULTI_MODE == 0:
                losses = losses * rng.exponential(size=(goals, 1, count))
            elif MULTI_MODE == 1:
                losses = (losses - model.predict(bases)[:goals, None]).max(axis=0, keepdims=True)
        keys = [losses.sum(axis=0)]
        if len(predicted) > goals:
            keys.append(model.violations(predicted, goals).reshape(variations, count))
        order: Indices = np.lexsort(keys, axis=0)
        return candidates[order if self._axes.discrete else order[:1], np.arange(count)]

    def _steer(self, rng: Generator, model: Model, children: Units, best: Units) -> Mask:
        """Move some children downhill, the first of them from the best member, and say which."""
        steered = rng.random(len(children)) < STEERED
        damping = rng.lognormal(size=len(children))
        steered[0], children[0] = True, best
        damping[0] *= BEST_DAMPING
        part = np.s_[steered, : self._axes.numbers]
        children[part] = model.descend(children[part], damping[steered])
        return steered

    def _first_free(self, candidates: Units) -> list[Point]:
        """For each child, the first variation that is not taken, or else the last."""
        points = self._axes.decode(candidates[0])
        waiting = list(range(len(points)))
        for variation in candidates[1:]:
            if not (waiting := [child for child in waiting if self._problem.taken(points[child])]):
                break
            for child, point in zip(waiting, self._axes.decode(variation[waiting]), strict=True):
                points[child] = point
        return points
