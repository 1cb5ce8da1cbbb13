"""The unit cube of a space, with whole arrays of points handled at once."""

from copy import copy
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from evolog.space import Permutation, Point, Shares, Space, Units
from evolog.strategies.kernels import Floats

Branch: TypeAlias = dict[int, NDArray[np.bool]]
"""A part of a space: for some discrete axes, which of their cells belong. `{}` is the whole."""

MAX_RUNGS = 2048
"""A ladder of numbers with more rungs than this is as good as a continuum."""
CHOICE_GAP = 0.55
"""The distance between two values of a choice. Two random numbers are typically 0.41 apart."""
INACTIVE_GAP = 0.39
"""How far an inactive number lies off the middle of its range."""


class Cube:
    """Rows of unit positions. A row is *snapped* if it is exactly the position of a point.

    In a snapped row, a discrete axis holds the middle of a cell and an inactive one holds NaN.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.dimensions = space.dimensions
        self.unordered = space.unordered()
        self.cells = {
            axis: np.array([p.to_unit(p.at(index)) for index in range(p.size)])
            for axis, p in enumerate(space.axes)
            if p.size and (p.size <= MAX_RUNGS or self.unordered[axis])
        }
        """The middles of the cells of each discrete axis."""
        self._borders = {axis: _borders(cells) for axis, cells in self.cells.items()}
        self._redundant = [
            (space.spans[name], type(p))
            for name, p in space.items()
            if isinstance(p, Permutation | Shares) and p.axes
        ]
        """Where many positions stand for one value, and the model knows only the usual one."""
        self.conditions = [
            (span, parent, wanted)
            for name, span in space.spans.items()
            for parent, wanted in space.gates(name)
        ]
        """A parameter's axes, an axis that it depends on, and the positions that make it active."""

    def lattice(self) -> "Cube":
        """A copy that can't encode or decode, and so holds none of the user's objects."""
        bare = copy(self)
        del bare.space
        return bare

    def within(self, branch: Branch) -> "Cube":
        """A copy that snaps every row into this branch."""
        part = copy(self)
        kept = {axis: self.cells[axis][mask] for axis, mask in branch.items()}
        part.cells = self.cells | kept
        part._borders = self._borders | {axis: _borders(cells) for axis, cells in kept.items()}
        return part

    def rungs(self, axis: int, positions: Units) -> NDArray[np.intp]:
        """Which cell of a discrete axis each position lies in."""
        return self._borders[axis].searchsorted(positions)

    def inside(self, branch: Branch, rows: Units) -> NDArray[np.bool]:
        """Which snapped rows lie in this branch."""
        inside = np.ones(len(rows), bool)
        for axis, mask in branch.items():
            inside &= mask[self.rungs(axis, rows[:, axis])] & ~np.isnan(rows[:, axis])
        return inside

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
            rows[:, axis] = cells[self.rungs(axis, rows[:, axis])]
        for span, kind in self._redundant:
            rows[:, span] = kind.to_units(kind.to_cells(rows[:, span]))
        for span, parent, wanted in self.conditions:
            rows[~(rows[:, parent, None] == wanted).any(axis=1), span] = np.nan
        return rows


class Embedding:
    """Turns snapped rows into features, whose Euclidean distances the kernel can use.

    A number is one feature. A choice has one for each value among the `known` rows and one for all
    others, so every value is equally far from every other, and a long list of them costs nothing.
    A conditional number has a second feature for being inactive, or that would pass for a value.
    """

    def __init__(self, cube: Cube, known: Units) -> None:
        self.numbers = np.flatnonzero(~cube.unordered)
        """The axes that the first features stand for."""
        self._choices = np.flatnonzero(cube.unordered)
        gated = np.zeros(cube.dimensions, bool)
        for span, _, _ in cube.conditions:
            gated[span] = True
        self._gated = np.flatnonzero(gated & ~cube.unordered)
        values = [np.unique(column) for column in _labels(known[:, self._choices]).T]
        counts = np.array([len(seen) for seen in values], np.intp)
        self._values = np.concatenate([np.empty(0), *values])
        self._owners = np.repeat(self._choices, counts)
        self._starts = np.cumsum(counts) - counts
        self.axes = np.concatenate([self.numbers, self._gated, self._owners, self._choices])
        """The axis that each feature belongs to."""

    def __call__(self, rows: Units) -> Floats:
        numbers = rows[:, self.numbers] - 0.5
        numbers[np.isnan(numbers)] = 0.0
        if len(self._gated):
            numbers = np.hstack([numbers, (np.isnan(rows[:, self._gated]) - 0.5) * INACTIVE_GAP])
        if not len(self._choices):
            return numbers
        matches = _labels(rows[:, self._owners]) == self._values
        others = ~np.logical_or.reduceat(matches, self._starts, axis=1)
        # Two values differ in two features.
        return np.hstack([numbers, np.hstack([matches, others]) * (CHOICE_GAP / np.sqrt(2))])


def _borders(cells: Units) -> Units:
    return (cells[1:] + cells[:-1]) / 2


def _labels(columns: Units) -> Floats:
    """Columns of choices, with being inactive as one more value."""
    return np.where(np.isnan(columns), -1.0, columns)
