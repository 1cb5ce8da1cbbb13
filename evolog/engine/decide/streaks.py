"""Failures in a row that no known point can explain, and when to try one of them again.

A known point may work only because a cache answers for it, and a new problem has none. Then the
one sign of an outage is that a point which failed works later.
"""

import logging
from collections import Counter

from evolog.engine.decide import symptoms
from evolog.engine.decide.backoff import Backoff
from evolog.engine.decide.driver import Driver
from evolog.engine.outcome import headline
from evolog.engine.state.events import Told

logger = logging.getLogger("evolog")

SHORT, LONG = 3, 24
"""The fewest failures that make a streak, and how many are suspect whatever the error."""
BRIEF_PATIENCE = 2.0
"""How long to wait if the error may just as well be the points' own."""


class Streak:
    """The failures since a trial last worked."""

    def __init__(self, driver: Driver, patience: float, failures: list[Told], is_new: bool) -> None:
        self._driver, self._patience = driver, patience
        self.failures = failures
        self.is_new = is_new
        """Whether the run has had results, but none for this problem."""
        self.ended: list[Told] = []
        """A streak that a success has ended. One try, with no wait, shows whose fault it was."""
        self.backoff: Backoff | None = None
        """Set while the search waits to see whether these failures last."""
        self._own: Counter[str] = Counter()
        """How many failures of each kind have proved to be their points' own."""

    def worked(self, began: int) -> None:
        """Take in a success. It ends the streak as that was when it began."""
        ended = [told for told in self.failures if told.seq < began]
        self.failures = self.failures[len(ended) :]
        if len(ended) >= (SHORT if self.is_new else LONG):
            self.ended = ended
        else:
            self._let_stand(ended)
        self.is_new, self.backoff = False, self.backoff if self.failures else None

    def due(self, is_ending: bool) -> Told | None:
        """The failure whose point to try again now, if any."""
        if self.ended:
            return self.ended[len(self.ended) // 2]
        if not self.backoff and (patience := self._worth(is_ending)):
            self.backoff = Backoff(self._driver, patience)
            self.backoff.wait()
            logger.warning(
                "%d trials in a row have failed (%s). Waiting up to %g s to see if that passes.",
                *(len(self.failures), headline(self.failures[-1].error), patience),
            )
        if self.backoff and self.backoff.is_due:
            return self.failures[-self.backoff.waits % len(self.failures)]
        return None

    def passed(self) -> list[Told]:
        """Take in that a point worked this time, and give up the failures that this explains."""
        failures, self.ended = self.ended, []
        if not failures:
            failures, self.failures, self.backoff = self.failures, [], None
        return failures

    def lasted(self) -> bool:
        """Take in that a point failed again. Returns whether that ends a wait in vain."""
        if self.ended:
            self._let_stand(self.ended)
            self.ended = []
        elif self.backoff and not self.backoff.wait():
            self._let_stand(self.failures * SHORT)
            self.backoff = None
            return True
        return False

    def _let_stand(self, failures: list[Told]) -> None:
        self._own.update(symptoms.kind(told.error) for told in failures)

    def _worth(self, is_ending: bool) -> float:
        """How long these failures are worth waiting for."""
        count = len(self.failures)
        if count < (LONG if not is_ending else 1 if self.is_new else SHORT):
            return 0.0
        error = self.failures[-1].error
        if self._own[symptoms.kind(error)] >= SHORT:
            return 0.0
        signs = (self.is_new or count >= LONG) + symptoms.is_of_a_service(error)
        return (0.0, min(BRIEF_PATIENCE, self._patience), self._patience)[signs]
