"""Group commit: carrying what the core records to the log, and saying when it is there."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable

from evolog.engine.state.events import Event
from evolog.engine.state.run import RunState
from evolog.engine.storage.log import Busy, Log
from evolog.errors import EvologError, LogError, UsageError
from evolog.threads import on_thread

logger = logging.getLogger("evolog")

EVENTS_AT_ONCE = 200
"""A subscriber that is catching up lets the loop run after this many."""
UPKEEP_SECONDS = 0.25
CROWDED_ROWS, HEAD_START_SECONDS = 8, 0.00005
"""During a commit of more rows the loop is likely to be busy, and would keep the GIL from SQLite's
thread. A pause this long lets that thread reach the disk first, and the two then work at once."""


class Committer:
    """Commits a state's new events: all that gathered during the last commit, with no timer.

    A private task owns the log, so that no cancelled caller can leave a commit half seen.
    """

    def __init__(
        self,
        state: RunState,
        log: Log | None,
        is_alone: bool,
        on_end: Callable[[EvologError], None],
    ) -> None:
        """`is_alone` says that the loop is ours, and may stand still for a small commit."""
        self.committed = self._first = state.seq
        """The last event on the disk. Nothing beyond it may be shown or acted on."""
        self._state, self._log, self._is_alone, self._on_end = state, log, is_alone, on_end
        self._wake, self._news = asyncio.Event(), asyncio.Event()
        self._records: list[Event] = []
        self._callbacks: list[Callable[[], None]] = []
        self._ended: EvologError | None = None
        self._closing = self._is_upkeep_due = self._was_busy = self._is_writing = False
        self._failure: Exception | None = None
        """What `hurry` met, for the log's task to end with."""
        self.is_leaving = False
        """Set when a caller has been cancelled, and so wants the commits over with."""
        self._timer: asyncio.TimerHandle | None = None
        self._writer = asyncio.create_task(self._write())

    @property
    def is_open(self) -> bool:
        """Whether events can still be committed."""
        return self._ended is None and not self._closing

    @property
    def has_begun(self) -> bool:
        """Whether anything has been recorded. Until then the file is left untouched."""
        return self._state.seq > self._first

    def check(self) -> None:
        """Raise unless events can still be committed."""
        if not self.is_open:
            raise self._ended or closed()

    def expect(self, record: Event) -> None:
        """Take an event or a block that has just been recorded."""
        self._records.append(record)
        self._wake.set()

    def then(self, callback: Callable[[], None]) -> None:
        """Call back once all that is recorded has been committed."""
        self._callbacks.append(callback)
        self._wake.set()

    def hurry(self) -> None:
        """Commit what is recorded at once, if the loop is ours and the log has no other work."""
        log, batch = self._log, self._records
        is_free = not (self._is_writing or self._is_upkeep_due or self._was_busy or self._failure)
        if not (self._is_alone and is_free and self.is_open and self._callbacks):
            return
        try:
            if log and batch:
                if log.wants_upkeep or len(batch) > CROWDED_ROWS:
                    return
                log.append(batch)
        except Busy:
            return
        except Exception as error:
            self._failure = error
            return
        self._records = []
        self._committed(batch, len(self._callbacks))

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
        """Commit what is left. Raises if that last commit fails."""
        was_open, self._closing = self.is_open, True
        self._wake.set()
        await asyncio.wait([self._writer])
        if was_open:
            await self.flush()

    async def _write(self) -> None:
        reason: EvologError = LogError(
            "The log's task was cancelled. Open the run again to resume."
        )
        try:
            self._tick()
            while not self._closing or self.committed < self._state.seq:
                await self._wake.wait()
                self._is_writing = True
                await self._commit()
                self._is_writing = False
            reason = closed()
        except LogError as error:
            reason = error
        except Exception as error:
            reason = LogError(f"An event can't be stored: {error}. What was committed is safe.")
            reason.__cause__ = error
        finally:
            if self._timer:
                self._timer.cancel()
            self._ended = reason
            self._announce([])
            self._on_end(reason)

    def _tick(self) -> None:
        if self._log:
            self._is_upkeep_due = True
            self._wake.set()
            self._timer = asyncio.get_running_loop().call_later(UPKEEP_SECONDS, self._tick)

    async def _commit(self) -> None:
        self._wake.clear()
        if self._failure:
            raise self._failure
        log, batch, ready = self._log, self._records, len(self._callbacks)
        self._records = []
        while log and batch and not await self._append(log, batch):
            pass
        self._committed(batch, ready)
        if log and (self._is_upkeep_due or log.wants_upkeep):
            self._is_upkeep_due = False
            await on_thread(log.upkeep)

    async def _append(self, log: Log, batch: list[Event]) -> bool:
        """Blocking saves the trip to a thread and back."""
        may_block = self._is_alone and self.committed > self._first  # the first opens the file
        try:
            if may_block and len(batch) <= CROWDED_ROWS and not self._was_busy:
                log.append(batch)
                return True
            if batch[-1].last - batch[0].seq >= CROWDED_ROWS:
                asyncio.get_running_loop().call_soon(time.sleep, HEAD_START_SECONDS)
            await on_thread(log.append, batch)
        except Busy:
            if self.is_leaving:  # its caller is not to hang on another program's lock
                await on_thread(
                    log.rescue, "was kept locked by another program", batch[-1].last, True
                )
                return True
            if not self._was_busy:
                logger.warning("Another program has locked %s. The run waits for it.", log.path)
            self._was_busy = True
            return False
        self._was_busy = False
        return True

    def _committed(self, batch: list[Event], ready: int) -> None:
        self.committed = batch[-1].last if batch else self.committed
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
