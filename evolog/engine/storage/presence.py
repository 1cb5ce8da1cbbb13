"""What a run's holder shows to others: that it is alive, and how to reach it.

It is alive while it has a lock on the -host file. That lock guards nothing, so a look at it can't
keep a writer out. How to reach it is in the -channel file, which only those who may write the log
can read, and which is believed only if one of them wrote it.
"""

import logging
import os
import stat
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from evolog.engine.storage import hosts, locks
from evolog.engine.storage.schema import beside, status

logger = logging.getLogger("evolog")

ATTEMPTS, PAUSE_SECONDS = 10, 0.001
"""Someone who takes a look has the lock for a moment."""
WINDOWS_BYTE = 1 << 20
"""Beyond the file's text, which nobody could read if it were locked."""
NOTICE_BYTES = 4096


class Presence:
    """A holder's signs beside its log. Nothing that goes wrong with them may end a run."""

    def __init__(self, notice: bytes | None) -> None:
        self._notice, self._lock, self._has_warned = notice, ExitStack(), False
        self._locked: os.stat_result | None = None
        self._posted: tuple[Path, tuple[int, int, int]] | None = None
        """The notice's file, and the log's owner, group and mode that it was made for."""

    def show(self, path: Path) -> None:
        """Put the signs up beside a locked log, or back if they are gone."""
        with suppress(OSError):
            self._stay_alive(beside(path, "-host"))
        try:
            self._post(path)
        except OSError as error:
            if not (self._posted or self._has_warned):
                logger.warning("%s can't be steered from other processes: %s.", path, error)
                self._has_warned = True

    def withdraw(self) -> None:
        """Take them down."""
        if self._posted and _read(self._posted[0])[0] == self._notice:
            with suppress(OSError):
                self._posted[0].unlink()
        self._lock.close()
        self._locked = self._posted = None

    def _stay_alive(self, file: Path) -> None:
        if not (self._locked and (now := status(file)) and os.path.samestat(self._locked, now)):
            self._lock.close()
            descriptor = self._lock.enter_context(locks.opened(file))
            self._locked = os.fstat(descriptor) if _take(descriptor, exclusive=True) else None

    def _post(self, path: Path) -> None:
        file, log = beside(path, "-channel"), path.stat()
        posted = file, (log.st_uid, log.st_gid, log.st_mode)
        if self._notice is None or (posted == self._posted and file.exists()):
            return
        file.unlink(missing_ok=True)
        with open(file, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as notice:
            _share(notice.fileno(), path, log)
            notice.write(self._notice)
        self._posted = posted


def is_alive(path: Path) -> bool:
    """Whether a process holds this run. The path must have no links in it."""
    if hosts.other_host(path):
        return hosts.was_signed_lately(path)
    try:
        with beside(path, "-host").open("rb") as file:
            return not _take(file.fileno(), exclusive=False)
    except FileNotFoundError:
        return False
    except OSError:  # as where the file system has no such locks
        return True


def notice(path: Path) -> bytes | None:
    """What the holder has posted, if this user may read it and has reason to believe it."""
    (text, file), log = _read(beside(path, "-channel")), status(path)
    if not (text and file and log) or sys.platform == "win32":
        return text
    is_of_group = log.st_mode & stat.S_IWGRP and file.st_gid == log.st_gid
    may_write = file.st_uid in (0, os.geteuid(), log.st_uid) or log.st_mode & stat.S_IWOTH
    return text if may_write or is_of_group else None


def _read(file: Path) -> tuple[bytes | None, os.stat_result | None]:
    plainly = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    try:
        with open(file, "rb", opener=lambda name, flags: os.open(name, flags | plainly)) as opened:
            return opened.read(NOTICE_BYTES), os.fstat(opened.fileno())
    except OSError:
        return None, None


def _share(descriptor: int, path: Path, log: os.stat_result) -> None:
    """Let those read a private file who may write the log. On Windows, a pipe sees to that."""
    if sys.platform == "win32":
        return
    for owner, group in ((log.st_uid, -1), (-1, log.st_gid)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    writers = log.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if os.fstat(descriptor).st_gid != log.st_gid or _has_access_list(path):
        writers &= ~stat.S_IWGRP
    with suppress(OSError):
        os.fchmod(descriptor, 0o600 | writers << 1)  # each bit for reading is left of that to write


def _has_access_list(path: Path) -> bool:
    """With one, the group's bits no longer say what the group may do."""
    with suppress(OSError):
        return sys.platform == "linux" and "system.posix_acl_access" in os.listxattr(path)
    return False


def _take(descriptor: int, exclusive: bool) -> bool:
    """Lock a file until this descriptor is closed, unless its holder has done so."""
    may_meet_a_look = exclusive or sys.platform == "win32"  # which has no shared locks
    for _ in range(ATTEMPTS):
        with suppress(BlockingIOError, PermissionError):
            _lock(descriptor, exclusive)
            return True
        if not may_meet_a_look:
            break
        time.sleep(PAUSE_SECONDS)
    return False


def _lock(descriptor: int, exclusive: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(descriptor, WINDOWS_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        if not exclusive:  # Windows may be slow to free the locks of a closed file
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
