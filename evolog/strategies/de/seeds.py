"""The first points of a population, which every kind of DE spreads in the same way."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from evolog.space import Units
from evolog.strategies.sampling import latin_hypercube

FEWEST_MEMBERS = 4
"""A parent and three donors."""

NEAR_LEADS = 0.5
"""The share of a first population that is drawn around its leads, if it has any."""
LEAD_DECADES = (-3.0, -1.0)
"""How far from them the optimum lies is unknown, so distances span these powers of ten."""


def seeds(rng: Generator, count: int, dimensions: int, leads: Sequence[Units]) -> Units:
    """A Latin hypercube, after some rows near the leads if there are any."""
    near = int(NEAR_LEADS * count) if leads else 0
    spread = latin_hypercube(rng, count - near, dimensions)
    if not near:
        return spread
    centres = np.array(leads)[(len(leads) * rng.random(near) ** 2).astype(np.intp)]
    radii = 10 ** rng.uniform(*LEAD_DECADES, (near, 1))
    rows = centres + radii * rng.standard_normal(centres.shape)
    return np.vstack([np.where(np.isnan(rows), rng.random(rows.shape), rows), spread])
