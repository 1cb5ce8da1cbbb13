"""What makes an SQLite file a run."""

APPLICATION_ID = 0x65766F6C  # "evol"
FORMAT = 2
BUSY_SECONDS = 30.0
"""How long any connection waits for another."""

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
