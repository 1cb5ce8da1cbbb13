"""The commands that write to a run."""

import asyncio
import json
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from evolog.api.optimize import optimize
from evolog.api.run import Run, open_run
from evolog.api.summary import printable
from evolog.cli import text
from evolog.cli.config import SearchFile, log_of
from evolog.cli.reading import Log
from evolog.engine.outcome import FAILURES
from evolog.engine.state.snapshot import Trial
from evolog.errors import UsageError

FAILING = 3
"""The exit status when the objective doesn't work. A mistake in the command or the file gives 2."""

Toml = Annotated[Path, typer.Argument(help="The search's TOML file.")]
Id = Annotated[int, typer.Argument(help="The trial's id.")]


def run(
    search: Toml,
    trials: Annotated[
        int | None, typer.Option(min=0, help="The total, in place of the file's.")
    ] = None,
) -> None:
    """Start a search, or resume it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as a scheduler ends a job
    file = SearchFile(search)
    try:
        keywords = {**file.run_keywords(), **file.search_keywords()}
        if trials is not None:
            keywords["trials"] = trials
        history = optimize(file.objective(), **keywords)
    except KeyboardInterrupt:
        hint = f"Interrupted. Every result so far is saved. To resume: evolog run {search}"
        print(printable(hint), file=sys.stderr)
        raise typer.Exit(130) from None
    print(text.run_text(history, top=5))
    state = history.run_state
    ends = (state.told(asked.trial) for asked in state.asks(history.epoch))
    if not state.results(history.epoch) and any(x and x.status in FAILURES for x in ends):
        raise typer.Exit(FAILING)


def ask(search: Toml) -> None:
    """Print the next point as JSON, to evaluate it yourself and `tell` the result."""
    file = SearchFile(search)

    async def asked() -> Trial:
        async with open_run(**file.run_keywords()) as run:
            if file.trials is not None and len(run.history.trials) >= file.trials:
                raise UsageError(
                    f"All {file.trials} trials have been asked. Raise `trials` in {search}."
                )
            return await run.ask()

    trial = asyncio.run(asked())
    print(text.as_json({"id": trial.id, "params": trial.params}))


def tell(
    log: Log,
    id: Id,
    value: Annotated[
        str | None, typer.Argument(help="A number, or a JSON object of metrics.")
    ] = None,
    error: Annotated[
        str | None, typer.Option(help="Mark the trial failed, with this reason.")
    ] = None,
) -> None:
    """Give an open ask its result."""
    if (value is None) == (error is None):
        raise UsageError("Give either the trial's value or --error REASON.")
    result = None if value is None else _result(value)
    _amend(log, lambda run: run.tell(id, result, error=error))


def retract(log: Log, id: Id, reason: Annotated[str, typer.Option(help="Why.")] = "") -> None:
    """Withdraw a trial's result, or give up an open ask."""
    _amend(log, lambda run: run.retract(id, reason))


def _amend(log: Path, change: Callable[[Run], Awaitable[Trial]]) -> None:
    async def amended() -> Trial:
        async with open_run(log_of(log)) as run:
            return await change(run)

    trial = asyncio.run(amended())
    print(f"Trial {trial.id} is {trial.status}.")


def _result(value: str) -> Any:
    try:
        return json.loads(value) if value.lstrip().startswith("{") else float(value)
    except ValueError:
        raise UsageError(
            f"{value!r} is not a result. Give a number with a decimal point, such as 0.31, or a "
            """JSON object, such as '{"loss": 0.31}'."""
        ) from None
