"""The progress bar."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from evolog.engine.runtime.commit import Committer
from evolog.engine.state.run import RunState
from evolog.engine.state.snapshot import Snapshot
from evolog.threads import on_thread

REFRESH_SECONDS = 0.2
MAX_LOAD = 0.05
"""The largest share of the time that may go into the bar."""


@asynccontextmanager
async def showing_progress(
    state: RunState, committer: Committer, trials: int | None
) -> AsyncIterator[None]:
    """Show trials, best, rate and time left on standard error, if a person is there to see it."""
    from rich import progress as columns
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield
        return
    bar = columns.Progress(
        columns.BarColumn(),
        columns.MofNCompleteColumn(),
        columns.TextColumn("trials  best {task.fields[best]}  {task.fields[rate]} "),
        columns.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        auto_refresh=False,
        speed_estimate_period=600,
        # Rich would send a redirected standard output to the terminal, not to its file.
        redirect_stdout=Console().is_terminal,
    )
    task = bar.add_task("", total=trials, completed=state.finished(), best="-", rate="")
    first, started = state.finished(), monotonic()

    async def refresh() -> None:
        history, ended = Snapshot(state, committer.committed), state.finished()
        best = await on_thread(lambda: history.best)  # which may take a pass over the run
        rate = (ended - first) / max(monotonic() - started, 1e-9)
        value = f"{best.value:.6g}" if best else "-"
        bar.update(task, completed=ended, best=value, rate=_rate(rate), refresh=True)

    async def keep_fresh() -> None:
        while True:
            began = monotonic()
            await refresh()
            await asyncio.sleep(max(REFRESH_SECONDS, (monotonic() - began) / MAX_LOAD))

    with bar:
        refreshing = asyncio.create_task(keep_fresh())
        try:
            yield
        finally:
            refreshing.cancel()
            await committer.flush()
            await refresh()


def _rate(per_second: float) -> str:
    if per_second >= 1:
        return f"{per_second:,.0f}/s" if per_second >= 100 else f"{per_second:.1f}/s"
    return f"{1 / per_second:,.1f} s each" if per_second else ""
