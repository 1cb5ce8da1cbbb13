"""The covariance matrix adaptation evolution strategy, with no wait for a generation's end.

With a model it is lq-CMA-ES (Hansen, 2019). The model picks the points to try, and for as long as
it is trusted, it ranks whole generations that cost no trials.
"""

import math
from collections import deque

import numpy as np
from numpy.random import Generator

from evolog.space import Units
from evolog.strategies.de.local import surrogate
from evolog.strategies.de.local.bench import Bench, Probe, Waiting, mirrored
from evolog.strategies.de.local.normal import Normal

RESOLUTION = 1e-12
"""It ends when its losses, or its points in the unit cube, differ by less than this share."""
HOPELESS = 0.03
"""Or when its losses differ by less than this share of their gap to the record."""
PATIENCE = 50
"""Or after so many generations whose median loss is no new low."""
GROUPS = 8
"""A generation is drawn in so many parts, so that few points wait in line as it is updated."""

FITS, MOST_FITS = 3, 5
"""How often a model is fitted for the smallest generation, and at most for the trials in flight."""
CANDIDATES = 4
"""A model picks each point from so many."""
BESIDE = 0.01
"""How far beside its optimum a point lies, as a share of a draw. No point may be asked twice."""


def evolve(bench: Bench, rng: Generator, normal: Normal, sizes: tuple[int, int]) -> Waiting[None]:
    """Run one with no model to its end."""
    evolution = Evolution(bench, rng, normal, sizes)
    while (yield from evolution.iterate()):
        pass


class Evolution:
    """Generations grow by one from the first size to the second.

    Small ones get downhill sooner, and large ones average over more of the ripples there.
    """

    def __init__(
        self, bench: Bench, rng: Generator, normal: Normal, sizes: tuple[int, int]
    ) -> None:
        self.normal = normal
        self._bench, self._rng = bench, rng
        self._size = self._smallest = sizes[0]
        self._largest = sizes[1]
        self._out: list[Probe] = []
        self._level, self._stale = math.inf, 0

    def iterate(self) -> Waiting[bool]:
        """Try one generation, and say whether another may gain anything."""
        done = yield from self._generation()
        best, middle = done[0].loss, done[len(done) // 2].loss
        self._stale = 0 if middle < self._level else self._stale + 1
        self._level = min(self._level, middle)
        least = max(RESOLUTION * abs(best), HOPELESS * (best - self._bench.record))
        return middle - best > least and self._stale < PATIENCE and self.normal.width > RESOLUTION

    def _generation(self) -> Waiting[list[Probe]]:
        done = _ranked((yield from self._results(self._size)))
        self._learn(done)
        return done

    def _learn(self, done: list[Probe]) -> None:
        self.normal.update(np.array([probe.row for probe in done]))
        # With more in flight than a generation, most results would be several updates old.
        self._size = max(min(self._size + 1, self._largest), len(self._out))

    def _results(self, count: int) -> Waiting[list[Probe]]:
        """Keep points in line until at least so many more have ended."""
        bench = self._bench
        while bench.queued or len(done := [each for each in self._out if each.has_ended]) < count:
            if not bench.queued:
                draws = self._draw(max(bench.width, self._size // GROUPS))
                self._out += bench.order(mirrored(draws))
            yield
        self._out = [probe for probe in self._out if not probe.has_ended]
        return done

    def _draw(self, count: int) -> Units:
        return self.normal.draw(self._rng, count)


class ModelledEvolution(Evolution):
    """Generations grow only while the model is not trusted."""

    def __init__(
        self, bench: Bench, rng: Generator, normal: Normal, sizes: tuple[int, int]
    ) -> None:
        super().__init__(bench, rng, normal, sizes)
        self.is_led = False
        """Whether the model was trusted at some time in the last generation."""
        self._latest: deque[Probe] = deque(maxlen=surrogate.depth(len(normal.mean)))
        self._model: surrogate.Surrogate | None = None

    def _generation(self) -> Waiting[list[Probe]]:
        done, self.is_led = list[Probe](), False
        while len(done) < self._size:
            # The more trials are in flight, the longer the model's mistakes go unnoticed.
            part = max(self._smallest // FITS, len(self._out) // MOST_FITS)
            done += (new := (yield from self._results(min(part, self._size - len(done)))))
            self._latest.extend(probe for probe in new if probe.is_good)
            self._model = model = surrogate.fit(self.normal, self._latest)
            if model and model.is_trusted:
                rows = model.ranked(self.normal.draw(self._rng, FITS * part))
                self.normal.update(rows, model.hessian() if model.is_full else None)
                self.is_led = True
        done = _ranked(done)
        if self.is_led:
            self._size = self._smallest
        else:
            self._learn(done)
        return done

    def _draw(self, count: int) -> Units:
        if not (model := self._model):
            return super()._draw(count)
        rows = model.ranked(super()._draw(CANDIDATES * count))[:count]
        if model.is_trusted:
            rows[0] = model.optimum() + BESIDE * (rows[0] - self.normal.mean)
        return rows


def _ranked(probes: list[Probe]) -> list[Probe]:
    return sorted(probes, key=lambda probe: probe.loss)
