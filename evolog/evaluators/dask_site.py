"""The Dask evaluator's side on a Dask worker: a pool of worker processes for each run.

Dask can't stop a task that runs on one of its threads. So its task only waits, on the Dask worker's
loop, for a process that can be killed. `run`, `answer` and `leave` are what the engine calls.
"""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct

from evolog.engine.outcome import Outcome
from evolog.evaluators.isolation.channel import Order
from evolog.evaluators.isolation.parcel import Parcel
from evolog.evaluators.isolation.pool import Limits, Pool, environment
from evolog.evaluators.isolation.tree import require_posix
from evolog.evaluators.isolation.worker import Crash

CRASH_ATTEMPTS = 3
"""On a cluster a process also dies for reasons not its own, such as the end of a batch job."""

PATROL_SECONDS = 0.2
"""How often to look for trials that Dask has cancelled."""

PRESENCE_SECONDS = 2.0
"""How often a site with nothing to do asks whether its engine is still there."""

ANSWER_SECONDS = 60.0
"""A trial goes on unpruned if the answer to its report takes longer than this."""

_sites: dict[tuple[str, str], "_Site"] = {}
"""By Dask worker and session, since several workers can share a process."""


class Errand(Struct, frozen=True):
    """One attempt at a trial."""

    session: str
    key: str
    order: Order
    timeout: float | None


async def run(errand: Errand, *parcels: Parcel) -> Outcome | list[str]:
    """The trial's outcome, or else the keys of the parcels to send with it next time."""
    from distributed import get_worker

    worker = get_worker()
    name = worker.id, errand.session
    if name not in _sites:
        _sites[name] = _Site(worker, errand.session, errand.timeout)
    return await _sites[name].run(errand, parcels)


async def answer(session: str, key: str, prune: bool, dask_worker: Any) -> None:
    """Tell a trial that has reported whether it is pruned."""
    if site := _sites.get((dask_worker.id, session)):
        site.answer(key, prune)


async def leave(session: str, dask_worker: Any) -> None:
    """End a run's processes on this Dask worker."""
    if site := _sites.get((dask_worker.id, session)):
        await site.close()


class _Site:
    def __init__(self, worker: Any, session: str, timeout: float | None) -> None:
        require_posix("A Dask worker")
        self._worker = worker
        self._session = session
        self._pool = Pool([environment(1, {})] * worker.state.nthreads, Limits(timeout))
        self._parcels: dict[str, Parcel] = {}
        self._trials: dict[str, asyncio.Task[Outcome]] = {}
        self._answers: dict[str, asyncio.Future[bool]] = {}
        self._closing = asyncio.Event()
        self._keeper = asyncio.create_task(self._keep())

    async def run(self, errand: Errand, sent: tuple[Parcel, ...]) -> Outcome | list[str]:
        if errand.order.objective.key not in self._parcels:
            self._parcels = {}  # they belong to an earlier objective
        self._parcels |= {parcel.key: parcel for parcel in sent}
        if missing := [key for key in errand.order.keys if key not in self._parcels]:
            return missing
        trial = self._trials[errand.key] = asyncio.create_task(self._try(errand, self._parcels))
        try:
            await asyncio.wait([trial])
            return [] if trial.cancelled() else trial.result()
        finally:
            trial.cancel()
            del self._trials[errand.key]

    def answer(self, key: str, prune: bool) -> None:
        if (waiting := self._answers.get(key)) and not waiting.done():
            waiting.set_result(prune)

    async def close(self) -> None:
        self._closing.set()
        await asyncio.wait([self._keeper])

    async def _try(self, errand: Errand, parcels: dict[str, Parcel]) -> Outcome:
        for _ in range(CRASH_ATTEMPTS):
            try:
                return await self._pool.run(errand.order, parcels, partial(self._ask, errand.key))
            except Crash as crash:
                outcome = crash.outcome
        return outcome

    async def _ask(self, key: str, step: int, value: float) -> bool:
        self._answers[key] = asyncio.get_running_loop().create_future()
        report = {"key": key, "worker": self._worker.address, "step": step, "value": value}
        self._worker.log_event(self._session, report)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return await self._answers[key]
        except TimeoutError:
            return False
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
