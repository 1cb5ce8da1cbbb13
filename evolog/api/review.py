"""Showing the run to an objective that keeps something of its trials, such as the best model."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from evolog.engine.evaluator import Objective
from evolog.engine.runtime.shell import Shell

REVIEW_SECONDS = 0.25


@asynccontextmanager
async def reviewing(shell: Shell, objective: Callable[[], Objective]) -> AsyncIterator[None]:
    """Call the current objective's `review`, if it has one, as results come and at the end."""
    ended = asyncio.get_running_loop().create_future()

    async def keep_reviewing() -> None:
        seen, is_last = 0, False
        while not is_last:
            await asyncio.wait([ended], timeout=REVIEW_SECONDS)
            is_last = ended.done()
            history, review = shell.history, getattr(objective(), "review", None)
            if callable(review) and history.seq != seen:
                await asyncio.to_thread(review, history)
            seen = history.seq

    reviewer = asyncio.create_task(keep_reviewing())
    try:
        yield
    finally:
        try:
            await shell.journal.flush()
        finally:
            ended.set_result(None)
            await reviewer
