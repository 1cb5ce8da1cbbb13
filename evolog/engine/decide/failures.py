"""Stopping a search whose objective has never worked, before it burns the budget."""

from evolog.engine.outcome import FAILURES, RETURNED, Outcome, Status
from evolog.engine.state import imports
from evolog.engine.state.events import Told
from evolog.engine.state.ranking import Ranking
from evolog.engine.state.run import RunState
from evolog.errors import ObjectiveError

FAILURES_BEFORE_STOP = (5, 10)
"""If nothing has worked yet, stop after half the budget has failed, within these bounds."""


class Failures:
    """Counts failures for as long as no result counts for the current problem."""

    def __init__(self, state: RunState, budget: int) -> None:
        fewest, most = FAILURES_BEFORE_STOP
        self._state, self._objective = state, state.objective()
        self._limit = min(max(budget // 2, fewest), most)
        results = Ranking(state, self._objective).follow(0, state.seq)
        self.has_worked = imports.has_worked(state, self._objective.epoch) and any(results)
        self.count, self.is_misuse = 0, False
        self.error: ObjectiveError | None = None
        """Set when it is time to stop asking."""

    def is_misread(self, outcome: Outcome) -> bool:
        """Whether a result has numbers that only a missing or mistyped goal keeps from counting."""
        goals = self._objective.goals
        metrics = goals.read(outcome) if isinstance(outcome.result, dict) else None
        is_done = outcome.status is Status.done and not self.has_worked
        return bool(is_done and metrics and goals.missing(metrics))

    def note(self, told: Told) -> None:
        """Take in a result."""
        if self._state.asked(told.trial).epoch != self._objective.epoch:
            return
        self.count += 1
        self.is_misuse = told.status is Status.done or RETURNED in (told.extras or ())
        goals = self._objective.goals
        if told.status is Status.done and (missing := goals.missing(goals.read(told))):
            problem = f"{missing} Trial {told.trial} is kept, and counts once the goal fits it."
        elif told.status not in FAILURES:
            self.has_worked, self.count, self.is_misuse, self.error = True, 0, False, None
            return
        elif RETURNED in (told.extras or ()):
            problem = f"{told.error} It is kept among the metrics of trial {told.trial}."
        elif self.count >= self._limit:
            problem = (
                f"No trial has worked, and {self.count} failed. Fix the objective and run again to "
                f"resume. The last failure, in trial {told.trial}:\n{told.error}"
            )
        else:
            return
        self.error = ObjectiveError(problem)
