"""Reading a run's file. Nothing here takes a lock or changes the file."""

import logging
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from evolog.engine.state.events import Closed, Event, Forked
from evolog.engine.state.lifecycle import IllegalEvent
from evolog.engine.state.run import RunState
from evolog.engine.storage import codec
from evolog.engine.storage.schema import APPLICATION_ID, BUSY_SECONDS, FORMAT
from evolog.errors import LogError

logger = logging.getLogger("evolog")

ROWS_PER_READ = 20_000
"""Reads are kept short, since a writer that opens the run has to wait for them."""


def load(path: Path, state: RunState | None = None) -> RunState:
    """Fold a file's events into a state, beyond those that it has."""
    state = state or RunState()
    events = read(path, after=max(state.seq - 1, 0))
    if state.seq and (not events or events.pop(0).time != state.event(state.seq).time):
        raise LogError(f"{path} now holds another run. Open it again.")
    try:
        for event in events:
            state.apply(event)
    except IllegalEvent as error:
        raise LogError(
            f"{path} is damaged at event {state.seq + 1}: {error}. Restore it from a copy."
        ) from None
    return state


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
    uri = f"{path.as_uri()}?mode={mode}"
    with closing(sqlite3.connect(uri, timeout=BUSY_SECONDS, uri=True)) as db:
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
