"""Telling a penalty, such as 1e10 for a simulation that failed, from a measurement."""

import numpy as np
from numpy.typing import NDArray

from evolog.space import Units

LARGEST = 1e150
"""Values are clipped to this, so that their differences and ratios can't overflow."""
GAP = 1000.0
"""Penalties lie this many times further above the other values than those, or they, are spread."""


def penalised(table: Units) -> NDArray[np.bool]:
    """Which rows have a penalty in some column. A model would see nothing else beside one."""
    ordered = np.sort(table := table.clip(-LARGEST, LARGEST), axis=0)
    below, above = ordered[:-1] - ordered[0], ordered[-1] - ordered[1:]
    is_gap = (below > 0) & (np.diff(ordered, axis=0) > GAP * np.maximum(below, above))
    # With values that hug the lowest, as a converged search's do, the gap must dwarf them too.
    is_gap &= ordered[1:] > GAP * np.abs(ordered[:-1])
    least = ordered[1:].min(axis=0, where=is_gap, initial=np.inf)
    marked = (table >= least).any(axis=1)
    return np.asarray(marked & ~marked.all())
