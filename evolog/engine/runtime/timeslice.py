"""How long the dispatcher keeps the event loop before it lets other work through."""

import asyncio
from contextlib import suppress
from time import monotonic

from evolog.engine.runtime.commit import Committer
from evolog.errors import EvologError

LONG_SECONDS, SHORT_SECONDS = 0.005, 0.0003
BRIEF_TRIAL_SECONDS = 0.5
"""A trial up to this long loses a noticeable share of its slot's time by waiting for its slice."""
REST_SECONDS = 0.002
"""The longest wait for a commit, since a slow disk is no reason to stand still."""


class TimeSlice:
    """A stretch of recording results and asks, with no wait in between.

    A long slice shares one commit among many trials, but they all start again together, and then
    end together and wait for each other once more. Short slices spread brief trials out. Trials
    shorter than a long slice gain nothing by that: they wait for the engine in any case.
    """

    def __init__(self, committer: Committer) -> None:
        self.trial_seconds = 0.0
        """How long the latest trial took."""
        self._committer = committer
        self.begin()

    def begin(self) -> None:
        """Note that the dispatcher has just got the loop back."""
        self._began = monotonic()

    def is_over(self) -> bool:
        """Whether it is time to `rest`."""
        is_brief = LONG_SECONDS < self.trial_seconds < BRIEF_TRIAL_SECONDS
        return monotonic() - self._began > (SHORT_SECONDS if is_brief else LONG_SECONDS)

    async def rest(self) -> None:
        """Let the slice's events be committed, and its trials start."""
        with suppress(TimeoutError, EvologError):
            async with asyncio.timeout(REST_SECONDS):
                await self._committer.flush()
        self.begin()
