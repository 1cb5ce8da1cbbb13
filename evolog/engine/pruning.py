"""The protocol for stopping trials early."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import islice

from evolog.engine.events import Asked
from evolog.engine.ledger import Ledger

MAX_RIVALS = 1000
"""A report is compared with at most this many of the latest at its step, to bound its cost."""


class Pruner(ABC):
    """A rule that compares a trial's reports with those of others."""

    @abstractmethod
    def prunes(self, curve: list[tuple[int, float]], rivals: Callable[[int], list[float]]) -> bool:
        """Whether to stop a trial that has reported these `(step, loss)` pairs.

        `rivals(step)` gives the losses that other trials of its epoch reported at a step. Lower is
        better, whatever the goal, and NaN comes as infinity.
        """


def should_prune(pruner: Pruner, ledger: Ledger, asked: Asked, window: int | None) -> bool:
    """Put a trial's latest report to the pruner."""
    if asked.repeats is not None:
        return False  # it was asked for its final score
    sign = ledger.objective_of(asked).goals.sign
    # An ordered trial meets only those that must have ended before it began, whatever the timing.
    last_rival = asked.trial - window if window else math.inf

    def loss(value: float) -> float:
        return math.inf if math.isnan(value) else sign * value

    def rivals(step: int) -> list[float]:
        values = ledger.values_at.get((asked.epoch, step), {})
        trials = (
            trial
            for trial in sorted(values, reverse=True)
            if trial != asked.trial and trial <= last_rival and trial not in ledger.retracted
        )
        return [loss(values[trial]) for trial in islice(trials, MAX_RIVALS)]

    reports = ledger.curve(asked.trial, len(ledger.events))
    return pruner.prunes([(report.step, loss(report.value)) for report in reports], rivals)
