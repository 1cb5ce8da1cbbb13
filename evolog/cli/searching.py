"""The command that searches."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from evolog.api.summary import printable
from evolog.cli import text
from evolog.cli.config import SearchFile
from evolog.engine.outcome import FAILURES
from evolog.engine.state import imports
from evolog.engine.state.events import Origin

FAILING = 3
"""The exit status when the objective doesn't work. A mistake in the command or the file gives 2."""

Toml = Annotated[Path, typer.Argument(help="The search's TOML file.")]


def run(
    search: Toml,
    trials: Annotated[
        int | None, typer.Option(min=0, help="The total, in place of the file's.")
    ] = None,
) -> None:
    """Start a search, or resume it."""
    from evolog.api.optimize import optimize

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
    ends = (state.told(x.trial) for x in state.asks(history.epoch) if x.origin != Origin.imported)
    failures = (x and x.status in FAILURES for x in ends)
    if not imports.has_worked(state, history.epoch) and any(failures):
        raise typer.Exit(FAILING)
