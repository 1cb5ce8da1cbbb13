"""Which methods a local search runs, and in what order.

| The objective | Method |
|---|---|
| Separable | `lines`, and then `principal.polish` along the axes and `descent` |
| Any other, in the first search with few axes | `cma` with a model |
| Smooth, or under constraints | `principal` in the first search, and then `descent` |
| Rugged or noisy, or with kinks that stop the descent | `cma` |
| Flat at close range | None: steps are left to the population |
"""

from operator import lt

import numpy as np
from numpy.random import Generator

from evolog.space import Units
from evolog.strategies.de.local.bench import Bench, Probe, Waiting, ended
from evolog.strategies.de.local.cma import ModelledEvolution, evolve
from evolog.strategies.de.local.descent import descend
from evolog.strategies.de.local.lines import search_lines
from evolog.strategies.de.local.normal import Normal
from evolog.strategies.de.local.principal import polish, principal_axes
from evolog.strategies.de.local.survey import Survey

FRONT_POINTS = 60
"""About how many points seed a front."""

MOST_MODELLED = 14
"""With more axes, a full model takes long to fit, and a gradient keeps enough trials in flight."""
FINE = 1e-3
"""A model that fails at this width in the unit cube has met ripples at every scale."""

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
    survey = Survey(bench, rng, start)
    if not (yield from survey.has_slope()):
        return False
    if (yield from survey.is_separable()):
        return (yield from _solve_separable(bench, start))
    if (yield from survey.is_smooth()):
        if number == 1:
            start = yield from _follow_principal_axes(bench, start, survey.corners[0])
        if (stuck := (yield from descend(bench, start))) and len(start.row) <= MOST_EVOLVED:
            normal = Normal.round(stuck.row, KINK_SIGMA)
            yield from evolve(bench, rng, normal, (FIRST_SIZE, FIRST_SIZE))
    elif len(start.row) <= MOST_EVOLVED:
        size = min(FULL_SIZE * 2 ** (number - 1), MOST_SIZE)
        sigma, first = (FIRST_SIGMA, FIRST_SIZE) if number == 1 else (LATER_SIGMA, size)
        yield from evolve(bench, rng, Normal.round(start.row, sigma), (first, size))
    return False


def explore_modelled(bench: Bench, rng: Generator, start: Probe, members: Units) -> Waiting[bool]:
    """The same for few axes. It goes on from the members' spread, with no wait for the survey."""
    survey, normal = Survey(bench, rng, start), Normal.like(members, start.row, FIRST_SIGMA)
    evolution = ModelledEvolution(bench, rng, normal, (FIRST_SIZE, FULL_SIZE))
    while (yield from evolution.iterate()) and not survey.has_shown_separable():
        if normal.width < FINE and not evolution.is_led and not (yield from survey.is_smooth()):
            # Small generations have sunk into some ripple near the optimum. Large ones see past it.
            normal = Normal.round(normal.mean, FIRST_SIGMA)
            yield from evolve(bench, rng, normal, (FULL_SIZE, FULL_SIZE))
            break
    if (yield from survey.is_separable()) and (yield from survey.has_slope()):
        return (yield from _solve_separable(bench, start))
    return False


def _solve_separable(bench: Bench, start: Probe) -> Waiting[bool]:
    bench.withdraw(bench.open.values())
    best = yield from search_lines(bench, start)
    best = yield from polish(bench, best, np.eye(len(start.row)), LAST_RADIUS)
    yield from descend(bench, best)  # The survey misses a pair of axes within one half.
    return True


def _follow_principal_axes(bench: Bench, start: Probe, far: Probe) -> Waiting[Probe]:
    """Any point will do for a constant Hessian, and one far from the valley does best."""
    if far.is_good and len(start.row) <= MOST_PRINCIPAL:
        vectors = yield from principal_axes(bench, far)
        if vectors is not None:
            return (yield from polish(bench, start, vectors, FIRST_RADIUS))
    return start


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
