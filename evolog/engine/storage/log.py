"""A live log, kept whole whatever people do to its files.

The process holds every event. So when the file is deleted, renamed, replaced or written to by
others, all of them are written to a whole file again, and the run goes on there. That is under the
old name if nothing else has taken it, and otherwise under a new one beside it.
"""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, field
from functools import wraps
from itertools import count
from pathlib import Path

from evolog.engine.state.events import Event, Opened
from evolog.engine.state.run import RunState
from evolog.engine.storage import hosts, locks, reader, writer
from evolog.engine.storage.presence import Presence
from evolog.engine.storage.schema import beside, connect, size, status
from evolog.engine.storage.writer import Appender
from evolog.errors import LogError

logger = logging.getLogger("evolog")

CHECKPOINT_PAGES = 1000
PAGE_BYTES, PAGES_PER_COMMIT = 4096, 2
"""A rough count of the -wal's pages is good enough to time checkpoints by."""
_LASTING = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM)
"""Errors that another file would meet too."""


class Busy(Exception):
    """Another client has the file locked for writing. Try again."""


@dataclass(frozen=True)
class Terms:
    """How a log is to be held."""

    presence: Presence | None = None
    is_brief: bool = False
    """Whether other writers are to wait for this one, and not to fail."""
    read: Callable[[Path], RunState] = reader.load
    unwanted: threading.Event = field(default_factory=threading.Event)
    """Set it to end the wait for a brief writer."""


def _exclusive(method: Callable[..., None]) -> Callable[..., None]:
    """A caller that is cancelled leaves its thread at work, which `close` must wait for."""

    @wraps(method)
    def guarded(log: "Log", *arguments: object) -> None:
        with log._mutex:
            method(log, *arguments)

    return guarded


class Log:
    """A run's file, from its lock to its close. Any thread may call it."""

    def __init__(self, path: Path, terms: Terms | None = None) -> None:
        """Lock the run and read it. The file is left untouched until the first `append`."""
        self.path, self._terms = path.resolve(), terms or Terms()
        self._turn, self._lock, self._mutex = ExitStack(), ExitStack(), threading.RLock()
        self._appender: Appender | None = None
        self._pages, self._signed = 0, time.monotonic()
        if self.path.is_dir():
            raise LogError(f"There is no run at {path}: it is a folder.")
        with ExitStack() as turn, ExitStack() as lock:
            turn.enter_context(locks.turn(self.path, self._terms.unwanted))
            self._hold(lock)
            if not self._terms.is_brief:
                turn.close()
            self.state = self._terms.read(self.path)
            self._stored = self.state.seq
            self._turn, self._lock = turn.pop_all(), lock.pop_all()

    @_exclusive
    def append(self, events: Sequence[Event]) -> None:
        """Commit the state's next events, all or none."""
        try:
            is_first = self._appender is None
            self._appender = self._appender or self._open()
            self._pages += PAGES_PER_COMMIT + self._appender.append(events) // PAGE_BYTES
            self._stored = events[-1].last
            if is_first:  # put the opening into the main file, or a copy of that alone looks closed
                self._checkpoint()
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise Busy from error
            if code in _LASTING or self._appender is None:
                raise self._failure(error) from error
            self.rescue(self._trouble() or f"can't take more events ({error})", events[-1].last)

    @property
    def wants_upkeep(self) -> bool:
        """Whether `upkeep` is due for the amount that has been written."""
        return self._pages >= CHECKPOINT_PAGES

    @_exclusive
    def upkeep(self) -> None:
        """See that the files are still ours, and only then move events into the main one."""
        if self._appender is None:
            return
        if trouble := self._trouble():
            self.rescue(trouble, self._stored)
        with suppress(sqlite3.Error, OSError):  # a full disk is for the next commit to report
            if self.wants_upkeep:
                self._checkpoint()
            if time.monotonic() > self._signed + hosts.RENEW_SECONDS:
                self._signed = time.monotonic()
                hosts.sign(self.path)
        if self._terms.presence:
            self._terms.presence.show(self.path)

    @_exclusive
    def close(self) -> None:
        """Leave one whole file, and let go of it."""
        with self._turn, self._lock:
            try:
                self.upkeep()
            finally:
                if self._appender:
                    self._appender.close()

    @_exclusive
    def rescue(self, trouble: str, upto: int, elsewhere: bool = False) -> None:
        """Write the events up to this one to a whole file, and go on in that."""
        old, appender, self._appender = self.path, self._appender, None
        assert appender is not None
        try:
            is_wal_free = self._is_ours("-wal") or not size(beside(old, "-wal"))
            is_taken = elsewhere or not is_wal_free or hosts.other_host(old)
            has_moved = not self._is_ours("")
            is_ours = not has_moved and self._has_our_opening()
            self.path = old if not is_taken and (is_ours or not old.exists()) else _free_name(old)
            with writer.drafted(self.path, self.state.records(upto=upto)) as draft, self._alone():
                if is_ours or has_moved:  # wherever our file is now, let it be whole
                    with suppress(sqlite3.Error):
                        appender.checkpoint()
                appender.abandon()
                for ending in ("-wal", "-shm") if is_wal_free and not is_taken else ():
                    beside(old, ending).unlink(missing_ok=True)
                self._lock.close()
                draft.replace(self.path)
                self._hold(self._lock)
            self._stored = upto
            self._appender = self._open()
        except (sqlite3.Error, OSError) as error:
            appender.abandon()
            raise self._failure(error) from error
        logger.warning(
            "%s %s while the run was going on. No result is lost: the whole run is in %s%s.",
            *(old, trouble, self.path, " again" if self.path == old else ". Resume from that"),
        )

    def _hold(self, stack: ExitStack) -> None:
        stack.enter_context(locks.locked(self.path))
        if presence := self._terms.presence:
            stack.callback(presence.withdraw)
            presence.show(self.path)
        else:
            with suppress(OSError):
                beside(self.path, "-channel").unlink()  # a dead holder's

    def _alone(self) -> AbstractContextManager[None]:
        """Keep visitors from slipping in while the lock is changed for another."""
        return nullcontext() if self._terms.is_brief else locks.turn(self.path, threading.Event())

    def _open(self) -> Appender:
        appender = Appender(self.path)
        self._files = {end: status(beside(self.path, end)) for end in ("", "-wal", "-shm")}
        self._marks, self._has_checkpointed = self._read_marks(appender), True
        return appender

    def _checkpoint(self) -> None:
        assert self._appender is not None
        self._pages, self._has_checkpointed = 0, True
        with suppress(sqlite3.Error):
            self._appender.checkpoint()
        self._marks = self._read_marks(self._appender)

    def _read_marks(self, appender: Appender) -> tuple[object, bytes]:
        """What changes when anyone else writes to the files, and the -wal's header."""
        main = status(self.path)
        stamp = main and (main.st_size, main.st_mtime_ns), appender.foreign_writes()
        return stamp, reader.wal_header(self.path)

    def _trouble(self) -> str | None:
        """What has been done to the files, if they no longer hold the run."""
        assert self._appender is not None
        try:
            for ending in self._files:
                if not self._is_ours(ending):
                    done = (
                        "replaced" if beside(self.path, ending).exists() else "deleted or renamed"
                    )
                    return f"had its {ending} file {done}" if ending else f"was {done}"
            if host := hosts.other_host(self.path):
                return f"was taken over from {host}"
            (stamp, header), (old_stamp, old_header) = self._read_marks(self._appender), self._marks
            # Our first commit after a checkpoint begins the -wal anew.
            is_new_wal = header != old_header and self._has_checkpointed and self._pages > 0
            is_same_wal = header == old_header or (is_new_wal and header[:3] == b"\x37\x7f\x06")
            self._marks, self._has_checkpointed = (
                (stamp, header),
                self._has_checkpointed and not is_new_wal,
            )
            if (stamp == old_stamp and is_same_wal) or self._reads_whole():
                return None
        except (sqlite3.Error, OSError, LogError):
            pass
        return "was overwritten or edited"

    def _is_ours(self, ending: str) -> bool:
        then, now = self._files[ending], status(beside(self.path, ending))
        return then is None or (now is not None and os.path.samestat(then, now))

    def _has_our_opening(self) -> bool:
        """Whether the main file, taken alone, holds this writer's opening."""
        with suppress(sqlite3.Error), closing(connect(self.path, "immutable=1", 0)) as db:
            opening = self.state.latest(Opened, self._stored)
            return bool(opening and reader.time_at(db, opening.seq) == opening.time)
        return False

    def _reads_whole(self) -> bool:
        if not self._has_our_opening():
            return False
        with closing(connect(self.path, "mode=ro", reader.BUSY_SECONDS)) as db:
            found = db.execute("SELECT count(*), max(seq) FROM records").fetchone()
        return bool(found == self.state.extent(self._stored))

    def _failure(self, error: Exception) -> LogError:
        is_io = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_IOERR
        return LogError(
            f"{self.path} can't be written: {error}.{' The disk may be full.' * is_io} What was "
            "committed is safe. Make room or fix the cause, and run again to resume."
        )


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-rescued{f'-{n}' * (n > 1)}") for n in count(1))
    return next(x for x in names if not (x.exists() or beside(x, "-wal").exists()))
