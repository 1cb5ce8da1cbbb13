import time

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.tree import DecisionTreeClassifier

import evolog
from evolog import Choice, Int, UsageError
from evolog.evaluators import CrossValidation
from evolog.pruners import Median
from evolog.strategies import Grid

X, y = load_wine(return_X_y=True)
TREE = DecisionTreeClassifier(random_state=0)


def grid(objective, depths, **options):
    return evolog.optimize(
        objective, {"max_depth": Choice(depths)}, **{"goal": "maximize", **options}, strategy=Grid()
    )


def test_each_scorer_gives_a_metric_that_a_goal_can_name():
    given = {"cv": GroupKFold(3), "groups": np.arange(len(y)) % 5, "return_train_score": True}
    given["scoring"] = ["accuracy", "f1_macro"]
    goal = {"mean_test_f1_macro": "maximize"}
    history = grid(CrossValidation(TREE, X, y, **given), [1, 3], goal=goal)

    expected = cross_validate(DecisionTreeClassifier(max_depth=3, random_state=0), X, y, **given)
    assert history.best.value == expected["test_f1_macro"].mean()
    assert history.best.metrics["value"] == expected["test_accuracy"].mean()
    assert history.best.metrics["mean_train_accuracy"] == expected["train_accuracy"].mean()


def test_it_prunes_by_fold_and_a_failed_fit_keeps_its_traceback():
    history = grid(CrossValidation(TREE, X, y, cv=3), [4, 5, 1, -1], pruner=Median(trials=2))

    assert [trial.status for trial in history.trials] == ["done", "done", "pruned", "failed"]
    assert [list(trial.reports) for trial in history.trials] == [[1, 2], [1, 2], [1], []]
    assert "'max_depth' parameter" in history.trials[3].error


def test_the_same_problem_resumes_and_other_weights_open_an_epoch(log):
    def run(**more):
        return grid(CrossValidation(TREE, X, y, cv=KFold(shuffle=True), **more), [2], log=log)

    assert run().trials == run().trials
    weighted = run(params={"sample_weight": y + 0.1})
    assert (weighted.epoch, len(weighted.trials)) == (1, 2)
    assert weighted.trials[0].value != weighted.trials[1].value


def test_a_timeout_moves_it_to_a_worker_that_can_be_killed():
    objective = CrossValidation(TREE, X, y, scoring=lambda *_: time.sleep(600), timeout=0.3)
    assert grid(objective, [1]).trials[0].status == "timed_out"


def test_a_name_that_the_estimator_lacks_is_refused_before_anything_is_logged(log):
    with pytest.raises(UsageError, match="Invalid parameter 'depth'"):
        evolog.maximize(CrossValidation(TREE, X, y), {"depth": Int(1, 3)}, log=log)
    assert not log.exists()
