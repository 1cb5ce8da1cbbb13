"""A run at one moment, in users' terms."""

import heapq
import math
import reprlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from evolog.engine.outcome import Status, headline
from evolog.engine.state import condition, ranking
from evolog.engine.state.columns import Made
from evolog.engine.state.events import (
    Asked,
    Event,
    ObjectiveSet,
    Opened,
    Origin,
    Retried,
    Stopped,
    StrategySet,
    Thawed,
)
from evolog.engine.state.ranking import Entry
from evolog.engine.state.run import RunState
from evolog.space import Point, Space

_SHORT = reprlib.Repr()
_SHORT.maxdict, _SHORT.maxstring = 10, 80


class Trial(Struct, frozen=True, kw_only=True):
    """One evaluation of one point, as it stood when its history was taken."""

    id: int
    """Its place in the run, from 0."""
    params: dict[str, Any]
    """The values of the active parameters, as the objective gets them."""
    status: Status
    """How it ended, or "running" or "paused"."""
    value: float | None
    """The first goal's metric, with your sign. None unless the trial gave one."""
    metrics: dict[str, Any]
    """All that the objective returned. A bare number is named after the goal, or "value"."""
    epoch: int
    """The version of the objective that it was asked under."""
    error: str | None
    """Why it failed, or was given up or retracted."""
    duration: float | None
    """Seconds spent in the objective, before and after any pauses."""
    origin: Origin
    """Who chose its point: the strategy, you, or the engine."""
    reports: dict[int, float]
    """What `trial.report` gave at each step."""
    samples: int = 1
    """How many results `value` and `metrics` are the mean of: over 1 only in a noisy ranking."""
    feasible: bool = True
    """Whether it has a result that keeps the constraints."""
    folder: Path | None = None
    """Its folder, if it wrote anything there."""

    def to_dict(self) -> dict[str, Any]:
        """The same as plain data that strict JSON can hold. What JSON lacks goes as text."""
        data: dict[str, Any] = strict(asdict(self))
        return data

    def __eq__(self, other: object) -> bool:
        return _same(asdict(self), asdict(other)) if isinstance(other, Trial) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        told = {"value": self.value, "error": headline(self.error) or None}
        shown = {"id": self.id, "status": self.status.value, **told, "params": self.params}
        fields = (f"{name}={_SHORT.repr(x)}" for name, x in shown.items() if x is not None)
        return f"Trial({', '.join(fields)})"


class Snapshot:
    """A run as it stood after one event. Users get it as a `History`, which can also show it."""

    def __init__(self, state: RunState, upto: int, epoch: int | None = None) -> None:
        self.run_state, self.chosen_epoch = state, epoch
        self.seq = upto
        """The last event that this history holds."""

    @cached_property
    def events(self) -> list[Event]:
        """Every event so far, in order."""
        return self.run_state.events(upto=self.seq)

    @cached_property
    def trials(self) -> Sequence[Trial]:
        """Every trial of every epoch, in order of id."""
        return _Trials(self._trial, range(self.run_state.trials(self.seq)))

    @cached_property
    def objective(self) -> ObjectiveSet | None:
        """The event that set the current tag, space and goals."""
        if self.chosen_epoch is not None:
            return self._objectives.get(self.chosen_epoch)
        return self.run_state.latest(ObjectiveSet, self.seq)

    @property
    def strategy(self) -> StrategySet | None:
        """The event that set the current strategy."""
        return self.run_state.latest(StrategySet, self.seq)

    @property
    def space(self) -> Space | None:
        """The current parameters, by name."""
        return self.run_state.space(self.objective) if self.objective else None

    @property
    def epoch(self) -> int:
        """The current objective's number, from 0. Going back to a tag goes back to its number."""
        return self.objective.epoch if self.objective else 0

    @property
    def seed(self) -> int | None:
        """The run's seed."""
        opened = self.run_state.latest(Opened, self.seq)
        return opened.seed if opened else None

    @property
    def state(self) -> condition.Condition:
        """Whether a process holds the run ("running" or "paused"), died ("crashed") or let it go
        ("closed")."""
        return condition.of(self.run_state, self.seq)

    @property
    def stop_reason(self) -> str | None:
        """Why the search last stopped. None if it has begun again since, or crashed."""
        stopped = self.run_state.latest(Stopped, self.seq)
        starts = (self.run_state.latest(kind, self.seq) for kind in (Asked, Retried, Thawed))
        if stopped is None or any(start and start.seq > stopped.seq for start in starts):
            return None
        return stopped.reason

    @cached_property
    def best(self) -> Trial | None:
        """The current epoch's best finished, feasible, unretracted trial in the current space.

        In a noisy run it is the point with the best mean, among those sampled more than once.
        """
        return self._best(self.objective) if self.objective else None

    @cached_property
    def best_by_epoch(self) -> dict[int, Trial | None]:
        """Each epoch's best, under the space and goals that it was last searched with."""
        return {epoch: self._best(self._objectives[epoch]) for epoch in sorted(self._objectives)}

    @cached_property
    def pareto_front(self) -> list[Trial]:
        """The trials that could be `best` and that no other beats in every goal."""
        return [self._ranked(entry) for entry in ranking.pareto_front(self._entries())]

    def ranked(self) -> list[int]:
        """The ids of all the trials that could be `best`, in order."""
        entries = sorted(self._entries(), key=ranking.standing)
        return [entry.trial for entry in entries if not entry.score.violation]

    def point(self, trial: int) -> Point:
        """A trial's parameters as the log spells them, with a label for each choice."""
        state = self.run_state
        return state.point(trial, self.objective_for(state.manner(trial).epoch))

    def objective_for(self, epoch: int) -> ObjectiveSet:
        """The problem by which an epoch's trials are shown."""
        current = self.objective  # which spares a run with many epochs a pass over them
        return current if current and current.epoch == epoch else self._objectives[epoch]

    def top(self, n: int) -> list[Trial]:
        """Up to `n` trials that could be `best`, in order."""
        entries = heapq.nsmallest(n, self._entries(), key=ranking.standing)
        return [self._ranked(entry) for entry in entries if not entry.score.violation]

    @cached_property
    def _objectives(self) -> dict[int, ObjectiveSet]:
        return self.run_state.objectives(self.seq)

    def _entries(self) -> list[Entry]:
        return ranking.entries(self.run_state, self.objective, self.seq) if self.objective else []

    def _best(self, objective: ObjectiveSet) -> Trial | None:
        entry = ranking.best(self.run_state, objective, self.seq)
        return self._ranked(entry) if entry else None

    def _ranked(self, entry: Entry) -> Trial:
        return self._trial(entry.trial, entry.metrics, entry.samples)

    def _trial(self, id: int, mean: dict[str, float] | None = None, samples: int = 1) -> Trial:
        state = self.run_state
        manner, told = state.manner(id), state.told(id, self.seq)
        retracted = state.retraction(id, self.seq)
        objective = self.objective_for(manner.epoch)
        goals = objective.goals
        metrics = mean or (goals.named(goals.read(told)) if told else {})
        done = told is not None and told.status is Status.done
        value = goals.metric(metrics, goals.first, None) if done else None
        score = goals.score(metrics) if done else None
        unended = Status.paused if state.frozen(id, self.seq) else Status.running
        return Trial(
            id=id,
            params=state.space(objective).params(state.point(id, objective)),
            status=Status.retracted if retracted else told.status if told else unended,
            value=None if value is None else float(value),
            metrics={**metrics, **((told and told.extras) or {}), **(mean or {})},
            epoch=manner.epoch,
            error=(retracted.reason or None) if retracted else told.error if told else None,
            duration=state.duration(id, self.seq),
            origin=manner.origin,
            reports={report.step: report.value for report in state.curve(id, self.seq)},
            samples=samples,
            feasible=score is not None and not score.violation,
            folder=self.folder(id),
        )

    def folder(self, trial: int) -> Path | None:
        """A trial's folder, if it wrote anything there."""
        return None  # for a History to find, since the state has no business with the disk


def strict(value: Any) -> Any:
    """A value with text in place of what JSON lacks, such as infinity or a choice's object."""
    if isinstance(value, dict):
        return {str(name): strict(x) for name, x in value.items()}
    if isinstance(value, np.ndarray):
        return strict(value.tolist())
    if isinstance(value, list | tuple):
        return [strict(x) for x in value]
    is_odd_number = isinstance(value, float) and not math.isfinite(value)
    if is_odd_number or isinstance(value, str | PurePath):
        return str(value)
    return value if isinstance(value, int | float | None) else repr(value)


def _same(one: Any, other: Any) -> bool:
    """Equality that takes arrays as wholes."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(x, other[name]) for name, x in one.items())
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return one is other or (type(one) is type(other) and np.array_equal(one, other))
    return one is other or bool(one == other)


class _Trials(Made[Trial]):
    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 20 else f"<{len(self)} trials>"
