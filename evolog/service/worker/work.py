"""Keeping a worker's slots full until the search is over."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from evolog.api.history import History
from evolog.api.remote.reading import Mirror
from evolog.api.review import reviewing
from evolog.engine.evaluator import Evaluator, Workers
from evolog.engine.objective import hooks
from evolog.engine.outcome import Outcome, Status
from evolog.errors import EvologError, NothingToAsk, ObjectiveError, UsageError
from evolog.evaluators.automatic import Automatic
from evolog.evaluators.processes import Processes
from evolog.service.bodies import Assignment
from evolog.service.client import Client
from evolog.service.worker.bench import Bench
from evolog.service.worker.link import LONGEST_PAUSE, Link
from evolog.service.worker.patience import Patience
from evolog.service.worker.setup import Setup
from evolog.service.worker.triage import Triage
from evolog.threads import on_thread

logger = logging.getLogger("evolog")


async def work(client: Client, setup: Setup) -> Counter[Status]:
    """Evaluate until the search is over, and return how this worker's trials ended.

    However it ends, the trials that have no result are handed back.
    """
    link = Link(client, await on_thread(setup.credentials), setup.lease, setup.outage)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(link.close)
        await link.open(setup.folders or setup.log.parent)
        workers = await _workers(setup, stack)
        bench = Bench(workers, setup, link.root)
        if setup.adopts:
            await _adopt(link, bench, workers)
        read = partial(_history, Mirror(client, setup.log))
        await stack.enter_async_context(reviewing(read, lambda: setup.objective, LONGEST_PAUSE))
        triage = Triage(link, bench, setup.outage, not hooks(setup.objective).expects_failures)
        await _Slots(link, bench, triage, workers).fill()
    return triage.told


def _history(mirror: Mirror) -> History | None:
    try:
        return mirror.history()
    except (ConnectionError, EvologError):  # the link meets the same, and deals with it
        return None


async def _workers(setup: Setup, stack: AsyncExitStack) -> Workers:
    """By default even one trial runs in a process, where it can't crash or stall the worker."""

    async def opened(evaluator: Evaluator) -> Workers:
        async with AsyncExitStack() as own:
            workers = await own.enter_async_context(evaluator.open(setup.concurrency))
            await workers.prepare(setup.objective)
            stack.push_async_exit(own.pop_all())
        return workers

    try:
        return await opened(setup.evaluator or Automatic(in_place=Processes()))
    except (ObjectiveError, UsageError):
        if setup.evaluator or setup.concurrency != 1:
            raise
    logger.warning("The objective can't be sent to a process, so it runs in this one.")
    return await opened(setup.in_place)


async def _adopt(link: Link, bench: Bench, workers: Workers) -> None:
    """Make the checks that the server asks for, until this objective is the run's."""
    room = asyncio.Semaphore(max(workers.slots, 1))

    async def check(folder: str, assignment: Assignment) -> Outcome:
        async with room:
            return await bench.check(assignment, folder)

    due = await link.adopt(0, [])
    first, count = due.epoch, 0
    while due.checks is not None:
        await asyncio.sleep(0 if due.checks else LONGEST_PAUSE)
        outcomes = await asyncio.gather(*(check(*each) for each in due.checks.items()))
        due, count = await link.adopt(due.number, outcomes), count + len(outcomes)
    where = "stays in" if due.epoch == first else "is now in"
    logger.warning("Adopted after %d checks. The run %s epoch %d.", count, where, due.epoch)


class _Slots:
    def __init__(self, link: Link, bench: Bench, triage: Triage, workers: Workers) -> None:
        self._link, self._bench, self._triage, self._workers = link, bench, triage, workers
        self._running: set[asyncio.Task[None]] = set()

    async def fill(self) -> None:
        try:
            await self._fill()
        except EvologError:  # the trials in flight are worth finishing, even after a refusal
            await asyncio.gather(*self._running, return_exceptions=True)
            raise
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)

    async def _fill(self) -> None:
        triage, idle = self._triage, None
        while True:
            await self._until(lambda: 1 if triage.holds_up else max(self._workers.slots, 1))
            if triage.is_due:
                await triage.judge(is_idle=not self._running)
                continue
            was_busy = bool(self._running)
            try:
                await self._begin(await self._link.ask())
                idle = None
            except NothingToAsk as nothing:
                idle = idle or Patience(math.inf, longest=LONGEST_PAUSE)
                if was_busy:
                    await self._reap(idle.next())
                elif triage.held:
                    await triage.judge(is_idle=True, is_ending=True)
                elif nothing.is_over:
                    return
                else:
                    await idle.wait()

    async def _begin(self, assignment: Assignment) -> None:
        """A trial that is suspected of killing its workers has this one to itself."""
        if assignment.alone:
            logger.warning("Trial %d has lost its worker twice, so it runs alone.", assignment.id)
            await self._until()
        self._running.add(asyncio.create_task(self._run(assignment)))
        if assignment.alone:
            await self._until()

    async def _until(self, slots: Callable[[], int] = lambda: 1) -> None:
        """Wait until one of this many slots is free: by default, until no trial is running."""
        while len(self._running) >= slots() or any(task.done() for task in self._running):
            await self._reap(None)

    async def _reap(self, seconds: float | None) -> None:
        first = asyncio.FIRST_COMPLETED
        for task in (await asyncio.wait(self._running, timeout=seconds, return_when=first))[0]:
            self._running.remove(task)
            task.result()

    async def _run(self, assignment: Assignment) -> None:
        holdings, began = self._link.holdings, time.monotonic()
        holding = holdings.held[assignment.id]
        evaluating = asyncio.create_task(self._bench.trial(assignment, holdings.report))
        holding.on_end = partial(evaluating.get_loop().call_soon_threadsafe, evaluating.cancel)
        if holding.is_ended:
            evaluating.cancel()
        try:
            await asyncio.wait([evaluating])
        finally:
            if evaluating.cancel():
                await asyncio.wait([evaluating])
        if evaluating.cancelled():
            del holdings.held[assignment.id]
        else:
            await self._triage.take(assignment, evaluating.result(), began)
