"""Runs of asks and of results, as columns: the form in which trials pass through the engine.

A block stands for so many events in a row, each with a seq of its own. The strategy, the state, the
log and the evaluator each handle a whole block in one call, which is what makes a trial cheap. One
trial is a block of one. The events themselves are made only for those who ask to see them.
"""

from collections.abc import Iterator, Sequence
from types import NoneType
from typing import Any, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evolog.engine.outcome import Status
from evolog.engine.state.events import Asked, Event, Origin, Result, Told
from evolog.errors import UsageError
from evolog.space import Point, Row, Space

_DONE = Status.done


def _listed(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"one holds a value of type {type(value).__name__}")
    return value.tolist()


_encode = msgspec.json.Encoder(enc_hook=_listed).encode


class Manner(Struct, frozen=True, gc=False):
    """The fields of `Asked` that seldom change from one block to the next."""

    epoch: int
    origin: Origin = Origin.strategy
    ordered: bool = False
    outside: bool = False
    repeats: int | None = None
    seed: int | None = None
    folder: str | None = None
    enqueued: int | None = None
    stray: bytes | None = None
    """A logged point that no row can hold, as JSON. A user's own strategy may have made one."""
    moved: int | None = None
    beyond: bool = False

    def point(self) -> Point | None:
        """The stray point."""
        return msgspec.json.decode(self.stray, type=Point) if self.stray else None


class Asks(Event, frozen=True, kw_only=True):
    """Trials with consecutive ids, whose `Asked` events differ only in point and memo."""

    kind = "asked"
    trial: int
    """The first one's id."""
    space: Space
    rows: Sequence[Row]
    memos: bytes
    """A JSON array, which takes a tenth of the room of its objects. Empty if all are None."""
    manner: Manner
    heard: int = 0
    block: int | None = None

    @classmethod
    def of(cls, asked: Asked, space: Space) -> Self:
        """One ask as a block."""
        row, stray = fitted(asked.point, space)
        shared = asked.epoch, asked.origin, asked.ordered, asked.outside, asked.repeats
        manner = Manner(
            *shared, asked.seed, asked.folder, asked.enqueued, stray, asked.moved, asked.beyond
        )
        return cls(
            seq=asked.seq,
            time=asked.time,
            trial=asked.trial,
            space=space,
            rows=[row],
            memos=b"" if asked.memo is None else packed([asked.memo]),
            manner=manner,
            heard=asked.heard,
            block=asked.block,
        )

    @property
    def last(self) -> int:
        return self.seq + len(self.rows) - 1

    @property
    def trials(self) -> range:
        """Their ids."""
        return range(self.trial, self.trial + len(self.rows))

    def unpacked(self) -> list[Any]:
        """Each one's memo."""
        return msgspec.json.decode(self.memos) if self.memos else [None] * len(self.rows)

    def part(self, start: int, stop: int) -> "Asks":
        """Some of them, by their places in the block."""
        rows, memos = self.rows[start:stop], packed(self.unpacked()[start:stop])
        return replace(self, seq=self.seq + start, trial=self.trial + start, rows=rows, memos=memos)

    def event(self, place: int, point: Point, memo: Any) -> Asked:
        """One of the events, with this point and memo."""
        manner = self.manner
        return Asked(
            seq=self.seq + place,
            time=self.time,
            point=manner.point() or point,
            origin=manner.origin,
            memo=memo,
            heard=self.heard,
            block=self.block,
            repeats=manner.repeats,
            enqueued=manner.enqueued,
            trial=self.trial + place,
            epoch=manner.epoch,
            ordered=manner.ordered,
            outside=manner.outside,
            seed=manner.seed,
            folder=manner.folder,
            moved=manner.moved,
            beyond=manner.beyond,
        )

    def events(self) -> Iterator[Asked]:
        points = self.space.points_of(self.rows)
        return map(self.event, range(len(points)), points, self.unpacked())


class Tells(Event, frozen=True):
    """Trials that are done, and have nothing to tell but their numbers."""

    kind = "told"
    trials: Sequence[int]
    results: Sequence[Result]
    durations: Sequence[float | None]

    @classmethod
    def of(cls, told: Told) -> Self:
        """One done trial as a block, less any extras."""
        return cls([told.trial], [told.result], [told.duration], seq=told.seq, time=told.time)

    @property
    def last(self) -> int:
        return self.seq + len(self.trials) - 1

    def part(self, start: int, stop: int) -> "Tells":
        """Some of them, by their places in the block."""
        columns = self.trials[start:stop], self.results[start:stop], self.durations[start:stop]
        return Tells(*columns, seq=self.seq + start, time=self.time)

    def events(self) -> Iterator[Told]:
        rows = zip(self.trials, self.results, self.durations, strict=True)
        for seq, (trial, result, duration) in enumerate(rows, self.seq):
            yield Told(trial, _DONE, result, None, None, duration, seq=seq, time=self.time)


def fitted(point: Point, space: Space) -> tuple[Row, bytes | None]:
    """A logged point's row. If no row can hold it, the nearest, with the point as `stray`."""
    try:
        return space.row(point), None
    except ValueError:
        return space.row(space.nearest(point)), _encode(point)


def is_plain(told: Told) -> bool:
    """Whether `Tells` can hold all of this result."""
    return told.status is _DONE and told.extras is None and told.error is None


def packed(memos: Sequence[Any]) -> bytes:
    """Memos as a block holds them."""
    try:
        return b"" if memos[0] is None and {*map(type, memos)} == {NoneType} else _encode(memos)
    except (TypeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"A strategy's memos must be plain JSON data ({error}).") from None
