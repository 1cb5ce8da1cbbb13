"""What the benchmarks of moving optima share: a run through announced changes, and its score."""

import statistics
from typing import NamedTuple

import numpy as np

from evolog import Float
from evolog.engine.decide.commands import Change
from evolog.engine.decide.randomness import Randomness
from evolog.engine.state.events import Told
from evolog.engine.state.goals import Score
from evolog.engine.strategy import Dropped, Moved, Problem, Results, Starts, Strategy
from evolog.space import Space
from evolog.testing.simulation import Simulation


def box(bounds, length):
    return {f"x{i}": Float(a * length, b * length) for i, (a, b) in enumerate(bounds)}


class Entrant(NamedTuple):
    """A strategy, and how it is run. `units` scale the space and the score."""

    strategy: Strategy
    in_flight: int = 1
    restart: bool = False
    units: tuple[float, float] = (1.0, 1.0)

    def __call__(self, bounds, environments, period, seed):
        """For each objective and its optimum, the values in order of arrival, and that optimum."""
        length, height = self.units
        space = box(bounds, length)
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


class Direct(NamedTuple):
    """An `Entrant` with one ask in flight, less the engine, which is most of the cost.

    The strategy must follow moves. It hears the same facts and draws the same random numbers, a
    block at a time. tests/test_gmpb.py holds the two to the same values.
    """

    strategy: Strategy
    units: tuple[float, float] = (1.0, 1.0)
    is_vectorized: bool = False

    def __call__(self, bounds, environments, period, seed):
        space, taken = Space(box(bounds, self.units[0])), set()
        facts = {"goals": 1, "constraints": 0, "noisy": False, "leads": ()}
        problem = Problem(space=space, taken=lambda point: space.row(point) in taken, **facts)
        search, randomness, asked = self.strategy.start(problem), Randomness(seed * 100), 0
        for function, optimum in environments:
            values, end = [], asked + period
            while asked < end:
                block = search.propose(randomness.at(asked, 0))
                rows, memos = zip(*[*_free(block, taken)][: end - asked], strict=True)
                trials = range(asked, asked := asked + len(rows))
                search.started(Starts(space, trials, rows, memos))
                # The change overtakes a period's last trial.
                if count := len(rows) - (asked == end):
                    heights = self._heights(function, space.cells(rows[:count]))
                    scores = [Score(0.0, (-height,)) for height in heights]
                    columns = trials[:count], rows[:count], memos[:count], scores
                    search.scored(Results(space, *columns, *([x] * count for x in ((), 1, None))))
                    values += [height / self.units[1] for height in heights]
            search.observe(Dropped(end - 1, space.point_of(rows[-1]), memos[-1]))
            yield values, optimum
            search.observe(Moved())
            taken.clear()

    def _heights(self, function, cells):
        length, height = self.units
        points = cells / length
        values = function(points) if self.is_vectorized else [*map(function, points.tolist())]
        return (height * np.asarray(values)).tolist()


def _free(block, taken):
    """The rows that are not taken, each with its memo. They are taken from now on."""
    for row, memo in zip(block.rows, block.memos, strict=True):
        if row not in taken:
            taken.add(row)
            yield row, memo


def offline_error(periods, period):
    """How far the best value since the last change lies below the optimum, on average.

    An evaluation counts when its result arrives, so one that a change overtakes gains nothing.
    """
    return statistics.fmean(
        optimum - np.maximum.accumulate(np.pad(values, (0, period - len(values)), "edge")).mean()
        for values, optimum in periods
    )
