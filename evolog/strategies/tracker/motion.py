"""What the changes so far say of the next: how far the peaks will move, and how soon."""

import math
import statistics
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evolog.space import Units
from evolog.strategies.tracker.peak import Peak

FIRST_SHIFT, LEAST_SHIFT = 0.01, 1e-4
"""How far a peak is taken to move in the unit cube before that has been seen, and at the least."""
SHIFTS_KEPT = 30
LOCATED = 0.3
"""A top counts as located once the peak's radius is within this share of a shift."""
STRAYED = 3
"""A climber that is this many times further from its top than that can have moved has left it."""
GHOSTS_KEPT = 20


class _Sighting(NamedTuple):
    top: Units
    epoch: int


class Motion:
    """The shift and the period, and where each peak's top was last located."""

    def __init__(self) -> None:
        self.shift = FIRST_SHIFT
        self.trials = 0
        """How many have begun since the last change."""
        self._period = self._epoch = 0
        self._shifts: deque[float] = deque(maxlen=SHIFTS_KEPT)
        self._sightings: dict[int, _Sighting] = {}
        self.ghosts: deque[Units] = deque(maxlen=GHOSTS_KEPT)
        """Where peaks were last seen before another hid them. They may well come back."""

    @property
    def trials_left(self) -> float:
        """Until the next change, if it comes as the last did. The later it is, the more to come."""
        return max(self._period - self.trials, self.trials / 2, 1)

    def forget(self, name: int, centre: Units) -> None:
        """Note that a peak's climber has been given up at this place."""
        seen = self._sightings.pop(name, None)
        if seen and self._pace(seen, centre) > STRAYED * self.shift:
            self.ghosts.append(seen.top)

    def end_epoch(self, peaks: Mapping[int, Peak]) -> None:
        """Learn from where the peaks have been followed to."""
        for name, peak in peaks.items():
            if not peak.is_stale and peak.radius <= LOCATED * self.shift:
                if seen := self._sightings.get(name):
                    self._shifts.append(self._pace(seen, peak.centre))
                self._sightings[name] = _Sighting(peak.centre, self._epoch)
        if self._shifts:
            self.shift = max(statistics.median_low(self._shifts), LEAST_SHIFT)
        self._period, self.trials = self.trials, 0
        self._epoch += 1

    def _pace(self, seen: _Sighting, centre: Units) -> float:
        """The shift with which a random walk would have come from there to here."""
        return float(np.linalg.norm(centre - seen.top)) / math.sqrt(self._epoch - seen.epoch)
