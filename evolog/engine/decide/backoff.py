"""Waiting for an objective to work again, at growing intervals and not for ever."""

from evolog.engine.decide.driver import Driver
from evolog.errors import ObjectiveError

FIRST_WAIT, LONGEST_WAIT, GROWTH = 0.1, 60.0, 1.6


class Backoff:
    """The waits of one outage. Make it when that begins."""

    def __init__(self, driver: Driver, patience: float) -> None:
        self._driver, self._patience = driver, patience
        self._began = self._next = driver.monotonic()
        self.waits = 0

    @property
    def seconds(self) -> float:
        """How long it has lasted."""
        return self._driver.monotonic() - self._began

    @property
    def is_due(self) -> bool:
        """Whether the latest wait is over."""
        return self._driver.monotonic() >= self._next

    def wait(self) -> bool:
        """Begin the next wait, or return False if patience has run out."""
        if (left := self._patience - self.seconds) <= 0:
            return False
        wait = min(FIRST_WAIT * GROWTH ** min(self.waits, 100), LONGEST_WAIT, left)
        self.waits, self._next = self.waits + 1, self._driver.monotonic() + wait
        self._driver.wake(wait)
        return True


def given_up(patience: float, error: str | None) -> ObjectiveError:
    """The end of a search whose patience has run out."""
    return ObjectiveError(
        f"The objective has stopped working, and didn't recover in outage={patience:g} s. What "
        f"failed cost no budget: run again once it works. The last failure:\n{error}"
    )
