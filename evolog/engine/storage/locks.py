"""The right to write a run. The system takes it back when its owner dies.

There are three kinds of lock here, as there are three ways for a second party to come in:

- A side file keeps out writers that come by the log's name, even if the log has been deleted.
- A byte of the log itself keeps out those that come by a hard link.
- SQLite's own locks keep other clients from deleting the -wal and -shm files. But a process loses
  those when any of its code closes the file, as a copy of the run's folder does. On Linux they are
  doubled with locks that belong to a descriptor, and so stay.

Whoever wants those takes its `turn` first. A writer that will stay gives its turn up once it has
them, and a brief one keeps it to the end. So only a brief writer is waited for.
"""

import logging
import os
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import filelock

from evolog.engine.storage import hosts
from evolog.engine.storage.schema import beside, size
from evolog.errors import LogError

SHARED_BYTES = 0x40000002, 510
"""Where SQLite's readers lock a database."""
WRITER_BYTE = 0x40000300, 1
"""Ours, beyond those."""
ALIVE_BYTE = 128, 1
"""Where the users of an -shm file lock it, so that nobody takes it for a leftover."""
POLL_SECONDS = 0.003
LONG_WAIT_SECONDS = 10.0

logger = logging.getLogger("evolog")

_held: set[int] = set()
"""The descriptors that hold locks. A forked child must not keep those after its parent's death."""


def _drop_inherited() -> None:
    while _held:
        os.close(_held.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_drop_inherited)


class Held(LogError):
    """The run has a lasting writer."""


@contextmanager
def turn(path: Path, unwanted: threading.Event) -> Iterator[None]:
    """Wait until no brief writer has a run, or until that is `unwanted`, and let none in."""
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Whoever is next holds this, so that the last one can't take its turn straight back.
            with _awaited(beside(path, ".next"), unwanted):
                stack.enter_context(_awaited(beside(path, ".turn"), unwanted))
        except OSError as error:
            raise LogError(f"{path} can't be written: {error}.") from None
        yield


def is_awaited(path: Path) -> bool:
    """Whether someone is waiting for a turn."""
    return beside(path, ".next").exists()


@contextmanager
def _awaited(file: Path, unwanted: threading.Event) -> Iterator[None]:
    with ExitStack() as stack:
        for polls in count():
            with suppress(filelock.Timeout):
                stack.enter_context(side_lock(file, blocking=False))
                break
            if unwanted.wait(POLL_SECONDS):
                raise LogError(f"The wait for {file} was given up.")
            if polls == int(LONG_WAIT_SECONDS / POLL_SECONDS):
                logger.warning("Waiting for the process that holds %s.", file)
        yield


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be a run's one writer. The file is made, and removed again if it stays empty."""
    with ExitStack() as stack:
        try:
            stack.enter_context(side_lock(beside(path, ".lock"), blocking=False))
            if (host := hosts.other_host(path)) and hosts.is_renewed(path):
                raise BlockingIOError
            if not path.exists():
                stack.callback(_remove_if_empty, path)
            _lock(stack.enter_context(opened(path)), *WRITER_BYTE, exclusive=True)
            if host:
                beside(path, "-shm").unlink(missing_ok=True)  # it was that host's memory
            hosts.sign(path)
            stack.callback(_remove_signature, path)
        except (filelock.Timeout, BlockingIOError):
            where = (
                f"on {host}" if (host := hosts.other_host(path)) else "here or in another process"
            )
            raise Held(
                f"{path} is already open for writing, {where}, perhaps under another name. "
                "Stop that run first, steer it with evolog.connect, or read it with `evolog show` "
                "or evolog.replay."
            ) from None
        except OSError as error:
            raise LogError(f"{path} can't be written: {error}.") from None
        yield


@contextmanager
def side_lock(file: Path, blocking: bool) -> Iterator[None]:
    """Hold a lock file, and leave none behind. Raises filelock.Timeout if it is taken."""
    with filelock.FileLock(file, thread_local=False, blocking=blocking):
        try:
            yield
        finally:
            _remove(file)  # while it is held: filelock starts over if it locks a deleted file


@contextmanager
def pinned(path: Path) -> Iterator[None]:
    """Double the locks of a connection that is open. While they hold, it can't leave WAL mode."""
    with ExitStack() as stack:
        ranges = {path: SHARED_BYTES, beside(path, "-shm"): ALIVE_BYTE}
        for file, where in ranges.items() if sys.platform == "linux" else ():
            _lock(stack.enter_context(opened(file)), *where, exclusive=False)
        yield


@contextmanager
def opened(file: Path) -> Iterator[int]:
    """A descriptor to hold locks by."""
    _held.add(descriptor := os.open(file, os.O_RDWR | os.O_CREAT, 0o666))
    try:
        yield descriptor
    finally:
        if descriptor in _held:
            _held.remove(descriptor)
            os.close(descriptor)


def _remove_if_empty(path: Path) -> None:
    if not size(path):
        _remove(path)


def _remove_signature(path: Path) -> None:
    if not hosts.other_host(path):
        _remove(beside(path, "-host"))


def _remove(file: Path) -> None:
    with suppress(OSError):
        file.unlink()


def _lock(descriptor: int, start: int, length: int, exclusive: bool) -> None:
    """Lock some bytes. Raises BlockingIOError if they are taken."""
    try:
        if sys.platform == "win32":
            import msvcrt

            os.lseek(descriptor, start, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, length)
        elif sys.platform == "linux":
            import fcntl

            kind = fcntl.F_WRLCK if exclusive else fcntl.F_RDLCK
            fcntl.fcntl(
                descriptor, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, 0, start, length, 0)
            )
        else:
            import fcntl

            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, length, start)
    except PermissionError:
        raise BlockingIOError from None
