"""The evaluator to use when none is named."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from evolog.engine.evaluator import Concurrency, Evaluator, Job, Objective, Workers
from evolog.engine.outcome import Outcome
from evolog.evaluators.call import is_async
from evolog.evaluators.local import Tasks
from evolog.evaluators.processes import Processes


class Automatic(Evaluator):
    """Chooses for each objective anew, since an async one may give way to a plain one."""

    def __init__(self, in_place: Evaluator) -> None:
        self._in_place, self._tasks, self._processes = in_place, Tasks(), Processes()

    def choose(self, objective: Objective, concurrency: Concurrency) -> Evaluator:
        """The objective's own, or tasks if it is async, or processes unless it runs serially."""
        if isinstance(own := getattr(objective, "evaluator", None), Evaluator):
            return own
        if is_async(objective):
            return self._tasks
        return self._in_place if concurrency == 1 else self._processes

    @asynccontextmanager
    async def open(self, concurrency: Concurrency) -> AsyncIterator[Workers]:
        async with AsyncExitStack() as stack:
            yield _Chosen(self, concurrency, stack)


class _Chosen(Workers):
    def __init__(
        self, automatic: Automatic, concurrency: Concurrency, stack: AsyncExitStack
    ) -> None:
        self._automatic, self._concurrency, self._stack = automatic, concurrency, stack
        # By id. Holding each object keeps its id from being used again.
        self._opened: dict[int, tuple[Evaluator, Workers]] = {}
        self._prepared: dict[int, tuple[Objective, Workers]] = {}

    async def prepare(self, objective: Objective) -> None:
        evaluator = self._automatic.choose(objective, self._concurrency)
        if id(evaluator) not in self._opened:
            opening = evaluator.open(self._concurrency)
            self._opened[id(evaluator)] = evaluator, await self._stack.enter_async_context(opening)
        _, workers = self._opened[id(evaluator)]
        await workers.prepare(objective)
        self._prepared[id(objective)], self.slots = (objective, workers), workers.slots

    async def evaluate(self, job: Job) -> Outcome:
        _, workers = self._prepared[id(job.objective)]
        return await workers.evaluate(job)
