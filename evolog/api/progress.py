"""Progress: a bar on a terminal, a line that is renewed in a notebook, and lines in a job's log."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from evolog.api import pace
from evolog.engine.outcome import FAILURES
from evolog.engine.runtime.commit import Committer
from evolog.engine.state import steering
from evolog.engine.state.run import RunState
from evolog.engine.state.snapshot import Snapshot
from evolog.threads import on_thread

if TYPE_CHECKING:
    from rich.console import Console

REFRESH_SECONDS = 0.2
MAX_LOAD = 0.05
"""The largest share of the time that may go into showing progress."""
FIRST_LINE, FIRST_UNASKED_LINE, LONGEST_SILENCE = 1.0, 30.0, 300.0
"""Seconds. The wait for the next line of a job's log doubles, from one of the first to the last."""


class Standing(NamedTuple):
    """How a search stands."""

    ended: int
    budget: int | None
    details: str

    def __str__(self) -> str:
        budget = "" if self.budget is None else f"/{self.budget:,}"
        return f"{self.ended:,}{budget} trials{self.details}"


Show: TypeAlias = Callable[[Standing], object]


@asynccontextmanager
async def showing_progress(
    state: RunState, committer: Committer, is_unasked: bool
) -> AsyncIterator[None]:
    """Show trials, best, failures, rate and time left, in the way that suits standard error."""
    from rich.console import Console

    console, began, has_shown = Console(stderr=True), state.seq, False
    is_live = console.is_terminal or console.is_jupyter

    async def refresh() -> None:
        history = Snapshot(state, committer.committed)  # whose best may take a pass over the run
        show(await on_thread(_standing, history, state.finished(), began))

    async def keep_fresh() -> None:
        nonlocal has_shown
        wait = 0.0 if is_live else FIRST_UNASKED_LINE if is_unasked else FIRST_LINE
        while True:
            await asyncio.sleep(wait)
            has_shown, started = True, time.monotonic()
            await refresh()
            least = REFRESH_SECONDS if is_live else min(2 * wait, LONGEST_SILENCE)
            wait = max(least, (time.monotonic() - started) / MAX_LOAD)

    with _cell() if console.is_jupyter else _bar(console) if is_live else _lines() as show:
        refreshing = asyncio.create_task(keep_fresh())
        try:
            yield
        finally:
            refreshing.cancel()
            await committer.flush()
            if is_live or has_shown:
                await refresh()


def _standing(history: Snapshot, ended: int, began: int) -> Standing:
    state, best = history.run_state, history.best
    budget, each = steering.budget(state, history.seq), pace.seconds_each(state, history.seq)
    left = pace.seconds_left(state, history.seq, ended, time.time())
    ends = state.rare_ends(history.seq, began)
    failed = sum(x.status in FAILURES and not state.is_void(x, history.seq) for x in ends)
    details = [
        f"best {best.value:.6g}" if best else "no best",
        failed and f"{failed:,} failed",
        each and (f"{each:,.1f} s each" if each > 1 else f"{1 / each:,.1f}/s"),
        left and not history.stop_reason and f"{pace.span(left)} left",
    ]
    return Standing(ended, budget, "".join(f"  {x}" for x in details if x))


@contextmanager
def _bar(console: "Console") -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}"),
        console=console,
        auto_refresh=False,
        # Rich would send a redirected standard output to the terminal, not to its file.
        redirect_stdout=Console().is_terminal,
    )
    task = bar.add_task("", total=None)
    with bar:
        yield lambda x: bar.update(
            task, completed=x.ended, total=x.budget, description=str(x), refresh=True
        )


@contextmanager
def _cell() -> Iterator[Show]:
    """Plain text needs no widgets."""
    display = import_module("IPython.display").display
    handle = display({"text/plain": ""}, raw=True, display_id=True)
    yield lambda standing: handle.update({"text/plain": str(standing)}, raw=True)


@contextmanager
def _lines() -> Iterator[Show]:
    def show(standing: Standing) -> None:
        with suppress(OSError, ValueError):  # a closed stream is no reason to end a search
            print(time.strftime("%Y-%m-%d %H:%M:%S "), standing, file=sys.stderr, flush=True)

    yield show
