"""Is it the point, or is it this worker?

The server can't take a failure back, nor tell a broken worker from an outage. So a worker holds
its failures until it has seen itself work since: in a trial, or in a probe of a known point. If the
probe fails too, it hands them back, and after each wait tries one trial as a scout. The numbers
are those of a search of one's own: see `decide.outages`.
"""

import logging
import secrets
import time
from collections import Counter
from typing import NamedTuple

from evolog.engine.decide import results, symptoms
from evolog.engine.decide.backoff import given_up
from evolog.engine.decide.checking import TRIES
from evolog.engine.decide.failures import FAILURES_BEFORE_STOP
from evolog.engine.decide.streaks import LONG, SHORT
from evolog.engine.outcome import FAILURES, RETURNED, Outcome, Status, headline
from evolog.errors import ObjectiveError
from evolog.service.bodies import Assignment, Probe
from evolog.service.worker.bench import Bench
from evolog.service.worker.link import LONGEST_PAUSE, Link
from evolog.service.worker.patience import Patience

logger = logging.getLogger("evolog")


class Failure(NamedTuple):
    """An evaluation that gave no score."""

    assignment: Assignment
    outcome: Outcome
    error: str | None
    ended: float

    @property
    def kind(self) -> str:
        """What it has in common with others of one cause."""
        return symptoms.kind(self.error)

    @property
    def is_misuse(self) -> bool:
        """Whether it gave something that the goal doesn't fit, as every trial then will."""
        result, goals = self.outcome.result, self.assignment.goals
        is_misread = isinstance(result, dict) and goals.missing(goals.read(self.outcome))
        return bool(is_misread) or RETURNED in (self.outcome.extras or ())


def _failure(assignment: Assignment, outcome: Outcome) -> Failure | None:
    told = results.judge(assignment.id, outcome, assignment.goals)
    has_failed = told.status in FAILURES
    return Failure(assignment, outcome, told.error, time.monotonic()) if has_failed else None


class Triage:
    """Tells the server each outcome that is its point's own, and hands back the other trials."""

    def __init__(self, link: Link, bench: Bench, outage: float, is_watched: bool) -> None:
        self._link, self._bench, self._outage, self._is_watched = link, bench, outage, is_watched
        self.held: list[Failure] = []
        self.told: Counter[Status] = Counter()
        self._enough = SHORT
        """How many failures call for a probe. It doubles each time that they stand."""
        self._down: Patience | None = None
        self._is_blind = False
        """Whether it is down by the look of its errors, though probes work or there are none."""
        self._is_resting = self._is_hopeless = False
        self._hope: Patience | None = None
        """While nothing has worked anywhere, the wait for another worker's result."""
        self._in_vain = 0
        """How many new trials have failed while nothing has worked anywhere."""
        self._passing: set[str] = set()
        self._own: set[str] = set()
        """The kinds of error that outages have had, and those that were waited out in vain."""
        self._doubts: dict[int, list[str]] = {}
        """The kinds of error for which each trial was given another try."""
        self._seen: set[str] = set()
        self._probes = -1

    @property
    def holds_up(self) -> bool:
        """Whether the trials in flight must end before another begins."""
        return bool(self._down or self._is_hopeless)

    @property
    def is_due(self) -> bool:
        """Whether to `judge` before another trial begins."""
        if not self.held:
            return False
        is_urgent = self._is_relapse or (self.held[-1].is_misuse and not self.told)
        return is_urgent or self.holds_up or len(self.held) >= self._enough

    @property
    def _is_relapse(self) -> bool:
        """Whether a failure is like an earlier outage's, as under a rate limit."""
        return not self._down and any(x.kind in self._passing for x in self.held)

    async def take(self, assignment: Assignment, outcome: Outcome, began: float) -> None:
        """Take in a trial's outcome. A success clears only failures from before it began."""
        failure = _failure(assignment, outcome)
        if failure and self._is_watched:
            self._mention(failure)
            if self._is_resting:
                return await self._link.hand_back(assignment.id)
            self._in_vain += not assignment.retries
            return self.held.append(failure)
        if outcome.status is Status.pruned:  # it may have ended short of where the others fail
            return await self._tell(assignment, outcome)
        self._passing.update(self._doubts.pop(assignment.id, ()))
        earlier = [x for x in self.held if x.ended <= began and x.kind not in self._passing]
        cleared = self._take_out(earlier)
        self._recover()
        await self._tell(assignment, outcome)
        return await self._let_stand(cleared)

    async def judge(self, is_idle: bool, is_ending: bool = False) -> None:
        """Find out about the failures that are held. `is_ending` says that no trial is to come."""
        if self._is_relapse:
            await self._wait(next(x.error for x in self.held if x.kind in self._passing))
            return
        failures, probe = list(self.held), await self._link.probe()
        if not failures:
            return
        error = failures[-1].error
        if probe.known and (failure := await self._probe(probe.known)):
            self._is_blind = False
            if not await self._wait(failure.error):
                raise given_up(self._outage, failure.error)
        elif self._may_be_hidden(error) and not (is_ending and probe.known and not self._is_blind):
            await self._wait_blindly(error, probe, is_ending)
        elif probe.known:
            self._recover()
            self._enough = min(2 * self._enough, LONG)
            await self._let_stand(self._take_out(failures))
        elif failures[-1].is_misuse or self._in_vain >= FAILURES_BEFORE_STOP[-1]:
            self._is_hopeless = True
            if is_idle:  # or else a slower trial may yet work
                raise self._never_worked(failures[-1])
        else:
            await self._hold_on(failures[-1], probe, is_ending)

    async def _probe(self, known: list[Assignment]) -> Failure | None:
        """Go round the known points, in case one has a reason of its own to fail."""
        self._probes += 1
        assignment = known[self._probes % len(known)]
        folder = f"{assignment.id}-check-{secrets.token_hex(4)}"
        return _failure(assignment, await self._bench.check(assignment, folder))

    def _may_be_hidden(self, error: str | None) -> bool:
        """Whether this may be an outage that no probe shows, as when a cache answers those."""
        is_over = self._down is not None and not self._is_blind
        is_likely = symptoms.is_of_a_service(error) and symptoms.kind(error) not in self._own
        return is_likely and not is_over

    async def _wait_blindly(self, error: str | None, probe: Probe, is_ending: bool) -> None:
        if not (self._down or is_ending or len(self.held) >= LONG):
            self._enough = LONG
            return
        self._is_blind = True
        if await self._wait(error):
            return
        if not probe.known:
            raise given_up(self._outage, error)
        self._own.add(symptoms.kind(error))
        self._passing.discard(symptoms.kind(error))
        self._down = None

    async def _hold_on(self, last: Failure, probe: Probe, is_ending: bool) -> None:
        """With no point to probe, keep the failures until a trial works, here or elsewhere."""
        self._down, self._is_hopeless, self._enough = None, False, len(self.held) + 1
        if not is_ending:
            return
        self._hope = self._hope or Patience(self._outage, longest=LONGEST_PAUSE)
        may_come = probe.asks == "paused" or probe.unfinished > len(self.held)
        if may_come and await self._hope.wait():
            return
        if probe.asks != "open":
            raise self._never_worked(last)
        await self._let_stand(self._take_out(self.held))  # the run waits for these very trials

    def _never_worked(self, last: Failure) -> ObjectiveError:
        return ObjectiveError(
            f"No trial has worked, and {len(self.held)} failed here. That cost no budget: fix the "
            f"objective and start the worker again. In trial {last.assignment.id}:\n{last.error}"
        )

    async def _wait(self, error: str | None) -> bool:
        """Leave the failed trials to other workers for a while. False once patience has run out."""
        if not self._down and symptoms.kind(error) not in self._passing:
            logger.warning(
                "The objective seems to be down (%s). This worker hands its trials back, and waits "
                "up to %g s for it to work again.",
                *(headline(error), self._outage),
            )
        self._passing.add(symptoms.kind(error))
        down = self._down = self._down or Patience(self._outage)
        self._is_resting = True
        for failure in self._take_out(self.held):
            await self._link.hand_back(failure.assignment.id)
        is_patient, self._is_resting = await down.wait(), False
        return is_patient

    def _recover(self) -> None:
        if self._down or self._hope:
            self._enough = SHORT
        self._down = self._hope = None
        self._is_blind, self._is_hopeless, self._in_vain = False, False, 0

    async def _let_stand(self, failures: list[Failure]) -> None:
        """Tell failures. One that reads like an outage's gets further tries first."""
        for assignment, outcome, error, _ in failures:
            kind = symptoms.kind(error)
            is_doubtful = symptoms.is_of_a_service(error) or kind in self._passing
            (doubts := self._doubts.setdefault(assignment.id, [])).append(kind)
            if is_doubtful and kind not in self._own and len(doubts) < TRIES:
                await self._link.hand_back(assignment.id)
            else:
                del self._doubts[assignment.id]
                self._passing.discard(kind)  # points fail in this way by themselves
                await self._tell(assignment, outcome)

    async def _tell(self, assignment: Assignment, outcome: Outcome) -> None:
        await self._link.tell(assignment.id, outcome)
        self.told[results.judge(assignment.id, outcome, assignment.goals).status] += 1

    def _take_out(self, failures: list[Failure]) -> list[Failure]:
        """Those of these that are still held, which they then no longer are."""
        ids = set(map(id, failures))
        taken = [x for x in self.held if id(x) in ids]
        self.held = [x for x in self.held if id(x) not in ids]
        return taken

    def _mention(self, failure: Failure) -> None:
        if failure.kind not in self._seen and len(self._seen) < LONG:
            self._seen.add(failure.kind)
            logger.warning("Trial %d failed: %s", failure.assignment.id, headline(failure.error))
