"""Earlier runs as basis functions of a loss's process (Rasmussen and Williams, 2006, section 2.7).

Each run has a process of its own, whose mean is one function. The new loss is a weighted sum of
those, plus what its own kernel describes. The results decide the weights, so an unrelated run
comes to count for nothing, and a reversed one to count in reverse.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evolog.engine.strategy import Lesson
from evolog.space import Units
from evolog.strategies.bayes.cube import Cube, Embedding
from evolog.strategies.bayes.process import Data, Evaluated, Process, fit, prior
from evolog.strategies.guide.sketch import heights, varied
from evolog.strategies.kernels import Floats, matern

TRUST, DOUBT = 0.6, 0.8
"""The mean and the deviation of the sum of many runs' weights, before any result. Of fewer, less is
expected: the new run's own part counts as one more."""
AGREEMENT = 0.3
"""The least correlation of the runs' expected sum with results that bear them out."""
FITS = 2
"""An earlier run's kernel is fitted just once, and so climbs for longer than a refit does."""


class Source(NamedTuple):
    """The mean of an earlier run's process for one goal, as a sum over that run's points."""

    goal: int
    units: Units
    sharpness: Floats
    """Each axis's length scale to the power of -2, and 0 where the run never varied it."""
    offsets: Floats
    """Each point's squared, scaled distance along the axes that only the earlier run had."""
    level: float
    curved: Floats
    planar: Floats


def sources(cube: Cube, lessons: Sequence[Lesson]) -> list[Source]:
    """One for each goal that each run says anything of."""
    return [
        _source(cube, lesson, goal, targets)
        for lesson in lessons
        for goal, targets in enumerate(heights(lesson.losses, lesson.feasible).T)
        if targets.any()
    ]


def _source(cube: Cube, lesson: Lesson, goal: int, targets: Floats) -> Source:
    embed, is_varied = Embedding(cube, lesson.units), varied(lesson.units)
    others = cube.dimensions + np.arange(lesson.others.shape[1])
    features = np.hstack([embed(lesson.units) * is_varied[embed.axes], lesson.others])
    data = Data(features, np.concatenate([embed.axes, others]), targets, np.ones(len(targets)))
    logs = prior(cube.dimensions + len(others))[0]
    for _ in range(FITS):
        logs = fit(matern, logs, data)
    sharpness = np.exp(-2 * logs)
    offsets = np.square(lesson.others) @ sharpness[others]
    shared = sharpness[: cube.dimensions] * is_varied
    return Source(goal, lesson.units, shared, offsets, *Process(matern, logs, data).expansion())


class Means:
    """The means of some sources at any features, all in one pass over their points."""

    def __init__(self, sources: Sequence[Source], embed: Embedding) -> None:
        self._counts = np.array([len(source.units) for source in sources])
        self._starts = np.cumsum(self._counts) - self._counts
        self._sharpness = np.array([source.sharpness[embed.axes] for source in sources])
        features = embed(np.vstack([source.units for source in sources]))
        self._centres = features * self._sharpness.repeat(self._counts, axis=0)
        offsets = np.concatenate([source.offsets for source in sources])
        self._norms = (self._centres * features).sum(axis=1) + offsets
        self._levels = np.array([source.level for source in sources])
        self._curved = np.concatenate([source.curved for source in sources])
        planar = np.concatenate([source.planar for source in sources])
        self._planes = np.add.reduceat(planar[:, None] * self._centres, self._starts)
        parts = len(sources) + 1
        self._share, self._scale = TRUST / parts, DOUBT / math.sqrt(parts)

    def __call__(self, features: Floats) -> Evaluated:
        squares = (np.square(features) @ self._sharpness.T).repeat(self._counts, axis=1)
        squares += self._norms
        squares -= (2.0 * features) @ self._centres.T
        correlations, slopes = matern(np.abs(squares, out=squares))
        correlations *= self._curved
        values = self._levels + features @ self._planes.T + self._by_source(correlations)

        def pull_back(by_mean: Floats, by_scaled: Floats) -> Floats:
            by_values = self._share * by_mean[:, None] + self._scale * by_scaled
            pulls = by_values.repeat(self._counts, axis=1) * self._curved * slopes
            curved = self._by_source(pulls) @ self._sharpness * features - pulls @ self._centres
            return np.asarray(by_values @ self._planes + 2.0 * curved)

        return Evaluated(self._share * values.sum(axis=1), self._scale * values, pull_back)

    def agrees(self, features: Floats, targets: Floats) -> bool:
        """Whether these results, whose mean is 0, go the way that the earlier runs expect."""
        expected = self(features).mean
        return bool(np.mean(expected * targets) > AGREEMENT * expected.std() * targets.std())

    def _by_source(self, columns: Floats) -> Floats:
        return np.add.reduceat(columns, self._starts, axis=1)
