"""The search over an estimator's parameters."""

import copy
import logging
import math
import time
from collections.abc import Callable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any, Self

from sklearn.metrics import check_scoring
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from evolog import checks, strategies
from evolog.api import defaults
from evolog.engine.evaluator import Evaluator
from evolog.engine.strategy import Strategy
from evolog.errors import UsageError
from evolog.objectives.cross_validation import check_names
from evolog.objectives.folds import SCORE, Folds, seeded
from evolog.objectives.metadata import is_routing
from evolog.sklearn.results import cv_results, scored_metrics
from evolog.sklearn.spaces import Translation
from evolog.sklearn.tuner import Tuner
from evolog.space import Space

logger = logging.getLogger("evolog")

USUAL_TRIALS = 50
BEST = ("best_index_", "best_params_", "best_score_", "best_estimator_", "refit_time_")


def _delegated(name: str) -> Callable[..., Any]:
    """A method of `best_estimator_`, which the search has wherever that has it."""

    def method(self: "EvologSearchCV", X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    def exists(self: "EvologSearchCV") -> bool:
        self._require_refit(name)
        getattr(getattr(self, "best_estimator_", self.estimator), name)
        return True

    method.__name__, method.__doc__ = name, f"Call `{name}` on the best estimator."
    return available_if(exists)(method)  # type: ignore[no-any-return]


class EvologSearchCV(Tuner):
    """GridSearchCV's interface, on a search that learns, resumes and can time out a fit.

        search = EvologSearchCV(SVC(), {"C": Float(0.1, 100, log=True), "kernel": ["rbf", "poly"]},
                                trials=60, n_jobs=-1, random_state=0, log="svc.db").fit(X, y)
        search.best_params_, search.predict(X_new), search.history_

    `scoring`, `refit`, `cv`, `n_jobs`, `error_score` and `return_train_score` mean what they do
    there, and so do the fitted attributes. docs/sklearn.md has more on the rest:

    - `space`: by name, a Float, Int or Choice, a list or a scipy distribution. Or a list of those.
    - `trials`: how many points in all. By default 50, or all of them with Grid.
    - `strategy`: by default Grid if `trials` covers the space, else Bayes, or DE for many trials.
    - `random_state`: the same number gives the same result, whatever `n_jobs` is.
    - `log`: the file to resume from. A fit on other data gets a file beside it; `log_` names it.
    - `timeout`: the seconds that one fold may take.
    - `pruner`, `stop`, `start_from`: as in `evolog.optimize`. A pruner's steps are folds.
    - `learn_from`: earlier searches on related data, each as its log or its `history_`.
    - `evaluator`: where folds run, such as `Dask(client)`.
    - `window`: how many trials may run at once in a search that `random_state` reproduces.
    - `verbose`: whether to show the progress bar.
    """

    learn_from: Any = None
    """For a search that an earlier release pickled."""

    def __init__(
        self,
        estimator: Any,
        space: Any,
        *,
        trials: int | None = None,
        strategy: Strategy | None = None,
        cv: Any = None,
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        log: Any = None,
        timeout: float | None = None,
        pruner: Any = None,
        stop: Any = None,
        start_from: Any = None,
        learn_from: Any = None,
        evaluator: Evaluator | None = None,
        window: int | None = None,
        error_score: Any = math.nan,
        return_train_score: bool = False,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.trials = trials
        self.strategy = strategy
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.log = log
        self.timeout = timeout
        self.pruner = pruner
        self.stop = stop
        self.start_from = start_from
        self.learn_from = learn_from
        self.evaluator = evaluator
        self.window = window
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, or resume the search in `log`, and then fit the best estimator on all the data.

        `params` go to the estimator's `fit`, the scorer and the splitter, as in GridSearchCV.
        """
        translation, seed = Translation(self.space), self._seed()
        folds = self._make_folds(X, y, params, seed, self.return_train_score)
        for names in translation.names:
            check_names(folds.estimator, names)
        scorers = self._named_scorers(folds)
        if scorers:
            self._check_refit(list(scorers))
        may_be_several = bool(scorers) or callable(self.scoring)
        target = self.refit if may_be_several and isinstance(self.refit, str) else None
        trials = checks.whole_or_none("trials", self.trials, 1)
        if trials is None and not isinstance(self.strategy, strategies.Grid):
            trials = USUAL_TRIALS
            if (translation.grid_size or 0) > trials:
                logger.warning(
                    "The grid has %d points, and this search tries %d of them. To try them all, "
                    "pass trials=%d.",
                    *(translation.grid_size, trials, translation.grid_size),
                )
        strategy = self.strategy or _default_strategy(translation.space, trials or USUAL_TRIALS)
        ended = self._search(
            folds,
            translation.space,
            translation,
            strategy=strategy,
            trials=trials,
            seed=seed,
            meanings=translation.meanings,
            target=target,
            start_from=self.start_from,
            # A grid that is the default tries every point, and has nothing to learn.
            learn_from=self.learn_from if self.strategy or strategy.learns else None,
        )
        metrics = list(scorers) or scored_metrics(ended) or [SCORE]
        self.multimetric_ = bool(scorers) or metrics != [SCORE]
        if self.multimetric_:
            self._check_refit(metrics)
        self.scorer_ = scorers or folds.scorer
        points = [translation(trial.params)[0] for trial in ended]
        self.cv_results_ = cv_results(ended, points, folds, metrics)
        for name in BEST:
            self.__dict__.pop(name, None)
        if self.refit or not self.multimetric_:
            self._choose(str(target) if self.multimetric_ else SCORE)
        if self.refit:
            self._refit(folds, seed)
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """The best estimator's score on this data, by the metric that was maximized."""
        self._require_refit("score")
        check_is_fitted(self)
        if params and not is_routing():
            raise UsageError(f"score takes {list(params)} only with enable_metadata_routing=True.")
        routed = process_routing(self, "score", **params).scorer["score"] if params else {}
        scorer = self.scorer_
        if isinstance(scorer, dict):
            scorer = check_scoring(self.best_estimator_, scorer)
        score = scorer(self.best_estimator_, X, y, **routed)
        if not self.multimetric_:
            return score
        return score[self.refit if isinstance(self.refit, str) else next(iter(score))]

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @property
    def classes_(self) -> Any:
        """The best estimator's classes."""
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> Any:
        """How many features the best estimator was fitted on."""
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """Their names, if the data had any."""
        return self.best_estimator_.feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_" if self.refit else "cv_results_")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), copy.deepcopy(get_tags(self.estimator))
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.transformer_tags = inner.transformer_tags
        tags.input_tags, tags.target_tags = inner.input_tags, inner.target_tags
        return tags

    def _named_scorers(self, folds: Folds) -> dict[str, Any]:
        """The scorers, if `scoring` names several."""
        scoring = self.scoring
        if isinstance(scoring, list | tuple | set):
            scoring = {name: name for name in scoring}
        if not isinstance(scoring, Mapping):
            return {}
        return {name: check_scoring(folds.estimator, one) for name, one in scoring.items()}

    def _check_refit(self, metrics: list[str]) -> None:
        if not (self.refit is False or callable(self.refit) or self.refit in metrics):
            raise UsageError(
                f"For multi-metric scoring, the parameter refit must be one of {metrics}, a "
                f"callable or False, not {self.refit!r}."
            )

    def _require_refit(self, name: str) -> None:
        if not self.refit:
            raise AttributeError(
                f"This search has `refit=False`, so it has no {name}. Fit an estimator with "
                "`best_params_`, or search with `refit=True`."
            )

    def _choose(self, metric: str) -> None:
        results = self.cv_results_
        if callable(self.refit):
            index = self.refit(results)
            if not isinstance(index, Integral):
                raise TypeError(f"refit returned {index!r}, and best_index_ is not an integer.")
            if not 0 <= index < len(results["params"]):
                raise IndexError(f"refit returned {index}, a best_index_ index out of range.")
        else:
            index = results[f"rank_test_{metric}"].argmin()
            self.best_score_ = results[f"mean_test_{metric}"][index]
        self.best_index_, self.best_params_ = index, results["params"][index]

    def _refit(self, folds: Folds, seed: int | None) -> None:
        model, started = folds.configured(self.best_params_), time.perf_counter()
        with seeded(seed):
            model.fit(folds.X, *([] if folds.y is None else [folds.y]), **folds.metadata.fit)
        self.best_estimator_, self.refit_time_ = model, time.perf_counter() - started


def _default_strategy(space: Space, trials: int) -> Strategy:
    is_finite = all(parameter.size for parameter in space.values())
    if is_finite and next(islice(space.points(), trials, None), None) is None:
        return strategies.Grid()
    return defaults.default(space, 1, trials)
