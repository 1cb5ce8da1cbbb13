"""Reading a run's file. Nothing here takes a lock of ours, or changes the file."""

import logging
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from evolog.engine.state import condition
from evolog.engine.state.lifecycle import IllegalEvent
from evolog.engine.state.run import NOW, RunState
from evolog.engine.storage import hosts, packing
from evolog.engine.storage.schema import APPLICATION_ID, FORMAT, beside, connect, records, size
from evolog.errors import LogError

logger = logging.getLogger("evolog")

BUSY_SECONDS = 30.0
EVENTS_PER_READ = 5000
"""Reads are kept short, since a writer that opens the run has to wait for them."""
COPY_ATTEMPTS = 20
DENIALS, DENIAL_SECONDS = 10, 0.02
WAL_HEADER_BYTES = 32

WRITING: set[Path] = set()
"""The logs that this process has open for appending."""


class Damaged(LogError):
    """A log can be read only so far."""


def load(path: Path, state: RunState | None = None, upto: int = NOW) -> RunState:
    """Fold a file's committed events into a state, beyond those that it has.

    It may read beyond `upto`, to the end of a block. An empty file has none. If it raises Damaged,
    the state holds the sound beginning.
    """
    state = RunState() if state is None else state
    if not path.is_file():
        raise LogError(
            f"There is no run at {path}: it is {'a folder' if path.is_dir() else 'not there'}."
        )
    real, is_first = path.resolve(), not state.seq
    state.file = real
    has_wal = size(beside(real, "-wal")) > 0
    try:
        is_in_wal_mode = _fold_file(real, state, upto)
    except (sqlite3.Error, OSError, IllegalEvent, LogError, UnicodeDecodeError) as error:
        raise _explained(error, path, state.seq, has_wal) from None
    is_open = 0 < state.seq < upto and not condition.is_closed(state)
    has_wal = has_wal or size(beside(real, "-wal")) > 0  # a writer may only just have begun
    if is_first and is_open and is_in_wal_mode and not has_wal:
        logger.warning(
            "%s was never closed and has no -wal file beside it. If it was copied without one, its "
            "newest events are missing: copy both files, or use `evolog fork`.",
            path,
        )
    return state


def _fold_file(path: Path, state: RunState, upto: int) -> bool:
    """Windows denies access to a file that is being deleted, as the -wal is when a run closes."""
    for _ in range(DENIALS):
        with suppress(PermissionError), _opened(path) as db:
            return _fold(db, path, state, upto)
        time.sleep(DENIAL_SECONDS)
    with _opened(path) as db:
        return _fold(db, path, state, upto)


def _fold(db: sqlite3.Connection, path: Path, state: RunState, upto: int) -> bool:
    db.execute("PRAGMA writable_schema = ON")  # by which SQLite reads what a cut has left
    application, version, page_size, journal = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "page_size", "journal_mode")
    )
    is_cut = journal != "wal" and size(path) % page_size
    if application != APPLICATION_ID:
        if not (is_cut or application or db.execute("SELECT * FROM sqlite_master").fetchone()):
            return False
        what = "not an evolog run" if is_cut else "a database, but not an evolog run"
        raise LogError(f"it is {what}. Choose another file.")
    if version > FORMAT:
        raise LogError(f"it is of a newer format ({version}; this reads {FORMAT}). Upgrade evolog.")
    db.text_factory = bytes  # text that damage has made invalid must not hide which event it is in
    if state.seq and time_at(db, state.seq) != state.event(state.seq).time:
        raise LogError("it now holds another run. Open it again.")
    before = -1
    with suppress(IllegalEvent) if is_cut else nullcontext():
        while before < state.seq < upto:
            before = state.seq
            _read(db, state, min(before + EVENTS_PER_READ, upto))
    if is_cut and state.seq < upto:
        raise IllegalEvent("the file is cut short")
    return bool(journal == "wal")


def _read(db: sqlite3.Connection, state: RunState, upto: int) -> None:
    with _selected(db, "*", "seq > ? ORDER BY seq", state.seq) as rows:
        for row in rows:
            state.apply(packing.decode(row, state))
            if state.seq >= upto:
                break


@contextmanager
def _selected(db: sqlite3.Connection, what: str, where: str, seq: int) -> Iterator[sqlite3.Cursor]:
    """Records, from one transaction, as a writer may migrate the file between any two."""
    db.execute("BEGIN")
    try:
        with closing(db.execute(f"SELECT {what} FROM {records(db)} WHERE {where}", [seq])) as rows:
            yield rows
    finally:
        db.rollback()


def time_at(db: sqlite3.Connection, seq: int) -> float | None:
    """When the record that an event would be in was stored."""
    with _selected(db, "time", "seq <= ? ORDER BY seq DESC LIMIT 1", seq) as rows:
        return next((stored for (stored,) in rows), None)


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection to the file or, where that would be unsafe or needs writing, to a copy."""
    if _has_stale_wal(path):
        raise LogError(
            f"{path.name}-wal beside it is left from a crash of another copy, which this file has "
            f"replaced. Delete {path.name}-wal and {path.name}-shm."
        )
    with ExitStack() as stack:
        host, db = hosts.other_host(path), None
        if host is None:
            db = stack.enter_context(closing(connect(path, "mode=ro", BUSY_SECONDS)))
        if db is None or _needs_recovery(db):
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "run.db")
            if not any(_copied(path, copy) for _ in range(COPY_ATTEMPTS)):
                raise LogError(
                    f"it is being written on {host or 'this host'} faster than it can be copied. "
                    "Read it on that host, or `evolog fork` it there."
                )
            db = stack.enter_context(closing(connect(copy, "mode=rw", BUSY_SECONDS)))
        yield db


def _needs_recovery(db: sqlite3.Connection) -> bool:
    """To recover a crashed file SQLite must write beside it, which a read-only folder forbids."""
    try:
        db.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
    return False


def _copied(path: Path, copy: Path) -> bool:
    """Copy a log that may be live. The copy is sound if the -wal has not begun anew meanwhile."""
    header = wal_header(path)
    for ending in ("", "-wal", "-journal"):
        beside(copy, ending).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(beside(path, ending), beside(copy, ending))
    return wal_header(path) == header


def wal_header(path: Path) -> bytes:
    """The start of the -wal file, which changes whenever that begins anew."""
    with suppress(FileNotFoundError), beside(path, "-wal").open("rb") as wal:
        return wal.read(WAL_HEADER_BYTES)
    return b""


def _has_stale_wal(path: Path) -> bool:
    """Whether a -wal lies beside a file that was closed. SQLite would mix the two."""
    if not wal_header(path) or not size(path) or _is_marked_wal(path):
        return False
    return bool(wal_header(path)) and not _is_marked_wal(path)  # not a writer coming or going


def _is_marked_wal(path: Path) -> bool:
    if path in WRITING:  # and closing the file would cost this process SQLite's locks
        return True
    with path.open("rb") as file:
        return file.read(20)[18:] != b"\x01\x01"


def _explained(error: Exception, path: Path, sound: int, has_wal: bool) -> LogError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_NOTADB:
        return LogError(
            f"{path} can't be read: it is not an evolog run, nor any SQLite database. Choose "
            "another file."
        )
    is_damage = isinstance(error, IllegalEvent | UnicodeDecodeError)
    if not is_damage and code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
        return LogError(f"{path} can't be read: {str(error).rstrip('.')}.")
    cause = error if isinstance(error, IllegalEvent) else "the file is cut short or damaged"
    remedy = "Restore it from a whole copy."
    if sound:
        remedy += f" Or save the {sound:,} events before that: evolog fork {path.name} saved.db"
    if has_wal:
        remedy = (
            f"If you copied another file over it, delete the stale {path.name}-wal. Else: {remedy}"
        )
    return Damaged(f"{path} is damaged at event {sound + 1}: {cause}. {remedy}")
