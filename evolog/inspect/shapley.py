"""Shapley effects (Owen, 2014): a function's variance, split among its parameters.

Each has what it causes alone, and an equal part of each interaction that it takes part in.
"""

from collections.abc import Callable

import numpy as np

from evolog.inspect.evidence import Array
from evolog.space import Space

PLAYERS = 12
"""So many parameters are measured one by one, and the rest as one."""


def shapley(
    space: Space,
    predict: Callable[[Array], Array],
    starts: Array,
    ends: Array,
    by_axis: Array,
    rng: np.random.Generator,
) -> Array:
    """Each parameter's share, in a row for each of the functions whose columns `predict` gives.

    Walk from a random point x to another, y, changing one parameter at a time in a random order. A
    parameter's effect is the mean of (f(y) - f(x)) / 2 times the change at its step. That is Goda's
    (2021) estimator, averaged over both directions of the walk. `by_axis` has each function's main
    effects, roughly, to pick the players by and to split what the rest have.
    """
    spans = space.spans.values()
    alone = np.column_stack([by_axis[:, span].sum(axis=1) for span in spans])
    players = np.minimum(np.argsort(np.argsort(-alone.sum(axis=0))), PLAYERS)
    turns = rng.random((len(starts), players.max() + 1)).argsort(axis=1)
    axes_turns = turns[:, np.repeat(players, [span.stop - span.start for span in spans])]
    steps = range(turns.shape[1] + 1)
    walk = np.array([predict(np.where(axes_turns < step, ends, starts)) for step in steps])
    # Each function weighs the walks anew, so that their spread shows this estimate's own error.
    gains = np.diff(walk, axis=0) * (walk[-1] - walk[0]) * rng.exponential(size=walk.shape[1:])
    effects = np.maximum(gains[turns.T, np.arange(len(starts))].mean(axis=1).T, 0)[:, players]
    together = alone @ (players[:, None] == players)
    effects *= np.divide(alone, together, out=np.zeros_like(alone), where=alone > 0)
    return np.array(effects / effects.sum(axis=1, keepdims=True))
