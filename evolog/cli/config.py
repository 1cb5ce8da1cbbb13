"""A search as a TOML file."""

import difflib
import inspect
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from evolog import evaluators, pruners, stop
from evolog.api import options
from evolog.api.defaults import NAMES, REGISTRY
from evolog.cli.loading import load
from evolog.engine.decide.registry import from_settings
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.space import Choice, Float, Int, Parameter, Space

T = TypeVar("T")
Table = dict[str, Any]

MAX_BYTES = 10_000_000
EVALUATORS = ("inline", "tasks", "threads", "processes", "dask")
PRUNERS = ("halving", "median")
STOP_RULES = ("time", "target", "patience", "spread")
KINDS = {"float": Float, "int": Int, "choice": Choice}


class _Keys(Struct):
    space: Table
    objective: str | None = None
    command: list[str] | None = None
    timeout: float | None = None
    goal: str | dict[str, str] | None = None
    constraints: Table | None = None
    trials: int | None = None
    log: str | None = None
    strategy: str | Table | None = None
    seed: int | None = None
    concurrency: int | Literal["auto"] = 1
    evaluator: str | Table | None = None
    ordered: bool | int = False
    tag: str | None = None
    noisy: bool | None = None
    watch: int | None = None
    pruner: str | Table | bool | None = None
    outage: float | None = None
    stop: Table = {}
    start_from: Table | list[Table] | None = None
    allow: str | bool | None = None
    progress: bool = True


class SearchFile:
    """The keywords that a file gives. Each mistake is reported with the file's name and the key."""

    def __init__(self, path: Path) -> None:
        self._path, self._folder = path, path.absolute().parent
        with self._at():
            table = _read(path)
            _only(table, _Keys.__struct_fields__)
            self._keys = msgspec.convert(table, _Keys)
        self.trials = self._keys.trials
        self.log = path.parent / Path(self._keys.log or f"{path.stem}.db").expanduser()

    def run_keywords(self) -> Table:
        """The keywords for `open_run`."""
        keys, space = self._keys, self._space()
        with self._at("constraints"):
            constraints = keys.constraints and {
                n: _bounds(n, x) for n, x in keys.constraints.items()
            }
        with self._at("start_from"):
            options.plan(options.checked({}, start_from=keys.start_from), space)
        with self._at("allow"):
            allow = load(keys.allow, self._folder) if isinstance(keys.allow, str) else keys.allow
        plain = self._as_given("goal", "seed", "tag", "noisy", "watch", "start_from")
        built = {"space": space, "constraints": constraints, "strategy": self.strategy()}
        with self._at():
            options.checked(plain, constraints=constraints)  # here, to name the file
        return {**plain, **built, "log": self.log, "allow": allow}

    def search_keywords(self) -> Table:
        """The further keywords for `optimize`."""
        keys = self._keys
        evaluator = keys.evaluator
        if keys.timeout is not None and keys.command is None:
            name, settings = _named(evaluator or "processes")
            evaluator = {"name": name, "timeout": keys.timeout, **settings}
        with self._at("evaluator" if keys.evaluator else "timeout"):
            workers = evaluator and _build(evaluators, EVALUATORS, evaluator)
        with self._at("pruner"):
            is_named = isinstance(keys.pruner, str | dict)
            pruner = _build(pruners, PRUNERS, keys.pruner) if is_named else keys.pruner
        with self._at("stop"):
            _only(keys.stop, STOP_RULES)
            rules = [getattr(stop, name.title())(value) for name, value in keys.stop.items()]
        plain = self._as_given("trials", "concurrency", "ordered", "progress", "outage")
        return {**plain, "evaluator": workers, "pruner": pruner, "stop": rules}

    def objective(self) -> Callable[..., Any]:
        """The function or the program. This is what imports the user's code."""
        keys = self._keys
        if keys.objective is not None and keys.command is None:
            with self._at("objective"):
                function: Callable[..., Any] = load(keys.objective, self._folder)
                return function
        if keys.command is not None and keys.objective is None:
            with self._at("command"):
                return evaluators.Command(keys.command, timeout=keys.timeout, cwd=self._folder)
        raise UsageError(
            f'{self._path}: give one of objective = "train.py:loss" and command = ["./program"], '
            "above the first [table]."
        )

    def strategy(self) -> Strategy | None:
        """The strategy: a built-in one, or a class named like an objective."""
        if self._keys.strategy is None:
            return None
        with self._at("strategy"):
            name, settings = _named(self._keys.strategy)
            cls = load(name, self._folder) if ":" in name else REGISTRY.find(name.lower())
            if not (isinstance(cls, type) and issubclass(cls, Strategy)):
                raise UsageError(f"there is no strategy {name!r}. Choose from {', '.join(NAMES)}.")
            _only(settings, cls.__struct_fields__)
            return from_settings(cls, settings)

    def _as_given(self, *names: str) -> Table:
        return {name: getattr(self._keys, name) for name in names}

    def _space(self) -> Space:
        parameters = {}
        for name, entry in self._keys.space.items():
            with self._at(f"space.{name}"):
                parameters[name] = _parameter(entry)
        with self._at("space"):
            return Space(parameters)

    @contextmanager
    def _at(self, key: str = "") -> Iterator[None]:
        try:
            yield
        except (UsageError, msgspec.ValidationError) as error:
            message = str(error).replace("`$.", "`")
            raise UsageError(f"{self._path}: {key}{': ' * bool(key)}{message}") from None


def log_of(path: Path) -> Path:
    """The run's file, given that or its search's TOML file."""
    return SearchFile(path).log if _is_toml(path) else path


def own_strategies(path: Path) -> list[type[Strategy]]:
    """The class of the strategy that a TOML file names. A run's file names no code."""
    strategy = SearchFile(path).strategy() if _is_toml(path) else None
    return [type(strategy)] if strategy else []


def _is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _read(path: Path) -> Table:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(
                f"it is over the limit of {MAX_BYTES:,} bytes. Is it the search's file?"
            )
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError("it is not UTF-8 text. Save the TOML file with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"it is not valid TOML: {error}. Put text in straight quotes, and write paths with /."
        ) from None


def _parameter(entry: Any) -> Parameter:
    kinds = [kind for kind in KINDS if kind in entry] if isinstance(entry, dict) else []
    if len(kinds) != 1:
        raise UsageError(
            f"{entry!r} is not a parameter. Write {{ float = [0, 1] }}, {{ int = [1, 4] }} or "
            '{ choice = ["a", "b"] }. Quote a name with a dot, and put settings above [space].'
        )
    (kind,) = kinds
    _only(entry, [kind, "when", "default", *["log", "step"] * (kind != "choice")])
    settings = {key: value for key, value in entry.items() if key != kind}
    if kind == "choice":
        return Choice(entry[kind], **settings)
    if not isinstance(entry[kind], list) or len(entry[kind]) != 2:
        raise UsageError(f"{kind} = {entry[kind]!r} must be [low, high].")
    parameter: Parameter = KINDS[kind](*entry[kind], **settings)
    return parameter


def _bounds(name: str, entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    _only(entry, ["min", "max"], f"{name}.")
    return entry.get("min"), entry.get("max")


def _named(entry: str | Table) -> tuple[str, Table]:
    settings = {"name": entry} if isinstance(entry, str) else dict(entry)
    if not isinstance(name := settings.pop("name", None), str):
        raise UsageError('it needs a name, as in name = "...".')
    return name, settings


def _build(module: object, names: Iterable[str], entry: Any) -> Any:
    name, settings = _named(entry)
    if name.lower() not in names:
        raise UsageError(f"there is no {name!r}. Choose from {', '.join(names)}.")
    cls = getattr(module, name.title())
    signature = inspect.signature(cls)
    _only(settings, signature.parameters)
    try:
        signature.bind(**settings)
    except TypeError as error:
        raise UsageError(f"{error}.") from None
    return cls(**settings)


def _only(table: Table, known: Iterable[str], prefix: str = "") -> None:
    known = list(known)
    for key in (key for key in table if key not in known):
        if close := difflib.get_close_matches(key.lower(), known, 1):
            remedy = f"Did you mean {close[0]!r}?"
        elif key in _Keys.__struct_fields__ and key != "timeout":
            remedy = "It belongs above the first [table]."
        else:
            remedy = f"The keys here are: {', '.join(known) or 'none'}."
        raise UsageError(f"unknown key {prefix + key!r}. {remedy}")
