"""Is it the point, or is everything down?

After several failures in a row, a point that is known to work is evaluated again: a probe. If it
works, the failures stand, unless `streaks` finds otherwise. If not, it is an outage. Nothing new
starts, and the trials that failed are requeued, so that they cost no budget.

After each wait one of those trials goes ahead as a scout, so that a call which a rate limit lets
through is not spent on a probe. If the scout fails, a probe shows whether that was its own fault.
"""

import logging

from evolog.engine.decide import epochs, symptoms
from evolog.engine.decide.backoff import Backoff, given_up
from evolog.engine.decide.driver import Recorder
from evolog.engine.decide.streaks import LONG, SHORT, Streak
from evolog.engine.outcome import FAILURES, Status, headline
from evolog.engine.state import imports
from evolog.engine.state.events import Checked, Origin, Requeued, Stopped, Told
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.ranking import Ranking
from evolog.engine.state.run import RunState

logger = logging.getLogger("evolog")

KNOWN_POINTS = 3
"""Probes go round this many, in case one has a reason of its own to fail."""
QUIET_SECONDS = 10.0
"""An outage like an earlier one gets no notice until it has lasted this long."""


class Outages:
    """Watches the failures of one search on one problem."""

    def __init__(
        self, recorder: Recorder, patience: float, passing: set[str], is_watched: bool
    ) -> None:
        """`passing` has the kinds of error that the search's outages have had, and is kept so."""
        state = self._state = recorder.state
        self._recorder, self._patience, self._passing = recorder, patience, passing
        self.unjust: list[Told] = []
        """The failures that are yet to be taken back."""

        failures = self._unexplained() if is_watched else []
        is_new = is_watched and imports.has_worked(state) and not self._known()
        self._streak = Streak(recorder.driver, patience, failures, is_new)
        works = next((x.seq for x in state.backward(Checked) if x.status is Status.done), 0)
        self._suspects = [told for told in failures if told.seq > works]
        """The failures that nothing has been seen to work after."""
        self._enough = SHORT
        """How many of those call for a probe. It doubles each time that they stand."""
        self._cleared: set[str] = set()
        """The kinds of error that a probe has worked after."""
        self._probe: tuple[int, int, bool] | None = None
        """The one in flight: its trial, when it began, and whether that trial had worked."""

        self._down: Backoff | None = None
        self._is_announced, self._recovered = False, 0
        self._lost = 0.0
        """For how long all has been down since the search last got any further."""
        self._scout: int | None = None
        self._has_scouted = False
        self._announced: set[str] = set()
        """The kinds of error that an outage has been announced with."""
        if self._suspects and self._was_found_down():
            self._blame_outage(self._suspects)

    @property
    def is_alert(self) -> bool:
        """Whether there is anything to watch."""
        streak = self._streak
        return bool(streak.failures or streak.ended or streak.is_new or self._down or self._lost)

    @property
    def is_waiting(self) -> bool:
        """Whether the search is waiting for its objective to work again."""
        return bool(self._down or self._streak.backoff)

    @property
    def holds_up(self) -> bool:
        """Whether nothing new may start."""
        is_alarming = len(self._suspects) >= 2 * self._enough or self._would_mislead()
        return self.is_waiting or (self._probe is not None and is_alarming)

    @property
    def wants_scout(self) -> bool:
        """Whether it is time for one of the trials that wait to go ahead."""
        return bool(self._down and self._down.is_due and not (self._has_scouted or self._probe))

    def retried(self, trial: int) -> None:
        """Take in that a trial runs again."""
        if self._down:
            self._scout, self._has_scouted = trial, True

    def worked(self, trial: int) -> None:
        """Take in a success. It clears only failures from before it began."""
        began = self._state.began_at(trial)
        self._suspects = [told for told in self._suspects if told.seq > began]
        self._streak.worked(began)
        if trial == self._scout:
            self._recover()
        self._lost = 0.0

    def failed(self, told: Told) -> None:
        """Take in a failure that no outage explains so far."""
        self._suspects.append(told)
        self._streak.failures.append(told)

    def explains(self, told: Told) -> bool:
        """Whether a trial that has just failed ran during an outage, or fails as one did."""
        if self._down or self._state.began_at(told.trial) < self._recovered:
            return True
        return bool(self._passing) and symptoms.kind(told.error) in self._passing

    def requeued(self, told: Told, is_asked_for: bool) -> None:
        """Take in a failure that an outage explains, or a retry. Raises after `patience`."""
        if told.trial == self._scout:
            self._scout = None
            if self._known():
                return
            if symptoms.kind(told.error) in self._passing:
                self._wait(told.error)
            else:
                self._recover()
        elif not (is_asked_for or self._down or self._state.began_at(told.trial) < self._recovered):
            self._wait(told.error)

    def due(self, is_ending: bool) -> int | None:
        """The trial whose point to probe now, if any. Call `probed` when that ends."""
        if self._probe or self._scout is not None:
            return None
        if self._down:
            is_due = self._down.is_due
        else:
            enough = min(SHORT, self._enough) if is_ending else self._enough
            is_due = len(self._suspects) >= enough or self._would_mislead()
        if is_due and (known := self._known()):
            trial = known[self._down.waits % len(known) if self._down else 0]
            self._probe = trial, self._state.seq, True
        elif is_due and self._down:
            self._recover()  # with nothing to try, only new trials can tell
        elif not self._down and (failure := self._streak.due(is_ending)):
            self._probe = failure.trial, self._state.seq, False
        return self._probe[0] if self._probe else None

    def probed(self, probe: Checked) -> None:
        """Take in a probe. Raises after `patience`."""
        if not self._probe or self._probe[0] != probe.trial:
            return  # it was of the problem before this one
        (_, began, is_known), self._probe = self._probe, None
        if not is_known:
            self._tried_again(probe)
        elif probe.status is not Status.done:
            self._wait(probe.error)
        elif self._down:
            # The scout failed, so points may fail in this way by themselves. The next one tells.
            self._recover()
            self._passing.clear()
            self._enough = 1
        else:
            self._cleared |= {symptoms.kind(x.error) for x in self._suspects if x.seq <= began}
            self._suspects = [told for told in self._suspects if told.seq > began]
            self._enough, self._lost = min(2 * self._enough, LONG), 0.0

    def take_back(self) -> list[int]:
        """Requeue the trials that failed unjustly. No decision may be under way, as it saw them."""
        state, ids = self._state, dict.fromkeys(told.trial for told in self.unjust)
        trials = [x for x in ids if state.phase(x) is Phase.ended and epochs.belongs(state, x)]
        self.unjust = []
        for trial in trials:
            self._recorder.record(Requeued(trial))
        return trials

    def _tried_again(self, probe: Checked) -> None:
        streak = self._streak
        if probe.status is Status.done:
            self._blame_outage(failures := streak.passed())
            self._passing |= {symptoms.kind(x.error) for x in failures if x.trial == probe.trial}
            self._recovered = self._state.seq
            if failures:
                logger.warning("A point that failed works now: %d trials run again.", len(failures))
        elif streak.lasted() and streak.is_new and symptoms.is_of_a_service(probe.error):
            self._blame_outage(streak.failures)
            raise given_up(self._patience, probe.error)

    def _blame_outage(self, failures: list[Told]) -> None:
        self.unjust += failures
        trials, streak = {told.trial for told in failures}, self._streak
        self._suspects = [told for told in self._suspects if told.trial not in trials]
        streak.failures = [told for told in streak.failures if told.trial not in trials]

    def _wait(self, error: str | None) -> None:
        """Begin an outage or go on with it."""
        kind = symptoms.kind(error)
        self._down = self._down or Backoff(self._recorder.driver, self._patience - self._lost)
        is_news = kind not in self._announced or self._down.seconds >= QUIET_SECONDS
        if is_news and not self._is_announced:
            self._is_announced = True
            self._announced.add(kind)
            logger.warning(
                "The objective fails at a point that worked before (%s). Waiting up to %g s for it "
                "to work again. The trials that failed meanwhile will run again.",
                *(headline(error), self._patience),
            )
        self._passing.add(kind)
        self._blame_outage([told for told in self._suspects if not self._stands(told, kind)])
        self._has_scouted, self._streak.backoff = False, None
        if not self._down.wait():
            raise given_up(self._patience, error)

    def _recover(self) -> None:
        assert self._down is not None
        if self._is_announced:
            logger.warning("The objective works again, after %.3g s.", self._down.seconds)
        self._lost += self._down.seconds
        self._down, self._scout, self._is_announced = None, None, False
        self._recovered, self._enough = self._state.seq, SHORT

    def _would_mislead(self) -> bool:
        """Whether an ordered search would hear a new kind of failure, and ask on that ground."""
        return any(
            self._state.asked(told.trial).ordered and symptoms.kind(told.error) not in self._cleared
            for told in self._suspects[-LONG:]
        )

    def _stands(self, told: Told, outage: str) -> bool:
        """Whether an ordered search was right to hear a failure: it is unlike the outage's."""
        is_own = symptoms.kind(told.error) in self._cleared - {outage}
        return is_own and self._state.asked(told.trial).ordered

    def _known(self) -> list[int]:
        return known_to_work(self._state)

    def _was_found_down(self) -> bool:
        """Whether a probe failed, and a crash came before the suspects were requeued."""
        probes = self._state.every(Checked, after=self._suspects[0].seq)
        known = self._known() if probes else []
        return any(probe.trial in known and probe.fingerprint is None for probe in probes)

    def _unexplained(self) -> list[Told]:
        """The streak that a crash or an interruption left with no verdict."""
        state, objective = self._state, self._state.objective()
        stops = (x for x in state.backward(Stopped) if x.reason not in ("interrupted", "error"))
        verdicts = (objective, next(stops, None), *state.results(objective.epoch)[-1:])
        return [
            told
            for told in state.rare_ends(after=max(event.seq for event in verdicts if event))
            if told.status in FAILURES and not state.is_void(told, state.seq)
            if state.phase(told.trial) is Phase.ended and epochs.belongs(state, told.trial)
            if not state.is_outside(told.trial)
        ]


def known_to_work(state: RunState) -> list[int]:
    """The quickest of the latest trials that worked, and those from outside only at need."""
    objective = state.objective()
    covers, known = Ranking(state, objective).covers, list[tuple[int, float, int]]()
    results = state.results(objective.epoch) if imports.has_worked(state, objective.epoch) else ()
    for told in reversed(results):
        asked = state.asked(told.trial)
        if covers(asked) and state.phase(told.trial) is Phase.ended:
            has_score = objective.goals.score_of(told) is not None
            doubt = asked.outside + (asked.origin in (Origin.added, Origin.imported))
            known += [(doubt, told.duration or 0.0, told.trial)] * has_score
        if len(known) == LONG:
            break
    return [trial for _, _, trial in sorted(known)[:KNOWN_POINTS]]
