"""What makes an SQLite file a run, and the files that lie beside it."""

import os
import sqlite3
from pathlib import Path

APPLICATION_ID = 0x65766F6C  # "evol"
FORMAT = 2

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


def beside(path: Path, ending: str) -> Path:
    """A side file, such as the one that ends in "-wal"."""
    return Path(f"{path}{ending}")


def status(path: Path) -> os.stat_result | None:
    """A file's status, or None if it is not there."""
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def size(path: Path) -> int:
    """A file's bytes, or 0 if it is not there."""
    return found.st_size if (found := status(path)) else 0


def connect(path: Path, options: str, seconds: float) -> sqlite3.Connection:
    """Open an absolute path with options such as "mode=ro". It waits this long for others."""
    uri = path.as_uri()
    uri = uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)  # UNC
    return sqlite3.connect(
        f"{uri}?{options}", timeout=seconds, uri=True, isolation_level=None, check_same_thread=False
    )
