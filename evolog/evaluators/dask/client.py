"""The evaluator that runs trials on a dask.distributed cluster: the engine's side of it."""

import asyncio
import logging
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from typing import Any

from evolog.engine.call import Function
from evolog.engine.evaluator import Concurrency, Evaluator, Job, Workers
from evolog.engine.outcome import Outcome
from evolog.errors import EvaluatorError, EvologError, UsageError
from evolog.evaluators.dask import site
from evolog.evaluators.pool.channel import Order
from evolog.evaluators.pool.limits import MAX_GROWTH_MB, Limits
from evolog.evaluators.pool.parcel import Packer, Parcel
from evolog.extras import require
from evolog.threads import on_thread

logger = logging.getLogger("evolog")

CENSUS_SECONDS = 0.5
"""How often the cluster's workers are counted."""

LEAVE_SECONDS = 5.0
"""How long to wait for the workers to tidy up. They do it anyway, once the engine is gone."""


class Dask(Evaluator):
    """Run trials on a Dask cluster, given its scheduler's address or any client of it.

        minimize(loss, space, trials=5000, log="run.db", concurrency="auto",
                 evaluator=Dask("tcp://scheduler:8786", timeout=3600))

    Each thread of each Dask worker is a slot, and runs its trials in a process of its own. The
    settings are those of `Processes`. The whole cluster needs the same evolog and Python.
    """

    def __init__(
        self,
        address: Any,
        timeout: float | None = None,
        *,
        retries: int = 0,
        recycle_after: int | None = None,
        max_growth_mb: float = MAX_GROWTH_MB,
    ) -> None:
        require("dask", "distributed")
        # A client belongs to its own loop, and can't be cloned with a search estimator. So the
        # run opens one of its own, whose closing also takes the run's tasks off the cluster.
        self.address = getattr(getattr(address, "scheduler", None), "address", address)
        if not isinstance(self.address, str) or not self.address:
            raise UsageError(
                "Dask takes a scheduler's address, such as 'tcp://scheduler:8786', or a connected "
                f"Client, not {address!r}."
            )
        self.limits = Limits(timeout, retries, recycle_after, max_growth_mb)
        self._security = getattr(address, "security", None)

    @asynccontextmanager
    async def open(self, concurrency: Concurrency) -> AsyncIterator[Workers]:
        cluster = _Cluster(await self._connect(), self, concurrency)
        try:
            await cluster.start()
            yield cluster
        finally:
            await cluster.close()

    async def _connect(self) -> Any:
        distributed = await on_thread(_import_distributed)
        try:
            return await distributed.Client(
                self.address, security=self._security, asynchronous=True, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise EvaluatorError(
                f"No Dask scheduler answers at {self.address}: {error}. "
                "Start one, or correct the address, and run again."
            ) from error


class _Cluster(Workers):
    def __init__(self, client: Any, settings: Dask, concurrency: Concurrency) -> None:
        self.slots = 1 if concurrency == "auto" else concurrency
        self._follows = concurrency == "auto"
        self._client = client
        self._settings = settings
        self._session = f"evolog-session-{uuid.uuid4().hex}"
        self._packer = Packer()
        self._trials: dict[str, tuple[Job, dict[str, Parcel]]] = {}
        """What is on the cluster, by its task's key."""
        self._shelf: dict[str, Any] = {}
        """The future of each parcel that has been sent."""
        self._sending, self._one_suspect = asyncio.Lock(), asyncio.Lock()
        self._given_up: Counter[str] = Counter()
        """For each dead Dask worker, how many trials Dask gave up on when it died."""
        self._had_workers = True
        self._chores: set[asyncio.Task[None]] = set()

    @property
    def _is_connected(self) -> bool:
        # A client reconnects by itself, but to a scheduler that knows nothing of this run.
        return self._client.status == "running" and not self._presence.cancelled()

    async def start(self) -> None:
        # Workers learn that the engine is gone when the scheduler forgets this task.
        self._presence = self._client.submit(int, key=self._session)
        self._in_background(self._watch())
        self._client.subscribe_topic(
            self._session, lambda event: self._in_background(self._answer(**event[1]))
        )
        try:
            await self._count()
        except OSError as error:
            raise self._explain(error) from error
        self._in_background(self._keep_count())

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        try:
            if self._is_connected:
                with suppress(OSError):
                    leaving = self._client.run(site.leave, self._session, on_error="ignore")
                    await asyncio.wait_for(leaving, LEAVE_SECONDS)
        finally:
            await self._disconnect()

    async def resize(self, slots: int) -> None:
        self.slots, self._follows = slots, False

    async def prepare(self, objective: Function) -> None:
        await self._packer.repack(objective)
        self._shelf = {}

    async def evaluate(self, job: Job) -> Outcome:
        from distributed import KilledWorker

        order, parcels = await self._packer.order(job)
        try:
            return await self._submit(job, order, parcels)
        except KilledWorker as error:
            death = error
        # Dask blames all the trials that were on a dying worker. If there were several, each gets
        # a hearing apart from the others.
        self._given_up[death.last_worker.address] += 1
        await asyncio.sleep(CENSUS_SECONDS)
        if self._given_up[death.last_worker.address] > 1:
            async with self._one_suspect:
                with suppress(KilledWorker):
                    return await self._submit(job, order, parcels)
        return Outcome.failure(f"Dask workers kept dying while they ran this trial. {death}")

    async def _submit(self, job: Job, order: Order, parcels: dict[str, Parcel]) -> Outcome:
        from distributed import KilledWorker

        if not self._is_connected:
            raise self._explain(ConnectionError())
        key = f"evolog-trial-{job.trial}-{uuid.uuid4().hex}"
        errand = site.Errand(self._session, key, order, self._settings.limits)
        self._trials[key] = job, parcels
        try:
            # The data is no argument: Dask would queue the task at a worker that holds it, beside
            # free slots elsewhere. A worker asks for what it lacks.
            future = self._client.submit(site.run, errand, key=key)
            try:
                outcome: Outcome | None = await future
            finally:
                future.release()
        except (EvologError, KilledWorker):
            raise
        except Exception as error:
            raise self._explain(error) from error
        finally:
            del self._trials[key]
        return outcome or await self._submit(job, order, parcels)

    async def _answer(self, key: str, worker: str, question: Any) -> None:
        """Answer a trial: where a parcel is to be had, or whether its report prunes it."""
        if key not in self._trials:
            return
        job, parcels = self._trials[key]
        with suppress(OSError):
            if isinstance(question, str):
                answer = await self._locate(parcels[question])
            else:
                answer = await job.relay(*question)
            arguments = self._session, key, answer
            await self._client.run(site.answer, *arguments, workers=[worker], on_error="ignore")

    async def _locate(self, parcel: Parcel) -> Any:
        """Which workers hold a parcel. It is sent to one only if none does."""
        async with self._sending:
            while True:
                if sent := self._shelf.get(parcel.key):
                    holders = await self._client.scheduler.who_has(keys=[sent.key])
                    if holders[sent.key]:
                        return holders
                self._shelf[parcel.key] = await self._client.scatter(parcel, hash=False)

    async def _count(self) -> None:
        threads = sum((await self._client.nthreads()).values())
        if not threads and self._had_workers:
            logger.warning("The Dask cluster has no workers. The run goes on when one joins.")
        self._had_workers = bool(threads)
        if self._follows:
            # Never none: a waiting trial is what makes an adaptive cluster start a worker.
            self.slots = max(1, threads)

    async def _keep_count(self) -> None:
        with suppress(OSError):
            while self._is_connected:
                await self._count()
                await asyncio.sleep(CENSUS_SECONDS)
        await self._disconnect()

    async def _watch(self) -> None:
        """Apart from the count, whose request to a dead scheduler waits for it to come back."""
        while self._is_connected:
            await asyncio.sleep(CENSUS_SECONDS)
        await self._disconnect()  # which wakes every trial that still waits on the scheduler

    async def _disconnect(self) -> None:
        def is_news(record: logging.LogRecord) -> bool:
            # Dask logs a traceback when closing a client cuts its reconnecting short.
            return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)

        dasks_logger = logging.getLogger("distributed.client")
        dasks_logger.addFilter(is_news)
        try:
            await self._client.close()
        finally:
            dasks_logger.removeFilter(is_news)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        chore = asyncio.create_task(work)
        self._chores.add(chore)
        chore.add_done_callback(self._finish)

    def _finish(self, chore: asyncio.Task[None]) -> None:
        self._chores.discard(chore)
        # A closed client fails in many ways, and the trials say why it closed.
        if not chore.cancelled() and chore.exception() and self._is_connected:
            logger.error("A request to the Dask cluster failed.", exc_info=chore.exception())

    def _explain(self, error: Exception) -> EvaluatorError:
        if not self._is_connected or isinstance(error, OSError | CancelledError):
            return EvaluatorError(
                f"The Dask scheduler at {self._settings.address} has gone away or restarted. No "
                "finished trial is lost: once a cluster is up, run again to resume."
            )
        return EvaluatorError(
            f"The Dask cluster can't run a trial: {type(error).__name__}: {error}. Check that its "
            "scheduler and workers have the same versions of evolog and Python as this process."
        )


def _import_distributed() -> Any:
    # A client asks for these versions as it connects, which imports pandas and more on the loop.
    import_module("distributed.versions").get_versions()
    return import_module("distributed")
