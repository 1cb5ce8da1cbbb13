"""Adaptive differential evolution: current-to-pbest/1, screened by a model.

The mutation, the archive and the adapted rates follow JADE (Zhang and Sanderson, 2009). Crossover
in the population's eigenbasis follows Guo and Yang (2015).
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from evolog.engine.state.goals import Score
from evolog.engine.strategy import Problem, Proposals
from evolog.space import Row, Units
from evolog.strategies.de import memos
from evolog.strategies.de.axes import Axes, Indices, Mask, binomial, mixed_choices
from evolog.strategies.de.members import Front, Members
from evolog.strategies.de.model import Model, Sample
from evolog.strategies.de.seeds import FEWEST_MEMBERS, seeds
from evolog.strategies.de.successes import Successes
from evolog.strategies.population import is_slow
from evolog.strategies.schedules import Rate, rate_at

Result: TypeAlias = tuple[int, Row, int | None, Score | None, tuple[float, ...], int | None]
"""A trial, its row, memo, score, excesses, and the trial it replaces. A failure has no score."""

Given: TypeAlias = tuple[Rate | None, Rate | None]
"""F and CR, or None for each that is to be adapted."""

BLOCK = 128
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
SLOW_ABOVE = 100
"""With more parameters than this, a block takes milliseconds to make."""
SLOW_TERMS = 150
"""A model with more terms than this takes milliseconds to fit."""


class AdaptiveRound:
    """One population's life. Each result replaces the worst member, if it is no worse.

    Results wait in `inbox` until the members are needed, so a resume does next to no work for a
    round that has ended.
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
        self.size, self.number = size, number
        self.inbox: list[Result] = []
        self.sown = 0
        """How many first points it has had, with the results from elsewhere."""
        self._problem, self._axes, self._leads, self._given = problem, axes, leads, given
        self._members = Members(size) if problem.goals == 1 else Front(size, problem.goals)
        self._results = 0
        self._successes = Successes()
        self._sample = Sample(axes, problem)
        self._rotates = 1 < axes.numbers <= MOST_ROTATED
        self._has_slow_model = self._sample.terms > SLOW_TERMS
        self.slow = self._has_slow_model or axes.count > SLOW_ABOVE or is_slow(size, problem.goals)

    def members(self) -> Members:
        """The members, once each result in the inbox has competed for a place."""
        if self.inbox:
            self._select(self.inbox)
            self.inbox.clear()
        return self._members

    def rates(self) -> Mapping[str, float]:
        self.members()
        pairs = zip(self._given, self._successes.means(), strict=True)
        rates = (mean if given is None else rate_at(given, self._age) for given, mean in pairs)
        return dict(zip(("F", "CR"), rates, strict=True))

    def propose(self, rng: Generator, few: int | None = None) -> Proposals:
        """The first points, and then children. Just a `few` of those don't pay for a slow model."""
        size, wanted = len(self.members()), self.size - self.sown
        if wanted <= 0 and size >= FEWEST_MEMBERS:
            count = few or max(min(BLOCK, size // 2), self._problem.batch)
            return self._breed(rng, count, not (few and self._has_slow_model))
        units = seeds(rng, wanted if wanted > 0 else FEWEST_MEMBERS, self._axes.count, self._leads)
        memo = memos.of_round(self.number, memos.SEED)
        return Proposals(self._axes.rows(units), [memo] * len(units))

    @property
    def _age(self) -> float:
        """The time that schedules read."""
        return self._results / self.size

    def _select(self, results: list[Result]) -> None:
        members, sample = self._members, []
        first_child = memos.of_round(self.number, memos.PLAIN)
        for trial, row, memo, score, excesses, replaces in results:
            if replaces is not None and not members.remove(replaces) and self.number > 1:
                continue  # A noisy run's repeat may be of a point from an earlier round.
            sample.append((row, score and score.losses + excesses))
            if score:
                self._results += 1
                rank = members.add(trial, row, score)
                if memo and first_child <= memo < first_child + 2 * memos.DETAILS:
                    kind, parent, weight, crossover = memos.child(memo)
                    won = rank is not None and 100 * rank <= parent * self.size
                    self._successes.add(weight, crossover, kind == memos.ROTATED, won)
        self._sample.extend(sample)

    def _breed(self, rng: Generator, count: int, is_modelled: bool) -> Proposals:
        axes, size, (_, ranked, _) = self._axes, len(self._members), self._members.ranked()
        rows = axes.filled(rng, axes.units([*ranked, *self._members.evicted]))
        model = self._sample.model(rows[0]) if is_modelled else None
        parents = rng.permutation(max(size, count))[:count] % size
        weights, crossovers = self._drawn_rates(rng, count)
        rotated = rng.random(count) < self._rotates * self._successes.rotated_share()

        variations = 1 if model is None else LATER_CANDIDATES if self.number > 1 else CANDIDATES
        donors = self._donors(rng, rows, size, (variations, count))
        candidates = self._crossed(rng, rows, rows[parents], donors, weights, crossovers, rotated)
        kinds = memos.PLAIN + rotated
        if model:
            candidates = self._screened(rng, model, candidates)
            # Under noise no model is sharp, yet it knows more than any one result.
            if model.can_descend and (model.is_sharp or self._problem.noisy):
                kinds[self._steer(rng, model, candidates[0], rows[0])] = memos.STEERED
        shares = np.column_stack([parents / size, weights, crossovers])
        notes = memos.of_children(self.number, kinds, shares)
        return Proposals(self._first_free(candidates), notes)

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

    def _first_free(self, candidates: Units) -> list[Row]:
        """For each child, the first variation that is not taken, or else the last."""
        rows = self._axes.rows(candidates[0])
        waiting = list(range(len(rows)))
        for variation in candidates[1:]:
            if not (
                waiting := [child for child in waiting if is_taken(self._problem, rows[child])]
            ):
                break
            for child, row in zip(waiting, self._axes.rows(variation[waiting]), strict=True):
                rows[child] = row
        return rows


def is_taken(problem: Problem, row: Row) -> bool:
    return problem.taken(problem.space.point_of(row))
