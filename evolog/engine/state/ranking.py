"""Which results count, and which of them is best. The one definition of best is `standing`."""

import heapq
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import cast

import numpy as np
from msgspec import Struct

from evolog.engine.state import dominance
from evolog.engine.state.events import Asked, ObjectiveSet, Origin, Retracted
from evolog.engine.state.goals import Result, Score, metrics_of
from evolog.engine.state.run import RunState
from evolog.space import Row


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
        self.means: dict[Row, Entry] = {}
        """In a noisy run, each point's entry."""
        self._state, self._first_trial = state, state.trials(objective.seq)
        self._left_out = set(objective.excluded).union(*objective.outdated.values())
        self._heap: list[tuple[object, Row, Entry]] = []

    def covers(self, asked: Asked) -> bool:
        """Whether a trial is of this epoch, inside this space, and still holds."""
        return asked.epoch == self.objective.epoch and self.holds(asked.trial)

    def asked(self, trial: int) -> Asked:
        """How a trial began, with its point in the terms of this space."""
        return self._state.asked(trial, self.objective)

    def add(self, trial: int, result: Result, score: Score) -> Entry:
        """Rank a covered trial's result."""
        goals, metrics = self.objective.goals, metrics_of(result)
        metrics = goals.named(metrics) if goals.bare else metrics
        if self.objective.noisy:
            return self._average(trial, score, metrics)
        entry, leader = Entry(score, trial, metrics), self.leader
        if leader is None or (score <= leader.score and standing(entry) < standing(leader)):
            self.leader = entry
        return entry

    def follow(self, after: int, upto: int, leaders: bool = False) -> Iterator[tuple[int, Entry]]:
        """Add the results between two moments that stand at the later. Yields each with its seq.

        With `leaders`, it may pass over those that can't take the lead.
        """
        state, objective = self._state, self.objective
        retracted = {event.trial for event in state.every(Retracted, upto)}
        skips = leaders and not objective.noisy
        for seqs, trials, results in state.result_columns(objective, upto, after):
            scores = objective.goals.scores(results)
            if (
                skips
                and all(scores)
                and not self.may_lead(min(cast(list[Score], scores)), min(trials))
            ):
                continue
            for seq, trial, result, score in zip(seqs, trials, results, scores, strict=True):
                if score is None or (skips and not self.may_lead(score, trial)):
                    continue
                if trial not in retracted and self.holds(trial):
                    yield seq, self.add(trial, result, score)

    def may_lead(self, score: Score, trial: int) -> bool:
        """Whether, in a run without noise, this result would go ahead of the leader."""
        return self.leader is None or (score, trial) < (self.leader.score, self.leader.trial)

    def holds(self, trial: int) -> bool:
        """Whether it covers a trial that is known to be of this epoch."""
        if trial in self._state.watches:  # it may have met the next objective, so it ranks nowhere
            return False
        if trial >= self._first_trial and trial not in self._state.beyond:
            return True
        return trial not in self._left_out and self.space.holds(
            self._state.point(trial, self.objective)
        )

    def _average(self, trial: int, score: Score, metrics: dict[str, float]) -> Entry:
        key = self._state.row(trial, self.objective)
        is_added = self._state.manner(trial).origin is Origin.added
        entry = Entry(score, trial, metrics, confirmed=is_added)
        if old := self.means.get(key):
            mean = self.objective.goals.mean(old.metrics, old.samples, metrics)
            if mean_score := self.objective.goals.score(mean):  # opposite infinities have none
                score, metrics = mean_score, mean
            entry = Entry(score, trial, metrics, old.samples + 1, old.trial)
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
    """The feasible leader at some moment."""
    retractions = state.count(Retracted, upto)
    leaders = state.cache.get((best, objective.seq))
    if leaders is None or leaders.retractions != retractions:
        leaders = state.cache[best, objective.seq] = _Leaders(
            Ranking(state, objective), retractions
        )
    leader = leaders.at(upto)
    return leader if leader and not leader.score.violation else None


class _Leaders:
    """Each change of leader, so that following a long run is cheap, and so is going back in it."""

    def __init__(self, ranking: Ranking, retractions: int) -> None:
        self._ranking, self.retractions, self._read = ranking, retractions, 0
        self._changes: list[tuple[int, Entry | None]] = [(0, None)]
        self._lock = threading.Lock()

    def at(self, upto: int) -> Entry | None:
        with self._lock:
            for seq, _ in self._ranking.follow(self._read, upto, leaders=True):
                if self._ranking.leader is not self._changes[-1][1]:
                    self._changes.append((seq, self._ranking.leader))
            self._read = max(self._read, upto)
            return self._changes[bisect_right(self._changes, upto, key=itemgetter(0)) - 1][1]


def pareto_front(candidates: Iterable[Entry]) -> list[Entry]:
    """The feasible entries that no other dominates, in order of the first goal."""
    feasible = [entry for entry in candidates if not entry.score.violation]
    if not feasible:
        return []
    kept = dominance.front(np.array([entry.score.losses for entry in feasible]))
    return sorted(entry for entry, keep in zip(feasible, kept.tolist(), strict=True) if keep)
