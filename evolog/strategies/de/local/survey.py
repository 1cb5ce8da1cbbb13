"""A few trials tell what kind of objective this is, and the method that suits it then runs.

| The objective | Method |
|---|---|
| Separable | `lines`, and then `principal.polish` along the axes and `descent` |
| Smooth, or under constraints | `principal` in the first search, and then `descent` |
| Rugged or noisy, or with kinks that stop the descent | `cma` |
| Flat at close range | None: steps are left to the population |
"""

from operator import lt

import numpy as np
from numpy.random import Generator

from evolog.strategies.de.local.bench import Bench, Probe, Waiting, ended
from evolog.strategies.de.local.cma import evolve
from evolog.strategies.de.local.descent import descend
from evolog.strategies.de.local.lines import search_lines
from evolog.strategies.de.local.principal import polish, principal_axes

APART = (0.05, 0.4)
"""How far a second point lies from the start along each axis, towards the middle."""
ADDITIVE = 1e-9
"""In a separable objective, two changes add up to within this share of the smaller."""
CLOSE, STRAIGHT = 1e-7, 0.1
"""Over this distance, a smooth objective is straight to within this share of its rise."""
SPAN, POINTS, SPARE = 0.25, 12, 2
"""A line this long, with so many points, shows ripples. It doesn't wait for the last few."""
MOST_TURNS = 1

FRONT_POINTS = 60
"""About how many points seed a front."""

MOST_PRINCIPAL = 50
"""With more axes, the Hessian costs more trials than most budgets have."""
FIRST_RADIUS, LAST_RADIUS = 0.3, 1e-7
"""Where polishing begins in the unit cube: from afar, and after the line searches."""

MOST_EVOLVED = 100
"""With more axes, a covariance matrix takes too long to learn."""
FIRST_SIGMA, LATER_SIGMA = 0.15, 0.2
KINK_SIGMA = 0.02
"""Its first step size where it takes over from a descent."""
FIRST_SIZE, FULL_SIZE, MOST_SIZE = 12, 44, 400
"""Generations grow to the full size in the first search, and double with each later one."""


def explore(bench: Bench, rng: Generator, start: Probe, number: int) -> Waiting[bool]:
    """A local search for one goal and no constraints. True if it covered the whole space."""
    corners = _order_corners(bench, rng, start)
    line = _order_line(bench, rng, start)
    yield from ended([start, line[0]])
    if not (start.is_good and line[0].is_good) or line[0].loss == start.loss:
        return False
    yield from ended(corners)
    if _is_separable(start, corners):
        bench.withdraw(line)
        best = yield from search_lines(bench, start)
        best = yield from polish(bench, best, np.eye(len(start.row)), LAST_RADIUS)
        yield from descend(bench, best)  # The test misses a pair of axes within one half.
        return True
    yield from ended(line[:2])
    yield from ended(line[2:], SPARE)
    if _is_smooth(start, line):
        if number == 1 and corners[0].is_good and len(start.row) <= MOST_PRINCIPAL:
            # Any point will do for a constant Hessian, and one far from the valley does best.
            vectors = yield from principal_axes(bench, corners[0])
            if vectors is not None:
                start = yield from polish(bench, start, vectors, FIRST_RADIUS)
        if (stuck := (yield from descend(bench, start))) and len(start.row) <= MOST_EVOLVED:
            yield from evolve(bench, rng, stuck.row, KINK_SIGMA, (FIRST_SIZE, FIRST_SIZE))
    elif len(start.row) <= MOST_EVOLVED:
        size = min(FULL_SIZE * 2 ** (number - 1), MOST_SIZE)
        sigma, first = (FIRST_SIGMA, FIRST_SIZE) if number == 1 else (LATER_SIGMA, size)
        yield from evolve(bench, rng, start.row, sigma, (first, size))
    return False


def explore_constrained(bench: Bench, start: Probe) -> Waiting[None]:
    """The local search for one goal under constraints."""
    yield from ended([start])
    if start.is_good:
        yield from descend(bench, start)


def explore_goals(bench: Bench, start: Probe) -> Waiting[None]:
    """The local search for a sum of several goals. It finds a start for the front."""
    yield from ended([start])
    if start.is_good:
        best = yield from search_lines(bench, start)
        yield from _spread(bench, best)


def _spread(bench: Bench, best: Probe) -> Waiting[None]:
    """Sample the axes that trade one goal for another, since the front runs along those."""
    is_moved = np.eye(len(best.row), dtype=bool)
    ends = bench.order(np.vstack([np.where(is_moved, end, best.row) for end in (0.0, 1.0)]))
    yield from ended(ends)
    gains = [
        probe.is_good and any(map(lt, probe.outcomes[1:], best.outcomes[1:])) for probe in ends
    ]
    trades = is_moved[np.reshape(gains, (2, -1)).any(axis=0)]
    if len(trades):
        places = np.linspace(0, 1, FRONT_POINTS // len(trades) + 3)[1:-1]
        yield from ended(bench.order(np.vstack([np.where(trades, x, best.row) for x in places])))


def _order_corners(bench: Bench, rng: Generator, start: Probe) -> list[Probe]:
    """A second point, and the two that mix its coordinates with those of the start."""
    row = start.row
    other = row + np.copysign(rng.uniform(*APART, len(row)), 0.5 - row)
    half = rng.permutation(len(row)) % 2 == 0
    return bench.order(np.array([other, np.where(half, other, row), np.where(half, row, other)]))


def _is_separable(start: Probe, corners: list[Probe]) -> bool:
    both, one, other = (corner.loss - start.loss for corner in corners)
    return len(start.row) == 1 or abs(both - one - other) < ADDITIVE * min(abs(one), abs(other))


def _order_line(bench: Bench, rng: Generator, start: Probe) -> list[Probe]:
    """Two points right beside the start, and then evenly spaced ones."""
    direction = np.copysign(rng.uniform(0.5, 1, len(start.row)), 0.5 - start.row)
    distances = np.r_[CLOSE, 2 * CLOSE, SPAN * np.arange(1, POINTS + 1) / POINTS]
    return bench.order(start.row + np.outer(distances, direction / np.linalg.norm(direction)))


def _is_smooth(start: Probe, line: list[Probe]) -> bool:
    one, two = (probe.loss - start.loss for probe in line[:2])
    rises = np.diff([probe.loss for probe in (start, *line[2:]) if probe.is_good])
    turns = int(np.count_nonzero(np.diff(np.sign(rises[rises != 0]))))
    return abs(two - 2 * one) < STRAIGHT * abs(one) and turns <= MOST_TURNS
