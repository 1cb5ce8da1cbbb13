"""Pausing every trial early, and taking up those whose curves promise most."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evolog.engine.decide.pruning import Course, Ending, Pauser
from evolog.engine.outcome import Status
from evolog.pruners.rules import check_whole
from evolog.space import Space

# These were tuned on other tasks of LCBench than those of docs/benchmarks/pruning.md.
RUNGS = (0.077, 0.19, 0.42)
"""Where trials pause, as shares of their steps."""
PLACES = ((15, 5), (27, 12), (45, 35))
"""For each rung: after how many trials one may go on from it, and after how many more another."""
HOPES = {None: 2.5, Ending.spent: 0.5, Ending.stopped: 0.0}
"""A trial is ranked by a last loss that is so many deviations better than its forecast. While the
search goes on, a long shot also teaches the models what slow starters come to."""
MOST_COURSES = 256
"""The model's cost grows with the cube of this."""


@dataclass(frozen=True, kw_only=True)
class FreezeThaw(Pauser):
    """Pause trials, and take up the promising ones again (after Swersky et al., 2014).

    `steps` is the last step that a whole trial reports. A model of the learning curves forecasts
    where each will end. A paused trial goes on to its next pause while it is among the best by that
    forecast, and otherwise a new one begins. A search that runs out finishes its leader.
    """

    steps: int

    def __post_init__(self) -> None:
        check_whole(self, steps=2)

    def next_pause(self, step: int) -> int | None:
        return next((rung for rung in self._rungs() if step < rung), None)

    def thaw(self, space: Space, courses: Sequence[Course], ending: Ending | None) -> int | None:
        courses = _modelled(courses)
        paused = np.array([course.status is Status.paused for course in courses])
        if not paused.any():
            return None
        means, deviations = self._forecast(space, courses)
        has_result = np.array([course.is_feasible for course in courses])
        running = np.array([course.status is Status.running for course in courses])
        hopes = means - HOPES[ending] * deviations
        if ending:
            # A trial in flight sets the bar too, or every free slot would take up a long shot.
            is_due = hopes < means[has_result | running].min(initial=math.inf)
        else:
            ahead = np.sort(means[paused | has_result | running]).searchsorted(hopes)
            is_due = ahead < [self._places(course.curve[-1][0], len(courses)) for course in courses]
        due = np.flatnonzero(paused & is_due)
        return courses[due[hopes[due].argmin()]].trial if len(due) else None

    def _rungs(self) -> list[int]:
        return [max(round(share * self.steps), 1) for share in RUNGS]

    def _places(self, step: int, trials: int) -> int:
        """Among how many of the best a trial must be, to go on from this step."""
        first, each = PLACES[max(sum(rung <= step for rung in self._rungs()) - 1, 0)]
        return (trials - first) // each + 1

    def _forecast(self, space: Space, courses: Sequence[Course]) -> tuple[NDArray[np.float64], ...]:
        # These are slow to import, and most runs have no use for them.
        from evolog.strategies.bayes.blas import on_one_thread
        from evolog.strategies.bayes.curves import forecast

        units = space.units([course.row for course in courses])
        unordered = space.unordered()
        curves, finished = zip(*((x.curve, x.status is Status.done) for x in courses), strict=True)
        return on_one_thread(forecast, units, unordered, curves, finished, self.steps)[:2]


def _modelled(courses: Sequence[Course]) -> list[Course]:
    """Those that have not diverged. Of too many, the latest and those that got furthest."""
    sound = [course for course in courses if math.isfinite(course.curve[-1][1])]
    earlier, latest = sound[: -MOST_COURSES // 2], sound[-MOST_COURSES // 2 :]
    earlier.sort(key=lambda x: (not x.is_feasible, -x.curve[-1][0], x.curve[-1][1]))
    return earlier[: MOST_COURSES // 2] + latest
