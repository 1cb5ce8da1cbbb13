"""Turning what became of trials into the facts that a search is told."""

import math
from collections.abc import Sequence
from typing import Any, cast

from evolog.engine.decide.curves import curve_of
from evolog.engine.decide.excesses import Excesses
from evolog.engine.decide.standings import Standings
from evolog.engine.outcome import FAILURES, Status
from evolog.engine.state.blocks import Asks
from evolog.engine.state.events import (
    Frozen,
    ObjectiveSet,
    Origin,
    Reported,
    Told,
)
from evolog.engine.state.goals import Result, Score, metrics_of
from evolog.engine.state.run import NOW, RunState
from evolog.engine.strategy import (
    Dropped,
    Fact,
    Failed,
    Moved,
    Pruned,
    Results,
    Search,
    Starts,
)
from evolog.space import Point, Row


class Facts:
    """The trials of one problem, as far as a search has heard of them."""

    _passed: tuple[Sequence[Point], int]
    """The user's start points, and how many of those are known to be taken."""

    def __init__(
        self,
        state: RunState,
        objective: ObjectiveSet,
        search: Search,
        standings: Standings,
        taken: set[Row],
        withdrawn: set[int],
    ) -> None:
        """It keeps `standings` and `taken` up to date. The `withdrawn` are told as dropped."""
        self._state, self._objective, self._space = state, objective, state.space(objective)
        self._search, self._standings = search, standings
        self._taken, self._withdrawn = taken, withdrawn
        self._excesses = Excesses(objective.goals)
        self._failed: set[Row] = set()
        """The points that failed, and that the user has not had tried as a start point."""
        self.in_flight: dict[int, tuple[Row, Any]] = {}
        """The point and the memo of each trial whose end the search has yet to hear."""
        self._paused: dict[int, Row] = {}
        self._passed = (), 0

    def is_open(self, trial: int) -> bool:
        """Whether a trial is in flight or paused."""
        return trial in self.in_flight or trial in self._paused

    def free_start(self, points: Sequence[Point]) -> Point | None:
        """The first of the user's points in the space that has had neither a result nor a turn."""
        first = self._passed[1] if self._passed[0] is points else 0
        for index in range(first, len(points)):
            if self._space.holds(point := points[index]):
                row = self._space.row(point)
                if row not in self._taken or row in self._failed:
                    return point
            self._passed = points, index + 1
        return None

    def watch(self, asks: Asks) -> None:
        """Take in a trial of `watch`, of which the search is told nothing."""
        self.in_flight[asks.trial] = asks.rows[0], None
        self._standings.watch.started(next(asks.events()), self._standings.checkable())

    def start(self, trials: Sequence[int], rows: Sequence[Row], memos: Sequence[Any]) -> None:
        """Take in trials that are now in flight."""
        self.in_flight.update(zip(trials, zip(rows, memos)))  # noqa: B905
        self._taken.update(rows)
        if self._failed:
            self._failed.difference_update(rows)
        if self._objective.noisy:
            for trial, row in zip(trials, rows, strict=True):
                is_repeat = self._state.manner(trial).origin is Origin.repeat
                self._standings.contenders.started(row, is_repeat)
        self._search.started(Starts(self._space, trials, rows, memos))

    def freeze(self, frozen: Frozen) -> None:
        """Take in a pause, which the search hears as a pruning."""
        trial = frozen.trial
        row, memo = self.in_flight.pop(trial)
        self._paused[trial] = row
        if self._standings.ranking.leader and frozen is self._state.freezes(trial)[0]:
            self._standings.stale += 1
        about = trial, self._space.point_of(row), memo
        stands = trial not in self._withdrawn
        self._search.observe(self._cut_short(about, frozen.seq) if stands else Dropped(*about))

    def thaw(self, trials: Sequence[int]) -> bool:
        """Start those that are paused again, be it only to end them. Says if there were any."""
        paused = [trial for trial in trials if trial in self._paused]
        for trial in paused:
            row, _ = self.in_flight[trial] = self._paused.pop(trial), None
            self._search.started(Starts(self._space, [trial], [row], [None]))
        return bool(paused)

    def done(self, trials: Sequence[int], results: Sequence[Result]) -> None:
        """Take in results."""
        if self._paused:
            self.thaw(trials)
        scores, watches = self._objective.goals.scores(results), self._state.watches
        if all(scores) and self._withdrawn.isdisjoint(trials) and watches.isdisjoint(trials):
            self._scored(trials, results, cast(list[Score], scores))
        elif len(trials) == 1:
            self.unscored(Told(trials[0], Status.done, results[0]))
        else:
            for trial, result in zip(trials, results, strict=True):
                self.done([trial], [result])

    def unscored(self, told: Told) -> None:
        """Take in an end that gives the search no score."""
        trial, stands = told.trial, told.trial not in self._withdrawn
        self.thaw([trial])
        row, memo = self.in_flight.pop(trial)
        if trial in self._state.watches:
            is_done = stands and told.status is Status.done
            score = self._objective.goals.score_of(told) if is_done else None
            self._standings.watch.ended(self._state.asked(trial), score)
            return
        self._standings.stale += 1
        if told.status is Status.abandoned and not (told.cancelled and stands):
            self.release(trial)
        elif told.status in FAILURES and self._state.manner(trial).origin is not Origin.start:
            self._failed.add(row)
        about = trial, self._space.point_of(row), memo
        self._search.observe(self._fact(about, told) if stands else Dropped(*about))

    def release(self, trial: int) -> None:
        """Free the point of a trial that said nothing about it, unless a check or repeat."""
        asked = self._state.asked(trial)
        if asked.repeats is None and self._standings.ranking.covers(asked):
            self._taken.discard(self._state.row(trial, self._objective))
            self._passed = (), 0

    def move(self) -> None:
        """Tell the search that the objective has changed under it."""
        for trial, (row, memo) in self.in_flight.items():
            if trial not in self._state.watches:
                self._search.observe(Dropped(trial, self._space.point_of(row), memo))
        self._search.observe(Moved())

    def _trace(self, trial: int, upto: int = NOW) -> None:
        if curve := curve_of(self._state, trial, self._objective.goals, upto):
            self._search.traced(trial, curve)

    def _scored(
        self, trials: Sequence[int], results: Sequence[Result], scores: Sequence[Score]
    ) -> None:
        rows, memos = zip(*map(self.in_flight.pop, trials))  # noqa: B905
        entries, count = self._standings.add(trials, rows, results, scores), len(trials)
        samples: Sequence[int] = (1,) * count
        replaces: Sequence[int | None] = (None,) * count
        if self._objective.noisy:
            means = ((x.score, x.metrics, x.samples, x.replaces) for x in entries)
            scores, results, samples, replaces = zip(*means, strict=True)
        each: Sequence[tuple[float, ...]] = ((),) * count
        if self._objective.goals.constraints:
            scores, each = self._excesses.of([*map(metrics_of, results)], scores)
        block = Results(self._space, trials, rows, memos, scores, each, samples, replaces)
        for trial in trials if self._state.count(Reported) else ():
            self._trace(trial)
        self._search.scored(block)

    def _fact(self, about: tuple[int, Point, Any], told: Told) -> Fact:
        if told.status is Status.pruned:
            return self._cut_short(about, told.seq)
        return Failed(*about) if told.status in FAILURES else Dropped(*about)

    def _cut_short(self, about: tuple[int, Point, Any], upto: int) -> Fact:
        """The fact for a trial that was pruned or paused at this event."""
        trial, goals = about[0], self._objective.goals
        if not (curve := self._state.curve(trial, upto)):
            return Failed(*about)  # it pruned itself before any report
        if not goals.has_first_of(self._state.objective_of(trial).goals):
            return Dropped(*about)
        if not (loss := goals.sign * curve[-1].value) > -math.inf:
            return Failed(*about)
        self._trace(trial, upto)
        return Pruned(*about, curve[-1].step, loss)
