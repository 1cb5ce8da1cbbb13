"""All of a run's asks and results, in a few arrays.

Both classes only ever append, and extend the column that readers search last. So a thread may read
what was there when it began, while more comes. Readers take copies, since an array can't grow
while numpy has a view of it.
"""

import math
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, overload

from evolog.engine.outcome import Status
from evolog.engine.state.blocks import Asks, Manner, Tells
from evolog.engine.state.events import Asked, Result, Told
from evolog.space import Row, Space

T = TypeVar("T")


class AskColumns:
    """A row for each trial, and the rest once for each block."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._seqs, self._stops = array("q"), array("q")
        """Each block's first seq, and the id after its last trial."""
        self._times, self._heard, self._numbers = array("d"), array("q"), array("q")
        self._manners: list[Manner] = []
        self._spaces: list[Space] = []
        self._memos: list[bytes] = []
        self._shared: dict[Manner, Manner] = {}
        self._latest: tuple[Asks, list[Any]] | None = None
        """The block that was last looked into, with its memos."""

    def append(self, asks: Asks) -> int:
        """Add a block, and return its index."""
        self._heard.append(asks.heard)
        self._numbers.append(-1 if asks.block is None else asks.block)
        self.rows += asks.rows
        self._times.append(asks.time)
        self._manners.append(self._shared.setdefault(asks.manner, asks.manner))
        self._spaces.append(asks.space)
        self._memos.append(asks.memos)
        self._stops.append(len(self.rows))
        self._seqs.append(asks.seq)
        return len(self._seqs) - 1

    def count(self, upto: int) -> int:
        """How many had been asked by an event."""
        index = bisect_right(self._seqs, upto) - 1
        if index < 0:
            return 0
        return min(self._first(index) + upto - self._seqs[index] + 1, self._stops[index])

    def block(self, index: int) -> Asks:
        """A block as it was added."""
        first, number = self._first(index), self._numbers[index]
        return Asks(
            seq=self._seqs[index],
            time=self._times[index],
            trial=first,
            space=self._spaces[index],
            rows=self.rows[first : self._stops[index]],
            memos=self._memos[index],
            manner=self._manners[index],
            heard=self._heard[index],
            block=None if number < 0 else number,
        )

    def manner(self, trial: int) -> Manner:
        return self._manners[bisect_right(self._stops, trial)]

    def seq(self, trial: int) -> int:
        index = bisect_right(self._stops, trial)
        return self._seqs[index] + trial - self._first(index)

    def event(self, trial: int) -> Asked:
        latest = self._latest
        if latest is None or not 0 <= trial - latest[0].trial < len(latest[1]):
            asks = self.block(bisect_right(self._stops, trial))
            latest = self._latest = asks, asks.unpacked()
        asks, memos = latest
        place = trial - asks.trial
        return asks.event(place, asks.space.point_of(self.rows[trial]), memos[place])

    def _first(self, index: int) -> int:
        return self._stops[index - 1] if index else 0


class TellColumns:
    """The trials' ends in the order of the log. A place is an index into these."""

    def __init__(self) -> None:
        self.seqs, self.trials = array("q"), array("q")
        self.results: list[Result] = []
        self.whole: dict[int, Told] = {}
        """By place, those that have more to them than `Tells` holds, such as an error."""
        self._times, self._durations = array("d"), array("d")

    def extend(self, tells: Tells, whole: Told | None) -> range:
        """Add a block, or an event with the block that is made of it. Returns their places."""
        first, count, durations = len(self.seqs), len(tells.trials), tells.durations
        if whole:
            self.whole[first] = whole
        self.trials.fromlist([*tells.trials])
        self.results += tells.results
        self._times.fromlist([tells.time] * count)
        self._durations.fromlist([math.nan if x is None else x for x in durations])
        self.seqs.extend(range(tells.seq, tells.seq + count))
        return range(first, first + count)

    def count(self, upto: int) -> int:
        """How many there were by an event."""
        return bisect_right(self.seqs, upto)

    def block(self, first: int, count: int) -> Tells | Told:
        """A block or an event as it was added."""
        if first in self.whole:
            return self.whole[first]
        at = slice(first, first + count)
        durations = [x if x == x else None for x in self._durations[at]]
        columns = self.trials[at].tolist(), self.results[at], durations
        return Tells(*columns, seq=self.seqs[first], time=self._times[first])

    def event(self, place: int) -> Told:
        if place in self.whole:
            return self.whole[place]
        trial, result, duration = self.trials[place], self.results[place], self._durations[place]
        seconds, seq = duration if duration == duration else None, self.seqs[place]
        return Told(trial, _DONE, result, None, None, seconds, seq=seq, time=self._times[place])


_DONE = Status.done


class Made(Sequence[T]):
    """A sequence whose items are made on demand, so that a long one takes no room."""

    def __init__(self, make: Callable[[int], T], indices: range) -> None:
        self._make, self._indices = make, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._indices)

    def __reversed__(self) -> Iterator[T]:
        return map(self._make, reversed(self._indices))

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [*map(self._make, self._indices[index])]
        return self._make(self._indices[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 20 else f"<{len(self)} items>"
