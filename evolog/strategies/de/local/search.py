"""One local search, as a function of the facts about its probes."""

import math
from operator import truediv

import numpy as np

from evolog.engine.state.goals import Score
from evolog.engine.strategy import Problem
from evolog.space import Row, Units
from evolog.strategies.de import memos
from evolog.strategies.de.adaptive import AdaptiveRound
from evolog.strategies.de.axes import Axes
from evolog.strategies.de.local import methods
from evolog.strategies.de.local.bench import Bench, Waiting

MOST_AXES = 1000
"""With more, the matrices of a descent take seconds."""
ASTRAY, MOST_STRAYS = 1e-11, 3
"""How far from its place in the unit cube a probe may run, and how many may run further."""


def suits(problem: Problem, axes: Axes) -> bool:
    """Whether local searches can work on this problem."""
    is_stepped = axes.discrete or any((each.size or 1) > 1 for each in problem.space.values())
    if is_stepped or axes.conditional or problem.noisy or axes.count > MOST_AXES:
        return False
    return problem.goals == 1 or not problem.constraints


class LocalSearch:
    """Facts wait in an inbox until probes are wanted, so a resume skips all searches but the last.

    The first probe is in the log, and seeds all that is random. A probe that ran elsewhere than
    the method meant, as after `allow` refused it or under another numpy, counts as a failure.
    After a few of those, the search ends.
    """

    def __init__(
        self, problem: Problem, number: int, first: Row, width: int, population: AdaptiveRound
    ) -> None:
        self.number = number
        self.begun = self.ended = self._strays = 0
        self.has_finished = False
        """Whether the method came to its own end. That is known once it no longer runs."""
        self.is_last = problem.goals > 1
        """Whether no further search could add to it, which is known by then too."""
        self._scales = _scales(population, problem.goals)
        """Each goal's losses are divided by its scale, and summed."""
        self._bench, self._space = Bench(width), problem.space
        self._inbox: list[tuple[int, Row, tuple[float, ...] | None, float]] = []
        self._method: Waiting[bool | None] | None = self._choose(problem, first, population)

    def _choose(
        self, problem: Problem, first: Row, population: AdaptiveRound
    ) -> Waiting[bool | None]:
        bench, rng = self._bench, np.random.default_rng([self.number, *first])
        (start,) = bench.order(self._space.units([first]))
        if problem.goals > 1:
            return methods.explore_goals(bench, start)
        if problem.constraints:
            return methods.explore_constrained(bench, start)
        if self.number == 1 and len(start.row) <= methods.MOST_MODELLED:
            _, rows, _ = population.members().ranked()
            return methods.explore_modelled(bench, rng, start, self._space.units([first, *rows]))
        return methods.explore(bench, rng, start, self.number)

    def start(self, probe: int) -> None:
        self.begun += 1
        self._inbox.append((probe, b"", None, math.inf))

    def end(
        self, probe: int, row: Row, score: Score | None, excesses: tuple[float, ...], record: Score
    ) -> None:
        """Note a result, or with no score a failure, and the best score of the whole search."""
        self.ended += 1
        outcomes: tuple[float, ...] = ()
        if score:
            total = sum(map(truediv, score.losses, self._scales))
            outcomes = (total, *(score.losses if len(self._scales) > 1 else excesses))
        self._inbox.append(
            (probe, row, outcomes, math.inf if record.violation else record.losses[0])
        )

    def cut_short(self) -> None:
        """End it here, whatever it has yet to hear."""
        self._method, self.has_finished, self.is_last = None, False, len(self._scales) > 1

    def is_running(self) -> bool:
        """Whether the method has more to do, once it has heard all the facts."""
        if self._method and self._inbox:
            with np.errstate(all="ignore"):  # The methods check for what is not finite.
                if not self._catch_up(self._method):
                    self._method = None
        self._inbox.clear()
        return self._method is not None

    def wanted(self, few: int) -> tuple[Units, list[int]]:
        """The positions and memos of the next probes: a few, or half of a long line."""
        numbers = self._bench.wanted(max(few, self._bench.queued // 2))
        units = np.array([self._bench.open[number].row for number in numbers])
        return units, [memos.of_probe(self.number, number) for number in numbers]

    def _catch_up(self, method: Waiting[bool | None]) -> bool:
        bench = self._bench
        for probe, row, outcomes, record in self._inbox:
            if probe not in bench.open or self._strays > MOST_STRAYS:
                return False
            if outcomes is None:
                bench.start(probe)
            else:
                bench.record = record
                is_there = self._is_at(row, bench.open[probe].row)
                bench.end(probe, outcomes if is_there else ())
                self._strays += not is_there
            try:
                next(method)
            except StopIteration as stop:
                self.has_finished, self.is_last = True, self.is_last or bool(stop.value)
                return False
            if bench.ordered >= memos.DETAILS:  # A memo has no more digits.
                return False
        return True

    def _is_at(self, row: Row, units: Units) -> bool:
        (meant,) = self._space.rows(units[None])
        return row == meant or bool(np.ptp(self._space.units([row, meant]), axis=0).max() < ASTRAY)


def _scales(population: AdaptiveRound, goals: int) -> list[float]:
    """How far the members differ in each of several goals."""
    if goals == 1:
        return [1.0]
    scores = population.members().ranked()[2]
    columns = ([score.losses[goal] for score in scores] for goal in range(goals))
    spans = (max(losses, default=0.0) - min(losses, default=0.0) for losses in columns)
    return [span if 0 < span < math.inf else 1.0 for span in spans]
