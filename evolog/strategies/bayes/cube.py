"""The unit cube of a space, with whole arrays of points handled at once."""

from copy import copy
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from evolog.space import Choice, Permutation, Point, Shares, Space, Units

Floats: TypeAlias = NDArray[np.float64]

MAX_RUNGS = 2048
"""A ladder of numbers with more rungs than this is as good as a continuum."""


class Cube:
    """Rows of unit positions. A row is *snapped* if it is exactly the position of a point.

    In a snapped row, a discrete axis holds the middle of a cell and an inactive one holds NaN.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.dimensions = space.dimensions
        self.unordered = np.array([isinstance(p, Choice) for p in space.axes])
        self.cells = {
            axis: np.array([p.to_unit(p.at(index)) for index in range(p.size)])
            for axis, p in enumerate(space.axes)
            if p.size and (p.size <= MAX_RUNGS or self.unordered[axis])
        }
        """The middles of the cells of each discrete axis."""
        self._borders = {axis: (cells[1:] + cells[:-1]) / 2 for axis, cells in self.cells.items()}
        self._redundant = [
            (space.spans[name], type(p))
            for name, p in space.items()
            if isinstance(p, Permutation | Shares) and p.axes
        ]
        """Where many positions stand for one value, and the model knows only the usual one."""
        self._conditions = [
            (span, parent, wanted)
            for name, span in space.spans.items()
            for parent, wanted in space.gates(name)
        ]

    def lattice(self) -> "Cube":
        """A copy that can't encode or decode, and so holds none of the user's objects."""
        bare = copy(self)
        del bare.space
        return bare

    def encode(self, point: Point) -> Units:
        """A point's snapped row."""
        return self.space.encode(point, inactive=np.nan)

    def decode(self, row: Units) -> Point:
        """The point at a snapped row."""
        return self.space.decode(np.nan_to_num(row[None], nan=0.5))[0]

    def snap(self, rows: Units) -> Units:
        """The nearest snapped rows. The given ones need a number on every axis."""
        rows = np.clip(rows, 0.0, 1.0)
        for axis, cells in self.cells.items():
            rows[:, axis] = cells[self._borders[axis].searchsorted(rows[:, axis])]
        for span, kind in self._redundant:
            rows[:, span] = kind.to_units(kind.to_cells(rows[:, span]))
        for span, parent, wanted in self._conditions:
            rows[~(rows[:, parent, None] == wanted).any(axis=1), span] = np.nan
        return rows


class Embedding:
    """Turns snapped rows into features, whose Euclidean distances the kernel can use.

    A number is one feature. A choice has one for each value among the `known` rows and one for all
    others, so every value is equally far from every other, and a long list of them costs nothing.
    """

    def __init__(self, cube: Cube, known: Units) -> None:
        self.numbers = np.flatnonzero(~cube.unordered)
        """The axes that the first features stand for."""
        self._choices = np.flatnonzero(cube.unordered)
        values = [np.unique(column) for column in _labels(known[:, self._choices]).T]
        counts = np.array([len(seen) for seen in values], np.intp)
        self._values = np.concatenate([np.empty(0), *values])
        self._owners = np.repeat(self._choices, counts)
        self._starts = np.cumsum(counts) - counts
        self.axes = np.concatenate([self.numbers, self._owners, self._choices])
        """The axis that each feature belongs to."""

    def __call__(self, rows: Units) -> Floats:
        numbers = rows[:, self.numbers] - 0.5
        numbers[np.isnan(numbers)] = 0.0
        if not len(self._choices):
            return numbers
        matches = _labels(rows[:, self._owners]) == self._values
        others = ~np.logical_or.reduceat(matches, self._starts, axis=1)
        # Two values differ in two features, so this puts them a distance of 1 apart.
        return np.hstack([numbers, np.hstack([matches, others]) * np.sqrt(0.5)])


def _labels(columns: Units) -> Floats:
    """Columns of choices, with being inactive as one more value."""
    return np.where(np.isnan(columns), -1.0, columns)
