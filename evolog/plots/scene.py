"""A run at one moment as arrays, which is what every chart draws from."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from evolog.api.history import History
from evolog.engine.outcome import Status
from evolog.engine.state import ranking
from evolog.engine.state.events import ObjectiveSet, Retracted
from evolog.engine.state.goals import Score
from evolog.engine.state.run import RunState
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.plots.trace import Sample, Trace

Array = NDArray[Any]

GOLDEN = (5**0.5 - 1) / 2


class Results(NamedTuple):
    """Scored trials under one objective. Each array has a row for each."""

    ids: Array
    losses: Array
    """A column for each goal, negated where the goal is to maximize."""
    counts: Array
    """Whether the trial could be best: it is feasible and inside the space."""

    @classmethod
    def of(cls, rows: Sequence[tuple[int, Score, bool]], objective: ObjectiveSet) -> Self:
        """From each trial's id and score, and whether the objective covers it."""
        losses = np.array([score.losses for _, score, _ in rows], float)
        return cls(
            np.array([id for id, _, _ in rows], int),
            losses.reshape(-1, len(objective.goals.directions)),
            np.array([covered and not score.violation for _, score, covered in rows], bool),
        )

    def take(self, which: Array) -> "Results":
        """The rows that a mask or an array of positions picks."""
        return Results(self.ids[which], self.losses[which], self.counts[which])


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
        state, nothing = self.run_state, (0, Results.of([], objective), np.empty(0))
        read, results, seqs = self._scored.get(objective.seq, nothing)
        if done := state.results(objective.epoch, upto, after=read):
            covers = ranking.Ranking(state, objective).covers
            scored = [(t, s) for t in done if (s := objective.goals.score_of(t))]
            rows = [(t.trial, s, covers(state.asked(t.trial))) for t, s in scored]
            new = Results.of(rows, objective)
            results = Results(*map(np.concatenate, zip(results, new, strict=True)))
            seqs = np.append(seqs, [told.seq for told, _ in scored])
            self._scored[objective.seq] = upto, results, seqs
        return results, seqs


class Epoch:
    """An epoch's results, judged by the space and the goals that it last had."""

    def __init__(self, digest: Digest, objective: ObjectiveSet, upto: int) -> None:
        self.objective = objective
        self.results = digest.results(objective, upto)
        self.values: Array = objective.goals.sign * self.results.losses[:, 0]
        """The first goal's metric for each result."""
        self._state, self._upto = digest.run_state, upto

    @cached_property
    def contenders(self) -> Results:
        """What could be best, in order of id. In a noisy run: each point's mean."""
        if not self.objective.noisy:
            return self.results.take(self.results.counts)
        return Results.of([(e.trial, e.score, True) for e in self.means], self.objective)

    @cached_property
    def improvements(self) -> Results:
        """The contenders that beat all before them. The last is the epoch's best."""
        ids, losses, _ = self.contenders
        if self.objective.noisy:
            order = sorted(range(len(ids)), key=lambda row: ranking.standing(self.means[row]))
            return self.contenders.take(_records(np.array(order, int)))
        # Only these can be records, and there are few enough to sort at every move of a slider.
        near = self.contenders.take(losses[:, 0] == np.minimum.accumulate(losses[:, 0]))
        return near.take(_records(np.lexsort(near.losses.T[::-1])))

    def shown(self, limit: int) -> Array:
        """The rows of `results` to draw: about `limit` of them, and every improvement."""
        return thin(self.results.ids, limit, keep=self.improvements.ids)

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

    def tips(self, ids: Array) -> list[str]:
        """What to say of each of these scored trials when the pointer is over it."""
        pairs = zip(ids.tolist(), self.values[ids].tolist(), strict=True)
        return [f"trial {id}: {value:.6g}" for id, value in pairs]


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
