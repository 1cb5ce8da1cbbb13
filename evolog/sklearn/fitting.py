"""An evaluator that hands single folds to another, so that few trials can fill many cores."""

import asyncio
import heapq
import math
import pickle
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Any, TypeAlias

import cloudpickle
from msgspec.structs import replace

from evolog.engine.call import RunningTrial
from evolog.engine.evaluator import Concurrency, Evaluator, Job, Workers
from evolog.engine.objective import Objective
from evolog.engine.outcome import Outcome, Status
from evolog.errors import ObjectiveError
from evolog.objectives.folds import Fold, Folds

Decode: TypeAlias = Callable[[Mapping[str, Any]], tuple[dict[str, Any], Any]]
"""Turns a point into the estimator's parameters and the columns of X to use, or None for all."""

FOLD = "\tfold"
"""Carries the fold's number among the parameters, none of which can have such a name."""
FOLDS_A_SLOT = 2
"""One runs and one waits, so that no worker waits for a commit or a proposal."""


class FitFold(Objective):
    """The objective that workers run. It holds the data, and reaches each of them once."""

    expects_failures = True  # `error_score` says what becomes of them

    def __init__(self, folds: Folds, decode: Decode, more: Mapping[str, Any] | None) -> None:
        """`more` is what else a score depends on. None says that no log will be read again."""
        self.folds, self._decode, self._more = folds, decode, more

    def identity(self) -> dict[str, Any]:
        return {"nothing": None} if self._more is None else {**self.folds.identity(), **self._more}

    def warm_up(self) -> None:
        self.folds.warm_up()

    def __call__(self, params: dict[str, Any], trial: RunningTrial) -> Outcome:
        index = params.pop(FOLD)
        try:
            settings, columns = self._decode(params)
            fold = self.folds.fit(settings, index, trial.seed, columns)
        except Exception as error:
            outcome = Outcome.raised(error)
            with suppress(Exception):  # as bytes, which can't break the way back
                outcome = replace(outcome, extras={"exception": cloudpickle.dumps(error)})
            return outcome
        return Outcome(Status.done, extras={"fold": fold})


class ByFold(Evaluator, Workers):
    """Evaluates trials on workers that are open already. The oldest trial's folds go first.

    With `in_turn`, a trial's folds run one after another, and the mean so far is reported.
    """

    def __init__(
        self, workers: Workers, fit: FitFold, target: str | None, in_turn: bool, window: int | None
    ) -> None:
        self._workers, self._fit, self._folds = workers, fit, fit.folds
        self._target, self._in_turn, self._window = target, in_turn, window
        self._count = len(fit.folds.splits)
        self.checks: dict[int, list[Outcome]] = {}
        """The outcomes of checks that have been made already, on a copy of the run."""
        self._busy = 0
        self._waiting: list[tuple[int, int, asyncio.Event]] = []

    @property
    def slots(self) -> int:  # type: ignore[override]
        """Enough trials to keep the workers busy, however many there are by now."""
        cores, at_once = self._workers.slots, 1 if self._in_turn else self._count
        wanted = 1 if cores == 1 else max(2, math.ceil(FOLDS_A_SLOT * cores / at_once))
        return min(wanted, self._window or wanted)

    def open(self, concurrency: Concurrency) -> AbstractAsyncContextManager[Workers]:
        return nullcontext(self)

    async def evaluate(self, job: Job) -> Outcome:
        if job.is_check and (made := self.checks.get(job.trial)):
            return made.pop(0)
        try:
            return await self._evaluate(job)
        except _Postponed as postponed:
            return postponed.outcome

    async def _evaluate(self, job: Job) -> Outcome:
        timeouts: list[Fold] = []
        if self._in_turn:
            done, pruned = await self._one_by_one(job, timeouts)
        else:
            done, pruned = await self._together(job, timeouts), False
        status = Status.timed_out if timeouts else Status.pruned if pruned else Status.done
        return self._folds.outcome(done, self._target, status)

    async def _one_by_one(self, job: Job, timeouts: list[Fold]) -> tuple[list[Fold], bool]:
        done: list[Fold] = []
        while len(done) < self._count and not timeouts:
            # A failure is left to end as one, and never to pass for a trial that was just behind.
            if done and not any(fold.failed for fold in done):
                mean = self._folds.mean(done, self._target)
                if job.report(job.trial, len(done), mean):
                    return done, True
            done.append(await self._fold(job, len(done), timeouts))
        return done, False

    async def _together(self, job: Job, timeouts: list[Fold]) -> list[Fold]:
        tasks = [asyncio.create_task(self._fold(job, i, timeouts)) for i in range(self._count)]
        try:
            return await asyncio.gather(*tasks)
        except BaseException:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            raise

    async def _fold(self, job: Job, index: int, timeouts: list[Fold]) -> Fold:
        async with self._slot(job.trial, index):
            if timeouts:  # the trial is lost already
                return Fold()
            part = replace(job, objective=self._fit, params={**job.params, FOLD: index})
            outcome = await self._workers.evaluate(part)
            if outcome.status is Status.done and outcome.extras:
                return outcome.extras["fold"]  # type: ignore[no-any-return]
            if outcome.retry is not False:
                raise _Postponed(replace(outcome, extras=None))
            fold = Fold(outcome.duration or 0.0, failed="fit", error=outcome.error)
            if outcome.status is Status.timed_out:
                timeouts.append(fold)
            elif self._folds.raises:
                raise _exception(outcome)
            return fold

    @asynccontextmanager
    async def _slot(self, trial: int, index: int) -> AsyncIterator[None]:
        place = trial, index, asyncio.Event()
        heapq.heappush(self._waiting, place)
        self._admit()
        try:
            await place[2].wait()
            yield
        finally:
            if place[2].is_set():
                self._busy -= 1
                # Not at once: this trial may have another fold to come, and it is the older.
                asyncio.get_running_loop().call_soon(self._admit)
            else:
                self._waiting.remove(place)
                heapq.heapify(self._waiting)

    def _admit(self) -> None:
        while self._waiting and self._busy < self._workers.slots:
            self._busy += 1
            heapq.heappop(self._waiting)[2].set()


class _Postponed(Exception):
    """A fold's worker was preempted, so its whole trial is to run again."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def _exception(outcome: Outcome) -> Exception:
    """What a fit raised, with the traceback that it had there, or else an account of it."""
    try:
        error: Exception = pickle.loads((outcome.extras or {})["exception"])
    except Exception:
        return ObjectiveError(f"A fit failed:\n{outcome.error}")
    error.__cause__ = ObjectiveError(f"A fit failed:\n{outcome.error}")
    return error
