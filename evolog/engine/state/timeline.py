"""A run's events, by their place in the log and by kind, with asks and results kept as columns."""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

from evolog.engine.state.blocks import Asks, Tells
from evolog.engine.state.columns import AskColumns, Made, Stretch, TellColumns
from evolog.engine.state.events import KINDS, Asked, Event, Origin, Told

E = TypeVar("E", bound=Event)

NOW = sys.maxsize
"""The `upto` that takes in every event."""

RECENT = 64
"""So many of the latest records are kept as they came, as the strategy will soon read them."""

_ASKS, _TELLS, _OTHER = range(3)
SEQ = attrgetter("seq")


class Timeline:
    """Holds records: blocks, and events of the other kinds. It has no opinion on what they mean."""

    def __init__(self) -> None:
        self.seq = 0
        """The last event."""
        self.has_imports = False
        self.beyond: set[int] = set()
        """The trials that did not count when they were imported."""
        self._asked, self._told = AskColumns(), TellColumns()
        self._others: list[Event] = []
        self._by_kind: dict[type[Event], list[Any]] = {kind: [] for kind in KINDS.values()}
        self._starts, self._homes = array("q"), array("q")
        """Each record's first seq, and where it is: 3 times its index there, plus which column."""
        self._recent: dict[int, Event] = {}

    def records(self, after: int = 0, upto: int = NOW) -> Iterator[Event]:
        """What lies between two moments, with asks and results in blocks."""
        upto = min(upto, self.seq)
        while after < upto:
            record = self._recent.get(after + 1) or self._record(after + 1)
            last = record.last
            if record.seq <= after or last > upto:
                assert isinstance(record, Asks | Tells)
                record = record.part(after + 1 - record.seq, upto + 1 - record.seq)
            yield record
            after = last

    def events(self, after: int = 0, upto: int = NOW) -> list[Event]:
        """The events between two moments."""
        return [*chain.from_iterable(record.events() for record in self.records(after, upto))]

    def event(self, seq: int) -> Event:
        """The event with this seq."""
        record = bisect_right(self._starts, seq) - 1
        index, column = divmod(self._homes[record], 3)
        if column == _ASKS:
            return self._asked.event(self._asked.count(seq) - 1)
        if column == _TELLS:
            return self._told.event(index + seq - self._starts[record])
        return self._others[index]

    def every(self, kind: type[E], upto: int = NOW, after: int = 0) -> Sequence[E]:
        """The events of one kind between two moments."""
        places = range(self.count(kind, after), self.count(kind, upto))
        if kind is Asked or kind is Told:
            columns: Any = self._asked if kind is Asked else self._told
            return Made(columns.event, places)
        return Made(self._by_kind[kind].__getitem__, places)

    def backward(self, kind: type[E], upto: int = NOW) -> Iterator[E]:
        """The events of one kind, the last first. Stop early, and the rest cost nothing."""
        return reversed(self.every(kind, upto))

    def count(self, kind: type[Event], upto: int = NOW) -> int:
        """How many events of one kind there were."""
        if kind is Asked or kind is Told:
            return (self._asked if kind is Asked else self._told).count(upto)
        return count(self._by_kind[kind], upto)

    def latest(self, kind: type[E], upto: int = NOW) -> E | None:
        """The last event of one kind."""
        if kind is Asked or kind is Told:
            return next(self.backward(kind, upto), None)
        return latest(self._by_kind[kind], upto)

    def stretches(self, upto: int) -> Iterator[Stretch]:
        """All the trials at some moment, in runs that were asked alike."""
        return self._asked.stretches(self._asked.count(upto))

    def ask_times(self, upto: int) -> list[float]:
        """When each trial was asked."""
        return self._asked.times(self._asked.count(upto))

    def extent(self, upto: int) -> tuple[int, int]:
        """How many records there were at some moment, and the first seq of the last."""
        count = bisect_right(self._starts, upto)
        return count, self._starts[count - 1]

    def _add_asks(self, asks: Asks) -> None:
        if asks.manner.origin is Origin.imported:
            self.has_imports = True
        if asks.manner.beyond:
            self.beyond.update(asks.trials)
        self._enter(asks, self._asked.append(asks), _ASKS, len(asks.rows))

    def _add_tells(self, tells: Tells, whole: Told | None) -> None:
        first = len(self._told.seqs)
        self._told.extend(tells, whole)
        self._enter(whole or tells, first, _TELLS, len(tells.trials))

    def _add(self, event: Event) -> None:
        self._by_kind[type(event)].append(event)
        self._others.append(event)
        self._enter(event, len(self._others) - 1, _OTHER, 1)

    def _enter(self, record: Event, index: int, column: int, events: int) -> None:
        if len(self._recent) == RECENT:
            self._recent = {}
        self._recent[record.seq] = record
        self._homes.append(3 * index + column)
        self._starts.append(record.seq)
        self.seq += events

    def _record(self, seq: int) -> Event:
        """The record that an event is in."""
        end = self.seq + 1  # first, in case another is entered meanwhile
        record = bisect_right(self._starts, seq) - 1
        index, column = divmod(self._homes[record], 3)
        if column == _TELLS:
            end = self._starts[record + 1] if record + 1 < len(self._starts) else end
            return self._told.block(index, end - self._starts[record])
        return self._asked.block(index) if column == _ASKS else self._others[index]


def count(events: Sequence[Event], upto: int) -> int:
    """How many of these events, which are in order, there were at some moment."""
    return bisect_right(events, upto, key=SEQ)


def latest(events: Sequence[E], upto: int) -> E | None:
    """The last of them at some moment."""
    if not events:
        return None
    if (last := events[-1]).seq <= upto:
        return last
    index = count(events, upto)
    return events[index - 1] if index else None


def between(events: list[E], after: int, upto: int) -> list[E]:
    """Those of them between two moments."""
    return events[count(events, after) : count(events, upto)]
