"""What a search asks of its models, as data that can go to another process.

The models need scipy, which is slow to import, so it is imported only where they are made.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.random import Generator

from evolog.engine.strategy import Lesson
from evolog.space import Units
from evolog.strategies.bayes.cube import Branch, Cube
from evolog.strategies.bayes.evidence import Record
from evolog.strategies.kernels import Floats

if TYPE_CHECKING:
    from evolog.strategies.bayes.acquisition import Promise
    from evolog.strategies.bayes.model import Model
    from evolog.strategies.bayes.sources import Source

BAND = 1.959964
"""Half the width of a normal distribution's central 95%, in deviations."""


class Belief(NamedTuple):
    """The model of the first loss at some points. `evolog.posterior` describes the fields."""

    mean: Floats
    deviation: Floats
    low: Floats
    high: Floats
    acquisition: Floats


class Question(NamedTuple):
    """A search's evidence and settings at one moment. `Model` describes most fields."""

    cube: Cube
    records: list[Record]
    pending: list[Units]
    kernel: str
    kernels: dict[str, list[float]]
    refit: bool
    acquisition: str
    rate: float
    """The acquisition's xi or kappa."""
    branch: Branch
    """The part of the space to search."""
    sources: "Sequence[Source]" = ()
    """What earlier runs found."""
    is_wary: bool = False

    def ranked(self, rng: Generator) -> tuple[Units, dict[str, list[float]], Generator]:
        """Rows with the most promising first, the kernels that were fitted, and `rng` as left."""
        from evolog.strategies.bayes.ascent import Ascent

        model = self._model()
        acquisition, leaders = model.acquisition(self._promise(), self.branch)
        rows = Ascent(acquisition, self.cube.within(self.branch), model.embed, rng).ranked(leaders)
        return rows, model.fitted, rng

    def values(self, rows: Units) -> Floats:
        """The acquisition at these rows."""
        model = self._model()
        return model.acquisition(self._promise(), self.branch)[0](model.embed(rows))

    def belief(self, rows: Units) -> Belief:
        """The model of the first loss at these rows."""
        model = self._model()
        features = model.embed(rows)
        process, warp = model.of_goal(0)
        centre, spread, _ = process.predict(features)
        promise = model.acquisition(self._promise(), self.branch)[0](features)
        low, mean, high = (warp.undo(centre + z * spread) for z in (-BAND, 0.0, BAND))
        return Belief(mean, (high - low) / (2 * BAND), low, high, np.exp(promise))

    def _model(self) -> "Model":
        from evolog.strategies.bayes.model import Model

        cube, records, pending, kernel, kernels, refit, *_ = self
        return Model(
            *(cube, records, pending, self.sources),
            kernel=kernel,
            kernels=kernels,
            refit=refit,
            is_wary=self.is_wary,
        )

    def _promise(self) -> "Promise":
        from evolog.strategies.bayes.acquisition import log_confidence_bound, log_improvement

        if self.acquisition == "ei":
            return partial(log_improvement, xi=self.rate)
        return partial(log_confidence_bound, kappa=self.rate)


def modelled(cube: Cube, lessons: Sequence[Lesson]) -> "list[Source]":
    """The models of earlier runs, which serve for all of a search's questions."""
    from evolog.strategies.bayes.sources import sources

    return sources(cube, lessons)
