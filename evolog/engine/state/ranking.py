"""Which results count, and which of them is best. The one definition of best is `standing`."""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter

import numpy as np
from msgspec import Struct

from evolog.engine.outcome import Status
from evolog.engine.state import dominance
from evolog.engine.state.events import Asked, ObjectiveSet, Origin, Retracted, Told
from evolog.engine.state.goals import Score
from evolog.engine.state.run import RunState
from evolog.space import Key


class Entry(Struct, frozen=True, order=True, gc=False):
    """A ranked result. In a noisy run it is the mean at a point, under its latest trial's id."""

    score: Score
    trial: int
    metrics: dict[str, float]
    samples: int = 1
    replaces: int | None = None
    confirmed: bool = True
    """False for a noisy result that the run has sampled once, which may be mere luck."""


def standing(entry: Entry) -> tuple[float, bool, Score, int]:
    """The order of merit: feasible first, then confirmed, then by score, then the earlier."""
    return entry.score.violation, not entry.confirmed, entry.score, entry.trial


class Ranking:
    """The results that count under one objective, taken in one at a time."""

    def __init__(self, state: RunState, objective: ObjectiveSet) -> None:
        self.objective, self.space = objective, state.space(objective)
        self.leader: Entry | None = None
        """The first by `standing`. It is the best, unless it is infeasible."""
        self.means: dict[Key, Entry] = {}
        """In a noisy run, each point's entry."""
        self._state = state
        self._left_out = set(objective.excluded).union(*objective.outdated.values())
        self._heap: list[tuple[object, Key, Entry]] = []

    def covers(self, asked: Asked) -> bool:
        """Whether a trial is of this epoch, inside this space, and still holds."""
        return (
            asked.epoch == self.objective.epoch
            # A check may have met the next objective, so its result ranks nowhere.
            and (asked.repeats is None or asked.origin is not Origin.watch)
            and (asked.seq > self.objective.seq or self._still_holds(asked.trial))
        )

    def asked(self, trial: int) -> Asked:
        """How a trial began, with its point in the terms of this space."""
        return self._state.asked(trial, self.objective)

    def add(self, asked: Asked, told: Told) -> Entry | None:
        """Rank a covered trial's result, if it has a score."""
        goals = self.objective.goals
        metrics = goals.named(told.metrics) if goals.bare else told.metrics
        score = goals.score(metrics) if told.status is Status.done else None
        if score is None:
            return None
        if self.objective.noisy:
            return self._average(asked, score, metrics)
        entry, leader = Entry(score, asked.trial, metrics), self.leader
        if leader is None or (score <= leader.score and standing(entry) < standing(leader)):
            self.leader = entry
        return entry

    def follow(self, after: int, upto: int) -> Iterator[tuple[int, Entry]]:
        """Add the results between two moments that stand at the later. Yields each with its seq."""
        state, has_retractions = self._state, self._state.count(Retracted, upto)
        for told in state.results(self.objective.epoch, upto, after):
            asked = state.asked(told.trial, self.objective)
            stands = self.covers(asked) and not (
                has_retractions and state.retraction(told.trial, upto)
            )
            if stands and (entry := self.add(asked, told)):
                yield told.seq, entry

    def _still_holds(self, trial: int) -> bool:
        return trial not in self._left_out and self.space.holds(self.asked(trial).point)

    def _average(self, asked: Asked, score: Score, metrics: dict[str, float]) -> Entry:
        key = self.space.key(asked.point)
        entry = Entry(score, asked.trial, metrics, confirmed=asked.origin is Origin.added)
        if old := self.means.get(key):
            n = old.samples
            mean = {
                name: (old.metrics.get(name, x) * n + x) / (n + 1) for name, x in metrics.items()
            }
            score = self.objective.goals.score(mean) or score
            entry = Entry(score, asked.trial, mean, n + 1, old.trial)
        self.means[key] = entry
        heapq.heappush(self._heap, (standing(entry), key, entry))
        while self.means[self._heap[0][1]] is not self._heap[0][2]:  # a mean that has been replaced
            heapq.heappop(self._heap)
        self.leader = self._heap[0][2]
        return entry


def entries(state: RunState, objective: ObjectiveSet, upto: int, after: int = 0) -> list[Entry]:
    """All that counts under an objective at some moment, feasible or not."""
    ranking = Ranking(state, objective)
    each = [entry for _, entry in ranking.follow(after, upto)]
    return list(ranking.means.values()) if objective.noisy else each


def best(state: RunState, objective: ObjectiveSet, upto: int) -> Entry | None:
    """The feasible leader at some moment.

    Each change of leader is cached, so following a long run is cheap, and so is going back in it.
    """
    retractions = state.count(Retracted, upto)
    # Taken out while in use, as several threads may be reading.
    counted, read, ranking, leaders = state.cache.pop((best, objective.seq), (None,) * 4)
    if counted != retractions:
        read, ranking, leaders = 0, Ranking(state, objective), [(0, None)]
    for seq, _ in ranking.follow(read, upto):
        if ranking.leader is not leaders[-1][1]:
            leaders.append((seq, ranking.leader))
    leader: Entry | None = leaders[bisect_right(leaders, upto, key=itemgetter(0)) - 1][1]
    state.cache[best, objective.seq] = retractions, max(read, upto), ranking, leaders
    return leader if leader and not leader.score.violation else None


def pareto_front(candidates: Iterable[Entry]) -> list[Entry]:
    """The feasible entries that no other dominates, in order of the first goal."""
    feasible = [entry for entry in candidates if not entry.score.violation]
    if not feasible:
        return []
    kept = dominance.front(np.array([entry.score.losses for entry in feasible]))
    return sorted(entry for entry, keep in zip(feasible, kept.tolist(), strict=True) if keep)
