"""The walk from an objective to all the code, values and files that it reaches."""

import hashlib
import inspect
import os
import secrets
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import resolve_name
from itertools import islice
from pathlib import Path, PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

from evolog.engine.objective import hooks
from evolog.fingerprint import code, data, files
from evolog.space import Choice, Space

MAX_PARTS = 300
"""Parts beyond this many share one entry, to keep the log small."""
MAX_DEPTH, MAX_OBJECTS = 60, 2_000_000
"""What lies beyond these can't be seen, and so counts as changed."""
MAX_NAMES, MAX_NAME_LENGTH = 2000, 500
"""How many texts in one value, and how long a one, may be taken for a file's name."""

_HOLDERS: dict[type, str] = {
    staticmethod: "__func__",
    classmethod: "__func__",
    property: "fget",
    cached_property: "func",
}
_MISSING = object()


def fingerprint(objective: Any, log: Path | None = None) -> dict[str, str]:
    """A digest of each part of an objective, by a name that a notice can show."""
    reader = _Reader(log, objective)
    identity = hooks(objective).identity()
    if identity is None:
        reader.call(objective)
    for name, value in (identity or {}).items():
        reader.value(name, value)
    return reader.parts


def of_choices(space: Space, log: Path | None = None) -> dict[str, dict[str, str]]:
    """A digest of each choice that is an object or names a file, by parameter and label."""
    each = {
        name: {
            label: digest(value, log)
            for label, value in zip(choice.labels, choice.values, strict=True)
            if not data.is_plain(value) or (type(value) is str and files.is_file(value))
        }
        for name, choice in space.items()
        if isinstance(choice, Choice)
    }
    return {name: labels for name, labels in each.items() if labels}


def digest(value: Any, log: Path | None = None) -> str:
    """One digest of a value and all that it reaches."""
    reader = _Reader(log)
    reader.value("", value)
    return _hash(*reader.parts.values())


class _Reader:
    def __init__(self, log: Path | None, objective: Any = None) -> None:
        self.parts: dict[str, str] = {}
        self._log, self._sources = log, code.Sources()
        self._package = _home(objective)
        self._digests: dict[object, tuple[object, str]] = {}
        """By id. Holding each object keeps its id from being used again."""
        self._depth = 0
        self._texts: list[str] = []
        """Those in the value being read that may name a file."""
        self._files: set[object] = set()

    def call(self, objective: Any) -> None:
        """Read what a call of this would run."""
        while isinstance(objective, partial):
            for name, value in (*enumerate(objective.args), *sorted(objective.keywords.items())):
                self.value(f"value of argument {name}", value)
            objective = objective.func
        if not inspect.isroutine(objective) and self._is_own(type(objective).__call__):
            objective = objective.__call__
        own = self._is_own(_unbound(objective))
        self._digest(objective) if own else self.value("objective", objective)

    def value(self, name: str, value: Any) -> None:
        """Make a part of a value, and of each file that it names."""
        self._named_files(self._value(name, value), [Path()], [])

    def _value(self, name: str, value: Any) -> list[str]:
        outer, self._texts = self._texts, []
        self._part(name, self._digest(value))
        texts, self._texts = self._texts, outer
        return texts

    def _part(self, name: str, digest: str) -> None:
        name = ascii(name)[1:-1] if not name.isprintable() else name
        name = name if name in self.parts or len(self.parts) < MAX_PARTS else "rest"
        self.parts[name] = _hash(self.parts.get(name, ""), digest)

    def _digest(self, value: Any) -> str:
        if issubclass(type(value), str | PurePath):
            text = value.as_posix() if isinstance(value, PurePath) else str.__str__(value)
            self._texts.append(text)
            return _hash(text)
        if type(value) in data.PLAIN:
            return hex(value) if type(value) is int else repr(value)
        key = (id(value.__func__), id(value.__self__)) if type(value) is MethodType else id(value)
        if self._depth > MAX_DEPTH or len(self._digests) > MAX_OBJECTS:
            return secrets.token_hex()
        if key not in self._digests:
            self._digests[key] = value, "itself"
            self._depth += 1
            try:
                self._digests[key] = value, _hash(type(value).__name__, *self._content(value))
            except Exception:  # an object may raise anything when it is looked at
                self._digests[key] = value, secrets.token_hex()
            self._depth -= 1
        return self._digests[key][1]

    def _content(self, value: Any) -> Iterable[str]:
        if type(value) is MethodType and self._is_own(value.__func__):
            return [self._function(value.__func__, value.__self__)]  # type: ignore[arg-type]
        if self._is_own(value):
            return self._class(value) if isinstance(value, type) else [self._function(value)]
        if isinstance(value, ModuleType):
            self._module(value.__name__)
            return [value.__name__]
        if isinstance(value, type):  # not by its module, which a library's next version may move
            return [value.__qualname__]
        if callable(value) and "__wrapped__" in getattr(value, "__dict__", ()):
            return [self._digest(value.__wrapped__)]
        if isinstance(value, FunctionType):
            return [value.__qualname__, self._digest(_enclosed(value))]
        if isinstance(value, set | frozenset):
            return sorted(map(self._digest, value))
        if type(value) in (list, tuple) and set(map(type, value)) <= data.PLAIN:
            self._texts += (x for x in value[:MAX_NAMES] if type(x) is str)
            return [ascii(value)]
        if (
            type(value) in (list, tuple)
            and len(value) > MAX_NAMES
            and (text := data.as_json(value))
        ):
            return [text, self._digest(value[:MAX_NAMES])]
        return map(self._digest, data.pieces(value))

    def _class(self, cls: type) -> Iterator[str]:
        yield cls.__name__
        for owner in filter(self._is_own, cls.__mro__):
            for name, member in list(vars(owner).items()):
                member = getattr(member, _HOLDERS.get(type(member), ""), member)
                # The other names between underscores, and what dataclasses make, are Python's.
                is_written = self._is_own(member) and not _is_generated(member)
                if is_written or not (name[0] == name[-1] == "_" or name == "_abc_impl"):
                    yield from (name, self._digest(member))

    def _function(self, function: FunctionType, owner: object = _MISSING) -> str:
        """Make parts of a function's code and of what that reads. Returns a digest of the code."""
        read, own = self._sources.function(function), function.__code__
        self._part(f"code of {function.__name__}", read.text)
        names = {**function.__globals__, **_enclosed(function)}
        for local in (*own.co_varnames, *own.co_cellvars):
            names.pop(local, None)
        if owner is not _MISSING and own.co_argcount:
            names["super"] = names[own.co_varnames[0]] = owner
        texts = [text for text in read.texts if text not in read.outputs]
        named = list(texts)
        if defaults := (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            named += self._value(f"value of the defaults of {function.__name__}", defaults)
        names |= _shared_modules(read.imports)
        paths = [*read.paths, *(tuple(name.split(".")) for name in read.imports if "." in name)]
        constants = [*read.texts, *(x for path in paths if type(x := names.get(path[0])) is str)]
        for path in paths:
            if path[0] in names and path[0] != "__file__":
                found = self._reference(path, names[path[0]], constants)
                named += [] if path in read.outputs else found
        for name in read.imports:
            self._module(name, names.get("__package__"))
        self._named_files(named, [Path(), Path(own.co_filename).parent], texts)
        return read.text

    def _reference(self, path: code.Path, value: Any, constants: list[str]) -> list[str]:
        """Follow `a.b["c"]` as far as that runs no code, and read what is there."""
        name = path[0]
        for step in path[1:]:
            if (inner := self._member(value, step)) is _MISSING:
                break
            name, value = f"{name}.{step}" if type(step) is str else f"{name}{list(step)}", inner
        drawn_on = getattr(value, "__self__", None) if inspect.isroutine(value) else value
        if isinstance(drawn_on, data.GENERATORS):
            return []  # one that code draws on directly is the objective's noise, and no setting
        if value is os.environ or value is os.getenv:
            variables = {text: os.environ[text] for text in constants if _is_variable(text)}
            return self._value("value of the environment", variables)
        if self._is_own(_unbound(value)) and not isinstance(value, type):
            self._digest(value)  # which makes parts of its own
        elif self._is_own(value) or not isinstance(value, ModuleType | type | FunctionType):
            return self._value(f"value of {name}", value)
        else:
            self._part("libraries", self._digest(value))
        return []

    def _member(self, value: Any, step: str | tuple[Any]) -> Any:
        if isinstance(step, tuple):
            return value.get(step[0], _MISSING) if type(value) is dict else _MISSING
        member = inspect.getattr_static(value, step, _MISSING)
        if isinstance(value, ModuleType) or step in getattr(value, "__dict__", ()):
            return _MISSING if isinstance(value, type) else member
        method = member.fget if isinstance(member, property) else member
        if isinstance(method, FunctionType) and self._is_own(method):
            return MethodType(method, value)
        return _MISSING

    def _module(self, name: str, package: str | None = None) -> None:
        """Read a module of the user's from the disk, whether or not it has been imported yet."""
        with suppress(ImportError):
            for file in files.module_files(resolve_name(name, package)):
                if file not in self._files:
                    self._files.add(file)
                    read = self._sources.module(file)
                    self._part(f"code in {Path(file).name}", read.text)
                    texts = [text for text in read.texts if text not in read.outputs]
                    self._named_files(texts, [Path(), Path(file).parent], texts)
                    for imported in read.imports:
                        self._module(imported, name.rpartition(".")[0])

    def _named_files(self, texts: list[str], bases: list[Path], endings: list[str]) -> None:
        """Make a part of each file or folder that a text names, alone or before an ending."""
        for text in islice(filter(_may_be_name, dict.fromkeys(texts)), MAX_NAMES):
            name = Path.home() / text[2:] if text.startswith("~/") else text
            for path in (Path(os.path.normpath(base.absolute() / name)) for base in bases):
                holds_run = any(x and x.is_relative_to(path) for x in (Path.cwd(), self._log))
                if "*" in text and not {".", "/"}.isdisjoint(text):
                    for match in files.matches(path):
                        self._file(match, files.is_file)
                elif holds_run:  # and so all its outputs: only what is named within it counts
                    for ending in filter(_may_be_name, endings):
                        self._file(path / ending.lstrip("/"), files.is_file)
                else:
                    self._file(path, os.path.exists)

    def _file(self, path: Path, test: Any) -> None:
        log = self._log
        is_runs_own = log and path.parent == log.parent and path.name.startswith(log.name)
        if path not in self._files and not is_runs_own and test(path):
            self._files.add(path)
            if (content := files.content(path)) is not None:
                self._part(f"file {path.name}", content)

    def _is_own(self, value: Any) -> bool:
        """Whether this is a function or a class of the user's, or of the objective's package."""
        if isinstance(value, FunctionType):
            file, module = value.__code__.co_filename, value.__globals__.get("__name__")
        elif isinstance(value, type):
            module = value.__module__
            known = sys.modules.get(module)
            is_built_in = known is not None and module != "__main__"
            file = getattr(known, "__file__", None) or "<frozen" * is_built_in
        else:
            return False
        return not files.is_library(file) or str(module).partition(".")[0] == self._package


def _home(objective: Any) -> str | None:
    """The package that an objective is from, if the user has installed it."""
    function = getattr(objective, "func", objective)
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package if file.startswith(files.INSTALLED) and package != "evolog" else None


def _shared_modules(imports: list[str]) -> dict[str, ModuleType]:
    """The user's modules among these that the main script has too, and so may have set."""
    main = (x for x in vars(sys.modules["__main__"]).values() if type(x) is ModuleType)
    wanted = {name.partition(".")[0] for name in imports}
    return {
        module.__name__: module
        for module in main
        if module.__name__ in wanted and any(files.module_files(module.__name__))
    }


def _unbound(value: Any) -> Any:
    return value.__func__ if type(value) is MethodType else value


def _enclosed(function: FunctionType) -> Mapping[str, Any]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            cells[name] = cell.cell_contents
    return cells


def _is_generated(member: Any) -> bool:
    return isinstance(member, FunctionType) and member.__code__.co_filename == "<string>"


def _is_variable(text: str) -> bool:
    return text.isprintable() and text in os.environ


def _may_be_name(text: str) -> bool:
    return 0 < len(text) < MAX_NAME_LENGTH and text.isprintable()


def _hash(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="backslashreplace")).hexdigest()[:12]
