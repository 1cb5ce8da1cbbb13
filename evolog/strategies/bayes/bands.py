"""Hitting a narrow band, for which a Gaussian process is too blunt."""

import numpy as np

from evolog.space import Units
from evolog.strategies.repair import Sample

LONGEST = 0.2
"""A longer repair than this along an axis is a guess, and the process guesses better."""


def into_band(sample: Sample, row: Units, excesses: tuple[float, ...] | None) -> Units | None:
    """The row repaired, if there is a band to be in. Its `excesses` are None if it is untried."""
    model = sample.model(row)
    if model is None or not model.has_band:
        return None
    repaired: Units = model.repaired(row[None], np.array([excesses]) if excesses else None)[0]
    return repaired if 0 < np.nanmax(np.abs(repaired - row)) < LONGEST else None
