"""In a noisy run, which point to evaluate again."""

import math
from bisect import bisect_left, insort
from collections import Counter

from evolog.engine.state.ranking import Entry, Ranking
from evolog.space import Key, Point

CONTENDERS = 3
MAX_SHARE = 1 / 3
"""Of all trials, how many may be repeats. A leader's second sample is never held back."""


class Contenders:
    """The points by their mean so far."""

    def __init__(self, ranking: Ranking) -> None:
        self._asked, self._space = ranking.asked, ranking.space
        self._ranked: list[Entry] = []
        self._by_trial: dict[int, Entry] = {}
        self._in_flight: Counter[Key] = Counter()
        self._trials = self._repeats = 0

    def started(self, point: Point, repeat: bool) -> None:
        """Count a trial that is now in flight."""
        self._in_flight[self._space.key(point)] += 1
        self._trials += 1
        self._repeats += repeat

    def ended(self, point: Point, entry: Entry | None) -> None:
        """Take in how a trial ended. One with no score still counts as a try at its point."""
        if entry is None:
            return
        self._in_flight[self._space.key(point)] -= 1
        if entry.replaces is not None:
            old = self._by_trial.pop(entry.replaces)
            del self._ranked[bisect_left(self._ranked, old)]
        self._by_trial[entry.trial] = entry
        insort(self._ranked, entry)

    def due(self) -> int | None:
        """The trial whose point should be evaluated again now, if there is one."""
        tries = [(self._tries(entry), entry.trial) for entry in self._ranked[:CONTENDERS]]
        if tries and tries[0][0] < 2:
            return tries[0][1]
        if self._repeats >= MAX_SHARE * self._trials:
            return None
        enough = math.log2(self._trials)
        return next((trial for n, trial in tries if n < enough), None)

    def _tries(self, entry: Entry) -> int:
        return entry.samples + self._in_flight[self._space.key(self._asked(entry.trial).point)]
