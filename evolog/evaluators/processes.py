"""The evaluator that runs each trial in a worker process on this machine."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial

from evolog import checks
from evolog.engine.call import Function
from evolog.engine.evaluator import Concurrency, Evaluator, Job, Workers
from evolog.engine.outcome import Outcome
from evolog.errors import UsageError
from evolog.evaluators.cores import slots_for
from evolog.evaluators.pool.limits import MAX_GROWTH_MB, Limits
from evolog.evaluators.pool.parcel import Packer
from evolog.evaluators.pool.slots import Pool, environment


class Processes(Evaluator):
    """Run trials in worker processes, where a crash or a hang costs only its own trial.

        Processes(timeout=600, retries=1)
        Processes(env=lambda slot: {"CUDA_VISIBLE_DEVICES": str(slot)})

    `timeout` is in seconds, and leaves out a worker's start and the objective's `warm_up()`, if it
    has one. A trial that raises or crashes is run again up to `retries` times. A worker is replaced
    after `recycle_after` trials, or once it has grown since its first trial by `max_growth_mb` and
    by half. `env` holds more environment variables, or gives them for a slot's number, from 0.
    """

    def __init__(
        self,
        timeout: float | None = None,
        *,
        retries: int = 0,
        recycle_after: int | None = None,
        max_growth_mb: float = MAX_GROWTH_MB,
        env: Mapping[str, str] | Callable[[int], Mapping[str, str]] | None = None,
    ) -> None:
        self.limits = Limits(timeout, retries, recycle_after, max_growth_mb)
        self.env = env if callable(env) else checks.variables({} if env is None else env)

    @asynccontextmanager
    async def open(self, concurrency: Concurrency) -> AsyncIterator[Workers]:
        cores, slots = await slots_for("auto"), await slots_for(concurrency)
        pool = Pool(self._environments(cores, slots), self.limits)
        try:
            yield _Processes(pool, slots, cores, partial(self._environments, cores))
        finally:
            await pool.close()

    def _environments(self, cores: int, slots: int) -> list[dict[str, str]]:
        threads = max(1, cores // slots)
        if not callable(self.env):
            return [environment(threads, self.env)] * slots
        return [environment(threads, checks.variables(self.env(n))) for n in range(slots)]


class _Processes(Workers):
    def __init__(
        self,
        pool: Pool,
        slots: int,
        cores: int,
        environments: Callable[[int], list[dict[str, str]]],
    ) -> None:
        self.slots = slots
        self._pool, self._cores, self._environments = pool, cores, environments
        self._packer = Packer()

    async def resize(self, slots: int) -> None:
        try:
            environments = self._environments(slots)
        except Exception as error:
            raise UsageError(f"`env` has no variables for {slots} slots: {error!r}.") from error
        await self._pool.resize(environments)
        self.slots = slots

    async def prepare(self, objective: Function) -> None:
        # One worker would prove that it loads, but one a core takes no longer.
        await self._pool.prepare(await self._packer.repack(objective), self._cores)

    async def evaluate(self, job: Job) -> Outcome:
        return await self._pool.run(*await self._packer.order(job), job.relay)
