"""Evaluators that run the objective inside the engine's own process."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import TypeAlias

from msgspec.structs import replace

from evolog import checks
from evolog.engine.call import Call, Function, concluded, returning
from evolog.engine.evaluator import Concurrency, Evaluator, Job, Workers
from evolog.engine.outcome import Outcome, Status
from evolog.errors import ObjectiveError, UsageError
from evolog.evaluators.cores import slots_for
from evolog.evaluators.processes import Processes
from evolog.space.choice import is_own

BRIEF_SECONDS = 0.001
"""A trial in place that ends this soon is waited for, which costs less than a turn of the loop."""
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 10.0

Launch: TypeAlias = Callable[[Callable[[], None]], Callable[[], None] | None]
"""Has a function called on some other thread, and returns at once, with any means to end it."""


class Tasks(Evaluator):
    """Run an `async def` objective as tasks on the engine's loop. The default for one.

        Tasks(timeout=30, retries=2, rate=5)

    A trial is cancelled after `timeout` seconds, which takes effect at its next `await`. One that
    raises is run again up to `retries` times, after 0.1 s, 0.2 s and so on. `rate` is the most
    attempts that start in a second, evenly spaced.
    """

    timeout: float | None = None
    retries = 0
    rate: float | None = None

    def __init__(
        self, timeout: float | None = None, *, retries: int = 0, rate: float | None = None
    ) -> None:
        self.timeout, self.retries = checks.timeout(timeout), checks.whole("retries", retries, 0)
        self.rate = None if rate is None else checks.positive("rate", rate, "starts a second")

    @asynccontextmanager
    async def open(self, concurrency: Concurrency) -> AsyncIterator[Workers]:
        workers = _OnLoop(await slots_for(concurrency))
        yield _Limited(workers, self) if self.timeout or self.retries or self.rate else workers


class Inline(Tasks):
    """Run the objective in place, one trial at a time, where a debugger can follow it.

    That is the calling thread under `optimize`. Under `open_run` it is the event loop, which then
    waits for each trial.
    """

    def __init__(self) -> None:
        super().__init__()


class Threads(Evaluator):
    """Run trials on threads, which suits code that waits on I/O or releases the GIL.

    A thread can't be killed, so there is no timeout. A cancelled trial runs on, ignored, until it
    ends or reports.
    """

    def __init__(self) -> None:
        self._launch: Launch = _on_new_thread

    @asynccontextmanager
    async def open(self, concurrency: Concurrency) -> AsyncIterator[Workers]:
        yield _OffLoop(await slots_for(concurrency), self._launch)


class OnThread(Threads):
    """Run trials wherever `launch` puts them: Inline, when the loop has a thread of its own."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch


class _OnLoop(Workers):
    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._last: Call | None = None

    async def resize(self, slots: int) -> None:
        self.slots = slots

    async def evaluate(self, job: Job) -> Outcome:
        if job.is_suspect and (isolated := await _isolated(job)):
            return isolated
        call, started = self._call(job.objective), perf_counter()
        trial = job.running(job.report)
        # Counted, since a TaskGroup whose child failed leaves its task marked as cancelling.
        task = asyncio.current_task()
        cancellations = task.cancelling() if task else 0
        try:
            returned = job.objective(job.params, **call.keywords(trial))
            if type(returned) is not float and inspect.isawaitable(returned):
                returned = await returned
            outcome = returning(returned, trial, perf_counter() - started)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            is_cancel = isinstance(error, asyncio.CancelledError)
            if is_cancel and task and task.cancelling() > cancellations:
                raise
            outcome = Outcome.raised(error, perf_counter() - started)
        return concluded(outcome, trial)

    def _call(self, objective: Function) -> Call:
        if self._last is None or self._last.objective is not objective:
            self._last = Call(objective)
        return self._last


class _OffLoop(_OnLoop):
    def __init__(self, slots: int, launch: Launch) -> None:
        super().__init__(slots)
        self._launch, self._is_brief = launch, False

    async def resize(self, slots: int) -> None:
        if slots > self.slots and self._launch is not _on_new_thread:
            raise UsageError(
                "This search runs its trials in place, one at a time, as its evaluator is Inline. "
                f"Stop it, and start it again with another evaluator and concurrency={slots}."
            )
        self.slots = slots

    async def evaluate(self, job: Job) -> Outcome:
        if job.is_suspect and (isolated := await _isolated(job)):
            return isolated
        errand = _Errand(self._call(job.objective), job, self._is_brief)
        interrupt = self._launch(errand)
        try:
            outcome = errand.wait_briefly() or await errand.answer
        except asyncio.CancelledError:
            if interrupt:
                interrupt()
            raise
        is_in_place = self.slots == 1 and self._launch is not _on_new_thread
        self._is_brief = is_in_place and (outcome.duration or 0.0) < BRIEF_SECONDS / 2
        return outcome


class _Limited(Workers):
    def __init__(self, workers: Workers, limits: Tasks) -> None:
        self.slots, self._workers, self._limits = workers.slots, workers, limits
        self._gate = asyncio.Lock()
        self._next_start = 0.0

    async def resize(self, slots: int) -> None:
        self.slots = slots

    async def evaluate(self, job: Job) -> Outcome:
        last = job.step

        def report(trial: int, step: int, value: float) -> bool:
            nonlocal last
            last = step
            return job.report(trial, step, value)

        outcome = await self._attempt(replace(job, report=report))
        for retried in range(self._limits.retries):
            if outcome.status is not Status.failed or outcome.retry is not False:
                break
            await asyncio.sleep(min(FIRST_PAUSE * 2.0 ** min(retried, 20), LONGEST_PAUSE))
            outcome = await self._attempt(replace(job, report=report, step=last))
        return outcome

    async def _attempt(self, job: Job) -> Outcome:
        timeout, rate = self._limits.timeout, self._limits.rate
        if rate:
            async with self._gate:
                await asyncio.sleep(self._next_start - perf_counter())
                self._next_start = perf_counter() + 1 / rate
        params = {name: deepcopy(x) if is_own(x) else x for name, x in job.params.items()}
        started = perf_counter()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout) as deadline:
                outcome = await self._workers.evaluate(replace(job, params=params))
            if not deadline.expired():  # or else the objective caught its cancellation
                return outcome
        reason = f"The trial was cancelled at its timeout of {timeout:g} s."
        return Outcome.failure(reason, perf_counter() - started, Status.timed_out)


async def _isolated(job: Job) -> Outcome | None:
    """A job's outcome in a worker process, or None if it can't be sent to one.

    That tells a trial that kills its process from one that was merely running at each preemption.
    """
    try:
        async with Processes().open(1) as workers:
            outcome = await workers.evaluate(job)
    except (ObjectiveError, UsageError):
        return None
    note = "The process died each time this trial ran, so it ran in a worker."
    return replace(outcome, error=outcome.error and f"{note}\n{outcome.error}")


class _Errand:
    """A job for another thread, which answers on the loop's unless that is waiting for it."""

    def __init__(self, call: Call, job: Job, is_waited_for: bool) -> None:
        self._call, self._job, self._is_waited_for = call, job, is_waited_for
        self.answer: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._direct: SimpleQueue[Outcome] = SimpleQueue()
        self._claim = threading.Lock()
        """Taken by the job if it ends first, and by the loop if that gives up waiting first."""

    def __call__(self) -> None:
        if self.answer.done():
            return
        outcome = self._call.run(self._job.params, self._job.running(self._report))
        if self._is_waited_for and self._claim.acquire(blocking=False):
            self._direct.put(outcome)
            return
        with suppress(RuntimeError):  # the loop has closed, and nobody waits any more
            self.answer.get_loop().call_soon_threadsafe(self._deliver, outcome)

    def wait_briefly(self) -> Outcome | None:
        """The outcome, if it was to be waited for and comes soon."""
        try:
            return self._direct.get(timeout=BRIEF_SECONDS) if self._is_waited_for else None
        except Empty:
            return None if self._claim.acquire(blocking=False) else self._direct.get()

    def _report(self, trial: int, step: int, value: float) -> bool:
        answer, job = self.answer, self._job
        live = replace(job, report=lambda *given: answer.done() or job.report(*given))
        return answer.done() or live.wait_on(answer.get_loop(), trial, step, value)  # or cancelled

    def _deliver(self, outcome: Outcome) -> None:
        if not self.answer.done():
            self.answer.set_result(outcome)


def _on_new_thread(work: Callable[[], None]) -> None:
    # A daemon, so that a cancelled trial can't hold up the interpreter's exit.
    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
