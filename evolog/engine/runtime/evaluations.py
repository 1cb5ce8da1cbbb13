"""The ask queue, and the tasks that take jobs from it to an evaluator's workers."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from evolog.engine.evaluator import Job, Workers
from evolog.engine.outcome import Outcome, Status
from evolog.errors import EvaluatorError
from evolog.threads import on_thread

logger = logging.getLogger("evolog")

HIRES = 256
"""The most tasks to create in one turn of the loop."""

_CANCELLED = Outcome(Status.abandoned)
_NO_JOB: Any = None


class Gate(Protocol):
    """What each job must pass before it starts."""

    error: Exception | None
    """Why no more will. The search ends with this, once those that have started are over."""

    async def wait(self) -> None: ...


class Setting(Struct, frozen=True):
    """What one search's jobs run on and in."""

    workers: Workers
    folders: str
    """The folder that holds theirs."""
    gate: Gate | None


class Evaluations:
    """Runs one search's jobs, with as many tasks as have ever been at work at once."""

    def __init__(
        self,
        setting: Setting,
        stored: Callable[[], Awaitable[None]],
        finish: Callable[[Job, Outcome], None],
        fail: Callable[[Exception], None],
    ) -> None:
        self._setting, self._stored, self._finish, self._fail = setting, stored, finish, fail
        self._asks: asyncio.Queue[Job] = asyncio.Queue()
        self._tasks: list[asyncio.Task[None]] = []
        self._in_flight = self._at_gate = 0
        self._working: dict[int, asyncio.Task[None] | None] = {}
        """The trials in flight that are not cancelled, each with its task once it has one."""
        self._root = setting.folders + os.sep
        self._is_closed = self._is_staffing = False

    def start(self, jobs: Sequence[Job]) -> None:
        """Have jobs evaluated."""
        for job in jobs:
            self._asks.put_nowait(job)
            if not job.is_check:
                self._working[job.trial] = None
        self._in_flight += len(jobs)
        if len(self._tasks) < self._in_flight and not self._is_staffing:
            self._is_staffing = True
            asyncio.get_running_loop().call_soon(self._staff)

    def cancel(self, trial: int) -> None:
        """End a trial's job, if it has one."""
        if task := self._working.pop(trial, None):
            task.cancel()

    def check(self) -> None:
        """End the search if the gate has closed, and no job is at work any more."""
        gate = self._setting.gate
        if gate and gate.error and self._at_gate == self._in_flight:
            self._fail(gate.error)

    async def close(self) -> None:
        """Cancel the jobs in flight, and wait for them to end."""
        self._is_closed = True
        for _ in self._tasks:
            self._asks.put_nowait(_NO_JOB)  # or each idle task would search the queue's waiters
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _staff(self) -> None:
        """Add tasks for the jobs that those awake have left. Jobs that never wait need just one."""
        wanted = min(self._asks.qsize(), self._in_flight - len(self._tasks), len(self._tasks) + 1)
        self._is_staffing = wanted > 0 and not self._is_closed
        if self._is_staffing:
            self._tasks += (asyncio.create_task(self._serve()) for _ in range(min(wanted, HIRES)))
            asyncio.get_running_loop().call_soon(self._staff)

    async def _serve(self) -> None:
        error: Exception = EvaluatorError("A trial's task was cancelled. Run it again.")
        task, working = asyncio.current_task(), self._working
        assert task is not None
        try:
            while True:
                job = await self._asks.get()
                outcome, is_cancellable = _CANCELLED, not job.is_check
                try:
                    if is_cancellable and job.trial in working:
                        working[job.trial] = task
                    if not is_cancellable or job.trial in working:
                        outcome = await self._evaluate(job)
                except asyncio.CancelledError:
                    if self._is_closed or not is_cancellable or job.trial in working:
                        raise
                if self._is_closed:
                    return  # the objective caught its cancellation, so this is no true result
                if is_cancellable and not working.pop(job.trial, None):
                    task.uncancel()
                self._in_flight -= 1
                self._finish(job, outcome)
        except Exception as raised:
            error = raised
        finally:
            if not self._is_closed:
                self._fail(error)

    async def _evaluate(self, job: Job) -> Outcome:
        workers, gate = self._setting.workers, self._setting.gate
        if gate:
            self._at_gate += 1
            try:
                await gate.wait()
            finally:
                self._at_gate -= 1
        placed = replace(job, folder=f"{self._root}{job.name or job.trial}", stored=self._stored)
        return await (_go_on(workers, placed) if job.step else workers.evaluate(placed))


async def _go_on(workers: Workers, job: Job) -> Outcome:
    """Go on from a step. A trial that fails for want of its folder starts again."""
    has_folder = await on_thread(os.path.isdir, job.folder)
    outcome = await workers.evaluate(job)
    if has_folder or outcome.status is not Status.failed or outcome.retry is not False:
        return outcome
    logger.warning(
        "Trial %d failed to go on from step %d, and it has no folder. It starts again from 0.",
        *(job.trial, job.step),
    )
    return await workers.evaluate(replace(job, step=0))
