"""One call of `optimize`: keeping the slots full until there is a reason to stop."""

from collections import deque
from collections.abc import Callable

from evolog.engine.decide import results
from evolog.engine.decide.commands import Start
from evolog.engine.decide.driver import Recorder, Reply, answer
from evolog.engine.decide.failures import Failures
from evolog.engine.decide.planner import Planner
from evolog.engine.decide.proposals import Decision, Wait
from evolog.engine.decide.pruning import should_prune
from evolog.engine.decide.randomness import seed_of
from evolog.engine.evaluator import Job
from evolog.engine.objective import hooks
from evolog.engine.outcome import Outcome
from evolog.engine.state.events import Asked, ObjectiveSet, Reported, Retried, Stopped
from evolog.engine.state.lifecycle import Phase

CRASHES_BEFORE_ALONE = 3
"""A trial that was in flight at this many crashes is suspected of causing them."""


class Scheduler:
    """The budget, the slots, interrupted trials and the reasons to stop."""

    def __init__(self, recorder: Recorder, planner: Planner, start: Start, reply: Reply) -> None:
        self.objective, self.budget, self.plan = start.objective, start.budget, start.plan
        self.is_over = False
        self._recorder, self._state, self._driver = recorder, recorder.state, recorder.driver
        self._slots, self._pruner = start.slots, start.pruner
        self._planner, self._reply = planner, reply
        self._in_flight = 0
        self._interrupted = deque(self._state.unfinished(Phase.interrupted))
        self._is_alone = False
        """Whether the trial in flight is to have the process to itself."""
        self._stop: Stopped | None = None
        """What a stop rule said, with the seq of the moment. It holds until the problem changes."""
        self._wait: tuple[Wait | None, int] = None, 0
        """Why there was last no point to ask. It holds until there is an event beyond that one."""
        self._failures = Failures(self._state, start.budget)
        self._began = self._driver.monotonic()

    def advance(self) -> bool:
        """Fill one free slot, or end the search. False means that it needs a command to go on."""
        if self._in_flight and (self._is_alone or self._in_flight >= self._slots()):
            return False
        if self._interrupted:
            return self._slots() > 0 and self._retry()
        wait = self._wait[0] if self._wait[1] == self._state.seq else None
        if reason := self._reason_to_stop(wait):
            if not self._in_flight:
                self.end(reason)
            return self.is_over
        if wait or not (self._in_flight or self._slots()):
            return False
        self._planner.request(self.plan, self._driver.monotonic() - self._began, self._conclude)
        return True

    def finish(self, job: Job, outcome: Outcome) -> None:
        """Record a job's outcome, and free its slot."""
        told = results.settle(self._recorder, job.trial, outcome)
        self._in_flight -= 1
        if not hooks(self.objective).expects_failures:
            self._failures.note(told)

    def report(self, trial: int, step: int, value: float) -> bool:
        """Record an intermediate value, and say whether the trial should end."""
        if self.is_over or self._state.phase(trial) is not Phase.running:
            return True
        self._recorder.record(Reported(trial, step, value))
        pruner = self._pruner
        return pruner is not None and should_prune(pruner, self._state, trial, self.plan.window)

    def end(self, reason: str, error: BaseException | None = None) -> None:
        """Record why the search ended, and tell its caller. Trials in flight are interrupted."""
        self.is_over = True
        failing = reason in ("failing", "exhausted") and self._failures.last is not None
        self._recorder.record(Stopped(reason, failing))
        if reason not in ("error", "interrupted"):
            error = self._failures.verdict(reason)
        answer(self._reply, reason, error)

    def _conclude(self, decide: Callable[[], Decision], upto: int) -> None:
        decision = None if self.is_over else self._planner.enact(decide())
        if type(decision) is Asked:
            self._launch(decision)
        elif isinstance(decision, Wait):
            self._wait = decision, upto
        elif isinstance(decision, Stopped):
            self._stop = Stopped(decision.reason, seq=upto)

    def _reason_to_stop(self, wait: Wait | None) -> str | None:
        if self._stop and not self._state.every(ObjectiveSet, after=self._stop.seq):
            return self._stop.reason
        if self._state.trials() >= self.budget:
            return "budget"
        if self._failures.last and self._failures.too_many:
            return "failing"
        return "exhausted" if wait and wait is Wait.idle else None

    def _retry(self) -> bool:
        """Deal with the first interrupted trial. Returns False if it has to wait."""
        trial = self._interrupted[0]
        alone = self._state.crashes(trial) >= CRASHES_BEFORE_ALONE
        if alone and self._in_flight:
            return False
        self._interrupted.popleft()
        if self._state.phase(trial) is not Phase.interrupted:  # it was told or given up meanwhile
            return True
        if self._state.died_alone(trial):
            reason = "The process died each time this trial ran, the last time with no other trial."
            results.settle(self._recorder, trial, Outcome.failure(reason))
        else:
            self._recorder.record(Retried(trial, alone))
            self._launch(self._state.asked(trial), alone)
        return True

    def _launch(self, asked: Asked, alone: bool = False) -> None:
        state = self._state
        params = state.space(state.objective()).params(asked.point)
        self._in_flight, self._is_alone = self._in_flight + 1, alone
        job = Job(self.objective, params, asked.trial, seed_of(state, asked), self.report)
        self._driver.evaluate(job)
