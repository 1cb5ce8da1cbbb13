"""The jobs that a search has out, in flight or waiting: trials, batches and checks."""

import heapq
import logging
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import repeat

from msgspec import Struct
from msgspec.structs import replace

from evolog.engine.call import Function, Report
from evolog.engine.decide.checking import Check
from evolog.engine.decide.commands import Start
from evolog.engine.decide.driver import Recorder
from evolog.engine.decide.randomness import seed_of, seeds_of
from evolog.engine.evaluator import Job
from evolog.engine.outcome import Outcome, headline
from evolog.engine.state.blocks import Asks
from evolog.engine.state.events import StrategySet
from evolog.engine.state.lifecycle import Phase
from evolog.errors import ObjectiveError
from evolog.space import Row, Space

logger = logging.getLogger("evolog")

FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0
"""For a Retry that names no time. The wait doubles from one to the other."""
LEAST_WAIT = 0.01
"""A Retry that does is held to a wait that doubles from this to a second, to spare the log."""


class Batch(Struct):
    """Trials that are evaluated in one call."""

    objective: Function
    space: Space
    trials: list[int]
    rows: list[Row]

    def halves(self) -> list["Batch"]:
        """Its later half, and then its earlier."""
        middle = len(self.trials) // 2
        parts = slice(middle, None), slice(middle)
        return [replace(self, trials=self.trials[at], rows=self.rows[at]) for at in parts]


class Jobs:
    """Each job has a slot, and keeps it while it waits: a rate limit should slow the search.

    Trials share a batch if their ids have the same quotient by its size. So a run that is resumed
    in the middle of one goes on with the batches that it would have had.
    """

    def __init__(self, recorder: Recorder, start: Start, report: Report) -> None:
        self.objective, self._slots, self._size = start.objective, start.slots, start.batch
        self.most = sys.maxsize
        """A limit on the slots, from `adjust`."""
        self.in_flight = 0
        self.waiting: list[tuple[float, int, int | Check]] = []
        """A heap of when, a number that breaks ties, and which trial or check."""
        self.checks: dict[int, Check] = {}
        self.batches: dict[int, Batch] = {}
        """Like `checks`, those in flight, by the id of their job."""
        self.forming: Batch | None = None
        """It has its slot, and waits for more trials until `flush`."""
        self.splits: list[Batch] = []
        """A stack of the halves of batches that failed, which wait for a slot."""
        self.is_alone = False
        """Whether the trial in flight is to have the process to itself."""
        self._state, self._driver, self._report = recorder.state, recorder.driver, report
        self._waits: Counter[int | Check] = Counter()
        self._waited: dict[int | Check, float] = {}
        if not start.batch and (logged := self._state.latest(StrategySet)) and logged.batch > 1:
            logger.warning(
                "This run had batch=%d, and now the objective gets one point a call. If it takes "
                "arrays, pass `batch` again.",
                logged.batch,
            )

    def free(self) -> int:
        """How many more jobs may start."""
        busy = self.in_flight + len(self.waiting)
        return 0 if busy and self.is_alone else max(min(self._slots(), self.most) - busy, 0)

    def room(self, trial: int) -> int:
        """How many trials may start, from this one on."""
        if self._size is None:
            return self.free()
        forming = self.forming
        fits = trial // self._size == forming.trials[0] // self._size if forming else self.free()
        return self._size - trial % self._size if fits else 0

    def launch(self, asks: Asks) -> None:
        """Have trials that were just asked evaluated."""
        self.is_alone = False
        if self._size:
            self._gather(asks.trials, asks.rows)
            if asks.trials.stop % self._size == 0:
                self.flush()
            return
        self.in_flight += len(asks.rows)
        params, seeds = asks.space.params_of(asks.rows), seeds_of(self._state, asks)
        objectives, reports = repeat(self.objective), repeat(self._report)
        self._driver.evaluate([*map(Job, objectives, params, asks.trials, seeds, reports)])

    def relaunch(self, trial: int, alone: bool, is_suspect: bool) -> None:
        """Have a trial evaluated once more. Its point must be of the current space."""
        state, self.is_alone = self._state, alone
        if self._size and not alone:
            self._gather([trial], [state.row(trial, state.objective())])
            return
        job = replace(self._job(trial, self._report), is_suspect=is_suspect, step=state.step(trial))
        self.in_flight += 1
        self._driver.evaluate([job])

    def check(self, check: Check) -> None:
        """Have an ended trial's point evaluated again, with no reports and no pruning."""
        name = f"{check.trial}-check-{self._state.seq}-{self.in_flight}"
        job = replace(self._job(check.trial, lambda *_: False), is_check=True, name=name)
        self.in_flight, self.checks[id(job)] = self.in_flight + 1, check
        self._driver.evaluate([job])

    def flush(self) -> bool:
        """Start the batch that is forming. Says if there was one."""
        batch, self.forming = self.forming, None
        if batch:
            first, params = batch.trials[0], batch.space.columns(batch.rows)
            seed = seed_of(self._state, self._state.asked(first))
            job = Job(batch.objective, params, first, seed, self._report, rows=len(batch.rows))
            self.batches[id(job)] = batch
            self._driver.evaluate([job])
        return batch is not None

    def launch_split(self) -> bool:
        """Start the next half of a batch that failed."""
        self.in_flight, self.forming = self.in_flight + 1, self.splits.pop()
        return self.flush()

    def cancel(self, trial: int) -> None:
        """Stop the work on a trial that has been ended. Its slot is free once that has stopped."""
        self.waiting = sorted(x for x in self.waiting if x[2] != trial)
        self.splits = [*filter(self._is_wanted, self.splits)]
        batch = next((x for x in self.batches.values() if trial in x.trials), None)
        if not (batch and self._is_wanted(batch)):
            self._driver.cancel(batch.trials[0] if batch else trial)

    def postpone(self, which: int | Check, outcome: Outcome, patience: float) -> None:
        """Let a job that asked for a retry wait. Raises once it has waited for `patience`."""
        waited, doubling = self._waited.get(which, 0.0), 2.0 ** min(self._waits[which], 20)
        if waited >= patience:
            raise ObjectiveError(
                f"The objective still asks for a retry after outage={patience:g} s of waiting. "
                f"That cost no budget: run again once it works. The last time:\n{outcome.error}"
            )
        if outcome.retry is not True and waited + outcome.retry > patience:
            raise ObjectiveError(
                f"The objective asks for a retry in {outcome.retry:g} s, which makes the wait "
                f"longer than outage={patience:g} s. That cost no budget: run again then, or raise "
                f"`outage`. It said:\n{outcome.error}"
            )
        if not self._waits:
            logger.warning("A trial will run again after a wait (%s).", headline(outcome.error))
        if outcome.retry is True:
            wait = min(FIRST_WAIT * doubling, LONGEST_WAIT, patience - waited)
        else:
            wait = max(outcome.retry, min(LEAST_WAIT * doubling, FIRST_WAIT))
        self._waits[which] += 1
        self._waited[which] = waited + wait
        heapq.heappush(self.waiting, (self._driver.monotonic() + wait, self._state.seq, which))
        self._driver.wake(wait)

    def next_due(self) -> int | Check | None:
        """Take one that has waited long enough."""
        is_due = self.waiting[0][0] <= self._driver.monotonic()
        return heapq.heappop(self.waiting)[2] if is_due else None

    def _is_wanted(self, batch: Batch) -> bool:
        return any(self._state.phase(trial) is Phase.running for trial in batch.trials)

    def _gather(self, trials: Sequence[int], rows: Sequence[Row]) -> None:
        if self.forming is None:
            self.in_flight += 1
            self.forming = Batch(self.objective, self._state.current_space(), [], [])
        self.forming.trials += trials
        self.forming.rows += rows

    def _job(self, trial: int, report: Report) -> Job:
        state, space = self._state, self._state.current_space()
        asked = state.asked(trial, state.objective())
        params = (
            space.columns([space.row(asked.point)]) if self._size else space.params(asked.point)
        )
        seed = seed_of(state, asked)
        return Job(self.objective, params, trial, seed, report, rows=1 if self._size else 0)
