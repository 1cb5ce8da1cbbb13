"""One round of DE after another, each begun when the last has no more to give."""

import math

import numpy as np
from numpy.random import Generator

from evolog.engine.state.goals import Score
from evolog.engine.strategy import Problem, Proposals
from evolog.space import Row
from evolog.strategies.de import memos
from evolog.strategies.de.adaptive import AdaptiveRound, Given, Result, is_taken
from evolog.strategies.de.axes import Axes
from evolog.strategies.de.sweep import sweep

MEMBERS, MEMBERS_AN_AXIS, MOST_FIRST_MEMBERS = 4, 3.0, 100
FRONT_MEMBERS = 60
"""The fewest members for several goals, since they must cover a front."""
NOISY_FACTOR = 2
GROWTH, MOST_MEMBERS = 2.0, 400
SWEEP_BLOCK = 16
MOST_WAITING = 50_000
"""How many results may wait in a round's inbox. Most rounds end sooner."""

RESOLUTION = 1e-12
"""Scores, or positions in the unit cube, that are closer than this share count as the same."""
FLAT_PATIENCE, PATIENCE = 2, 30
"""How many populations' worth of results with no new best end a flat round, and any round."""
SWEEP_PATIENCE, FRUITFUL_PATIENCE = 70, 220
"""How many results a parameter with no new best end a sweep, and one that has set a record."""
HOPELESS = 1e-2
"""A round ends when its scores differ by less than this share of its gap to the record."""

_WORST = Score(math.inf, (math.inf,))


class Rounds:
    """Adaptive rounds from fresh points, each larger than the last.

    A round that sets a record is followed by a sweep, until one such sweep finds nothing. What a
    sweep finds, a small round polishes. With several goals, the first round never ends.

    `propose` judges when a round is spent, and the first memo of the next one puts that in the log.
    So a retraction moves no restart.
    """

    def __init__(self, problem: Problem, axes: Axes, size: int | None, given: Given) -> None:
        self._problem, self._axes, self._given = problem, axes, given
        self._first_size = self._size = size or _usual_size(problem)
        leads = [axes.encode(lead) for lead in problem.leads]
        self.latest = AdaptiveRound(problem, axes, self._size, 1, leads, given)
        """The round in progress, or the one whose best point is being swept."""
        self._number = 1
        self._record = self._best = self.rival = _WORST
        """The best score before this round, in it, and of the local searches."""
        self._best_row: Row = b""
        self._stale = 0
        self._has_begun = False
        """Whether a point of its own was asked. Another strategy's stagnation ends no round."""
        self._sweeps_pay = not problem.noisy

    @property
    def best(self) -> Score:
        """The best score of all rounds."""
        return min(self._record, self._best)

    def is_full(self) -> bool:
        """Whether the population has all its members, so that its spread means something."""
        return not self._is_sweep() and len(self.latest.members()) == self.latest.size

    def propose(self, rng: Generator, few: int | None = None) -> Proposals:
        if not self._is_spent():
            is_sweep = self._is_sweep()
            block = self._swept(rng, self._number) if is_sweep else self.latest.propose(rng, few)
            if not self._is_cornered(block):
                return block
        following = self._following(self._number + 1, self._wants_sweep())
        return following.propose(rng) if following else self._swept(rng, self._number + 1)

    def start(self, trial: int, memo: int) -> None:
        """Note that a point of its own was asked."""
        self._has_begun = True
        number, kind = divmod(memo // memos.DETAILS, 10)
        if number > self._number:
            self._restart(number, kind == memos.SWEPT)
        # A point that is ruled out costs nothing.
        self.latest.sown += kind == memos.SEED and trial >= 0

    def are_children(self, lowest: int, highest: int) -> bool:
        """Whether all memos between these are of this round's children, whose start is no news."""
        first = self._number * memos.ROUND
        return first + memos.DETAILS <= lowest and highest < first + memos.ROUND

    def end(self, results: list[Result]) -> None:
        """Take in results and failures."""
        first, is_sweep, inbox = self._number * memos.ROUND, self._is_sweep(), self.latest.inbox
        for result in results:
            trial, row, memo, score, _, replaces = result
            if memo is None:
                self.latest.sown += score is not None and replaces is None
                if replaces is not None and self._number > 1:
                    inbox.append(result)
                    continue  # This may repeat a point from an earlier round.
            elif memo < first:
                continue  # A late result would draw the new round to the old optimum.
            # A point that is ruled out costs nothing, but a sweep may have no others to offer.
            self._stale += self._has_begun and (trial >= 0 or is_sweep)
            if score is not None and score <= self._best:
                if not _is_flat(score, self._best):
                    self._stale = 0
                self._best, self._best_row = score, row
            inbox.append(result)
        if len(inbox) > MOST_WAITING:
            self.latest.members()

    def _is_sweep(self) -> bool:
        return self.latest.number < self._number

    def _swept(self, rng: Generator, number: int) -> Proposals:
        count, (centre,) = max(SWEEP_BLOCK, self._problem.batch), self._axes.units([self._best_row])
        rows = self._axes.rows(sweep(rng, self._axes, centre, count))
        return Proposals(rows, [memos.of_round(number, memos.SWEPT)] * count)

    def _restart(self, number: int, is_sweep: bool) -> None:
        following = self._following(number, is_sweep and bool(self._best_row))
        if self._is_sweep() and not self._holds_record():
            self._sweeps_pay = False
        self._record, self._number, self._stale = self.best, number, 0
        if following:
            self.latest, self._size = following, max(self._size, following.size)
            self._best, self._best_row = _WORST, b""

    def _wants_sweep(self) -> bool:
        return self._sweeps_pay and self._holds_record() and not self._is_sweep()

    def _following(self, number: int, is_sweep: bool) -> AdaptiveRound | None:
        if is_sweep:
            return None
        size, leads = max(min(round(GROWTH * self._size), MOST_MEMBERS), self._size), []
        if self._is_sweep() and self._holds_record():
            size, leads = self._first_size, [*self._axes.units([self._best_row])]
        return AdaptiveRound(self._problem, self._axes, size, number, leads, self._given)

    def _holds_record(self) -> bool:
        """Whether this round clearly beats all else."""
        return beats(self._best, min(self._record, self.rival))

    def _is_cornered(self, block: Proposals) -> bool:
        """Whether a round that could end has only taken points to offer."""
        could_end = self._is_sweep() or self.is_full()
        return (
            could_end
            and self._problem.goals == 1
            and all(is_taken(self._problem, row) for row in block.rows)
        )

    def _is_spent(self) -> bool:
        if self._is_sweep():
            patience = FRUITFUL_PATIENCE if self._best < self._record else SWEEP_PATIENCE
            return self._stale > patience * self._axes.count
        members = self.latest.members()
        if self._problem.goals > 1 or len(members) < members.size:
            return False
        if self._stale > PATIENCE * members.size:
            return True
        _, rows, scores = members.ranked()
        best, middle, record = scores[0], scores[len(scores) // 2], min(self._record, self.rival)
        if _is_flat(best, middle) and self._stale > FLAT_PATIENCE * members.size:
            return True
        if record < best and _is_hopeless(record, best, middle):
            return True
        one, other = self._axes.units([rows[0], rows[len(rows) // 2]])
        return bool(np.abs(one - other).max() < RESOLUTION)


def _usual_size(problem: Problem) -> int:
    size = min(MEMBERS + round(MEMBERS_AN_AXIS * problem.space.dimensions), MOST_FIRST_MEMBERS)
    size = max(size, FRONT_MEMBERS) if problem.goals > 1 else size
    return max(size * NOISY_FACTOR if problem.noisy else size, problem.batch)


def beats(score: Score, other: Score) -> bool:
    """Whether a score is better than another by more than rounding."""
    return score < other and not _is_flat(score, other)


def _is_flat(one: Score, other: Score) -> bool:
    if one.violation or other.violation:
        return math.isclose(one.violation, other.violation, rel_tol=RESOLUTION)
    return math.isclose(one.losses[0], other.losses[0], rel_tol=RESOLUTION)


def _is_hopeless(record: Score, best: Score, middle: Score) -> bool:
    if best.violation:
        return middle.violation - best.violation < HOPELESS * (best.violation - record.violation)
    spread, gap = middle.losses[0] - best.losses[0], best.losses[0] - record.losses[0]
    return not middle.violation and spread < HOPELESS * gap
