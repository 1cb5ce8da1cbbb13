"""A strategy's search, and all else that decides the next point, derived from the log.

A Proposer reads blocks and events from the state, and has `Facts` tell the search of them. A live
run, a resume and `verify` all go through that one path, which is why they agree. After a new
problem, a new strategy or a retraction it is outdated, and is built anew.
"""

import gc
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from typing import Any, Self

from msgspec.structs import replace
from numpy.random import Generator

from evolog.engine.decide import grounds, lessons
from evolog.engine.decide.facts import Facts
from evolog.engine.decide.inbox import Inbox
from evolog.engine.decide.randomness import Randomness
from evolog.engine.decide.standings import Standings
from evolog.engine.decide.supply import ATTEMPTS, Supply
from evolog.engine.outcome import Status
from evolog.engine.state.blocks import Asks, Tells, fitted
from evolog.engine.state.events import (
    Enqueued,
    Event,
    Frozen,
    ObjectiveSet,
    Opened,
    Origin,
    Requeued,
    Retracted,
    RuledOut,
    StrategySet,
    Thawed,
    Told,
)
from evolog.engine.state.run import RunState
from evolog.engine.strategy import (
    Failed,
    Problem,
    Proposals,
    Starts,
    Strategy,
)
from evolog.space import Point, Row, Space

KNOWN_AT_ONCE = 256
"""A new search is told of earlier results in blocks of this many."""

LONG_BACKLOG = 20_000

_UNPROPOSED = (Origin.added, Origin.imported, Origin.check)


class Proposer:
    """A search that has followed the log up to `position`."""

    def __init__(self, state: RunState, strategy: Strategy, upto: int) -> None:
        """Start where the search in force at event `upto` began. `advance` goes on from there."""
        self.state, self._strategy = state, strategy
        self._basis = grounds.basis(state, strategy, upto)
        self.position, _ = self._basis
        self._horizon = upto
        """Retractions up to here count from the start: the search never hears those results."""
        self._withdrawn = {event.trial for event in state.every(Retracted, upto)}
        self._last_block = state.last_block(upto)
        self.next_trial = state.trials(self.position)
        self.chosen = self.next_trial + state.count(RuledOut, self.position)
        self.turns = self.next_trial + state.count(Thawed, self.position)
        """How many times a trial has been asked or taken up again."""
        self._seed = next(state.backward(Opened, self.position)).seed
        self._randomness = Randomness(self._seed)
        logged = state.latest(StrategySet, upto)
        self._keeps_memos = logged is not None and logged.revision == strategy.revision

        objective = state.objective(self.position)
        self.space = state.space(objective)
        self.taken: set[Row] = set()
        earlier = grounds.known(state, objective, self.position, upto)
        has_scores = any(told and told.status is Status.done for _, told in earlier)
        self.leads = () if has_scores else grounds.leads(state, self.position)
        # In a noisy run a strategy may propose a point as often as it likes.
        self.barred = barred = set() if objective.noisy else self.taken
        self.cache: dict[str, Any] = {}
        """For work that takes several decisions. Any entry may be dropped."""
        batch = logged.batch if logged else 1
        posed = problem(objective, self.space, self.leads, barred, batch)
        if strategy.learns:
            taught = lessons.at(state, self.position, self._withdrawn, has_scores)
            posed = replace(posed, lessons=taught)
        self.search = strategy.start(posed)
        self._supply = Supply(self.search, self.space, barred, batch)
        self._enter(objective)

    @classmethod
    def at(cls, state: RunState, strategy: Strategy, upto: int, old: Self | None = None) -> Self:
        """The proposer after event `upto`: `old` moved on if that can serve, or else a new one."""
        usable = old is not None and old.position <= upto and not old.is_outdated(upto)
        proposer = old if old is not None and usable else cls(state, strategy, upto)
        if upto - proposer.position < LONG_BACKLOG:
            proposer.advance(upto)
        else:
            with _no_collections():
                proposer.advance(upto)
        return proposer

    def expect_others(self) -> None:
        """Get ready to follow what other writers have proposed, and to go on with their block."""
        self._last_block = self.state.last_block(self.state.seq)

    def is_outdated(self, upto: int) -> bool:
        """Whether something had happened by event `upto` that this proposer can't follow."""
        if self.state.last_upheaval <= self.position:
            return False
        return grounds.basis(self.state, self._strategy, upto) != self._basis

    def advance(self, upto: int) -> None:
        """Follow the log to event `upto`. Results after the last ask are left in the inbox."""
        for record in self.state.records(self.position, upto):
            if type(record) is Asks:
                self._asked(record)
            elif type(record) is Tells:
                self._told(record)
            else:
                self.position = record.seq
                self._apply(record)
        self.position = upto

    def hear(self, heard: int = sys.maxsize) -> None:
        """Tell the search results until it has heard this many, or all that are in line."""
        inbox = self.inbox
        while inbox.line and inbox.heard < heard:
            ends = inbox.take(heard - inbox.heard)
            if isinstance(ends, Tells):
                self.facts.done(ends.trials, ends.results)
            elif isinstance(ends, Frozen):
                self.facts.freeze(ends)
            else:
                self.facts.unscored(ends)

    def peek(self, most: int) -> tuple[int, Proposals]:
        """The number of a block of the strategy's, and its next proposals, if there are any."""
        return self._supply.peek(most, self.chosen, self._randomness)

    def spare_randomness(self) -> Generator:
        """Random numbers for the next choice that no proposal draws on."""
        return self._randomness.at(self.chosen, ATTEMPTS + 1)

    def enqueued(self) -> Enqueued | None:
        """The first point in the queue, passing over any that the space has lost since."""
        return next((x for x in self.state.queue(self.position) if self.space.holds(x.point)), None)

    def free_lead(self) -> Point | None:
        """The next lead that has not been asked."""
        return next((p for p in self.leads if self.space.row(p) not in self.taken), None)

    # Following the log

    def _asked(self, asks: Asks) -> None:
        manner = asks.manner
        # No search took part in some, so the log can't say how much one had heard.
        self.hear(sys.maxsize if manner.origin in _UNPROPOSED else asks.heard)
        self._count(asks.rows, asks.block, manner.moved is not None)
        trials, self.next_trial = asks.trials, self.next_trial + len(asks.rows)
        for turn, trial in enumerate(trials if manner.ordered else (), self.turns):
            self.inbox.expect(trial, turn)
        self.turns += len(trials)
        if manner.origin is Origin.watch:
            self.facts.watch(asks)
        elif not manner.beyond:
            memos = asks.unpacked() if self._keeps_memos else [None] * len(trials)
            self.facts.start(trials, asks.rows, memos)

    def _told(self, tells: Tells) -> None:
        if self.facts.in_flight.keys() >= {*tells.trials}:
            self.inbox.put(tells)
            return
        for place, trial in enumerate(tells.trials):
            if self.facts.is_open(trial):
                self.inbox.put(tells.part(place, place + 1))

    def _apply(self, event: Event) -> None:
        match event:
            case Told(status=Status.done):
                self._told(Tells([event.trial], [self.objective.goals.read(event)], [None]))
            # A failure that was taken back never happened: its trial stays in flight.
            case Told(trial) if self.facts.is_open(trial):
                if not self.state.is_void(event, self._horizon):
                    self.inbox.put(event)
            case Frozen(trial) if trial in self.facts.in_flight:
                self.inbox.put(event)
            case Thawed(trial):
                self.hear(event.heard)
                if self.facts.thaw([trial]) and event.ordered:
                    self.inbox.expect(trial, self.turns)
                self.turns += 1
            case RuledOut(point=point):
                self.hear(event.heard)
                row, _ = fitted(point, self.space)
                self._count([row], event.block)
                self.taken.add(row)
                memo = event.memo if self._keeps_memos else None
                self.search.started(Starts(self.space, [-self.chosen], [row], [memo]))
                self.search.observe(Failed(-self.chosen, point, memo))
            case Retracted(trial):
                self._supply.drop()
                self.facts.release(trial)
            # It takes a failure back, which an ordered search never heard.
            case Requeued(trial, None) if not self.state.manner(trial).ordered:
                self._supply.drop()
            case ObjectiveSet():
                self._move(event)
            case Opened(seed) if seed != self._seed:
                self._seed, self._randomness = seed, Randomness(seed)
                self._supply.drop()

    def _count(self, rows: Sequence[Row], block: int | None, moved: bool = False) -> None:
        if block is not None:
            recover = self._randomness if block == self._last_block else None
            self._supply.issued(rows, block, self.chosen, recover, moved)
        self.chosen += len(rows)

    # A new problem

    def _move(self, objective: ObjectiveSet) -> None:
        self.hear()
        self.facts.move()
        self.leads = ()
        self.taken.clear()
        self.cache.clear()
        self._supply.drop()
        self._enter(objective)

    def _enter(self, objective: ObjectiveSet) -> None:
        """Begin on an objective, and tell the search what is known about it already."""
        self.objective, self.inbox = objective, Inbox()
        self.standings = Standings(self.state, objective, self.next_trial)
        self.facts = Facts(
            self.state, objective, self.search, self.standings, self.taken, self._withdrawn
        )
        known = grounds.known(self.state, objective, self.position, self._horizon)
        for is_done, run in groupby(known, lambda x: x[1] and x[1].status is Status.done):
            while block := [*islice(run, KNOWN_AT_ONCE if is_done else 1)]:
                self._recall(block)
        self.standings.stale = 0  # patience is with one problem and one strategy

    def _recall(self, known: Iterable[tuple[int, Told | None]]) -> None:
        """Tell of some done trials, or of one other."""
        trials, ends = zip(*known, strict=True)
        rows = [self.state.row(trial, self.objective) for trial in trials]
        self.facts.start(trials, rows, [None] * len(trials))
        if ends[0] and ends[0].status is Status.done:
            self.facts.done(trials, [*map(self.objective.goals.read, ends)])
        elif ends[0]:
            self.facts.unscored(ends[0])
        elif frozen := self.state.frozen(trials[0], self.position):
            self.facts.freeze(frozen)
        elif self.state.manner(trials[0]).ordered:
            asked = self.state.asked(trials[0])
            self.inbox.expect(asked.trial, asked.trial + self.state.count(Thawed, asked.seq))


def problem(
    objective: ObjectiveSet, space: Space, leads: tuple[Point, ...], taken: set[Row], batch: int = 1
) -> Problem:
    """The problem that an objective poses to a strategy."""
    return Problem(
        space=space,
        goals=len(objective.goals.directions),
        constraints=objective.goals.sides,
        noisy=objective.noisy,
        leads=leads,
        taken=lambda point: space.row(point) in taken,
        batch=batch,
    )


@contextmanager
def _no_collections() -> Iterator[None]:
    """Catching up makes no cycles, and each full collection would scan every trial's row."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
