"""The front door: opening a run, and a whole search in one call."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, Unpack, cast

from evolog.api import options as keywords
from evolog.api.blocking import block_on
from evolog.api.defaults import REGISTRY
from evolog.api.environment import environment
from evolog.api.history import History
from evolog.api.options import AskOptions, Options, SearchOptions
from evolog.api.past import as_path, load
from evolog.api.run import Run
from evolog.engine.decide.core import Core
from evolog.engine.evaluator import Objective
from evolog.engine.runtime.commit import Journal
from evolog.engine.runtime.shell import Shell
from evolog.engine.state.goals import Constraints, Direction, Goal, Goals
from evolog.engine.state.run import Ledger
from evolog.engine.storage.writer import locked
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.evaluators.automatic import Automatic
from evolog.evaluators.call import is_async
from evolog.evaluators.local import Inline, Launch, OnThread
from evolog.fingerprint.code import fingerprint
from evolog.space import Parameter, Space

logger = logging.getLogger("evolog")


def minimize(
    objective: Objective, space: Mapping[str, Parameter], **options: Unpack[Options]
) -> History:
    """`optimize` with the goal "minimize"."""
    return _toward("minimize", objective, space, options)


def maximize(
    objective: Objective, space: Mapping[str, Parameter], **options: Unpack[Options]
) -> History:
    """`optimize` with the goal "maximize"."""
    return _toward("maximize", objective, space, options)


def optimize(
    objective: Objective,
    space: Mapping[str, Parameter],
    *,
    goal: Goal | None = None,
    **options: Unpack[Options],
) -> History:
    """Search a space for the best parameters, or resume the search in `log`.

        history = evolog.optimize(loss, {"x": Float(-5, 5)}, trials=100, log="run.db")

    It blocks, and works inside a running event loop too. Left out, `goal`, `strategy` and `seed`
    are the logged ones. docs/guide.md and `evolog.options.Options` describe every keyword.
    """
    given = {"progress": True, **keywords.accept(options, Options)}
    search = cast(
        SearchOptions, {k: given.pop(k) for k in given.keys() & SearchOptions.__annotations__}
    )
    checked = Space(space)
    keywords.check_search(objective, checked, search)
    digest = fingerprint(objective) if search.get("tag") is None else None
    given.update(space=checked, goal=goal, tag=search.get("tag"), digest=digest, options={})

    async def main(on_caller: Launch) -> History:
        evaluator = search.get("evaluator") or Automatic(in_place=OnThread(on_caller))
        if isinstance(evaluator, Inline) and not is_async(objective):
            evaluator = OnThread(on_caller)
        search["evaluator"] = evaluator
        async with _opened(**given, is_alone=search.get("concurrency", 1) == 1) as run:
            await run.optimize(objective, **search)
        return run.history

    return block_on(main)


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
    """Begin or resume a run, as its only writer. With `log=None` it lives in memory.

        async with evolog.open_run("run.db", space) as run:
            history = await run.optimize(loss, trials=1000, concurrency=16)

    Left out, `goal`, `strategy` and `seed` are the logged ones. Without a space, so is the whole
    problem. Without a `tag`, the run stays in its epoch until `optimize` brings a function, whose
    fingerprint is then the tag. Leaving the block cancels a search that is still running.
    """
    options = cast(AskOptions, keywords.accept(options, AskOptions))
    checked = None if space is None else Space(space)
    return _opened(log, checked, goal, constraints, noisy, strategy, seed, tag, None, options)


def _toward(
    goal: Direction, objective: Objective, space: Mapping[str, Parameter], options: Options
) -> History:
    if "goal" in options:
        raise UsageError(f"{goal} has its own goal. To give one, call evolog.optimize.")
    return optimize(objective, space, goal=goal, **options)


@asynccontextmanager
async def _opened(
    log: str | os.PathLike[str] | None = None,
    space: Space | None = None,
    goal: Goal | None = None,
    constraints: Constraints | None = None,
    noisy: bool | None = None,
    strategy: Strategy | None = None,
    seed: int | None = None,
    tag: str | None = None,
    digest: str | None = None,
    options: AskOptions | None = None,
    is_alone: bool = False,
) -> AsyncIterator[Run]:
    seed = keywords.whole("seed", seed, 0)
    path = None if log is None else as_path(log).absolute()
    with locked(path) if path else nullcontext():
        ledger = await asyncio.to_thread(load, path) if path and path.exists() else Ledger()
        logged = ledger.objectives[-1] if ledger.objectives else None
        if space is None:
            if logged is None:
                raise UsageError(f"There is no run in {log} yet, so it needs a space.")
            space = ledger.space(logged)
            constraints = logged.goals.constraints if constraints is None else constraints
            noisy = logged.noisy if noisy is None else noisy
        if logged and logged.goals.constraints and constraints is None:
            logger.warning(
                "The run had the constraints %s, and goes on with none. To keep them, give them "
                "again.",
                logged.goals.constraints,
            )
        if goal is None:
            goal = logged.goals.directions if logged else "minimize"
        if seed is None:
            seed = ledger.openings[-1].seed if ledger.openings else secrets.randbits(32)
        core = Core(ledger, REGISTRY, time.time)
        posed = core.pose(space, Goals.of(goal, constraints), bool(noisy), tag)
        shell = Shell(core, Journal(ledger, path, is_alone))
        run = Run(shell, space, options or {}, has_own_tag=bool(digest) or tag is not None)
        here = await asyncio.to_thread(environment)
        core.open(seed, here, space, core.recognise(posed, digest) if digest else posed, strategy)
        try:
            await shell.journal.flush()
            yield run
        finally:
            await _uninterrupted(run._close())


async def _uninterrupted(closing: Coroutine[Any, Any, None]) -> None:
    """See a close through, since the lock must outlast the writer, and only then be cancelled."""
    task = asyncio.create_task(closing)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
