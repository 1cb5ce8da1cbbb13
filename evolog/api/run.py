"""An open run: the asynchronous face of the engine. Each method sends one command."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Literal, Unpack

from evolog.api import options as keywords
from evolog.api.blocking import evaluator_for
from evolog.api.controls import BlockingControls, Controls
from evolog.api.history import History
from evolog.api.learning import Source
from evolog.api.messaging.wire import Answer
from evolog.api.options import AskOptions, Checked, SearchOptions
from evolog.api.portal import Opening, Portal
from evolog.api.session import Session, opened
from evolog.engine.call import Function
from evolog.engine.decide.commands import (
    Change,
    Command,
    Retract,
)
from evolog.engine.state.events import Event
from evolog.engine.state.goals import Constraints, Goal
from evolog.engine.strategy import Strategy
from evolog.evaluators.local import Launch
from evolog.space import Parameter
from evolog.threads import on_thread

RANKING_SECONDS = 0.2
RANKED_AT_ONCE = 4000
"""The best of a run with fewer events takes no time to speak of."""


class Run(Controls):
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

    def _events(self, after: int) -> AsyncIterator[Event]:
        return self._session.dispatcher.committer.events(after)

    async def _send(self, command: Command) -> Answer:
        answer = await self._session.carry_out(command)
        if isinstance(command, Retract | Change):
            await _rank(self._session)
        return answer


class BlockingRun(BlockingControls):
    """A `Run` under plain `with`. Its methods block, and any thread may call them."""

    def __init__(self, run: Run, portal: Portal) -> None:
        super().__init__(run, portal)
        self._run = run

    def optimize(self, objective: Function, **options: Unpack[SearchOptions]) -> History:
        """As `Run.optimize`. Trials that run in place do so on the calling thread."""

        async def main(on_caller: Launch) -> History:
            options["evaluator"] = evaluator_for(objective, options.get("evaluator"), on_caller)
            return await self._run.optimize(objective, **options)

        return self._portal.call(main)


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
    learn_from: Source | Iterable[Source] | Literal[False] | None = None,
    **options: Unpack[AskOptions],
) -> Opening[Run, BlockingRun]:
    """Begin or resume a run, and hold it as its only writer. Others reach it by `connect`.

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

    It never blocks the loop, and leaves signal handlers and logging configuration alone. Under
    plain `with`, the run has the same methods, and they block.
    """
    problem = {"space": space, "goal": goal, "constraints": constraints, "noisy": noisy, "tag": tag}
    search = {"strategy": strategy, "seed": seed, "learn_from": learn_from}
    given = keywords.checked(options, AskOptions, **problem, **search, log=log)
    return Opening(partial(_run, given), BlockingRun)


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
