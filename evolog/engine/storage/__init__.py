"""The log: a run's events in an SQLite file. docs/log-format.md describes it."""
