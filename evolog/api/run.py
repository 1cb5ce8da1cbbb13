"""An open run: the asynchronous face of the engine."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack
from typing import Any, Unpack, cast

from msgspec.structs import replace

from evolog.api import options as keywords
from evolog.api.history import History, Trial
from evolog.api.options import AskOptions, SearchOptions
from evolog.api.progress import showing_progress
from evolog.api.review import reviewing
from evolog.engine.decide.proposals import Plan, Wait
from evolog.engine.evaluator import Objective
from evolog.engine.outcome import Outcome, Status
from evolog.engine.runtime.dispatcher import Dispatcher
from evolog.engine.runtime.shell import Shell
from evolog.engine.state.events import Asked, Closed, Event
from evolog.engine.state.goals import Constraints, Goal, Goals
from evolog.errors import UsageError
from evolog.evaluators.automatic import Automatic
from evolog.evaluators.local import Threads
from evolog.fingerprint.code import fingerprint
from evolog.space import Parameter, Space

logger = logging.getLogger("evolog")


class Run:
    """A run that is open for writing. Get one from `open_run`.

    Whatever a method changes is committed by the time it returns.
    """

    def __init__(self, shell: Shell, space: Space, options: AskOptions, has_own_tag: bool) -> None:
        self._shell, self._core = shell, shell.core
        self._options = options
        self._ask_plan = replace(
            keywords.plan(space, cast(SearchOptions, options), 1), outside=True
        )
        self._has_own_tag = has_own_tag
        self._tagged: Objective | None = None
        """The last function that came with a tag of its own, which it then need not repeat."""
        self._has_asked = False
        self._search: asyncio.Task[None] | None = None
        self._dispatcher: Dispatcher | None = None
        self._starting = asyncio.Lock()
        """Held while workers are being prepared, by `optimize` or for a change."""

    @property
    def history(self) -> History:
        """The run as committed so far. It costs nothing to take, and doesn't change afterwards."""
        return self._shell.history

    async def optimize(self, objective: Objective, **options: Unpack[SearchOptions]) -> History:
        """Evaluate until the run has `trials`, or a stop rule holds, or no point is left.

        Interrupted trials run first. If this is cancelled, those in flight become such trials.
        """
        options = cast(SearchOptions, {**self._options, **keywords.accept(options, SearchOptions)})
        keywords.check_search(objective, self._core.space, options)
        self._shell.journal.check()
        if self._search and not self._search.done():
            raise UsageError("This run is optimizing already. Await or cancel that call first.")
        self._search = asyncio.create_task(self._optimize(objective, options))
        await self._search
        return self.history

    async def ask(self) -> Trial:
        """A point to evaluate elsewhere. It stays open, over restarts, until told or retracted."""
        async with self._shell.steady:
            self._core.choose_strategy(len(self._core.ledger.asked) + 1)
            if not self._has_asked:
                self._core.reconsider(self._ask_plan)
            self._has_asked = True
        while not isinstance(step := await self._shell.step(self._ask_plan), Asked):
            if isinstance(step, Wait):
                raise UsageError(
                    "The strategy has no point to offer: the space is exhausted, or it waits for "
                    "results. Tell those that are open, or widen the space."
                )
        return await self._committed(step.trial)

    async def tell(self, id: int, result: Any = None, *, error: str | None = None) -> Trial:
        """Give an open ask its result: a number or a dict of metrics.

        None, NaN or an `error` marks it failed. Telling the same again has no effect.
        """
        self._core.tell(id, _outcome(result, error))
        return await self._committed(id)

    async def add(self, params: Mapping[str, Any], result: Any) -> Trial:
        """Record a result that was obtained elsewhere. It counts as a trial."""
        async with self._shell.steady:
            trial = self._core.add(params, _outcome(result, None))
        return await self._committed(trial)

    async def retract(self, id: int, reason: str = "") -> Trial:
        """Withdraw a result, as if it had never come, or give up an open ask."""
        async with self._shell.steady:
            self._core.retract(id, reason)
        return await self._committed(id)

    async def change_objective(
        self,
        objective: Objective | None = None,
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
        core = self._core
        await asyncio.sleep(0)  # a task for `optimize` that was only just created gets to begin,
        await asyncio.sleep(0)  # and so does the one that it creates, which takes this lock
        async with self._starting:
            new_space = core.space if space is None else Space(space)
            old = core.objective.goals
            goals = Goals.of(
                old.directions if goal is None else goal,
                old.constraints if constraints is None else constraints,
            )
            dispatcher, version = self._dispatcher, tag
            function = dispatcher.objective if dispatcher and objective is None else objective
            if function is not None:
                keywords.check_objective(function, new_space)
            if objective is not None:
                version = await asyncio.to_thread(fingerprint, objective) if tag is None else tag
                if dispatcher:
                    await dispatcher.workers.prepare(objective)
            async with self._shell.steady:
                only_ranks = objective is None and (space, goal, constraints) != (None, None, None)
                anew = tag is None and not only_ranks and version in (None, core.objective.tag)
                core.change(
                    new_space, core.pose(new_space, goals, core.objective.noisy, version, anew)
                )
                if objective is not None or tag is not None:
                    self._has_own_tag, self._tagged = tag is not None, None
                if dispatcher and objective is not None:
                    dispatcher.objective = objective
        await self._shell.journal.flush()

    def events(self, after: int = 0) -> AsyncIterator[Event]:
        """The committed events beyond seq `after`, then each new one, until the run is closed.

        A slow reader only falls behind: it holds up nothing and misses nothing.
        """
        return self._shell.journal.events(keywords.whole("after", after, 0) or 0)

    async def _optimize(self, objective: Objective, options: SearchOptions) -> None:
        budget = sys.maxsize if (trials := options.get("trials")) is None else int(trials)
        evaluator = options.get("evaluator") or Automatic(in_place=Threads())
        concurrency = options.get("concurrency", 1)
        try:
            async with AsyncExitStack() as stack:
                async with self._starting:
                    opening = evaluator.open(
                        concurrency if concurrency == "auto" else int(concurrency)
                    )
                    workers = await stack.enter_async_context(opening)
                    await workers.prepare(objective)
                    plan = keywords.plan(self._core.space, options, workers.slots)
                    await self._begin(objective, options.get("tag"), budget, plan)
                    pruner = options.get("pruner")
                    dispatcher = Dispatcher(self._shell, workers, objective, budget, plan, pruner)
                    self._dispatcher = dispatcher
                    stack.push_async_callback(self._detach)
                if options.get("progress"):
                    await stack.enter_async_context(showing_progress(self._shell, trials))
                async with reviewing(self._shell, lambda: dispatcher.objective):
                    await dispatcher.run()
        finally:
            await self._shell.journal.flush()

    async def _detach(self) -> None:
        """Before the workers go, let a change that is preparing them end."""
        self._dispatcher = None
        async with self._starting:
            pass

    async def _begin(self, objective: Objective, tag: str | None, budget: int, plan: Plan) -> None:
        """Settle the epoch and the strategy for a search."""
        core = self._core
        self._tagged = self._tagged if tag is None else objective
        has_tag = self._has_own_tag or objective is self._tagged
        digest = None if has_tag else await asyncio.to_thread(fingerprint, objective)
        async with self._shell.steady:
            old = core.objective
            posed = core.pose(core.space, old.goals, old.noisy, tag)
            if old.tag is None and not core.ledger.asked:  # the first tag names the first epoch
                posed = replace(posed, epoch=old.epoch)
            core.change(core.space, core.recognise(posed, digest) if digest else posed)
            core.choose_strategy(budget)
            core.reconsider(plan)
        spent = len(core.ledger.asked)
        if 0 < budget <= spent and not core.ledger.by_epoch[core.objective.epoch]:
            logger.warning(
                "The budget of %d trials was spent under an earlier objective, so this one has no "
                "results. Raise `trials` above %d to search it.",
                *(budget, spent),
            )

    async def _committed(self, trial: int) -> Trial:
        await self._shell.journal.flush()
        return self.history.trials[trial]

    async def _close(self) -> None:
        if self._search and self._search.cancel():
            await asyncio.wait([self._search])
        if self._shell.journal.is_open:
            self._core.record(Closed())
        await self._shell.journal.close()


def _outcome(result: Any, error: str | None) -> Outcome:
    if error is not None or result is None:
        return Outcome.failure(str(error or "There was no result."))
    outcome = Outcome.of(result)
    if outcome.status is not Status.done:  # a slip that the caller can still put right
        raise UsageError(outcome.error)
    return outcome
