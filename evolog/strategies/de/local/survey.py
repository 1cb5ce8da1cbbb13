"""A few trials that tell what kind of objective this is."""

import numpy as np
from numpy.random import Generator

from evolog.strategies.de.local.bench import Bench, Probe, Waiting, ended

APART = (0.05, 0.4)
"""How far a second point lies from the start along each axis, towards the middle."""
ADDITIVE = 1e-9
"""In a separable objective, two changes add up to within this share of the smaller."""
CLOSE, STRAIGHT = 1e-7, 0.1
"""Over this distance, a smooth objective is straight to within this share of its rise."""
SPAN, POINTS, SPARE = 0.25, 12, 2
"""A line this long, with so many points, shows ripples. It doesn't wait for the last few."""
MOST_TURNS = 1


class Survey:
    """It orders all its probes at once. Each test waits only for those that it needs."""

    def __init__(self, bench: Bench, rng: Generator, start: Probe) -> None:
        row, self._start = start.row, start
        other = row + np.copysign(rng.uniform(*APART, len(row)), 0.5 - row)
        half = rng.permutation(len(row)) % 2 == 0
        mixed = np.where(half, other, row), np.where(half, row, other)
        self.corners = bench.order(np.array([other, *mixed]))
        """A second point, and the two that mix its coordinates with those of the start."""
        direction = np.copysign(rng.uniform(0.5, 1, len(row)), 0.5 - row)
        distances = np.r_[CLOSE, 2 * CLOSE, SPAN * np.arange(1, POINTS + 1) / POINTS]
        self._line = bench.order(row + np.outer(distances, direction / np.linalg.norm(direction)))
        """Two points right beside the start, and then evenly spaced ones."""

    def has_slope(self) -> Waiting[bool]:
        """Whether the smallest step changes the loss."""
        start, beside = self._start, self._line[0]
        yield from ended([start, beside])
        return start.is_good and beside.is_good and beside.loss != start.loss

    def is_separable(self) -> Waiting[bool]:
        yield from ended([self._start, *self.corners])
        return self.has_shown_separable()

    def has_shown_separable(self) -> bool:
        """The same with no wait. It is false until the results are in."""
        both, one, other = (corner.loss - self._start.loss for corner in self.corners)
        is_additive = abs(both - one - other) < ADDITIVE * min(abs(one), abs(other))
        return is_additive or len(self._start.row) == 1

    def is_smooth(self) -> Waiting[bool]:
        start, line = self._start, self._line
        yield from ended([start, *line[:2]])
        yield from ended(line[2:], SPARE)
        one, two = (probe.loss - start.loss for probe in line[:2])
        rises = np.diff([probe.loss for probe in (start, *line[2:]) if probe.is_good])
        turns = int(np.count_nonzero(np.diff(np.sign(rises[rises != 0]))))
        return abs(two - 2 * one) < STRAIGHT * abs(one) and turns <= MOST_TURNS
