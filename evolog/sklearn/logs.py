"""Which file a fit logs to, when its clones have the same `log` and other data."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from evolog.engine.state.events import ObjectiveSet
from evolog.engine.storage.reader import load
from evolog.errors import LogError

logger = logging.getLogger("evolog")


@contextmanager
def claimed(log: Path, tag: str) -> Iterator[Path]:
    """Hold the file for the search with this tag.

    That is `log` if it is new or has this tag, and otherwise a file beside it that is named after
    the tag. If the same search is running elsewhere, wait for it, to go on from its results.
    """
    own = log.with_name(f"{log.stem}-{tag}{log.suffix}")
    lock = None if own.exists() else _claim_first(log, tag)
    if lock is None and not own.exists():
        logger.warning(
            "%s holds a search with other data, splits, scorer, estimator or random_state, so this "
            "one starts afresh in %s.",
            *(log, own.name),
        )
    path, lock = (log, lock) if lock else (own, _try(own) or _wait_for(own))
    try:
        yield path
    finally:
        lock.release()


def _claim_first(log: Path, tag: str) -> BaseFileLock | None:
    lock = _try(log)
    if lock is None:
        with suppress(LogError):  # its owner is only just making it
            if _tag(log) == tag:
                return _wait_for(log)
        return None
    is_free = False
    try:
        is_free = _tag(log) in (None, tag)
    finally:
        if not is_free:
            lock.release()
    return lock if is_free else None


def _tag(path: Path) -> str | None:
    objective = load(path).latest(ObjectiveSet) if path.exists() else None
    return (objective.tag or "") if objective else None


def _lock(path: Path) -> BaseFileLock:
    # Not the engine's lock, which is taken only after the choice that this one protects.
    return FileLock(f"{path.resolve()}.fit.lock")


def _try(path: Path) -> BaseFileLock | None:
    lock = _lock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    except OSError as error:
        raise LogError(f"{path} can't be written: {error}.") from None
    return lock


def _wait_for(path: Path) -> BaseFileLock:
    logger.warning("Another fit has %s open. This one waits, and then resumes from it.", path)
    lock = _lock(path)
    lock.acquire()
    return lock
