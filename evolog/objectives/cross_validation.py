"""A scikit-learn estimator as the objective."""

from collections.abc import Iterable, Mapping
from typing import Any

from evolog.engine.call import RunningTrial
from evolog.engine.objective import Objective
from evolog.engine.outcome import Outcome
from evolog.errors import UsageError
from evolog.evaluators.processes import Processes
from evolog.objectives.folds import Fold, Folds
from evolog.space import Parameter


class CrossValidation(Objective):
    """Cross-validate an estimator with each trial's parameters. It takes the objective's place.

        evolog.maximize(CrossValidation(SVC(), X, y, cv=5), {"C": Float(0.1, 100, log=True)})

    The value is the first scorer's mean over the folds, and is reported after each fold. Every
    scorer's mean is a metric, named as in `cv_results_`: "mean_test_f1". `params` holds arguments
    for `fit`, such as `sample_weight`. A trial has `timeout` seconds for all its folds.
    """

    takes_batches = False

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        cv: Any = None,
        scoring: Any = None,
        groups: Any = None,
        params: Mapping[str, Any] | None = None,
        return_train_score: bool = False,
        timeout: float | None = None,
    ) -> None:
        self._folds = Folds(
            type(self).__name__,
            estimator,
            X,
            y,
            cv=cv,
            scoring=scoring,
            metadata={**(params or {}), **({} if groups is None else {"groups": groups})},
            seed=0,  # other splits would be another objective, and the run would never resume
            train_scores=return_train_score,
        )
        self.evaluator = None if timeout is None else Processes(timeout)

    def identity(self) -> dict[str, Any]:
        """The estimator, the data, the splits and the scorer."""
        return self._folds.identity()

    def check_space(self, space: Mapping[str, Parameter]) -> None:
        """Refuse names that the estimator doesn't have."""
        check_names(self._folds.estimator, space)

    def warm_up(self) -> None:
        """Take over the warning filters."""
        self._folds.warm_up()

    def __call__(self, params: dict[str, Any], trial: RunningTrial) -> Outcome:
        done: list[Fold] = []
        for index in range(len(self._folds.splits)):
            done.append(self._folds.fit(params, index, trial.seed))
            if done[-1].failed:
                break
            if len(done) < len(self._folds.splits):  # by the last fold, pruning saves nothing
                trial.report(len(done), self._folds.mean(done, None))
        return self._folds.outcome(done)


def check_names(estimator: Any, names: Iterable[str]) -> None:
    """Refuse a parameter that the estimator lacks, unless it belongs to a part that is searched."""
    names, known = list(names), estimator.get_params()
    for name in names:
        if name not in known and not any(name.startswith(f"{part}__") for part in names):
            raise UsageError(
                f"Invalid parameter {name!r} for {type(estimator).__name__}. Its parameters are "
                f"{sorted(known)}."
            )
