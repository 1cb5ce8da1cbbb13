"""The best results so far, bounded in number: what a steady-state strategy breeds from."""

from bisect import bisect_left

from msgspec import Struct

from evolog.engine.state.goals import Score
from evolog.engine.strategy import Scored
from evolog.space import Units
from evolog.strategies.pareto import ParetoRanking

SLOW_COMPARISONS = 500_000
"""Beyond this many, a result's entry among several goals takes too long for an event loop."""


def is_slow(size: int, goals: int) -> bool:
    """Whether to keep a population off the event loop. With three goals, all pairs compare."""
    return goals > 2 and size * size * goals > SLOW_COMPARISONS


class Member(Struct, frozen=True, gc=False):
    """A scored trial, and its position in the unit cube."""

    trial: int
    units: Units
    score: Score


class Population:
    """At most `size` members. Each result enters at once, and the worst then leaves.

    Feasible members rank first. Among equals the newest ranks first, so a search drifts across a
    plateau.
    """

    def __init__(self, size: int, goals: int) -> None:
        self.size = size
        self._members: dict[int, Member] = {}
        self._ranking = _SortedRanking() if goals == 1 else ParetoRanking(size + 1, goals)

    def add(self, fact: Scored, units: Units) -> Member | None:
        """Take in a result, in place of any that it supersedes. Return who left: perhaps itself."""
        if fact.replaces is not None:
            self.remove(fact.replaces)
        self._members[fact.trial] = Member(fact.trial, units, fact.score)
        self._ranking.add(fact.trial, fact.score)
        return self.remove(self._ranking.worst()) if len(self) > self.size else None

    def remove(self, trial: int) -> Member | None:
        """Take out a trial and return it, if it is a member."""
        member = self._members.pop(trial, None)
        if member is not None:
            self._ranking.remove(trial, member.score)
        return member

    def get(self, trial: int) -> Member | None:
        """The member with this id, if it is still one."""
        return self._members.get(trial)

    def ranked(self) -> list[Member]:
        """The members, best first."""
        return [self._members[trial] for trial in self._ranking.order()]

    def __len__(self) -> int:
        return len(self._members)


class _SortedRanking:
    """Trials in the order of their scores, for one goal."""

    def __init__(self) -> None:
        self._scores: list[Score] = []
        self._trials: list[int] = []

    def add(self, trial: int, score: Score) -> None:
        place = bisect_left(self._scores, score)
        self._scores.insert(place, score)
        self._trials.insert(place, trial)

    def remove(self, trial: int, score: Score) -> None:
        place = self._trials.index(trial, bisect_left(self._scores, score))
        del self._scores[place], self._trials[place]

    def worst(self) -> int:
        return self._trials[-1]

    def order(self) -> list[int]:
        return self._trials
