"""The ask queue, and the tasks that take jobs from it to an evaluator's workers."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from evolog.engine.evaluator import Job, Workers
from evolog.engine.outcome import Outcome, Status
from evolog.errors import EvaluatorError
from evolog.threads import on_thread

logger = logging.getLogger("evolog")

_CANCELLED = Outcome(Status.abandoned)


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
    """Runs one search's jobs, with as many tasks as have ever been in flight."""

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
        self._is_closed = False

    def start(self, job: Job) -> None:
        """Have a job evaluated."""
        self._asks.put_nowait(job)
        if not job.is_check:
            self._working[job.trial] = None
        self._in_flight += 1
        if len(self._tasks) < self._in_flight and not self._is_closed:
            self._tasks.append(asyncio.create_task(self._serve()))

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
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _serve(self) -> None:
        error: Exception = EvaluatorError("A trial's task was cancelled. Run it again.")
        task = asyncio.current_task()
        assert task is not None
        try:
            while True:
                job = await self._asks.get()
                outcome = _CANCELLED
                try:
                    if job.is_check or self._claim(job.trial, task):
                        outcome = await self._evaluate(job)
                except asyncio.CancelledError:
                    if self._is_closed or job.is_check or job.trial in self._working:
                        raise
                if self._is_closed:
                    return  # the objective caught its cancellation, so this is no true result
                if not job.is_check and not self._working.pop(job.trial, None):
                    task.uncancel()
                self._in_flight -= 1
                self._finish(job, outcome)
        except Exception as raised:
            error = raised
        finally:
            if not self._is_closed:
                self._fail(error)

    def _claim(self, trial: int, task: asyncio.Task[None]) -> bool:
        if is_wanted := trial in self._working:
            self._working[trial] = task
        return is_wanted

    async def _evaluate(self, job: Job) -> Outcome:
        workers, gate = self._setting.workers, self._setting.gate
        if gate:
            self._at_gate += 1
            try:
                await gate.wait()
            finally:
                self._at_gate -= 1
        folder = f"{self._setting.folders}{os.sep}{job.name or job.trial}"
        placed = replace(job, folder=folder, stored=self._stored)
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
