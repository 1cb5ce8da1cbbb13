"""Is it the point, or is everything down?

After several failures in a row, a point that is known to work is evaluated again: a probe. If it
works, the failures stand. If not, it is an outage. Nothing new starts, probes go on at growing
intervals, and the trials that failed are requeued, so that they cost no budget.
"""

import logging

from evolog.engine.decide.driver import Recorder
from evolog.engine.outcome import FAILURES, Status, headline
from evolog.engine.state.events import Checked, Requeued, Stopped, Told
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.ranking import Ranking
from evolog.errors import ObjectiveError

logger = logging.getLogger("evolog")

STREAK, LONGEST_STREAK = 3, 24
"""How many failures in a row call for a probe. It doubles each time that they stand."""
FIRST_WAIT, LONGEST_WAIT, GROWTH = 0.1, 60.0, 1.6
KNOWN_POINTS = 3
"""Probes go round this many, in case one has a reason of its own to fail."""


class Outages:
    """Watches one search's failures."""

    def __init__(self, recorder: Recorder, patience: float) -> None:
        self._recorder, self._state, self._driver = recorder, recorder.state, recorder.driver
        self._patience = patience
        self.suspects = self._unexplained()
        """The failures that nothing has been seen to work after."""
        self.down_since: float | None = None
        self._streak, self._probes, self._next_probe = STREAK, 0, 0.0
        self._probe_began: int | None = None
        self._recovered = 0

    @property
    def holds_up(self) -> bool:
        """Whether nothing new may start."""
        is_alarming = self._probe_began is not None and len(self.suspects) >= 2 * self._streak
        return self.down_since is not None or is_alarming

    def worked(self, trial: int) -> None:
        """Take in a success. It clears only failures from before it began."""
        began = self._began(trial)
        self.suspects = [told for told in self.suspects if told.seq > began]

    def explains(self, trial: int) -> bool:
        """Whether a trial that has just failed was running during an outage."""
        return self.down_since is not None or self._began(trial) < self._recovered

    def due(self, is_ending: bool) -> int | None:
        """The trial whose point to probe now, if any. Call `probed` when that ends."""
        if self.down_since is None:
            is_due = len(self.suspects) >= (STREAK if is_ending else self._streak)
        else:
            is_due = self._driver.monotonic() >= self._next_probe
        if not is_due or self._probe_began is not None:
            return None
        if not (known := self._known()):
            self.down_since = None
            return None
        self._probe_began = self._state.seq
        return known[self._probes % len(known)]

    def probed(self, probe: Checked) -> list[int]:
        """Take in a probe, and return the trials that it had requeued. Raises after `patience`."""
        began, self._probe_began = self._probe_began or 0, None
        now, suspects = self._driver.monotonic(), self.suspects
        if probe.status is Status.done:
            self.suspects = [told for told in suspects if told.seq > began]
            self._streak, self._probes = min(2 * self._streak, LONGEST_STREAK), 0
            if self.down_since is not None:
                logger.warning("The objective works again, after %.3g s.", now - self.down_since)
                self.down_since, self._recovered, self._streak = None, self._state.seq, STREAK
            return []
        if self.down_since is None:
            self.down_since = now
            logger.warning(
                "The objective fails at a point that worked before (%s). Waiting up to %g s for it "
                "to work again. The trials that failed meanwhile will run again.",
                *(headline(probe.error), self._patience),
            )
        self.suspects = []
        trials = [x.trial for x in suspects if self._state.phase(x.trial) is Phase.ended]
        for trial in trials:
            self._recorder.record(Requeued(trial))
        if (left := self.down_since + self._patience - now) <= 0:
            raise ObjectiveError(
                f"The objective has stopped working, and didn't recover in outage="
                f"{self._patience:g} s. The trials that failed cost no budget: run again once it "
                f"works. The last failure:\n{probe.error}"
            )
        wait = min(FIRST_WAIT * GROWTH ** min(self._probes, 100), LONGEST_WAIT, left)
        self._probes, self._next_probe = self._probes + 1, now + wait
        self._driver.wake(wait)
        return trials

    def _began(self, trial: int) -> int:
        return [self._state.asked(trial), *self._state.retries(trial)][-1].seq

    def _known(self) -> list[int]:
        """The quickest of the latest trials that worked, and those from outside only at need."""
        state, objective = self._state, self._state.objective()
        covers, known = Ranking(state, objective).covers, list[tuple[bool, float, int]]()
        for told in reversed(state.results(objective.epoch)):
            asked = state.asked(told.trial)
            if covers(asked) and state.phase(told.trial) is Phase.ended:
                has_score = objective.goals.score(told.metrics) is not None
                known += [(asked.outside, told.duration or 0.0, told.trial)] * has_score
            if len(known) == LONGEST_STREAK:
                break
        return [trial for _, _, trial in sorted(known)[:KNOWN_POINTS]]

    def _unexplained(self) -> list[Told]:
        """The failures that a crash or an interruption left with no verdict."""
        state, objective = self._state, self._state.objective()
        stops = (x for x in state.backward(Stopped) if x.reason not in ("interrupted", "error"))
        verdicts = (
            objective,
            state.latest(Checked),
            next(stops, None),
            *state.results(objective.epoch)[-1:],
        )
        return [
            told
            for told in state.every(Told, after=max(event.seq for event in verdicts if event))
            if told.status in FAILURES and state.told(told.trial) is told
            if not state.asked(told.trial).outside
        ]
