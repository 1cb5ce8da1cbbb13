"""A Command's arguments: their placeholders, and the files that they name."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from evolog.errors import UsageError
from evolog.evaluators.pool.system import SYSTEM
from evolog.fingerprint.files import is_file
from evolog.space import Parameter, Vector

BRACES = re.compile(r"\{\{(?P<escaped>[^{}\"']+)\}\}|\{(?P<name>[^{}]+)\}")
NAME = re.compile(r"[^\W\d][\w.\-]*")
"""Braces around anything else, as in JSON or awk, are text unless they hold a parameter's name."""

INACTIVE = object()
ELEMENT = re.compile(r"(.+?)\[[-\d, \][]+\]")

FLAG = re.compile(r"--?[^\W\d][\w.\-]*")
OUTPUT_FLAG = re.compile(r"-o|--?(out|output|save)([-_.].*)?")
SCRIPT_SUFFIXES = frozenset(
    {".py", ".sh", ".r", ".jl", ".m", ".js", ".mjs", ".ts", ".rb", ".pl", ".lua", ".awk", ".jar"}
    | {".ps1", ".bat", ".cmd"}
)
PROGRAM_STARTS = b"#!", b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
"""Those of a script, and of a binary for Linux, Windows and macOS."""
MAX_SCRIPT_BYTES = 200_000
WORD = re.compile(rf"[\w./\-{re.escape(os.sep)}]+")
WRITING = re.compile(r""">>? *\S+|open\([^()]*["'][wax][bt+]?["']""")
"""A shell's redirection, or a call of `open` for writing, whose file is an output."""


def checked(arguments: Any) -> list[str]:
    """The arguments as a list of text."""
    if not isinstance(arguments, list | tuple) or not arguments:
        raise UsageError(
            "A command is a list of a program and its arguments, such as "
            f"['./sim', '--lr', '{{lr}}'], not {arguments!r}. No shell splits it."
        )
    texts = [os.fspath(a) if isinstance(a, os.PathLike) else a for a in arguments]
    for text in texts:
        if not isinstance(text, str) or "\0" in text:
            raise UsageError(f"The command's argument {text!r} must be text, with no null in it.")
    if not texts[0]:
        raise UsageError(f"The command {texts!r} must begin with a program.")
    return texts


def elements(space: Mapping[str, Parameter]) -> dict[str, tuple[str, int]]:
    """The placeholders of single elements, such as "x[0]", each with its parameter and place."""
    return {
        name + subscript: (name, place)
        for name, parameter in space.items()
        if isinstance(parameter, Vector)
        for place, subscript in enumerate(parameter.subscripts())
        if name + subscript not in space
    }


def with_elements(
    params: Mapping[str, Any], elements: Mapping[str, tuple[str, int]]
) -> dict[str, Any]:
    """What each placeholder stands for."""
    owners = {name for name, _ in elements.values()} & params.keys()
    flat = {n: params[n] if isinstance(params[n], list) else params[n].ravel() for n in owners}
    each = {key: flat[n][place] if n in flat else INACTIVE for key, (n, place) in elements.items()}
    return {**params, **each}


def check_names(
    arguments: Sequence[str], names: Collection[str], where: str = "The command's argument"
) -> None:
    """Refuse a placeholder that is not among the names, or that has a format."""
    for argument in arguments:
        for match in BRACES.finditer(argument):
            text = match["name"]
            if text is None or text in names:
                continue
            element = ELEMENT.match(text)
            if own := element and [name for name in names if name.startswith(f"{element[1]}[")]:
                raise UsageError(
                    f"{where} {argument!r} has the placeholder {match[0]}. Use one from "
                    f"{{{own[0]}}} to {{{own[-1]}}}, or {{{match[0]}}} for the text."
                )
            formatted = re.fullmatch(r"(.+?)[:!]\S+", text)
            if _is_placeholder(match, ()) or (formatted and formatted[1] in names):
                whole = [name for name in names if not ELEMENT.fullmatch(name)]
                raise UsageError(
                    f"{where} {argument!r} has the placeholder {match[0]}, and the "
                    f"space has {whole}. Use one of those, or {{{match[0]}}} for the text."
                )


def fill(arguments: Sequence[str], params: Mapping[str, Any]) -> list[str]:
    """The arguments with values in place of names, less those of inactive parameters."""
    kept = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if (text := filled(argument, params)) is not None:
            kept.append(text)
        elif BRACES.fullmatch(argument) and FLAG.fullmatch(before):
            kept.pop()
    return kept


def filled(text: str, params: Mapping[str, Any]) -> str | None:
    """A text with values in place of names, or None if it names an inactive parameter."""

    def replace(match: re.Match[str]) -> str:
        if match["escaped"]:
            return match[0][1:-1]
        return _as_text(params[match["name"]]) if _is_placeholder(match, params) else match[0]

    names = (m["name"] for m in BRACES.finditer(text) if _is_placeholder(m, params))
    return (
        BRACES.sub(replace, text)
        if all(params.get(n, INACTIVE) is not INACTIVE for n in names)
        else None
    )


def located(arguments: Sequence[str], home: Path, own: Collection[str]) -> list[str]:
    """The arguments with whole paths for the programs and scripts in `home`, other than `own`."""

    def is_at_home(before: str | None, name: str) -> bool:
        if before == "-m" or OUTPUT_FLAG.fullmatch(before or "") or is_among(name, own):
            return False
        if before is None:  # a bare name is for the PATH
            return PurePath(name).name != name
        return _is_runnable(home / name)

    return rooted(arguments, home, is_at_home)


def rooted(
    arguments: Sequence[str], folder: Path, is_there: Callable[[str | None, str], bool]
) -> list[str]:
    """The arguments with this folder before each path that is there. It may follow `--flag=`."""
    whole = []
    for before, argument in zip([None, *arguments], arguments, strict=False):
        flag, equals, name = argument.partition("=")
        if not (equals and FLAG.fullmatch(flag)):
            flag, equals, name = "", "", argument
        is_found = is_there(flag or before, name) and not PurePath(name).is_absolute()
        whole.append(f"{flag}{equals}{folder / name}" if is_found else argument)
    return whole


def is_among(name: str, own: Collection[str]) -> bool:
    """Whether a path is one of these, or lies within one."""
    return any(map(PurePath(name).is_relative_to, own))


def as_json(value: object) -> str:
    return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


def inputs(arguments: Sequence[str], folder: Path, made: Collection[str]) -> Iterator[Path]:
    """The files and folders that the arguments name, and the files that those mention.

    One after a flag such as --out would change with every run, and is left out, as are those
    that are `made` for each trial.
    """
    for before, argument in zip(["", *arguments], arguments, strict=False):
        flag, equals, value = argument.partition("=")
        flag, name = (flag, value) if equals and FLAG.fullmatch(flag) else (before, argument)
        path = Path(os.path.normpath(folder / name))
        is_there = name not in made and os.access(path, os.R_OK)
        if is_there and not (OUTPUT_FLAG.fullmatch(flag) or folder.is_relative_to(path)):
            yield path
            yield from _mentioned(path, folder)


def is_code(path: Path) -> bool:
    """Whether a file is a program or a script, and not data."""
    return path.is_file() and (path.suffix.lower() in SCRIPT_SUFFIXES or SYSTEM.is_program(path))


def _is_runnable(path: Path) -> bool:
    """Stricter than `is_code`, since on some disks any output may be marked as executable."""
    if not (is_file(path) and is_code(path)):
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in SCRIPT_SUFFIXES or file.read(4).startswith(PROGRAM_STARTS)


def script_text(path: Path) -> str:
    """What a script says. Nothing for data, or for a file too large to be a script."""
    with suppress(OSError):
        if is_code(path) and path.stat().st_size < MAX_SCRIPT_BYTES:
            return path.read_text(encoding="utf-8", errors="replace")
    return ""


def _mentioned(script: Path, folder: Path) -> list[Path]:
    """The files that a script's text names, as it may read or import them."""
    words = set(WORD.findall(WRITING.sub("", script_text(script))))
    names = {name for word in words for name in (word, word + script.suffix)}
    paths = {base / name for name in names for base in (folder, script.parent)}
    return sorted(filter(is_file, paths - {script}))


def _is_placeholder(match: re.Match[str], names: Collection[str]) -> bool:
    name = match["name"]
    shell_variable = match.string.endswith("$", 0, match.start())
    return bool(name) and (name in names or (not shell_variable and bool(NAME.fullmatch(name))))


def _as_text(value: object) -> str:
    is_data = isinstance(value, bool | list | tuple | dict | np.ndarray | None)
    return as_json(value) if is_data else str(value)
