"""A strategy's search, and all else that decides the next point, derived from the log.

A Proposer reads events from the state and turns them into facts. A live run, a resume and `verify`
all go through that one path, which is why they agree. After a new problem, a new strategy or a
retraction it is outdated, and is built anew.
"""

import heapq
import math
from collections.abc import Sequence
from itertools import islice
from typing import Self

from evolog.engine.decide.blocks import Blocks
from evolog.engine.decide.inbox import Inbox
from evolog.engine.decide.randomness import Randomness
from evolog.engine.decide.resampling import Contenders
from evolog.engine.decide.watch import ExactWatch, NoisyWatch, Watch
from evolog.engine.outcome import FAILURES, Status
from evolog.engine.state import ranking
from evolog.engine.state.events import (
    Asked,
    Enqueued,
    Event,
    ObjectiveSet,
    Opened,
    Origin,
    Proposed,
    Requeued,
    Retracted,
    RuledOut,
    StrategySet,
    Told,
)
from evolog.engine.state.ranking import Entry, Ranking
from evolog.engine.state.run import RunState
from evolog.engine.strategy import (
    Dropped,
    Fact,
    Failed,
    Moved,
    Problem,
    Proposal,
    Pruned,
    Scored,
    Started,
    Strategy,
)
from evolog.space import Key, Point, Space

LEADS = 3
"""How many of the best points are evaluated again after a change."""
LEAD_HISTORY = 4
"""How many changes back to look for them, since changes can come in quick succession."""

_UNPROPOSED = (Origin.added, Origin.check)


class Proposer:
    """A search that has followed the log up to `position`."""

    _latest: Entry | None
    _passed: tuple[Sequence[Point], int]
    """The user's start points, and how many of those are known to be taken."""
    stale: int
    """How many results have been heard since the best last changed."""

    def __init__(self, state: RunState, strategy: Strategy, upto: int) -> None:
        """Start where the search in force at event `upto` began. `advance` goes on from there."""
        self.state, self._strategy = state, strategy
        self._basis = _basis(state, strategy, upto)
        self.position, _ = self._basis
        self._horizon = upto
        """Retractions up to here count from the start: the search never hears those results."""
        self._last_block = state.last_block(upto)
        self.chosen = state.trials(self.position) + state.count(RuledOut, self.position)
        self.next_trial = state.trials(self.position)
        self._seed = next(state.backward(Opened, self.position)).seed
        self._randomness = Randomness(self._seed)
        logged = state.latest(StrategySet, upto)
        self._keeps_memos = logged is not None and logged.revision == strategy.revision

        objective = state.objective(self.position)
        self.space = state.space(objective)
        self.taken: set[Key] = set()
        known = self._known(objective)
        has_scores = any(told and told.status is Status.done for _, told in known)
        self.leads = () if has_scores else self._leads()
        self.search = strategy.start(problem(objective, self.space, self.leads, self.taken))
        self.blocks = Blocks(self.search, self.space, objective.noisy, self.taken)
        self._enter(objective, known)

    @classmethod
    def at(cls, state: RunState, strategy: Strategy, upto: int, old: Self | None = None) -> Self:
        """The proposer after event `upto`: `old` moved on if that can serve, or else a new one."""
        usable = old is not None and old.position <= upto and not old.is_outdated(upto)
        proposer = old if old is not None and usable else cls(state, strategy, upto)
        proposer.advance(upto)
        return proposer

    def is_outdated(self, upto: int) -> bool:
        """Whether something had happened by event `upto` that this proposer can't follow."""
        if self.state.last_upheaval <= self.position:
            return False
        return _basis(self.state, self._strategy, upto) != self._basis

    def advance(self, upto: int) -> None:
        """Follow the log to event `upto`. Results after the last ask are left in the inbox."""
        for event in self.state.events(self.position, upto):
            self.position = event.seq
            self._apply(event)

    def hear(self, heard: int | None = None) -> None:
        """Tell the search results until it has heard this many, or all that are in line."""
        inbox = self.inbox
        while inbox.line and (heard is None or inbox.heard < heard):
            told = inbox.take()
            self._end(self.state.asked(told.trial, self.objective), told)

    def peek(self) -> tuple[int, Proposal] | None:
        """The strategy's next proposal and its block's number, if it has one."""
        return self.blocks.peek(self.chosen, self._randomness)

    def free_start(self, points: Sequence[Point]) -> Point | None:
        """The first of the user's points in the space that has had neither a result nor a turn."""
        first = self._passed[1] if self._passed[0] is points else 0
        for index in range(first, len(points)):
            key = self.space.key(points[index])
            if (key not in self.taken or key in self._failed) and self.space.holds(points[index]):
                return points[index]
            self._passed = points, index + 1
        return None

    def enqueued(self) -> Enqueued | None:
        """The first point in the queue, passing over any that the space has lost since."""
        return next((x for x in self.state.queue(self.position) if self.space.holds(x.point)), None)

    def free_lead(self) -> Point | None:
        """The next lead that has not been asked."""
        return next((p for p in self.leads if self.space.key(p) not in self.taken), None)

    def _apply(self, event: Event) -> None:
        if type(event) is Told:
            # A failure that was taken back never happened: its trial stays in flight.
            is_void = self._basis[1] and self.state.is_void(event, self._horizon)
            if event.trial in self._in_flight and not is_void:
                self.inbox.put(self.state.asked(event.trial), event)
        elif type(event) is Asked or type(event) is RuledOut:
            self._proposed(event)
        elif type(event) is Retracted:
            self.blocks.drop()
            self._release(self.ranking.asked(event.trial))
        elif type(event) is Requeued and event.error is None:  # one that takes a failure back
            if not self.state.asked(event.trial).ordered:  # an ordered search never heard it
                self.blocks.drop()
        elif type(event) is ObjectiveSet:
            self._move(event)
        elif type(event) is Opened and event.seed != self._seed:
            self._seed, self._randomness = event.seed, Randomness(event.seed)
            self.blocks.drop()

    def _proposed(self, event: Proposed) -> None:
        if event.origin in _UNPROPOSED:
            self.hear()  # no search took part, so the log can't say how much one had heard
        elif self.inbox.heard < event.heard:
            self.hear(event.heard)
        if event.block is not None:
            is_last = event.block == self._last_block
            self.blocks.issued(event, self.chosen, self._randomness if is_last else None)
        self.chosen += 1
        memo = event.memo if self._keeps_memos else None
        if type(event) is Asked:
            self.next_trial += 1
            self.inbox.expect(event)
            self._start(event, memo)
        else:
            self.taken.add(self.space.key(event.point))
            self.search.observe(Started(-self.chosen, event.point, memo))
            self.search.observe(Failed(-self.chosen, event.point, memo))

    def _start(self, asked: Asked, memo: object) -> None:
        self._in_flight[asked.trial] = memo
        if asked.repeats is not None and asked.origin is Origin.watch:
            self.watch.started(asked, self._checkable())
            return
        self.taken.add(key := self.space.key(asked.point))
        if self._failed:
            self._failed.discard(key)
        if self.objective.noisy:
            self.contenders.started(asked.point, asked.origin is Origin.repeat)
        self.search.observe(Started(asked.trial, asked.point, memo))

    def _end(self, asked: Asked, told: Told) -> None:
        memo = self._in_flight.pop(asked.trial)
        stands = not self._basis[1] or not self.state.retraction(asked.trial, self._horizon)
        if asked.repeats is not None and asked.origin is Origin.watch:
            done = stands and told.status is Status.done
            self.watch.ended(asked, self.objective.goals.score(told.metrics) if done else None)
            return
        before = self.ranking.leader
        entry = self.ranking.add(asked, told) if stands else None
        self._note(asked, entry, before)
        if entry is None and told.status is Status.abandoned and not (told.cancelled and stands):
            self._release(asked)
        elif entry is None and told.status in FAILURES and asked.origin is not Origin.start:
            self._failed.add(self.space.key(asked.point))
        self.search.observe(self._fact(asked, told, memo, entry, stands))

    def _fact(
        self, asked: Asked, told: Told, memo: object, entry: Entry | None, stands: bool
    ) -> Fact:
        trial, goals = (asked.trial, asked.point, memo), self.objective.goals
        if entry:
            excesses = goals.excesses(entry.metrics) if goals.constraints else ()
            return Scored(*trial, entry.score, excesses, entry.samples, entry.replaces)
        if stands and told.status is Status.pruned:
            if not (curve := self.state.curve(asked.trial)):
                return Failed(*trial)  # it pruned itself before any report
            if goals.has_first_of(self.state.objective_of(asked.trial).goals):
                loss = goals.sign * curve[-1].value
                return Pruned(*trial, curve[-1].step, loss) if loss > -math.inf else Failed(*trial)
        return Failed(*trial) if stands and told.status in FAILURES else Dropped(*trial)

    def _note(self, asked: Asked, entry: Entry | None, before: Entry | None) -> None:
        """Keep up with a result, which came when `before` was the leader."""
        leader = self.ranking.leader
        if self.objective.noisy:
            self.contenders.ended(asked.point, entry)
        improved = leader is not before and not (
            before and leader and (leader.replaces == before.trial or leader.score == before.score)
        )
        self.stale = 0 if improved else self.stale + 1
        if entry and asked.origin is not Origin.added:
            self._latest = entry
            if self.watch.needs_points:
                self.watch.offer(entry, self._checkable())

    def _checkable(self) -> Entry | None:
        """The best result, unless it was added: one from elsewhere may be rounded."""
        leader = self.ranking.leader
        is_added = leader and self.state.asked(leader.trial).origin is Origin.added
        return self._latest if is_added else leader

    def _release(self, asked: Asked) -> None:
        """Free the point of a trial that said nothing about it, unless a check or repeat."""
        if asked.repeats is None and self.ranking.covers(asked):
            self.taken.discard(self.space.key(asked.point))
            self._passed = (), 0

    def _move(self, objective: ObjectiveSet) -> None:
        self.hear()
        for trial, memo in self._in_flight.items():
            asked = self.ranking.asked(trial)
            if asked.origin is not Origin.watch:
                self.search.observe(Dropped(trial, asked.point, memo))
        self.search.observe(Moved())
        self.leads = ()
        self.taken.clear()
        self.blocks.drop()
        self._enter(objective, self._known(objective))

    def _enter(self, objective: ObjectiveSet, known: list[tuple[Asked, Told | None]]) -> None:
        """Begin on an objective, and tell the search what is known about it already."""
        self.objective = objective
        self.inbox = Inbox()

        self._latest, self.stale = None, 0
        self.ranking = Ranking(self.state, objective)
        self.contenders = Contenders(self.ranking)
        self.watch: Watch = (NoisyWatch if objective.noisy else ExactWatch)(self.next_trial)
        self._failed: set[Key] = set()
        """The points that failed, and that the user has not had tried as a start point."""
        self._in_flight: dict[int, object] = {}
        self._passed = (), 0
        for asked, told in known:
            self._start(asked, None)
            if told:
                self._end(asked, told)
            else:
                self.inbox.expect(asked)
        self.stale = 0  # patience is with one problem and one strategy

    def _known(self, objective: ObjectiveSet) -> list[tuple[Asked, Told | None]]:
        """The trials up to here that are in flight or whose result still says something."""
        state, scope = self.state, Ranking(self.state, objective)
        forgiven = state.forgiven(self.position)

        def tells(told: Told) -> bool:
            if state.retraction(told.trial, self.position):
                return False
            if told.status is Status.done:
                return objective.goals.score(told.metrics) is not None
            is_failure = told.status in FAILURES and told.seq > forgiven
            return is_failure or told.cancelled or told.status is Status.pruned

        trials = filter(scope.covers, state.asks(objective.epoch, self.position))
        ends = ((scope.asked(x.trial), state.told(x.trial, self.position)) for x in trials)
        results = (
            (x, None if end and state.is_void(end, self._horizon) else end) for x, end in ends
        )
        return [(asked, told) for asked, told in results if told is None or tells(told)]

    def _leads(self) -> tuple[Point, ...]:
        state, leads = self.state, {}
        current, *earlier = islice(state.backward(ObjectiveSet, self.position), LEAD_HISTORY + 1)
        for objective in earlier:
            # Under a drift, the points that led early in the epoch are the furthest behind.
            is_drift = current.noticed and current.noisy
            after = self.position - (self.position - objective.seq) // 2 if is_drift else 0
            for entry in heapq.nsmallest(
                LEADS, ranking.entries(state, objective, self.position, after)
            ):
                point = self.space.nearest(state.asked(entry.trial, current).point)
                leads[self.space.key(point)] = point
            if len(leads) >= LEADS:
                break
        return tuple(leads.values())[:LEADS]


def problem(
    objective: ObjectiveSet, space: Space, leads: tuple[Point, ...], taken: set[Key]
) -> Problem:
    """The problem that an objective poses to a strategy."""
    return Problem(
        space=space,
        goals=len(objective.goals.directions),
        constraints=len(objective.goals.constraints),
        noisy=objective.noisy,
        leads=leads,
        taken=lambda point: not objective.noisy and space.key(point) in taken,
    )


def _basis(state: RunState, strategy: Strategy, upto: int) -> tuple[int, int]:
    """The event at which the current search started, and how many results were taken back."""
    chosen = state.latest(StrategySet, upto)
    posed = _first_of_moves(state, upto) if strategy.follows_moves else state.objective(upto).seq
    start = max(posed, chosen.seq if chosen else 0, state.forgiven(upto))
    return start, state.count(Retracted, upto) + state.voidings(upto)


def _first_of_moves(state: RunState, upto: int) -> int:
    """The seq of the problem that the current one differs from in nothing but its epoch."""
    firsts: dict[int, int] = state.cache.setdefault(_first_of_moves, {})
    problems = state.backward(ObjectiveSet, upto)
    later = last = next(problems)
    for earlier in problems:
        if (
            later.seq in firsts
            or earlier.epoch == later.epoch
            or not later.poses_same_problem(earlier)
        ):
            break
        later = earlier
    return firsts.setdefault(last.seq, firsts.get(later.seq, later.seq))
