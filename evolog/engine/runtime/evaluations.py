"""The ask queue, and the tasks that take jobs from it to an evaluator's workers."""

import asyncio
from collections.abc import Callable

from evolog.engine.evaluator import Job, Workers
from evolog.engine.outcome import Outcome
from evolog.errors import EvaluatorError


class Evaluations:
    """Runs one search's jobs, with as many tasks as have ever been in flight."""

    def __init__(
        self,
        workers: Workers,
        finish: Callable[[Job, Outcome], None],
        fail: Callable[[Exception], None],
    ) -> None:
        self._workers, self._finish, self._fail = workers, finish, fail
        self._asks: asyncio.Queue[Job] = asyncio.Queue()
        self._tasks: list[asyncio.Task[None]] = []
        self._in_flight = 0
        self._is_closed = False

    def start(self, job: Job) -> None:
        """Have a job evaluated."""
        self._asks.put_nowait(job)
        self._in_flight += 1
        if len(self._tasks) < self._in_flight and not self._is_closed:
            self._tasks.append(asyncio.create_task(self._serve()))

    async def close(self) -> None:
        """Cancel the jobs in flight, and wait for them to end."""
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _serve(self) -> None:
        error: Exception = EvaluatorError("A trial's task was cancelled. Run it again.")
        try:
            while True:
                job = await self._asks.get()
                outcome = await self._workers.evaluate(job)
                if self._is_closed:
                    return  # the objective caught its cancellation, so this is no true result
                self._in_flight -= 1
                self._finish(job, outcome)
        except Exception as raised:
            error = raised
        finally:
            if not self._is_closed:
                self._fail(error)
