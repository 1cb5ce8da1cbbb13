"""A quasi-Newton descent on finite differences: BFGS, which under constraints becomes SQP.

It follows chapter 18 of Nocedal and Wright, Numerical Optimization (2006), but tries many lengths
of a step at once.
"""

import math
from contextlib import suppress

import numpy as np

from evolog.space import Units
from evolog.strategies.de.local.bench import ROUNDING, Bench, Probe, Waiting, vertex
from evolog.strategies.de.local.differences import changes
from evolog.strategies.de.local.quadratic import constrained_step

PLAIN_PROBE, SHORTEST_PROBE, LONGEST_PROBE = 1e-8, 1e-12, 1e-6
"""Lengths of finite differences in the unit cube."""
ABOVE_NOISE = 10.0
"""A difference is so many times as long as one whose curvature is lost in rounding."""
HEDGES = (-1.0, 0.5, -0.5)

FIRST_STEP = 0.1
"""The length of the first step in the unit cube, before any curvature is known."""
SHORTEST_FIRST = 1e-5
"""Over a shorter first step, the gradient changes by no more than its error."""
DAMPING, CONSTRAINED_DAMPING = 0.02, 0.2
"""The least share of the curvature along a step that an update leaves."""
SELF_SCALING = 0.5
"""The power of Oren's factor, by which all curvatures shrink when one proves too high."""
JITTER = 1e-14
"""The share by which the diagonal grows, so that rounding leaves the Hessian positive."""

MARGIN = 1e-10
"""How far inside each constraint a step aims, in the unit cube, so that it ends up feasible."""
SHARES = (1.0, 0.3, 0.05, 0.0)
"""Failing that, how much of the violation it removes: the first of these that some step can."""
PENALTY = 1.5
"""An excess costs at least so many times its multiplier. That makes its unit irrelevant."""

LENGTHS = (1, 2, 0.5, 4, 1.4, 0.7, 8, 0.25, 0.1, 16, 0.03, 0.008)
"""The multiples of a step that a line search tries, likeliest first."""
ENOUGH = 4
"""It goes on once it has so many results, if one is a gain."""
RETREATS = (1.0, 1e-3, 1e-6)
"""With no gain, it tries again at the next of these shares of the lengths."""
MOST_STRETCH = 1e3
"""How far the likeliest length may drift from 1."""
CLOSE = 1e-3
"""A length within this share of a result's is not worth another trial."""

WINDOW, HOPELESS = 4, 0.1
"""It ends when so many steps close less than this share of the gap to the record."""
MOST_KINKS = 3
"""It gives up when parabolas along its lines have misled it more often than this."""


def descend(bench: Bench, start: Probe) -> Waiting[Probe | None]:
    """Go downhill from a good probe, until that gains nothing or too little to set a record.

    If it gives up because the objective has kinks, it returns the best point.
    """
    descent, levels = Descent(bench, start), list[float]()
    with suppress(np.linalg.LinAlgError):
        while (yield from descent.iterate()):
            levels = [*levels[-WINDOW:], descent.level]
            gain, gap = abs(levels[0] - levels[-1]), levels[-1] - bench.record
            if len(levels) > WINDOW and gain < HOPELESS * gap:
                return None
            if descent.kinks > MOST_KINKS:
                return descent.best
    return None


class Descent:
    """Each `iterate` takes the gradients at the centre, and then a line search moves that."""

    def __init__(self, bench: Bench, start: Probe) -> None:
        count, outcomes = len(start.row), len(start.outcomes)
        self.best, self.level = start, start.loss
        """The best point on the last line, and its merit."""
        self.kinks = 0
        """How often a parabola along a line has misled it."""
        self._before = math.inf
        """The merit before the last step."""
        self._bench, self._centre = bench, start
        self._hessian = self._whitening = np.eye(count)
        self._slopes = np.zeros((count, outcomes))
        """A column for the loss's gradient, and one for each constraint's."""
        self._multipliers = self._penalties = np.zeros(outcomes - 1)
        self._step, self._steps = np.zeros(count), 0
        self._stretch, self._noise = 1.0, 0.0

    def iterate(self) -> Waiting[bool]:
        """Take one step, and say whether another may gain anything."""
        probes = self._probes()
        rises = yield from changes(self._bench, self._centre, probes, HEDGES)
        if self._centre is not self.best and self._centre.loss > self._before:
            self._step += self.best.row - self._centre.row
            self._centre, self.kinks = self.best, self.kinks + 1
            return True
        if rises is None:
            return False
        self._learn(np.asarray(np.linalg.solve(probes, rises), float))
        direction = self._direction()
        return direction is not None and (yield from self._search(direction))

    def _probes(self) -> Units:
        """Steps for the differences. Conjugate ones keep a narrow valley's walls out of them."""
        row = self._centre.row
        probes = np.diag(np.copysign(PLAIN_PROBE, 0.5 - row))
        free = np.abs(row - 0.5) < 0.5 - LONGEST_PROBE
        if self._steps and free.any() and not self._penalties.size:
            part = np.ix_(free, free)
            basis = self._whitening if free.all() else _whitening(self._hessian[part])
            norms = np.linalg.norm(basis, axis=1, keepdims=True)
            lengths = ABOVE_NOISE * math.sqrt(self._noise) * norms
            probes[part] = basis * (lengths.clip(SHORTEST_PROBE, LONGEST_PROBE) / norms)
        return probes

    def _learn(self, slopes: Units) -> None:
        if not self._steps:
            self._hessian = self._hessian * (math.hypot(*slopes[:, 0]) or 1.0) / FIRST_STEP
        elif self._steps > 1 or np.linalg.norm(self._step) > SHORTEST_FIRST:
            self._update((slopes - self._slopes) @ np.r_[1.0, self._multipliers])
        self._slopes, self._whitening = slopes, _whitening(self._hessian)

    def _update(self, change: Units) -> None:
        """Powell's damped BFGS update, given the change of the Lagrangian's gradient."""
        step, is_held = self._step, self._multipliers.any()
        expected = self._hessian @ step
        ratio = float((step @ change) / (step @ expected))
        if ratio < (least := CONSTRAINED_DAMPING if is_held else DAMPING):
            change, ratio = expected + (change - expected) * ((1 - least) / (1 - ratio)), least
        hessian = self._hessian - np.outer(expected, expected / (step @ expected))
        if least < ratio < 1 and not is_held:
            hessian *= ratio**SELF_SCALING
        hessian += np.outer(change, change / (step @ change))
        hessian.flat[:: len(hessian) + 1] *= 1 + JITTER
        self._hessian = hessian

    def _direction(self) -> Units | None:
        """The solution of the quadratic subproblem, with the bounds as further constraints."""
        row, excesses = self._centre.row, np.array(self._centre.outcomes[1:])
        gradient, normals = self._slopes[:, 0], self._slopes[:, 1:].T
        faces = np.vstack([normals, np.eye(len(row)), -np.eye(len(row))])
        inside = excesses + MARGIN * np.linalg.norm(normals, axis=1)
        for aims in (inside, *(np.minimum(excesses, share * excesses) for share in SHARES)):
            room = np.concatenate([-aims, 1 - row, row])
            if solution := constrained_step(self._whitening, gradient, faces, room):
                direction, self._multipliers = solution[0], solution[1][: len(aims)]
                # Powell's rule lets a penalty fall again, but slowly.
                wanted = PENALTY * self._multipliers
                self._penalties = np.maximum(wanted, (wanted + self._penalties) / 2)
                return direction if np.isfinite(direction).all() else None
        return None

    def _merit(self, probe: Probe) -> float:
        """The l1 merit function."""
        if not (probe.is_good and self._penalties.size):
            return probe.loss
        return float(probe.loss + self._penalties @ np.maximum(probe.outcomes[1:], 0.0))

    def _search(self, direction: Units) -> Waiting[bool]:
        level = self._merit(self._centre)
        slope = float(self._slopes[:, 0] @ direction) + self._centre.loss - level
        if not slope < -ROUNDING * abs(level):
            return False
        for retreat in RETREATS:
            line = yield from self._line(direction, retreat, level)
            heights = {length: self._merit(probe) - level for length, probe in line.items()}
            if heights[length := min(heights, key=heights.__getitem__)] < 0:
                break
        else:
            return False
        self.best, self.level, self._before = line[length], level + heights[length], level
        self._noise = ROUNDING * max(abs(self.level), -heights[length])
        refined = length if self._multipliers.any() else _refined(heights, length, slope)
        self._move(direction, length, refined)
        return True

    def _move(self, direction: Units, length: float, refined: float) -> None:
        """The refined point's trial runs beside the next differences, so it costs no wait."""
        row, centre = self._centre.row, self.best
        is_straight = np.abs(row + max(refined, length) * direction - 0.5).max() <= 0.5
        if is_straight and abs(refined / length - 1) > CLOSE:
            (centre,), length = self._bench.order(row + refined * direction[None]), refined
        if self._steps:
            stretch = math.sqrt(length * self._stretch)
            self._stretch = min(max(stretch, 1 / MOST_STRETCH), MOST_STRETCH)
        else:  # The first line tells the scale of the curvature.
            self._hessian, self._whitening = self._hessian / length, self._whitening * length**0.5
        self._centre, self._step, self._steps = centre, centre.row - row, self._steps + 1

    def _line(self, direction: Units, share: float, level: float) -> Waiting[dict[float, Probe]]:
        """The first results along a direction. Only the whole step meets the constraints."""
        is_held = self._multipliers.any()
        lengths = [share * length * (1.0 if is_held else self._stretch) for length in LENGTHS]
        probes = self._bench.order(self._centre.row + np.outer(lengths, direction))
        while True:
            yield
            line = {t: probe for t, probe in zip(lengths, probes, strict=True) if probe.has_ended}
            is_enough = len(line) >= ENOUGH and (probes[0].has_ended or not is_held)
            has_gain = is_enough and min(map(self._merit, line.values())) < level
            if has_gain or len(line) == len(probes):
                self._bench.withdraw(probes)
                return line


def _refined(heights: dict[float, float], best: float, slope: float) -> float:
    """The minimum of a parabola around the best length. At either end, it takes the first slope."""
    shorter = max((length for length in heights if length < best), default=None)
    longer = min((length for length in heights if length > best), default=None)
    if shorter and longer:
        bracket = shorter, best, longer
        place, curvature = vertex(bracket, [heights[length] for length in bracket])
        return place if 0 < curvature < math.inf else best
    if longer and heights[longer] == math.inf:
        return best
    curvature = (heights[best] - slope * best) / best**2
    place = -slope / (2 * curvature) if curvature > 0 else math.inf
    return min(place, (best + longer) / 2 if longer else 2 * best)


def _whitening(hessian: Units) -> Units:
    """Rows that are conjugate directions of unit curvature."""
    return np.linalg.inv(np.linalg.cholesky(hessian))
