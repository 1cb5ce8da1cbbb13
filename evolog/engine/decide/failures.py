"""Stopping a search whose objective never works, before it burns the budget."""

import logging

from evolog.engine.outcome import Status
from evolog.engine.state.events import ObjectiveSet, Told
from evolog.engine.state.ranking import Ranking
from evolog.engine.state.run import RunState
from evolog.errors import ObjectiveError

logger = logging.getLogger("evolog")

FAILURES_BEFORE_STOP = (5, 10)
"""If nothing has worked yet, stop after half the budget has failed, within these bounds."""


class Failures:
    """Counts failures for as long as no result counts for the current problem."""

    def __init__(self, state: RunState, budget: int) -> None:
        self._state = state
        fewest, most = FAILURES_BEFORE_STOP
        self._limit = min(max(budget // 2, fewest), most)
        self._objective: ObjectiveSet | None = None
        self._count, self._has_worked = 0, False
        self.last: Told | None = None

    @property
    def too_many(self) -> bool:
        """Whether to stop asking."""
        return self._count >= self._limit and self._objective is self._state.objective()

    def note(self, told: Told) -> None:
        """Take in a result."""
        state, objective = self._state, self._state.objective()
        if objective is not self._objective:
            self._has_worked = any(Ranking(state, objective).follow(0, state.seq))
            self._objective, self._count, self.last = objective, 0, None
        if self._has_worked or state.asked(told.trial).epoch != objective.epoch:
            return
        if told.status in (Status.failed, Status.timed_out):
            self._count, self.last = self._count + 1, told
        else:
            self._count, self.last, self._has_worked = 0, None, True

    def verdict(self, reason: str) -> ObjectiveError | None:
        """If every trial failed, show why: as an error if that ended the search early."""
        if self.last is None:
            return None
        message = (
            f"No trial has worked, and {self._count} failed. Fix the objective and run again to "
            f"resume. The last failure, in trial {self.last.trial}:\n{self.last.error}"
        )
        if reason == "failing":
            return ObjectiveError(message)
        logger.warning("%s", message)
        return None
