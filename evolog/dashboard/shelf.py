"""The runs in a folder: finding them, listing them and comparing them."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from evolog import plots
from evolog.api import summary
from evolog.api.history import History
from evolog.api.summary import printable
from evolog.dashboard import overview
from evolog.dashboard.watching import Watched
from evolog.engine.storage.schema import APPLICATION_ID, status
from evolog.errors import LogError, UsageError

DEPTH = 3
"""How many levels of subfolders are searched."""
CROWD = 1000
"""In a folder with more files, such as a data set, only those named like a log are looked into."""
SEARCH_REST = 10
"""A slow search of the folder is not made again for this many times as long as it took."""
MAX_COMPARED = 10
KEPT = 12
"""So many runs that have ended stay in memory. A live one always does."""
LISTING_SECONDS = 0.5
FACTS = ("Best", "Trials", "Goal", "Strategy")
_MAGIC, _ID = b"SQLite format 3\0", APPLICATION_ID.to_bytes(4)


class Shelf:
    """A run is named by its path from the folder. Any thread may use this."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._logs: dict[str, Path] = {}
        self._next_search = 0.0
        self._watched: dict[str, Watched] = {}
        """The one that was wanted last comes last."""
        self._ended: dict[str, tuple[object, dict[str, Any]]] = {}
        """The rows that hold for as long as their files stay as they were."""
        self._live: set[str] = set()

    def run(self, name: str) -> Watched:
        """The name is only looked up among those found, so it can't lead out of the folder."""
        with self._lock:
            if name not in self._logs and name not in self._search():
                raise UsageError(f"There is no run {name!r} in {self._folder}.")
            known = self._watched.pop(name, None)
            self._watched[name] = known or Watched(self._logs[name])
            for unwanted in [x for x in self._watched if x not in self._live][:-KEPT]:
                del self._watched[unwanted]
            return self._watched[name]

    def listing(self) -> list[dict[str, Any]]:
        """A row for each run. Those that there is no time to read yet say so."""
        with self._lock:
            names = [*self._search()]
        rows, deadline = [], time.monotonic() + LISTING_SECONDS
        for name in names:
            row = self._row(name, may_begin=time.monotonic() < deadline)
            rows.append({"name": name} | (row or {"condition": "reading"}))
            deadline = deadline if row else 0  # one first reading at a time
        return rows

    def comparison(self, names: Sequence[str]) -> dict[str, Any]:
        """The runs' bests along their trials, and each one's best point."""
        if not 0 < len(names) <= MAX_COMPARED:
            raise UsageError(f"Choose up to {MAX_COMPARED} runs to compare.")
        readings = {name: self.run(name).poll() for name in sorted(set(names))}
        with ExitStack() as stack:  # in one order, so that two requests can't wait for each other
            scenes = {
                name: stack.enter_context(x.trials.at(x.history.seq))
                for name, x in readings.items()
            }
            bests = [x.best and summary.captions(x, x.best.id) for x in scenes.values()]
            parameters = dict.fromkeys(name for best in bests for name in best or ())
            rows = [
                [summary.brief(name), *((best or {}).get(name, "") for best in bests)]
                for name in islice(parameters, summary.MAX_COLUMNS)
            ]
            values = [summary.brief(x.best.value) if x.best else "" for x in scenes.values()]
            return {
                "chart": plots.progress(scenes).to_dict(),
                "table": [["best trial", *scenes], ["score", *values], *rows],
                "isWhole": all(reading.is_whole for reading in readings.values()),
            }

    def _row(self, name: str, may_begin: bool) -> dict[str, Any] | None:
        stamp = _stamp(self._logs.get(name))
        if (known := self._ended.get(name)) and known[0] == stamp:
            return known[1]
        if not (may_begin or name in self._watched):
            return None
        try:
            row, is_live = self._read(name)
        except (LogError, UsageError) as error:
            row, is_live = {"condition": "unreadable", "trouble": printable(str(error))}, False
        (self._live.add if is_live else self._live.discard)(name)
        if row and not is_live:
            self._ended[name] = stamp, row
        return row

    def _read(self, name: str) -> tuple[dict[str, Any] | None, bool]:
        reading = self.run(name).poll()
        if not reading.is_whole:
            return None, True
        row = _described(reading.history) | {"reading": reading.name}
        return row, reading.history.state in ("running", "paused")

    def _search(self) -> dict[str, Path]:
        if (began := time.monotonic()) < self._next_search:
            return self._logs
        named = {printable(x.relative_to(self._folder).as_posix()): x for x in _files(self._folder)}
        # To open a log as a plain file would drop the locks of a command that is being written.
        self._logs = {name: x for name, x in named.items() if name in self._logs or _is_log(x)}
        self._live &= self._logs.keys()
        if (took := time.monotonic() - began) > LISTING_SECONDS / SEARCH_REST:
            self._next_search = time.monotonic() + SEARCH_REST * took
        return self._logs


def _described(history: History) -> dict[str, Any]:
    facts, last = summary.facts(history), history.run_state.event(history.seq)
    return {
        "condition": overview.condition(history),
        "seq": history.seq,
        "facts": {x: facts.get(x, "") for x in FACTS} | {"Last event": overview.clock(last.time)},
        "numbers": {"Best": history.best and history.best.value, "Trials": len(history.trials)},
    }


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        goes_on = len(Path(parent).relative_to(folder).parts) < DEPTH
        folders[:] = sorted(x for x in folders if goes_on and not _is_passed_over(x))
        kept = (x for x in names if len(names) <= CROWD or x.endswith((".db", ".sqlite")))
        yield from (Path(parent, x) for x in sorted(kept) if not x.endswith(("-wal", "-shm")))


def _is_passed_over(folder: str) -> bool:
    return folder.startswith((".", "__")) or folder.endswith("-trials") or "-draft-" in folder


def _is_log(path: Path) -> bool:
    """By its header, as SQLite would leave files beside another program's database."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                header = file.read(72)
            return header.startswith(_MAGIC) and header[68:] == _ID
    return False


def _stamp(log: Path | None) -> object:
    """What changes when anyone writes to a log, or replaces it."""
    files = map(status, (log, Path(f"{log.resolve()}-wal"))) if log else ()
    return [x and (x.st_ino, x.st_size, x.st_mtime_ns) for x in files]
