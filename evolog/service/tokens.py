"""The secret that every request to a served run carries."""

import os
import re
import secrets
import sys
from contextlib import suppress
from pathlib import Path

from evolog.errors import UsageError

VARIABLE = "EVOLOG_TOKEN"


def checked(token: object) -> str:
    """A token that a header can hold. An error never quotes it."""
    if not (isinstance(token, str) and re.fullmatch(r"[!-~]{1,1000}", token.strip())):
        raise UsageError(
            f"A token, as in {VARIABLE}, is up to 1,000 ASCII letters, digits and signs, with no "
            "spaces. To make one: openssl rand -hex 24"
        )
    return token.strip()


def take() -> str | None:
    """The environment's token, which is removed, so that no trial or program inherits it."""
    token = os.environ.pop(VARIABLE, "")
    return checked(token) if token.strip() else None


def new() -> str:
    """A random token."""
    return secrets.token_hex(24)


def file_of(log: Path) -> Path:
    """Where a run's random token is kept."""
    return log.with_name(f"{log.name}-token")


def kept(log: Path) -> str:
    """A run's random token. It outlasts the server, or a restart would lock the workers out."""
    path = file_of(log)
    with suppress(OSError, ValueError):
        if _is_private(path.lstat()):
            return checked(path.read_text())
    token = new()
    try:
        path.unlink(missing_ok=True)
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"{token}\n")
    except OSError as error:
        raise UsageError(f"Can't write {path}: {error.strerror}. Set {VARIABLE}.") from None
    return token


def _is_private(status: os.stat_result) -> bool:
    """Whether no other user can have read or planted a file. On Windows its folder decides."""
    if sys.platform == "win32":
        return True
    return status.st_uid == os.getuid() and not status.st_mode & 0o077
