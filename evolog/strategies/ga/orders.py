"""Breeding a space's permutations, by whichever operators have lately worked."""

from bisect import bisect_left
from collections.abc import Mapping
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolog.space import Permutation, Space, Units
from evolog.strategies.ga.reordering import CROSSOVERS, MOVES, Order

Uses: TypeAlias = list[list[int]]
"""How a child was made: the number of each permutation that was varied, and of its operator."""

OPERATORS = (*MOVES, *CROSSOVERS)
MEMORY = 1600
"""The operators are judged by about this many of the latest children."""
GREED = 2.0
"""An operator's share goes with its rate of success to this power."""
EXPLORATION = 0.15
"""This share of the children is spread over all operators, so that none is written off."""
LEAST_MUTATION = 1e-9
"""Even with no mutation, a crossover that changes nothing needs a move to yield to."""
ALSO = 0.1
"""A child differs from its parent in one part of the space, and in each other with this chance."""


class Orders:
    """A child gets one operator for a permutation, so that it is clear which to thank.

    The parts of a space are its permutations and, last, all its other genes together.
    """

    def __init__(self, space: Space) -> None:
        self.spans = spans_of(space)
        self.genes = np.ones(space.dimensions, bool)
        """Which axes belong to no permutation."""
        for span in self.spans:
            self.genes[span] = False
        self._weights = np.sqrt([*(s.stop - s.start for s in self.spans), self.genes.sum()])
        self._tries = np.ones((len(self.spans), len(OPERATORS)))
        self._wins = np.ones_like(self._tries)

    def hidden(self, rows: Units) -> Units:
        """The rows with their permutations inactive, so that other operators leave those alone."""
        return np.where(self.genes, rows, np.nan)

    def learn(self, uses: Uses, has_won: bool) -> None:
        """Take in whether a child beat its parent."""
        for part, operator in uses:
            self._tries[part] *= 1 - 1 / MEMORY
            self._wins[part] *= 1 - 1 / MEMORY
            self._tries[part, operator] += 1
            self._wins[part, operator] += has_won

    def shares(self, crossover: float, mutation: float) -> NDArray[np.float64]:
        """Each permutation's chance of each operator. The GA's rates weigh the two kinds."""
        weights = np.repeat(
            [max(mutation, LEAST_MUTATION), crossover], [len(MOVES), len(CROSSOVERS)]
        )
        merits = weights * ((self._wins + 0.5) / (self._tries + 1)) ** GREED
        merits /= merits.sum(axis=1, keepdims=True)
        return np.asarray((1 - EXPLORATION) * merits + EXPLORATION * weights / weights.sum())

    def bred(
        self, rng: Generator, first: Units, second: Units, others: Units, rates: Mapping[str, float]
    ) -> tuple[Units, list[Uses]]:
        """A child of each pair of rows. `others` has what its other genes are, if those vary."""
        varies = self._parts(rng, first)
        children = np.where(varies[:, -1:] & self.genes, others, first)
        uses: list[Uses] = [[] for _ in first]
        for part, (span, shares) in enumerate(zip(self.spans, self.shares(**rates), strict=True)):
            rows = np.flatnonzero(varies[:, part])
            own, mates = first[rows, span], second[rows, span]
            pairs = (
                x.argsort(kind="stable").tolist()
                for x in (own, np.where(np.isnan(mates), own, mates))
            )
            orders = []
            for row, one, other in zip(rows.tolist(), *pairs, strict=True):
                order, operator = _varied(rng, one, other, shares.tolist())
                orders.append(order)
                uses[row].append([part, operator])
            children[rows, span] = Permutation.to_units(np.reshape(orders, own.shape))
        return children, uses

    def _parts(self, rng: Generator, rows: Units) -> NDArray[np.bool]:
        """Which of its active parts to vary in each row."""
        active = ~np.isnan(rows[:, [span.start for span in self.spans]])
        active = np.column_stack([active, np.full(len(rows), self.genes.any())])
        # The first of these exponential clocks to ring is drawn in proportion to its weight.
        keys = active * self._weights / rng.exponential(size=active.shape)
        is_chosen = keys == keys.max(axis=1, keepdims=True)
        return np.asarray(active & (is_chosen | (rng.random(active.shape) < ALSO)))


def spans_of(space: Space) -> list[slice]:
    """The axes of each permutation that has any."""
    return [space.spans[n] for n, p in space.items() if isinstance(p, Permutation) and p.axes]


def differences(spans: list[slice], rows: Units, genes: Units) -> NDArray[np.intp]:
    """In how many genes each row differs. An order counts by places or by links, if fewer."""
    differs = np.abs(rows - genes) > 0
    counts = differs.sum(axis=1)
    for span in spans:
        places = rows[:, span][:, genes[span].argsort(kind="stable")]
        links = (np.abs(np.diff(places, axis=1)) > 1.5 / places.shape[1]).sum(axis=1)
        counts -= np.maximum(differs[:, span].sum(axis=1) - links, 0)
    return np.asarray(counts)


def _varied(rng: Generator, first: Order, second: Order, shares: list[float]) -> tuple[Order, int]:
    """A child and its operator's number. A crossover that gives back a parent yields to a move."""
    operator = _drawn(rng, shares)
    if cross := CROSSOVERS.get(OPERATORS[operator]):
        if (child := cross(rng, first, second)) not in (first, second):
            return child, operator
        operator = _drawn(rng, shares[: len(MOVES)])
    return MOVES[OPERATORS[operator]](rng, first), operator


def _drawn(rng: Generator, weights: list[float]) -> int:
    bounds = list(accumulate(weights))
    return bisect_left(bounds, rng.random() * bounds[-1])
