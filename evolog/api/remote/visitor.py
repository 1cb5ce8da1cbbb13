"""Carrying out commands on a run that nobody holds, by writing to its file.

A visitor keeps the file only while its commands follow close on each other, and while nobody else
wants it. Between visits it keeps the run's state and the strategy's search, and reads what is new.
Its loop has a thread of its own, so that it lets go of the file whatever its user is doing.
"""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from evolog.api.defaults import REGISTRY
from evolog.api.portal import Portal
from evolog.api.remote.reading import Reading
from evolog.api.session import Session, holding
from evolog.engine.decide.commands import Visit
from evolog.engine.decide.planner import Planner
from evolog.engine.runtime.dispatcher import Dispatcher
from evolog.engine.storage import locks
from evolog.engine.storage.log import Log, Terms
from evolog.threads import on_thread

logger = logging.getLogger("evolog")

LINGER_SECONDS = 0.02
"""Taking and leaving the file costs ten syncs and a command one, so wait this long for the next."""


class Visitor:
    """Any thread may call it."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self._path, self._reading, self._portal = path, reading, Portal()
        self._planner: Planner | None = None
        self._visit: asyncio.Task[None] | None = None
        self._admitted: asyncio.Future[Session] | None = None
        """Set from when a visit is wished for until it takes no more commands."""
        self._commands: set[asyncio.Task[bytes]] = set()
        self._is_used, self._leaving = False, asyncio.Event()

    def send(self, request: bytes) -> bytes:
        """The reply to a request. Raises Held if the run has a holder."""
        return self._portal.call(lambda _: self._respond(request))

    def close(self) -> None:
        """Let go of the file."""
        try:
            self._portal.call(lambda _: self._leave())
        finally:
            self._portal.close()

    async def _respond(self, request: bytes) -> bytes:
        if self._admitted is None:
            self._admitted = asyncio.get_running_loop().create_future()
            self._visit = asyncio.create_task(self._pay_visit(self._admitted, self._visit))
        session = await asyncio.shield(self._admitted)
        command, self._is_used = asyncio.create_task(session.respond(request)), True
        self._commands.add(command)
        command.add_done_callback(self._commands.discard)
        return await asyncio.shield(command)

    async def _leave(self) -> None:
        self._leaving.set()
        if self._visit:
            if self._admitted and not self._admitted.done():
                self._visit.cancel()
            await asyncio.wait([self._visit])

    async def _pay_visit(
        self, admitted: "asyncio.Future[Session]", last: "asyncio.Task[None] | None"
    ) -> None:
        try:
            if last:
                await asyncio.wait([last])
            await on_thread(self._reading.history)  # most of it, before anyone has to wait
            terms = Terms(is_brief=True, read=lambda _: self._reading.lend())
            async with holding(self._path, terms) as log:
                await self._stay(log, admitted)
        except Exception as error:
            if admitted.done():
                logger.warning("%s", error)
            else:
                self._admitted = None
                admitted.set_exception(error)
        finally:
            if not self._reading.take_back():
                self._planner = None

    async def _stay(self, log: Log, admitted: "asyncio.Future[Session]") -> None:
        dispatcher = Dispatcher(log.state, REGISTRY, log, is_alone=False)
        session = Session(log.state, dispatcher, {"log": self._path})
        self._reading.committed = lambda: dispatcher.committer.committed
        try:
            await dispatcher.send(Visit(self._meet))
            admitted.set_result(session)
            while await self._lingers() and dispatcher.committer.is_open:
                pass
            self._admitted = None
            await asyncio.gather(*self._commands)
        finally:
            await session.close()

    async def _lingers(self) -> bool:
        self._is_used = False
        with suppress(TimeoutError):
            await asyncio.wait_for(self._leaving.wait(), LINGER_SECONDS)
        is_wanted = self._is_used or bool(self._commands)
        return is_wanted and not (self._leaving.is_set() or locks.is_awaited(self._path))

    def _meet(self, planner: Planner) -> None:
        if self._planner:
            planner.take_over(self._planner)
        self._planner = planner
