"""The features of a point: polynomials in each axis, and their products for interactions."""

import math
from collections.abc import Sequence
from itertools import combinations, pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from evolog.inspect.evidence import Array
from evolog.inspect.regression import Design
from evolog.space import Choice, Space

BANDS = (2, 4, 8, 16, 38)
"""The highest degree in each band. The degrees of one axis in one band are a group."""
FIRST_WAVE = 11
"""The last band has cosines, from so many half periods on. Polynomials would soar at the ends."""
POINTS_FOR_WAVES = 80
"""One leading axis has the last band for so many points."""
MOST_LEVELS, MOST_PAIRED_LEVELS = 64, 8
"""A choice's values share features beyond the first number. Beyond the second, it has no pairs."""
FINELY_PAIRED, TRIPLED = 5, 6
"""So many leading axes have pairs of their second bands, and products of three."""
LEVEL, PAIR, FINE_PAIR, TRIPLE = range(len(BANDS), len(BANDS) + 4)
"""The kinds of group that follow the bands. LEVEL is the constant."""
TYPICAL = (1.0, 0.1, 0.03, 0.01, 0.003, 1.0, 0.1, 0.02, 0.01)
"""The variance that all groups of a kind are first thought to have together."""


class Term(NamedTuple):
    """A group of features: the products of some columns of each of some axes."""

    kind: int
    factors: tuple[tuple[int, slice], ...]


class Basis:
    """Every axis has its lowest band. The leading ones have more, and interact."""

    def __init__(self, space: Space, leading: Sequence[int] = (), points: int = 0) -> None:
        self._axes = space.axes
        degrees = dict.fromkeys(leading, BANDS[-2])
        degrees |= dict.fromkeys(leading[: points // POINTS_FOR_WAVES], BANDS[-1])
        self._widths = [self._width(n, degrees.get(n, BANDS[0])) for n in range(space.dimensions)]
        self._terms = self._terms_of(leading)
        widths = ([span.stop - span.start for _, span in term.factors] for term in self._terms)
        self._sizes = np.array([*map(math.prod, widths)])

    def design(self, units: Array) -> Design:
        """The features at these places, with their groups."""
        kinds = np.array([term.kind for term in self._terms])
        typical = np.take(TYPICAL, kinds) / np.bincount(kinds)[kinds] / self._sizes
        each = (np.repeat(x, self._sizes) for x in (np.arange(len(kinds)), kinds, typical))
        return Design(self.features(units).astype(float, order="C"), *each)

    def features(self, units: Array) -> Array:
        """A row for each place, with each term's features in turn."""
        rows = [*map(self._rows, range(len(self._axes)), units.T.astype(np.float32))]
        blocks = []
        for term in self._terms:
            block = np.ones((1, len(units)), np.float32)
            for axis, span in term.factors:
                block = (block[:, None] * rows[axis][span]).reshape(-1, len(units))
            blocks.append(block)
        return np.concatenate(blocks).T

    def by_axis(self, weights: Array, band: int = 0) -> Array:
        """Roughly the variance that each axis causes alone, from this band up, for each draw."""
        owners = [term.factors[0][0] if band <= term.kind < LEVEL else -1 for term in self._terms]
        is_own = np.repeat(owners, self._sizes)[:, None] == np.arange(len(self._axes))
        return np.array(weights**2 @ is_own)

    def _terms_of(self, leading: Sequence[int]) -> list[Term]:
        bands = [*map(self._bands, range(len(self._axes)))]
        terms = [Term(LEVEL, ())]
        terms += [Term(kind, (band,)) for each in bands for kind, band in enumerate(each)]
        paired = [bands[axis] for axis in leading if bands[axis][0][1].stop <= MOST_PAIRED_LEVELS]
        terms += [Term(PAIR, (a[0], b[0])) for a, b in combinations(paired, 2)]
        for a, b in combinations(paired[:FINELY_PAIRED], 2):
            terms += [Term(FINE_PAIR, pair) for pair in [*product(a[:2], b[:2])][1:]]
        numbers = [axis for axis in leading if not self._is_choice(axis) or self._widths[axis] == 1]
        lines = [(axis, slice(0, 1)) for axis in numbers[:TRIPLED]]
        return terms + [Term(TRIPLE, triple) for triple in combinations(lines, 3)]

    def _rows(self, axis: int, units: Array) -> Array:
        """Functions of one axis with mean 0 and variance 1. They are 0 where it is inactive."""
        width, is_active = self._widths[axis], ~np.isnan(units)
        units = np.where(is_active, units, 0)
        if self._is_choice(axis):
            levels = (units * (self._axes[axis].size or 1)).astype(int) % (width + 1)
            rows = _cosines((levels + 0.5) / (width + 1), 1, width)
        else:
            degree = min(width, BANDS[-2])
            norms = np.sqrt(2 * np.arange(1, degree + 1) + 1)
            legendre = (legvander(2 * units - 1, degree)[:, 1:] * norms).T
            rows = np.vstack([legendre, _cosines(units, FIRST_WAVE, width - degree)])
        return np.array(rows * is_active, np.float32)

    def _width(self, axis: int, degree: int) -> int:
        most = MOST_LEVELS - 1 if self._is_choice(axis) else degree
        return min(most, (self._axes[axis].size or most + 1) - 1)

    def _bands(self, axis: int) -> list[tuple[int, slice]]:
        width = self._widths[axis]
        edges = (0, width) if self._is_choice(axis) else (0, *BANDS)
        return [
            (axis, slice(low, min(high, width))) for low, high in pairwise(edges) if low < width
        ]

    def _is_choice(self, axis: int) -> bool:
        return isinstance(self._axes[axis], Choice)


def _cosines(units: Array, first: int, count: int) -> Array:
    halves = np.arange(first, first + count, dtype=np.float32)[:, None]
    return np.array(math.sqrt(2) * np.cos(math.pi * halves * units))
