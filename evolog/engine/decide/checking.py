"""Evaluating known points again, to learn whether their results still hold."""

import hashlib
from collections.abc import Generator
from itertools import islice
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from evolog.engine.decide import comparison
from evolog.engine.decide.commands import Fingerprint
from evolog.engine.decide.proposals import Plan
from evolog.engine.outcome import Status
from evolog.engine.state.events import Checked, Identified, ObjectiveSet
from evolog.engine.state.ranking import Entry
from evolog.engine.state.run import RunState

T = TypeVar("T")

OTHERS, MOST_OTHERS = 3, 6
"""How many trials to check beside the best, and how many if some choices are still untested."""
CANDIDATES = 100
"""They are picked among this many of the first and of the last, and the first with each choice."""
SAME, CHANGED, DOUBTFUL = 0.25, 0.0005, 0.01
"""With noise, checks go on while the chance of the differences lies between the first two. If it
still does after `MOST_CHECKS`, the third decides."""
MOST_CHECKS = 24


class Check(NamedTuple):
    """A wish to have an ended trial's point evaluated again, with that trial's seed."""

    trial: int
    fingerprint: str | None


Checking: TypeAlias = Generator[list[Check], None, T]
"""Yields checks, and goes on when their results are in the state."""


class Checker:
    """Compares old results with what one version of the objective gives."""

    def __init__(self, state: RunState, fingerprint: Fingerprint, plan: Plan) -> None:
        self._state, self._fingerprint, self._plan = state, fingerprint, plan
        self._objective: ObjectiveSet = state.objective()
        self._began = state.seq
        known = state.latest(Identified)
        self._since = known.seq if known else 0
        """Checks from here on belong to this question, even if a crash came between."""

    def made(self) -> list[Checked]:
        """The checks on this question so far. One that failed before a restart is forgotten."""
        return [
            check
            for check in self._state.every(Checked, after=self._since)
            if check.fingerprint == self.digest(check.trial)
            and (check.seq > self._began or check.status is Status.done)
        ]

    def digest(self, trial: int) -> str:
        """One digest of the objective and of the objects that a trial's point has."""
        point, choices = self._state.asked(trial).point, self._fingerprint.choices
        objects = [labels.get(str(point.get(name))) for name, labels in choices.items()]
        text = repr((sorted((self._fingerprint.parts or {}).items()), [*filter(None, objects)]))
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def pick(self, ranked: list[Entry]) -> list[int]:
        """The best of these, and others that differ from it and from each other the most."""
        space = self._state.space(self._objective)
        points = {e.trial: self._state.asked(e.trial, self._objective).point for e in ranked}
        best = next(filter(self._allows, points), None)
        if best is None:
            return []
        ids = sorted(points)
        labels = {t: {pair for pair in points[t].items() if type(pair[1]) is str} for t in ids}
        firsts = {pair: trial for trial in reversed(ids) for pair in labels[trial]}
        near = sorted({*ids[:CANDIDATES], *ids[-CANDIDATES:], *firsts.values()} - {best})
        units = {t: space.encode(points[t]) for t in near if self._allows(t)}
        picked, seen = {best: space.encode(points[best])}, set(labels[best])

        def novelty(trial: int) -> tuple[int, float]:
            distances = np.abs(np.array([*picked.values()]) - units[trial]).sum(axis=1)
            return len(labels[trial] - seen), distances.min()

        while units and len(picked) <= MOST_OTHERS:
            trial = max(units, key=novelty)
            if len(picked) > OTHERS and labels[trial] <= seen:
                break
            picked[trial] = units.pop(trial)
            seen |= labels[trial]
        return list(picked)

    def repeat_exactly(self, trials: list[int]) -> Checking[bool]:
        """Whether each of these gives the very result that it did. The first goes ahead alone."""
        yield from self.measure(trials[:1], 1)
        yield from self.measure(trials, int(self._is_equal(trials[0])))
        return all(map(self._is_equal, trials))

    def hold(self, results: list[Entry], most: int | None) -> Checking[bool | None]:
        """Whether ranked results still hold. None if that can't be told, as no point works.

        If `most` of them repeat exactly, that settles it. Else repeats show how much is noise.
        """
        picked = self.pick(results)
        if not picked:
            return None
        if (yield from self.repeat_exactly(picked[:most])):
            return True
        odd = next(trial for trial in picked if not self._is_equal(trial))
        if not self._new(odd):
            yield from self.measure(picked, 1)
            if not any(map(self._new, picked)):
                return None
        yield from self.measure([odd], 2)
        is_steady = len(self._new(odd)) == 2 and comparison.are_equal(*self._new(odd))
        # A coarse metric, such as an accuracy, can repeat itself by chance.
        if is_steady and len({entry.score for entry in results}) == len(results):
            return False
        # The latest trials are like the best in their noise, and were not picked for their luck.
        latest = sorted((entry.trial for entry in results), reverse=True)
        trials = list(
            dict.fromkeys([picked[0], odd, *islice(filter(self._allows, latest), OTHERS)])
        )
        for times in range(2, MOST_CHECKS // len(trials) + 2):
            yield from self.measure(trials, times)
            if not all(map(self._new, trials)):
                return False  # a point that worked fails each time
            sampled = [trial for trial in trials if len(self._new(trial)) > 1]
            old, new = list(map(self._old, sampled)), list(map(self._new, sampled))
            chance = comparison.chance(old, new, len(results)) if sampled else DOUBTFUL
            if not CHANGED < chance < SAME:
                break
        return chance > DOUBTFUL

    def measure(self, trials: list[int], times: int) -> Checking[None]:
        """Have each of these checked this many times in all."""
        done = [check.trial for check in self.made()]
        wanted = [trial for trial in trials for _ in range(times - done.count(trial))]
        if wanted:
            yield [Check(trial, self.digest(trial)) for trial in wanted]

    def _allows(self, trial: int) -> bool:
        point = self._state.asked(trial, self._objective).point
        return self._plan.allows(self._state.space(self._objective), point)

    def _old(self, trial: int) -> list[float]:
        told = self._state.told(trial)
        assert told is not None
        return comparison.measures(self._objective.goals, told)

    def _new(self, trial: int) -> list[list[float]]:
        own = (x for x in self.made() if x.trial == trial and x.status is Status.done)
        goals = self._objective.goals
        return [comparison.measures(goals, x) for x in own if goals.score(x.metrics)]

    def _is_equal(self, trial: int) -> bool:
        return any(comparison.are_equal(self._old(trial), new) for new in self._new(trial)[:1])
