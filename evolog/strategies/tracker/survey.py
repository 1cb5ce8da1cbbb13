"""Telling from scattered samples where a peak must be that nobody climbs yet.

Suppose that each peak falls away in all directions alike. Then a sample can't lie on a peak if a
worse sample lies nearer to that peak's top. One that lies on no known peak is worth climbing from.
That takes one evaluation to find out, where following a climber to a known top takes dozens. It
compares only ranks and distances. On skewed or rough peaks it errs toward climbing, as a restart
would.
"""

from collections.abc import Sequence

import numpy as np

from evolog.strategies.population import Member
from evolog.strategies.tracker.peak import Peak

CAPACITY = 200
TOLERANCE, DOUBT = 0.02, 1.6
"""The worse sample must be nearer by this share of the distance, and this many radii besides."""


class Survey:
    """The latest samples under the current objective."""

    def __init__(self, dimensions: int) -> None:
        self.count = 0
        self._members: dict[int, Member] = {}
        self._units = np.empty((CAPACITY, dimensions))
        self._keys = np.empty((2, CAPACITY))
        self._unused = np.zeros(CAPACITY, dtype=bool)

    def add(self, sample: Member) -> None:
        """Keep a sample, in place of the oldest if there is no room."""
        row = self.count % CAPACITY
        self._members[row] = sample
        self._units[row], self._unused[row] = sample.units, True
        self._keys[:, row] = sample.score.losses[0], sample.score.violation
        self.count += 1

    def take_unexplained(self, peaks: Sequence[Peak]) -> Member | None:
        """The best sample that lies on none of these peaks, and that nobody has climbed from."""
        order = np.lexsort(self._keys[:, : len(self._members)])
        stray = self._unused[order]
        if peaks:
            tops, samples = np.array([peak.centre for peak in peaks]), self._units[order]
            squares = (tops**2).sum(1)[:, None] + (samples**2).sum(1) - 2 * tops @ samples.T
            distance = np.sqrt(np.maximum(squares, 0))
            nearest_worse = np.minimum.accumulate(distance[:, ::-1], axis=1)[:, ::-1]
            doubt = np.array([[DOUBT * peak.radius] for peak in peaks])
            stray &= (nearest_worse + doubt < (1 - TOLERANCE) * distance).all(axis=0)
        if not stray.any():
            return None
        row = int(order[stray.argmax()])
        self._unused[row] = False
        return self._members[row]
