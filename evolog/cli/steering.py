"""The commands that send one command to a run, be it live, closed or served."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from evolog.api.messaging import wire
from evolog.api.options import as_path, checked
from evolog.api.remote.connection import Connection, connect, is_url
from evolog.cli import text
from evolog.cli.config import SearchFile, is_toml, log_of
from evolog.engine.decide.commands import Ask
from evolog.engine.state.snapshot import Trial
from evolog.engine.storage.locks import Held
from evolog.engine.storage.presence import is_alive
from evolog.errors import UsageError

T = TypeVar("T")
Run = Annotated[
    str, typer.Argument(help="The run's file, the TOML file of its search, or its server's URL.")
]
Id = Annotated[int, typer.Argument(help="The trial's id.")]
Point = Annotated[str, typer.Argument(help="""A JSON object, such as '{"lr": 0.01}'.""")]
VALUE_HELP = "A number, or a JSON object of metrics."


def ask(
    run: Run,
    expires: Annotated[
        float | None, typer.Option(help="Offer it again after so many seconds with no result.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(help="Any text. The same key gets the same trial.")
    ] = None,
) -> None:
    """Print the next point as JSON, to evaluate it yourself and `tell` the result."""
    if is_url(run) or not is_toml(Path(run)):
        trial = _send(run, lambda run: run.ask(expires=expires, key=key))
    else:
        file = SearchFile(Path(run))
        trial = asyncio.run(_ask_by(file, Ask(expires=expires, key=key, trials=file.trials)))
    print(text.as_json({"id": trial.id, "params": trial.params}))


def tell(
    run: Run,
    id: Id,
    value: Annotated[str | None, typer.Argument(help=VALUE_HELP)] = None,
    error: Annotated[
        str | None, typer.Option(help="Mark the trial failed, with this reason.")
    ] = None,
) -> None:
    """Give an open ask its result."""
    if (value is None) == (error is None):
        raise UsageError("Give either the trial's value or --error REASON.")
    result = None if value is None else _result(value)
    _say(_send(run, lambda run: run.tell(id, result, error=error)))


def add(run: Run, point: Point, value: Annotated[str, typer.Argument(help=VALUE_HELP)]) -> None:
    """Record a result that was obtained elsewhere."""
    params, result = _point(point), _result(value)
    _say(_send(run, lambda run: run.add(params, result)))


def retract(run: Run, id: Id, reason: Annotated[str, typer.Option(help="Why.")] = "") -> None:
    """Withdraw a trial's result, or give up an open ask."""
    _say(_send(run, lambda run: run.retract(id, reason)))


def adjust(
    run: Run,
    trials: Annotated[int | None, typer.Option(help="The total for the run.")] = None,
    concurrency: Annotated[int | None, typer.Option(help="How many are in flight.")] = None,
) -> None:
    """Set the budget or the concurrency, with no restart."""
    _send(run, lambda run: run.adjust(trials=trials, concurrency=concurrency))
    if trials is not None:
        print(f"The budget is {trials:,} trials.")
    if concurrency is not None:
        print(f"The concurrency is {concurrency:,}.")


def enqueue(run: Run, point: Point) -> None:
    """Have a point tried next. What it leaves out is drawn."""
    params = _point(point)
    _send(run, lambda run: run.enqueue(params))
    print("The point is in the queue.")


def cancel(run: Run, id: Id) -> None:
    """Stop a trial's work, and end it as abandoned."""
    _say(_send(run, lambda run: run.cancel(id)))


def pause(run: Run) -> None:
    """Let the trials in flight finish, and none begin until `resume`."""
    _send(run, Connection.pause)
    print("No trial will begin until `evolog resume`, even after a restart.")


def resume(run: Run) -> None:
    """Lift a pause. To go on with a search whose process has ended, use `run`."""
    _send(run, Connection.resume)
    print("Trials may begin." + " No process holds the run: start it again." * _is_unheld(run))


def stop(run: Run) -> None:
    """End the search once the trials in flight have ended."""
    is_unheld = _is_unheld(run)
    _send(run, Connection.stop)
    print("The run is stopped." if is_unheld else "The search ends with the trials in flight.")


def _send(run: str, command: Callable[[Connection], Awaitable[T]]) -> T:
    async def sent() -> T:
        async with connect(run if is_url(run) else log_of(Path(run))) as connection:
            return await command(connection)

    return asyncio.run(sent())


async def _ask_by(file: SearchFile, command: Ask) -> Trial:
    """With the file's code, and beginning the run if need be. A run's holder has its own."""
    from evolog.api.session import opened

    try:
        async with opened(checked(file.run_keywords()), is_brief=True) as session:
            trial = await session.carry_out(command)
            assert isinstance(trial, Trial)
            return wire.labelled(trial, session.history)
    except Held:
        async with connect(file.log) as connection:
            return await connection._trial(command)


def _is_unheld(run: str) -> bool:
    return not (is_url(run) or is_alive(as_path(log_of(Path(run))).resolve()))


def _say(trial: Trial) -> None:
    print(f"Trial {trial.id} is {trial.status}.")


def _point(point: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(params := json.loads(point), dict):
            return params
    raise UsageError(
        f"""{point!r} is not a point. Give a JSON object in quotes, such as '{{"lr": 0.01}}'."""
    )


def _result(value: str) -> Any:
    try:
        return json.loads(value) if value.lstrip().startswith("{") else float(value)
    except (ValueError, RecursionError):
        raise UsageError(
            f"{value!r} is not a result. Give a number with a decimal point, such as 0.31, or a "
            """JSON object, such as '{"loss": 0.31}'."""
        ) from None
