"""An Optuna study as a table, with the space that its distributions span."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from evolog.api.table import GAP, REPORTS
from evolog.engine.state.goals import VALUE, Direction
from evolog.errors import UsageError
from evolog.tables.distributions import space_of
from evolog.tables.table import Table

DATABASES, JOURNALS = (".db", ".sqlite", ".sqlite3"), (".log", ".journal")
_URL = re.compile(r"[\w+]{2,}://")
_SQLITE = re.compile(r"sqlite(?:\+\w+)?:///(?:file:)?([^?]*)")


def is_study(source: object) -> bool:
    """Whether this is one, without importing Optuna."""
    return hasattr(source, "get_trials") and hasattr(source, "directions")


def is_storage(source: str) -> bool:
    """Whether a path or a URL is named as Optuna's storages are."""
    return bool(_URL.match(source)) or source.lower().endswith(DATABASES + JOURNALS)


def from_study(study: Any) -> Table:
    """The columns have the names that they have in `trials_dataframe`."""
    trials, ways = study.get_trials(deepcopy=False), study.directions
    names = study.metric_names or ([""] if len(ways) == 1 else range(len(ways)))
    goals = [f"values_{name}" if name != "" else VALUE for name in names]
    columns = defaultdict[str, list[Any]](lambda: [GAP] * len(trials))
    for column in ("state", *goals):
        columns[column] = [GAP] * len(trials)
    for row, trial in enumerate(trials):
        for column, cell in _cells(trial, goals):
            columns[column][row] = cell
    directions: dict[str, Direction] = {c: x.name.lower() for c, x in zip(goals, ways, strict=True)}
    name, numbers = f"The study {study.study_name!r}", [trial.number for trial in trials]
    known = {"space": space_of(trials), "directions": directions, "has_none": True}
    return Table(name, dict(columns), numbers, "trial", **known)  # type: ignore[arg-type]


def from_storage(source: str, name: str | None) -> Table:
    """A study in a database or a journal, which is only read. If it has one, that needs no name."""
    if find_spec("optuna") is None:
        raise UsageError("Reading an Optuna storage needs Optuna. Run: pip install optuna")
    import optuna

    shown = re.sub(r"://[^/]*@", "://", source).partition("?")[0]  # with no password
    try:
        with _storage(source) as storage:
            name = _chosen(name, optuna.get_all_study_names(storage), shown)
            return from_study(optuna.load_study(study_name=name, storage=storage))
    except UsageError:
        raise
    except Exception as error:  # of any database's driver
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        hint = " For an evolog run, import its export, or use `learn_from`."
        raise UsageError(
            f"{shown} can't be read as an Optuna storage: {cause}.{hint * ('table' in cause)}"
        ) from None


def _cells(trial: Any, goals: Sequence[str]) -> Iterator[tuple[str, Any]]:
    yield from (("state", trial.state.name), ("duration", trial.duration))
    if trial.intermediate_values:
        yield REPORTS, dict(sorted(trial.intermediate_values.items()))
    if trial.values and trial.state.name == "COMPLETE":  # a pruned one's is its last report
        yield from zip(goals, trial.values, strict=True)
    yield from ((f"params_{name}", x) for name, x in trial.params.items())
    yield from ((f"user_attrs_{name}", x) for name, x in trial.user_attrs.items())
    for name, x in trial.system_attrs.items():
        if name.partition(":")[0] == "constraints" and x is not None:
            yield f"system_attrs_{name}", x


@contextmanager
def _storage(source: str) -> Iterator[Any]:
    """Optuna makes a file that is missing, and its tables in any database, unless told not to."""
    from optuna import storages
    from optuna.storages.journal import JournalFileBackend

    sqlite = _SQLITE.match(source)
    if sqlite or not _URL.match(source):
        path = Path(unquote(sqlite[1]) if sqlite else source).expanduser().absolute()
        if not path.is_file():
            raise UsageError(f"There is no Optuna storage at {path}.")
        if not sqlite and path.suffix.lower() in (*JOURNALS, ".jsonl", ".txt"):
            yield storages.JournalStorage(JournalFileBackend(str(path)))
            return
        source = _read_only(path)
    database = storages.RDBStorage(source, skip_table_creation=True)
    try:
        yield database
    finally:
        database.remove_session()
        database.engine.dispose()


def _read_only(path: Path) -> str:
    """SQLAlchemy takes the escapes out once, and SQLite once more."""
    return f"sqlite:///{quote(path.as_uri(), safe='/:')}?mode=ro&uri=true"


def _chosen(name: str | None, names: list[str], storage: str) -> str:
    if name in names or (name is None and len(names) == 1):
        return name or names[0]
    lack = f"no study {name!r}" if name is not None else f"{len(names)} studies"
    raise UsageError(f"{storage} has {lack}. Name one of {names} with --study (in Python, study=).")
