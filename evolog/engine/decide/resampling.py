"""In a noisy run, which point to evaluate again."""

import math
from bisect import bisect_left, insort
from collections import Counter

from evolog.engine.state.ranking import Entry
from evolog.space import Row

CONTENDERS = 3
MAX_SHARE = 1 / 3
"""Of all trials, how many may be repeats. A leader's second sample is never held back."""


class Contenders:
    """The points by their mean so far."""

    def __init__(self) -> None:
        self._ranked: list[Entry] = []
        self._by_trial: dict[int, tuple[Entry, Row]] = {}
        self._in_flight: Counter[Row] = Counter()
        self._trials = self._repeats = 0

    def started(self, row: Row, repeat: bool) -> None:
        """Count a trial that is now in flight."""
        self._in_flight[row] += 1
        self._trials += 1
        self._repeats += repeat

    def scored(self, row: Row, entry: Entry) -> None:
        """Take in a result. A trial that ends with none goes on counting as a try at its point."""
        self._in_flight[row] -= 1
        if entry.replaces is not None:
            old, _ = self._by_trial.pop(entry.replaces)
            del self._ranked[bisect_left(self._ranked, old)]
        self._by_trial[entry.trial] = entry, row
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
        return entry.samples + self._in_flight[self._by_trial[entry.trial][1]]
