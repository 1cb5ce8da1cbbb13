"""A search as a TOML file."""

import inspect
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from evolog import evaluators, pruners, stop
from evolog.api import options
from evolog.api.defaults import NAMES, REGISTRY
from evolog.cli.loading import load
from evolog.cli.words import Table, check_kinds, lowered, mismatch, spelled
from evolog.engine.decide.registry import from_settings
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.space import Choice, Float, Int, Parameter, Permutation, Shares, Space

MAX_BYTES = 10_000_000
EVALUATORS = ("inline", "tasks", "threads", "processes", "dask")
STOP_RULES = ("time", "target", "patience", "spread")
KINDS = {"float": Float, "int": Int, "choice": Choice, "permutation": Permutation, "shares": Shares}


_Direction = Literal["minimize", "maximize"]
_Whole = Annotated[int | None, "a whole number, without quotes"]
_Seconds = Annotated[float | None, "a number of seconds, without quotes or a unit"]
_FLAG = "true or false, without quotes"


class _Keys(Struct):
    """Each key's type, and what to say of a value of another."""

    space: Annotated[Table, "a table: [space], and under it lines like x = { float = [0, 1] }"]
    objective: Annotated[str | None, 'a file and a function, as in "train.py:loss"'] = None
    command: Annotated[list[str] | None, 'a list of texts, as in ["./sim", "--n", "4"]'] = None
    files: Annotated[list[str] | None, 'a list of paths, as in ["mesh.dat"]'] = None
    templates: Annotated[dict[str, str] | None, 'a table, as in { "a.inp" = "a.tmpl" }'] = None
    result: Annotated[str | None, 'the name of a file, as in "out.json"'] = None
    grace: _Seconds = None
    cwd: Annotated[str | None, 'the path of a folder, as in "."'] = None
    timeout: _Seconds = None
    folders: Annotated[str | None, 'the path of a folder, as in "trials"'] = None
    goal: Annotated[
        _Direction | dict[str, _Direction] | None,
        '"minimize", "maximize", or one of those for each metric, as in { f1 = "maximize" }',
    ] = None
    constraints: Annotated[Table | None, "a table, as in { memory = { max = 4.0 } }"] = None
    trials: _Whole = None
    log: Annotated[str | None, 'the path of a file, as in "run.db"'] = None
    strategy: Annotated[str | Table | None, 'a name, as in "de", or a table with a name'] = None
    seed: _Whole = None
    concurrency: Annotated[int | Literal["auto"], 'a whole number without quotes, or "auto"'] = 1
    batch: _Whole = None
    evaluator: Annotated[str | Table | None, 'a name, as in "threads", or a table'] = None
    ordered: Annotated[bool | int, "true, false or a whole number, without quotes"] = False
    tag: Annotated[str | None, 'text in quotes, as in "v2"'] = None
    noisy: Annotated[bool | None, _FLAG] = None
    watch: _Whole = None
    pruner: Annotated[str | Table | bool | None, 'a name, as in "median", a table or false'] = None
    outage: _Seconds = None
    stop: Annotated[Table, "a table, as in { time = 3600 }"] = {}
    start_from: Annotated[Table | list[Table] | None, "points, as in [{ x = 0.5 }]"] = None
    learn_from: Annotated[
        list[str] | str | bool | None, 'a list of earlier runs\' logs, as in ["a.db"], or false'
    ] = None
    allow: Annotated[str | bool | None, 'a function, as in "train.py:is_sane", or false'] = None
    progress: Annotated[bool, _FLAG] = True


class SearchFile:
    """The keywords that a file gives. Each mistake is reported with the file's name and the key."""

    def __init__(self, path: Path) -> None:
        self._path, self._folder = path, path.absolute().parent
        with self._at():
            self._keys = _keys(_read(path))
        self.trials = self._keys.trials
        self.log = path.parent / Path(self._keys.log or f"{path.stem}.db").expanduser()

    def run_keywords(self) -> Table:
        """The keywords for `open_run`."""
        keys, space = self._keys, self._space()
        constraints = self._constraints()
        with self._at("start_from"):
            options.plan(options.checked({}, start_from=keys.start_from), space)
        with self._at("allow"):
            allow = load(keys.allow, self._folder) if isinstance(keys.allow, str) else keys.allow
        plain = self._as_given("goal", "seed", "tag", "noisy", "watch", "start_from")
        built = {"space": space, "constraints": constraints, "strategy": self.strategy()}
        plain["learn_from"] = self._earlier_runs()
        with self._at():
            options.checked(plain, constraints=constraints)  # here, to name the file
        return {**plain, **built, "log": self.log, "allow": allow}

    def problem_keywords(self) -> Table:
        """Those of them that a worker needs, which name no code."""
        return {"space": self._space(), "tag": self._keys.tag, "log": self.log}

    def import_keywords(self) -> Table:
        """Those of them that say what results mean, which name no code either."""
        scoring = self._as_given("goal", "noisy") | {"constraints": self._constraints()}
        with self._at():
            options.checked(scoring)  # here, to name the file
        return self.problem_keywords() | scoring

    def search_keywords(self) -> Table:
        """The further keywords for `optimize`."""
        keys = self._keys
        evaluator = keys.evaluator
        with self._at("evaluator" if keys.evaluator else "timeout"):
            if keys.timeout is not None and keys.command is None:
                name, settings = _named(evaluator or "processes")
                evaluator = {"name": name, "timeout": keys.timeout, **settings}
            workers = evaluator and _build(evaluators, EVALUATORS, evaluator)
        with self._at("pruner"):
            is_named = isinstance(keys.pruner, str | dict)
            pruner = _build(pruners, REGISTRY.pruners, keys.pruner) if is_named else keys.pruner
        with self._at("stop"):
            limits = _only(keys.stop, STOP_RULES)
        rules = []
        for name, limit in limits.items():
            with self._at(f"stop.{name}"):
                rules.append(getattr(stop, name.title())(limit))
        plain = self._as_given("trials", "concurrency", "batch", "ordered", "progress", "outage")
        plain["folders"] = keys.folders and self._folder / Path(keys.folders).expanduser()
        with self._at():
            options.checked(plain)  # here, to name the file
        return {**plain, "evaluator": workers, "pruner": pruner, "stop": rules}

    def objective(self) -> Callable[..., Any]:
        """The function or the program. This is what imports the user's code."""
        keys = self._keys
        settings = self._as_given("files", "templates", "result", "grace", "cwd")
        settings = {name: value for name, value in settings.items() if value is not None}
        if keys.objective is not None and keys.command is None:
            with self._at("objective"):
                if settings:
                    raise UsageError(f"{', '.join(settings)} goes with a command. Leave that out.")
                function: Callable[..., Any] = load(keys.objective, self._folder)
                return function
        if keys.command is not None and keys.objective is None:
            with self._at("command"), chdir(self._folder):
                return evaluators.Command(keys.command, keys.timeout, **settings)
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
            cls = load(name, self._folder) if ":" in name else REGISTRY.find(lowered(name))
            if not (isinstance(cls, type) and issubclass(cls, Strategy)):
                raise UsageError(f"there is no strategy {name!r}. Choose from {', '.join(NAMES)}.")
            settings = _only(settings, cls.__struct_fields__)
            return from_settings(cls, settings) if ":" in name else _built_in(cls, settings)

    def _as_given(self, *names: str) -> Table:
        return {name: getattr(self._keys, name) for name in names}

    def _earlier_runs(self) -> list[str | Path] | bool | None:
        given = self._keys.learn_from
        if given is None or isinstance(given, bool):
            return given
        paths = [given] if isinstance(given, str) else given
        return [path and self._folder / Path(path).expanduser() for path in paths]

    def _constraints(self) -> Table | None:
        given = self._keys.constraints
        return given and {metric: self._bounds(metric) for metric in given}

    def _bounds(self, metric: str) -> Any:
        entry = (self._keys.constraints or {})[metric]
        if not isinstance(entry, dict):
            return entry
        with self._at(f"constraints.{metric}"):
            entry = _only(entry, ["min", "max"])
        return entry.get("min"), entry.get("max")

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
    if path.parts[:1] in (("http:",), ("https:",)):
        raise UsageError("This command takes the run's file, and not a URL. Use it on the server.")
    return SearchFile(path).log if is_toml(path) else path


def own_strategies(path: Path) -> list[type[Strategy]]:
    """The class of the strategy that a TOML file names. A run's file names no code."""
    strategy = SearchFile(path).strategy() if is_toml(path) else None
    return [type(strategy)] if strategy else []


def is_toml(path: Path) -> bool:
    """Whether this names a search's file, and not a run's."""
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


def _keys(table: Table) -> _Keys:
    table = spelled(table, _Keys.__struct_fields__)
    if "space" not in table:
        raise UsageError("it has no [space]. Add one, with lines like x = { float = [0, 1] }.")
    table |= {key: lowered(table[key]) for key in ("goal", "concurrency") if key in table}
    if isinstance(table.get("templates"), dict):
        table["templates"] = dict(_undotted(table["templates"]))
    check_kinds(table, _Keys)
    return msgspec.convert(table, _Keys)


def _undotted(table: Table, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a file's name without quotes, such as deck.inp, as a table within a table."""
    for key, value in table.items():
        is_table = isinstance(value, dict)
        yield from _undotted(value, f"{prefix}{key}.") if is_table else [(prefix + key, value)]


def _built_in(cls: type[Strategy], settings: Table) -> Strategy:
    """All the text in their settings is words from a list."""
    settings = lowered(settings)
    try:
        return from_settings(cls, settings)
    except UsageError:
        # Its own checks say what each setting takes, but know a schedule only as an object.
        cls(**{key: value for key, value in settings.items() if not isinstance(value, dict)})
        raise


def _parameter(entry: Any) -> Parameter:
    given = [key.lower() for key in entry] if isinstance(entry, dict) else []
    kinds = [kind for kind in KINDS if kind in given]
    if len(kinds) != 1:
        raise UsageError(
            f"{entry!r} is not a parameter. Write {{ float = [0, 1] }}, {{ int = [1, 4] }}, "
            '{ choice = ["a", "b"] }, { permutation = 12 } or { shares = 3 }. Quote a name with a '
            "dot, and put settings above [space]."
        )
    (kind,) = kinds
    is_range = kind in ("float", "int")
    entry = _only(entry, [kind, "when", "default", *["log", "step", "shape"] * is_range])
    settings = {key: value for key, value in entry.items() if key != kind}
    if is_range and (not isinstance(entry[kind], list) or len(entry[kind]) != 2):
        raise mismatch(kind, entry[kind], "[low, high]")
    parameter: Parameter = KINDS[kind](*(entry[kind] if is_range else [entry[kind]]), **settings)
    return parameter


def _named(entry: str | Table) -> tuple[str, Table]:
    settings = {"name": entry} if isinstance(entry, str) else dict(entry)
    key = next((key for key in settings if key.lower() == "name"), "name")
    if not isinstance(name := settings.pop(key, None), str):
        raise UsageError('it needs a name, as in name = "...".')
    return name, settings


def _build(module: ModuleType, names: Iterable[str], entry: Any) -> Any:
    name, settings = _named(entry)
    if lowered(name) not in names:
        raise UsageError(f"there is no {name!r}. Choose from {', '.join(names)}.")
    cls = getattr(module, next(x for x in module.__all__ if x.lower() == lowered(name)))
    signature = inspect.signature(cls)
    settings = _only(settings, signature.parameters)
    try:
        signature.bind(**settings)
    except TypeError as error:
        raise UsageError(f"{error}.") from None
    return cls(**settings)


def _only(table: Table, known: Iterable[str]) -> Table:
    return spelled(table, known, elsewhere=set(_Keys.__struct_fields__) - {"timeout", "log"})
