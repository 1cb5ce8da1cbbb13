"""One call of `optimize`: asks go out on one queue, and tells come back on another.

    decide -> Asked -> commit -> asks -> evaluator tasks -> tells -> Told -> decide

Each result is recorded and its slot refilled before the next is taken, so that the points depend on
the order of results alone, and not on how commits happen to be batched.
"""

import asyncio
from collections import deque
from functools import partial
from time import monotonic

from evolog.engine.decide.failures import Failures
from evolog.engine.decide.proposals import Plan, Wait
from evolog.engine.decide.pruning import Pruner, should_prune
from evolog.engine.evaluator import Job, Objective, Workers
from evolog.engine.outcome import Outcome
from evolog.engine.runtime.shell import Shell
from evolog.engine.runtime.timeslice import Turn
from evolog.engine.state.events import Asked, Event, Reported, Retried, Stopped
from evolog.errors import EvaluatorError

CRASHES_BEFORE_ALONE = 3
"""A trial that was in flight at this many crashes is suspected of causing them."""
TICK_SECONDS = 0.25
"""How often to look for new slots when no result comes."""


class Dispatcher:
    """Keeps the workers' slots full until the budget is spent or a rule says stop."""

    def __init__(
        self,
        shell: Shell,
        workers: Workers,
        objective: Objective,
        budget: int,
        plan: Plan,
        pruner: Pruner | None,
    ) -> None:
        self.workers, self.objective = workers, objective
        self._shell, self._core, self._ledger = shell, shell.core, shell.ledger
        self._budget, self._plan, self._pruner = budget, plan, pruner
        self._asks: asyncio.Queue[Job] = asyncio.Queue()
        self._tells: asyncio.Queue[tuple[int, Outcome] | Exception | None] = asyncio.Queue()
        """Results, an evaluator's error, or None for "look again"."""
        self._tasks: list[asyncio.Task[None]] = []
        self._in_flight = 0
        self._interrupted = deque(shell.core.interrupted())
        self._alone = self._winding_up = False
        self._stops: dict[int, str] = {}
        """The reason of a stop rule that held, by the number of problems that the run had had."""
        self._idle_at = 0
        """The event at which the strategy last had nothing to offer."""
        self._failures = Failures(shell.ledger, budget)
        self._turn = Turn(shell.journal)
        self._started = monotonic()

    async def run(self) -> None:
        """Search, and record why it ended, whatever ends it."""
        self._tasks.append(asyncio.create_task(self._tick()))
        reason = "error"
        try:
            while (ended := await self._refill()) is None or self._in_flight:
                await self._take_next()
            reason = ended
        except asyncio.CancelledError:
            reason = "interrupted"
            raise
        finally:
            await self._wind_up(reason)
        self._failures.announce(reason)

    async def _refill(self) -> str | None:
        """Fill the free slots. Returns the reason to stop, if no more is to be asked."""
        while self._in_flight < self.workers.slots and not (self._alone and self._in_flight):
            if self._interrupted:
                if not self._retry():
                    return None
            elif reason := self._reason():
                return reason
            elif self._idle_at == len(self._ledger.events):
                return "exhausted"
            elif not await self._ask():
                return None
            if self._turn.is_over():
                await self._turn.rest()
        return None if self._interrupted else self._reason()

    def _reason(self) -> str | None:
        if self._stops and (reason := self._stops.get(len(self._ledger.objectives))):
            return reason
        if len(self._ledger.asked) >= self._budget:
            return "budget"
        return "failing" if self._failures.too_many else None

    async def _ask(self) -> bool:
        """Take one step. Returns whether to try for another before the next result."""
        seconds, position = monotonic() - self._started, len(self._ledger.events)
        problems, step = len(self._ledger.objectives), self._shell.step_now(self._plan, seconds)
        if isinstance(step, Asked):
            self._issue(step)
            return True
        step = step or await self._think(seconds)
        if isinstance(step, Stopped):
            self._stops[problems] = step.reason
        elif step is Wait.idle:
            self._idle_at = position
        return step is not Wait.for_results or position != len(self._ledger.events)

    async def _think(self, seconds: float) -> Event | Wait:
        """Decide on a thread, and go on recording results meanwhile."""
        thinking = asyncio.create_task(self._step_slowly(seconds))
        thinking.add_done_callback(lambda _: self._tells.put_nowait(None))
        try:
            while not thinking.done():
                await self._take_next()
            return thinking.result()
        finally:
            thinking.cancel()

    async def _step_slowly(self, seconds: float) -> Event | Wait:
        step = await self._shell.step(self._plan, seconds)
        if isinstance(step, Asked):
            self._issue(step)  # here, before the objective can change
        return step

    def _retry(self) -> bool:
        """Deal with the first interrupted trial. Returns False if it has to wait."""
        asked = self._interrupted[0]
        alone = self._ledger.crashes[asked.trial] >= CRASHES_BEFORE_ALONE
        if alone and self._in_flight:
            return False
        self._interrupted.popleft()
        if asked.trial not in self._ledger.running:
            return True
        if asked.trial in self._ledger.fatal:
            reason = "The process died each time this trial ran, the last time with no other trial."
            self._core.settle(asked.trial, Outcome.failure(reason))
        else:
            self._core.record(Retried(asked.trial, alone))
            self._issue(asked)
            self._alone = alone
        return True

    def _issue(self, asked: Asked) -> None:
        """Bind a recorded ask to the objective, and queue it once it is committed."""
        params = self._core.space.params(asked.point)
        job = Job(self.objective, params, asked.trial, self._core.seed_of(asked), self._report)
        self._shell.journal.then(partial(self._release, job))
        self._in_flight += 1
        self._alone = False
        if len(self._tasks) <= self._in_flight:
            self._tasks.append(asyncio.create_task(self._evaluate()))

    def _release(self, job: Job) -> None:
        if self._shell.journal.is_open:
            self._asks.put_nowait(job)
        else:
            self._tells.put_nowait(None)

    async def _evaluate(self) -> None:
        try:
            while True:
                job = await self._asks.get()
                outcome = await self.workers.evaluate(job)
                if self._winding_up:
                    return  # the objective caught its cancellation, so this is no true result
                self._tells.put_nowait((job.trial, outcome))
        except Exception as error:
            self._tells.put_nowait(error)
        except asyncio.CancelledError:
            self._tells.put_nowait(EvaluatorError("A trial's task was cancelled. Run it again."))
            raise

    async def _take_next(self) -> None:
        has_to_wait = self._tells.empty()
        self._take(await self._tells.get())
        if has_to_wait:
            self._turn.begin()

    def _take(self, message: tuple[int, Outcome] | Exception | None) -> None:
        if isinstance(message, Exception):
            raise message
        if message is None:
            self._shell.journal.check()
        else:
            told = self._core.settle(*message)
            self._in_flight -= 1
            self._turn.trial_seconds = told.duration or 0.0
            if not getattr(self.objective, "expects_failures", False):
                self._failures.note(told)

    def _report(self, trial: int, step: int, value: float) -> bool:
        if not self._ledger.running.get(trial) or not self._shell.journal.is_open:
            return True
        self._core.record(Reported(trial, step, value))
        asked, window = self._ledger.asked[trial], self._plan.window
        return self._pruner is not None and should_prune(self._pruner, self._ledger, asked, window)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._tells.put_nowait(None)

    async def _wind_up(self, reason: str) -> None:
        self._winding_up = True
        for task in self._tasks:
            task.cancel()
        if self._shell.journal.is_open:
            while not self._tells.empty():  # results that have arrived are not to be lost
                if isinstance(message := self._tells.get_nowait(), tuple):
                    self._take(message)
            failing = reason in ("failing", "exhausted") and self._failures.last is not None
            self._core.record(Stopped(reason, failing))
        await asyncio.wait(self._tasks)
