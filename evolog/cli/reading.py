"""The commands that only read a run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from evolog.api import past
from evolog.api.history import History
from evolog.api.remote.connection import connect, is_url
from evolog.api.summary import printable
from evolog.cli import text
from evolog.cli.config import log_of, own_strategies
from evolog.cli.steering import Run
from evolog.engine.state.run import NOW

POLL_SECONDS = 0.2

Log = Annotated[Path, typer.Argument(help="The run's file, or the TOML file of its search.")]
Upto = Annotated[int | None, typer.Option(min=1, help="Take the run as it was after this event.")]


def show(
    run: Run,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    top: Annotated[int, typer.Option(min=0, help="How many trials to list.")] = 5,
    upto: Upto = None,
) -> None:
    """Show a run's state, its best point and its top trials."""
    with _reading(run, upto) as read:
        history = read()
    print(text.as_json(text.run_data(history, top)) if as_json else text.run_text(history, top))


def replay(
    run: Run,
    upto: Upto = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on until the run closes.")] = False,
) -> None:
    """Print a run's events."""
    with _reading(run, upto) as read:
        shown = 0
        while True:
            history = read()
            for event in history.run_state.events(shown, history.seq):
                print(text.event_text(event, history), flush=follow)
            shown = history.seq
            if not follow or shown == upto or history.state == "closed":
                return
            time.sleep(POLL_SECONDS)


def verify(log: Log) -> None:
    """Derive every proposal again. The exit status is 0 only if all agree."""
    report = past.verify(log_of(log), strategies=own_strategies(log))
    print(printable(str(report), keep="\n"))
    raise typer.Exit(0 if report.ok else 1)


def fork(
    log: Log,
    new: Annotated[Path, typer.Argument(help="The copy.")],
    upto: Upto = None,
    trials: Annotated[int | None, typer.Option(min=0, help="Keep only so many trials.")] = None,
) -> None:
    """Copy a run, even a live one, into a new file that can go on by itself."""
    past.fork(log_of(log), new, upto, trials=trials)
    print(printable(f"Forked to {new}."))


@contextmanager
def _reading(run: str, upto: int | None) -> Iterator[Callable[[], History]]:
    """Gives a function that reads what is new of a file or a served run, as far as `upto`."""
    if is_url(run):
        with connect(run) as served:
            yield lambda: (history := served.history).at(min(upto or NOW, history.seq))
    else:
        yield partial(past.Follower(log_of(Path(run))).poll, upto or NOW)
