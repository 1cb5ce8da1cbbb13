"""Evaluators that run the objective inside the engine's own process."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from time import perf_counter
from typing import TypeAlias

from evolog.engine.call import Call, Function, RunningTrial, from_thread, unless_pruned
from evolog.engine.evaluator import Concurrency, Evaluator, Job, Workers
from evolog.engine.outcome import Outcome

Launch: TypeAlias = Callable[[Callable[[], None]], None]
"""Has a function called on some other thread, and returns at once."""


class Tasks(Evaluator):
    """Run an `async def` objective as tasks on the engine's loop. The default for one."""

    @asynccontextmanager
    async def open(self, concurrency: Concurrency) -> AsyncIterator[Workers]:
        yield _OnLoop(await slots_for(concurrency))


class Inline(Tasks):
    """Run the objective in place, one trial at a time, where a debugger can follow it.

    That is the calling thread under `optimize`. Under `open_run` it is the event loop, which then
    waits for each trial.
    """


class Threads(Evaluator):
    """Run trials on threads, which suits code that waits on I/O or releases the GIL.

    A thread can't be killed, so there is no timeout, and a cancelled trial runs on, ignored.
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


async def slots_for(concurrency: Concurrency) -> int:
    """The number of slots on this machine: for "auto", the cores that this process may use."""
    if concurrency != "auto":
        return concurrency
    joblib = await asyncio.to_thread(import_module, "joblib")
    return int(joblib.cpu_count())  # unlike the standard library's, it heeds a container's quota


class _OnLoop(Workers):
    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._last: Call | None = None

    async def evaluate(self, job: Job) -> Outcome:
        call, started = self._call(job.objective), perf_counter()
        trial = RunningTrial(job.trial, job.seed, job.report)
        # Counted, since a TaskGroup whose child failed leaves its task marked as cancelling.
        task = asyncio.current_task()
        cancellations = task.cancelling() if task else 0
        try:
            returned = job.objective(job.params, **call.keywords(trial))
            if type(returned) is not float and inspect.isawaitable(returned):
                returned = await returned
            outcome = Outcome.of(returned, perf_counter() - started)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            is_cancel = isinstance(error, asyncio.CancelledError)
            if is_cancel and task and task.cancelling() > cancellations:
                raise
            outcome = Outcome.raised(error, perf_counter() - started)
        return unless_pruned(outcome, trial)

    def _call(self, objective: Function) -> Call:
        if self._last is None or self._last.objective is not objective:
            self._last = Call(objective)
        return self._last


class _OffLoop(_OnLoop):
    def __init__(self, slots: int, launch: Launch) -> None:
        super().__init__(slots)
        self._launch = launch

    async def evaluate(self, job: Job) -> Outcome:
        answer: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._launch(partial(_evaluate, self._call(job.objective), job, answer))
        return await answer


def _evaluate(call: Call, job: Job, answer: asyncio.Future[Outcome]) -> None:
    """Run a job on this thread, and answer on the loop's."""
    loop = answer.get_loop()

    relay = from_thread(
        lambda *given: answer.done() or job.report(*given), loop.call_soon_threadsafe
    )

    def report(trial: int, step: int, value: float) -> bool:
        return answer.done() or relay(trial, step, value)  # if cancelled, this stops the thread

    def deliver(outcome: Outcome) -> None:
        if not answer.done():
            answer.set_result(outcome)

    if not answer.done():
        outcome = call.run(job.params, RunningTrial(job.trial, job.seed, report))
        with suppress(RuntimeError):  # the loop has closed, and nobody waits any more
            loop.call_soon_threadsafe(deliver, outcome)


def _on_new_thread(work: Callable[[], None]) -> None:
    # A daemon, so that a cancelled trial can't hold up the interpreter's exit.
    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
