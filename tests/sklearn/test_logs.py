"""What a logged search reuses, and what it must not."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import evolog
from evolog import Choice, Float, Int, LogError
from evolog.sklearn import EvologSearchCV
from evolog.strategies import GA

SPACE = {"max_depth": Int(1, 8), "min_weight_fraction_leaf": Float(0, 0.4)}


@pytest.fixture
def fits(monkeypatch):
    """The sizes of the training sets that trees have been fitted on in this process."""
    sizes, fit = [], DecisionTreeClassifier.fit

    @wraps(fit)
    def counted(self, X, *arguments, **keywords):
        sizes.append(len(X))
        return fit(self, X, *arguments, **keywords)

    monkeypatch.setattr(DecisionTreeClassifier, "fit", counted)
    return sizes


@pytest.fixture
def search(log):
    return EvologSearchCV(
        DecisionTreeClassifier(max_features=2),  # with no seed of its own
        SPACE,
        trials=4,
        strategy=GA(population=3),
        cv=KFold(2, shuffle=True),
        refit=False,
        random_state=0,
        log=log,
    )


def scores(search):
    return search.cv_results_["mean_test_score"].tolist()


def test_a_fit_goes_on_from_its_log_as_if_never_stopped(search, xy, fits, same_results, log):
    search.fit(*xy)
    longer = clone(search).set_params(trials=9).fit(*xy)
    assert len(fits) == 9 * 2
    same_results(clone(longer).fit(np.asfortranarray(xy[0]), xy[1]), longer)
    assert len(fits) == 9 * 2

    same_results(longer, clone(longer).set_params(log=None).fit(*xy))
    assert longer.log_ == log
    assert evolog.verify(log).ok


def test_with_no_random_state_it_resumes_too(search, xy, fits):
    first = scores(search.set_params(random_state=None).fit(*xy))
    assert scores(search.fit(*xy)) == first
    assert len(fits) == 4 * 2


def weighing_recall(beta):
    return make_scorer(lambda y, predicted: fbeta_score(y, predicted, beta=beta))


CHANGES = {
    "X": lambda search, X, y: search.fit(X + np.eye(*X.shape), y),
    "y": lambda search, X, y: search.fit(X, y[::-1]),
    "weights": lambda search, X, y: search.fit(X, y, sample_weight=y + 1.0),
    "splits": lambda search, X, y: search.set_params(cv=KFold(2)).fit(X, y),
    "scorer": lambda search, X, y: search.set_params(scoring=weighing_recall(2)).fit(X, y),
    "estimator": lambda search, X, y: search.set_params(estimator__max_features=3).fit(X, y),
    "seed": lambda search, X, y: search.set_params(random_state=1).fit(X, y),
    "train scores": lambda search, X, y: search.set_params(return_train_score=True).fit(X, y),
}


@pytest.mark.parametrize("change", CHANGES)
def test_after_a_change_no_score_is_reused_and_none_is_lost(search, xy, fits, change, log, caplog):
    first = scores(search.set_params(scoring=weighing_recall(1)).fit(*xy))
    other = CHANGES[change](clone(search), *xy)
    checks = len(fits) - 2 * 4 * 2
    assert checks > 0 if change in ("scorer", "estimator") else checks == 0
    assert other.log_.parent == log.parent
    assert f"starts afresh in {other.log_.name}" in caplog.text
    assert {"X": "X", "weights": "sample_weight", "seed": "random_state", "scorer": "beta"}.get(
        change, change.split()[0]
    ) in caplog.text

    assert scores(clone(search).fit(*xy)) == first
    assert scores(CHANGES[change](clone(search), *xy)) == scores(other)
    assert len(fits) == 2 * 4 * 2 + checks


def test_another_object_under_the_same_label_gets_no_old_score(search, xy):
    for seed in (1, 2):
        state = Choice({"mine": np.random.RandomState(seed)})
        search.set_params(space={**SPACE, "random_state": state}, estimator__splitter="random")
        search.fit(*xy)
    assert [trial.id for trial in search.history_.top(9)] != []
    assert min(trial.id for trial in search.history_.top(9)) == 4
    assert len(scores(search)) == 4


class Counting:
    """A callback that changes as it is used, as LightGBM's do."""

    def __init__(self):
        self.state = []

    def __call__(self):
        self.state.append(len(self.state))


class Calling(DecisionTreeClassifier):
    def fit(self, X, y, callbacks=()):
        for callback in callbacks:
            callback()
        return super().fit(X, y)


def test_equal_callbacks_go_on_in_the_same_file(search, xy, log):
    search.set_params(estimator=Calling(random_state=0))
    used = Counting()
    first = scores(search.fit(*xy, callbacks=[used]))
    for trials, callback in ((5, used), (6, Counting())):
        search.set_params(trials=trials).fit(*xy, callbacks=[callback])
        assert (search.log_, scores(search)[:4], len(scores(search))) == (log, first, trials)


@pytest.mark.parametrize("place", [0, 2])
def test_a_value_added_to_a_grid_is_the_only_one_fitted(xy, log, fits, place):
    def fit(functions):
        model = make_pipeline(FunctionTransformer(), DecisionTreeClassifier(random_state=0))
        grid = {"functiontransformer__func": functions}
        return EvologSearchCV(model, grid, cv=2, refit=False, log=log).fit(*xy)

    functions = [lambda x: x * 0, lambda x: x[:, :1]]
    fit(functions)
    functions.insert(place, lambda x: x)
    assert (fit(functions).log_, len(fits)) == (log, 3 * 2)


def test_a_search_that_format_1_logged_goes_on_with_its_scores(log):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "format-1-estimator.db", log)
    before = [trial.value for trial in evolog.replay(log).trials]
    space = {"alpha": Float(0.01, 10, log=True), "fit_intercept": [True, False]}
    search = EvologSearchCV(RidgeClassifier(), space, trials=10, cv=3, random_state=0, log=log)
    X, y = load_iris(return_X_y=True)
    assert clone(search).fit(X[:, :2], y).log_ != log
    assert (search.fit(X, y).log_, scores(search)[:8], len(scores(search))) == (log, before, 10)


@pytest.mark.parametrize(
    ("depths", "trials", "says"), [(60, None, True), (60, 9, False), (9, None, False)]
)
def test_it_says_when_it_tries_only_part_of_a_grid(xy, caplog, depths, trials, says):
    grid = {"max_depth": list(range(1, depths + 1))}
    EvologSearchCV(DecisionTreeClassifier(), grid, cv=2, trials=trials, strategy=GA()).fit(*xy)
    notice = "has 60 points, and this search tries 50 of them. To try them all, pass trials=60"
    assert (notice in caplog.text) == says


def test_another_refit_metric_ranks_the_same_trials_anew(search, xy, fits):
    search.set_params(scoring=["precision", "recall"], refit="precision").fit(*xy)
    search.set_params(refit="recall").fit(*xy)

    assert fits.count(45) == 4 * 2
    assert search.history_.best.value == max(search.cv_results_["mean_test_recall"])


def test_a_narrower_space_keeps_the_trials_inside_it_and_gets_its_whole_budget(search, xy, fits):
    before = search.fit(*xy).cv_results_["params"]
    kept = [params for params in before if params["max_depth"] <= 4]
    search.set_params(space={**SPACE, "max_depth": Int(1, 4)}).fit(*xy)

    assert 0 < len(kept) < 4
    assert search.cv_results_["params"][: len(kept)] == kept
    assert len(search.cv_results_["params"]) == 4
    assert max(search.cv_results_["param_max_depth"]) <= 4
    assert len(fits) == (8 - len(kept)) * 2


def test_a_change_that_the_spent_budget_leaves_unused_is_pointed_out(search, xy, caplog):
    search.fit(*xy)
    assert "Raise `trials`" not in caplog.text
    search.set_params(space={**SPACE, "max_depth": Int(1, 30)}).fit(*xy)
    assert "Raise `trials`" in caplog.text


def test_nested_cross_validation_logs_each_outer_fold_apart_and_resumes(search, xy, fits):
    def nested():
        outer = cross_validate(search.set_params(refit=True), *xy, cv=3, return_estimator=True)
        return outer["test_score"].tolist(), {one.log_ for one in outer["estimator"]}

    first = nested()
    assert len(first[1]) == 3
    assert fits.count(30) == 3 * 4 * 2
    assert nested() == first
    assert fits.count(30) == 3 * 4 * 2


def test_clones_that_fit_at_the_same_time_each_get_their_own_scores(search, xy, log):
    X, y = xy
    search.set_params(estimator__random_state=0, cv=2)
    sizes, barrier = [60, 70, 80, 80, 80], Barrier(5)

    def fit(size):
        barrier.wait()
        return clone(search).fit(X[:size], y[:size])

    with ThreadPoolExecutor(5) as threads:
        together = list(threads.map(fit, sizes))

    assert log in {one.log_ for one in together}
    for size, one in zip(sizes, together, strict=True):
        assert scores(one) == scores(clone(search).set_params(log=None).fit(X[:size], y[:size]))
        assert [trial.value for trial in evolog.replay(one.log_).trials] == scores(one)


def test_a_file_that_is_not_its_own_is_left_alone(search, xy, log):
    log.write_text("my notes")
    with pytest.raises(LogError):
        search.fit(*xy)
    assert log.read_text() == "my notes"

    log.unlink()
    plain = evolog.minimize(lambda params: 1.0, SPACE, trials=2, strategy=GA(), log=log)
    assert search.fit(*xy).log_ != log
    assert evolog.replay(log).events == plain.events


KILLED = """
    import os, sys
    from sklearn.datasets import load_iris
    from sklearn.tree import DecisionTreeClassifier
    from evolog import Float
    from evolog.sklearn import EvologSearchCV
    from evolog.strategies import DE

    def score(model, X, y):
        with open("fits", "a") as file:
            file.write(".")
        if os.path.getsize("fits") == 11:
            os.kill(os.getpid(), 9)
        return model.score(X, y)

    for log in ("run.db", None):
        search = EvologSearchCV(
            DecisionTreeClassifier(max_features=1), {"ccp_alpha": Float(0, 0.1)}, trials=10,
            strategy=DE(population=4), cv=2, scoring=score, random_state=0, log=log,
        ).fit(*load_iris(return_X_y=True, as_frame=True))
        print(search.cv_results_["params"], search.cv_results_["mean_test_score"].tolist())
"""


def test_a_kill_costs_only_the_trial_in_flight(script, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    assert script(KILLED).wait() == -9
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    output, errors = script(KILLED).communicate()

    resumed, unbroken = output.splitlines()
    assert (resumed, errors) == (unbroken, "")
    assert len((tmp_path / "fits").read_text()) == 11 + 10 + 20


def test_a_search_learns_from_a_log_or_a_history_and_a_default_grid_has_no_need(xy, tmp_path, log):
    def fitted(space=SPACE, **options):
        search = EvologSearchCV(DecisionTreeClassifier(), space, trials=3, cv=2, random_state=0)
        return clone(search.set_params(**options)).fit(*xy)

    past = fitted(log=tmp_path / "past.db", trials=6)
    warm = fitted(log=log, learn_from=[past.log_])
    assert len(warm.cv_results_["params"]) == 3
    assert warm.cv_results_["params"] != past.cv_results_["params"][:3]
    assert warm.cv_results_["params"] == fitted(learn_from=[past.history_]).cv_results_["params"]
    past.log_.unlink()
    assert fitted(log=log, learn_from=[past.log_], trials=4).log_ == log
    small = fitted({"max_depth": [1, 2]}, learn_from=[warm.history_])
    assert small.history_.strategy.name == "grid"
