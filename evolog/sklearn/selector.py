"""The search over subsets of features."""

import copy
import math
from collections.abc import Mapping
from functools import partial
from itertools import accumulate
from typing import Any, Self

import numpy as np
from msgspec.structs import asdict
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from evolog import checks
from evolog.engine.evaluator import Evaluator
from evolog.errors import UsageError
from evolog.objectives.folds import SCORE
from evolog.sklearn.masks import CappedGA
from evolog.sklearn.results import cv_results, scored_metrics
from evolog.sklearn.tuner import Tuner
from evolog.space import Choice, Space
from evolog.strategies.ga import GA


class EvologFeatureSelector(SelectorMixin, Tuner):  # type: ignore[misc]
    """Keep the features with which an estimator cross-validates best, as the GA finds them.

        selector = EvologFeatureSelector(SVC(), max_features=10, trials=300, log="masks.db")
        selector.fit(X, y).transform(X), selector.get_feature_names_out()

    Of equally good masks it takes the smallest. `strategy` is a GA, and `scoring` is one metric.
    The other parameters are those of EvologSearchCV. After `fit` there are `support_`,
    `n_features_`, `best_score_`, `cv_results_`, whose "param_features" are masks, and `history_`.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        max_features: int | None = None,
        trials: int = 200,
        strategy: GA | None = None,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        log: Any = None,
        timeout: float | None = None,
        pruner: Any = None,
        stop: Any = None,
        evaluator: Evaluator | None = None,
        window: int | None = None,
        error_score: Any = math.nan,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.max_features = max_features
        self.trials = trials
        self.strategy = strategy
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.log = log
        self.timeout = timeout
        self.pruner = pruner
        self.stop = stop
        self.evaluator = evaluator
        self.window = window
        self.error_score = error_score
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, or resume the search in `log`. `params` are routed as in EvologSearchCV."""
        if isinstance(self.scoring, list | tuple | set | Mapping):
            raise UsageError(f"scoring={self.scoring!r} must be one metric, such as 'f1'.")
        finite = not get_tags(self).input_tags.allow_nan  # as `transform` will insist
        is_frame = hasattr(X, "columns")  # it stays one, for an estimator that reads its types
        dtype = None if is_frame else "numeric"
        checked = validate_data(self, X, accept_sparse="csr", dtype=dtype, ensure_all_finite=finite)
        count, names, seed = self.n_features_in_, self._names(), self._seed()
        cap = min(checks.whole_or_none("max_features", self.max_features, 1) or count, count)
        folds = self._make_folds(X if is_frame else checked, y, params, seed, False)
        ended = self._search(
            folds,
            Space(dict.fromkeys(names, Choice([False, True]))),
            partial(_columns, names),
            strategy=self._strategy(cap, count),
            trials=self._trials(cap, count),
            seed=seed,
            meanings={"max_features": cap},
            allow=lambda point: 0 < sum(point.values()) <= cap,
        )
        masks = np.array([[trial.params[name] for name in names] for trial in ended])
        metrics = scored_metrics(ended) or [SCORE]
        results = cv_results(ended, [{"features": mask} for mask in masks], folds, metrics)
        self.cv_results_ = results | {"n_features": masks.sum(axis=1)}
        self.best_index_ = np.lexsort((masks.sum(axis=1), results[f"rank_test_{metrics[0]}"]))[0]
        self.best_score_ = results[f"mean_test_{metrics[0]}"][self.best_index_]
        self.support_ = masks[self.best_index_]
        self.n_features_ = int(self.support_.sum())
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        # A pipeline's tags never allow NaN, even if it imputes.
        tags.input_tags.allow_nan = inner.input_tags.allow_nan or hasattr(self.estimator, "steps")
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.target_tags = copy.deepcopy(inner.target_tags)
        return tags

    def _get_support_mask(self) -> Any:
        check_is_fitted(self)
        return self.support_

    def _names(self) -> list[str]:
        """The features' own names, if they can name parameters."""
        own = list(getattr(self, "feature_names_in_", ()))
        if len({name for name in own if name and name.isprintable()}) == self.n_features_in_:
            return own
        return [f"x{index}" for index in range(self.n_features_in_)]

    def _strategy(self, cap: int, count: int) -> GA:
        strategy = GA() if self.strategy is None else self.strategy
        if not isinstance(strategy, GA):
            raise UsageError(f"strategy={strategy!r} must be a GA, such as GA(population=20).")
        return strategy if cap == count else CappedGA(**{**asdict(strategy), "cap": cap})

    def _trials(self, cap: int, count: int) -> int:
        """The budget, or the number of masks if that is less."""
        trials = checks.whole("trials", self.trials, 1)
        for masks in accumulate(math.comb(count, size) for size in range(1, cap + 1)):
            if masks >= trials:
                return trials
        return masks


def _columns(names: list[str], point: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    return {}, np.flatnonzero([point[name] for name in names])
