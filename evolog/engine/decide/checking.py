"""Evaluating known points again, to learn whether their results still hold."""

import hashlib
from collections import Counter
from collections.abc import Generator
from itertools import islice
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from evolog.engine.decide import comparison, symptoms
from evolog.engine.decide.commands import Fingerprint
from evolog.engine.decide.proposals import Plan
from evolog.engine.outcome import Status
from evolog.engine.state import imports
from evolog.engine.state.events import Checked, Identified, ObjectiveSet, Origin
from evolog.engine.state.ranking import Entry, pareto_front
from evolog.engine.state.run import RunState
from evolog.errors import ObjectiveError
from evolog.space import Point

T = TypeVar("T")

OTHERS, MOST_OTHERS = 3, 6
"""How many trials to check beside the best, and how many if some choices are still untested."""
CANDIDATES = 100
"""They are picked among this many of the first and of the last, and the first with each choice."""
SAME, CHANGED, DOUBTFUL = 0.25, 0.0005, 0.01
"""With noise, checks go on while the chance of the differences lies between the first two. If it
still does after `MOST_CHECKS`, the third decides."""
MOST_CHECKS = 24
TRIES = 3
"""How often a point must fail, while another works, for the failure to be its own."""


class Check(NamedTuple):
    """A wish to have an ended trial's point evaluated again, with that trial's seed."""

    trial: int
    fingerprint: str | None


class Down(NamedTuple):
    """A wish to wait, as checks fail for a reason that is not their points'."""

    error: str | None
    is_new: bool
    """Whether a check has got through since the last wait."""


Checking: TypeAlias = Generator[list[Check] | Down, None, T]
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
        self._failures: Counter[int] = Counter()
        """By trial, not counting those in an outage."""

    def made(self) -> list[Checked]:
        """The checks on this question so far. One that failed before a restart is forgotten."""
        return [
            check
            for check in self._state.every(Checked, after=self._since)
            if check.fingerprint == self.digest(check.trial)
            and (check.seq > self._began or check.status is Status.done)
        ]

    def digest(self, trial: int) -> str:
        """One digest of the objective and of the objects and defaults that a trial's point has."""
        point, choices = self._state.asked(trial).point, self._fingerprint.choices
        objects = [labels.get(str(point.get(name))) for name, labels in choices.items()]
        objects += [f"{name}={value}" for name, value in self.defaults(trial).items()]
        text = repr((sorted((self._fingerprint.parts or {}).items()), [*filter(None, objects)]))
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def defaults(self, trial: int) -> Point:
        """The parameters that have been added to a trial's point since it ran."""
        own, now = self._state.asked(trial), self._state.asked(trial, self._objective)
        return {name: value for name, value in now.point.items() if name not in own.point}

    def pick(self, ranked: list[Entry]) -> list[int]:
        """The best of these, and others that differ from it and from each other the most.

        With several goals, some of the front come first, and then as many of all.
        """
        best = next((entry.trial for entry in ranked if self._allows(entry.trial)), None)
        if best is None:
            return []
        front = pareto_front(ranked) if len(self._objective.goals.directions) > 1 else []
        return self._spread(self._spread([best], front, OTHERS), ranked, MOST_OTHERS)

    def repeat_exactly(self, trials: list[int]) -> Checking[bool]:
        """Whether each of these gives the very result that it did. The first goes ahead alone."""
        yield from self._measure(trials[:1], 1)
        yield from self._measure(trials, int(self._is_equal(trials[0])))
        return all(map(self._is_equal, trials))

    def hold(self, results: list[Entry], most: int | None) -> Checking[bool]:
        """Whether ranked results still hold. Not if none may be evaluated.

        If `most` of them repeat exactly, that settles it. Else repeats show how much is noise.
        A failure is no score, and so no reason to set anything aside: alone, it ends the search.
        """
        picked = self.pick(results)
        if not picked or (yield from self.repeat_exactly(picked[:most])):
            return bool(picked)
        if not self._odd(picked):
            yield from self._measure(picked, 1)
        odd = self._odd(picked)
        if odd and not (yield from self._is_noise(results, picked[0], odd[0])):
            return False
        if failing := [x for x in self.made() if x.trial in picked and not self._new(x.trial)]:
            raise ObjectiveError(
                "The objective has changed, and now fails at points that worked, such as that of "
                f"trial {failing[-1].trial}. Every result is kept: fix it and run again. If it is "
                "meant to, leave those points out of the space, or start a new epoch with a new "
                f"tag. The last failure:\n{failing[-1].error}"
            )
        return True

    def attempt(self, trials: list[int]) -> Checking[list[Checked]]:
        """Have each of these checked once, and return the checks that failed."""
        before = self._state.seq
        if trials:
            yield [Check(trial, self.digest(trial)) for trial in trials]
        return [x for x in self.made() if x.seq > before and x.status is not Status.done]

    def _spread(self, picked: list[int], ranked: list[Entry], most: int) -> list[int]:
        """Add `OTHERS` to the picked trials, or up to `most` for the sake of untested choices."""
        state, space = self._state, self._state.space(self._objective)
        ids = sorted(entry.trial for entry in ranked)
        points = {trial: state.asked(trial, self._objective).point for trial in (*ids, *picked)}
        labels = {t: {pair for pair in points[t].items() if type(pair[1]) is str} for t in points}
        firsts = {pair: trial for trial in reversed(ids) for pair in labels[trial]}
        near = sorted({*ids[:CANDIDATES], *ids[-CANDIDATES:], *firsts.values()} - {*picked})
        units = {t: space.encode(points[t]) for t in near if self._allows(t)}
        spread = {trial: space.encode(points[trial]) for trial in picked}
        seen = {pair for trial in picked for pair in labels[trial]}

        def novelty(trial: int) -> tuple[int, float]:
            distances = np.abs(np.array([*spread.values()]) - units[trial]).sum(axis=1)
            return len(labels[trial] - seen), distances.min()

        for added in range(min(most, len(units))):
            trial = max(units, key=novelty)
            if added >= OTHERS and labels[trial] <= seen:
                break
            spread[trial] = units.pop(trial)
            seen |= labels[trial]
        return list(spread)

    def _is_noise(self, results: list[Entry], best: int, odd: int) -> Checking[bool]:
        """Whether noise explains that the `odd` trial has scored differently."""
        yield from self._measure([odd], 2)
        first, *repeats = self._new(odd)
        is_steady = repeats and all(comparison.are_equal(first, new) for new in repeats)
        # A coarse metric, such as an accuracy, can repeat itself by chance.
        if is_steady and len({entry.score for entry in results}) == len(results):
            return False
        # The latest trials are like the best in their noise, and were not picked for their luck.
        latest = sorted((entry.trial for entry in results), reverse=True)
        trials = list(dict.fromkeys([best, odd, *islice(filter(self._allows, latest), OTHERS)]))
        for times in range(2, MOST_CHECKS // len(trials) + 2):
            yield from self._measure(trials, times)
            sampled = [trial for trial in trials if len(self._new(trial)) > 1]
            old, new = list(map(self._old, sampled)), list(map(self._new, sampled))
            chance = comparison.chance(old, new, len(results)) if sampled else DOUBTFUL
            if not CHANGED < chance < SAME:
                break
        return chance > DOUBTFUL

    def _measure(self, trials: list[int], times: int) -> Checking[None]:
        """Get this many scores in all for each of these, unless its point fails."""
        has_waited = False
        while wanted := [trial for trial in trials for _ in range(self._lacks(trial, times))]:
            failures = yield from self.attempt(wanted)
            if failures and (yield from self._is_down(failures[-1])):
                yield Down(failures[-1].error, not has_waited or len(failures) < len(wanted))
                has_waited = True
            else:
                self._failures.update({check.trial for check in failures})

    def _lacks(self, trial: int, times: int) -> int:
        tries = TRIES if self._working() else 1
        return times - len(self._new(trial)) if self._failures[trial] < tries else 0

    def _is_down(self, failure: Checked) -> Checking[bool]:
        """Whether a failure is a service's, or a point that has just worked fails too."""
        if symptoms.is_of_a_service(failure.error):
            return True
        return bool((yield from self.attempt(self._working()[-1:])))

    def _working(self) -> list[int]:
        return [check.trial for check in self.made() if check.status is Status.done]

    def _odd(self, trials: list[int]) -> list[int]:
        return [trial for trial in trials if self._new(trial) and not self._is_equal(trial)]

    def _allows(self, trial: int) -> bool:
        point = self._state.asked(trial, self._objective).point
        return self._plan.allows(self._state.space(self._objective), point)

    def _old(self, trial: int) -> comparison.Measures:
        told = self._state.told(trial)
        assert told is not None
        return comparison.measures(self._objective.goals, told)

    def _new(self, trial: int) -> list[comparison.Measures]:
        own = (x for x in self.made() if x.trial == trial and x.status is Status.done)
        goals = self._objective.goals
        return [comparison.measures(goals, x) for x in own if goals.score_of(x)]

    def _is_equal(self, trial: int) -> bool:
        state, old, news = self._state, self._old(trial), self._new(trial)[:1]
        if (manner := state.manner(trial)).origin is not Origin.imported:
            return any(comparison.are_equal(old, new) for new in news)
        ends = map(state.told, imports.trials(state, manner.epoch))
        scored = (told.trial for told in ends if told and self._objective.goals.score_of(told))
        table = [*map(self._old, islice(scored, CANDIDATES))]
        return any(comparison.is_printed(old, new, table) for new in news)
