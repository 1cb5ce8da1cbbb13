"""What makes an SQLite file a run, and the files that lie beside it."""

import os
import sqlite3
from pathlib import Path

APPLICATION_ID = 0x65766F6C  # "evol"
FORMAT = 2

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'an evolog run is append-only'); END"

_PATH = "'$[' || key || ']'"
# SQLite rounds a number that it has parsed to 15 digits, but leaves one inside an array as it is.
_EXACT = f"json(replace(substr(json_extract(item.value, {_PATH}, '$.a'), 2), ',null]', ''))"
_BYTES = "8 * json_extract(body, '$.width')"
_RECORD = "(SELECT max(seq) FROM records WHERE seq <= OLD.seq)"
_VIEW = f"""
CREATE VIEW IF NOT EXISTS events AS
    SELECT seq, time, kind, version, body, NULL AS cells FROM records WHERE items IS NULL
UNION ALL
    SELECT seq + key, time, kind, version, json_patch(body, value), NULL
    FROM records, json_each(CASE kind WHEN 'told' THEN items END)
UNION ALL
    SELECT seq + item.key, time, kind, version,
        json_set(
            json_remove(body, '$.names', '$.memos', '$.width'),
            '$.trial', json_extract(body, '$.trial') + item.key,
            '$.memo', json_extract(body, '$.memos[' || item.key || ']'),
            '$.point', json(CASE typeof(items) WHEN 'text' THEN (
                SELECT json_group_object(name.value, CASE json_type(item.value, {_PATH})
                    WHEN 'real' THEN {_EXACT} ELSE json_extract(item.value, {_PATH}) END)
                FROM json_each(body, '$.names') AS name
                WHERE json_type(item.value, {_PATH}) != 'null'
            ) END)
        ),
        CASE typeof(items) WHEN 'blob' THEN substr(items, 1 + item.key * {_BYTES}, {_BYTES}) END
    FROM records, json_each(CASE WHEN kind = 'asked' AND typeof(items) = 'text' THEN items
        WHEN typeof(items) = 'blob' THEN json_extract(body, '$.memos') END) AS item;
CREATE TRIGGER IF NOT EXISTS events_update INSTEAD OF UPDATE ON events
    BEGIN UPDATE records SET body = NEW.body WHERE seq = {_RECORD}; END;
CREATE TRIGGER IF NOT EXISTS events_delete INSTEAD OF DELETE ON events
    BEGIN DELETE FROM records WHERE seq = {_RECORD}; END;
PRAGMA user_version = {FORMAT};
"""
"""A row for each event, whether or not it is stored in a block. It is for users' queries.

It passes changes on to the table, whose triggers say why they are refused.
"""

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
CREATE TABLE IF NOT EXISTS records (
    seq INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    body TEXT NOT NULL,
    items
);
CREATE TRIGGER IF NOT EXISTS no_update BEFORE UPDATE ON records {_REFUSE};
CREATE TRIGGER IF NOT EXISTS no_delete BEFORE DELETE ON records {_REFUSE};
{_VIEW}
COMMIT;
"""

_MIGRATION = f"""
PRAGMA legacy_alter_table = ON;
BEGIN IMMEDIATE;
ALTER TABLE events RENAME TO records;
ALTER TABLE records ADD COLUMN items;
{_VIEW}
COMMIT;
"""
"""From format 1, whose table had a row for each event. No row is touched.

Without the pragma, SQLite would point a user's own views at `records`, or fail on a broken one.
"""


def setup(db: sqlite3.Connection) -> str:
    """The script that brings an empty file, or a log of any format, to the current one."""
    return "" if _has(db, "records") else _MIGRATION if _has(db, "events") else SCHEMA


def records(db: sqlite3.Connection) -> str:
    """What to select a run's records from, in any format."""
    return "records" if _has(db, "records") else "(SELECT *, NULL AS items FROM events)"


def _has(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall())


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
