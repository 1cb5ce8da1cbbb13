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
        self._is_closed = False

    def start(self, job: Job) -> None:
        """Have a job evaluated."""
        self._asks.put_nowait(job)
        self._in_flight += 1
        if len(self._tasks) < self._in_flight and not self._is_closed:
            self._tasks.append(asyncio.create_task(self._serve()))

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
        workers, gate = self._setting.workers, self._setting.gate
        root = self._setting.folders + os.sep
        try:
            while True:
                job = await self._asks.get()
                if gate:
                    self._at_gate += 1
                    await gate.wait()
                    self._at_gate -= 1
                folder = f"{root}{job.name or job.trial}"
                placed = replace(job, folder=folder, stored=self._stored)
                outcome = await (_go_on(workers, placed) if job.step else workers.evaluate(placed))
                if self._is_closed:
                    return  # the objective caught its cancellation, so this is no true result
                self._in_flight -= 1
                self._finish(job, outcome)
        except Exception as raised:
            error = raised
        finally:
            if not self._is_closed:
                self._fail(error)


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
