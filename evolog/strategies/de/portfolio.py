"""The default DE: rounds of a population, and beside them local searches that earn their share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from evolog.engine.state.goals import Score
from evolog.engine.strategy import (
    Dropped,
    Fact,
    Moved,
    Problem,
    Proposals,
    Results,
    Scored,
    Search,
    Started,
    Starts,
)
from evolog.space import Row, Units
from evolog.strategies.de import memos
from evolog.strategies.de.adaptive import Given, Result, is_taken
from evolog.strategies.de.axes import Axes
from evolog.strategies.de.local import LocalSearch, suits
from evolog.strategies.de.restarts import Rounds, beats

HEAD_START = 100
"""The population has so many trials to itself. On a small budget, its model does best."""
FEW_AXES, EXTRA = 10, 40
"""With fewer axes the model is better yet, and each one less adds so many trials to that."""
CENTRAL = 0.25
"""The first local search begins at the mean of this share of the members, the best ones."""
INNER = (0.1, 0.9)
"""A later one begins within these bounds, unless there is a record to go on from."""

REST = 0.25
"""After n local searches with no record, the next waits (REST · n)² times the cost of the last."""
BEHIND = 16
"""It waits so many times as long while the population holds the record."""
LEAST_COST = 20
"""What a local search counts as having cost at least, in trials for each axis."""

TURN = 32
"""A local search that trails the population takes turns with it, of so many trials."""
GRACE = 20
"""But it first gets the trials for a Hessian, and so many more for each axis."""

FEW = 4
"""The smallest block beside a local search, whose next probes must not wait long in line."""
JITTER = 1e-12
"""How far a probe is moved, in the unit cube, if its point is taken."""


class Portfolio(Search):
    """A local search has first call on free slots. While it waits, the population fills them."""

    def __init__(self, problem: Problem, size: int | None, given: Given) -> None:
        self._problem, self._axes = problem, Axes(problem.space)
        self._rounds = Rounds(problem, self._axes, size, given)
        self._head_start = _head_start(problem, self._axes)
        self._local: LocalSearch | None = None
        self._best_probe: Row | None = None
        self._barren = 0
        """How many local searches have begun since one set a record."""
        self._begun = self._ended = 0
        self._last_probe = 0
        """How many trials had ended when a probe last did."""
        self.slow = self._rounds.latest.slow

    def propose(self, rng: Generator) -> Proposals:
        few = max(FEW, (self._begun - self._ended) // FEW, self._problem.batch)
        probes = self._next_probes(rng, few)
        if probes is None:
            if not self._is_local_due():
                return self._rounds.propose(rng)
            number = self._local.number + 1 if self._local else 1
            probes = self._free(rng, self._origin(rng)[None], [memos.of_probe(number, 0)])
        if len(probes.rows) >= self._problem.batch:
            return probes
        rest = self._rounds.propose(rng, few - len(probes.rows))
        return Proposals([*probes.rows, *rest.rows], [*probes.memos, *rest.memos])

    def observe(self, fact: Fact) -> None:
        assert not isinstance(fact, Moved)
        trial, row, memo = fact.trial, self._problem.space.row(fact.point), fact.memo
        if type(fact) is Started:
            self._start([trial], [row], [memo])
        elif type(fact) is Scored:
            self._end([(trial, row, memo, fact.score, fact.excesses, fact.replaces)])
        elif type(fact) is Dropped:
            self._ended += 1
            # After a retraction, its later probes in the log rest on a result that is gone.
            if self._local and memos.is_probe(memo) and memos.probe(memo)[0] == self._local.number:
                self._local.cut_short()
        else:
            self._end([(trial, row, memo, None, (), None)])

    def started(self, block: Starts) -> None:
        self._start(block.trials, block.rows, block.memos)

    def scored(self, block: Results) -> None:
        columns = block.trials, block.rows, block.memos, block.scores, block.excesses
        self._end([*zip(*columns, block.replaces, strict=True)])

    def population(self) -> Sequence[int]:
        return [*self._rounds.latest.members().ranked()[0]]

    def is_full(self) -> bool:
        return self._rounds.is_full()

    def rates(self) -> Mapping[str, float]:
        return self._rounds.latest.rates()

    # Facts

    def _start(self, trials: Sequence[int], rows: Sequence[Row], notes: Sequence[Any]) -> None:
        self._begun += len(trials)
        if None not in notes and self._rounds.are_children(min(notes), max(notes)):
            return
        for trial, row, memo in zip(trials, rows, notes, strict=True):
            if memos.is_probe(memo):
                self._start_probe(row, *memos.probe(memo))
            elif memo is not None:
                self._rounds.start(trial, memo)

    def _start_probe(self, row: Row, number: int, probe: int) -> None:
        if not self._local or number > self._local.number:
            width = max(FEW, self._problem.batch)
            self._local = LocalSearch(self._problem, number, row, width, self._rounds.latest)
            self._barren += 1
        if number == self._local.number:
            self._local.start(probe)

    def _end(self, results: list[Result]) -> None:
        first = 0
        for at, (trial, row, memo, score, excesses, _) in enumerate(results):
            if memo is not None and memo < 0:
                if first < at:
                    self._rounds.end(results[first:at])
                first, self._last_probe = at + 1, self._ended + at + 1
                self._end_probe(row, memo, score, excesses)
                if self._problem.goals > 1:  # For one goal, near twins would crowd out all others.
                    self._rounds.end([(trial, row, None, score, excesses, None)])
        if first < len(results):
            self._rounds.end(results[first:])
        self._ended += len(results)

    def _end_probe(
        self, row: Row, memo: int, score: Score | None, excesses: tuple[float, ...]
    ) -> None:
        rounds, (number, probe) = self._rounds, memos.probe(memo)
        record = min(rounds.best, rounds.rival)
        if score and score < rounds.rival:
            rounds.rival, self._best_probe = score, row
            self._barren *= not beats(score, record)
        if self._local and number == self._local.number:
            self._local.end(probe, row, score, excesses, record)

    # Shares

    def _next_probes(self, rng: Generator, few: int) -> Proposals | None:
        """None if no local search runs, or if it has nothing in flight and no free point to try."""
        local = self._local
        if not (local and local.is_running()):
            return None
        count, rounds = self._axes.count, self._rounds
        trails = local.begun > count * (count + GRACE) and beats(rounds.best, rounds.rival)
        if trails and self._begun // max(TURN, few) % 2:
            return Proposals([], [])
        probes = self._free(rng, *local.wanted(few))
        return probes if probes.rows or local.ended < local.begun else None

    def _is_local_due(self) -> bool:
        local, rounds = self._local, self._rounds
        if self._ended < self._head_start:
            return False
        if local:
            pause = (REST * (1 + self._barren)) ** 2
            pause *= BEHIND if beats(rounds.best, rounds.rival) else 1
            pause *= max(local.begun, LEAST_COST * self._axes.count)
            if local.is_last or self._ended - self._last_probe < pause:
                return False
        return rounds.is_full()

    def _origin(self, rng: Generator) -> Units:
        _, rows, scores = self._rounds.latest.members().ranked()
        if self._local and not beats(scores[0], self._rounds.rival):
            if self._best_probe and not self._local.has_finished:
                return np.asarray(self._axes.units([self._best_probe])[0])
            return rng.uniform(*INNER, self._axes.count)
        count = math.ceil(CENTRAL * len(rows))
        best, second, last = (scores[at].losses[0] for at in (0, 1, count))
        # A point that the user gave, or that keeps the constraints, may be far ahead of the rest.
        is_alone = self._local or self._problem.constraints or second - best > last - second
        return np.asarray(self._axes.units(rows[: 1 if is_alone else count]).mean(axis=0))

    def _free(self, rng: Generator, units: Units, notes: list[int]) -> Proposals:
        """The probes at these positions, or right beside those that are taken, if that is free."""
        free: dict[Row, int] = {}
        for at, row in enumerate(self._axes.rows(units) if notes else ()):
            if row in free or is_taken(self._problem, row):
                inward = np.copysign(rng.random(self._axes.count), 0.5 - units[at])
                (row,) = self._axes.rows(units[at] + JITTER * inward[None])
                if row in free or is_taken(self._problem, row):
                    continue
            free[row] = notes[at]
        return Proposals([*free], [*free.values()])


def _head_start(problem: Problem, axes: Axes) -> float:
    if not suits(problem, axes):
        return math.inf
    return HEAD_START + (0 if problem.constraints else EXTRA * max(0, FEW_AXES - axes.count))
