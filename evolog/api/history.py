"""A run as users read it."""

import heapq
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from msgspec import Struct

from evolog.engine.outcome import Status
from evolog.engine.state import ranking
from evolog.engine.state.events import Event, ObjectiveSet, Origin, StrategySet
from evolog.engine.state.goals import Goals
from evolog.engine.state.ranking import Entry
from evolog.engine.state.run import Ledger, count, latest
from evolog.errors import UsageError
from evolog.extras import require
from evolog.space import Space

if TYPE_CHECKING:
    import pandas as pd


class Trial(Struct, frozen=True, kw_only=True):
    """One evaluation of one point."""

    id: int
    params: dict[str, Any]
    status: Status
    value: float | None
    """The first goal's metric, with the user's sign. None unless the trial gave one."""
    metrics: dict[str, Any]
    """All that the objective returned. A bare number is named after the goal, or "value"."""
    epoch: int
    error: str | None
    """Why it failed, or was given up or retracted."""
    duration: float | None
    """Seconds spent in the objective."""
    origin: Origin
    reports: dict[int, float]
    """What `trial.report` gave at each step."""
    samples: int = 1
    """How many results `value` and `metrics` are the mean of: over 1 only in a noisy ranking."""


class History:
    """A run as it stood after one event. It never changes, even while the run goes on.

    history = evolog.replay("run.db")
    history.best.params, history.at(100).best.value
    """

    def __init__(self, ledger: Ledger, upto: int) -> None:
        self.ledger = ledger
        self.seq = upto
        """The last event that this history holds."""

    def at(self, upto: int) -> "History":
        """The same run after event `upto`, or this history if that lies beyond it."""
        if isinstance(upto, bool) or not hasattr(upto, "__index__") or upto < 0:
            raise UsageError(f"upto={upto!r} must be the number of an event, counted from 1.")
        return History(self.ledger, min(upto, self.seq))

    @cached_property
    def events(self) -> list[Event]:
        """Every event so far, in order."""
        return self.ledger.events[: self.seq]

    @cached_property
    def trials(self) -> Sequence[Trial]:
        """Every trial of every epoch, in order of id."""
        return _Trials(self)

    @cached_property
    def objective(self) -> ObjectiveSet | None:
        """The event that set the current tag, space and goals."""
        return latest(self.ledger.objectives, self.seq)

    @property
    def strategy(self) -> StrategySet | None:
        """The event that set the current strategy."""
        return latest(self.ledger.strategies, self.seq)

    @property
    def space(self) -> Space | None:
        """The current parameters, by name."""
        return self.ledger.space(self.objective) if self.objective else None

    @property
    def epoch(self) -> int:
        """The current objective's number, from 0. Going back to a tag goes back to its number."""
        return self.objective.epoch if self.objective else 0

    @property
    def seed(self) -> int | None:
        """The run's seed."""
        opened = latest(self.ledger.openings, self.seq)
        return opened.seed if opened else None

    @property
    def stop_reason(self) -> str | None:
        """Why the search last stopped. None if it has begun again since, or crashed."""
        stopped = latest(self.ledger.stops, self.seq)
        asked = latest(self.ledger.asked, self.seq)
        retries = (latest(events, self.seq) for events in list(self.ledger.retries.values()))
        if stopped is None or any(e and e.seq > stopped.seq for e in (asked, *retries)):
            return None
        return stopped.reason

    @cached_property
    def best(self) -> Trial | None:
        """The current epoch's best finished, feasible, unretracted trial in the current space.

        In a noisy run it is the point with the best mean, among those sampled more than once.
        """
        entry = self._best_entry()
        return self._ranked(entry) if entry else None

    @cached_property
    def best_by_epoch(self) -> dict[int, Trial | None]:
        """Each epoch's best, under the space and goals that the epoch last had."""
        bests = {
            epoch: ranking.best(ranking.entries(self.ledger, objective, self.seq))
            for epoch, objective in self._objectives.items()
        }
        return {epoch: self._ranked(entry) if entry else None for epoch, entry in bests.items()}

    @cached_property
    def pareto_front(self) -> list[Trial]:
        """The trials that could be `best` and that no other beats in every goal."""
        return [self._ranked(entry) for entry in ranking.pareto_front(self._entries())]

    def top(self, n: int) -> list[Trial]:
        """Up to `n` trials that could be `best`, in order."""
        entries = heapq.nsmallest(n, self._entries(), key=ranking.standing)
        return [self._ranked(entry) for entry in entries if not entry.score.violation]

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each trial. Needs the `tables` extra."""
        require("tables", "pandas")
        from evolog.tables import to_dataframe

        return to_dataframe(self)

    def __repr__(self) -> str:
        best = self.best and self.best.value
        return f"<History of {len(self.trials)} trials, epoch {self.epoch}, best {best}>"

    def _repr_html_(self) -> str:
        from evolog.api.summary import as_html

        return as_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.events, self.space)

    @cached_property
    def _objectives(self) -> dict[int, ObjectiveSet]:
        objectives = self.ledger.objectives
        return {event.epoch: event for event in objectives[: count(objectives, self.seq)]}

    def _entries(self) -> list[Entry]:
        return (
            list(ranking.entries(self.ledger, self.objective, self.seq)) if self.objective else []
        )

    def _best_entry(self) -> Entry | None:
        """Go on from the last answer where it still holds, so that polling a long run is cheap."""
        ledger, objective = self.ledger, self.objective
        if objective is None:
            return None
        after, trial = ledger.known_best
        retracted = latest(ledger.retractions, self.seq)
        valid_from = max(objective.seq, retracted.seq if retracted else 0)
        if objective.noisy or not valid_from <= after <= self.seq:
            after, trial = 0, None
        best = ranking.best(ranking.entries(ledger, objective, self.seq, after))
        if trial is not None and (told := ledger.told[trial]):
            known = ranking.Scorer(ledger, objective).add(ledger.asked[trial], told)
            best = ranking.best(filter(None, (known, best)))
        ledger.known_best = self.seq, best.trial if best else None
        return best

    def _ranked(self, entry: Entry) -> Trial:
        return self._trial(entry.trial, entry.metrics, entry.samples)

    def _trial(self, id: int, mean: dict[str, float] | None = None, samples: int = 1) -> Trial:
        asked, told = self.ledger.asked[id], self.ledger.result(id, self.seq)
        retracted = self.ledger.retraction(id, self.seq)
        objective = self._objectives[asked.epoch]
        metrics = mean or (told.metrics if told else {})
        done = told is not None and told.status is Status.done
        return Trial(
            id=id,
            params=self.ledger.space(objective).params(asked.point),
            status=Status.retracted if retracted else told.status if told else Status.running,
            value=Goals.metric(metrics, objective.goals.first, None) if done else None,
            metrics={**metrics, **((told and told.extras) or {})},
            epoch=asked.epoch,
            error=(retracted.reason or None) if retracted else told.error if told else None,
            duration=told.duration if told else None,
            origin=asked.origin,
            reports={report.step: report.value for report in self.ledger.curve(id, self.seq)},
            samples=samples,
        )


class _Trials(Sequence[Trial]):
    """Trials made on demand, so that a long run's History takes no room of its own."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._ids = range(count(history.ledger.asked, history.seq))

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, index: int) -> Trial: ...
    @overload
    def __getitem__(self, index: slice) -> list[Trial]: ...
    def __getitem__(self, index: int | slice) -> Trial | list[Trial]:
        if isinstance(index, slice):
            return [self._history._trial(id) for id in self._ids[index]]
        return self._history._trial(self._ids[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 20 else f"<{len(self)} trials>"


def _restore(events: list[Event], space: Space | None) -> History:
    ledger = Ledger(events)
    if space:
        ledger.spaces[ledger.objectives[-1].seq] = space
    return History(ledger, len(events))
