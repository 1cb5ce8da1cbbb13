"""Importing trials into a run: all of them or none, and each once."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from evolog import checks
from evolog.api import options as keywords
from evolog.api.blocking import block_on
from evolog.api.history import History
from evolog.api.options import Checked
from evolog.api.remote.connection import connect
from evolog.api.session import opened
from evolog.engine.decide import epochs, importing
from evolog.engine.decide.commands import Import, Open
from evolog.engine.state import imports
from evolog.engine.state.goals import Constraints, Goal
from evolog.engine.state.run import RunState
from evolog.engine.storage import reader
from evolog.engine.storage.locks import Held
from evolog.errors import UsageError
from evolog.space import Point, Space
from evolog.space.parameter import Parameter, shown
from evolog.tables import layout, sources, studies
from evolog.tables.table import Table
from evolog.tables.trials import trials

logger = logging.getLogger("evolog")

PROBLEM = ("space", "goal", "constraints", "noisy", "tag")
"""The keywords that say what a run's results mean."""


class Reading(NamedTuple):
    """How a source is to be read."""

    value: str | Sequence[str] | None = None
    study: str | None = None
    encoding: str | None = None
    decimal: str | None = None


class Receipt(NamedTuple):
    """What came of an import."""

    history: History
    added: int
    known: int
    """How many rows the run had already."""
    columns: dict[str, str]
    """Each goal's."""


def load(
    source: Any,
    log: str | os.PathLike[str],
    space: dict[str, Parameter] | None = None,
    goal: Goal | None = None,
    value: str | Sequence[str] | None = None,
    *,
    constraints: Constraints | None = None,
    tag: str | None = None,
    study: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> History:
    """Import finished trials into a run, which is begun if need be, and return its history.

    >>> import evolog, evolog.tables, pathlib
    >>> _ = pathlib.Path("past.csv").write_text("x,loss\\n0.5,0.31\\n0.9,0.12\\n")
    >>> evolog.tables.load("past.csv", "run.db", space={"x": evolog.Float(0, 1)}).best.params
    {'x': 0.9}

    `source` is a .csv, .jsonl or .parquet file, a data frame, an Optuna study, or the path or URL
    of an Optuna storage, in which `study` names one. What is left out of `space`, `goal` and
    `constraints` is the run's, or for a new run the study's. `value` names the column of results,
    or one for each goal. `encoding` and `decimal` are for a file that doesn't show its own.

    All rows are imported or none, and those that the run has already are passed over. Rows outside
    the space stay in the history. It works on a live run too.
    """
    problem = {"space": space, "goal": goal, "constraints": constraints, "tag": tag}
    return bring(source, Reading(value, study, encoding, decimal), log=log, **problem).history


def bring(source: Any, reading: Reading, *, log: Any, **problem: Any) -> Receipt:
    """As `load`. Nothing is written until the whole source has been read and understood."""
    options = keywords.checked(problem, log=keywords.as_path(log))
    state = reader.load(options["log"]) if options["log"].exists() else RunState()
    is_new = not state.next_epoch()
    space = options.get("space") or (None if is_new else state.current_space())
    table = _read(source, reading, space)
    if not table.columns:
        raise UsageError(f"{table.name} is empty. It needs a row for each trial.")
    space = space or table.space
    if space is None:
        raise UsageError(f"There is no run in {log} yet, so it needs a space.")
    columns = layout.arrange(table, space)
    if is_new:
        own = {"goal": layout.own_goal(table, columns), "constraints": columns.bounds}
        options = {"space": space} | {name: x for name, x in own.items() if x} | options
    goals = epochs.on_open(state, _opening(options))[1].goals
    named = [reading.value] if isinstance(reading.value, str) else list(reading.value or ())
    values = layout.goal_columns(table, columns, goals, named)
    command = trials(table, columns, space, goals, values)

    history, before = History(state, state.seq), state.trials()
    if is_new or any(importing.events(state, command)):
        history = block_on(lambda _: _send(options, command))
    added = [trial for trial in imports.trials(history.run_state) if trial >= before]
    unbounded = columns.bounds.keys() - goals.constraints
    _remark(history, added, len(table) - len(command.rows), unbounded)
    return Receipt(history, len(added), len(command.rows) - len(added), values)


def _read(source: Any, reading: Reading, space: Space | None) -> Table:
    mark = reading.decimal and checks.one_of("decimal", reading.decimal, ".", ",")
    if studies.is_study(source):
        return studies.from_study(source)
    if hasattr(source, "columns"):
        return sources.from_frame(source, mark)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"The source must be a path, a data frame or an Optuna study, not {shown(source)}."
        )
    if reading.study is not None or studies.is_storage(str(source)):
        return studies.from_storage(str(source), reading.study)
    is_parameter = partial(layout.is_parameter, space=space or {})
    return sources.from_file(Path(source).expanduser(), is_parameter, reading.encoding, mark)


def _opening(options: Checked) -> Open:
    return Open(**{name: options[name] for name in PROBLEM if name in options})


async def _send(options: Checked, command: Import) -> History:
    """Write to the file, or else have the run's holder do that."""
    try:
        async with opened(options, is_brief=True) as session:
            await session.carry_out(command)
        return session.history
    except Held:
        async with connect(options["log"]) as connection:
            _check_is_live_problem(connection.history.run_state, options)
            await connection._send(command)
            return connection.history


def _check_is_live_problem(state: RunState, options: Checked) -> None:
    """Only a run's holder sets its problem, and rows that were read for another could mislead."""
    ours, live = epochs.on_open(state, _opening(options))[1], state.objective()
    for name, word in (("tag", "tag"), ("space", "space"), ("goals", "goal or constraints")):
        if getattr(ours, name) != getattr(live, name):
            raise UsageError(
                f"{options['log']} is live with another {word}. Nothing was imported. Stop it "
                "first, or import under its own problem by naming only its file."
            )


def _remark(history: History, added: list[int], unfinished: int, unbounded: set[str]) -> None:
    """Say what counts for less than the user may expect, or for more."""
    space, state = history.space, history.run_state
    assert space is not None
    beyond = (x for x in added if x in state.beyond and state.manner(x).epoch == history.epoch)
    if outside := [trial for trial in beyond if not space.holds(history.point(trial))]:
        logger.warning(
            "%s of the %s new trials are outside the space, and count only if that comes to hold "
            "them. Trial %d %s.",
            *(f"{len(outside):,}", f"{len(added):,}", outside[0]),
            _misfit(history.point(outside[0]), space),
        )
    if unfinished:
        logger.warning("Left out until they have ended: %s unfinished trials.", f"{unfinished:,}")
    if unbounded and added:
        logger.warning(
            "The run lacks the study's constraints, so a trial that breaks them can be its best. "
            "To keep them, pass constraints=%s.",
            dict.fromkeys(sorted(unbounded), (None, 0)),
        )


def _misfit(point: Point, space: Space) -> str:
    for name, value in space.params(point).items():
        if name not in space:
            return f"has {name!r}, which is no parameter"
        if not space[name].holds(point[name]):
            return f"has {name} = {shown(value)}, which {space[name]!r} lacks"
    lacking = space.completed(point, dict.fromkeys(space, 0)).keys() - point.keys()
    return f"has no {min(lacking)!r}, and that has no default" if lacking else "has an inactive one"
