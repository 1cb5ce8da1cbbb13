"""Samples that cover the unit cube more evenly than independent draws do."""

import numpy as np
from numpy.random import Generator

from evolog.space import Units


def latin_hypercube(rng: Generator, count: int, dimensions: int) -> Units:
    """`count` rows, such that each of `count` equal slices of every axis holds exactly one.

    The rows are spread only as a whole, so propose them as one block.
    """
    slices = rng.permuted(np.broadcast_to(np.arange(count), (dimensions, count)), axis=1).T
    return np.asarray((slices + rng.random((count, dimensions))) / count)
