"""Near misses: trials that broke a constraint, and would have ranked well had they kept it.

Their own excesses tell a repair exactly how far to go, so each retry is a step of Newton's method.
"""

from operator import le
from typing import NamedTuple

import numpy as np

from evolog.engine.state.goals import Score
from evolog.engine.strategy import Dropped, Failed, Pruned, Scored
from evolog.space import Units
from evolog.strategies.repair import Model

MOST_MISSES = 4
MOST_RETRIES = 3
"""How many retries in a row may miss, not counting those that came much closer."""
MUCH_CLOSER = 0.25
"""The share of its violation that such a one leaves."""


class Miss(NamedTuple):
    row: Units
    excesses: tuple[float, ...]
    violation: float
    retries: int


class Misses:
    """The latest near misses that have yet to be tried again."""

    def __init__(self) -> None:
        self.waiting: dict[int, Miss] = {}
        """By trial, oldest first."""
        self._retries: dict[int, Miss] = {}
        """For each retry in flight, the miss that it is to mend."""

    def retried(self, trial: int, missed: int) -> None:
        """Note that a trial is the retry of another."""
        if miss := self.waiting.pop(missed, None):
            self._retries[trial] = miss

    def scored(self, fact: Scored, row: Units, best: Score, bar: Score) -> None:
        """Take in a result. To rank well is to beat `bar`."""
        score, miss = fact.score, self._retries.pop(fact.trial, None)
        is_closing_in = miss is not None and score.violation < MUCH_CLOSER * miss.violation
        retries = miss.retries + (not is_closing_in) if miss else 0
        if not score.violation or retries >= MOST_RETRIES or fact.replaces is not None:
            return
        if bar.violation:
            is_near = is_closing_in or score <= bar
            is_near |= not (best.violation or _is_beaten(score, best))
        else:
            is_near = not _is_beaten(score, bar)
        if is_near:
            self.waiting[fact.trial] = Miss(row, fact.excesses, score.violation, retries)
            if len(self.waiting) > MOST_MISSES:
                del self.waiting[next(iter(self.waiting))]

    def ended(self, fact: Pruned | Failed | Dropped) -> None:
        """Take in an end with no result."""
        self._retries.pop(fact.trial, None)

    def repaired(self, model: Model) -> dict[int, Units]:
        """Where to try each of them again."""
        if not self.waiting:
            return {}
        rows, excesses, *_ = map(np.array, zip(*self.waiting.values(), strict=True))
        return dict(zip(self.waiting, model.repaired(rows, excesses), strict=True))


def _is_beaten(score: Score, other: Score) -> bool:
    return all(map(le, other.losses, score.losses))
