"""The jobs that a search has out: trials and checks, in flight or waiting to be tried again."""

import heapq
import logging
import sys
from collections import Counter
from collections.abc import Callable

from evolog.engine.call import Function, Report
from evolog.engine.decide.checking import Check
from evolog.engine.decide.driver import Recorder
from evolog.engine.decide.randomness import seed_of
from evolog.engine.evaluator import Job
from evolog.engine.outcome import Outcome, headline
from evolog.engine.state.events import Asked
from evolog.errors import ObjectiveError

logger = logging.getLogger("evolog")

FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0
"""For a Retry that names no time. The wait doubles from one to the other."""
LEAST_WAIT = 0.01
"""A Retry that does is held to a wait that doubles from this to a second, to spare the log."""


class Jobs:
    """Each job has a slot, and keeps it while it waits: a rate limit should slow the search."""

    def __init__(
        self, recorder: Recorder, objective: Function, slots: Callable[[], int], report: Report
    ) -> None:
        self.objective, self.slots = objective, slots
        self.most = sys.maxsize
        """A limit on the slots, from `adjust`."""
        self.in_flight = 0
        self.waiting: list[tuple[float, int, int | Check]] = []
        """A heap of when, a number that breaks ties, and which trial or check."""
        self.checks: dict[int, Check] = {}
        """Those in flight, by the id of their job."""
        self.is_alone = False
        """Whether the trial in flight is to have the process to itself."""
        self._state, self._driver, self._report = recorder.state, recorder.driver, report
        self._waits: Counter[int | Check] = Counter()
        self._waited: dict[int | Check, float] = {}

    def has_room(self) -> bool:
        """Whether another may start."""
        busy = self.in_flight + len(self.waiting)
        return busy < min(self.slots(), self.most) and not (busy and self.is_alone)

    def launch(self, asked: Asked, alone: bool = False, is_suspect: bool = False) -> None:
        """Have a running trial evaluated. Its point must be of the current space."""
        state = self._state
        params = state.space(state.objective()).params(asked.point)
        self.in_flight, self.is_alone = self.in_flight + 1, alone
        trial, seed = asked.trial, seed_of(state, asked)
        step = state.step(trial) if asked.seq < state.seq else 0
        self._driver.evaluate(
            Job(self.objective, params, trial, seed, self._report, False, is_suspect, step)
        )

    def check(self, check: Check) -> None:
        """Have an ended trial's point evaluated again, with no reports and no pruning."""
        state, objective = self._state, self._state.objective()
        asked = state.asked(check.trial, objective)
        params, seed = state.space(objective).params(asked.point), seed_of(state, asked)
        name = f"{check.trial}-check-{state.seq}-{self.in_flight}"
        job = Job(self.objective, params, check.trial, seed, lambda *_: False, True, name=name)
        self.in_flight, self.checks[id(job)] = self.in_flight + 1, check
        self._driver.evaluate(job)

    def cancel(self, trial: int) -> None:
        """Stop the work on a trial that has been ended. Its slot is free once that has stopped."""
        self.waiting = sorted(x for x in self.waiting if x[2] != trial)
        self._driver.cancel(trial)

    def postpone(self, which: int | Check, outcome: Outcome, patience: float) -> None:
        """Let a job that asked for a retry wait. Raises once it has waited for `patience`."""
        waited, doubling = self._waited.get(which, 0.0), 2.0 ** min(self._waits[which], 20)
        if waited >= patience:
            raise ObjectiveError(
                f"The objective still asks for a retry after outage={patience:g} s of waiting. "
                f"That cost no budget: run again once it works. The last time:\n{outcome.error}"
            )
        if outcome.retry is not True and waited + outcome.retry > patience:
            raise ObjectiveError(
                f"The objective asks for a retry in {outcome.retry:g} s, which makes the wait "
                f"longer than outage={patience:g} s. That cost no budget: run again then, or raise "
                f"`outage`. It said:\n{outcome.error}"
            )
        if not self._waits:
            logger.warning("A trial will run again after a wait (%s).", headline(outcome.error))
        if outcome.retry is True:
            wait = min(FIRST_WAIT * doubling, LONGEST_WAIT, patience - waited)
        else:
            wait = max(outcome.retry, min(LEAST_WAIT * doubling, FIRST_WAIT))
        self._waits[which] += 1
        self._waited[which] = waited + wait
        heapq.heappush(self.waiting, (self._driver.monotonic() + wait, self._state.seq, which))
        self._driver.wake(wait)

    def next_due(self) -> int | Check | None:
        """Take one that has waited long enough."""
        is_due = self.waiting[0][0] <= self._driver.monotonic()
        return heapq.heappop(self.waiting)[2] if is_due else None
