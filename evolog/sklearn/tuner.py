"""What the search and the selector share: one logged run over the folds of an estimator."""

import logging
import math
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter

from evolog import checks
from evolog.api import options as keywords
from evolog.api.blocking import block_on
from evolog.api.history import History
from evolog.api.options import as_path
from evolog.api.session import opened
from evolog.engine.evaluator import Concurrency, Evaluator
from evolog.engine.outcome import Status
from evolog.engine.state.snapshot import Trial
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.evaluators.local import Inline, Launch, OnThread
from evolog.evaluators.processes import Processes
from evolog.fingerprint.data import digest
from evolog.objectives.folds import Folds
from evolog.objectives.metadata import router
from evolog.sklearn.fitting import ByFold, Decode, FitFold
from evolog.sklearn.logs import claimed
from evolog.sklearn.results import announce_failures
from evolog.space import Space

logger = logging.getLogger("evolog")

WINDOWS = {"Bayes": 6, "Random": math.inf, "Grid": math.inf}
USUAL_WINDOW = 16
"""A wider window fills more cores, and a narrower one lets each proposal learn from more."""

ENDED = (Status.done, Status.failed, Status.timed_out, Status.pruned)


class Tuner(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A meta-estimator with these parameters, whose `fit` makes its folds and then searches."""

    estimator: Any
    cv: Any
    scoring: Any
    n_jobs: int | None
    random_state: Any
    log: Any
    timeout: float | None
    pruner: Any
    stop: Any
    evaluator: Evaluator | None
    window: int | None
    error_score: Any
    verbose: int

    def get_metadata_routing(self) -> MetadataRouter:
        """The routes to the estimator, the scorer and the splitter."""
        scorer = check_scoring(self.estimator, self.scoring)
        return router(type(self).__name__, self.estimator, scorer, self.cv)

    def _seed(self) -> int | None:
        state = self.random_state
        if isinstance(state, np.random.RandomState):
            return int(state.randint(2**32, dtype=np.uint32))
        if state is not None and not (isinstance(state, Integral) and 0 <= int(state) < 2**32):
            raise UsageError(
                f"random_state={state!r} must be None, a RandomState, or a whole number from 0 "
                "and below 2**32."
            )
        return None if state is None else int(state)

    def _make_folds(
        self, X: Any, y: Any, params: Mapping[str, Any], seed: int | None, train_scores: bool
    ) -> Folds:
        return Folds(
            type(self).__name__,
            self.estimator,
            X,
            y,
            cv=self.cv,
            scoring=self.scoring,
            metadata=params,
            # A shuffle that was new each time would keep a logged search from ever resuming.
            seed=0 if seed is None and self.log is not None else seed,
            error_score=self.error_score,
            train_scores=train_scores,
        )

    def _search(
        self,
        folds: Folds,
        space: Space,
        decode: Decode,
        *,
        strategy: Strategy,
        trials: int | None,
        seed: int | None,
        meanings: Any,
        target: str | None = None,
        **options: Any,
    ) -> list[Trial]:
        """Run or resume the search, set `history_`, and return the trials that ended in the space.

        `meanings` is whatever else a logged score depends on. `target` is the metric to maximize,
        by default the first.
        """
        fit = FitFold(folds, decode)
        evaluator, concurrency = self._evaluator()
        window = self._window(strategy, seed)
        options |= {"pruner": self.pruner, "stop": self.stop, "progress": bool(self.verbose)}
        goal = "maximize" if target is None else {f"mean_test_{target}": "maximize"}
        tag = "in memory" if self.log is None else digest((folds.digest(), meanings, seed))
        problem = {"space": space, "goal": goal, "strategy": strategy, "seed": seed, "tag": tag}
        given = keywords.checked({**options, **problem, "ordered": window})

        async def main(on_caller: Launch, log: Path | None) -> History:
            chosen = OnThread(on_caller) if isinstance(evaluator, Inline) else evaluator
            async with opened(given | {"log": log}) as session, chosen.open(concurrency) as workers:
                budget = _budget(session.history, space, trials)
                await workers.prepare(fit)
                by_fold = ByFold(workers, fit, target, self.pruner is not None, window)
                await session.search(fit, given | {"trials": budget, "evaluator": by_fold})
            return session.history

        claim = nullcontext() if self.log is None else claimed(as_path(self.log).absolute(), tag)
        with claim as log:
            self.history_ = block_on(lambda on_caller: main(on_caller, log))
        self.log_, self.n_splits_ = log, len(folds.splits)
        ended = [trial for trial in _inside(self.history_, space) if trial.status in ENDED]
        announce_failures(ended, folds)
        return ended

    def _evaluator(self) -> tuple[Evaluator, Concurrency]:
        jobs = self.n_jobs
        if not (jobs is None or (isinstance(jobs, Integral) and jobs != 0)):
            raise UsageError(f"n_jobs={jobs!r} must be a number of processes, or -1 for all cores.")
        cores = int(effective_n_jobs(jobs))
        if self.evaluator is None:
            in_place = cores == 1 and self.timeout is None
            return Inline() if in_place else Processes(self.timeout), cores
        if not isinstance(self.evaluator, Evaluator):
            raise UsageError(f"evaluator={self.evaluator!r} must be one such as Dask(client).")
        if self.timeout is not None:
            raise UsageError("Give the timeout to the evaluator, as in Dask(client, timeout=60).")
        return self.evaluator, "auto" if jobs in (None, -1) else cores

    def _window(self, strategy: Strategy, seed: int | None) -> int | None:
        """How far the proposals lag behind the results. It must not depend on the cores."""
        if self.window is not None or seed is None:
            return checks.whole_or_none("window", self.window, 1)
        window = WINDOWS.get(type(strategy).__name__, USUAL_WINDOW)
        if window == math.inf:  # their points follow from the seed alone, unless results end trials
            return None if self.pruner is None and self.stop is None else USUAL_WINDOW
        return int(min(window, getattr(strategy, "population", None) or window))


def _inside(history: History, space: Space) -> list[Trial]:
    asked = history.run_state.asked
    return [trial for trial in history.trials if space.holds(asked(trial.id).point)]


def _budget(history: History, space: Space, trials: int | None) -> int:
    """The run's total at which this space has its `trials`. Those of earlier spaces don't count."""
    if trials is None:
        return sys.maxsize
    inside = len(_inside(history, space))
    changes = (event.seq for event in (history.objective, history.strategy) if event)
    if inside >= trials and max(changes) > history.run_state.asked(len(history.trials) - 1).seq:
        logger.warning(
            "The log has %d trials in this space already, so nothing new is tried. Raise `trials` "
            "to search on with the changed settings.",
            inside,
        )
    return trials + len(history.trials) - inside
