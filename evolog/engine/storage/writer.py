"""The one writer of a run's file."""

import asyncio
import sqlite3
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path

import aiosqlite
import filelock

from evolog.engine.state.events import Event
from evolog.engine.storage import codec
from evolog.engine.storage.schema import BUSY_SECONDS, FORMAT, SCHEMA
from evolog.errors import LogError, UsageError

ROWS_PER_INSERT = 1000
"""Well within SQLite's limit on bound variables, and few enough to encode without a hiccup."""
CROWDED_ROWS, HEAD_START_SECONDS = 8, 0.00005
"""During a commit of more rows the loop is likely to be busy, and would keep the GIL from SQLite's
thread. A pause this long lets that thread reach the disk first, and the two then work at once."""

_SYNCED = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
"""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the right to write a run. The system takes it back when its owner dies."""
    lock = filelock.FileLock(f"{path.resolve()}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise LogError(
            f"{path} is already open for writing, here or in another process. Stop that run first, "
            "or read this one with `evolog show` or evolog.replay."
        ) from None
    except OSError as error:
        raise LogError(f"{path} can't be written: {error}.") from None
    try:
        yield
    finally:
        lock.release()


class Log:
    """Appends events. When `append` returns, they are on the disk."""

    def __init__(self, db: aiosqlite.Connection, direct: sqlite3.Connection) -> None:
        self._db, self._direct = db, direct
        self._checkpointed = False

    async def append(self, events: Sequence[Event], may_block: bool) -> None:
        """Commit these events, all or none. Blocking saves the trip to SQLite's thread and back."""
        if may_block and len(events) <= CROWDED_ROWS:
            self._direct.execute(*_insertion(events))
        elif len(events) <= ROWS_PER_INSERT:
            await self._insert(events)  # one statement is one transaction, in one round trip
        else:
            await self._db.execute_fetchall("BEGIN")
            for start in range(0, len(events), ROWS_PER_INSERT):
                await self._insert(events[start : start + ROWS_PER_INSERT])
            await self._db.execute_fetchall("COMMIT")
        if not self._checkpointed:
            # Put the opening into the main file, or a copy of that alone would look closed.
            await self._db.execute_fetchall("PRAGMA wal_checkpoint")
            self._checkpointed = True

    async def _insert(self, events: Sequence[Event]) -> None:
        if len(events) > CROWDED_ROWS:
            asyncio.get_running_loop().call_soon(time.sleep, HEAD_START_SECONDS)
        await self._db.execute_fetchall(*_insertion(events))


def create(path: Path, events: Iterable[Event]) -> None:
    """Write a whole log to a new file, which appears complete or not at all."""
    if path.exists() or Path(f"{path}-wal").exists():
        raise UsageError(f"{path} or its -wal file is there already. Choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            with closing(sqlite3.connect(draft)) as db:
                db.executescript(SCHEMA)
                db.executemany("INSERT INTO events VALUES (?,?,?,?,?)", map(codec.encode, events))
                db.commit()
            draft.rename(path)
    except (sqlite3.Error, OSError) as error:
        raise LogError(f"{path} can't be written: {error}.") from None


def _insertion(events: Sequence[Event]) -> tuple[str, list[object]]:
    rows = ",".join(["(?,?,?,?,?)"] * len(events))
    return f"INSERT INTO events VALUES {rows}", [*chain.from_iterable(map(codec.encode, events))]


@asynccontextmanager
async def writing(path: Path, is_new: bool) -> AsyncIterator[Log]:
    """Open a locked run for appending, and leave it as one whole file."""
    try:
        direct = await asyncio.to_thread(
            sqlite3.connect,
            path,
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        async with aiosqlite.Connection(lambda: direct, iter_chunk_size=64) as db:
            await db.executescript(
                (SCHEMA if is_new else f"PRAGMA user_version = {FORMAT};") + _SYNCED
            )
            yield Log(db, direct)
            await _fold_in_wal(db)
    except sqlite3.Error as error:
        is_io = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_IOERR
        hint = " The disk may be full." if is_io else ""
        raise LogError(
            f"{path} can't be written: {error}.{hint} What was committed is safe. Make room or "
            "fix the cause, and run again to resume."
        ) from error


async def _fold_in_wal(db: aiosqlite.Connection) -> None:
    # Out of WAL mode the file opens even in a read-only folder. A reader can block the switch, but
    # after the checkpoint the main file is complete all the same.
    with suppress(sqlite3.OperationalError):
        await db.executescript(
            "PRAGMA busy_timeout = 1000; PRAGMA wal_checkpoint(TRUNCATE);"
            "PRAGMA journal_mode = DELETE"
        )
