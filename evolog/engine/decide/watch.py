"""Noticing that the objective has changed when nobody said so."""

import math
import statistics
from collections.abc import Collection
from typing import NamedTuple

from evolog.engine.state.events import Asked
from evolog.engine.state.goals import Score
from evolog.engine.state.ranking import Entry

ROUNDING = 1e-9
"""Without noise, a score that differs by a larger share than this has moved."""
MIN_REPEATS = 5
"""With noise, how many repeats it takes to know what is normal."""
TAIL = 0.001
SURPRISES = 3
"""With noise, how many checks in a row must fall in a tail of that size."""


class _Reference(NamedTuple):
    entry: Entry
    squared_errors: tuple[float, ...]


class Watch:
    """Compares checks of a known point with what it scored before.

    The point is one that was scored before the last check that passed. The present best would not
    do: it may have been found after the change, and would then agree with every check.
    """

    def __init__(self, first_trial: int, noisy: bool) -> None:
        self.moved = False
        self._noisy = noisy
        self._last = first_trial
        self._reference: _Reference | None = None
        self._successor: _Reference | None = None
        self._checking: int | None = None
        self._surprises = 0

    @property
    def has_reference(self) -> bool:
        """Whether there is a point to check."""
        return self._reference is not None

    def offer(self, best: Entry, squared_errors: Collection[float]) -> None:
        """Take this as the first point to check, if enough is known about the noise."""
        if not self._noisy or len(squared_errors) >= MIN_REPEATS:
            self._reference = _Reference(best, tuple(squared_errors))

    def due(self, trial: int, every: int) -> int | None:
        """The earlier trial whose point `trial` should check, if it is time."""
        if self._reference is None or self._checking is not None:
            return None
        return (
            self._reference.entry.trial if self._surprises or trial - self._last >= every else None
        )

    def started(self, check: Asked, best: Entry | None, squared_errors: Collection[float]) -> None:
        """Note that a check is in flight. After a retraction it may be of another point."""
        self._last = check.trial
        if self._reference and check.repeats == self._reference.entry.trial:
            self._checking = check.trial
            if best and not self._surprises:
                self._successor = _Reference(best, tuple(squared_errors))

    def ended(self, check: Asked, score: Score | None) -> None:
        """Judge a check. One with no score proves nothing."""
        if check.trial != self._checking:
            return
        self._checking = None
        if score is None or self._reference is None:
            self._surprises = 0
        elif self._surprises_us(score, self._reference):
            self._surprises += 1
            self.moved = self._surprises >= (SURPRISES if self._noisy else 1)
        else:
            self._reference, self._surprises = self._successor, 0

    def _surprises_us(self, score: Score, reference: _Reference) -> bool:
        known = reference.entry.score
        if not self._noisy:
            pairs = zip(
                (score.violation, *score.losses), (known.violation, *known.losses), strict=True
            )
            return not all(math.isclose(new, old, rel_tol=ROUNDING) for new, old in pairs)
        if len(reference.squared_errors) < MIN_REPEATS:
            return False
        from scipy.special import stdtrit

        variance = statistics.fmean(reference.squared_errors) * (1 + 1 / reference.entry.samples)
        margin = stdtrit(len(reference.squared_errors), 1 - TAIL) * math.sqrt(variance)
        return not math.isclose(score.losses[0], known.losses[0], rel_tol=ROUNDING, abs_tol=margin)
