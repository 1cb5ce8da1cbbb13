"""Fitting and scoring a scikit-learn estimator one fold at a time, by GridSearchCV's rules."""

import math
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from time import perf_counter
from typing import Any, Literal

import numpy as np
from msgspec import Struct, field
from sklearn import clone, config_context, get_config
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags, indexable

from evolog.engine.outcome import Outcome, Status, as_number
from evolog.errors import UsageError
from evolog.objectives.metadata import route
from evolog.objectives.samples import columns_of, length, rows_of

SCORE = "score"
"""The name of a lone scorer's metric."""

TELLING_CONFIG = ("transform_output", "enable_metadata_routing", "assume_finite")
"""The settings of scikit-learn that can change a score."""

WARNING_SOURCES = ("builtins", "numpy", "scipy", "sklearn")
"""Filters on other warnings would make each worker import their libraries."""


class Fold(Struct, omit_defaults=True):
    """What came of one fit. A score that it lacks has failed."""

    fit_time: float = 0.0
    score_time: float = 0.0
    test: dict[str, float] = field(default_factory=dict)
    train: dict[str, float] = field(default_factory=dict)
    failed: Literal["fit", "score"] | None = None
    error: str | None = None

    def to_data(self) -> dict[str, Any]:
        """As the log holds it: JSON has no NaN, and one traceback a trial is enough."""
        data: dict[str, Any] = {"fit_time": self.fit_time, "score_time": self.score_time}
        for side, scores in (("test", self.test), ("train", self.train)):
            if scores:
                data[side] = {n: x if math.isfinite(x) else str(x) for n, x in scores.items()}
        return data | ({"failed": self.failed} if self.failed else {})


class Folds:
    """An estimator, its data, the splits and the scorer: all that a fit needs but its parameters.

    The splits are made once, here, with `seed` for a splitter that has no seed of its own.
    """

    def __init__(
        self,
        owner: str,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        cv: Any,
        scoring: Any,
        metadata: Mapping[str, Any],
        seed: int | None,
        error_score: float | Literal["raise"] = math.nan,
        train_scores: bool = False,
    ) -> None:
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise UsageError(f"{owner} takes an estimator, such as SVC(), not {estimator!r}.")
        if not (isinstance(error_score, Real) or error_score == "raise"):
            raise UsageError(f"error_score={error_score!r} must be a number or 'raise'.")
        if y is None and get_tags(estimator).target_tags.required:
            raise UsageError(
                f"{type(estimator).__name__} requires y to be passed, but the target y is None."
            )
        self.estimator = clone(estimator)
        self.X, self.y = indexable(X, y)
        self.raises = isinstance(error_score, str)
        self.error_score = math.nan if self.raises else float(error_score)
        self.train_scores = bool(train_scores)
        self.scorer = check_scoring(self.estimator, scoring, raise_exc=self.raises)
        self.metadata = route(owner, self.estimator, scoring, cv, metadata)
        splitter = check_cv(cv, self.y, classifier=is_classifier(self.estimator))
        with seeded(seed):
            self.splits = list(splitter.split(self.X, self.y, **self.metadata.split))
        if not self.splits:
            raise UsageError(f"cv={cv!r} gave no splits. An iterator serves for one fit only.")
        self._config = get_config()
        self._filters: list[tuple[Any, ...]] = [
            (action, _pattern(text), category, _pattern(module), line)
            for action, text, kinds, module, line in warnings.filters
            for category in (kinds if isinstance(kinds, tuple) else [kinds])
            if category.__module__.partition(".")[0] in WARNING_SOURCES
        ]

    def identity(self) -> dict[str, Any]:
        """Everything that a score depends on, by name."""
        routed = {"fit": self.metadata.fit, "score": self.metadata.score}
        arguments = {
            f"{n} for {method}": x for method, each in routed.items() for n, x in each.items()
        }
        return {
            "X": self.X,
            "y": self.y,
            "splits": self.splits,
            **arguments,
            "estimator": self.estimator,
            "scorer": self.scorer,
            "error_score": self.error_score,
            "return_train_score": self.train_scores,
            "configuration": [self._config[name] for name in TELLING_CONFIG],
        }

    def data(self) -> list[str]:
        """The names of the parts of `identity` that have a row for each sample."""
        count = length(self.X)
        return [n for n, x in self.identity().items() if " for " in n and length(x) == count]

    def warm_up(self) -> None:
        """In a worker, treat warnings as the process that made these folds does."""
        warnings.resetwarnings()
        for rule in reversed(self._filters):  # each goes in front
            warnings.filterwarnings(*rule)

    def configured(self, params: Mapping[str, Any]) -> Any:
        """A new estimator with these parameters, which shares no object with them."""
        return clone(self.estimator).set_params(**clone(dict(params), safe=False))

    def fit(self, params: Mapping[str, Any], index: int, seed: int, columns: Any = None) -> Fold:
        """Fit and score one fold. Raises only if `error_score` says so."""
        train, test = self.splits[index]
        with config_context(**self._config), seeded((seed + index) % 2**32):
            return self._fit(params, train, test, columns)

    def mean(self, folds: Sequence[Fold], name: str | None, side: str = "test") -> float:
        """The mean of a metric, by default the first, with `error_score` for each failure."""
        names = _names(folds)
        if name is None or names == [SCORE]:
            name = names[0] if names else SCORE
        with np.errstate(invalid="ignore"):
            return float(np.mean([getattr(f, side).get(name, self.error_score) for f in folds]))

    def outcome(
        self, folds: Sequence[Fold], target: str | None = None, status: Status = Status.done
    ) -> Outcome:
        """A trial's outcome. It has failed if no fit worked, or if failures left it no score."""
        extras = {"folds": [fold.to_data() for fold in folds]}
        duration = sum(fold.fit_time + fold.score_time for fold in folds)
        error = next((Outcome.failure(fold.error).error for fold in folds if fold.error), None)
        if status is not Status.done:
            return Outcome(status, None, extras, error, duration)
        names = _names(folds)
        metrics = {"value": self.mean(folds, None)}
        for side in ("test", "train")[: 1 + self.train_scores]:
            for name in names if target is None else dict.fromkeys([*names, target]):
                metrics[f"mean_{side}_{name}"] = self.mean(folds, name, side)
        if error and (not names or math.isnan(self.mean(folds, target))):
            status = Status.failed
        return Outcome(status, metrics, extras, error, duration)

    def _fit(self, params: Mapping[str, Any], train: Any, test: Any, columns: Any) -> Fold:
        fold, started = Fold(), perf_counter()
        try:
            model = self.configured(params)
            X = self.X if columns is None else columns_of(self.X, columns)
            training = self._part(model, X, train, train)
            model.fit(*training, **self._rows(self.metadata.fit, train))
        except Exception:
            if self.raises:
                raise
            return Fold(perf_counter() - started, failed="fit", error=traceback.format_exc())
        fold.fit_time = perf_counter() - started
        fold.test = self._score(fold, model, self._part(model, X, test, train), test)
        fold.score_time = perf_counter() - started - fold.fit_time
        if self.train_scores:
            fold.train = self._score(fold, model, training, train)
        return fold

    def _score(self, fold: Fold, model: Any, part: list[Any], rows: Any) -> dict[str, float]:
        try:
            answer = self.scorer(model, *part, **self._rows(self.metadata.score, rows))
        except Exception:
            if self.raises:
                raise
            answer = traceback.format_exc()  # as a scorer of several metrics gives its failures
        scores = {}
        for name, score in (answer if isinstance(answer, dict) else {SCORE: answer}).items():
            if (number := as_number(score)) is not None:
                scores[name] = number
                continue
            fold.failed = "score"
            fold.error = score if isinstance(score, str) else f"{score!r} is no score."
            if self.raises:
                raise UsageError(f"The scorer must return a number, not {score!r}.")
        return scores

    def _part(self, model: Any, X: Any, rows: Any, train: Any) -> list[Any]:
        """The features of some rows, and their targets if there are any."""
        if not get_tags(model).input_tags.pairwise:
            features = rows_of(X, rows)
        elif getattr(X, "shape", None) == (length(X),) * 2:
            features = columns_of(rows_of(X, rows), train)
        else:
            raise UsageError("X should be a square kernel matrix, as an array or a sparse matrix.")
        return [features] if self.y is None else [features, rows_of(self.y, rows)]

    def _rows(self, metadata: Mapping[str, Any], rows: Any) -> dict[str, Any]:
        """The metadata for some rows. A value that hasn't an entry for each row goes whole."""
        count = length(self.X)
        return {
            name: rows_of(indexable(value)[0], rows) if length(value) == count else value
            for name, value in metadata.items()
        }


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seed what has `random_state=None`, and afterwards leave numpy's global state as it was."""
    if seed is None:
        yield
        return
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)


def _names(folds: Sequence[Fold]) -> list[str]:
    return list(dict.fromkeys(name for fold in folds for name in fold.test))


def _pattern(text: Any) -> str:
    """A warning filter's pattern, which Python's own filters give as a whole name."""
    return "" if text is None else rf"{text}\Z" if isinstance(text, str) else text.pattern
