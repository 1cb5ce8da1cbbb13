"""Which file a fit logs to, when its clones have the same `log` and other data."""

import glob
import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from evolog.engine.decide.identity import differences, listed
from evolog.engine.state.events import Identified
from evolog.engine.state.run import RunState
from evolog.engine.storage.locks import side_lock
from evolog.engine.storage.reader import load
from evolog.engine.storage.schema import beside
from evolog.errors import LogError
from evolog.fingerprint.reader import digest

logger = logging.getLogger("evolog")

POLL_SECONDS = 0.05


@contextmanager
def claimed(
    log: Path, parts: dict[str, str], decisive: Collection[str], holds: Callable[[RunState], bool]
) -> Iterator[Path]:
    """Hold the file for the search with this fingerprint: `log`, or one beside it.

    That is a file with the same fingerprint, or else one that agrees in the `decisive` parts and
    whose results `holds` finds unchanged, or else a new one. If the same search is running
    elsewhere, wait for it, to go on from its results.
    """
    own = log.with_name(f"{log.stem}-{digest(sorted(parts.items()))}{log.suffix}")
    first, lock = _first(log)
    if lock and not own.exists() and not first.trials() and _parts(first) is None:
        path = log
    else:
        if lock:
            lock.close()
        path = _existing({log: first}, own, parts, decisive, holds)
        lock = _try(path) or _wait_for(path)
    try:
        yield path
    finally:
        lock.close()


def _existing(
    states: dict[Path, RunState],
    own: Path,
    parts: dict[str, str],
    decisive: Collection[str],
    holds: Callable[[RunState], bool],
) -> Path:
    ((log, first),) = states.items()
    if (logged := _parts(first)) == parts:
        return log
    if own.exists():
        return own
    pattern = f"{glob.escape(log.stem)}-{'[0-9a-f]' * 12}*{glob.escape(log.suffix)}"
    for path in sorted(x for x in log.parent.glob(pattern) if x.suffix == log.suffix):
        with suppress(LogError):  # as while its owner is only just making it
            states[path] = load(path)
    if same := [path for path, state in states.items() if _parts(state) == parts]:
        return same[0]
    for path, state in states.items():
        old = _parts(state)
        is_alike = old is None or not {*differences(old, parts)} & {*decisive}
        if is_alike and state.trials() and holds(state):
            return path
    what = f"differs in: {listed(differences(logged, parts))}" if logged else "scores differently"
    logger.warning("The search in %s %s. So this one starts afresh in %s.", log, what, own.name)
    return own


def _first(log: Path) -> tuple[RunState, ExitStack | None]:
    """The run in `log`, and its lock unless a fit has that. Such a fit gets to say what it is."""
    while (lock := _try(log)) is None:
        with suppress(LogError):
            if (state := load(log)).count(Identified):
                return state, None
        time.sleep(POLL_SECONDS)
    try:
        return load(log) if log.exists() else RunState(), lock
    except BaseException:
        lock.close()
        raise


def _parts(state: RunState) -> dict[str, str] | None:
    identified = state.latest(Identified)
    return identified.parts if identified else None


def _try(path: Path, waits: bool = False) -> ExitStack | None:
    """Not the engine's lock, which is taken only after the choice that this one protects."""
    lock = ExitStack()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.enter_context(side_lock(beside(path.resolve(), ".fit.lock"), blocking=waits))
    except Timeout:
        return None
    except OSError as error:
        raise LogError(f"{path} can't be written: {error}.") from None
    return lock


def _wait_for(path: Path) -> ExitStack:
    logger.warning("Another fit has %s open. This one waits, and then resumes from it.", path)
    return _try(path, waits=True) or ExitStack()
