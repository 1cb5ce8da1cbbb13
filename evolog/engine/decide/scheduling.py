"""One call of `optimize`: keeping the slots full until there is a reason to stop."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from evolog.engine.decide import results, rules, steer
from evolog.engine.decide.checking import Check
from evolog.engine.decide.commands import Change, Finish, Start
from evolog.engine.decide.driver import Recorder, Reply, answer
from evolog.engine.decide.endings import Endings
from evolog.engine.decide.jobs import Jobs
from evolog.engine.decide.planner import Planner
from evolog.engine.decide.preparation import Preparation
from evolog.engine.decide.proposals import Decision, Plan, Wait
from evolog.engine.decide.pruning import Ending, Judge, Pauser
from evolog.engine.outcome import Outcome, Status
from evolog.engine.state import steering
from evolog.engine.state.blocks import Asks
from evolog.engine.state.events import (
    ObjectiveSet,
    Reported,
    Retried,
    Stopped,
    Stopping,
    Thawed,
)
from evolog.engine.state.lifecycle import Phase
from evolog.errors import UsageError

logger = logging.getLogger("evolog")

CRASHES_BEFORE_ALONE = 3
"""A trial that was in flight at this many crashes is suspected of causing them."""
LOOK_SECONDS = 1.0
"""How often the stop rules are asked while the search waits for its objective."""
PAUSING_BUDGET = 100
"""Trials that are worth pausing are costly, so the default strategy is the one for this few."""


class Scheduler:
    """Gives a free slot to, in order: checks, probes, trials to run again, paused or new ones."""

    def __init__(
        self,
        recorder: Recorder,
        planner: Planner,
        decisions: steer.Decisions,
        start: Start,
        reply: Reply,
    ) -> None:
        self._recorder, self._state, self._driver = recorder, recorder.state, recorder.driver
        self._planner, self._start, self.plan, self._reply = planner, start, start.plan, reply
        self._decisions = decisions
        rules.use_allow(recorder, start.plan)
        pruner = rules.use_pruner(recorder, planner.registry, start.pruner)
        self._judge = pruner and Judge(pruner, self._state, start.plan.window)
        if isinstance(pruner, Pauser) and not start.batch:
            self.plan = replace(self.plan, pauser=pruner)
        self.budget, self.is_over = start.budget, False
        self.jobs = Jobs(recorder, start, self._report)
        self._endings = Endings(recorder, self.jobs, start.outage, self.budget, self._pauses)
        self._fingerprint = start.fingerprint
        self._steered, self._hold = -1, steering.hold(self._state)
        self._stop: Stopped | None = None
        """What a stop rule said. It holds until the problem changes."""
        self._wait: tuple[Wait | None, int] = None, 0
        """Why there was last no point to ask. It holds until there is an event beyond that one."""
        self._began = self._looked = self._driver.monotonic()
        self._first_trial = self._state.trials()
        self._preparation: Preparation | None = None
        self.reconsider()

    def reconsider(self, change: Change | None = None) -> None:
        """Go through the preparation again, as the problem or its results have changed."""
        self.jobs.flush()
        if change:
            self._stop = None
            self.jobs.objective = (
                self.jobs.objective if change.objective is None else change.objective
            )
            if self._fingerprint and (new := change.fingerprint):
                stays = change.objective is None and change.tag is None
                self._fingerprint = replace(new, parts=self._fingerprint.parts) if stays else new
        self._preparation = Preparation(
            self._recorder, self._fingerprint, self.plan, self._start.outage
        )

    def advance(self) -> bool:
        """Use free slots, or end the search. False means that it must wait to go on."""
        return self._advance() or (self.jobs.forming is not None and self.jobs.flush())

    def finish(self, ends: Sequence[Finish]) -> None:
        """Record how some jobs ended, and free their slots."""
        self.jobs.in_flight -= len(ends)
        self._endings.finish(ends)

    def end(self, reason: str, error: BaseException | None = None) -> bool:
        """Record why the search ended, and tell its caller. Trials in flight are interrupted."""
        self.is_over, state = True, self._state
        self._endings.outages.take_back()
        failing = reason in ("failing", "exhausted") and self._endings.failures.count > 0
        self._recorder.record(Stopped(reason, failing))
        is_unsearched = state.trials() == self._first_trial and not state.asks(
            state.objective().epoch
        )
        if reason == "budget" and is_unsearched and self.budget:
            error = UsageError(
                f"The objective has changed, and the {state.trials()} trials so far, which use up "
                f"the budget, were of an earlier one. To give this one {self.budget}, pass "
                f"trials={state.trials() + self.budget}."
            )
        answer(self._reply, reason, self._endings.failures.error if reason == "failing" else error)
        return True

    def _advance(self) -> bool:
        if self._state.last_steered != self._steered:
            self._follow_steering()
        jobs, endings, outages = self.jobs, self._endings, self._endings.outages
        if outages.unjust:
            endings.take_back(self.budget)
            return True
        if jobs.waiting or outages.is_waiting or endings.error or self._hold:
            if endings.error or self._stop or type(self._hold) is Stopping:
                return self._leave_off()
            if self._look_in():
                return True
            if self._hold and not jobs.splits:
                return False
        is_busy = bool(jobs.in_flight or jobs.waiting)
        if is_busy and not (jobs.forming or jobs.free()):
            return False
        if self._preparation:
            return self._prepare(self._preparation)
        wait = self._wait[0] if self._wait[1] == self._state.seq else None
        reason, again = self._reason_to_stop(wait), endings.again
        if outages.is_alert and not jobs.forming:
            if again and outages.wants_scout:
                return self._retry()
            if self._probe(is_ending=bool(reason) and not (jobs.in_flight or again or jobs.splits)):
                return True
            if outages.holds_up:
                return False
        if jobs.splits and not (jobs.forming or endings.failures.error):
            return jobs.launch_split()
        if again:
            return bool(jobs.room(again[0])) and self._retry()
        if reason:
            return self._wind_up(reason, wait, is_busy)
        trials = self._state.trials()
        if wait or not (most := min(jobs.room(trials), self.budget - trials)) > 0:
            return False
        return self._request(self.plan, most)

    def _request(self, plan: Plan, most: int = 1) -> bool:
        self._decisions.request(plan, self._driver.monotonic() - self._began, self._conclude, most)
        return True

    def _wind_up(self, reason: str, wait: Wait | None, is_busy: bool) -> bool:
        """End the search, once no trial is in flight and no paused one is to go on."""
        may_thaw = self.plan.pauser and not (wait or self._endings.failures.error)
        if may_thaw and not (self._stop and is_busy):
            ending = Ending.stopped if self._stop else Ending.spent
            return self._request(replace(self.plan, ending=ending))
        return not is_busy and self.end(reason)

    def _horizon(self) -> int:
        """The budget that the default strategy is chosen for."""
        return min(self.budget, PAUSING_BUDGET) if self.plan.pauser else self.budget

    def _follow_steering(self) -> None:
        state, was = self._state, self.budget
        self._steered, self._hold = state.last_steered, steering.hold(state)
        adjusted = steering.adjusted(state, "trials")
        self.budget = self._start.budget if adjusted is None else adjusted
        self.jobs.most = steering.adjusted(state, "concurrency") or sys.maxsize
        if self.budget > was and not self._preparation:
            self._planner.prepare(self._horizon())

    def _probe(self, is_ending: bool) -> bool:
        trial = self._endings.outages.due(
            is_ending and not (self._stop or self._endings.failures.is_misuse)
        )
        if trial is not None:
            self.jobs.check(Check(trial, None))
        return trial is not None

    def _prepare(self, preparation: Preparation) -> bool:
        if preparation.checks and self.jobs.free():
            self.jobs.check(preparation.checks.popleft())
        elif (
            preparation.checks
            or preparation.is_paused
            or self.jobs.checks
            or any(type(x[2]) is Check for x in self.jobs.waiting)
        ):
            return False
        elif not preparation.is_done:
            self._planner.think(preparation.think, self._prepared)
        else:
            self._preparation = None
            self._planner.prepare(self._horizon(), self._start.batch or 1)
            results.adopt_checks(self._recorder, self.budget)
            waiting = {which for _, _, which in self.jobs.waiting}
            unfinished = self._state.unfinished(Phase.interrupted)
            self._endings.again = deque(trial for trial in unfinished if trial not in waiting)
            self._endings.watch(self.budget)
        return True

    def _prepared(self, step: Callable[[], Any], upto: int) -> None:
        if self._preparation and not self.is_over:
            self._preparation.conclude(step())

    def _leave_off(self) -> bool:
        """Start nothing more, and end once the trials in flight have."""
        if self._endings.error or self._stop:  # and not for `stop`, which `resume` may yet lift
            self.jobs.waiting.clear()
            self._endings.again.clear()
        reason = "outage" if self._endings.error else self._stop.reason if self._stop else "asked"
        return not self.jobs.in_flight and self.end(reason, self._endings.error)

    def _look_in(self) -> bool:
        """While waiting for the objective, or in a pause, do what is due. Says if anything was."""
        jobs, now = self.jobs, self._driver.monotonic()
        if jobs.waiting and not self._hold and (which := jobs.next_due()) is not None:
            jobs.check(which) if isinstance(which, Check) else self._endings.again.appendleft(which)
            return True
        if self.plan.stop and not self._preparation and now >= self._looked + LOOK_SECONDS:
            self._looked, plan = now, replace(self.plan, only_stops=True)
            self._request(plan)
            self._driver.wake(LOOK_SECONDS)
            return True
        return False

    def _conclude(self, decide: Callable[[], Decision], upto: int) -> None:
        if self._decisions.drops(upto) or self.is_over:
            return
        decision = decide()
        if type(decision) is Thawed and self._state.phase(decision.trial) is not Phase.paused:
            return  # it was cancelled or told meanwhile
        decision = self._planner.enact(decision)
        if type(decision) is Asks:
            self.jobs.launch(decision)
        elif type(decision) is Thawed:
            self.jobs.relaunch(decision.trial, alone=False, is_suspect=False)
        elif isinstance(decision, Wait) and decision is not Wait.not_yet:
            self._wait = decision, upto
        elif isinstance(decision, Stopped):
            self._stop = decision
        elif isinstance(decision, ObjectiveSet):
            self._endings.watch(self.budget)

    def _reason_to_stop(self, wait: Wait | None) -> str | None:
        if self._stop:
            return self._stop.reason
        if self._state.trials() >= self.budget and not self._endings.failures.is_misuse:
            return "budget"
        if self._endings.failures.error:
            return "failing"
        return "exhausted" if wait and wait is Wait.idle else None

    def _retry(self) -> bool:
        """Deal with the first interrupted trial. Returns False if it has to wait."""
        state, trial = self._state, self._endings.again[0]
        alone = state.crashes(trial) >= CRASHES_BEFORE_ALONE
        if alone and self.jobs.in_flight:
            return False
        self._endings.again.popleft()
        if state.phase(trial) is Phase.interrupted:  # unless it was told or given up meanwhile
            if is_suspect := state.died_alone(trial):
                logger.warning(
                    "The process has died %d times while trial %d ran. In case that is the cause, "
                    "it now runs in a process of its own if it can. To give it up, retract it.",
                    *(state.crashes(trial), trial),
                )
            self._recorder.record(Retried(trial, alone))
            self._endings.outages.retried(trial)
            if self._judge and state.step(trial) and self._judge.prunes(trial):
                self._endings.end(trial, Outcome(Status.pruned))  # the answer that it missed
            else:
                self.jobs.relaunch(trial, alone, is_suspect)
        return True

    def _pauses(self, trial: int) -> bool:
        return bool(self._judge and self._judge.pauses(trial))

    def _report(self, trial: int, step: int, value: float) -> bool:
        """Record an intermediate value, and say whether the trial should end."""
        if self.is_over or self._state.phase(trial) is not Phase.running:
            return True
        self._recorder.record(Reported(trial, step, value))
        return bool(self._judge and self._judge.prunes(trial))
