"""Group commit: carrying what the core records to the log, and saying when it is there."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext
from pathlib import Path

from evolog.engine.state.events import Event
from evolog.engine.state.run import RunState
from evolog.engine.storage.writer import Log, writing
from evolog.errors import EvologError, LogError, UsageError

EVENTS_AT_ONCE = 200
"""A subscriber that is catching up lets the loop run after this many."""


class Committer:
    """Commits a state's new events: all that gathered during the last commit, with no timer.

    A private task owns the connection, so that no cancelled caller can leave a commit half seen.
    """

    def __init__(
        self,
        state: RunState,
        path: Path | None,
        is_alone: bool,
        on_end: Callable[[EvologError], None],
    ) -> None:
        """`is_alone` says that the loop has nothing else to do while an ask waits for a commit."""
        self.committed = state.seq
        """The last event on the disk. Nothing beyond it may be shown or acted on."""
        self._state, self._path, self._is_alone = state, path, is_alone
        self._wake = asyncio.Event()
        self._news = asyncio.Event()
        self._callbacks: list[Callable[[], None]] = []
        self._ended: EvologError | None = None
        self._writer: asyncio.Task[None] | None = None
        self._closing = False
        self._on_end = on_end

    @property
    def is_open(self) -> bool:
        """Whether events can still be committed."""
        return self._ended is None and not self._closing

    @property
    def has_begun(self) -> bool:
        """Whether anything has been recorded. Until then the file is left untouched."""
        return self._writer is not None

    def check(self) -> None:
        """Raise unless events can still be committed."""
        if not self.is_open:
            raise self._ended or closed()

    def expect(self) -> None:
        """Note that an event has been recorded."""
        self._wake.set()
        self._writer = self._writer or asyncio.create_task(self._write())

    def then(self, callback: Callable[[], None]) -> None:
        """Call back once all that is recorded has been committed."""
        self._callbacks.append(callback)
        self._wake.set()

    async def flush(self) -> None:
        """Wait until all that is recorded has been committed."""
        target = self._state.seq
        while self.committed < target:
            if self._ended:
                raise self._ended
            await self._news.wait()

    async def events(self, after: int) -> AsyncIterator[Event]:
        """The committed events beyond `after`, as they come, until the run is closed."""
        while after < self.committed or not self._ended:
            if after >= self.committed:
                await self._news.wait()
                continue
            yield self._state.event(after + 1)
            after += 1
            if after % EVENTS_AT_ONCE == 0:
                await asyncio.sleep(0)

    async def close(self) -> None:
        """Commit what is left and let go of the file. Raises if that last commit fails."""
        was_open, self._closing = self.is_open, True
        self._wake.set()
        if self._writer:
            await asyncio.wait([self._writer])
        if was_open:
            await self.flush()

    async def _write(self) -> None:
        reason: EvologError = LogError(
            "The log's task was cancelled. Open the run again to resume."
        )
        try:
            opened = writing(self._path, not self.committed) if self._path else nullcontext()
            async with opened as log:
                while not self._closing or self.committed < self._state.seq:
                    await self._wake.wait()
                    await self._commit(log)
            reason = closed()
        except LogError as error:
            reason = error
        except Exception as error:
            reason = LogError(f"An event can't be stored: {error}. What was committed is safe.")
            reason.__cause__ = error
        finally:
            self._ended = reason
            self._announce([])
            self._on_end(reason)

    async def _commit(self, log: Log | None) -> None:
        self._wake.clear()
        batch, ready = self._state.events(self.committed), len(self._callbacks)
        if log and batch:
            await log.append(batch, may_block=self._is_alone and ready > 0)
        self.committed += len(batch)
        callbacks, self._callbacks = self._callbacks[:ready], self._callbacks[ready:]
        self._announce(callbacks)

    def _announce(self, callbacks: list[Callable[[], None]]) -> None:
        for callback in callbacks:
            callback()
        self._news.set()
        self._news.clear()


def closed() -> UsageError:
    """The error for a command that comes too late."""
    return UsageError("The run is closed. Use it inside its `async with` block.")
