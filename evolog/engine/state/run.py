"""The first fold: what has happened in a run, indexed for look-up.

It needs no strategy and no user code. Nearly all of it only ever grows, and every entry carries its
seq, so a reader sees the run at any past moment by passing over later entries. That is why a
History costs nothing to make, and why a thread may read up to some event while more are applied.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import TypeVar

from evolog.engine.state.events import (
    Asked,
    Closed,
    Event,
    Forked,
    ObjectiveSet,
    Opened,
    Proposed,
    Reported,
    Retracted,
    Retried,
    RuledOut,
    Stopped,
    StrategySet,
    Told,
)
from evolog.errors import LogError
from evolog.space import Space

E = TypeVar("E", bound=Event)
_SEQ = attrgetter("seq")


def count(events: Sequence[Event], upto: int) -> int:
    """How many of these events, which are in order, had happened by event `upto`."""
    return bisect_right(events, upto, key=_SEQ)


def latest(events: Sequence[E], upto: int) -> E | None:
    """The last of these events to have happened by event `upto`."""
    index = count(events, upto)
    return events[index - 1] if index else None


class Ledger:
    """A run's events, and indexes into them."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.events: list[Event] = []
        self.openings: list[Opened] = []
        self.forks: list[Forked] = []
        self.objectives: list[ObjectiveSet] = []
        self.strategies: list[StrategySet] = []
        self.stops: list[Stopped] = []
        self.ruled_out: list[RuledOut] = []
        self.retractions: list[Retracted] = []

        # By trial id.
        self.asked: list[Asked] = []
        self.told: list[Told | None] = []
        self.retracted: dict[int, Retracted] = {}
        self.retries: dict[int, list[Retried]] = {}
        self.reports: dict[int, list[Reported]] = {}
        self.by_epoch: dict[int, list[Asked]] = {}

        # These describe the present only.
        self.running: dict[int, bool] = {}
        """The unfinished trials, each with whether an evaluator has it."""
        self.crashes: Counter[int] = Counter()
        """For each trial, how many times the process died while an evaluator had it."""
        self.fatal: set[int] = set()
        """The trials that had the process to themselves when it died."""
        self.last_block: int | None = None
        self.last_turn = 0
        """The last event that may call for a new search."""
        self.values_at: defaultdict[tuple[int, int], dict[int, float]] = defaultdict(dict)
        """For each epoch and step, what each trial reported."""

        self.spaces: dict[int, Space] = {}
        """By the seq of an ObjectiveSet. A writer puts the user's own space, with its objects."""
        self.known_best: tuple[int, int | None] = (0, None)
        """A History's note for the next one: an event, and the best trial at that event."""

        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        """Fold in the next event."""
        if event.seq != len(self.events) + 1:
            raise LogError(f"event {len(self.events) + 1} is missing. Restore it from a copy.")
        try:
            self._index(event)
        except LookupError:
            raise LogError(
                f"event {event.seq} contradicts those before it. Restore it from a copy."
            ) from None
        self.events.append(event)

    def space(self, objective: ObjectiveSet) -> Space:
        """The space that this event set."""
        if objective.seq not in self.spaces:
            self.spaces[objective.seq] = Space.from_data(objective.space)
        return self.spaces[objective.seq]

    def objective_of(self, asked: Asked) -> ObjectiveSet:
        """The problem as it stood when this trial was asked."""
        last = self.objectives[-1]
        if last.seq < asked.seq:
            return last
        return self.objectives[count(self.objectives, asked.seq) - 1]

    def trials_of(self, epoch: int, upto: int) -> list[Asked]:
        """The trials asked in an epoch by event `upto`."""
        asked = self.by_epoch[epoch]
        return asked[: count(asked, upto)]

    def result(self, trial: int, upto: int) -> Told | None:
        """How a trial ended, if it had by event `upto`."""
        told = self.told[trial]
        return told if told and told.seq <= upto else None

    def retraction(self, trial: int, upto: int) -> Retracted | None:
        """A trial's retraction, if there was one by event `upto`."""
        retracted = self.retracted.get(trial)
        return retracted if retracted and retracted.seq <= upto else None

    def curve(self, trial: int, upto: int) -> list[Reported]:
        """What a trial's latest attempt had reported by event `upto`."""
        retried = latest(self.retries.get(trial, ()), upto)
        start = retried.seq if retried else 0
        return [report for report in self.reports.get(trial, ()) if start < report.seq <= upto]

    def _index(self, event: Event) -> None:
        if type(event) is Told:
            del self.running[event.trial]
            self.told[event.trial] = event
        elif isinstance(event, Proposed):
            self._proposed(event)
        else:
            self._index_other(event)

    def _index_other(self, event: Event) -> None:
        match event:
            case Reported():
                self.values_at[self.asked[event.trial].epoch, event.step][event.trial] = event.value
                self.reports.setdefault(event.trial, []).append(event)
            case Retried():
                for report in self.curve(event.trial, event.seq):
                    self.values_at[self.asked[event.trial].epoch, report.step].pop(event.trial, 0)
                self.retries.setdefault(event.trial, []).append(event)
                self.running[event.trial] = True
            case Retracted():
                self.retracted[self.asked[event.trial].trial] = event
                self.retractions.append(event)
            case ObjectiveSet():
                self.by_epoch.setdefault(event.epoch, [])
                self.objectives.append(event)
            case StrategySet():
                self.strategies.append(event)
            case Opened():
                self._blame_crash()
                self.openings.append(event)
            case Stopped():
                self.stops.append(event)
            case Forked():
                self.forks.append(event)
        if type(event) in (ObjectiveSet, StrategySet, Retracted, Stopped):
            self.last_turn = event.seq
        if type(event) in (Opened, Stopped, Forked, Closed):
            self.running = dict.fromkeys(self.running, False)

    def _proposed(self, event: Proposed) -> None:
        if event.block is not None:
            self.last_block = event.block
        if type(event) is RuledOut:
            self.ruled_out.append(event)
        elif type(event) is Asked:
            if event.trial != len(self.asked):
                raise IndexError(event.trial)
            self.told.append(None)
            self.by_epoch[event.epoch].append(event)
            self.asked.append(event)
            self.running[event.trial] = not event.outside

    def _blame_crash(self) -> None:
        for trial, in_flight in self.running.items():
            if in_flight:
                self.crashes[trial] += 1
                if trial in self.retries and self.retries[trial][-1].alone:
                    self.fatal.add(trial)
