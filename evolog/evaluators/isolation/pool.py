"""Slots that each keep one worker fit for use."""

import asyncio
import os
from collections.abc import Mapping, Sequence

from msgspec import Struct

from evolog.engine.outcome import Outcome
from evolog.errors import ObjectiveError
from evolog.evaluators.isolation.channel import Order
from evolog.evaluators.isolation.parcel import Parcel
from evolog.evaluators.isolation.worker import Crash, Report, Worker

MAX_GROWTH_MB = 256
MAX_GROWTH_SHARE = 0.5
"""A large worker is slow to replace and its memory varies more, so it may grow by this share."""

START_ATTEMPTS = 3
"""A worker that dies as it starts may just have been in the way of a kill."""

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


class Limits(Struct, frozen=True):
    """When a trial is killed, and when a worker is replaced."""

    timeout: float | None = None
    recycle_after: int | None = None
    max_growth_mb: float = MAX_GROWTH_MB

    def worn_out(self, worker: Worker) -> bool:
        if self.recycle_after and worker.trials >= self.recycle_after:
            return True
        allowance = max(self.max_growth_mb * 2**20, MAX_GROWTH_SHARE * worker.baseline)
        return worker.trials > 1 and worker.memory() > worker.baseline + allowance


class Pool:
    """One slot for each environment. A slot starts its worker when it is first needed."""

    def __init__(self, environments: Sequence[Mapping[str, str]], limits: Limits) -> None:
        self._limits = limits
        self._slots = [_Slot(env, limits) for env in environments]
        self._free: asyncio.LifoQueue[_Slot] = asyncio.LifoQueue()  # the warmest comes first
        for slot in reversed(self._slots):
            self._free.put_nowait(slot)

    async def prepare(self, objective: Parcel, count: int) -> None:
        """Start up to `count` idle slots on an objective, or raise an ObjectiveError."""
        idle = [self._free.get_nowait() for _ in range(min(count, self._free.qsize()))]
        if not idle:  # a running trial can take hours, so don't wait for its slot
            spare = _Slot(self._slots[0].env, self._limits)
            await spare.ready([objective])
            await spare.close()
            return
        try:
            starts = [slot.ready([objective]) for slot in idle]
            for result in await asyncio.gather(*starts, return_exceptions=True):
                if isinstance(result, BaseException):
                    raise result
        finally:
            for slot in reversed(idle):
                self._free.put_nowait(slot)

    async def run(self, order: Order, parcels: Mapping[str, Parcel], report: Report) -> Outcome:
        """Run one trial. Raises a Crash if its worker dies."""
        slot = await self._free.get()
        try:
            worker = await slot.ready([parcels[key] for key in order.keys])
            try:
                return await worker.run(order, report, self._limits.timeout)
            except BaseException:
                await slot.kill()
                raise
        finally:
            self._free.put_nowait(slot)

    async def close(self) -> None:
        await asyncio.gather(*(slot.close() for slot in self._slots))


class _Slot:
    def __init__(self, env: Mapping[str, str], limits: Limits) -> None:
        self.env = env
        self._limits = limits
        self._worker: Worker | None = None

    async def ready(self, parcels: Sequence[Parcel]) -> Worker:
        """A sound worker that holds these parcels, of which the first is the objective."""
        worker = self._worker
        # Another objective gets another worker, since its modules may have been reloaded.
        if worker and (
            worker.objective.key != parcels[0].key
            or not worker.alive
            or self._limits.worn_out(worker)
        ):
            await self.close()
        for _ in range(START_ATTEMPTS):
            try:
                return await self._load(parcels)
            except Crash as crash:
                reason = str(crash)
        raise ObjectiveError(
            f"No worker lived through loading {' and '.join(p.name for p in parcels)}. {reason} "
            "Check that the objective's module can be imported by itself, and fits in memory."
        )

    async def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await worker.retire()

    async def kill(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await worker.kill()

    async def _load(self, parcels: Sequence[Parcel]) -> Worker:
        try:
            if self._worker is None:
                self._worker = Worker(parcels[0], self.env)
                await self._worker.start()
            for parcel in parcels[1:]:
                await self._worker.load(parcel)
        except BaseException:
            await self.kill()
            raise
        return self._worker


def environment(threads: int, own: Mapping[str, str]) -> dict[str, str]:
    """This process's variables and `own`, with a limit for each thread pool that has none."""
    env = {**os.environ, **own}
    # Most libraries fall back on OMP_NUM_THREADS, so whoever set it meant it for them too.
    wanted = env.get("OMP_NUM_THREADS", "")
    return dict.fromkeys(THREAD_VARIABLES, wanted if wanted.isdecimal() else str(threads)) | env
