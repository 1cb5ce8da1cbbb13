"""The step of sequential quadratic programming: a quadratic's minimum under linear constraints."""

import numpy as np

from evolog.space import Units

INCONSISTENT = 1e-12
"""A smaller residual in the dual problem means that no step keeps all the constraints."""


def constrained_step(
    whitening: Units, gradient: Units, normals: Units, room: Units
) -> tuple[Units, Units] | None:
    """The d that minimises gradient·d + d·H·d / 2 with normals·d ≤ room, and the multipliers.

    H's inverse is whitening.T · whitening. In those coordinates the task is to find the nearest
    point of a polytope, whose dual is non-negative least squares (Lawson and Hanson, 1974, ch. 23).
    """
    newton = -whitening.T @ (whitening @ gradient)
    room = room - normals @ newton
    if (room >= 0).all():
        return newton, np.zeros(len(room))

    from scipy.optimize import nnls  # It takes longer to import than all of evolog.

    faces = whitening @ normals.T
    lengths = np.linalg.norm(faces, axis=0)
    lengths[lengths == 0] = 1.0
    distances = room / lengths
    unit = -distances.min()
    system, target = -np.vstack([faces / lengths, distances / unit]), np.zeros(len(faces) + 1)
    target[-1] = 1.0
    try:
        weights, _ = nnls(system, target)
    except (RuntimeError, ValueError):  # It went in circles, or something overflowed.
        return None
    residual = target - system @ weights
    if not residual[-1] > INCONSISTENT:
        return None
    factor = unit / residual[-1]
    return newton - factor * whitening.T @ residual[:-1], factor * weights / lengths
