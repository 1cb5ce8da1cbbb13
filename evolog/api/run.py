"""An open run: the asynchronous face of the engine. Each method sends one command."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Unpack

from evolog import checks
from evolog.api import options as keywords
from evolog.api.history import History
from evolog.api.options import AskOptions, Checked, SearchOptions
from evolog.api.session import Session, opened
from evolog.engine.call import Function
from evolog.engine.decide.commands import (
    Add,
    Adjust,
    Ask,
    Cancel,
    Command,
    Enqueue,
    Pause,
    Resume,
    Retract,
    Stop,
    Tell,
)
from evolog.engine.outcome import Outcome, Status
from evolog.engine.state.events import Event
from evolog.engine.state.goals import Constraints, Goal
from evolog.engine.state.snapshot import Trial
from evolog.engine.strategy import Strategy
from evolog.errors import MalformedResult
from evolog.space import Parameter
from evolog.threads import on_thread

RANKING_SECONDS = 0.2
RANKED_AT_ONCE = 4000
"""The best of a run with fewer events takes no time to speak of."""


class Run:
    """A run that is open for writing. Get one from `open_run`.

    Whatever a method changes is on the disk by the time it returns. A method that raises a
    `UsageError` has changed nothing.
    """

    def __init__(self, session: Session, options: Checked) -> None:
        self._session = session
        self._defaults = {n: x for n, x in options.items() if n in AskOptions.__annotations__}

    @property
    def history(self) -> History:
        """The run as committed so far. It costs nothing to take, and doesn't change afterwards."""
        return self._session.history

    async def optimize(self, objective: Function, **options: Unpack[SearchOptions]) -> History:
        """Evaluate until the run has `trials`, or a stop rule holds, or no point is left.

        It takes the keywords of `evolog.optimize` that `open_run` doesn't, and `tag`,
        `start_from`, `allow` and `watch`. One call may run at a time. Interrupted trials run
        first, and if the call is cancelled, those in flight become such trials.
        """
        given = keywords.checked(options, SearchOptions)
        keywords.check_objective(objective, self._session.space)
        defaults = {name: x for name, x in self._defaults.items() if name not in options}
        await self._session.search(objective, defaults | given)
        await _rank(self._session)
        return self.history

    async def ask(self, *, expires: float | None = None, key: str | None = None) -> Trial:
        """A point to evaluate elsewhere. It stays open, over restarts, until told or retracted.

        After `expires` seconds with no result, a later ask gets the same trial, and the first
        result to come is kept. An ask with a `key` that was seen before returns the same trial.
        It raises `NothingToAsk` in a pause, after a stop, or at an adjusted budget.
        """
        return await self._trial(Ask(expires=expires, key=key))

    async def tell(self, id: int, result: Any = None, *, error: str | None = None) -> Trial:
        """Give an open ask its result: a number or a dict of metrics.

        None, NaN or an `error` marks it failed. Telling the same again has no effect, so a retry
        is safe. Telling another result is refused.
        """
        return await self._trial(Tell(id, _outcome(result, error)))

    async def add(self, params: Any, result: Any) -> Trial:
        """Record a result that was obtained elsewhere. It counts as a trial.

        `params` is a dict, a `Trial` or a table's row.
        """
        return await self._trial(Add(params, _outcome(result, None)))

    async def retract(self, id: int, reason: str = "") -> Trial:
        """Withdraw a result, as if it had never come, or give up an open ask."""
        trial = await self._trial(Retract(id, reason))
        await _rank(self._session)
        return trial

    async def adjust(self, *, trials: int | None = None, concurrency: int | None = None) -> None:
        """Set the budget or the concurrency, with no restart. Trials in flight go on.

        A later call that gives the same value as the last one did, or none, keeps the adjusted
        one. A call that gives another value has its way.
        """
        await self._session.dispatcher.send(Adjust(trials, concurrency))

    async def enqueue(self, params: Any) -> None:
        """Have a point tried next. It counts as a trial, and what it leaves out is drawn."""
        await self._session.dispatcher.send(Enqueue(params))

    async def cancel(self, id: int) -> Trial:
        """Stop a trial's work, and end it as abandoned. Its point is not proposed again."""
        return await self._trial(Cancel(id))

    async def pause(self) -> None:
        """Let the trials in flight finish, and none begin until `resume`, even after a restart."""
        await self._session.dispatcher.send(Pause())

    async def resume(self) -> None:
        """Lift a pause, or a stop that has not yet ended the search."""
        await self._session.dispatcher.send(Resume())

    async def stop(self) -> None:
        """End the search once the trials in flight have ended. Its `stop_reason` is "asked"."""
        await self._session.dispatcher.send(Stop())

    async def change_objective(
        self,
        objective: Function | None = None,
        *,
        tag: str | None = None,
        space: Mapping[str, Parameter] | None = None,
        goal: Goal | None = None,
        constraints: Constraints | None = None,
    ) -> None:
        """Go on with another problem, also in the middle of `optimize`. What is left out stays.

        A new tag opens an epoch, and an earlier tag goes back to its own. With no tag, a function
        or a call with no arguments opens an epoch; a space, goal or constraints alone keep the
        scores and rank them anew. Trials in flight end under the objective they began with.
        """
        options = keywords.checked({}, tag=tag, space=space, goal=goal, constraints=constraints)
        if objective is not None:
            keywords.check_objective(objective, options.get("space") or self._session.space)
        await self._session.change(objective, options)
        await _rank(self._session)

    def events(self, after: int = 0) -> AsyncIterator[Event]:
        """The committed events beyond seq `after`, then each new one, until the run is closed.

        A slow reader only falls behind: it holds up nothing and misses nothing.
        """
        return self._session.dispatcher.committer.events(checks.whole("after", after or 0, 0))

    async def _trial(self, command: Command) -> Trial:
        trial: int = await self._session.dispatcher.send(command)
        return self.history.trials[trial]


def open_run(
    log: str | os.PathLike[str] | None,
    space: Mapping[str, Parameter] | None = None,
    *,
    goal: Goal | None = None,
    constraints: Constraints | None = None,
    noisy: bool | None = None,
    strategy: Strategy | None = None,
    seed: int | None = None,
    tag: str | None = None,
    **options: Unpack[AskOptions],
) -> AbstractAsyncContextManager[Run]:
    """Begin or resume a run inside an async application, as its only writer.

    >>> import asyncio, evolog
    >>> async def main():
    ...     async with evolog.open_run("lab.db", {"x": evolog.Float(0, 1)}) as run:
    ...         trial = await run.ask()
    ...         await run.tell(trial.id, 0.31)
    ...     return run.history.best.value
    >>> asyncio.run(main())
    0.31

    The keywords are those of `optimize`. `start_from`, `allow` and `watch` shape `Run.ask`, and are
    the defaults for `Run.optimize`. With `log=None` the run lives in memory. Without a space, the
    whole problem is the logged one. Leaving the block cancels a search that is still running.

    It never blocks the loop, and leaves signal handlers and logging configuration alone.
    """
    problem = {"space": space, "goal": goal, "constraints": constraints, "noisy": noisy, "tag": tag}
    return _run(
        keywords.checked(options, AskOptions, **problem, log=log, strategy=strategy, seed=seed)
    )


@asynccontextmanager
async def _run(options: Checked) -> AsyncIterator[Run]:
    async with opened(options) as session:
        await _rank(session)
        ranking = asyncio.create_task(_keep_ranked(session))
        try:
            yield Run(session, options)
        finally:
            ranking.cancel()
            await asyncio.wait([ranking])


async def _keep_ranked(session: Session) -> None:
    while True:
        await asyncio.sleep(RANKING_SECONDS)
        await _rank(session)


async def _rank(session: Session) -> None:
    """Work out the best on a thread, so that a host that asks for it on its loop finds it ready."""
    if (history := session.history).seq > RANKED_AT_ONCE:
        await on_thread(lambda: history.best)


def _outcome(result: Any, error: str | None) -> Outcome:
    if error is not None or result is None:
        return Outcome.failure(str(error or "There was no result."))
    outcome = Outcome.of(result)
    if outcome.status is not Status.done:  # a slip that the caller can still put right
        raise MalformedResult(outcome.error)
    return outcome
