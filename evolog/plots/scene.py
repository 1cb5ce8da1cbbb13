"""A run at one moment as arrays, which is what every chart draws from."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import chain, compress, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from evolog.api.history import History
from evolog.api.summary import brief, unfinished
from evolog.engine.outcome import Status
from evolog.engine.state import dominance, ranking
from evolog.engine.state.events import ObjectiveSet, Retracted
from evolog.engine.state.goals import VALUE, Score
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.run import RunState
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.plots.trace import Sample, Trace

Array = NDArray[Any]

GOLDEN = (5**0.5 - 1) / 2


class Standing(StrEnum):
    """What a trial's result counts for. The values are the legends' words."""

    best = "best"
    front = "on the front"
    eligible = "trial"
    infeasible = "infeasible"
    outside = "not eligible"
    """It lies outside the space as that is now, or its score no longer holds."""
    old = "other epoch"
    unscored = "no score"


class Results(NamedTuple):
    """Scored trials under one objective. Each array has a row for each."""

    ids: Array
    losses: Array
    """A column for each goal, negated where the goal is to maximize."""
    counts: Array
    """Whether the trial could be best: it is feasible and inside the space."""
    feasible: Array

    @classmethod
    def of(
        cls, objective: ObjectiveSet, ids: Sequence[int], scores: Sequence[Score], covered: Any
    ) -> Self:
        """From each trial's id and score, and whether the objective covers it."""
        losses = np.fromiter(chain.from_iterable(map(itemgetter(1), scores)), float)
        losses = losses.reshape(-1, len(objective.goals.directions))
        feasible = np.fromiter(map(itemgetter(0), scores), float) == 0
        return cls(np.array(ids, int), losses, feasible & np.array(covered, bool), feasible)

    def take(self, which: Array) -> "Results":
        """The rows that a mask or an array of positions picks."""
        return Results(*(column[which] for column in self))


class Digest:
    """What is worth keeping from one scene of a run to the next. It scores each result once."""

    def __init__(self, state: RunState, strategies: Iterable[type[Strategy]] = ()) -> None:
        self.run_state = state
        self.trace = Trace(state, strategies)
        self._scored: dict[int, tuple[int, Results, Array]] = {}
        """By an objective's seq: how far it has read, the scored results, and their seqs."""

    def results(self, objective: ObjectiveSet, upto: int) -> Results:
        """The unretracted results of the objective's epoch by event `upto`, in order of id."""
        results, seqs = self._score(objective, upto)
        retracted = [event.trial for event in self.run_state.every(Retracted, upto)]
        (rows,) = np.nonzero((seqs <= upto) & ~np.isin(results.ids, retracted))
        return results.take(rows[np.argsort(results.ids[rows], kind="stable")])

    def _score(self, objective: ObjectiveSet, upto: int) -> tuple[Results, Array]:
        nothing = 0, Results.of(objective, [], [], []), np.empty(0)
        read, results, seqs = self._scored.get(objective.seq, nothing)
        if upto <= read:
            return results, seqs
        holds, parts, moments = ranking.Ranking(self.run_state, objective).holds, [results], [seqs]
        for told, trials, numbers in self.run_state.result_columns(objective, upto, read):
            scores = objective.goals.scores(numbers)
            ids = [*compress(trials, scores)]
            parts.append(Results.of(objective, ids, [*filter(None, scores)], [*map(holds, ids)]))
            moments.append(np.fromiter(compress(told, scores), int))
        results = Results(*map(np.concatenate, zip(*parts, strict=True)))
        self._scored[objective.seq] = upto, results, (seqs := np.concatenate(moments))
        return results, seqs


class Epoch:
    """An epoch's results, judged by the space and the goals that it last had."""

    def __init__(self, digest: Digest, objective: ObjectiveSet, upto: int) -> None:
        self.objective = objective
        self.results = digest.results(objective, upto)
        directions = objective.goals.directions.values()
        self.signs: Array = np.array([1 if x == "minimize" else -1 for x in directions])
        """What turns each goal's loss into its metric."""
        self.values: Array = objective.goals.sign * self.results.losses[:, 0]
        """The first goal's metric for each result."""
        self._state, self._upto = digest.run_state, upto

    @cached_property
    def contenders(self) -> Results:
        """What could be best, in order of id. In a noisy run: each point's mean."""
        if not self.objective.noisy:
            return self.results.take(self.results.counts)
        ids, scores = [e.trial for e in self.means], [e.score for e in self.means]
        return Results.of(self.objective, ids, scores, True)

    @cached_property
    def front(self) -> Results:
        """The contenders that no other beats in every goal. With one goal there are none."""
        losses = self.contenders.losses
        return self.contenders.take(
            dominance.front(losses) if losses.shape[1] > 1 else np.arange(0)
        )

    @cached_property
    def improvements(self) -> Results:
        """The contenders that beat all before them. The last is the epoch's best."""
        ids, losses = self.contenders[:2]
        if self.objective.noisy:
            order = sorted(range(len(ids)), key=lambda row: ranking.standing(self.means[row]))
            return self.contenders.take(_records(np.array(order, int)))
        # Only these can be records, and there are few enough to sort at every move of a slider.
        near = self.contenders.take(losses[:, 0] == np.minimum.accumulate(losses[:, 0]))
        return near.take(_records(np.lexsort(near.losses.T[::-1])))

    def shown(self, limit: int) -> Array:
        """The rows of `results` to draw: about `limit` of them, and every improvement.

        The front is thinned apart from the rest, as it may be a small part of them.
        """
        front = self.front.ids[thin(self.front.ids, limit // 2)]
        return thin(self.results.ids, limit, keep=np.append(self.improvements.ids, front))

    def metrics(self, ids: Array) -> Array:
        """A row for each of these results, with each goal's metric."""
        metrics: Array = self.signs * self.results.losses[np.searchsorted(self.results.ids, ids)]
        return metrics

    @cached_property
    def means(self) -> list[ranking.Entry]:
        """In a noisy run, the feasible points, in order of their latest trials."""
        entries = ranking.entries(self._state, self.objective, self._upto)
        return sorted((e for e in entries if not e.score.violation), key=lambda e: e.trial)


class Scene(History):
    """A History with what charts need. Scenes that share a Digest are quick to make."""

    def __init__(
        self, digest: Digest, upto: int, patient: bool = True, epoch: int | None = None
    ) -> None:
        """Unless `patient`, use only as much of the strategy's trace as is there already."""
        super().__init__(digest.run_state, upto, epoch)
        self._digest, self._patient = digest, patient

    @classmethod
    def of(cls, history: History, strategies: Iterable[type[Strategy]] = ()) -> "Scene":
        """The scene that a user's history stands for."""
        if not isinstance(history, History):
            raise UsageError(
                f"A chart takes a History, not {history!r}. Read one with evolog.replay(path)."
            )
        if isinstance(history, Scene):
            return history
        return cls(Digest(history.run_state, strategies), history.seq, epoch=history.chosen_epoch)

    @cached_property
    def epochs(self) -> dict[int, Epoch]:
        """Every epoch so far, by number."""
        return {n: Epoch(self._digest, o, self.seq) for n, o in sorted(self._objectives.items())}

    @property
    def current(self) -> Epoch | None:
        """The current epoch, if it has a result with a finite value."""
        epoch = self.epochs.get(self.epoch)
        return epoch if epoch and np.isfinite(epoch.values).any() else None

    @cached_property
    def statuses(self) -> list[Status]:
        """Each trial's status."""
        return self.run_state.statuses(self.seq)

    @cached_property
    def conditions(self) -> list[str]:
        """The same, with "interrupted" for those that a stop or a crash has left with no worker."""
        conditions: list[str] = [*self.statuses]
        for row in unfinished(self):
            if row["phase"] is Phase.interrupted:
                conditions[row["id"]] = Phase.interrupted.value
        return conditions

    @cached_property
    def samples(self) -> list[Sample]:
        """What the strategy held at moments up to this one."""
        if self._patient:
            self._digest.trace.finish(self.seq)
        return [sample for sample in self._digest.trace.samples if sample.seq <= self.seq]

    @cached_property
    def values(self) -> Array:
        """Each trial's value by id, and NaN where it has none."""
        values = np.full(len(self.trials), np.nan)
        for epoch in self.epochs.values():
            values[epoch.results.ids] = epoch.values
        return values

    @cached_property
    def stretches(self) -> list[tuple[int, int, int]]:
        """The epoch, first trial and end of each spell in one epoch. An epoch may have several."""
        objectives = self.run_state.every(ObjectiveSet, self.seq)
        changes = [*objectives[:1], *(b for a, b in pairwise(objectives) if b.epoch != a.epoch)]
        edges = [*(self.run_state.trials(change.seq) for change in changes), len(self.trials)]
        return [(event.epoch, *span) for event, span in zip(changes, pairwise(edges), strict=True)]

    @cached_property
    def records(self) -> list[tuple[Array, Array]]:
        """The corners of each stretch's line of the best so far, as trials and values."""
        records = []
        for number, first, end in self.stretches:
            epoch = self.epochs[number]
            ids, losses = epoch.improvements[:2]
            start, stop = np.searchsorted(ids, [first, end - 1], side="right")
            steps = [*range(max(start - 1, 0), stop), stop - 1] if stop and first < end else []
            trials = np.append(np.maximum(ids[steps[:-1]], first), end - 1)[: len(steps)]
            records.append((trials, epoch.objective.goals.sign * losses[steps, 0]))
        return records

    @property
    def leader(self) -> Array:
        """The id of the best trial or else of the latest result, if the epoch has one."""
        if (epoch := self.current) is None:
            return np.arange(0)
        return (epoch.improvements if len(epoch.improvements.ids) else epoch.results).ids[-1:]

    @property
    def front(self) -> Array:
        """The ids on the current epoch's Pareto front, if it has several goals."""
        return self.epochs[self.epoch].front.ids if self.epochs else np.arange(0)

    @cached_property
    def standings(self) -> Array:
        """Each trial's Standing, by id."""
        code = {standing: n for n, standing in enumerate(Standing)}
        codes = np.full(len(self.trials), code[Standing.unscored])
        for number, epoch in self.epochs.items():
            ids, _, counts, feasible = epoch.results
            codes[ids] = code[Standing.outside if number == self.epoch else Standing.old]
            if number == self.epoch:
                codes[ids[~feasible]] = code[Standing.infeasible]
                codes[ids[counts]] = code[Standing.eligible]
                codes[epoch.front.ids] = code[Standing.front]
                codes[epoch.improvements.ids[-1:]] = code[Standing.best]
        standings: Array = np.array([*Standing], object)[codes]
        return standings

    def about(self, ids: Array) -> dict[str, list[Any]]:
        """The columns that every mark of a trial has: its id for a click, and its tooltip."""
        return {"trial": ids.tolist(), "tip": [*map(self._tip, ids.tolist())]}

    def _tip(self, id: int) -> str:
        if (standing := self.standings[id]) is Standing.unscored:
            return f"trial {id}: {self.conditions[id]}"
        epoch = self.epochs[self.run_state.manner(id).epoch]
        metrics = map(named, epoch.objective.goals.directions, epoch.metrics(np.array(id)).tolist())
        remark = "" if standing is Standing.eligible else f" ({standing})"
        return f"trial {id}: {', '.join(metrics)}{remark}"


def goal_names(scenes: Iterable[Scene]) -> str:
    """The title of an axis that has the first goal of all their epochs."""
    names = (epoch.objective.goals.first for scene in scenes for epoch in scene.epochs.values())
    return ", ".join(dict.fromkeys(names))


def named(goal: str, value: float) -> str:
    """A goal's metric as text, after its name if it has one."""
    return f"{value:.6g}" if goal == VALUE else f"{brief(goal)} {value:.6g}"


def thin(ids: Array, limit: int, keep: Array | Sequence[int] = ()) -> Array:
    """The positions of about `limit` evenly spread ids, and of all those in `keep`.

    An id's chance depends on it alone, so dots don't jump about as a run grows.
    """
    (rows,) = np.nonzero((ids * GOLDEN % 1 * len(ids) < limit) | np.isin(ids, keep))
    return rows


def _records(order: Array) -> Array:
    """A mask of the rows that come earlier in `order` than every row above them."""
    places = np.argsort(order)
    mask: Array = places == np.minimum.accumulate(places)
    return mask
