"""Appending to a run's file, and writing whole ones. All of it blocks."""

import sqlite3
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path

from evolog.engine.state.events import Event
from evolog.engine.storage import locks, packing, reader
from evolog.engine.storage.schema import SCHEMA, beside, connect, setup
from evolog.errors import LogError, UsageError

ROWS_PER_INSERT = 1000
COLUMNS = 6
BUSY_SECONDS = 1.0
"""How long one attempt waits for another client, and how long the end waits for readers."""

_SYNCED = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA wal_autocheckpoint = 0;
SELECT seq FROM records LIMIT 1;
"""


class Appender:
    """A connection to a locked run. When `append` returns, the events are on the disk."""

    def __init__(self, path: Path) -> None:
        self._path, self._pins = path, ExitStack()
        self._db = connect(path, "mode=rwc", reader.BUSY_SECONDS)
        try:
            self._db.executescript(
                f"{setup(self._db)} {_SYNCED} PRAGMA busy_timeout = {BUSY_SECONDS * 1000};"
            )
            self._pins.enter_context(locks.pinned(path))
        except BaseException:
            self._db.close()
            raise
        reader.WRITING.add(path)
        self._pins.callback(reader.WRITING.discard, path)
        variables = self._db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        self._rows_per_insert = min(ROWS_PER_INSERT, variables // COLUMNS)

    def append(self, events: Sequence[Event]) -> int:
        """Commit these events and blocks, all or none. Returns about how many bytes they take."""
        step, rows = self._rows_per_insert, [*map(packing.encode, events)]
        if len(rows) <= step:
            self._insert(rows)  # one statement is one transaction
        else:
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                for start in range(0, len(rows), step):
                    self._insert(rows[start : start + step])
        return sum([len(row[4]) + len(row[5] or "") for row in rows])

    def checkpoint(self) -> None:
        """Move what the -wal holds into the main file, as far as readers let it."""
        self._db.execute("PRAGMA wal_checkpoint").fetchall()

    def foreign_writes(self) -> int:
        """A number that changes when another client commits."""
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    def close(self) -> None:
        """Leave the run as one whole file, which opens even in a read-only folder."""
        with closing(self._db), suppress(sqlite3.Error):
            with self._pins:
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            # A reader can block the switch, but the main file is complete all the same.
            deadline = time.monotonic() + BUSY_SECONDS
            while not self._left_wal_mode() and time.monotonic() < deadline:
                time.sleep(BUSY_SECONDS / 100)

    def abandon(self) -> None:
        """Close without touching the main file, which may be another's by now."""
        with self._pins:  # which keep the closing connection from its last checkpoint
            self._db.close()

    def _left_wal_mode(self) -> bool:
        with suppress(sqlite3.OperationalError):
            return bool(
                self._db.execute("PRAGMA journal_mode = DELETE").fetchall() == [("delete",)]
            )
        return False

    def _insert(self, rows: Sequence[packing.Row]) -> None:
        marks = ",".join(["(?,?,?,?,?,?)"] * len(rows))
        self._db.execute(f"INSERT INTO records VALUES {marks}", [*chain.from_iterable(rows)])


def create(path: Path, events: Iterable[Event]) -> None:
    """Write a whole log to a new file, which appears complete or not at all."""
    if path.exists() or beside(path, "-wal").exists():
        raise UsageError(f"{path} or its -wal file is there already. Choose another name.")
    try:
        with drafted(path.absolute(), events) as draft:
            draft.rename(path)
    except (sqlite3.Error, OSError) as error:
        raise LogError(f"{path} can't be written: {error}.") from None


@contextmanager
def drafted(path: Path, events: Iterable[Event]) -> Iterator[Path]:
    """A whole log under a passing name, from where it can be moved to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f"{path.name}-draft-") as folder:
        draft = Path(folder, path.name)
        with closing(connect(draft, "mode=rwc", BUSY_SECONDS)) as db:
            db.executescript(f"{SCHEMA} BEGIN;")
            db.executemany("INSERT INTO records VALUES (?,?,?,?,?,?)", map(packing.encode, events))
            db.execute("COMMIT")
        yield draft
