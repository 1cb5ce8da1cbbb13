"""Children that differ from the best point so far in one parameter.

They leave a local optimum where parameters barely interact, which a converged population can't.
"""

import numpy as np
from numpy.random import Generator

from evolog.space import Units
from evolog.strategies.de.axes import Axes

DECADES = (-2.0, -0.3)
"""How far away a better optimum lies is unknown, so steps span these powers of ten."""


def sweep(rng: Generator, axes: Axes, centre: Units, count: int) -> Units:
    """`count` rows, each with one active number moved or one choice drawn afresh."""
    rows = axes.filled(rng, np.tile(centre, (count, 1)))
    changed = rng.choice(np.flatnonzero(~np.isnan(centre)), count)
    shortest = np.zeros(axes.count)
    shortest[: axes.numbers] = axes.rungs(centre[: axes.numbers])
    lengths = np.maximum(10 ** rng.uniform(*DECADES, count), shortest[changed])
    draws = rng.random(count)
    stepped = centre[changed] + np.copysign(lengths, draws - 0.5)
    rows[np.arange(count), changed] = np.where(changed < axes.numbers, stepped, draws)
    return rows
