"""Moving within the region that `allow` marks out, with no guide but its yes or no.

Every move starts from an anchor, a point that is known to be allowed. So the work grows with the
logarithm of how small the region is, where drawing points at random would grow with its inverse.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolog.space import Row, Space, Units

DRAWS = 200
"""Random points that are tried for a proposal as good as random. They find a region's islands."""
NEAR_SHARE, COMPARED = 0.1, 30
"""A proposal is as good as random unless it is nearer to an anchor than all but this share of so
many random points."""
RUNGS, REACH = 64, 22.0
"""A pull bisects a ladder of so many points, evenly spaced in the log-odds of the share of the way,
from -REACH to REACH. So it ends inside the edge by less than the proposal lay outside."""
WALKS = 3
GROUPS = 12
"""The most groups of axes that are moved one by one."""
SLANTS = 4
"""A walk's steps of each kind that are along no axis, which a thin slab needs."""
SHRINKS = 40
"""The tries of one step. Each cuts the line by about 40%."""
JUMPS = 1000


class Region:
    """Finds free, allowed points. All that it does follows from its arguments and the answers."""

    def __init__(
        self,
        space: Space,
        anchors: Units,
        allows: Callable[[Row], bool],
        taken: set[Row],
        rng: Generator,
    ) -> None:
        """`anchors` has the latest first, and NaN where inactive. It may hold refused points."""
        self._space, self._allows, self._taken, self._rng = space, allows, taken, rng
        self._anchors = anchors
        self._unordered = space.unordered()

    def stand_in(self, wish: Units) -> Row | None:
        """A point to take the place of a refused proposal."""
        draws = self._rng.random((DRAWS, len(wish)))
        chance = np.quantile(self._distances(draws[:COMPARED]).min(axis=1), NEAR_SHARE)
        is_near = self._distances(wish[None]).min() < chance
        return (
            (self.near(wish) if is_near else None)
            or self._first(self._space.rows(draws))
            or self._first(self._walk(self._any()) for _ in range(WALKS))
            or self._first(self._jumps())
        )

    def near(self, wish: Units) -> Row | None:
        """A point at or close to this position, if a few tries find one."""
        wish = self._filled(wish.clip(0.0, 1.0))
        if self._is_good(row := self._row(wish)):
            return row
        ends = [self._pull(wish, start) for start in self._starts(wish)]
        ends.sort(key=lambda end: float(self._gaps(end, wish).sum()))
        return self._first(self._row(self._restored(end, wish)) for end in ends)

    # Toward a proposal

    def _starts(self, wish: Units) -> Iterator[Units]:
        """Allowed positions to pull toward.

        From deep inside, or with an axis that gives way, a step over the edge becomes one along it.
        """
        nearest = self._filled(self._anchors[self._distances(wish[None]).argmin()], wish)
        middle = np.where(self._unordered, nearest, self._filled(self._anchors, wish).mean(axis=0))
        yield from filter(self._holds, (middle, self._filled(self._any(), wish), nearest))
        yield from islice(filter(self._holds, self._at_bounds(wish, nearest)), 1)

    def _at_bounds(self, wish: Units, nearest: Units) -> Iterator[Units]:
        """The proposal with one number at a bound, other than the one that it changes most."""
        may_move = ~self._unordered
        may_move[np.abs(wish - nearest).argmax()] = False
        for axis in self._rng.permutation(np.flatnonzero(may_move))[:GROUPS]:
            for bound in (0.0, 1.0):
                yield np.where(np.arange(len(wish)) == axis, bound, wish)

    def _pull(self, wish: Units, anchor: Units) -> Units:
        """An allowed position just past an edge, on the way from a refused one to an anchor."""
        odds = np.exp((np.arange(RUNGS) + self._rng.random()) * (2 * REACH / RUNGS) - REACH)
        shares = np.append(odds / (1 + odds), 1.0)[:, None]
        switched = shares >= self._rng.random(len(wish))  # a choice has no values in between
        ladder = np.where(
            self._unordered, np.where(switched, anchor, wish), wish + shares * (anchor - wish)
        )
        ladder[-1] = anchor
        rows, refused, allowed = self._space.rows(ladder), -1, RUNGS
        while allowed - refused > 1:
            middle = (refused + allowed) // 2
            refused, allowed = (
                (refused, middle) if self._allows(rows[middle]) else (middle, allowed)
            )
        return np.asarray(ladder[allowed])

    def _restored(self, position: Units, wish: Units) -> Units:
        """The position with the proposal's values on the axes that had no part in the refusal."""
        for axes in self._groups(np.flatnonzero(position != wish)):
            closer = position.copy()
            closer[axes] = wish[axes]
            position = closer if self._is_good(self._row(closer)) else position
        return position

    # Anywhere

    def _walk(self, anchor: Units) -> Row:
        """Some steps of slice sampling (Neal, 2003), which tends to points spread evenly."""
        position = self._filled(anchor)
        for direction in self._directions():
            if longest := np.abs(direction).max():
                position = self._step(position, direction / longest)
        return self._row(position)

    def _directions(self) -> Iterator[Units]:
        rng, count = self._rng, len(self._unordered)
        for axis in rng.permutation(count)[:GROUPS]:
            yield 1.0 * (np.arange(count) == axis)
        for _ in range(SLANTS):
            more, less = np.arange(count) == rng.integers(count, size=(2, 1))
            yield 1.0 * more - less
            yield np.where(self._unordered, 0.0, np.nan_to_num(self._any() - self._any()))

    def _step(self, position: Units, direction: Units) -> Units:
        """A random allowed position on a line, which shrinks toward the start at each refusal."""
        moving = direction != 0
        ends = (np.array([[0.0], [1.0]]) - position[moving]) / direction[moving]
        low, high, lengths = float(ends.min(axis=0).max()), float(ends.max(axis=0).min()), []
        for draw in self._rng.random(SHRINKS).tolist():
            lengths.append(length := low + draw * (high - low))
            low, high = (length, high) if length < 0 else (low, length)
        tries = (position + np.outer(lengths, direction)).clip(0.0, 1.0)
        pairs = zip(tries, self._space.rows(tries), strict=True)
        return next((units for units, row in pairs if self._allows(row)), position)

    def _jumps(self) -> Iterator[Row]:
        """Anchors with two axes swapped, or drawn anew: for the last free points of a lattice."""
        rng, count = self._rng, len(self._unordered)
        for _ in range(JUMPS):
            position, axes = self._filled(self._any()), rng.integers(count, size=2)
            position[axes] = position[axes[::-1]] if rng.random() < 0.5 else rng.random(2)
            yield self._row(position)

    # Parts

    def _groups(self, axes: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        return np.array_split(self._rng.permutation(axes), max(min(len(axes), GROUPS), 1))

    def _any(self) -> Units:
        return np.asarray(self._anchors[self._rng.integers(len(self._anchors))])

    def _filled(self, units: Units, spare: Units | None = None) -> Units:
        spare = self._rng.random(units.shape) if spare is None else spare
        return np.where(np.isnan(units), spare, units)

    def _gaps(self, ours: Units, theirs: Units) -> Units:
        """The squared distance along each axis. Any two values of a choice are equally far."""
        gaps = np.nan_to_num(np.square(ours - theirs))
        return np.where(self._unordered, gaps > 0, gaps)

    def _distances(self, positions: Units) -> Units:
        """A row for each position, and a column for each anchor."""
        snapped = self._space.units(self._space.rows(np.nan_to_num(positions, nan=0.5)), np.nan)
        return np.asarray(self._gaps(snapped[:, None], self._anchors).sum(axis=2))

    def _row(self, position: Units) -> Row:
        return self._space.rows(position[None])[0]

    def _holds(self, position: Units) -> bool:
        return self._allows(self._row(position))

    def _is_good(self, row: Row) -> bool:
        return row not in self._taken and self._allows(row)

    def _first(self, rows: Iterable[Row]) -> Row | None:
        return next(filter(self._is_good, rows), None)
