"""Noticing that the objective has changed when nobody said so, by evaluating known points again."""

import math
from abc import ABC, abstractmethod

import numpy as np

from evolog.engine.decide.comparison import is_close
from evolog.engine.state.events import Asked
from evolog.engine.state.goals import Score
from evolog.engine.state.ranking import Entry

FIRST_RESULTS = 6
"""With noise, the anchors are chosen once an epoch has this many results."""
BASELINE = 3
"""How many samples an anchor gets at once, and the fewest on each side of a change."""
SUSPICION, ALARM = 0.05, 1.5e-4
"""Below the first chance an anchor is sampled again at once. Below the second it has moved."""
LONGEST_BURST = 8
KEPT = 100
"""An anchor remembers this many of its first samples, and as many of its last."""


class Watch(ABC):
    """Says which point to check, one check at a time, and judges the answers."""

    def __init__(self, first_trial: int) -> None:
        self.moved = False
        self.needs_points = True
        self._last, self._is_urgent = first_trial, False
        self._checking: int | None = None

    def due(self, trial: int, every: int) -> int | None:
        """The earlier trial whose point `trial` should check, if it is time."""
        is_time = self._is_urgent or trial - self._last >= every
        return (
            self._point() if is_time and not self.needs_points and self._checking is None else None
        )

    def started(self, check: Asked, best: Entry | None) -> None:
        """Note that a check is in flight. After a retraction it may be of another point."""
        self._last = check.trial
        if not self.needs_points and check.repeats == self._point():
            self._checking, self._best = check.trial, best

    def ended(self, check: Asked, score: Score | None) -> None:
        """Judge a check. One with no score proves nothing."""
        if check.trial == self._checking:
            self._checking, self._is_urgent = None, False
            if score is not None:
                self._judge(check.trial, score, self._best)

    @abstractmethod
    def offer(self, entry: Entry, best: Entry | None) -> None:
        """Take in a result, for as long as it `needs_points`."""

    @abstractmethod
    def _point(self) -> int: ...

    @abstractmethod
    def _judge(self, trial: int, score: Score, best: Entry | None) -> None:
        """Take in a check's score. `best` is the best from before the check began."""


class ExactWatch(Watch):
    """Without noise, any difference is a change.

    The point is one that was scored before the last check that passed. The present best would not
    do: it may have been found after the change, and would then agree with every check.
    """

    def offer(self, entry: Entry, best: Entry | None) -> None:
        self._reference, self.needs_points = best or entry, False

    def _point(self) -> int:
        return self._reference.trial

    def _judge(self, trial: int, score: Score, best: Entry | None) -> None:
        known = self._reference.score
        self.moved = not all(
            map(is_close, (score.violation, *score.losses), (known.violation, *known.losses))
        )
        self._reference = best or self._reference


class NoisyWatch(Watch):
    """With noise, two anchors are sampled in turn, and each one's samples are searched for a shift.

    Anchors stay, so that a slow drift adds up. One is a poor point, since a slope shows a
    moving optimum long before its top does. The other is the best, renewed as the epoch ages. Only
    the watch's own samples count: those that made a point the best were lucky.
    """

    def __init__(self, first_trial: int) -> None:
        super().__init__(first_trial)
        self._first = first_trial
        self._offered: list[Entry] = []
        self._anchors: list[tuple[int, list[float]]] = []
        """A trial and the samples of its point. The one in turn is first."""
        self._renewed, self._burst = first_trial, 0

    def offer(self, entry: Entry, best: Entry | None) -> None:
        self._offered += [entry] * (entry.samples == 1 and math.isfinite(entry.score.losses[0]))
        if len(self._offered) >= FIRST_RESULTS or (self._offered and entry.samples > BASELINE):
            ranked = sorted(self._offered)
            self._poor = ranked[-1].trial
            self._anchors = [(self._poor, []), ((best or ranked[0]).trial, [])]
            self.needs_points = False

    def _point(self) -> int:
        return self._anchors[0][0]

    def _judge(self, trial: int, score: Score, best: Entry | None) -> None:
        anchor, samples = self._anchors[0]
        samples += [score.losses[0]] * math.isfinite(score.losses[0])
        del samples[KEPT:-KEPT]
        self.moved = _chance(samples, BASELINE) < ALARM / max(1, len(samples) / 30)
        is_open = len(samples) < BASELINE or _chance(samples, 1) < SUSPICION
        self._is_urgent = is_open and self._burst < LONGEST_BURST
        self._burst = self._burst + 1 if self._is_urgent else 0
        if not self._is_urgent:
            has_aged = trial - self._first > 4 * (self._renewed - self._first)
            if best and has_aged and anchor != self._poor and len(samples) > BASELINE:
                self._anchors[0], self._renewed = (best.trial, []), trial
            self._anchors.reverse()


def _chance(samples: list[float], fewest_after: int) -> float:
    """The p-value of the likeliest shift in a series: Student's t at each split, after Bonferroni.

    The noise is taken from successive differences (von Neumann, 1941), which a slow drift leaves
    alone, and which have about two thirds of the usual degrees of freedom.
    """
    from scipy.special import stdtr

    n = len(samples)
    before = np.arange(BASELINE, n - fewest_after + 1)
    if not len(before) or is_close(min(samples), max(samples)):
        return 1.0
    series = np.array(samples) / max(map(abs, samples))
    between = np.cumsum(series - series.mean())[before - 1] ** 2 * n / (before * (n - before))
    steps, levels = np.diff(series) ** 2, np.unique(series)
    # Samples of a coarse metric can agree by chance, so its grain counts as noise.
    grain = np.diff(levels).min() ** 2 / 4 if len(levels) < n else 1e-300
    variance = np.maximum((steps.sum() - steps[before - 1]) / (2 * (n - 2)), grain)
    return float(2 * stdtr(2 * (n - 1) / 3, -np.sqrt((between / variance).max())) * len(before))
