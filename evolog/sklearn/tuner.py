"""What the search and the selector share: one logged run over the folds of an estimator."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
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
from evolog.api.options import as_path
from evolog.engine.evaluator import Concurrency, Evaluator
from evolog.engine.outcome import Status
from evolog.engine.state.snapshot import Trial
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.evaluators.local import Inline
from evolog.evaluators.processes import Processes
from evolog.fingerprint.reader import fingerprint
from evolog.objectives.folds import Folds
from evolog.objectives.metadata import router
from evolog.pruners import FreezeThaw
from evolog.sklearn.fitting import Decode, FitFold
from evolog.sklearn.logs import claimed
from evolog.sklearn.results import announce_failures
from evolog.sklearn.runs import FoldSearch, counting
from evolog.space import Space

WINDOWS = {"Bayes": 6, "Random": math.inf, "Grid": math.inf}
USUAL_WINDOW = 16
"""A wider window fills more cores, and a narrower one lets each proposal learn from more."""

DECISIVE = (
    "X",
    "y",
    "splits",
    "kind of estimator",
    "random_state",
    "return_train_score",
    "max_features",
)
"""With another of these it is another search, even if a few points happen to score the same."""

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
        meanings: Mapping[str, Any],
        target: str | None = None,
        **options: Any,
    ) -> list[Trial]:
        """Run or resume the search, set `history_`, and return the trials that ended in the space.

        `meanings` is whatever else a logged score depends on. `target` is the metric to maximize,
        by default the first.
        """
        if isinstance(self.pruner, FreezeThaw):
            raise UsageError(
                "FreezeThaw needs a trial that can go on from a pause, and a search estimator's "
                "can't. Use evolog.pruners.Halving or Median, which stop a trial after some folds."
            )
        more = {**meanings, "kind of estimator": type(folds.estimator), "random_state": seed}
        fit = FitFold(folds, decode, None if self.log is None else more)
        window = self._window(strategy, seed)
        given = keywords.checked(
            {"allow": False, **options, "pruner": self.pruner or False, "stop": self.stop},
            goal="maximize" if target is None else {f"mean_test_{target}": "maximize"},
            progress=self.verbose,
            strategy=strategy,
            seed=seed,
            ordered=window,
        )
        search = FoldSearch(fit, space, given, target, *self._evaluator())
        claim: AbstractContextManager[Path | None] = nullcontext()
        if self.log is not None:
            log = as_path(self.log).absolute()
            decisive = [*DECISIVE, *folds.data()]
            claim = claimed(log, fingerprint(fit, log), decisive, search.holds)
        with claim as path:
            self.history_ = search.run(path, trials)
        self.log_, self.n_splits_ = path, len(folds.splits)
        ended = [trial for trial in counting(self.history_) if trial.status in ENDED]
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
