"""Importing what a TOML file names."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path, PureWindowsPath
from types import ModuleType
from typing import Any

from evolog.errors import UsageError


def load(reference: str, folder: Path) -> Any:
    """The object named by "file.py:name", relative to `folder`, or by "package.module:name"."""
    source, _, name = reference.rpartition(":")
    if not source or not name.strip().isidentifier():
        raise UsageError(f'{reference!r} must name a file and a function, as in "train.py:loss".')
    file = folder / PureWindowsPath(source).as_posix() if source.endswith(".py") else None
    if file and not file.is_file():
        raise UsageError(f"there is no file {source!r} in {folder}. Write paths with /.")
    sys.path.insert(0, str(file.parent if file else folder))  # as for a script; workers inherit it
    try:
        module = _run(file) if file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise UsageError(f"importing {source} failed:\n{_users_traceback(error)}") from None
    if not hasattr(module, name.strip()):
        raise UsageError(f"{source} defines no {name!r}.")
    return getattr(module, name.strip())


def _run(file: Path) -> ModuleType:
    loaded = sys.modules.get(file.stem)
    if loaded and getattr(loaded, "__file__", None) == str(file):
        return loaded
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec is not None  # true of any .py file
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(file.stem, module)
    # From the source: cached bytecode can miss an edit made within the same second.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def _users_traceback(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(None, error, frames)).rstrip()
