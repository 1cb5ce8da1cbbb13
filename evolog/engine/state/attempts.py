"""What happens between a trial's ask and its end: attempts, pauses and reports."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

from evolog.engine.state.blocks import Manner
from evolog.engine.state.events import (
    Asked,
    Forked,
    Frozen,
    Reported,
    Retried,
    Thawed,
)
from evolog.engine.state.problems import Problems
from evolog.engine.state.timeline import NOW, SEQ, between, latest


class Attempts(Problems):
    """The part of a run's state that most short trials have nothing in."""

    def __init__(self) -> None:
        super().__init__()
        self._retries: dict[int, list[Retried]] = {}
        self._freezes: dict[int, list[Frozen]] = {}
        self._reports: dict[int, list[Reported]] = {}
        self._restarted: set[int] = set()
        self._values: defaultdict[tuple[int, int], dict[int, float]] = defaultdict(dict)

    def began_at(self, trial: int, upto: int = NOW) -> int:
        """The seq of `began`."""
        retried = latest(self._retries.get(trial, ()), upto)
        return retried.seq if retried else self._asked.seq(trial)

    def manner(self, trial: int) -> Manner:
        """Its epoch, its origin and the like, at less cost than `asked`."""
        return self._asked.manner(trial)

    def retries(self, trial: int, upto: int = NOW) -> list[Retried]:
        """The beginnings of its attempts after the first."""
        return between(self._retries.get(trial, []), 0, upto)

    def freezes(self, trial: int, upto: int = NOW) -> list[Frozen]:
        """Its pauses."""
        return between(self._freezes.get(trial, []), 0, upto)

    def thawed(self, trial: int, upto: int = NOW) -> Thawed | None:
        """The last time that it was taken up from a pause."""
        return next((x for x in self.retries(trial, upto)[::-1] if type(x) is Thawed), None)

    def began(self, trial: int, upto: int = NOW) -> Asked | Retried:
        """The beginning of its latest attempt."""
        return latest(self._retries.get(trial, ()), upto) or self._asked.event(trial)

    def curve(self, trial: int, upto: int = NOW) -> Sequence[Reported]:
        """What it had reported. Each attempt replaces the reports from its own first step on."""
        if trial not in self._reports:
            return ()
        reports = self._reports[trial]
        if upto == NOW and trial not in self._retries:
            return reports
        curve: list[Reported] = []
        for after, end in pairwise([0, *map(SEQ, self.retries(trial, upto)), upto]):
            if own := between(reports, after, end):
                curve = [x for x in curve if x.step < own[0].step] + own
        return curve

    def step(self, trial: int) -> int:
        """Where its next attempt may go on from. Not in a fork, which has none of its files."""
        reports, forked = self._reports.get(trial), self.latest(Forked)
        return reports[-1].step if reports and not (forked and forked.seq > reports[-1].seq) else 0

    def restarted(self, trial: int) -> bool:
        """Whether its latest attempt has gone back to an earlier step."""
        return trial in self._restarted

    def values_at(self, epoch: int, step: int) -> dict[int, float]:
        """What each trial of an epoch first reported at a step, in the order of the reports."""
        return self._values.get((epoch, step), {})

    def _has_advanced(self, trial: int) -> bool:
        """Whether its latest attempt has reported a higher step than any before."""
        furthest = max(self._reports.get(trial, ()), key=attrgetter("step"), default=None)
        return furthest is not None and furthest.seq > self.began_at(trial)

    def _add_report(self, event: Reported) -> None:
        trial = event.trial
        epoch, reports = self.manner(trial).epoch, self._reports.setdefault(trial, [])
        if reports and reports[-1].seq < self.began_at(trial):
            for replaced in (x for x in self.curve(trial) if x.step >= event.step):
                self._values[epoch, replaced.step].pop(trial, None)
        elif reports and event.step < reports[-1].step:
            self._restarted.add(trial)
        self._values[epoch, event.step].setdefault(trial, event.value)
        reports.append(event)
