"""What the benchmarks of moving optima share: a run through announced changes, and its score."""

import statistics
from typing import NamedTuple

import numpy as np

from evolog import Float
from evolog.engine.decide.commands import Change
from evolog.engine.state.events import Told
from evolog.engine.strategy import Strategy
from evolog.testing.simulation import Simulation


class Entrant(NamedTuple):
    """A strategy, and how it is run. `units` scale the space and the score."""

    strategy: Strategy
    in_flight: int = 1
    restart: bool = False
    units: tuple[float, float] = (1.0, 1.0)

    def __call__(self, bounds, environments, period, seed):
        """For each objective and its optimum, the values in order of arrival, and that optimum."""
        length, height = self.units
        space = {f"x{i}": Float(a * length, b * length) for i, (a, b) in enumerate(bounds)}
        run = None
        for epoch, (function, optimum) in enumerate(environments):
            if run is None or self.restart:
                run = Simulation(self.strategy, space, goal="maximize", seed=seed * 100 + epoch)
            run.send(Change(tag=str(epoch)))
            state = run.state
            seq, first = state.seq, state.trials()

            def objective(params, function=function):
                return height * float(function([x / length for x in params.values()]))

            run.run(objective, first + period, self.in_flight)
            told = [e for e in state.events(seq) if isinstance(e, Told) and e.trial >= first]
            yield [event.result / height for event in told], optimum


def offline_error(periods, period):
    """How far the best value since the last change lies below the optimum, on average.

    An evaluation counts when its result arrives, so one that a change overtakes gains nothing.
    """
    return statistics.fmean(
        optimum - np.maximum.accumulate(np.pad(values, (0, period - len(values)), "edge")).mean()
        for values, optimum in periods
    )
