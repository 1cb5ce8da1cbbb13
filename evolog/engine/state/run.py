"""The fold: what has happened in a run, as answers to questions.

Nothing outside this package knows how the answers are stored. Callers name a trial by its id, and
those who want many ask for a whole column at once.

Most questions take `upto`, the seq of an event, and answer for that moment. That works because
entries are only ever added, each with its seq. So a snapshot costs nothing to make, and a thread
may read up to some event while more are applied. The few without `upto` describe the present.
"""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from evolog.engine.outcome import FAILURES, Status
from evolog.engine.state import lifecycle
from evolog.engine.state.attempts import Attempts
from evolog.engine.state.blocks import Asks, Tells, is_plain
from evolog.engine.state.columns import Made, Stretch
from evolog.engine.state.events import (
    Asked,
    Checked,
    Closed,
    Enqueued,
    Event,
    Forked,
    Frozen,
    Identified,
    Keyed,
    Leased,
    ObjectiveSet,
    Opened,
    Origin,
    Proposed,
    Reported,
    Requeued,
    Result,
    Retracted,
    Retried,
    RuledOut,
    Steered,
    Stopped,
    Thawed,
    Told,
)
from evolog.engine.state.lifecycle import IllegalEvent, Move, Phase
from evolog.engine.state.timeline import NOW as NOW
from evolog.engine.state.timeline import between, count, latest
from evolog.space import Point, Row

E = TypeVar("E", bound=Event)

CHUNK = 4096

# Looking a member up in its enum costs more than the rest of a move.
_ASK, _TELL, _UNASKED, _DONE = Move.ask, Move.tell, Phase.unasked, Status.done
_AFTER_TELL = {x: moves[_TELL] for x, moves in lifecycle.MOVES.items() if _TELL in moves}
_RUNNING = {Phase.running}
_UNENDED = array("q", [-1])
_ROUTINE = (Reported, RuledOut, Retried, Frozen, Requeued, Checked, Leased, Keyed)


class RunState(Attempts):
    """A run's events so far. It needs no strategy and no user code."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        super().__init__()
        self.file: PurePath | None = None
        """The log that these events are in, if any."""
        self.found_dead: int | None = None
        """The event after which a reader last found that the run's holder was gone."""
        self.cache: dict[Any, Any] = {}
        """For readers to keep what they have derived. Any entry may be dropped."""

        # Columns, by trial id.
        self._places = array("q")
        """Where its end is among all the ends, or -1."""
        self._phases: list[Phase] = []

        # What only some trials have.
        self._unfinished: set[int] = set()
        self._retractions: dict[int, Retracted] = {}
        self._paused: set[int] = set()
        self._voided: dict[int, list[tuple[Told, int]]] = {}
        """Failures that were taken back, each with the seq of its Requeued."""
        self._voidings: list[Requeued] = []
        self._crashes: Counter[int] = Counter()
        self._died_alone: set[int] = set()
        self._leases: dict[int, Leased] = {}
        self._reclaimed: dict[int, int] = {}
        """The seq at which a search took each over from a server's workers."""
        self._keys: dict[str, Keyed] = {}
        self._dequeued: list[Proposed] = []
        self.watches: set[int] = set()
        """The trials that `watch` made."""

        # By epoch.
        self._asks: dict[int, array[int]] = {}
        self._results: dict[int, array[int]] = {}
        """The places of the done trials' ends."""
        self._epoch = self._epoch_from = 0
        """The epoch of the latest trial, and the first of its unbroken run of trials."""

        self.last_upheaval = 0
        """The last event that was not about the progress of one trial."""
        self.last_steered = 0
        for event in events:
            self.apply(event)

    # An epoch's trials

    def asks(self, epoch: int, upto: int = NOW) -> Sequence[Asked]:
        """An epoch's trials, in order of id."""
        ids = self._asks[epoch]
        return Made(lambda n: self._asked.event(ids[n]), range(bisect_left(ids, self.trials(upto))))

    def ids(self, epoch: int, upto: int = NOW) -> Sequence[int]:
        """The same as ids, at less cost."""
        ids = self._asks[epoch]
        return ids[: bisect_left(ids, self.trials(upto))]

    def results(self, epoch: int, upto: int = NOW, after: int = 0) -> Sequence[Told]:
        """The results of an epoch's done trials as they came, whether or not retracted since."""
        places = self._results[epoch]
        return Made(lambda n: self._told.event(places[n]), self._span(epoch, upto, after))

    def result_columns(
        self, objective: ObjectiveSet, upto: int = NOW, after: int = 0
    ) -> Iterator[tuple[Sequence[int], Sequence[int], Sequence[Result]]]:
        """The same as seqs, trials and results as a problem reads them, in chunks."""
        epoch, goals = objective.epoch, objective.goals
        span, told = self._span(epoch, upto, after), self._told
        for start in span[::CHUNK]:
            places = self._results[epoch][start : min(start + CHUNK, span.stop)]
            seqs, trials, results = (
                _picked(x, places) for x in (told.seqs, told.trials, told.results)
            )
            if goals.constraints and told.whole:
                wholes = zip(map(told.whole.get, places), results, strict=True)
                results = [goals.read(whole) if whole else x for whole, x in wholes]
            yield seqs, trials, results

    def _span(self, epoch: int, upto: int, after: int) -> range:
        return range(
            *(bisect_left(self._results[epoch], self._told.count(x)) for x in (after, upto))
        )

    # Steering

    def queue(self, upto: int = NOW) -> Sequence[Enqueued]:
        """The enqueued points that have yet to have their turn."""
        last = latest(self._dequeued, upto)
        return self.every(Enqueued, upto, after=(last and last.enqueued) or 0)

    def keyed(self, key: str | None) -> Keyed | None:
        """What came of the command with this key, if there was one."""
        return None if key is None else self._keys.get(key)

    # One trial

    def lease(self, trial: int) -> Leased | None:
        """The lease of its latest attempt, while it is open."""
        return self._leases.get(trial)

    def is_outside(self, trial: int, upto: int = NOW) -> bool:
        """Whether it was handed out, and no evaluator had taken it over."""
        is_reclaimed = trial in self._reclaimed and self._reclaimed[trial] <= upto
        return self.manner(trial).outside and not is_reclaimed

    def asked(self, trial: int, under: ObjectiveSet | None = None) -> Asked:
        """How it began, perhaps with its point as it is `under` a later problem."""
        asked = self._asked.event(trial)
        is_changed = under and self._defaults and asked.seq < under.seq
        return replace(asked, point=self.point(trial, under)) if under and is_changed else asked

    def point(self, trial: int, under: ObjectiveSet) -> Point:
        """Its point, with the parameters that a later problem has added.

        Each has the first default that it was given, unless checks have refuted that one.
        """
        point = self._asked.point(trial)
        if not self._defaults or (asked := self._asked.seq(trial)) > under.seq:
            return point
        defaults: Point = {}
        for seq, each in self._defaults:
            more = each | defaults if asked < seq <= under.seq else defaults
            if not any(wrong.items() <= more.items() for wrong in under.refuted):
                defaults = more
        return self.space(under).completed(point, defaults)

    def points(self, stretch: Stretch, under: ObjectiveSet) -> list[Point]:
        """The same for many."""
        trials, manner, space = stretch
        if manner.stray or (self._defaults and self._asked.seq(trials.start) < under.seq):
            return [self.point(trial, under) for trial in trials]
        return space.points_of(self._asked.rows[trials.start : trials.stop])

    def row(self, trial: int, under: ObjectiveSet) -> Row:
        """Its point in the terms of a problem whose space holds it."""
        if self._asked.seq(trial) > under.seq:
            return self._asked.rows[trial]
        return self.space(under).row(self.point(trial, under))

    def told(self, trial: int, upto: int = NOW) -> Told | None:
        """How it ended, if it had."""
        place = self._places[trial]
        if place >= 0 and self._told.seqs[place] <= upto:
            return self._told.event(place)
        return next((t for t, end in self._voided.get(trial, ()) if t.seq <= upto < end), None)

    def is_void(self, told: Told, upto: int) -> bool:
        """Whether this failure had been taken back."""
        return any(t.seq == told.seq and end <= upto for t, end in self._voided.get(told.trial, ()))

    def retraction(self, trial: int, upto: int = NOW) -> Retracted | None:
        """Its retraction, if there was one."""
        retracted = self._retractions.get(trial)
        return retracted if retracted and retracted.seq <= upto else None

    def objective_of(self, trial: int) -> ObjectiveSet:
        """The problem as it stood when the trial was asked."""
        return self.objective(self._asked.seq(trial))

    def frozen(self, trial: int, upto: int = NOW) -> Frozen | None:
        """Its last pause, if it was still in that."""
        last = latest(self._freezes.get(trial, ()), upto)
        is_over = not last or self.began_at(trial, upto) > last.seq or self.told(trial, upto)
        return None if is_over else last

    def duration(self, trial: int, upto: int = NOW) -> float | None:
        """Its seconds in the objective, up to its end or its last pause."""
        stretches = filter(None, (*self.freezes(trial, upto), self.told(trial, upto)))
        seconds = [x.duration for x in stretches if x.duration is not None]
        return sum(seconds) if seconds else None

    def phase(self, trial: int) -> Phase:
        """Where it stands in its lifecycle. Any whole number will do for an id."""
        return self._phases[trial] if 0 <= trial < len(self._phases) else Phase.unasked

    def crashes(self, trial: int) -> int:
        """How many times the process has died over the trial since that last got further."""
        return self._crashes[trial]

    def died_alone(self, trial: int) -> bool:
        """Whether the process once died while the trial had it to itself."""
        return trial in self._died_alone

    # Many trials

    def trials(self, upto: int = NOW) -> int:
        """How many had been asked."""
        return len(self._phases) if upto == NOW else self._asked.count(upto)

    def finished(self) -> int:
        """How many have ended or are paused, so that nobody waits for them."""
        return len(self._phases) - len(self._unfinished) + len(self._paused)

    def unfinished(self, phase: Phase) -> list[int]:
        """The ids of those that are running, interrupted, outside or paused."""
        return sorted(trial for trial in self._unfinished if self._phases[trial] is phase)

    def last_block(self, upto: int) -> int | None:
        """The number of the latest block that a point had been taken from."""
        kinds = self.backward(Asked, upto), self.backward(RuledOut, upto)
        lasts = (next((x.block for x in each if x.block is not None), None) for each in kinds)
        return max((block for block in lasts if block is not None), default=None)

    def are_running(self, trials: Sequence[int], under: ObjectiveSet) -> bool:
        """Whether evaluators have all of these, and they were asked since a problem was set."""
        are_recent = self._asked.seq(min(trials)) > under.seq
        return are_recent and {*map(self._phases.__getitem__, trials)} == _RUNNING

    def rare_ends(self, upto: int = NOW, after: int = 0) -> list[Told]:
        """The ends between two moments that are more than a done trial's numbers."""
        return between([*self._told.whole.values()], after, upto)

    def voidings(self, upto: int) -> int:
        """How many failures had been taken back."""
        return count(self._voidings, upto)

    def statuses(self, upto: int = NOW) -> list[Status]:
        """The status of every trial, by id."""
        places = np.array(self._places[: self.trials(upto)])
        is_ended = (places >= 0) & (places < (ends := self._told.count(upto)))
        statuses = [*map((Status.running, Status.done).__getitem__, is_ended.tolist())]
        for place, whole in self._told.whole.copy().items():
            if place < ends and self._places[whole.trial] == place:
                statuses[whole.trial] = whole.status
        for trial in self._voided.copy():
            if told := self.told(trial, upto):
                statuses[trial] = told.status
        for trial in self._freezes.copy():
            if self.frozen(trial, upto):
                statuses[trial] = Status.paused
        for retracted in self.every(Retracted, upto):
            statuses[retracted.trial] = Status.retracted
        return statuses

    # Folding

    def apply(self, event: Event) -> None:
        """Take in the next event or block, or raise an IllegalEvent and change nothing."""
        if event.seq != self.seq + 1:
            raise IllegalEvent(f"event {self.seq + 1} is missing")
        if type(event) is Tells:
            self._end(event, None)
        elif type(event) is Asks:
            self._begin(event)
        elif type(event) is Told:
            self._end(Tells.of(event), None if is_plain(event) else event)
        elif type(event) is Asked:
            self._begin(Asks.of(event, self.current_space()))
        else:
            self._apply_rare(event)
            self._add(event)

    def _move(self, trial: int, move: Move) -> None:
        self._phases[trial] = lifecycle.after(trial, self.phase(trial), move)

    def _begin(self, asks: Asks) -> None:
        first, manner, count = asks.trial, asks.manner, len(asks.rows)
        trials = range(first, first + count)
        is_known = manner.repeats is None or 0 <= manner.repeats < first
        if first != len(self._phases) or manner.epoch not in self._asks or not is_known:
            raise IllegalEvent(f"trial {first} of epoch {manner.epoch} is out of order")
        ends = first + len(self._by_kind[Frozen])  # a pause is heard like a result
        if not (0 <= asks.heard <= ends and 0 <= (asks.block or 0) < asks.seq):
            raise IllegalEvent(f"trial {first} counts more results or points than there were")
        phase = lifecycle.after(first, _UNASKED, Move.hand_out if manner.outside else _ASK)
        if manner.epoch != self._epoch:
            self._epoch, self._epoch_from = manner.epoch, first
        if manner.origin is Origin.watch:
            self.watches.update(trials)
        if manner.enqueued:
            self._dequeued += asks.events()
        self._unfinished.update(trials)
        self._places += _UNENDED * count
        self._asks[manner.epoch].extend(trials)
        self._add_asks(asks)
        self._phases += [phase] * count

    def _end(self, tells: Tells, whole: Told | None) -> None:
        trials, phases, first = tells.trials, self._phases, len(self._told.seqs)
        if len(self._unfinished.intersection(trials)) < len(trials):
            for trial in trials:
                lifecycle.after(trial, self.phase(trial), _TELL)
            raise IllegalEvent("it ends a trial twice")
        self._add_tells(tells, whole)
        self._unfinished.difference_update(trials)
        for place, trial in enumerate(trials, first):
            phases[trial], self._places[trial] = _AFTER_TELL[phases[trial]], place
        if self._paused:
            self._paused.difference_update(trials)
        if self._leases:
            for trial in trials:
                self._leases.pop(trial, None)
        if whole and whole.status is not _DONE:
            return
        if min(trials) >= self._epoch_from:
            self._results[self._epoch].extend(range(first, first + len(trials)))
        else:
            for place, trial in enumerate(trials, first):
                self._results[self.manner(trial).epoch].append(place)

    def _apply_rare(self, event: Event) -> None:
        match event:
            case Reported(trial=trial):
                self._move(trial, Move.report)
                self._add_report(event)
            case Frozen(trial=trial):
                self._move(trial, Move.freeze)
                self._paused.add(trial)
                self._freezes.setdefault(trial, []).append(event)
            case Retried(trial=trial):
                self._move(trial, Move.thaw if type(event) is Thawed else Move.retry)
                self._paused.discard(trial)
                self._restarted.discard(trial)
                self._leases.pop(trial, None)
                self._retries.setdefault(trial, []).append(event)
            case RuledOut() if event.enqueued:
                self._dequeued.append(event)
            case Leased(trial=trial):
                self._move(trial, Move.lease)
                self._leases[trial] = event
            case Keyed():
                self._keys[event.key] = event
            case Steered():
                self.last_steered = event.seq
            case Requeued():
                self._requeue(event)
            case Checked(trial=trial):
                self._move(trial, Move.check)
            case Retracted(trial=trial):
                self._move(trial, Move.retract)
                self._retractions[trial] = event
            case ObjectiveSet():
                self._pose(event)
                self._asks.setdefault(event.epoch, array("q"))
                self._results.setdefault(event.epoch, array("q"))
            case Identified():
                self._identities.setdefault(event.epoch, []).append(event)
                self._forgivings += [event] * event.forgives
            case Opened() | Stopped() | Forked() | Closed():
                self._interrupt(is_crash=type(event) is Opened)
                self._forgivings += [event] * (type(event) is Stopped and event.failing)
        if not isinstance(event, _ROUTINE):
            self.last_upheaval = event.seq

    def _requeue(self, event: Requeued) -> None:
        told = self.told(event.trial) if self.phase(event.trial) is Phase.ended else None
        if told and (told.status not in FAILURES or self.is_outside(event.trial)):
            raise IllegalEvent(f"trial {event.trial} didn't fail here, so it can't be requeued")
        self._move(event.trial, Move.requeue)
        if self._leases.pop(event.trial, None):
            self._reclaimed[event.trial] = event.seq
        if told:
            self._voided.setdefault(event.trial, []).append((told, event.seq))
            self._places[event.trial] = -1
            self._unfinished.add(event.trial)
            self._voidings.append(event)
            self.last_upheaval = event.seq

    def _interrupt(self, is_crash: bool) -> None:
        for trial in self.unfinished(Phase.running):
            self._move(trial, Move.interrupt)
            if is_crash and self._has_advanced(trial):
                self._crashes[trial] = 1
            elif is_crash:
                self._crashes[trial] += 1
                if trial in self._retries and self._retries[trial][-1].alone:
                    self._died_alone.add(trial)


def _picked(column: Sequence[Any], places: Sequence[int]) -> Sequence[Any]:
    """The items at some places, which ascend."""
    if places[-1] - places[0] == len(places) - 1:
        return column[places[0] : places[-1] + 1]
    return [*map(column.__getitem__, places)]
