"""Which host a log is being written from, for logs on a network file system.

SQLite's write-ahead log keeps its index in shared memory, and so all who open the file must be on
one host (https://www.sqlite.org/wal.html). A writer therefore signs a side file. Readers elsewhere
then read a copy. A writer elsewhere is kept out by the lock, and on a file system whose locks don't
reach other hosts, by the signature being renewed.
"""

import socket
import time
from contextlib import suppress
from pathlib import Path

from evolog.engine.storage.schema import beside

RENEW_SECONDS = 1.0
SILENCE_SECONDS = 5.0
"""A signature that is not renewed for this long is a dead writer's."""
LATELY_SECONDS = 90.0
"""Clocks differ, and NFS may show a file as it was a minute ago."""


def sign(path: Path) -> None:
    """Say that this host is writing the log, and is alive."""
    file = beside(path, "-host")
    file.touch()
    with file.open("r+", encoding="utf-8") as signature:  # in place, so that it is never empty
        signature.write(f"{socket.gethostname()}\n{time.time():.3f}\n")
        signature.truncate()


def other_host(path: Path) -> str | None:
    """The host that is writing the log or crashed doing so, unless that is this one."""
    host = _signature(path).partition("\n")[0]
    return host if host and host != socket.gethostname() else None


def is_renewed(path: Path) -> bool:
    """Whether the signature's writer is alive. To learn that it isn't takes some seconds."""
    before, deadline = _signature(path), time.monotonic() + SILENCE_SECONDS
    while (now := _signature(path)) == before and time.monotonic() < deadline:
        time.sleep(RENEW_SECONDS / 10)
    return bool(now) and now != before


def was_signed_lately(path: Path) -> bool:
    """A quick guess at `is_renewed`, which trusts the other host's clock."""
    with suppress(ValueError, IndexError):
        return time.time() - float(_signature(path).split()[1]) < LATELY_SECONDS
    return False


def _signature(path: Path) -> str:
    with suppress(OSError):
        return beside(path, "-host").read_text(encoding="utf-8", errors="replace")
    return ""
