"""What a program finds in its trial's folder: copied files and filled templates."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePath
from typing import Any

from evolog import checks
from evolog.errors import UsageError
from evolog.fingerprint.files import content, is_file, stamps
from evolog.objectives import command_line

MAX_TEMPLATE_BYTES = 100_000_000
OWN_PLACE = re.compile(r"__file__|__dirname|__DIR__|BASH_SOURCE|PSScriptRoot|%~dp0|\$\{?0")


class Edited(Exception):
    """One of `files` is no longer what the search began with."""


class Inputs:
    """A Command's `files` and `templates`. Templates are read once, when it is made."""

    def __init__(self, files: Any, templates: Any, home: Path) -> None:
        files = [files] if isinstance(files, str | os.PathLike) else files
        if not isinstance(files, list | tuple):
            raise checks.refusal("files", files, "a list of paths")
        if not isinstance(templates, Mapping):
            raise checks.refusal("templates", templates, 'a dict, as in {"deck.inp": "deck.tmpl"}')
        self.files: dict[str, Path] = {}
        """Each source, by its name in the folder."""
        for file in files:
            source = _existing("files", file, home)
            name = source.relative_to(home) if source.is_relative_to(home) else Path(source.name)
            if home.is_relative_to(source) or name.as_posix() in self.files:
                raise UsageError(
                    f"files has {str(file)!r}, which holds the search itself or has another's "
                    "name. List each file or folder that the program reads, once."
                )
            self.files[name.as_posix()] = source
        sources = {
            inside("templates", n): _existing("templates", x, home) for n, x in templates.items()
        }
        self.templates = {name: _text(source) for name, source in sources.items()}
        self._modes = {name: source.stat().st_mode | 0o200 for name, source in sources.items()}
        self._stamps: dict[str, list[str]] = {}
        self._contents: dict[str, str | None] = {}

    def begin(self) -> None:
        """Take the files as they are now for those of a search."""
        self._stamps, self._contents = {n: stamps(x) for n, x in self.files.items()}, {}

    def check_names(self, names: Collection[str]) -> None:
        """Refuse a placeholder that names no parameter."""
        for name, text in self.templates.items():
            command_line.check_names(
                text.splitlines(), names, f"The template of {name}, in its line"
            )

    def check_scripts(self, paths: Iterable[Path]) -> None:
        """Refuse a script that would take a file beside itself in place of a filled template."""
        for script in filter(is_file, paths) if self.templates else ():
            for name in self.templates:
                if is_file(script.parent / name) and _reaches(script, PurePath(name)):
                    raise UsageError(
                        f"{script.name} may read the {name} beside it, not the filled template. "
                        f"List {script.name} in `files`, to run a copy in the trial's folder."
                    )

    def put(self, folder: Path, params: Mapping[str, Any], is_going_on: bool) -> None:
        """Fill a folder. A trial that is going on keeps what it has made of its files."""
        for name, source in self.files.items():
            if folder.is_relative_to(source.resolve()):
                raise UsageError(
                    f"files has {name!r}, which holds the trials' own folders. Put the log and "
                    "`folders` outside it."
                )
            self._check_unchanged(name)
            (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
            if is_going_on and target.exists():
                continue
            if source.is_dir():
                shutil.copytree(source, target, copy_function=_copy, dirs_exist_ok=True)
            else:
                _copy(source, target)
        for name, text in self.templates.items():
            (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
            lines = (command_line.filled(line, params) or "" for line in text.splitlines(True))
            target.write_bytes("".join(lines).encode(errors="surrogateescape"))
            target.chmod(self._modes[name])

    def _check_unchanged(self, name: str) -> None:
        source = self.files[name]
        now = stamps(source)
        if now == self._stamps.setdefault(name, now):
            if name not in self._contents:
                self._contents[name] = content(source)
        elif content(source) != self._contents.get(name, ""):
            raise Edited(
                f"{source} has changed or gone since the search began. Undo that, or start the "
                "search again to have the old results checked"
            )


def inside(setting: str, name: Any) -> str:
    """A path that stays within a trial's folder."""
    if isinstance(name, str | os.PathLike):
        path = PurePath(name)
        if path.parts and not path.anchor and ".." not in path.parts and "\0" not in str(path):
            return path.as_posix()
    raise checks.refusal(setting, name, "a name within the trial's folder, such as 'out.json'")


def set_aside(file: Path) -> None:
    """Rename a file, if it is there, to a name that no other has."""
    if file.exists():
        names = (Path(f"{file}.earlier{f'-{n}' * (n > 1)}") for n in count(1))
        file.rename(next(name for name in names if not name.exists()))


def _reaches(script: Path, name: PurePath) -> bool:
    """Whether a script may import this file beside itself, or names it and asks where it lies."""
    if script.suffix == name.suffix == ".py":
        return True
    text = command_line.script_text(script)
    return name.name in text and bool(OWN_PLACE.search(text))


def _copy(source: str | Path, target: str | Path) -> None:
    Path(target).unlink(missing_ok=True)  # an earlier attempt's copy may be read-only
    shutil.copy2(source, target)


def _existing(setting: str, file: Any, home: Path) -> Path:
    with suppress(TypeError, ValueError, OSError):
        if (path := Path(os.path.normpath(home / Path(file).expanduser()))).exists():
            return path
    raise UsageError(f"{setting} has {file!r}, which is not there. Give its path from {home}.")


def _text(template: Path) -> str:
    """Whatever its encoding and its line ends, they stay as they are."""
    if not template.is_file() or template.stat().st_size > MAX_TEMPLATE_BYTES:
        raise UsageError(f"The template {template} must be a file of at most 100 MB.")
    if b"\0" in (data := template.read_bytes()):
        raise UsageError(f"The template {template} is binary or UTF-16. Save it as UTF-8.")
    return data.decode(errors="surrogateescape")
