"""Newton steps along each of the Hessian's eigenvectors, all at once.

This is the idea of Brent's principal axis method (1973). The differences are as long as the
steps, as in implicit filtering (Gilmore and Kelley, 1995), so ripples don't mislead them. No
direction waits for another, which keeps many more trials in flight than a gradient can.
"""

import math
import statistics

import numpy as np

from evolog.space import Units
from evolog.strategies.de.local.bench import (
    ROUNDING,
    Bench,
    Probe,
    Waiting,
    lowest,
    mirrored,
    vertex,
)
from evolog.strategies.de.local.differences import changes

CURVATURE_STEP = 2.5e-5
"""In the unit cube. It balances rounding against the change of the curvature itself."""
REPEATS = (1 + 1e-8, 1 - 1e-8)
"""A slow trial is repeated at these multiples of its step, since no point may be asked twice."""

REACH, LONGEST = 3.0, 0.5
"""The longest step, in radii and in the unit cube."""
FOLLOW, SHRINK = 0.7, 0.12
"""The next radius is this share of the step, and at least this share of the last radius."""
SAME, ONWARD = 0.15, 2.0
"""A step that goes on by this share of the last fell short. The radius is then so many steps."""
GROUP = 0.25
"""The share of the directions that must be ready to make a new centre worth a trial."""
OVERDUE = 10
"""A direction measures again once it has been overtaken by so many probes."""
SWEEPS, SLOWEST = 3, 0.3
"""In so many steps a direction, the gains or the radii must shrink to this share."""


def principal_axes(bench: Bench, centre: Probe) -> Waiting[Units | None]:
    """The eigenvectors of the loss's Hessian, as rows, from central differences."""
    count = len(centre.row)
    first, second = np.triu_indices(count, 1)
    single = CURVATURE_STEP * np.eye(count)
    steps = np.vstack([single, single[first] + single[second]])
    rises = yield from changes(bench, centre, np.vstack([steps, -steps]), REPEATS)
    if rises is None:
        return None
    bends = rises.reshape(2, -1).sum(axis=0)
    hessian = np.diag(bends[:count])
    hessian[second, first] = (bends[count:] - bends[first] - bends[second]) / 2
    if not 0 < (size := np.abs(hessian).max()) < math.inf:
        return None
    return np.linalg.eigh(hessian / size).eigenvectors.T


def polish(bench: Bench, start: Probe, vectors: Units, radius: float) -> Waiting[Probe]:
    """The best point from steps along these orthonormal rows, for as long as they converge fast."""
    directions = [Direction(vector, radius) for vector in vectors]
    row, best, gain = start.row, start, math.inf
    while True:
        before, steps = best.loss, 0
        while steps < SWEEPS * len(directions):
            if not bench.queued:
                _measure(bench, row, directions)
            yield
            for direction in [each for each in directions if each.has_results()]:
                best = lowest(best, *direction.probes)
                row, steps = direction.step(row), steps + 1
        last_gain, gain = gain, before - best.loss
        last_radius, radius = radius, statistics.median(each.radius for each in directions)
        is_fast = 0 < gain < SLOWEST * last_gain or radius < SLOWEST * last_radius
        if not is_fast or max(gain, last_gain) <= ROUNDING * abs(before):
            return best


def _measure(bench: Bench, row: Units, directions: list["Direction"]) -> None:
    overdue = bench.closed - OVERDUE
    ready = [each for each in directions if not each.probes or each.since < overdue]
    if len(ready) >= GROUP * len(directions):
        (centre,) = bench.order(row[None])
        for direction in ready:
            direction.measure(bench, centre)


class Direction:
    """One direction, the radius of its differences, and the three probes that it waits for."""

    def __init__(self, vector: Units, radius: float) -> None:
        self.radius, self.since = radius, 0
        self.probes: list[Probe] = []
        self._vector, self._offsets, self._last = vector, (0.0, 0.0), 0.0

    def measure(self, bench: Bench, centre: Probe) -> None:
        """Order a point on each side of the centre, or both on one if a bound is in the way."""
        low, high = self._room(centre.row)
        r = min(self.radius, max(-low, high) / 2)
        self._offsets = -r if -r >= low else 2 * r, r if r <= high else -2 * r
        rows = centre.row + np.multiply.outer(self._offsets, self._vector)
        self.probes, self.since = [*bench.order(rows), centre], bench.ordered

    def has_results(self) -> bool:
        probes = self.probes
        return bool(probes) and probes[1].has_ended and probes[0].has_ended and probes[2].has_ended

    def step(self, row: Units) -> Units:
        """`row` after a step to the minimum of the parabola through the three results."""
        heights = [probe.loss for probe in self.probes]
        self.probes, step = [], 0.0
        if self._offsets[0] and 0 < max(heights) - min(heights) < math.inf:
            step, curvature = vertex((*self._offsets, 0.0), heights)
            reach = min(REACH * self.radius, LONGEST)
            step = math.copysign(reach, -step) if curvature < 0 else min(max(step, -reach), reach)
        factor = ONWARD if step * self._last > SAME * self._last**2 else FOLLOW
        self.radius, self._last = max(factor * abs(step), SHRINK * self.radius), step
        return mirrored(row + step * self._vector)

    def _room(self, row: Units) -> tuple[float, float]:
        """The offsets at which the line through `row` leaves the unit cube."""
        middles, halves = (0.5 - row) / self._vector, 0.5 / np.abs(self._vector)
        return float(np.fmax.reduce(middles - halves)), float(np.fmin.reduce(middles + halves))
