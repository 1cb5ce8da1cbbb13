"""Showing the run to an objective that keeps something of its trials, such as the best model."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from evolog.api.history import History
from evolog.engine.objective import Objective
from evolog.engine.runtime.commit import Committer
from evolog.engine.state.run import RunState
from evolog.threads import on_thread

REVIEW_SECONDS = 0.25


@asynccontextmanager
async def reviewing(
    state: RunState, committer: Committer, objective: Callable[[], object]
) -> AsyncIterator[None]:
    """Call the current objective's `review` as results come and at the end."""
    ended = asyncio.get_running_loop().create_future()

    async def keep_reviewing() -> None:
        seen, is_last = 0, False
        while not is_last:
            await asyncio.wait([ended], timeout=REVIEW_SECONDS)
            is_last = ended.done()
            history, current = History(state, committer.committed), objective()
            if isinstance(current, Objective) and history.seq != seen:
                await on_thread(current.review, history)
            seen = history.seq

    reviewer = asyncio.create_task(keep_reviewing())
    try:
        yield
    finally:
        try:
            await committer.flush()
        finally:
            ended.set_result(None)
            await reviewer
