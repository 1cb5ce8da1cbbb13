"""How much hypervolume a point promises to add to the front of several goals.

What the front doesn't dominate is cut into boxes. The goals' models are independent, so the part of
a box that a point is expected to dominate is a product over the goals, and each factor is the
difference of the expected improvements on the box's two edges (Yang et al., 2019).
"""

import numpy as np

from evolog.strategies.bayes.acquisition import Promise, Slopes
from evolog.strategies.kernels import Floats

MOST_BOXES = 96
"""Only the largest are kept, since their number grows steeply with that of the goals."""
MARGIN = 0.1
"""How far the reference point lies beyond the worst, as a share of the way from the ideal."""
DEPTH = 20.0
"""How far below the ideal point the boxes begin. The targets are standardised."""
THINNEST = 1e-9


class LogVolume:
    """A term over all goals: its means and deviations have a row for each."""

    def __init__(self, front: Floats, worst: Floats, promise: Promise) -> None:
        """`worst` is of all results. Measured from its own ends, a front could hardly widen."""
        ideal = front.min(axis=0)
        margin = MARGIN * (worst - ideal) + THINNEST
        lows, highs = boxes(front, ideal - margin, worst + margin)
        lows = np.where(lows < ideal, ideal - DEPTH, lows)
        self._promise = promise
        self._edges = [
            np.unique(pair, return_inverse=True) for pair in np.stack([lows.T, highs.T], axis=1)
        ]
        """For each goal: the distinct edges, and which of them are each box's low and high one."""

    def __call__(self, means: Floats, deviations: Floats) -> Slopes:
        sides = [self._side(goal, means[goal], deviations[goal]) for goal in range(len(means))]
        logs = np.sum([value for value, _, _ in sides], axis=0)
        largest = logs.max(axis=0)
        shares = np.exp(logs - largest)
        total = shares.sum(axis=0)
        by_means = np.array([(shares * by_mean).sum(axis=0) for _, by_mean, _ in sides])
        by_deviations = np.array([(shares * by_dev).sum(axis=0) for _, _, by_dev in sides])
        return largest + np.log(total), by_means / total, by_deviations / total

    def _side(self, goal: int, mean: Floats, deviation: Floats) -> Slopes:
        """The logarithm of one goal's factor, with a row for each box."""
        edges, ends = self._edges[goal]
        value, by_mean, by_deviation = self._promise(mean, deviation, best=edges[:, None])
        low, high = ends.reshape(2, -1)
        ratio = np.exp(np.minimum(value[low] - value[high], -THINNEST))
        rest = 1.0 - ratio
        return (
            value[high] + np.log(rest),
            (by_mean[high] - ratio * by_mean[low]) / rest,
            (by_deviation[high] - ratio * by_deviation[low]) / rest,
        )


def boxes(front: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The corners of disjoint boxes that fill what the front leaves undominated between these."""
    lows, highs = low[None], high[None]
    # In this order, two goals make just one box for each point.
    for point in front[np.argsort(front[:, 0], kind="stable")]:
        hit = (point < highs).all(axis=1)
        pieces = [(lows[~hit], highs[~hit])]
        lows, highs = lows[hit], highs[hit]
        for goal, edge in enumerate(point):
            below = lows[:, goal] < edge
            pieces.append((lows[below], highs[below]))
            pieces[-1][1][:, goal] = lows[below, goal] = edge
        lows, highs = map(np.vstack, zip(*pieces, strict=True))
        if len(lows) > MOST_BOXES:
            largest = np.argsort(-(highs - lows).prod(axis=1), kind="stable")[:MOST_BOXES]
            lows, highs = lows[largest], highs[largest]
    return lows, highs
