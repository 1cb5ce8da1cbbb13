"""Evaluating what the server assigns, on the same evaluators as a search of one's own."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from evolog.engine.batch import single
from evolog.engine.call import Report
from evolog.engine.evaluator import Job, Workers
from evolog.engine.outcome import Outcome, Status, headline
from evolog.errors import ObjectiveError
from evolog.service.bodies import Assignment
from evolog.service.worker.patience import Patience
from evolog.service.worker.setup import Setup

logger = logging.getLogger("evolog")

FIRST_WAIT, LEAST_WAIT = 1.0, 0.01
"""Seconds before a retry that names no time, and before one that names 0."""


class Bench:
    """An objective on its evaluator's workers."""

    def __init__(self, workers: Workers, setup: Setup, root: Path) -> None:
        self._workers, self._setup, self._root = workers, setup, root
        self._outage, self._has_waited = setup.outage, False

    async def trial(self, assignment: Assignment, report: Report) -> Outcome:
        """Evaluate a trial, from the step that it had reached if that works here."""
        step, has_reported = assignment.step, False

        def noted(trial: int, at: int, value: float) -> bool:
            nonlocal step, has_reported
            step, has_reported = at, True
            return report(trial, at, value)

        def job() -> Job:
            fresh = self._job(assignment, str(assignment.id), noted)
            return replace(fresh, step=step, is_suspect=assignment.alone)

        outcome = await self._evaluate(job)
        if step and not has_reported and outcome.status is Status.failed:
            logger.warning(  # its checkpoint may be on another machine
                "Trial %d failed to go on from step %d. It starts again from 0.",
                *(assignment.id, step),
            )
            step = 0
            return await self._evaluate(job)
        return outcome

    async def check(self, assignment: Assignment, folder: str) -> Outcome:
        """Evaluate an ended trial's point again, with no reports and no pruning."""
        name = Path(folder).name
        return await self._evaluate(
            lambda: replace(self._job(assignment, name, lambda *_: False), is_check=True, name=name)
        )

    def _job(self, assignment: Assignment, name: str, report: Report) -> Job:
        """Trials come one at a time, so an objective that takes batches gets batches of one."""
        space, point, rows = self._setup.space, assignment.point, int(bool(self._setup.batch))
        params = space.columns([space.row(point)]) if rows else space.params(point)
        job = Job(self._setup.objective, params, assignment.id, assignment.seed, report)
        return replace(job, folder=str(self._root / name), rows=rows)

    async def _evaluate(self, job: Callable[[], Job]) -> Outcome:
        """An outcome that asks for no retry. The job keeps its slot and its lease meanwhile."""
        patience = None
        while (outcome := await self._workers.evaluate(job())).retry is not False:
            patience = patience or Patience(self._outage, first=FIRST_WAIT)
            wait = patience.next() if outcome.retry is True else max(outcome.retry, LEAST_WAIT)
            if patience.left <= 0 or (outcome.retry is not True and wait > patience.left):
                raise ObjectiveError(
                    f"The objective asks for retries for longer than outage={self._outage:g} s. "
                    f"That cost no budget: run again once it works. It said:\n{outcome.error}"
                )
            if not self._has_waited:
                logger.warning("A trial will run again after a wait (%s).", headline(outcome.error))
            self._has_waited = True
            await asyncio.sleep(wait)
        return single(outcome)
