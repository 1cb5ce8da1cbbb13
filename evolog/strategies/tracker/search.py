"""Keeping a climber on every peak, and serving the one that matters most first."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from evolog import checks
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
    Strategy,
)
from evolog.errors import UsageError
from evolog.space import Row
from evolog.strategies.population import Member
from evolog.strategies.sampling import latin_hypercube
from evolog.strategies.settings import check
from evolog.strategies.tracker.agenda import agenda
from evolog.strategies.tracker.lattice import Lattice
from evolog.strategies.tracker.motion import Motion
from evolog.strategies.tracker.peak import NO_SCORE, Generation, Peak
from evolog.strategies.tracker.survey import Survey

SCOUTS = 9
"""Samples in a block, and between two looks for a new peak."""
FIRST_RADIUS, RARITY = 0.07, 0.4
"""A climber's first radius, as a share of the cube's diagonal. It falls with this power of the
looks that it took to find: a peak that scouts seldom hit is narrow, and long steps leave it."""
SCATTER = 1.3
"""After a change, a peak's samples lie at least this many shifts from its centre."""
EXCLUSION = 0.6
"""A climber is on a better one's peak if that is within this share of its radius, or a shift."""
BOLDNESS = (1, 4, 8)
"""How much further the samples go in each attempt to draw a free point."""


class Tracker(Strategy, frozen=True, kw_only=True):
    """Follow every peak of an objective that keeps changing, since any may become the best.

        async with evolog.open_run("run.db", space, strategy=Tracker()) as run:
            ...
            await run.change_objective(tag="tuesday")

    After a change it evaluates each peak's top again and climbs the most promising first.
    Spare trials look for new peaks. It keeps up to `peaks` of them, and takes one goal.
    """

    peaks: int = 50

    revision: ClassVar[int] = 2
    follows_moves: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check(self, "peaks", checks.count, 1)

    def start(self, problem: Problem) -> Search:
        if problem.goals > 1:
            raise UsageError("Tracker follows one goal. Use DE or GA for several.")
        return _Tracking(self.peaks, problem)


class _Tracking(Search):
    """A peak's name is one more than the id of the trial that it was first climbed from.

    That is the memo of its samples, and its negative is that of its centre. Scouts have none.
    """

    def __init__(self, most: int, problem: Problem) -> None:
        self._most, self._space, self._taken = most, problem.space, problem.taken
        self._dimensions = problem.space.dimensions
        self.slow = self._dimensions > 100
        self._has_conditions = any(parameter.when for parameter in problem.space.values())
        self._lattice, self._motion = Lattice(problem.space), Motion()
        self._survey = Survey(self._dimensions)
        self._looks = 0
        self._peaks: dict[int, Peak] = {}
        self._in_flight: dict[int, Generation] = {}

    def propose(self, rng: Generator) -> Proposals:
        stale = sorted((p.best.score, name) for name, p in self._peaks.items() if p.is_stale)
        if (checks := self._centres([name for _, name in stale])).rows:
            return checks
        for name in agenda(self._peaks, self._motion, rng):
            if rows := self._samples(self._peaks[name], rng):
                centre = self._centres([name])
                return Proposals([*centre.rows, *rows], [*centre.memos, *[name] * len(rows)])
        units = latin_hypercube(rng, SCOUTS, self._dimensions)
        if not self._survey.count:
            units = np.array([*self._motion.ghosts, *units])
        return Proposals(self._space.rows(units), [None] * len(units))

    def observe(self, fact: Fact) -> None:
        if isinstance(fact, Moved):
            self._outdate()
        elif isinstance(fact, Started):
            self._begin(fact.trial, fact.memo)
        elif isinstance(fact, Dropped):
            if generation := self._in_flight.pop(fact.trial, None):
                generation.cancel(is_centre=fact.memo < 0)
        else:
            units = self._space.encode(fact.point, inactive=math.nan)
            if isinstance(fact, Scored):
                self._end(Member(fact.trial, units, fact.score), fact.memo, fact.replaces)
            else:
                self._end(Member(fact.trial, units, NO_SCORE), fact.memo, None)

    def started(self, block: Starts) -> None:
        for trial, memo in zip(block.trials, block.memos, strict=True):
            self._begin(trial, memo)

    def scored(self, block: Results) -> None:
        units = self._space.units(block.rows, inactive=math.nan)
        for i, trial in enumerate(block.trials):
            self._end(Member(trial, units[i], block.scores[i]), block.memos[i], block.replaces[i])

    def population(self) -> Sequence[int]:
        return [peak.best.trial for peak in self._peaks.values() if not peak.is_stale]

    def _centres(self, names: list[int]) -> Proposals:
        """The centres of these peaks, where they are free and have yet to be asked."""
        names = [name for name in names if not self._peaks[name].generation.has_centre]
        rows = self._space.rows(np.array([self._peaks[n].centre for n in names])) if names else []
        free = [i for i, row in enumerate(rows) if self._is_free(row)]
        return Proposals([rows[i] for i in free], [-names[i] for i in free])

    def _samples(self, peak: Peak, rng: Generator) -> list[Row]:
        """Points around a peak's centre, unless those all seem to be taken."""
        draws = (self._space.rows(peak.draw(rng, boldness)) for boldness in BOLDNESS)
        return next((rows for rows in draws if any(map(self._is_free, rows))), [])

    def _is_free(self, row: Row) -> bool:
        return not self._taken(self._space.point_of(row))

    def _begin(self, trial: int, memo: int | None) -> None:
        self._motion.trials += 1
        if memo and (peak := self._peaks.get(abs(memo))):
            self._in_flight[trial] = peak.generation
            peak.generation.begin(is_centre=memo < 0)

    def _end(self, result: Member, memo: int | None, replaces: int | None) -> None:
        generation, memo = self._in_flight.pop(result.trial, None), memo or 0
        peak = self._peaks.get(abs(memo))
        if self._has_conditions:
            np.copyto(result.units, peak.centre if peak else 0.5, where=np.isnan(result.units))
        if replaces is not None:
            self._rescore(replaces, result)
        if peak:
            peak.add(result)
            if generation is peak.generation:
                generation.end(result, is_centre=memo < 0)
                if peak.is_due:
                    self._advance(abs(memo))
        elif replaces is None and result.score is not NO_SCORE:
            self._scouted(result)

    def _advance(self, name: int) -> None:
        """End a generation, and give its climber up if all failed or it has met a better one."""
        peak = self._peaks[name]
        if peak.is_stale:
            self._remove(name)
            return
        peak.advance()
        rivals = {n: p for n, p in self._peaks.items() if p is not peak and not p.is_stale}
        if not rivals:
            return
        offsets = np.array([rival.centre for rival in rivals.values()]) - peak.centre
        distances = np.sqrt((offsets * offsets).sum(axis=1)).tolist()
        for (other, rival), distance in zip(rivals.items(), distances, strict=True):
            worse = name if rival.best.score <= peak.best.score else other
            if distance < max(EXCLUSION * self._peaks[worse].radius, self._motion.shift):
                self._remove(worse)
                return

    def _rescore(self, replaced: int, result: Member) -> None:
        for peak in self._peaks.values():
            if peak.best.trial == replaced:
                peak.best = result

    def _scouted(self, result: Member) -> None:
        self._survey.add(result)
        if self._survey.count % SCOUTS:
            return
        self._looks += 1
        known = [peak for peak in self._peaks.values() if not peak.is_stale]
        if start := self._survey.take_unexplained(known):
            self._found(start)

    def _found(self, start: Member) -> None:
        if len(self._peaks) >= max(self._most, 2):
            self._remove(max(self._peaks, key=lambda name: self._peaks[name].best.score))
        radius = FIRST_RADIUS * math.sqrt(self._dimensions) / self._looks**RARITY
        self._peaks[start.trial + 1] = Peak(start, max(radius, self._motion.shift), self._lattice)
        self._looks = 0

    def _remove(self, name: int) -> None:
        self._motion.forget(name, self._peaks.pop(name).centre)

    def _outdate(self) -> None:
        self._motion.end_epoch(self._peaks)
        for peak in self._peaks.values():
            peak.outdate(SCATTER * self._motion.shift)
        self._survey = Survey(self._dimensions)
