"""A run's SQLite file: its schema, and reading and copying it. Nothing here takes a lock."""

import logging
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from evolog.engine.state.events import Closed, Event, Forked
from evolog.engine.storage import codec
from evolog.errors import LogError, UsageError

logger = logging.getLogger("evolog")

APPLICATION_ID = 0x65766F6C  # "evol"
FORMAT = 1
BUSY_SECONDS = 30.0
ROWS_PER_READ = 20_000
"""Reads are kept short, since a writer that opens the run has to wait for them."""

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'an evolog run is append-only'); END"
SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE IF NOT EXISTS events (
    seq INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE TRIGGER IF NOT EXISTS no_update BEFORE UPDATE ON events {_REFUSE};
CREATE TRIGGER IF NOT EXISTS no_delete BEFORE DELETE ON events {_REFUSE};
COMMIT;
"""


def read(path: Path, after: int = 0) -> list[Event]:
    """The committed events beyond `after`. The file is never changed; an empty one has none."""
    if not path.is_file():
        raise LogError(
            f"There is no run at {path}: it is {'a folder' if path.is_dir() else 'not there'}."
        )
    had_wal = _size(Path(f"{path.resolve()}-wal")) > 0
    try:
        events, in_wal_mode = _read_anywhere(path.resolve(), after)
    except LogError as error:
        raise LogError(f"{path} can't be read: {error}") from None
    except (sqlite3.Error, OSError) as error:
        raise LogError(f"{path} can't be read: {_explain(error)}") from None
    if (
        not after
        and in_wal_mode
        and not had_wal
        and events
        and type(events[-1]) not in (Closed, Forked)
    ):
        logger.warning(
            "%s was never closed and has no -wal file beside it. If it was copied without one, its "
            "newest events are missing: copy both files, or use `evolog fork`.",
            path,
        )
    return events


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


def _read_anywhere(path: Path, after: int) -> tuple[list[Event], bool]:
    try:
        return _read(path, "ro", after)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            raise
    # To recover a crashed file SQLite must write beside it, which a read-only folder forbids.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "run.db")
        for suffix in ("", "-wal", "-journal"):
            if Path(f"{path}{suffix}").exists():
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        return _read(copy, "rw", after)


def _read(path: Path, mode: str, after: int) -> tuple[list[Event], bool]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", BUSY_SECONDS, uri=True)) as db:
        application, version, page_size, journal, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, "
            "pragma_user_version, pragma_page_size, pragma_journal_mode"
        ).fetchone()
        if journal != "wal" and _size(path) % page_size:
            cause = "cut short" if application == APPLICATION_ID else "not an evolog run"
            raise LogError(f"it is {cause}. Choose another file, or restore this from a copy.")
        if not tables and not application:
            return [], False
        if application != APPLICATION_ID:
            raise LogError("it is a database, but not an evolog run. Choose another file.")
        if version > FORMAT:
            raise LogError(
                f"it is of a newer format ({version}; this reads {FORMAT}). Upgrade evolog."
            )
        events: list[Event] = []
        query = (
            "SELECT seq, time, kind, version, body FROM events WHERE seq > ? ORDER BY seq LIMIT ?"
        )
        while rows := db.execute(query, (after, ROWS_PER_READ)).fetchall():
            events += map(codec.decode, rows)
            after = events[-1].seq
        return events, journal == "wal"


def _explain(error: Exception) -> str:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_NOTADB:
            return "it is not an evolog run, nor any SQLite database. Choose another file."
        case sqlite3.SQLITE_CORRUPT:
            return "it is cut short or damaged. Restore it from a whole copy."
    return f"{error}."


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
