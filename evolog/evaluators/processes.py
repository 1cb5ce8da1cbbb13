"""The evaluator that runs each trial in a worker process on this machine."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from evolog.engine.evaluator import Concurrency, Evaluator, Job, Objective, Workers
from evolog.engine.outcome import Outcome, Status
from evolog.evaluators.call import slots_for
from evolog.evaluators.isolation import checks
from evolog.evaluators.isolation.parcel import Packer
from evolog.evaluators.isolation.pool import MAX_GROWTH_MB, Limits, Pool, environment
from evolog.evaluators.isolation.tree import require_posix
from evolog.evaluators.isolation.worker import Crash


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
        self.timeout = checks.timeout(timeout)
        self.retries = checks.whole("retries", retries, 0)
        self.recycle_after = (
            None if recycle_after is None else checks.whole("recycle_after", recycle_after, 1)
        )
        self.max_growth_mb = checks.positive("max_growth_mb", max_growth_mb, "megabytes")
        self.env = env if callable(env) else checks.variables({} if env is None else env)

    @asynccontextmanager
    async def open(self, concurrency: Concurrency) -> AsyncIterator[Workers]:
        require_posix("Processes")
        cores = await asyncio.to_thread(slots_for, "auto")
        slots = cores if concurrency == "auto" else concurrency
        threads = max(1, cores // slots)
        pool = Pool(
            [environment(threads, self._variables(slot)) for slot in range(slots)],
            Limits(self.timeout, self.recycle_after, self.max_growth_mb),
        )
        try:
            yield _Processes(pool, slots, cores, self.retries)
        finally:
            await pool.close()

    def _variables(self, slot: int) -> Mapping[str, str]:
        return checks.variables(self.env(slot)) if callable(self.env) else self.env


class _Processes(Workers):
    def __init__(self, pool: Pool, slots: int, cores: int, retries: int) -> None:
        self.slots = slots
        self._pool = pool
        self._cores = cores
        self._retries = retries
        self._packer = Packer()

    async def prepare(self, objective: Objective) -> None:
        # One worker would prove that it loads, but one a core takes no longer.
        await self._pool.prepare(await self._packer.repack(objective), self._cores)

    async def evaluate(self, job: Job) -> Outcome:
        async def report(step: int, value: float) -> bool:
            return job.report(job.trial, step, value)

        order, parcels = await self._packer.order(job)
        for _ in range(1 + self._retries):
            try:
                outcome = await self._pool.run(order, parcels, report)
            except Crash as crash:
                outcome = crash.outcome
            if outcome.status != Status.failed:
                break
        return outcome
