"""All of a run's asks and results, in a few arrays.

Both classes only ever append, and extend the column that readers search last. So a thread may read
what was there when it began, while more comes. Readers take copies, since an array can't grow
while numpy has a view of it.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

from evolog.engine.outcome import Status
from evolog.engine.state.blocks import Asks, Manner, Tells
from evolog.engine.state.events import Asked, Result, Told
from evolog.space import Point, Row, Space

T = TypeVar("T")


class Stretch(NamedTuple):
    """Consecutive trials that were asked in the same manner and space."""

    trials: range
    manner: Manner
    space: Space


class AskColumns:
    """A row for each trial, a few numbers for each block, and the rest only where it changes."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._seqs, self._firsts = array("q"), array("q")
        """Each block's first seq and first trial."""
        self._stops, self._heard, self._numbers = array("q"), array("q"), array("q")
        self._times = array("d")
        self._memos: list[bytes] = []
        self._changes: list[int] = []
        """The first trial of each stretch."""
        self._manners: list[Manner] = []
        self._spaces: list[Space] = []
        self._latest: tuple[Asks, list[Any]] | None = None
        """The block that was last looked into, with its memos."""

    def append(self, asks: Asks) -> int:
        """Add a block, and return its index."""
        if not asks.trial or asks.manner != self._manners[-1] or asks.space is not self._spaces[-1]:
            self._manners.append(asks.manner)
            self._spaces.append(asks.space)
            self._changes.append(asks.trial)
        self.rows += asks.rows
        self._heard.append(asks.heard)
        self._numbers.append(-1 if asks.block is None else asks.block)
        self._times.append(asks.time)
        self._memos.append(asks.memos)
        self._stops.append(len(self.rows))
        self._firsts.append(asks.trial)
        self._seqs.append(asks.seq)
        return len(self._seqs) - 1

    def count(self, upto: int) -> int:
        """How many had been asked by an event."""
        index = bisect_right(self._seqs, upto) - 1
        if index < 0:
            return 0
        return min(self._firsts[index] + upto - self._seqs[index] + 1, self._stops[index])

    def block(self, index: int) -> Asks:
        """A block as it was added."""
        first, number = self._firsts[index], self._numbers[index]
        stretch = bisect_right(self._changes, first) - 1
        return Asks(
            seq=self._seqs[index],
            time=self._times[index],
            trial=first,
            space=self._spaces[stretch],
            rows=self.rows[first : self._stops[index]],
            memos=self._memos[index],
            manner=self._manners[stretch],
            heard=self._heard[index],
            block=None if number < 0 else number,
        )

    def stretches(self, count: int) -> Iterator[Stretch]:
        """The first so many trials."""
        bounds = pairwise([*self._changes[: bisect_left(self._changes, count)], count])
        return map(Stretch, starmap(range, bounds), self._manners, self._spaces)

    def times(self, count: int) -> list[float]:
        """When each of the first so many trials was asked."""
        blocks = bisect_left(self._firsts, count)
        sizes = np.diff(self._firsts[:blocks], append=count).astype(np.intp)
        return list(np.repeat(self._times[:blocks], sizes).tolist())

    def manner(self, trial: int) -> Manner:
        return self._manners[bisect_right(self._changes, trial) - 1]

    def seq(self, trial: int) -> int:
        index = bisect_right(self._firsts, trial) - 1
        return self._seqs[index] + trial - self._firsts[index]

    def point(self, trial: int) -> Point:
        stretch = bisect_right(self._changes, trial) - 1
        return self._manners[stretch].point() or self._spaces[stretch].point_of(self.rows[trial])

    def event(self, trial: int) -> Asked:
        latest = self._latest
        if latest is None or not 0 <= trial - latest[0].trial < len(latest[1]):
            asks = self.block(bisect_right(self._firsts, trial) - 1)
            latest = self._latest = asks, asks.unpacked()
        asks, memos = latest
        place = trial - asks.trial
        return asks.event(place, asks.space.point_of(self.rows[trial]), memos[place])


class TellColumns:
    """The trials' ends in the order of the log. A place is an index into these."""

    def __init__(self) -> None:
        self.seqs, self.trials = array("q"), array("q")
        self.results: list[Result] = []
        self.whole: dict[int, Told] = {}
        """By place, those that have more to them than `Tells` holds, such as an error."""
        self._times, self._durations = array("d"), array("d")

    def extend(self, tells: Tells, whole: Told | None) -> None:
        """Add a block, or an event with the block that is made of it."""
        count, durations = len(tells.trials), tells.durations
        if whole:
            self.whole[len(self.seqs)] = whole
        if None in durations:
            durations = [math.nan if x is None else x for x in durations]
        self.trials.extend(tells.trials)
        self.results += tells.results
        self._times.fromlist([tells.time] * count)
        self._durations.extend(durations)  # type: ignore[arg-type]
        self.seqs.extend(range(tells.seq, tells.seq + count))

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
