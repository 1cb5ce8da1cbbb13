"""The protocol for stopping trials early."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import islice

from evolog.engine.outcome import Status
from evolog.engine.state.run import RunState

MAX_RIVALS = 300
"""A report is compared with at most this many of the latest at its step, to bound its cost."""


class Pruner(ABC):
    """A rule that compares a trial's reports with those of others."""

    @abstractmethod
    def prunes(
        self, reports: Iterator[tuple[int, float]], rivals: Callable[[int], list[float]]
    ) -> bool:
        """Whether to stop a trial that has reported these `(step, loss)` pairs, the latest first.

        `rivals(step)` gives the losses that other trials reported at a step. Lower is better,
        whatever the goal, and NaN comes as infinity. This runs on the event loop, so be quick.
        """


def should_prune(pruner: Pruner, state: RunState, trial: int, window: int | None) -> bool:
    """Put a trial's latest report to the pruner."""
    asked = state.asked(trial)
    if asked.repeats is not None:
        return False  # it was asked for its final score
    goals = state.objective_of(trial).goals
    sign, metric = goals.sign, goals.first

    def loss(value: float) -> float:
        return math.inf if math.isnan(value) else sign * value

    def sets_the_bar(trial: int) -> bool:
        """Whether a trial reported the same metric, and is not known to be unfit for the best."""
        if state.retraction(trial) or state.objective_of(trial).goals.first != metric:
            return False
        told = state.told(trial)
        if told is None or told.status is Status.pruned:
            return True
        if told.status is not Status.done:
            return False
        return not goals.constraints or max(goals.excesses(told.metrics)) <= 0

    def rivals(step: int) -> list[float]:
        values = state.values_at(asked.epoch, step)
        # An ordered trial meets only those that must have ended before it began, so that timing
        # plays no part. Their reports are out of order by less than a window.
        others = (t for t in reversed(values) if t != asked.trial)
        earlier = (t for t in others if not window or t <= asked.trial - window)
        latest = sorted(islice(earlier, MAX_RIVALS + (window or 0)))[-MAX_RIVALS:]
        return [loss(values[trial]) for trial in latest if sets_the_bar(trial)]

    reports = reversed(state.curve(trial))
    return pruner.prunes(((report.step, loss(report.value)) for report in reports), rivals)
