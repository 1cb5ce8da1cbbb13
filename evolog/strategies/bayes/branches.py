"""The branches of a conditional space, and which of them has not had a fair trial.

A branch that starts badly looks bad to a model all over, though its first few points say little
of its best. So a share of the asks is kept for the branches that have had the fewest chances.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolog.space import Units
from evolog.strategies.bayes.cube import Branch, Cube
from evolog.strategies.bayes.evidence import Record

PATIENCE = 1.1
"""A branch is owed this many fruitless trials, times the root of the number of all trials."""
EVERY = 3
"""One ask in this many can go to such a branch."""


def branches(cube: Cube) -> list[Branch]:
    """For each parameter that others depend on, its values, grouped by what they make active."""
    found = []
    for axis in sorted({parent for _, parent, _ in cube.conditions} & cube.cells.keys()):
        opened = [_cells(cube, axis, wanted) for _, p, wanted in cube.conditions if p == axis]
        groups = np.unique(opened, axis=1, return_inverse=True)[1].ravel()
        found += [_way_to(cube, axis) | {axis: groups == group} for group in np.unique(groups)]
    return [branch for branch in found if all(mask.any() for mask in branch.values())]


def neglected(
    cube: Cube, among: list[Branch], records: list[Record], pending: list[Units], rng: Generator
) -> Branch:
    """One of the branches that are owed a trial, or else the whole space.

    It is drawn, so that one which can't be tried, as under `allow`, doesn't hold up the others.
    """
    rows = np.array([record.row for record in records] + pending)
    if len(rows) % EVERY:
        return {}
    owed = []
    for branch in among:
        inside = cube.inside(branch, rows)
        own = [record for record, mine in zip(records, inside, strict=False) if mine]
        if inside.sum() - _improvements(own) < PATIENCE * math.sqrt(len(rows)):
            owed.append(branch)
    return owed[rng.integers(len(owed))] if owed else {}


def _improvements(records: list[Record]) -> int:
    """How many results were better than all before them, in their violation or in some goal."""
    scores = [(r.score.violation, *r.score.losses) for r in records if r.score and r.finished]
    if not scores:
        return 0
    bests = np.minimum.accumulate(scores)
    return int((bests[1:] < bests[:-1]).any(axis=1).sum())


def _way_to(cube: Cube, axis: int) -> Branch:
    """The part of the space in which an axis is active."""
    way: Branch = {}
    for span, parent, wanted in cube.conditions:
        if span.start == axis < span.stop and parent in cube.cells:
            steps = _way_to(cube, parent) | {parent: _cells(cube, parent, wanted)}
            way |= {step: mask & way.get(step, True) for step, mask in steps.items()}
    return way


def _cells(cube: Cube, axis: int, positions: Units) -> NDArray[np.bool]:
    return np.isin(np.arange(len(cube.cells[axis])), cube.rungs(axis, positions))
