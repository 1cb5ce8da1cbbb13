"""Constraints as a search is told them: in one layout throughout, and free of their units."""

import math
import sys
from collections.abc import Sequence
from statistics import median_low

from evolog.engine.state.goals import Goals, Metrics, Score

SAMPLE = 15
"""An excess's unit is its median size in the first results. After so many it is fixed, since a
search goes on comparing the scores that it holds with new ones."""


class Excesses:
    """Follows the results that one search hears. How they are cut into blocks doesn't matter."""

    def __init__(self, goals: Goals) -> None:
        self._goals = goals
        self._widths: list[int] = []
        """How many entries each bound has: as many as in the first result."""
        self._sample: list[tuple[float, ...]] = []
        self._units: list[float] = []
        """0 for an excess that has had no size yet."""

    def of(
        self, results: Sequence[Metrics], scores: Sequence[Score]
    ) -> tuple[list[Score], list[tuple[float, ...]]]:
        """The next results' scores with violations that are free of units, and their excesses."""
        each = [*map(self._laid_out, results)]
        if len(self._goals.constraints) == self._widths[0] == 1:  # no other to be weighed against
            return [*scores], each
        return [*map(self._weighed, scores, each)], each

    def _laid_out(self, metrics: Metrics) -> tuple[float, ...]:
        sides = self._goals.excesses(metrics)
        self._widths = self._widths or [max(len(side), 1) for side in sides]
        entries: list[float] = []
        for side, width in zip(sides, self._widths, strict=True):
            if len(side) > width:  # the last entry stands for all the rest
                entries += [*side[: width - 1], max(side[width - 1 :])]
            else:
                entries += side + [0.0] * (width - len(side))
        return tuple(entries)

    def _weighed(self, score: Score, excesses: tuple[float, ...]) -> Score:
        if len(self._sample) < SAMPLE:
            self._sample.append(excesses)
            self._units = [*map(_typical, zip(*self._sample, strict=True))]
        if not 0 < score.violation < math.inf:
            return score
        violation, units = 0.0, self._units
        for place, excess in enumerate(excesses):
            if excess > 0:
                units[place] = units[place] or excess
                violation += excess / units[place]
        return Score(max(violation, sys.float_info.min), score.losses)


def _typical(excesses: Sequence[float]) -> float:
    return median_low([abs(x) for x in excesses if 0 < abs(x) < math.inf] or [0.0])
