"""One opening of a run: its lock, its dispatcher, and the workers of the search in progress."""

import asyncio
import logging
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from evolog.api import options as keywords
from evolog.api.defaults import REGISTRY
from evolog.api.ending import remarks
from evolog.api.environment import environment
from evolog.api.history import History
from evolog.api.hooks import calling
from evolog.api.learning import with_earlier_runs
from evolog.api.messaging import wire
from evolog.api.messaging.channel import Channel
from evolog.api.options import AskOptions, Checked
from evolog.api.progress import showing_progress
from evolog.api.review import reviewing
from evolog.engine.call import Function
from evolog.engine.decide import steer
from evolog.engine.decide.commands import (
    OUTAGE_SECONDS,
    Add,
    Adjust,
    Ask,
    Cancel,
    Change,
    Command,
    Fingerprint,
    Offer,
    Open,
    Report,
    Retract,
    Start,
    Stop,
    Tell,
)
from evolog.engine.decide.proposals import Plan
from evolog.engine.evaluator import Workers
from evolog.engine.objective import hooks
from evolog.engine.runtime.dispatcher import Dispatcher
from evolog.engine.runtime.evaluations import Setting
from evolog.engine.state import steering
from evolog.engine.state.events import Planned
from evolog.engine.state.run import RunState
from evolog.engine.state.snapshot import Snapshot, Trial
from evolog.engine.storage import folders
from evolog.engine.storage.locks import Held
from evolog.engine.storage.log import Log, Terms
from evolog.engine.storage.presence import Presence
from evolog.errors import UsageError
from evolog.evaluators.automatic import Automatic
from evolog.evaluators.local import Threads
from evolog.fingerprint.reader import fingerprint, of_choices
from evolog.space import Space
from evolog.stop import Time
from evolog.threads import on_thread

T = TypeVar("T")
logger = logging.getLogger("evolog")

OPEN_KEYWORDS = ("space", "goal", "constraints", "noisy", "strategy", "seed", "tag")
_MORE_WORKERS = (
    "For more trials at once, give the one search more workers: `concurrency=8`, or while it runs "
    "`evolog adjust RUN --concurrency 8`. Copies of a script share a run through the `ask` and "
    "`tell` of evolog.connect, and machines through `evolog serve` and `evolog worker`."
)


class Session:
    """What has to wait on the world before a command can be sent. It takes checked keywords."""

    def __init__(self, state: RunState, dispatcher: Dispatcher, options: Checked) -> None:
        self.dispatcher, self._state, self._log = dispatcher, state, options.get("log")
        self._has_own_tag = "tag" in options
        self._tagged: Function | None = None
        """The last function that came with a tag of its own, which it then need not repeat."""
        self._search: asyncio.Task[None] | None = None
        self._objective: Function | None = None
        self._workers: Workers | None = None
        self._plan, self._is_closing = Plan(), False
        self._preparing = asyncio.Lock()
        """Held while workers are being prepared, for a search or for a change."""

    @property
    def history(self) -> History:
        """The run as far as it is committed."""
        return History(self._state, self.dispatcher.committer.committed)

    @property
    def space(self) -> Space:
        """The current space."""
        return self._state.current_space()

    async def plan(self, options: Checked) -> Plan:
        """The plan for asks that these keywords describe."""
        seed = Snapshot(self._state, self._state.seq).seed or 0
        plan = partial(keywords.plan, options, self.space, seed)
        # `allow` has a say in what a start point leaves out.
        return await on_thread(plan) if options.get("allow") else plan()

    async def search(self, objective: Function, options: Checked) -> None:
        """Search to the end, in a task that closing the run cancels."""
        self.dispatcher.committer.check()
        if "batch" in options and not hooks(objective).takes_batches:
            raise UsageError(f"{type(objective).__name__} takes one point a call. Drop `batch`.")
        if self._search and not self._search.done():
            raise UsageError("This run is optimizing already. Await or cancel that call first.")
        self._search = asyncio.create_task(self._run_search(objective, options))
        await self._search

    async def carry_out(self, command: Command) -> wire.Answer:
        """The answer to one of `wire.COMMANDS`, once all that came of it is committed."""
        command = keywords.checked_command(command)
        if isinstance(command, Change):
            await self._change(command)
            return None
        if isinstance(command, Adjust | Stop):
            await self._steer(command)
            return None
        if isinstance(command, Ask | Tell | Add | Retract | Cancel):
            trial = await self.trial_of(command)
            return self.history.trials[trial]
        result: int | None = await self.dispatcher.send(command)
        return bool(result) if isinstance(command, Report) else None

    async def trial_of(self, command: Command) -> int:
        """Carry out a checked command about a trial, and return only that one's id."""
        trial: int | None = await self.dispatcher.send(command)
        if trial is None or trial >= self._state.trials():
            raise UsageError(f"key={command.key!r} has been used for another kind of command.")
        return trial

    async def respond(self, request: bytes) -> bytes:
        """The reply to a request from another process. Any error goes into the reply."""
        try:
            command = wire.decode_command(request)
            if isinstance(command, Change) and command.space:
                command = replace(command, space=wire.with_objects(command.space, self.space))
            answer = await self.carry_out(command)
            if isinstance(answer, Trial):
                answer = wire.labelled(answer, self.history)
            return wire.encode_answer(answer)
        except Exception as error:
            is_gone = self._is_closing  # then whoever comes next is to be asked
            return wire.encode_error(ConnectionError("it is closing") if is_gone else error)

    async def _change(self, change: Change) -> None:
        """Get the workers ready for another objective, if there is one, and send the change."""
        objective, tag = change.objective, change.tag
        if objective is not None:
            keywords.check_objective(objective, change.space or self.space)
        async with self._prepared():
            space = change.space or self.space
            digest = await self._fingerprint(objective if tag is None else None, space)
            if objective is not None and self._workers:
                await self._workers.prepare(objective)
            await self.dispatcher.send(replace(change, fingerprint=digest))
            self._objective = self._objective if objective is None else objective
            if objective is not None or tag is not None:
                self._has_own_tag, self._tagged = tag is not None, None

    async def _steer(self, command: Adjust | Stop) -> None:
        """Get the workers ready for another concurrency, if there is one, and send the command."""
        async with self._prepared():
            if isinstance(command, Adjust) and not self._state.keyed(steer.key_of(command)):
                slots = self._workers and steer.adjustment(command, self._plan).concurrency
                if self._workers and slots:
                    await self._workers.resize(slots)
            await self.dispatcher.send(command)

    @asynccontextmanager
    async def _prepared(self) -> AsyncIterator[None]:
        """Wait for a search that is getting ready, since a command is meant for that one."""
        await asyncio.sleep(0)  # a task for `optimize` that was only just created gets to begin,
        await asyncio.sleep(0)  # and so does the one that it creates, which takes this lock
        async with self._preparing:
            yield

    async def close(self) -> None:
        """Cancel the search, if there is one, and close the log."""
        if self._search and self._search.cancel():
            await asyncio.wait([self._search])
        self._is_closing = True
        try:
            await self.dispatcher.close()
        finally:
            self._state.found_dead = self.dispatcher.committer.committed  # if that is no close

    async def _run_search(self, objective: Function, options: Checked) -> None:
        evaluator = options.get("evaluator") or Automatic(in_place=Threads())
        committer, began = self.dispatcher.committer, self._state.seq
        async with AsyncExitStack() as stack:
            stack.push_async_callback(committer.flush)
            async with self._preparing:
                planned = self.planned(options)
                adjusted = steering.adjusted(self._state, "concurrency", coming=planned)
                opening = evaluator.open(adjusted or options.get("concurrency", 1))
                workers = await stack.enter_async_context(opening)
                await workers.prepare(objective)
                start = replace(await self._start(objective, workers, options), planned=planned)
                root = await on_thread(folders.settle, self._state, planned.folders)
                self._objective, self._workers, self._plan = objective, workers, start.plan
                stack.push_async_callback(self._detach)
            # Nothing waits from here to `Start`, so a change that waited for the lock comes after.
            if progress := options.get("progress"):
                bar = showing_progress(self._state, committer, progress == "auto")
                await stack.enter_async_context(bar)
            calls = options.get("on_trial")
            gate = calls and await stack.enter_async_context(calling(calls, self._state, committer))
            await stack.enter_async_context(
                reviewing(lambda: self.history, lambda: self._objective)
            )
            stack.push_async_callback(committer.flush)  # so that the last review sees the end
            await self.dispatcher.search(start, Setting(workers, str(root), gate or None))
        is_told = options.get("remarks", True)
        if line := is_told and await on_thread(remarks, self.history, began):
            logger.warning("%s", line)

    async def _start(self, objective: Function, workers: Workers, options: Checked) -> Start:
        tag = options.get("tag")
        self._tagged = self._tagged if tag is None else objective
        has_tag = self._has_own_tag or objective is self._tagged
        return Start(
            objective=objective,
            budget=options.get("trials", sys.maxsize),
            slots=lambda: workers.slots,
            batch=options.get("batch"),
            plan=await self.plan(options),
            pruner=options.get("pruner"),
            tag=tag,
            outage=options.get("outage", OUTAGE_SECONDS),
            fingerprint=await self._fingerprint(None if has_tag else objective, self.space),
        )

    def planned(self, options: Checked) -> Planned:
        """What the log is to say of a search with these keywords."""
        limits = (rule.seconds for rule in options.get("stop", ()) if isinstance(rule, Time))
        place = folders.place(self._state, options.get("folders"))
        seconds = min(limits, default=None)
        return Planned(*place, options.get("trials"), seconds, options.get("concurrency"))

    async def _fingerprint(self, objective: Function | None, space: Space) -> Fingerprint:
        def read() -> Fingerprint:
            parts = None if objective is None else fingerprint(objective, self._log)
            return Fingerprint(parts, of_choices(space, self._log))

        return await on_thread(read)

    async def _detach(self) -> None:
        """Before the workers go, let a change that is preparing them end."""
        self._workers = None
        async with self._preparing:
            pass


@asynccontextmanager
async def opened(
    options: Checked, is_alone: bool = False, is_brief: bool = False
) -> AsyncIterator[Session]:
    """Lock a run, read it, and begin or resume it.

    `is_alone` says that the loop is ours, and `is_brief` that other writers should wait for us.
    """
    async with AsyncExitStack() as stack:
        log = channel = None
        if path := options.get("log"):
            if channel := None if is_brief else Channel():
                stack.push_async_callback(lambda: _uninterrupted(on_thread(channel.close)))
            terms = Terms(Presence(channel.notice if channel else None), is_brief)
            try:
                log = await stack.enter_async_context(holding(path, terms))
            except Held as held:
                raise Held(f"{held} {_MORE_WORKERS}") from None
        state = log.state if log else options.get("state") or RunState()
        if not (state.seq or "space" in options):
            raise UsageError(f"There is no run in {options.get('log')} yet, so it needs a space.")
        if options.get("start_from"):
            space = options.get("space") or state.current_space()
            keywords.plan({"start_from": options["start_from"]}, space)
        given = {name: options[name] for name in OPEN_KEYWORDS if name in options}
        here = await on_thread(environment)
        command = Open(**given, new_seed=secrets.randbits(32), environment=here)
        if (sources := options.get("learn_from")) is not None:
            command = await on_thread(with_earlier_runs, command, state, sources)
        dispatcher = Dispatcher(state, REGISTRY, log, is_alone)
        session = Session(state, dispatcher, options)
        try:
            await dispatcher.send(command)
            asking = {name: options[name] for name in options.keys() & AskOptions.__annotations__}
            await dispatcher.send(Offer(plan=await session.plan(asking)))
            if channel:
                channel.answer_with(session.respond)
            yield session
        finally:
            await _uninterrupted(session.close())


@asynccontextmanager
async def holding(path: Path, terms: Terms) -> AsyncIterator[Log]:
    """Lock a log and read it, off the loop."""
    opening = on_thread(Log, path, terms)
    try:
        yield await asyncio.shield(opening)
    finally:
        terms.unwanted.set()
        await _uninterrupted(_let_go(opening))


async def _let_go(opening: "asyncio.Future[Log]") -> None:
    await asyncio.wait([opening])
    if not opening.exception():
        await on_thread(opening.result().close)


async def _uninterrupted(work: Awaitable[T]) -> T:
    """See an opening or a close through, since the lock must be let go, before being cancelled."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
