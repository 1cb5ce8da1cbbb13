"""`learn_from`: reading the earlier runs that a user names, into what the log will hold of them."""

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any, TypeAlias

from msgspec.structs import replace

from evolog import checks
from evolog.api.history import History
from evolog.engine.decide import epochs, lessons
from evolog.engine.decide.commands import Open
from evolog.engine.outcome import storable
from evolog.engine.state.events import Excerpt, ObjectiveSet
from evolog.engine.state.excerpts import excerpt
from evolog.engine.state.run import RunState
from evolog.engine.storage import reader
from evolog.errors import LogError, UsageError
from evolog.space import Space

logger = logging.getLogger("evolog")

Source: TypeAlias = str | os.PathLike[str] | History


def as_sources(name: str, value: Any) -> list[Path | History] | None:
    """Check the keyword. False gives no sources. An empty list gives None, as if left out.

    That is what a pattern such as "runs/*.db" comes to once the files are gone.
    """
    if value is False:
        return []
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    sources = list(value) if is_many else [value]
    if not all(isinstance(x, History) or _is_path(x) for x in sources):
        expected = "a list of earlier runs, each the path of its log or its History, or False"
        raise checks.refusal(name, value, expected)
    return [x if isinstance(x, History) else _absolute(x) for x in sources] or None


def with_earlier_runs(command: Open, state: RunState, sources: list[Path | History] | None) -> Open:
    """The command with an excerpt of each source, once. This reads files, and may take a while."""
    if sources is None:
        return command
    space, objective = epochs.on_open(state, command)
    runs: list[Excerpt] = []
    names: list[list[str]] = []
    for source in sources:
        name, found = _name(source, state), _excerpt(source, state, objective)
        _check_overlap(source, found, objective, space)
        if found not in runs:
            runs.append(found)
            names.append([])
        if name and name not in (known := names[runs.index(found)]):
            known.append(name)
    named = [replace(run, sources=each) for run, each in zip(runs, names, strict=True)]
    return replace(command, learn_from=named)


def _excerpt(source: Path | History, state: RunState, objective: ObjectiveSet) -> Excerpt:
    if _is_itself(source, state):
        raise UsageError(
            f"learn_from: {_title(source)} is this run itself. Leave it out: a run goes on from "
            "its own results, and learns from its earlier epochs anyway."
        )
    if isinstance(source, Path) and not _exists(source):
        return _remembered(source, state)
    history = source if isinstance(source, History) else _read(source)
    theirs = history.run_state
    latest_first = reversed(theirs.objectives(history.seq).values())
    for problem in filter(None, [history.objective, *latest_first]):
        if found := excerpt(theirs, problem, history.seq, objective.goals):
            return found
    raise UsageError(f"learn_from: {_title(source)} has no finished trial. Leave it out.")


def _read(path: Path) -> History:
    try:
        state = reader.load(path)
    except LogError as error:
        is_foreign = path.is_file() and not isinstance(error, reader.Damaged)
        hint = " To learn from a table or an Optuna study, import it first." * is_foreign
        raise UsageError(f"learn_from: {error}{hint}") from None
    return History(state, state.seq)


def _remembered(path: Path, state: RunState) -> Excerpt:
    """What the log holds of a file that is gone."""
    name = _name(path, state)
    known = {x: run for run in lessons.logged(state, state.seq) for x in run.sources}
    if name not in known:  # the log may have been moved or forked since
        gone = [x for x in known if _common_tail(name, x) and not _exists(_folder(state) / x)]
        if not gone:
            raise UsageError(
                f"learn_from: there is no run at {path}. Correct the path, or leave it out."
            )
        name = max(gone, key=partial(_common_tail, name))
        logger.warning("%s is not there, so the run goes on with what it took from %s.", path, name)
    return replace(known[name], sources=[])


def _common_tail(one: str, other: str) -> int:
    """How many of their last parts two paths share."""
    pairs = zip(*(reversed(PurePath(path).parts) for path in (one, other)), strict=False)
    return len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])


def _check_overlap(
    source: Path | History, found: Excerpt, objective: ObjectiveSet, space: Space
) -> None:
    if lessons.lesson(found, objective, space) is None:
        same = [name for name in space if name in found.space]
        raise UsageError(
            f"learn_from: {_title(source)} has nothing in common with this run. "
            + (
                f"Both have {same}, but fixed here, of another kind, or with other values. "
                if same
                else f"Its parameters are {list(found.space)}, and these are {list(space)}. "
            )
            + "Parameters match by name: rename or widen them, or leave that run out."
        )


def _name(source: Path | History, state: RunState) -> str:
    """Its path from the log's folder, so that the two can be moved together."""
    if (file := _file(source)) is None:
        return ""
    path = os.path.realpath(file)
    with suppress(ValueError):  # on another drive
        path = os.path.relpath(path, _folder(state))
    return storable(PurePath(path).as_posix())


def _title(source: Path | History) -> str:
    return str(_file(source) or repr(source))


def _file(source: Path | History) -> PurePath | None:
    return source.run_state.file if isinstance(source, History) else source


def _folder(state: RunState) -> Path:
    return Path(state.file.parent) if state.file else Path.cwd()


def _is_itself(source: Path | History, state: RunState) -> bool:
    """A history may be of an earlier run in the same place, which has been deleted since."""
    theirs = _file(source)
    if theirs is None or state.file is None:
        return False
    if isinstance(source, History) and state.events(upto=1) != source.run_state.events(upto=1):
        return False
    with suppress(OSError):
        return Path(theirs).samefile(state.file)
    return os.path.realpath(theirs) == os.path.realpath(state.file)


def _exists(path: Path) -> bool:
    with suppress(OSError):
        return path.exists()
    return False


def _is_path(value: Any) -> bool:
    path = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    return isinstance(path, str) and path != "" and "\0" not in path


def _absolute(path: Any) -> Path:
    with suppress(RuntimeError):  # an unknown user's home, which is reported as missing
        path = Path(path).expanduser()
    return Path(path).absolute()
