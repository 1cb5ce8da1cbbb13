"""The Dask evaluator's side on a Dask worker: a pool of worker processes for each run.

Dask can't stop a task that runs on one of its threads. So its task only waits, on the Dask worker's
loop, for a process that can be killed. `run`, `answer` and `leave` are what the engine calls.
A trial's questions go the other way as Dask events.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any

from msgspec import Struct

from evolog.engine.outcome import Outcome
from evolog.evaluators.pool.channel import Order
from evolog.evaluators.pool.limits import Limits
from evolog.evaluators.pool.parcel import Parcel
from evolog.evaluators.pool.slots import Pool, environment

CRASH_RETRIES = 2
"""On a cluster a process also dies for reasons not its own, such as the end of a batch job."""

PATROL_SECONDS = 0.2
"""How often to look for trials that Dask has cancelled."""

PRESENCE_SECONDS = 2.0
"""How often a site with nothing to do asks whether its engine is still there."""

ANSWER_SECONDS = 60.0
"""With no answer by then, a trial goes on unpruned, or asks for its data again."""

_sites: dict[tuple[str, str], "_Site"] = {}
"""By Dask worker and session, since several workers can share a process."""


class Errand(Struct, frozen=True):
    """One attempt at a trial."""

    session: str
    key: str
    order: Order
    limits: Limits


async def run(errand: Errand) -> Outcome | None:
    """The trial's outcome, or None if it was called off here."""
    from distributed import get_worker

    worker = get_worker()
    name = worker.id, errand.session
    if name not in _sites:
        _sites[name] = _Site(worker, errand.session, errand.limits)
    return await _sites[name].run(errand)


async def answer(session: str, key: str, answer: object, dask_worker: Any) -> None:
    """Give a trial the answer that it waits for."""
    if site := _sites.get((dask_worker.id, session)):
        site.answer(key, answer)


async def leave(session: str, dask_worker: Any) -> None:
    """End a run's processes on this Dask worker."""
    if site := _sites.get((dask_worker.id, session)):
        await site.close()


class _Site:
    def __init__(self, worker: Any, session: str, limits: Limits) -> None:
        self._worker, self._session = worker, session
        self._pool = Pool([environment(1, {})] * worker.state.nthreads, limits, CRASH_RETRIES)
        self._parcels: dict[str, Parcel] = {}
        self._fetching = asyncio.Lock()
        self._trials: dict[str, asyncio.Task[Outcome]] = {}
        self._answers: dict[str, asyncio.Future[Any]] = {}
        self._closing = asyncio.Event()
        self._keeper = asyncio.create_task(self._keep())

    async def run(self, errand: Errand) -> Outcome | None:
        trial = self._trials[errand.key] = asyncio.create_task(self._evaluate(errand))
        try:
            await asyncio.wait([trial])
            return None if trial.cancelled() else trial.result()
        finally:
            trial.cancel()
            del self._trials[errand.key]

    def answer(self, key: str, answer: object) -> None:
        if (waiting := self._answers.get(key)) and not waiting.done():
            waiting.set_result(answer)

    async def close(self) -> None:
        self._closing.set()
        await asyncio.wait([self._keeper])

    async def _evaluate(self, errand: Errand) -> Outcome:
        async def report(step: int, value: float) -> bool:
            return await self._ask(errand.key, (step, value)) is True

        async with self._fetching:
            if errand.order.objective.key not in self._parcels:
                self._parcels = {}  # they belong to another objective
            for key in errand.order.keys:
                while key not in self._parcels:
                    await self._fetch(await self._ask(errand.key, key))
        return await self._pool.run(errand.order, self._parcels, report)

    async def _fetch(self, holders: object) -> None:
        """Copy a parcel from another Dask worker. The scheduler is told, so as to free it."""
        if isinstance(holders, dict):  # and not a late answer to an earlier question
            await self._worker.gather(holders)
            for name in holders:
                if parcel := self._worker.data.get(name):
                    self._parcels[parcel.key] = parcel
                    await self._worker.scheduler.add_keys(worker=self._worker.address, keys=[name])

    async def _ask(self, key: str, question: object) -> object:
        self._answers[key] = asyncio.get_running_loop().create_future()
        event = {"key": key, "worker": self._worker.address, "question": question}
        self._worker.log_event(self._session, event)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return await self._answers[key]
        except TimeoutError:
            return None
        finally:
            del self._answers[key]

    async def _keep(self) -> None:
        try:
            with suppress(OSError):  # the scheduler is gone
                await self._patrol()
        finally:
            del _sites[self._worker.id, self._session]
            for trial in self._trials.values():
                trial.cancel()
            await asyncio.gather(*self._trials.values(), return_exceptions=True)
            await self._pool.close()

    async def _patrol(self) -> None:
        """Cancel the trials that nobody waits for, until the run or its engine has ended."""
        heard = time.monotonic()
        while not self._closing.is_set():
            for key, trial in self._trials.items():
                task = self._worker.state.tasks.get(key)
                if (task is None or task.state == "cancelled") and not trial.cancelling():
                    trial.cancel()
            if not self._trials and time.monotonic() > heard + PRESENCE_SECONDS:
                states = await self._worker.scheduler.get_task_status(keys=[self._session])
                if states[self._session] is None:
                    return
                heard = time.monotonic()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), PATROL_SECONDS)
