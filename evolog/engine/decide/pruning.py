"""The protocol for stopping trials early, for good or for a while."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from evolog.engine.outcome import Status
from evolog.engine.state.events import Origin
from evolog.engine.state.ranking import Ranking
from evolog.engine.state.run import RunState
from evolog.engine.strategy import Curve
from evolog.space import Row, Space

MAX_RIVALS = 300
"""A report is compared with at most this many of the latest at its step, to bound its cost."""


class Reports(Iterator[tuple[int, float]]):
    """A trial's `(step, loss)` pairs, the latest first."""

    def __init__(self, pairs: Iterator[tuple[int, float]], lowest: float) -> None:
        self._pairs, self.lowest = pairs, lowest
        """The lowest of all their losses."""

    def __next__(self) -> tuple[int, float]:
        return next(self._pairs)


class Pruner(ABC):
    """A rule that compares a trial's reports with those of others."""

    @abstractmethod
    def prunes(self, reports: Reports, rivals: Callable[[int], list[float]]) -> bool:
        """Whether to stop a trial that has reported these `(step, loss)` pairs, the latest first.

        `rivals(step)` gives the losses that other trials reported at a step. Lower is better,
        whatever the goal, and NaN comes as infinity. This runs on the event loop, so be quick.
        """


class Course(NamedTuple):
    """How far a trial has come, as far as the search has heard."""

    trial: int
    row: Row
    curve: Curve
    status: Status
    is_feasible: bool
    """Whether it has a result that keeps the constraints."""


class Ending(Enum):
    """Why no new trial can begin."""

    spent = auto()
    """The budget or the space is used up. Paused trials may go on for as long as that pays."""
    stopped = auto()
    """A stop rule holds. Only the leader may go on, to its end."""


class Pauser(Pruner):
    """A rule that ends no trial, but pauses each, and says which are to go on."""

    steps: int
    """The last step of a trial. From there on, none is paused."""

    def prunes(self, reports: Reports, rivals: Callable[[int], list[float]]) -> bool:
        return False

    @abstractmethod
    def next_pause(self, step: int) -> int | None:
        """The step from which a report pauses a trial that is now at this one, if any."""

    @abstractmethod
    def thaw(self, space: Space, courses: Sequence[Course], ending: Ending | None) -> int | None:
        """The paused trial that is to go on, ahead of any new one.

        This runs on a thread. It must follow from its arguments alone, for a resume to be exact.
        """


class Judge:
    """Puts reports to a pruner, with the rivals that it is fair to compare them with."""

    def __init__(self, pruner: Pruner, state: RunState, window: int | None) -> None:
        self._pruner, self._state, self._window = pruner, state, window
        self._scope: Ranking | None = None
        self._lowest: dict[int, tuple[int, float]] = {}
        """For each trial, a report's seq and the lowest loss up to there."""
        self._fair: dict[int, bool] = {}
        """Whether each trial is of the problem in `_scope`, and reported its first goal."""

    def prunes(self, trial: int) -> bool:
        """Whether a trial should end, or pause, after its latest report."""
        state = self._state
        asked, objective, curve = state.asked(trial), state.objective_of(trial), state.curve(trial)
        # A repeat was asked for its final score. And a trial that goes through its steps again, as
        # for each of several folds, is judged only the first time, like its rivals.
        if asked.repeats is not None or state.restarted(trial):
            return False
        current = state.objective()
        objective = current if current.epoch == objective.epoch else objective
        if self._scope is None or self._scope.objective is not objective:
            self._scope, self._fair = Ranking(state, objective), {}
        scope, sign = self._scope, objective.goals.sign
        if isinstance(self._pruner, Pauser):
            return self._is_fair(trial, scope) and self._is_due(trial, self._pruner, curve[-1].step)

        def loss(value: float) -> float:
            return math.inf if math.isnan(value) else sign * value

        def rivals(step: int) -> list[float]:
            values, window = state.values_at(asked.epoch, step), self._window
            # An ordered trial meets only those that must have ended before it began, so that timing
            # plays no part. Their reports are out of order by less than a window.
            others = (t for t in reversed(values) if t != trial)
            earlier = (t for t in others if not window or t <= trial - window)
            latest = sorted(islice(earlier, MAX_RIVALS + (window or 0)))[-MAX_RIVALS:]
            return [loss(values[t]) for t in latest if self._sets_the_bar(t, scope)]

        seen, lowest = self._lowest.get(trial, (0, math.inf))
        if len(curve) < 2 or curve[-2].seq != seen:
            lowest = min(loss(x.value) for x in curve)
        lowest = min(lowest, loss(curve[-1].value))
        self._lowest[trial] = curve[-1].seq, lowest
        reports = Reports(((x.step, loss(x.value)) for x in reversed(curve)), lowest)
        return self._is_fair(trial, scope) and self._pruner.prunes(reports, rivals)

    def pauses(self, trial: int) -> bool:
        """Whether a trial that broke off did so for a pause, and not of its own accord."""
        is_pauser = isinstance(self._pruner, Pauser)
        return is_pauser and bool(self._state.curve(trial)) and self.prunes(trial)

    def _is_due(self, trial: int, pauser: Pauser, step: int) -> bool:
        thawed = self._state.thawed(trial)
        until = thawed.until if thawed else pauser.next_pause(0)
        return until is not None and until <= step < pauser.steps

    def _sets_the_bar(self, trial: int, scope: Ranking) -> bool:
        """Whether a trial is not known to be unfit for the best."""
        told, goals = self._state.told(trial), scope.objective.goals
        if self._state.retraction(trial) or not self._is_fair(trial, scope):
            return False
        if told is None or told.status is Status.pruned:
            return True
        is_feasible = all(x <= 0 for side in goals.excesses(goals.read(told)) for x in side)
        return told.status is Status.done and is_feasible

    def _is_fair(self, trial: int, scope: Ranking) -> bool:
        if trial not in self._fair:
            then, now = self._state.objective_of(trial).goals, scope.objective.goals
            asked = self._state.asked(trial)
            is_covered = asked.origin is Origin.watch or scope.covers(asked)
            self._fair[trial] = is_covered and now.has_first_of(then)
        return self._fair[trial]
