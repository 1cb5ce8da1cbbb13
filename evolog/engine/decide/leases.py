"""When each trial that was handed out is offered again.

A lease is logged and its renewals are not, or a long trial would fill the log with them. So a
server that starts gives every lease a whole term, in which its worker can show that it is alive.
"""

import heapq
import logging

from evolog.engine.decide.driver import Recorder
from evolog.engine.state.events import Leased, Requeued, Retried
from evolog.engine.state.lifecycle import Phase
from evolog.engine.state.run import RunState

logger = logging.getLogger("evolog")

LOSSES_BEFORE_ALONE, MOST_LOSSES = 2, 5
"""A trial whose worker falls silent this often is suspected of killing it, and then fails."""


class Leases:
    """The deadlines of the open leases, on the driver's monotonic clock."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._state, self._driver = recorder, recorder.state, recorder.driver
        self._deadlines: dict[int, float] = {}
        self._heap: list[tuple[float, int]] = []
        """Each deadline, or an earlier one of the same trial that has been renewed since."""
        for trial in self._state.unfinished(Phase.outside):
            if lease := self._state.lease(trial):
                last = max([lease.time, *(x.time for x in self._state.curve(trial))])
                self.renew(trial, min(last - self._driver.time(), 0.0) + lease.seconds)

    def grant(self, trial: int, seconds: float, served: bool) -> None:
        """Lease a trial that has just been handed out."""
        self._recorder.record(Leased(trial, seconds, served))
        self._deadlines.pop(trial, None)
        self.renew(trial)

    def renew(self, trial: int, seconds: float | None = None) -> None:
        """Let a lease, if the trial has one, last from now: this long, or for a whole term."""
        if lease := self._state.lease(trial):
            deadline = self._driver.monotonic() + (lease.seconds if seconds is None else seconds)
            if trial not in self._deadlines or deadline < self._deadlines[trial]:
                heapq.heappush(self._heap, (deadline, trial))
            self._deadlines[trial] = deadline

    def renew_all(self) -> None:
        """Give every lease a whole term."""
        for trial in list(self._deadlines):
            self.renew(trial)

    def is_any_held(self) -> bool:
        """Whether someone is at work under a lease."""
        now = self._driver.monotonic()
        return any(x > now and self._state.lease(trial) for trial, x in self._deadlines.items())

    def expired(self) -> int | None:
        """The trial whose lease ran out first, if one has."""
        heap, now = self._heap, self._driver.monotonic()
        while heap:
            deadline, trial = heap[0]
            if not self._state.lease(trial):
                self._deadlines.pop(heapq.heappop(heap)[1], None)
            elif deadline != self._deadlines[trial]:
                heapq.heapreplace(heap, (self._deadlines[trial], trial))
            else:
                return trial if deadline <= now else None
        return None


def reclaim(recorder: Recorder) -> None:
    """Let a search of one's own run the trials that a server left with its workers."""
    state = recorder.state
    for trial in state.unfinished(Phase.outside):
        if (lease := state.lease(trial)) and lease.served:
            recorder.record(Requeued(trial, "Its worker has no server any more."))
        elif state.manner(trial).ordered:
            logger.warning("An ordered search waits for trial %d: tell it, or cancel it.", trial)


def losses(state: RunState, coming: Retried) -> int:
    """How many of a trial's leases have run out since it last got further than ever before."""
    trial, count, furthest = coming.trial, 0, 0
    for retried in (*state.retries(trial), coming):
        reached = max((x.step for x in state.curve(trial, retried.seq)), default=0)
        count = 0 if reached > furthest else count + retried.lost
        furthest = max(furthest, reached)
    return count
