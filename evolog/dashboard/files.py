"""The files that a trial wrote, and none but those.

A request's name is only ever looked up in the folder's listing, and so can't lead anywhere else.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from evolog.api.history import History
from evolog.api.summary import printable
from evolog.errors import UsageError

MAX_FILES = 200
OUTPUTS = ("stdout.txt", "stderr.txt")
TAIL_BYTES = 20_000
CHUNK_BYTES = 1 << 16
PICTURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
"""Those that can hold no script."""


def described(history: History, id: int) -> dict[str, Any]:
    """A trial's files, and the end of what its program printed."""
    files, outputs = _listing(history, id), []
    for name in filter(files.__contains__, OUTPUTS):
        with suppress(OSError):
            outputs.append((name, _tail(files[name][0])))
    return {
        "folder": printable(str(history.folder(id) or "")),
        "files": [(name, size) for name, (_, size) in files.items()],
        "hasMoreFiles": len(files) == MAX_FILES,
        "outputs": [(name, text) for name, text in outputs if text],
    }


def response(history: History, id: int, name: str) -> Response:
    """A picture as that, text of any kind as plain text, and all else as a download."""
    try:
        path, _ = _listing(history, id)[name]
        with path.open("rb") as file:
            is_text = b"\0" not in file.read(CHUNK_BYTES)
    except (KeyError, OSError):
        raise UsageError(f"Trial {id} has no file {name!r} that can be read.") from None
    picture = PICTURES.get(path.suffix.lower())
    kind = (
        f"image/{picture}" if picture else "text/plain" if is_text else "application/octet-stream"
    )
    manner = "inline" if picture or is_text else "attachment"
    headers = {
        "Content-Disposition": f"{manner}; filename*=utf-8''{quote(printable(path.name))}",
        "Content-Security-Policy": "sandbox; frame-ancestors 'none'",
    }
    return StreamingResponse(_chunks(path), headers=headers, media_type=kind)  # it may be growing


def _listing(history: History, id: int) -> dict[str, tuple[Path, int]]:
    """Each file's path and size, by the name that the page shows."""
    folder = history.folder(id) if 0 <= id < len(history.trials) else None
    if folder is None or folder.is_symlink():
        return {}
    # The log names the folder, and may be anyone's.
    if (history.run_state.manner(id).folder or str(id)) != folder.name or folder.name == "..":
        return {}
    found = islice(_plain_files(folder), MAX_FILES)
    return {printable(path.relative_to(folder).as_posix()): (path, size) for path, size in found}


def _plain_files(folder: Path) -> Iterator[tuple[Path, int]]:
    """No link, which may lead out, and no pipe, which would never end. The outputs are first."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            x for x in folders if Path(parent, x).resolve().is_relative_to(folder.resolve())
        )
        for name in sorted(names, key=lambda name: (name not in OUTPUTS, name)):
            with suppress(OSError):
                if stat.S_ISREG((status := Path(parent, name).lstat()).st_mode):
                    yield Path(parent, name), status.st_size


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
        text = file.read(TAIL_BYTES).decode(errors="replace").replace("\r\n", "\n")
    # As in a terminal, a progress bar shows only as it last was.
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return "[...]" * bool(start) + printable("\n".join(lines).rstrip(), keep="\n\t")


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")
