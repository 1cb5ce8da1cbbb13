"""The files that an objective names, and whose code is whose."""

import glob
import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from itertools import islice
from pathlib import Path

MAX_READ_BYTES = 256 * 2**20
"""A larger file is judged by its size and its time of change, as are those of a large folder."""
MAX_LISTED, MAX_READ_FILES = 20_000, 500

EVOLOG = str(Path(__file__).parents[1] / "_")[:-1]
INSTALLED = (
    *(sysconfig.get_path(name) for name in ("purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


def is_library(file: str) -> bool:
    """Whether code from this file is installed, and not the user's own."""
    return file.startswith((*INSTALLED, sysconfig.get_path("stdlib"), EVOLOG, "<frozen"))


def is_file(name: str | Path) -> bool:
    """Whether any text at all, however odd or long, names a file."""
    return os.path.isfile(name)  # noqa: PTH113


def content(path: Path) -> str | None:
    """What stands for a file or a folder, or None if it is neither or can't be read."""
    with suppress(OSError, ValueError):
        if path.is_dir():
            inside = list(islice(_listed(path), MAX_LISTED))
            size = sum(file.stat().st_size for file in inside)
            read = content if len(inside) <= MAX_READ_FILES and size <= MAX_READ_BYTES else _stamp
            return repr([(file.relative_to(path).as_posix(), read(file)) for file in inside])
        if path.is_file() and path.stat().st_size > MAX_READ_BYTES:
            return _stamp(path)
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def stamps(path: Path) -> list[str]:
    """What changes whenever a file, or one in a folder, is written. It reads none of them."""
    with suppress(OSError):
        return [f"{x} {_stamp(x)}" for x in (_listed(path) if path.is_dir() else [path])]
    return []


def matches(pattern: Path) -> list[Path]:
    """What a pattern such as data/*.csv names."""
    return sorted(map(Path, islice(glob.iglob(str(pattern), recursive=True), MAX_READ_FILES)))  # noqa: PTH207


def module_files(name: str) -> Iterator[str]:
    """The user's own source files that importing a dotted name would run. It imports nothing."""
    folders = None
    for part in name.split("."):
        spec = PathFinder.find_spec(part, folders)
        if spec is None or is_library(spec.origin or ""):
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield spec.origin
        folders = [os.fspath(Path(folder, part)) for folder in folders or sys.path]


def _listed(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))


def _stamp(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
