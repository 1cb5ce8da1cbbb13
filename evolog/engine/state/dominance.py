"""Pareto dominance: its one definition, and the front that follows from it."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool]

FEW = 128
"""Up to this many rows are quickest compared pair by pair."""


def compare(ours: Iterable[Any], theirs: Iterable[Any]) -> tuple[Any, Any]:
    """Whether our score dominates theirs, and whether theirs dominates ours.

    Each is a violation and then a loss for each goal, as numbers or as arrays that broadcast. The
    one nearer to feasible dominates. At equal violations, so does one that is better in some goal
    and worse in none (Deb et al., 2002).
    """
    (violation, other), *losses = zip(ours, theirs, strict=True)
    nearer, farther = violation < other, violation > other
    gains, loses = nearer, farther
    for our, their in losses:
        gains, loses = gains | (our < their), loses | (our > their)
    return nearer | (gains > loses), farther | (loses > gains)


def front(losses: Floats) -> Mask:
    """Which rows no other row dominates. Equal rows stand or fall together."""
    distinct, places = np.unique(losses, axis=0, return_inverse=True)
    return _undominated(distinct)[places.reshape(-1)]


def _undominated(rows: Floats) -> Mask:
    """Kung, Luccio and Preparata's (1975) halving, on rows that are distinct and sorted."""
    if len(rows) <= FEW:
        beats, _ = compare((0, *rows.T[:, :, None]), (0, *rows.T[:, None, :]))
        return np.asarray(~beats.any(axis=0))
    first, second = np.array_split(rows, 2)
    kept, later = _undominated(first), _undominated(second)
    # No row of the first half is worse in the first goal, so the other goals decide.
    later[later] = ~_covered(second[later, 1:], by=first[kept, 1:])
    return np.concatenate([kept, later])


def _covered(rows: Floats, by: Floats) -> Mask:
    """For each row, whether some row of `by` is nowhere above it."""
    if rows.shape[1] == 1 and len(by):
        return np.asarray(rows[:, 0] >= by.min())
    if len(rows) * len(by) <= FEW**2 or not rows.shape[1]:
        return np.asarray((by[:, None] <= rows).all(axis=2).any(axis=0))
    order = np.argsort(np.concatenate([by[:, 0], rows[:, 0]]), kind="stable")
    by_low, low = np.split(np.argsort(order) < len(order) // 2, [len(by)])
    covered = np.empty(len(rows), bool)
    covered[low] = _covered(rows[low], by[by_low])
    covered[~low] = _covered(rows[~low], by[~by_low]) | _covered(rows[~low, 1:], by[by_low, 1:])
    return covered
