"""Adaptive differential evolution: current-to-pbest/1, screened by a model.

The mutation, the archive and the adapted rates follow JADE (Zhang and Sanderson, 2009). Crossover
in the population's eigenbasis follows Guo and Yang (2015).
"""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from evolog.engine.strategy import Problem, Proposal, Scored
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
CANDIDATES, LATER_CANDIDATES = 8, 3
"""How many variations of each child the model chooses from, in the first round and after it."""
STEERED = 0.5
"""The share of the children that a sharp model moves downhill."""
BEST_DAMPING = 0.3
"""The step from the best member is damped this much less."""
NUDGES = 0.3
"""How many discrete parameters of a child are nudged, on average, if all are discrete."""
JOLTS, JOLT = 0.3, 0.05
"""With several goals: how many parameters of a child are jolted, on average, and how far."""
MOST_ROTATED = 60
"""With more numbers than this, a population is too small to tell their correlations."""
SLOW_TERMS = 150
"""A model with more terms than this takes milliseconds to fit."""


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
        self._sample = Sample(axes, problem)
        self._rotates = 1 < axes.numbers <= MOST_ROTATED
        self.slow = self.slow or self._sample.terms > SLOW_TERMS

    def rates(self) -> Mapping[str, float]:
        pairs = zip(self._given, self._successes.means(), strict=True)
        rates = (mean if given is None else rate_at(given, self._age) for given, mean in pairs)
        return dict(zip(("F", "CR"), rates, strict=True))

    def _learn_failure(self, point: Point) -> None:
        self._sample.add(self._axes.encode(point), None)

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
        model = self._sample.model(rows[0])
        count = min(BLOCK, size // 2)
        parents = rng.permutation(size)[:count]
        weights, crossovers = self._drawn_rates(rng, count)
        rotated = rng.random(count) < self._rotates * self._successes.rotated_share()

        bases = rows[parents]
        variations = 1 if model is None else LATER_CANDIDATES if self.number else CANDIDATES
        donors = self._donors(rng, rows, size, (variations, count))
        candidates = self._crossed(rng, rows, bases, donors, weights, crossovers, rotated)
        steered = np.zeros(count, bool)
        if model:
            candidates = self._screened(rng, model, candidates)
            # Under noise no model is sharp, yet it knows more than any one result.
            if model.can_descend and (model.is_sharp or self._problem.noisy):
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
        draws[0] *= max(2, round(PBEST * size))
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
            part = np.s_[:, rotated, : axes.numbers]
            crossed[part] = (steps[part] @ basis * mask[part]) @ basis.T
        candidates = self._bounded(rng, bases, bases + crossed)
        if axes.options.size:
            led = mixed_choices(rng, bases[choices], leader[choices], bases[choices], weights)
            mutants = mixed_choices(rng, led, plus[choices], minus[choices], weights)
            candidates[choices] = np.where(mask[choices], mutants, bases[choices])
        if axes.discrete:
            axes.nudge(rng, candidates, NUDGES)
            axes.snap(candidates)
        return np.asarray(candidates)

    def _bounded(self, rng: Generator, bases: Units, candidates: Units) -> Units:
        """A coordinate out of bounds goes halfway from its parent to the bound.

        A front ends on the bounds, so there it is clipped. And as no restart renews the population
        that covers a front, a few coordinates are jolted.
        """
        if self._problem.goals > 1:
            hit = rng.random(candidates.shape) < JOLTS / self._axes.count
            candidates[hit] += JOLT * rng.standard_cauchy(np.count_nonzero(hit))
            return candidates.clip(0.0, 1.0)
        if (outside := np.abs(candidates - 0.5) > 0.5).any():
            np.copyto(candidates, (bases + (candidates > 1)) / 2, where=outside)
        return candidates

    def _screened(self, rng: Generator, model: Model, candidates: Units) -> Units:
        """Each child's variations in the model's order: feasible first, then by their losses.

        Each child weighs several goals in its own way. On a continuum only the first is needed.
        """
        variations, count, _ = candidates.shape
        goals = self._problem.goals
        predicted = model.predict(candidates.reshape(variations * count, -1))
        losses = predicted[:goals].reshape(goals, variations, count)
        if goals > 1:
            losses = losses * rng.exponential(size=(goals, 1, count))
        keys = [losses.sum(axis=0)]
        if len(predicted) > goals:
            keys.append(np.maximum(predicted[goals:], 0.0).sum(axis=0).reshape(variations, count))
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
