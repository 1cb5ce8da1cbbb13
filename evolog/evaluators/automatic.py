"""The evaluator to use when none is named."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from evolog.engine.call import Function, is_async
from evolog.engine.evaluator import Concurrency, Evaluator, Job, Workers
from evolog.engine.objective import hooks
from evolog.engine.outcome import Outcome
from evolog.evaluators.local import Tasks
from evolog.evaluators.processes import Processes


class Automatic(Evaluator):
    """Chooses for each objective anew, since an async one may give way to a plain one."""

    def __init__(self, in_place: Evaluator) -> None:
        self._in_place, self._tasks, self._processes = in_place, Tasks(), Processes()

    def choose(self, objective: Function, concurrency: Concurrency) -> Evaluator:
        """The objective's own, or tasks if it is async, or processes unless it runs serially."""
        if own := hooks(objective).evaluator:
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
        self._opened: dict[Evaluator, Workers] = {}
        self._last: tuple[Function, Workers] | None = None
        self._prepared: tuple[Function, Workers] | None = None
        self._resized: int | None = None

    async def prepare(self, objective: Function) -> None:
        workers = await self._open(objective, self._concurrency)
        await workers.prepare(objective)
        if self._resized:
            await workers.resize(self._resized)
        self._prepared, self.slots = (objective, workers), workers.slots

    async def resize(self, slots: int) -> None:
        assert self._prepared is not None
        objective, workers = self._prepared
        # A search that has gone from in place to processes stays there: they are warm.
        concurrency = max(slots, 2) if self._concurrency != 1 else slots
        if (wanted := await self._open(objective, concurrency)) is not workers:
            await wanted.prepare(objective)
        await wanted.resize(slots)
        self._concurrency, self._resized, self._last = concurrency, slots, None
        self._prepared, self.slots = (objective, wanted), wanted.slots

    async def evaluate(self, job: Job) -> Outcome:
        if self._last is None or self._last[0] is not job.objective:
            self._last = job.objective, await self._open(job.objective, self._concurrency)
        return await self._last[1].evaluate(job)

    async def _open(self, objective: Function, concurrency: Concurrency) -> Workers:
        evaluator = self._automatic.choose(objective, concurrency)
        if evaluator not in self._opened:
            opening = evaluator.open(concurrency)
            self._opened[evaluator] = await self._stack.enter_async_context(opening)
        return self._opened[evaluator]
