"""A global line search along every axis at once, whose best steps are then taken together.

That solves a separable problem, however rugged each line is. Each line is searched by Brent-STEP
(Baudiš and Pošík, 2015): the vertex of a parabola where one promises a gain, and else the middle
of the interval that is most likely to hide a better point.
"""

import math
from collections.abc import Iterator

import numpy as np

from evolog.space import Units
from evolog.strategies.de.axes import Mask
from evolog.strategies.de.local.bench import ROUNDING, Bench, Probe, Waiting, lowest, vertex

PATIENCE, RUGGED_PATIENCE = 12, 140
"""How many points with no clear gain end a line, and how many one that has several minima."""
MANY = 0.25
CLEAR = 0.3
"""A clear gain is this share of the height of the line's lower quartile."""
POLISH = 10
"""After so many points with no clear gain, the best minimum is worth refining."""
AIM = 0.1
"""STEP aims below the best point by this share of the line's median height."""
NEAR = 0.15
"""Good minima tend to lie together, so an interval this far from the best seems 4 times as hard."""
LOPSIDED = 8
"""A bracket misleads if one side is so many times as long as the other."""
NARROWEST = 1e-14
MOST_OPEN = 3
"""The most trials in flight on a line. More would be placed blindly."""


def search_lines(bench: Bench, base: Probe) -> Waiting[Probe]:
    """The best joint step from `base`. It gives up if one is worse than `base`."""
    lines = [Line(base, axis) for axis in range(len(base.row))]
    best, promised, joints = base, 0.0, list[Probe]()
    while True:
        # Where many lines are rugged, the ripples of another may just have been missed.
        is_idle, is_rugged = True, sum(line.is_rugged for line in lines) >= MANY * len(lines)
        for line in lines:
            is_idle &= not line.advance(
                bench, RUGGED_PATIENCE if is_rugged or line.is_rugged else PATIENCE
            )
            while bench.queued >= bench.width:  # Points grow stale in line.
                yield
        if (gain := sum(line.gain for line in lines)) > promised:
            joints += bench.order(np.array([[line.best for line in lines]]))
            promised = gain
        if any(joint.loss > base.loss for joint in joints):
            return best
        best = lowest(best, *joints)
        joints = [joint for joint in joints if not joint.has_ended]
        if is_idle:
            if not joints and not any(line.open for line in lines):
                return best
            yield


class Line:
    """What is known about the loss as one coordinate of `base` runs from 0 to 1."""

    def __init__(self, base: Probe, axis: int) -> None:
        self._base, self._axis = base, axis
        self.best, self.gain = float(base.row[axis]), 0.0
        """The best coordinate so far, and by how much it beats the base."""
        self.open: dict[float, Probe] = {}
        self._known = {self.best: base.loss}
        self.is_rugged = False
        self._stale, self._clear = 0, 0.0
        self._rests_at = 0
        """The patience with which it last had nothing to try, unless it has learned more since."""

    def advance(self, bench: Bench, patience: int) -> bool:
        """Take in results, and order the next point if there is one worth trying."""
        for place in [place for place, probe in self.open.items() if probe.has_ended]:
            self._learn(place, self.open.pop(place).loss)
        if self._rests_at == patience or len(self.open) == MOST_OPEN:
            return False
        following = self._next(patience)
        if following is None or following in self._known or following in self.open:
            self._rests_at = patience
            return False
        row = self._base.row.copy()
        row[self._axis] = following
        (self.open[following],) = bench.order(row[None])
        return True

    def _learn(self, place: float, loss: float) -> None:
        gain = self._base.loss - loss
        self._known[place], self._rests_at = loss, 0
        self._stale = 0 if gain > self.gain + self._clear else self._stale + 1
        if gain > self.gain:
            self.best, self.gain = place, gain

    def _next(self, patience: int) -> float | None:
        for end in (0.0, 1.0):
            if end not in self._known and end not in self.open:
                return end
        places, heights = np.array(sorted(self._known.items())).T
        heights -= self._known[self.best]
        heights = np.minimum(heights, 2 * heights.max(where=heights < np.inf, initial=0.0))
        is_free = places[1:] - places[:-1] > NARROWEST
        busy = [at - 1 for at in places.searchsorted([*self.open]) if 0 < at < len(places)]
        is_free[busy] = False
        falls = np.concatenate([[True], heights[1:] < heights[:-1], [False]])
        minima = np.flatnonzero(falls[:-1] & ~falls[1:]).tolist()

        ordered, noise = np.sort(heights), ROUNDING * abs(self._base.loss)
        self._clear = max(CLEAR * ordered[len(ordered) // 4], noise)
        self.is_rugged = len(minima) > 2  # A mere hump has a minimum at each end.
        worth = self._clear if self.is_rugged and self._stale < POLISH else noise
        columns = places.tolist(), heights.tolist(), is_free.tolist()
        offers = [offer for at in minima for offer in _offers(*columns, at) if offer[0] < -worth]
        if offers:
            return min(offers)[1]
        if self._stale >= patience or not is_free.any():
            return None
        return _easiest(places, heights + AIM * ordered[len(ordered) // 2], is_free, self.best)


def _offers(
    places: list[float], heights: list[float], is_free: list[bool], at: int
) -> Iterator[tuple[float, float]]:
    """Where to refine the minimum at this index, after the height that a parabola promises."""
    if not 0 < at < len(places) - 1:
        return
    a, b, c = bracket = places[at - 1 : at + 2]
    sided = None if heights[at] else _one_sided(places, heights, at)
    if sided and is_free[at - (sided[0] < b)]:
        yield -sided[1] * (sided[0] - b) ** 2, sided[0]
        return
    place, curvature = vertex(bracket, heights[at - 1 : at + 2])
    if not 0 < curvature < math.inf:
        return
    if is_open := is_free[at - (place < b)]:
        yield heights[at] - curvature * (place - b) ** 2, place
    # The best minimum's long side is cut too, if the bracket misleads or the vertex is busy.
    short, long = sorted((b - a, c - b))
    is_doubtful = long > LOPSIDED * short or not is_open
    if is_doubtful and not heights[at] and is_free[at - (b - a > c - b)]:
        step = math.copysign(math.sqrt(short * long) / 2, a + c - 2 * b)
        yield -curvature * short * long, b + step


def _one_sided(places: list[float], heights: list[float], at: int) -> tuple[float, float] | None:
    """The parabola through a minimum and the next two on one side, if those are the lowest three.

    That is Brent's choice. A bracket closes slowly if one of its walls is much the steeper.
    """
    for side in (-1, 1):
        near, far = at + side, at + 2 * side
        if 0 <= far < len(places) and heights[near] < heights[far] < heights[at - side]:
            three = slice(min(at, far), max(at, far) + 1)
            place, curvature = vertex(places[three], heights[three])
            if 0 < curvature < math.inf and places[at - 1] < place < places[at + 1]:
                return place, curvature
    return None


def _easiest(places: Units, heights: Units, is_free: Mask, best: float) -> float:
    """The middle of the interval where the least curvature would bring the height down to 0."""
    roots, middles = np.sqrt(heights), (places[:-1] + places[1:]) / 2
    difficulties = (roots[:-1] + roots[1:]) / (places[1:] - places[:-1])
    difficulties *= (NEAR + np.abs(middles - best)) ** 2
    return float(middles[np.where(is_free, difficulties, np.inf).argmin()])
