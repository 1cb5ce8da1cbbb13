"""How alike a Gaussian process takes two points to be, by the square of their scaled distance."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Kernel: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""From squared distances to correlations, and their derivatives by those distances."""


def matern(squares: Floats) -> tuple[Floats, Floats]:
    """Matérn 3/2. The smoother 5/2 is too sure of what lies between and beyond its points."""
    root = np.sqrt(3.0 * squares)
    decay = np.exp(-root)
    root += 1.0
    root *= decay
    decay *= -1.5
    return root, decay


def rbf(squares: Floats) -> tuple[Floats, Floats]:
    # Far smaller numbers are subnormal once multiplied, and those slow a processor a hundredfold.
    correlations = np.exp(-0.5 * np.minimum(squares, 200.0))
    return correlations, -0.5 * correlations


KERNELS: dict[str, Kernel] = {"matern": matern, "rbf": rbf}


def squared_distances(one: Floats, other: Floats) -> Floats:
    """Between each row of one and each of the other."""
    norms = np.square(one).sum(axis=1)[:, None] + np.square(other).sum(axis=1)
    return np.asarray(np.abs(norms - 2 * one @ other.T))
