"""The evaluator that runs trials on a dask.distributed cluster: the engine's side of it."""

import asyncio
import logging
import sys
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from typing import Any

from evolog.engine.evaluator import Concurrency, Evaluator, Job, Objective, Workers
from evolog.engine.outcome import Outcome
from evolog.errors import EvaluatorError, EvologError, UsageError
from evolog.evaluators import dask_site
from evolog.evaluators.isolation import checks
from evolog.evaluators.isolation.channel import Order
from evolog.evaluators.isolation.parcel import Packer, Parcel
from evolog.extras import require

logger = logging.getLogger("evolog")

CENSUS_SECONDS = 0.5
"""How often the cluster's workers are counted."""

LEAVE_SECONDS = 5.0
"""How long to wait for the workers to tidy up. They do it anyway, once the engine is gone."""


class Dask(Evaluator):
    """Run trials on a Dask cluster, given its scheduler's address or any client of it.

        minimize(loss, space, trials=5000, log="run.db", concurrency="auto",
                 evaluator=Dask("tcp://scheduler:8786", timeout=3600))

    Each thread of each Dask worker is a slot, and runs its trials in a process of its own, which
    `timeout` seconds end. The whole cluster needs the same versions of evolog and Python.
    """

    def __init__(self, address: Any, timeout: float | None = None) -> None:
        require("dask", "distributed")
        # A client belongs to its own loop, and can't be cloned with a search estimator. So the
        # run opens one of its own, whose closing also takes the run's tasks off the cluster.
        self.address = getattr(getattr(address, "scheduler", None), "address", address)
        if not isinstance(self.address, str) or not self.address:
            raise UsageError(
                "Dask takes a scheduler's address, such as 'tcp://scheduler:8786', or a connected "
                f"Client, not {address!r}."
            )
        self.timeout = checks.timeout(timeout)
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
        distributed = await asyncio.to_thread(_import_distributed)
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
        self._shelf: dict[str, Any] = {}
        """The future of each parcel that the scheduler holds."""
        self._threads: dict[str, int] = {}
        self._had_workers = True
        self._busy: Counter[str | None] = Counter()
        self._jobs: dict[str, Job] = {}
        self._chores: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        # Workers learn that the engine is gone when the scheduler forgets this task.
        self._presence = self._client.submit(int, key=self._session)
        self._client.subscribe_topic(self._session, self._on_report)
        try:
            await self._count()
        except OSError as error:
            raise self._explain(error) from error
        self._in_background(self._keep_count)

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        try:
            if self._client.status == "running":
                with suppress(OSError):
                    leaving = self._client.run(dask_site.leave, self._session, on_error="ignore")
                    await asyncio.wait_for(leaving, LEAVE_SECONDS)
        finally:
            await self._client.close()

    async def prepare(self, objective: Objective) -> None:
        await self._packer.repack(objective)
        self._shelf = {}

    async def evaluate(self, job: Job) -> Outcome:
        from distributed import KilledWorker

        order, parcels = await self._packer.order(job)
        # The worker with most room, since Dask's own choice can queue a trial beside a free slot.
        place = max(self._threads, key=lambda w: self._threads[w] - self._busy[w], default=None)
        self._busy[place] += 1
        try:
            # A task that depended on the data would be drawn to the workers that hold it, and an
            # idle worker's copy would be dropped. So it goes along only when a worker asks.
            wanted: dict[str, Any] = {}
            while isinstance(answer := await self._attempt(job, order, wanted, place), list):
                wanted |= {key: self._shelve(parcels[key]) for key in answer}
            return answer
        except KilledWorker as error:
            return Outcome.failure(f"Dask workers kept dying while they ran this trial. {error}")
        except EvologError:
            raise
        except Exception as error:
            raise self._explain(error) from error
        finally:
            self._busy[place] -= 1

    async def _attempt(
        self, job: Job, order: Order, wanted: dict[str, Any], place: str | None
    ) -> Outcome | list[str]:
        key = f"evolog-trial-{job.trial}-{uuid.uuid4().hex}"
        errand = dask_site.Errand(self._session, key, order, self._settings.timeout)
        where = {"workers": [place], "allow_other_workers": True} if place else {}
        future = self._client.submit(dask_site.run, errand, *wanted.values(), key=key, **where)
        self._jobs[key] = job
        try:
            answer: Outcome | list[str] = await future
            return answer
        finally:
            del self._jobs[key]
            future.release()

    def _shelve(self, parcel: Parcel) -> Any:
        """A parcel's future. As a task's result it outlives any worker, unlike scattered data."""
        import dask.config

        if parcel.key not in self._shelf:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
                self._shelf[parcel.key] = self._client.submit(_same, parcel, key=parcel.key)
        return self._shelf[parcel.key]

    def _on_report(self, event: tuple[float, dict[str, Any]]) -> None:
        _, report = event
        job = self._jobs.get(report["key"])
        prune = job is None or job.report(job.trial, report["step"], report["value"])

        async def answer() -> None:
            arguments = self._session, report["key"], prune
            with suppress(OSError):
                await self._client.run(
                    dask_site.answer, *arguments, workers=[report["worker"]], on_error="ignore"
                )

        self._in_background(answer)

    async def _count(self) -> None:
        self._threads = await self._client.nthreads()
        if not self._threads and self._had_workers:
            logger.warning("The Dask cluster has no workers. The run goes on when one joins.")
        self._had_workers = bool(self._threads)
        if self._follows:
            # Never none: a waiting trial is what makes an adaptive cluster start a worker.
            self.slots = max(1, sum(self._threads.values()))

    async def _keep_count(self) -> None:
        with suppress(OSError):
            while True:
                await asyncio.sleep(CENSUS_SECONDS)
                if self._client.status != "running":
                    break
                await self._count()
        await self._client.close()  # which wakes every trial that still waits on the scheduler

    def _in_background(self, work: Callable[[], Any]) -> None:
        chore = asyncio.create_task(work())
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)

    def _explain(self, error: Exception) -> EvaluatorError:
        if self._client.status != "running" or isinstance(error, OSError | CancelledError):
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


def _same(parcel: Parcel) -> Parcel:
    return parcel
