"""What comes of each job that ends: results, another attempt, or doubt about the objective."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from msgspec.structs import replace

from evolog.engine.batch import of_row, single
from evolog.engine.decide import epochs, results
from evolog.engine.decide.commands import Finish
from evolog.engine.decide.driver import Recorder
from evolog.engine.decide.failures import Failures
from evolog.engine.decide.jobs import Batch, Jobs
from evolog.engine.decide.outages import Outages
from evolog.engine.evaluator import Job
from evolog.engine.objective import hooks
from evolog.engine.outcome import FAILURES, Outcome, Status
from evolog.engine.state.blocks import Tells
from evolog.engine.state.events import Frozen, Requeued
from evolog.engine.state.goals import VALUE
from evolog.engine.state.lifecycle import Phase
from evolog.errors import ObjectiveError

_DONE = Status.done


class Endings:
    """Records sound results in blocks, and looks into every other end by itself."""

    def __init__(
        self,
        recorder: Recorder,
        jobs: Jobs,
        patience: float,
        budget: int,
        pauses: Callable[[int], bool],
    ) -> None:
        self._recorder, self._state = recorder, recorder.state
        self._jobs, self._patience, self._pauses = jobs, patience, pauses
        self.again: deque[int] = deque()
        """The interrupted trials, which are to run again."""
        self.error: ObjectiveError | None = None
        """Why the search can't go on. It is raised once the trials in flight have ended."""
        self._passing: set[str] = set()
        """The kinds of error that outages have had. An outage can outlast a problem."""
        self.watch(budget)

    def watch(self, budget: int) -> None:
        """Begin to watch the failures on the current problem."""
        self._expects_failures = hooks(self._jobs.objective).expects_failures
        is_watched = not self._expects_failures
        self.outages = Outages(self._recorder, self._patience, self._passing, is_watched)
        self.failures = Failures(self._state, budget)

    def take_back(self, budget: int) -> None:
        """Have the trials that failed in an outage run again."""
        self.again += self.outages.take_back()
        self.failures = Failures(self._state, budget)

    def finish(self, ends: Sequence[Finish]) -> None:
        """Take in how some jobs ended."""
        for is_bare, run in groupby(ends, _is_bare):
            if is_bare:
                columns = ((x.job.trial, x.outcome.result, x.outcome.duration) for x in run)
                self._tell(Tells(*zip(*columns)))  # noqa: B905
                continue
            for end in run:
                try:
                    self._finish(end.job, end.outcome)
                except ObjectiveError as error:
                    self.error = error

    def end(self, trial: int, outcome: Outcome, is_own: bool = False) -> None:
        """End, pause or requeue a trial. `is_own` says that a failure can't be an outage's."""
        state, failures, outages = self._state, self.failures, self.outages
        if state.phase(trial) is not Phase.running:  # it was cancelled
            return
        told = results.judge(trial, outcome, state.objective_of(trial).goals)
        has_failed = told.status in FAILURES
        is_watched = (has_failed or not failures.has_worked) and self._is_watched(trial)
        if outcome.retry is not False and epochs.belongs(state, trial):
            self._recorder.record(Requeued(trial, outcome.error or ""))
            outages.requeued(told, is_asked_for=True)
            self._jobs.postpone(trial, outcome, self._patience)
        elif has_failed and is_watched and not is_own and outages.explains(told):
            self._recorder.record(Requeued(trial, told.error or ""))
            self.again.append(trial)
            outages.requeued(told, is_asked_for=False)
        else:
            if has_failed and is_watched and failures.is_misread(outcome):
                told = replace(told, status=outcome.status, error=None)
            if told.status is Status.pruned and self._pauses(trial):
                self._recorder.record(Frozen(trial, told.duration))
            else:
                told = self._recorder.record(told)
            if is_watched and not failures.has_worked:
                failures.note(told)
            if is_watched and told.status in FAILURES and not is_own:
                outages.failed(told)
            if not has_failed and outages.is_alert and epochs.belongs(state, trial):
                outages.worked(trial)

    def _tell(self, tells: Tells, is_own: bool = False) -> None:
        """Record results as one block if they are all routine, and else half by half."""
        state, count = self._state, len(tells.trials)
        objective = state.objective()
        goals = objective.goals
        is_calm = (self.failures.has_worked or self._expects_failures) and not self.outages.is_alert
        if is_calm and state.are_running(tells.trials, objective):
            if len(goals.directions) == 1 and VALUE not in goals.directions:
                named = [{goals.first: x} if type(x) is float else x for x in tells.results]
                tells = replace(tells, results=named)
            if all(goals.scores(tells.results)):
                self._recorder.record(tells)
                return
        if count > 1:
            self._tell(tells.part(0, count // 2), is_own)
            self._tell(tells.part(count // 2, count), is_own)
            return
        try:
            self.end(tells.trials[0], of_row(tells.results[0], tells.durations[0]), is_own)
        except ObjectiveError as error:
            self.error = error

    def _finish(self, job: Job, outcome: Outcome) -> None:
        check, batch = self._jobs.checks.pop(id(job), None), self._jobs.batches.pop(id(job), None)
        if batch and outcome.each != []:
            self._finish_batch(batch, outcome)
            return
        outcome = single(outcome)
        if check is None:
            self.end(job.trial, outcome)
            return
        checked = results.settle_check(self._recorder, check, outcome, job.name)
        if check.fingerprint is None:
            self.outages.probed(checked)
        elif outcome.retry is not False:
            self._jobs.postpone(check, outcome, self._patience)

    def _finish_batch(self, batch: Batch, outcome: Outcome) -> None:
        """A batch that raised is tried in halves, so that one point can't fail the others."""
        trials, each = batch.trials, outcome.each
        seconds = outcome.duration and outcome.duration / len(trials)
        if each is None:
            is_failure = outcome.status in FAILURES and outcome.retry is False
            if is_failure and len(trials) > 1 and not self.outages.is_waiting:
                self._jobs.splits += batch.halves()
                return
            for trial in trials:
                self.end(trial, replace(outcome, duration=seconds))
        elif isinstance(each[0], Outcome):
            is_own = self._has_score(each)
            for trial, row in zip(trials, each, strict=True):
                self.end(trial, of_row(row, seconds), is_own)
        else:
            is_own = self._has_score(Outcome(_DONE, x) for x in each)
            self._tell(Tells(trials, each, [seconds] * len(trials)), is_own)

    def _has_score(self, each: Iterable[Outcome]) -> bool:
        goals = self._state.objective().goals
        return any(results.judge(0, x, goals).status is _DONE for x in each)

    def _is_watched(self, trial: int) -> bool:
        return not self._expects_failures and epochs.belongs(self._state, trial)


def _is_bare(end: Finish) -> bool:
    """Whether it is one trial's, and nothing but numbers."""
    outcome, job = end.outcome, end.job
    return outcome.status is _DONE and not (outcome.extras or job.rows or job.is_check)
