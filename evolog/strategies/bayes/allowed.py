"""Finding where the acquisition is highest among the points that `allow` lets pass."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from evolog.space import Row, Units
from evolog.strategies.bayes.blas import on_one_thread
from evolog.strategies.bayes.cube import Cube
from evolog.strategies.bayes.evidence import best_first
from evolog.strategies.bayes.question import Question

Near: TypeAlias = Callable[[Units], Row | None]

ROUNDS, CANDIDATES, PARENTS = 3, 16, 3
STRIDES = (-1.5, 0.3)
"""A step's length is that of the gap between two results, times ten to a power in this range."""


def best_allowed(
    question: Question, cube: Cube, refused: Units, near: Near, rng: Generator
) -> Row | None:
    """Rounds of steps: from the best results at first, and then from the best candidates.

    The gaps between results give the steps the size and the slant of the region.
    """
    known = np.array([record.row for record in question.records])
    parents, wishes = known[best_first(question.records)[:PARENTS]], [refused]
    found: list[Row] = []
    for _ in range(ROUNDS):
        wishes += [*_steps(parents, known, rng)]
        found = [*dict.fromkeys([*found[:PARENTS], *filter(None, map(near, wishes))])]
        if not found:
            return None
        rows = cube.space.units(found, np.nan)
        order = np.argsort(-on_one_thread(question.values, rows), kind="stable")
        found, parents, wishes = [found[i] for i in order], rows[order[:PARENTS]], []
    return found[0]


def _steps(parents: Units, known: Units, rng: Generator) -> Units:
    """Half go along a gap. The others go anywhere, or they would never leave the results' span."""
    one, other = known[rng.integers(len(known), size=(2, CANDIDATES))]
    gaps = np.nan_to_num(one - other)
    sizes = np.sqrt(np.square(gaps).mean(axis=1, keepdims=True))
    gaps[::2] = (sizes * rng.standard_normal(gaps.shape))[::2]
    lengths = 10 ** rng.uniform(*STRIDES, (CANDIDATES, 1))
    return np.asarray(parents[rng.integers(len(parents), size=CANDIDATES)] + lengths * gaps)
