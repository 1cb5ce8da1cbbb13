"""Showing the run to an objective that keeps something of its trials, such as the best model."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from evolog.api.history import History
from evolog.engine.objective import Objective
from evolog.threads import on_thread

REVIEW_SECONDS = 0.25


@asynccontextmanager
async def reviewing(
    read: Callable[[], History | None],
    objective: Callable[[], object],
    seconds: float = REVIEW_SECONDS,
) -> AsyncIterator[None]:
    """Call the current objective's `review`, if it has one, as results come and at the end.

    `read` is called on a thread, and gives None while the run is out of reach.
    """
    ended, seen = asyncio.get_running_loop().create_future(), 0

    def review(current: Objective) -> None:
        nonlocal seen
        if (history := read()) and history.seq != seen:
            current.review(history)
            seen = history.seq

    async def keep_reviewing() -> None:
        is_last = False
        while not is_last:
            await asyncio.wait([ended], timeout=seconds)
            is_last, current = ended.done(), objective()
            if isinstance(current, Objective) and type(current).review is not Objective.review:
                await on_thread(review, current)

    reviewer = asyncio.create_task(keep_reviewing())
    try:
        yield
    finally:
        ended.set_result(None)
        await reviewer
