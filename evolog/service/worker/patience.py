"""Waiting for something to come back, at growing intervals and not for ever."""

import asyncio
import time

from evolog.engine.decide.backoff import FIRST_WAIT, GROWTH, LONGEST_WAIT


class Patience:
    """The waits for one thing. Make it when that goes away."""

    def __init__(
        self, seconds: float, first: float = FIRST_WAIT, longest: float = LONGEST_WAIT
    ) -> None:
        self._deadline, self._next, self._longest = time.monotonic() + seconds, first, longest

    @property
    def left(self) -> float:
        """The seconds until it runs out."""
        return self._deadline - time.monotonic()

    def next(self) -> float:
        """The length of the next wait."""
        seconds, self._next = self._next, min(self._next * GROWTH, self._longest)
        return min(seconds, self.left)

    async def wait(self) -> bool:
        """Wait once more, or return False if it has run out."""
        if is_patient := self.left > 0:
            await asyncio.sleep(self.next())
        return is_patient
