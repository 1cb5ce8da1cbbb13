"""Moving points to where a model of the constraints says that they are kept.

Ranking alone can't follow an equality, as next to no child lands in a narrow band. This is the
gradient-based repair of Chootinan and Chen (2006), with slopes that are fitted to results which the
search has anyway, and so cost no trial.
"""

from collections import deque
from functools import cache

import numpy as np
from numpy.typing import NDArray

from evolog.engine.strategy import Problem
from evolog.space import Permutation, Units
from evolog.space.numeric import Numeric
from evolog.strategies.penalties import LARGEST, penalised

MOST_AXES = 150
MOST_COUPLED = 16
"""With more axes than this, the model has their squares but not their products."""
RESULTS_A_TERM = 3
FEWEST_RESULTS = 40
MOST_SIDES = 48
"""The most excesses that are modelled at a time, which bounds the cost of a long array."""
FEWEST_RUNGS = 8
"""A number with fewer values than this is not moved."""
TRUSTED = 0.5
"""An excess is followed only if the model's error is under this share of its spread."""
MARGIN = 1.0
"""How far inside a bound to aim, in the model's errors."""
STEPS = 4
SINGLE_STEPS = 3
"""Then so many on the worst bound alone, as a step on more than it can meet ends between them."""
RIDGE = 1e-10
DAMPING = 1e-6
FALL = 4.0
"""The power of the distance by which a far result's weight falls."""
NEAR = 0.5
"""The share of the results that are not far."""
OVERSHOOT = 0.1
"""For a known excess, the most to aim inside the bound, as a share of that excess."""
NARROW = 0.02
"""A band is narrow if it is under this share of its metric's largest excess."""
TINY = 1e-12


def binding(excesses: Units) -> NDArray[np.intp]:
    """The columns that some row oversteps. Those that a late row oversteps most come first.

    A long array has many elements that only echo a neighbour, so a count of oversteps won't do.
    """
    broken = np.flatnonzero((excesses > 0).any(axis=0))
    table = excesses[:, broken].clip(-LARGEST, LARGEST)
    typical = np.median(np.abs(table), axis=0)
    shares = table / np.where(typical > 0, typical, table.max(axis=0)).clip(1 / LARGEST)
    rows, columns = np.nonzero((table > 0) & (shares == shares.max(1, keepdims=True, initial=0)))
    latest = np.full(len(broken), -1)
    np.maximum.at(latest, columns, rows)
    return broken[np.lexsort((-(table > 0).sum(axis=0), -latest))]


class Sample:
    """The latest results' positions and excesses."""

    def __init__(self, problem: Problem) -> None:
        space = problem.space
        self._movable = np.array(
            [isinstance(x, Numeric) and (x.size or np.inf) >= FEWEST_RUNGS for x in space.axes]
        )
        for name, parameter in space.items():
            self._movable[space.spans[name]] &= not isinstance(parameter, Permutation)
        can_move = self._movable.any() and space.dimensions <= MOST_AXES
        self.is_of_use = bool(problem.constraints and can_move)
        terms = _terms(np.zeros((1, space.dimensions * self.is_of_use))).shape[1]
        depth = max(RESULTS_A_TERM * terms, FEWEST_RESULTS)
        self._results: deque[tuple[Units, Units]] = deque(maxlen=depth)

    def add(self, row: Units, excesses: tuple[float, ...]) -> None:
        """Take in a result in place of the oldest."""
        self._results.append((np.nan_to_num(row, nan=0.5), np.array(excesses)))

    def model(self, centre: Units) -> "Model | None":
        """A model that is most exact around a position, unless there is nothing to fit one to."""
        if not self._results:
            return None
        rows, excesses = map(np.array, zip(*self._results, strict=True))
        sides = binding(excesses)
        sides = sides[(excesses[:, sides] > -LARGEST).all(axis=0)][:MOST_SIDES]
        table = excesses[:, sides]
        sound = ~(penalised(table) | (table > LARGEST).any(axis=1))
        rows, excesses = rows[sound], excesses[sound]
        sides = sides[(table[sound] > 0).any(axis=0)]
        if len(rows) < len(centre) + 3 or not len(sides):
            return None
        return Model(np.nan_to_num(centre, nan=0.5), self._movable, rows, excesses, sides)


class Model:
    """A weighted quadratic regression of some of the excesses, each in a unit of its own."""

    def __init__(
        self,
        centre: Units,
        movable: NDArray[np.bool],
        rows: Units,
        excesses: Units,
        sides: NDArray[np.intp],
    ) -> None:
        self._centre, self._movable = centre, movable
        offsets = rows - centre
        self._spreads = np.sqrt(np.square(offsets).mean(axis=0)) + TINY
        distances = np.linalg.norm(offsets / self._spreads, axis=1)
        weights = 1 / (1 + (distances / (np.quantile(distances, NEAR) + TINY)) ** FALL)[:, None]
        units = np.abs(excesses[:, sides]).max(axis=0)
        terms = _terms(offsets / self._spreads) * weights
        scaled = excesses[:, sides] / units
        self.has_band = _has_band(scaled)
        """Whether two of the bounds leave next to no room between them."""
        targets = scaled * weights
        coefficients, errors = _fit(terms, targets, len(centre))
        level = (targets * weights).sum(axis=0) / np.square(weights).sum()
        trusted = errors < TRUSTED * np.sqrt(np.square(targets - level * weights).mean(axis=0))
        self._sides, self._units = sides[trusted], units[trusted]
        self._coefficients, self._errors = coefficients[:, trusted], errors[trusted]

    def repaired(self, rows: Units, excesses: Units | None = None) -> Units:
        """The rows after Gauss-Newton steps on the bounds that they are thought to overstep.

        For rows that have been evaluated, their `excesses` take the model's error out.
        """
        free = self._movable & ~np.isnan(rows)
        moved = np.nan_to_num(rows, nan=0.5)
        shifts, margins = 0.0, MARGIN * self._errors
        if excesses is not None:
            known = excesses[:, self._sides].clip(-LARGEST, LARGEST) / self._units
            shifts = known - self._predicted(moved)
            margins = np.minimum(margins, OVERSHOOT * known.max(axis=1, keepdims=True, initial=0.0))
        active = np.zeros((len(rows), len(self._sides)), bool)
        for step in range(STEPS + SINGLE_STEPS):
            predicted = self._predicted(moved) + shifts
            if step < STEPS:
                active |= predicted > 0
            else:
                active = (predicted > 0) & (predicted == predicted.max(1, keepdims=True, initial=0))
            if not active.any():
                break
            slopes = self._slopes(moved) * active[:, :, None] * free[:, None, :]
            moved = moved - self._spreads * _shortest(slopes, (predicted + margins) * active)
            free = free & (moved >= 0) & (moved <= 1)
            moved = moved.clip(0.0, 1.0)
        return np.where(np.isnan(rows), rows, moved)

    def _predicted(self, rows: Units) -> Units:
        return np.asarray(_terms((rows - self._centre) / self._spreads) @ self._coefficients)

    def _slopes(self, rows: Units) -> Units:
        """By row, side and axis, for a step of one spread."""
        count, (first, second) = len(self._centre), _pairs(len(self._centre))
        products = np.zeros((count, count, len(self._sides)))
        products[first, second] = self._coefficients[1 + count :]
        offsets = (rows - self._centre) / self._spreads
        curved = np.tensordot(offsets, products + products.swapaxes(0, 1), 1)
        return np.asarray((self._coefficients[1 : 1 + count] + curved).swapaxes(1, 2))


def _has_band(excesses: Units) -> bool:
    """Whether the sum of some two columns is all but 0 throughout."""
    products = excesses.T @ excesses / len(excesses)
    squares = products.diagonal()
    return bool((squares + squares[:, None] + 2 * products < NARROW**2).any())


def _fit(terms: Units, targets: Units, axes: int) -> tuple[Units, Units]:
    """Each column's coefficients and error. With too few results, the later terms are left out."""
    results, size = terms.shape
    used = max(n for n in (1 + axes, 1 + 2 * axes, size) if n == 1 + axes or n + axes < results)
    gram = terms[:, :used].T @ terms[:, :used]
    gram.flat[:: used + 1] += RIDGE * gram[0, 0]
    coefficients = np.zeros((size, targets.shape[1]))
    coefficients[:used] = np.linalg.solve(gram, terms[:, :used].T @ targets)
    misses = np.square(terms @ coefficients - targets).sum(axis=0)
    return coefficients, np.sqrt(misses / (results - used))


def _shortest(slopes: Units, changes: Units) -> Units:
    """For each row, the shortest step that makes these changes, or else comes closest."""
    lengths = np.linalg.norm(slopes, axis=2, keepdims=True)
    lengths[lengths < TINY] = np.inf
    normals = slopes / lengths
    gram = normals @ normals.swapaxes(1, 2) + DAMPING * np.eye(slopes.shape[1])
    return np.asarray((np.linalg.solve(gram, changes[:, :, None] / lengths) * normals).sum(axis=1))


def _terms(offsets: Units) -> Units:
    first, second = _pairs(offsets.shape[1])
    return np.hstack([np.ones((len(offsets), 1)), offsets, offsets[:, first] * offsets[:, second]])


@cache
def _pairs(axes: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The two axes of each product, squares first."""
    first, second = np.triu_indices(axes if axes <= MOST_COUPLED else 0, 1)
    return np.r_[:axes, first], np.r_[:axes, second]
