"""Finding the points where the acquisition is highest, in a space of any kinds of parameter."""

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize

from evolog.space import Units
from evolog.strategies.bayes.acquisition import Acquisition
from evolog.strategies.bayes.cube import Cube, Embedding
from evolog.strategies.kernels import Floats

ANYWHERE = 512
"""Candidates drawn from the whole space."""
NEARBY = 256
"""Candidates drawn around the best results."""
NEIGHBOURS = 96
"""Candidates drawn around the summits, for the steps that a gradient can't take."""
CLIMBS = (6, 3)
"""How many of the best candidates from anywhere, and from nearby, climb the gradient."""
CLIMB_STEPS = 30
STRIDES = (0.01, 0.5)
"""The range of the deviation of a step, which is drawn on a log scale."""
AXES_CHANGED = 3.0
"""How many axes a step changes on average, in a large space."""
STEP_UNIT = 0.1
"""The size of a climb's first step, in length scales."""
LONGEST = 2.0
"""Longer length scales than this don't make a step any longer."""


class Ascent:
    """One search for the acquisition's maximum: sample, climb, then try discrete neighbours."""

    def __init__(self, acquisition: Acquisition, cube: Cube, embed: Embedding, rng: Generator):
        self._acquisition, self._cube, self._embed, self._rng = acquisition, cube, embed, rng
        self._rows: list[Units] = []
        self._values: list[Floats] = []

    def ranked(self, leaders: Units) -> Units:
        """Snapped rows, the most promising first. `leaders` are those of the best results."""
        groups = zip((self._anywhere(), self._around(leaders, NEARBY)), CLIMBS, strict=True)
        summits = np.vstack([self._try(rows)[:count] for rows, count in groups])
        if len(self._embed.numbers):
            summits = self._try(self._climb(summits))
        if self._cube.cells:
            self._try(self._neighbours(summits[:2]))
        return _by_value(np.vstack(self._rows), np.concatenate(self._values))

    def _try(self, rows: Units) -> Units:
        """Snap, score and keep these candidates, and return them best first."""
        rows = self._cube.snap(rows)
        values = self._acquisition(self._embed(rows))
        self._rows.append(rows)
        self._values.append(values)
        return _by_value(rows, values)

    def _anywhere(self) -> Units:
        """Random rows. Every other one has about half of its numbers at or beyond a bound.

        An acquisition often peaks on the cube's faces, where uniform draws never land.
        """
        rows = self._rng.random((ANYWHERE, self._cube.dimensions))
        rows[::2] = np.where(self._cube.unordered, rows[::2], 2.0 * rows[::2] - 0.5)
        return rows

    def _around(self, centres: Units, count: int) -> Units:
        """Rows that differ from a centre on a few axes: numbers by a step, choices by a redraw."""
        rng, shape = self._rng, (count, self._cube.dimensions)
        rows = self._filled(centres[rng.integers(len(centres), size=count)])
        shortest, longest = np.log(STRIDES)
        strides = np.exp(rng.uniform(shortest, longest, size=(count, 1)))
        stepped = rows + strides * rng.standard_normal(shape)
        moved = np.where(self._cube.unordered, rng.random(shape), stepped)
        changed = rng.random(shape) < AXES_CHANGED / (shape[1] + 1)
        return np.where(changed, moved, rows)

    def _neighbours(self, centres: Units) -> Units:
        """Rows that differ from a centre on one discrete axis: by a rung, or by a redraw."""
        rng, cube = self._rng, self._cube
        rows = self._filled(centres[rng.integers(len(centres), size=NEIGHBOURS)])
        axes = rng.choice(list(cube.cells), NEIGHBOURS)
        for axis in np.unique(axes).tolist():
            cells, chosen = cube.cells[axis], np.flatnonzero(axes == axis)
            if cube.unordered[axis]:
                rungs = rng.integers(len(cells), size=len(chosen))
            else:
                rungs = cells.searchsorted(rows[chosen, axis]) + 2 * (chosen % 2) - 1
            rows[chosen, axis] = cells.take(rungs, mode="clip")
        return rows

    def _climb(self, starts: Units) -> Units:
        """Move the active numbers uphill, whole ones as if they were not, all rows at once."""
        numbers, features = self._embed.numbers, self._embed(starts)
        free = np.zeros(features.shape, bool)
        free[:, : len(numbers)] = ~np.isnan(starts[:, numbers])
        if not free.any():
            return self._filled(starts)
        # In units of the length scales, the acquisition curves about alike along every axis.
        lengths = self._acquisition.lengths()
        units = np.broadcast_to(STEP_UNIT * np.minimum(lengths, LONGEST), free.shape)[free]

        def cost(position: Floats) -> tuple[float, Floats]:
            features[free] = position * units
            values, gradient = self._acquisition.with_gradient(features)
            return -values.sum(), -gradient[free] * units

        found = minimize(
            cost,
            features[free] / units,
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([-0.5 / units, 0.5 / units]),
            options={"maxfun": CLIMB_STEPS, "ftol": 1e-4, "gtol": 1e-3},
        )
        features[free] = found.x * units
        rows = starts.copy()
        rows[:, numbers] = features[:, : len(numbers)] + 0.5
        return self._filled(rows)

    def _filled(self, rows: Units) -> Units:
        """The rows with random values on their inactive axes, in case a step activates those."""
        return np.where(np.isnan(rows), self._rng.random(rows.shape), rows)


def _by_value(rows: Units, values: Floats) -> Units:
    return rows[np.argsort(-values, kind="stable")]
