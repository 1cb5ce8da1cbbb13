"""Getting proposals from a search in blocks, never the same point twice."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, islice

import numpy as np

from evolog.engine.decide.randomness import Randomness
from evolog.engine.strategy import Proposal, Proposals, Search
from evolog.errors import UsageError
from evolog.space import Row, Space

ATTEMPTS = 4
"""How many blocks of taken points a search may offer in a row before the engine steps in."""
RANDOM_DRAWS = (8, 256)
"""How many random points the engine then tries, before it goes through the space in order."""
MOST_AT_ONCE = 1024
"""A larger batch is asked in parts, since a look at one ask costs a pass over its block."""

_NONE = Proposals((), ())


class Supply:
    """What is left of the last block that a search proposed."""

    def __init__(self, search: Search, space: Space, taken: set[Row], batch: int) -> None:
        self._search, self._space, self._taken, self._batch = search, space, taken, batch
        self._block, self._number, self._next = _NONE, 0, 0
        self._offered: tuple[int, Proposals] | None = None

    def peek(self, most: int, chosen: int, randomness: Randomness) -> tuple[int, Proposals]:
        """A block's number and its next proposals, if there are any, after `chosen` points.

        Nothing is used up until `issued` is told so.
        """
        self._next = self._first_free(self._block.rows, self._next)
        if self._next < len(self._block.rows):
            return self._number, self._free_run(self._block, self._next, most)
        block = self._propose(chosen, randomness)
        self._offered = chosen, block
        return chosen, self._free_run(block, 0, most)

    def issued(
        self, rows: Sequence[Row], number: int, chosen: int, recover: Randomness | None, moved: bool
    ) -> None:
        """Follow the log past some proposals of the block with this number.

        If they open a block that was proposed before a restart, `recover` proposes that again.
        Should that come out otherwise, as it may under another numpy, the block is dropped.
        A `moved` row stands in for the next proposal.
        """
        offered, self._offered = self._offered, None
        if number == chosen:
            self._number, self._next = chosen, 0
            if offered and offered[0] == chosen:
                self._block = offered[1]
            else:
                self._block = self._propose(chosen, recover) if recover else _NONE
        if moved:
            self._next = self._first_free(self._block.rows, self._next) + 1
        elif self._block.rows:
            try:
                self._next = self._block.rows.index(rows[0], self._next) + len(rows)
            except ValueError:
                self._block = _NONE

    def drop(self) -> None:
        """Forget the rest of the block, as it was proposed on grounds that no longer hold."""
        self._block, self._offered = _NONE, None

    def _propose(self, chosen: int, randomness: Randomness) -> Proposals:
        for attempt in range(ATTEMPTS):
            block = self._as_columns(self._search.propose(randomness.at(chosen, attempt)))
            # Later ones may turn out to be taken too; `peek` passes over those.
            first = self._first_free(block.rows, 0)
            if first < len(block.rows) or not block.rows:
                return Proposals(block.rows[first:], block.memos[first:]) if first else block
        # Within a batch the search learns nothing, so it would fail like this for every row.
        wanted = min(len(block.rows), self._batch - chosen % self._batch)
        return self._stand_ins(wanted, randomness.at(chosen, ATTEMPTS))

    def _stand_ins(self, wanted: int, rng: np.random.Generator) -> Proposals:
        space = self._space
        for draws in RANDOM_DRAWS:
            rows = space.rows(rng.random((draws + wanted - 1, space.dimensions)))
            if (free := self._free(rows, wanted)).rows:
                return free
        is_discrete = all(parameter.size for parameter in space.values())
        return (
            self._free(map(space.row, space.points()), RANDOM_DRAWS[-1]) if is_discrete else _NONE
        )

    def _as_columns(self, block: Iterable[Proposal] | Proposals) -> Proposals:
        if isinstance(block, Proposals):
            return block
        each = list(block)
        try:
            rows = [self._space.row(x.point) for x in each]
            # No log could be read back with an infinity, and NaN would pass for inactive.
            if not np.isfinite(self._space.cells(rows)).all():
                _check_finite(each)
        except ValueError as error:
            raise UsageError(
                f"The strategy proposed a point outside the space: {error} Make its points with "
                "space.decode."
            ) from None
        return Proposals(rows, [x.memo for x in each])

    def _first_free(self, rows: Sequence[Row], start: int) -> int:
        while start < len(rows) and rows[start] in self._taken:
            start += 1
        return start

    def _free_run(self, block: Proposals, start: int, most: int) -> Proposals:
        """The proposals from a free one on, as far as they are free and all differ."""
        rows = block.rows[start : start + min(most, MOST_AT_ONCE)]
        if len(rows) > 1 and len({*rows} - self._taken) < len(rows):
            seen: set[Row] = set()
            while (row := rows[len(seen)]) not in seen and row not in self._taken:
                seen.add(row)
            rows = rows[: len(seen)]
        return Proposals(rows, block.memos[start : start + len(rows)])

    def _free(self, rows: Iterable[Row], most: int) -> Proposals:
        free = list(islice((row for row in rows if row not in self._taken), most))
        return Proposals(free, [None] * len(free))


def _check_finite(proposals: Iterable[Proposal]) -> None:
    for name, coordinate in chain.from_iterable(x.point.items() for x in proposals):
        numbers = coordinate if isinstance(coordinate, tuple | list | np.ndarray) else [coordinate]
        if not all(isinstance(x, str | None) or math.isfinite(x) for x in numbers):
            raise ValueError(f"Its {name!r} is infinite or NaN.")
