"""Keeping a climber on every peak, and serving the one that matters most first."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from evolog import checks
from evolog.engine.state.goals import Score
from evolog.engine.strategy import (
    Fact,
    Moved,
    Problem,
    Proposal,
    Scored,
    Search,
    Started,
    Strategy,
)
from evolog.errors import UsageError
from evolog.space import Choice, Units
from evolog.strategies.sampling import latin_hypercube
from evolog.strategies.settings import check
from evolog.strategies.tracker.peak import Peak
from evolog.strategies.tracker.survey import Survey

SCOUTS = 16
"""Samples in a block, and between two looks for a new peak."""
FIRST_STEP = 0.05
FIRST_SHIFT, LEAST_SHIFT = 0.01, 1e-4
"""How far a peak is taken to move in the unit cube before that has been seen, and at the least."""
LEADER_PRECISION, OTHERS_PRECISION = 0.01, 0.3
"""A peak is served until its top is known to within this share of a shift."""
POLISH_SHARE, FINEST_STEP = 0.3, 1e-12
"""Once all are served, this share of the blocks goes on improving the leader."""
MAX_IN_FLIGHT = 8
"""More tries at once on one peak gain little, so further slots go to the next."""
EXCLUSION = 0.1
"""Climbers nearer than this share of the usual gap between peaks are on the same one."""
DISCRETE_RATE = 0.3
"""The chance that a try changes some discrete parameter, however small the step has become."""


class Tracker(Strategy, frozen=True, kw_only=True):
    """Follow every peak of an objective that keeps changing, since any may become the best.

        async with evolog.open_run("run.db", space, strategy=Tracker()) as run:
            ...
            await run.change_objective(tag="tuesday")

    After a change it evaluates each peak's best point again and climbs the most promising first.
    Spare trials look for new peaks. It keeps up to `peaks` of them, and takes one goal.
    """

    peaks: int = 50

    follows_moves: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check(self, "peaks", checks.count, 1)

    def start(self, problem: Problem) -> Search:
        if problem.goals > 1:
            raise UsageError("Tracker follows one goal. Use DE or GA for several.")
        return _Tracking(self.peaks, problem)


class _Try(NamedTuple):
    peak: Peak
    parent: Score
    step: float


class _Tracking(Search):
    """A memo is the number of the peak that a point was drawn for. Scouts have none."""

    def __init__(self, most: int, problem: Problem) -> None:
        self._most, self._space, self._taken = most, problem.space, problem.taken
        self._dimensions = problem.space.dimensions
        self.slow = self._dimensions > 100
        self._discrete = [
            (axis, p.size, isinstance(p, Choice))
            for axis, p in enumerate(problem.space.axes)
            if p.size and p.size > 1
        ]
        self._peaks: dict[int, Peak] = {}
        self._found = 0
        self._tries: dict[int, _Try] = {}
        self._survey = Survey(self._dimensions)
        self._shifts: deque[float] = deque(maxlen=30)
        self._shift = FIRST_SHIFT
        self._radius = 0.0
        self._ghosts: deque[Units] = deque(maxlen=most)
        """Where peaks were last seen before another hid them. They may well come back."""

    def propose(self, rng: Generator) -> Sequence[Proposal]:
        if checks := self._checks():
            return checks
        for number in self._in_need(rng):
            if proposal := self._try(number, rng):
                return [proposal]
        units = latin_hypercube(rng, SCOUTS, self._dimensions)
        if not self._survey.count:
            units = np.array([*self._ghosts, *units])
        return [Proposal(point) for point in self._space.decode(units)]

    def observe(self, fact: Fact) -> None:
        if isinstance(fact, Moved):
            self._outdate()
        elif isinstance(fact, Started):
            if peak := self._peaks.get(fact.memo):
                peak.in_flight += 1
                self._tries[fact.trial] = _Try(peak, peak.score, peak.step)
        elif attempt := self._tries.pop(fact.trial, None):
            self._tried(attempt, fact.memo, fact if isinstance(fact, Scored) else None)
        elif isinstance(fact, Scored):
            self._sampled(fact)

    def population(self) -> Sequence[int]:
        return [peak.trial for peak in self._peaks.values() if not peak.is_stale]

    def _checks(self) -> list[Proposal]:
        """The best point of each peak that has no score since the last move, best first."""
        stale = [(p.score, n) for n, p in self._peaks.items() if p.is_stale and not p.in_flight]
        proposals = (
            Proposal(self._space.decode(self._peaks[n].units[None])[0], n) for _, n in sorted(stale)
        )
        return [proposal for proposal in proposals if not self._taken(proposal.point)]

    def _in_need(self, rng: Generator) -> list[int]:
        """The peaks to serve, most promising first."""
        peaks = self._peaks
        ranked = [n for _, n in sorted((p.promise, n) for n, p in peaks.items() if not p.is_stale)]
        needy = [n for n in ranked[1:] if not self._is_reached(peaks[n])]
        if ranked and (
            peaks[ranked[0]].reach > LEADER_PRECISION * self._shift
            or (not needy and peaks[ranked[0]].step > FINEST_STEP and rng.random() < POLISH_SHARE)
        ):
            needy.insert(0, ranked[0])
        return [n for n in needy if peaks[n].in_flight < MAX_IN_FLIGHT]

    def _try(self, number: int, rng: Generator) -> Proposal | None:
        """A free point near a peak's best, unless its neighbours all seem to be taken."""
        peak = self._peaks[number]
        for chance in (DISCRETE_RATE, 1, 1, 2):
            units = peak.units + peak.draw(rng)
            for axis, size, is_choice in self._discrete:
                moves = rng.random() < chance / len(self._discrete)
                if is_choice:
                    units[axis] = rng.random() if moves else peak.units[axis]
                elif moves:
                    units[axis] += math.copysign(1 / size, units[axis] - peak.units[axis])
            (point,) = self._space.decode(units[None])
            if not self._taken(point):
                return Proposal(point, number)
        return None

    def _tried(self, attempt: _Try, number: int, fact: Scored | None) -> None:
        peak = attempt.peak
        peak.in_flight -= 1
        if number not in self._peaks:
            return
        if not peak.is_stale:
            peak.learn(attempt.parent, attempt.step, fact.score if fact else None)
        if fact and (peak.is_stale or fact.score <= peak.score):
            peak.climb(fact.trial, self._space.encode(fact.point), fact.score)
            peak.is_stale = False
            self._exclude(number)

    def _sampled(self, fact: Scored) -> None:
        for peak in self._peaks.values():
            if peak.trial == fact.replaces:
                peak.trial, peak.score = fact.trial, fact.score
                return
        self._survey.add(fact.trial, self._space.encode(fact.point), fact.score)
        if self._survey.count % SCOUTS == 0:
            known = [peak for peak in self._peaks.values() if not peak.is_stale]
            if start := self._survey.take_unexplained(known):
                self._found += 1
                self._peaks[self._found] = Peak(start.trial, start.units, start.score, FIRST_STEP)
                self._make_room()

    def _make_room(self) -> None:
        reached = [(p.score, n) for n, p in self._peaks.items() if n != self._found]
        if len(self._peaks) > max(self._most, 2):
            del self._peaks[max(reached)[1]]

    def _exclude(self, number: int) -> None:
        """If this climber has met another, keep only the better."""
        peak = self._peaks[number]
        here = peak.units.tolist()
        for rival_number, rival in self._peaks.items():
            radius = max(self._radius, self._shift)
            if (
                rival is not peak
                and not rival.is_stale
                and math.dist(here, rival.units.tolist()) < radius
            ):
                loser = self._peaks.pop(number if rival.score <= peak.score else rival_number)
                if loser.home is not None and math.dist(here, loser.home.tolist()) > 2 * radius:
                    self._ghosts.append(loser.home)
                return

    def _is_reached(self, peak: Peak) -> bool:
        return peak.reach <= OTHERS_PRECISION * self._shift

    def _outdate(self) -> None:
        reached = [p for p in self._peaks.values() if not p.is_stale and self._is_reached(p)]
        self._shifts += (math.dist(p.home, p.units) for p in reached if p.home is not None)
        if self._shifts:
            self._shift = max(statistics.median(self._shifts), LEAST_SHIFT)
        if len(reached) > 1:
            tops = [peak.units.tolist() for peak in reached]
            gaps = [min(math.dist(a, b) for b in tops if b is not a) for a in tops]
            self._radius = EXCLUSION * statistics.median(gaps)
        for peak in self._peaks.values():
            peak.outdate(self._shift, peak in reached)
        self._survey = Survey(self._dimensions)
