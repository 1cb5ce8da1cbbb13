"""A Command's arguments: their placeholders, and the programs that they name."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evolog.errors import UsageError

BRACES = re.compile(r"\{\{(?P<escaped>[^{}\"']+)\}\}|\{(?P<name>[^{}]+)\}")
NAME = re.compile(r"[^\W\d][\w.\-]*")
"""Braces around anything else, as in JSON or awk, are text unless they hold a parameter's name."""

FLAG = re.compile(r"--?[^\W\d][\w.\-]*")
OUTPUT_FLAG = re.compile(r"-o|--?(out|output|save)([-_.].*)?")
SCRIPT_SUFFIXES = frozenset(
    {".py", ".sh", ".r", ".jl", ".m", ".js", ".mjs", ".ts", ".rb", ".pl", ".lua", ".awk", ".jar"}
)
PROGRAM_OPENINGS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")  # the last is macOS's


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


def check_names(arguments: Sequence[str], names: Collection[str]) -> None:
    """Refuse a placeholder that is not among the names, or that has a format."""
    for argument in arguments:
        for match in BRACES.finditer(argument):
            text = match["name"]
            if text is None or text in names:
                continue
            formatted = re.fullmatch(r"(.+?)[:!]\S+", text)
            if _is_placeholder(match, ()) or (formatted and formatted[1] in names):
                raise UsageError(
                    f"The command's argument {argument!r} has the placeholder {match[0]}, and the "
                    f"space has {list(names)}. Use one of those, or {{{match[0]}}} for the text."
                )


def fill(arguments: Sequence[str], params: Mapping[str, Any]) -> list[str]:
    """The arguments with values in place of names, less those of inactive parameters."""

    def replace(match: re.Match[str]) -> str:
        if match["escaped"]:
            return match[0][1:-1]
        return _as_text(params[match["name"]]) if _is_placeholder(match, params) else match[0]

    filled = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        names = [m["name"] for m in BRACES.finditer(argument) if _is_placeholder(m, params)]
        if all(name in params for name in names):
            filled.append(BRACES.sub(replace, argument))
        elif BRACES.fullmatch(argument) and FLAG.fullmatch(before):
            filled.pop()
    return filled


def as_json(value: object) -> str:
    return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


def programs(arguments: Sequence[str], folder: Path) -> Iterator[Path]:
    """The programs and scripts inside `folder` that the arguments name.

    Other files are left out, as one may be an output, which would change with every run.
    """
    for before, argument in zip(["", *arguments], arguments, strict=False):
        flag, equals, value = argument.partition("=")
        flag, name = (flag, value) if equals and FLAG.fullmatch(flag) else (before, argument)
        file = Path(os.path.normpath(folder / name))
        if not OUTPUT_FLAG.fullmatch(flag) and _is_program(file, folder):
            yield file


def _is_placeholder(match: re.Match[str], names: Collection[str]) -> bool:
    name = match["name"]
    shell_variable = match.string.endswith("$", 0, match.start())
    return bool(name) and (name in names or (not shell_variable and bool(NAME.fullmatch(name))))


def _as_text(value: object) -> str:
    return as_json(value) if isinstance(value, bool | list | tuple | dict | None) else str(value)


def _is_program(file: Path, folder: Path) -> bool:
    try:
        if not (file.parent.resolve().is_relative_to(folder) and file.is_file()):
            return False
        with file.open("rb") as content:
            opening = content.read(4)
    except OSError:  # unreadable, or text too long to be a name
        return False
    return file.suffix.lower() in SCRIPT_SUFFIXES or opening.startswith(PROGRAM_OPENINGS)
