"""A program with all its descendants, as the engine sees it."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from evolog.evaluators.pool.system import SYSTEM, Program

T = TypeVar("T")


class Tree:
    """Starts a program under a keeper, which closes the program's sockets and streams here.

    A thread does the starting and the waiting, so that neither blocks the loop nor needs a signal
    handler.
    """

    def __init__(self, program: Program) -> None:
        self.alive = True
        self._loop = asyncio.get_running_loop()
        self._started, self._ended = asyncio.Event(), asyncio.Event()
        self._pid, self._code = 0, 1
        self._error: Exception | None = None
        self._keeper = SYSTEM.keeper(program)
        threading.Thread(target=self._follow, daemon=True).start()

    async def started(self) -> int:
        """The program's pid. Raises an OSError or a ValueError if it can't start."""
        await self._started.wait()
        if self._error:
            raise self._error
        return self._pid

    async def ended(self) -> int:
        """The program's exit code, once all its descendants are gone too."""
        await self._ended.wait()
        return self._code

    async def kill(self) -> None:
        """End the whole tree. That goes ahead even if the wait for it is cancelled."""
        self.alive = False
        self._keeper.kill()
        await self.ended()

    def _follow(self) -> None:
        try:
            self._pid = self._keeper.start()
            self._on_loop(self._started.set)
            self._code = self._keeper.wait()
        except (OSError, ValueError) as error:
            self._error = error
        finally:
            self.alive = False
            self._on_loop(self._finish)

    def _finish(self) -> None:
        self._keeper.close()
        self._started.set()
        self._ended.set()

    def _on_loop(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed, and nobody waits any more
            self._loop.call_soon_threadsafe(callback)


async def within(seconds: float | None, work: Coroutine[Any, Any, T]) -> T | None:
    """The result of some work, or None if it has to be cancelled for lack of time.

    Unlike `asyncio.timeout`, this takes a result that came in time while the loop was held up.
    """
    task = asyncio.create_task(work)
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    return task.result() if done else None
