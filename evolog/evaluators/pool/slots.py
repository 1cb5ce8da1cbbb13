"""Slots that each keep one worker fit for use."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from itertools import count, zip_longest

from msgspec.structs import replace

from evolog.engine.outcome import Outcome, Status
from evolog.errors import ObjectiveError
from evolog.evaluators.pool.channel import Order
from evolog.evaluators.pool.limits import Limits
from evolog.evaluators.pool.parcel import Parcel
from evolog.evaluators.pool.worker import Crash, Report, Worker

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


class Pool:
    """One slot for each environment. A slot starts its worker when it is first needed.

    A trial whose worker dies is run again `crash_retries` times, if `limits` allows fewer.
    """

    def __init__(
        self, environments: Sequence[Mapping[str, str]], limits: Limits, crash_retries: int = 0
    ) -> None:
        self._limits, self._crash_retries = limits, crash_retries
        self._slots = [_Slot(env, limits) for env in environments]
        self._parked: set[_Slot] = set()
        """Those that `resize` has no more use for, once their last trial has ended."""
        self._free: asyncio.LifoQueue[_Slot] = asyncio.LifoQueue()  # the warmest comes first
        for slot in reversed(self._slots):
            self._free.put_nowait(slot)

    async def resize(self, environments: Sequence[Mapping[str, str]]) -> None:
        """Have a slot for each of these. A slot keeps its number, and its trial goes on."""
        idle = {self._free.get_nowait() for _ in range(self._free.qsize())} | self._parked
        new = [_Slot(env, self._limits) for env in environments[len(self._slots) :]]
        self._slots += new
        idle.update(new)
        for slot, env in zip_longest(self._slots, environments):
            slot.env, slot.is_wanted = slot.env if env is None else env, env is not None
        self._parked = set()
        for slot in reversed(self._slots):
            if slot in idle:
                self._release(slot)
        await asyncio.gather(*(slot.close() for slot in self._parked))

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
                self._release(slot)

    async def run(self, order: Order, parcels: Mapping[str, Parcel], report: Report) -> Outcome:
        """Run one trial, as often as the limits allow if it fails."""

        async def noted(step: int, value: float) -> bool:
            nonlocal order
            order = replace(order, step=step)  # for the next attempt
            return await report(step, value)

        needed = [parcels[key] for key in order.keys]
        slot = await self._free.get()
        try:
            for retried in count():
                retries = self._limits.retries
                try:
                    outcome = await slot.run(order, needed, noted)
                except Crash as crash:
                    outcome, retries = crash.outcome, max(retries, self._crash_retries)
                is_final = outcome.status != Status.failed or outcome.retry is not False
                if is_final or retried >= retries:
                    break
            return outcome
        finally:
            try:
                if not slot.is_wanted:
                    await slot.close()
            finally:
                self._release(slot)

    async def close(self) -> None:
        await asyncio.gather(*(slot.close() for slot in self._slots))

    def _release(self, slot: "_Slot") -> None:
        self._free.put_nowait(slot) if slot.is_wanted else self._parked.add(slot)


class _Slot:
    def __init__(self, env: Mapping[str, str], limits: Limits) -> None:
        self.env = self._started_with = env
        self.is_wanted = True
        self._limits = limits
        self._worker: Worker | None = None

    async def run(self, order: Order, parcels: Sequence[Parcel], report: Report) -> Outcome:
        worker = await self.ready(parcels)
        return await worker.run(order, report, self._limits.timeout)

    async def ready(self, parcels: Sequence[Parcel]) -> Worker:
        """A sound worker that holds these parcels, of which the first is the objective."""
        for _ in range(START_ATTEMPTS):
            if self._worker is None or not self._serves(self._worker, parcels[0]):
                await self.close()
                self._worker, self._started_with = Worker(parcels[0], self.env), self.env
            try:
                await self._worker.load(parcels)
                return self._worker
            except Crash as crash:
                reason = str(crash)
        raise ObjectiveError(
            f"No worker lived through loading {' and '.join(p.name for p in parcels)}. {reason} "
            "Check that the objective's module can be imported by itself, and fits in memory."
        )

    async def close(self) -> None:
        if self._worker:
            await self._worker.retire()

    def _serves(self, worker: Worker, objective: Parcel) -> bool:
        # Another objective gets another worker, since its modules may have been reloaded.
        return (
            worker.alive
            and self._started_with == self.env  # which holds its share of the cores
            and worker.objective.key == objective.key
            and not self._limits.worn_out(worker.trials, worker.baseline, worker.memory())
        )


def environment(threads: int, own: Mapping[str, str]) -> dict[str, str]:
    """This process's variables and `own`, with a limit for each thread pool that has none."""
    env = {**os.environ, **own}
    # Most libraries fall back on OMP_NUM_THREADS, so whoever set it meant it for them too.
    wanted = env.get("OMP_NUM_THREADS", "")
    return dict.fromkeys(THREAD_VARIABLES, wanted if wanted.isdecimal() else str(threads)) | env
