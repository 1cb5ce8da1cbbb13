"""Folds on several workers: the same results, timeouts, pruning and a cluster."""

import os
import threading
import time
import warnings

import numpy as np
import psutil
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.tree import DecisionTreeClassifier

from evolog import Float, Int
from evolog.evaluators import Dask, Threads
from evolog.pruners import Median
from evolog.sklearn import EvologSearchCV
from evolog.stop import Target
from evolog.strategies import DE, GA, Bayes, Grid, Random
from evolog.strategies.schedules import Exponential

SPACE = {"max_depth": Int(1, 8), "min_weight_fraction_leaf": Float(0, 0.4)}
TREE = DecisionTreeClassifier(max_features=2, random_state=0)


class Acting(ClassifierMixin, BaseEstimator):
    """Calls `act(mood, X)` as it fits, and scores what that returns."""

    def __init__(self, act=None, mood=0):
        self.act = act
        self.mood = mood

    def fit(self, X, y):
        self.score_ = self.act(self.mood, X)
        return self

    def score(self, X, y):
        return self.score_


def test_random_state_gives_the_same_result_in_place_and_in_processes(xy, same_results):
    unseeded = DecisionTreeClassifier(max_features=1)
    strategy = GA(population=5, mutation=Exponential(0.1, 0.5, 0.3))
    search = EvologSearchCV(unseeded, SPACE, trials=20, strategy=strategy, cv=3, random_state=3)
    before = np.random.get_state()[1].copy()
    serial, parallel = (clone(search).set_params(n_jobs=n).fit(*xy) for n in (None, 2))

    same_results(parallel, serial)
    assert list(parallel.predict(xy[0])) == list(serial.predict(xy[0]))
    assert (np.random.get_state()[1] == before).all()
    other = clone(search).set_params(random_state=4).fit(*xy)
    assert other.cv_results_["params"] != serial.cv_results_["params"]


@pytest.mark.parametrize(
    "keywords",
    [
        {"strategy": Bayes(initial=3), "trials": 11},
        {"strategy": DE(population=4), "trials": 16},
        {"strategy": Random(), "trials": 10},
        {"strategy": Random(), "trials": 24, "pruner": Median(trials=2)},
    ],
    ids=["bayes", "de", "random", "pruned"],
)
def test_the_order_in_which_folds_end_changes_nothing(xy, same_results, keywords):
    def dawdle(model, X, y):
        time.sleep(0.02 * (model.max_depth % 3 == 0))
        return model.score(X, y)

    search = EvologSearchCV(TREE, SPACE, cv=2, random_state=0, **keywords)
    wide = clone(search).set_params(evaluator=Threads(), n_jobs=9, scoring=dawdle)
    same_results(wide.fit(*xy), search.fit(*xy))


def test_folds_fill_more_slots_than_the_window_has_trials(xy):
    everyone = threading.Barrier(6)
    model = Acting(lambda mood, X: everyone.wait(60) * 0.0)
    search = EvologSearchCV(model, {"mood": range(4)}, cv=3, window=2, refit=False)
    search.set_params(evaluator=Threads(), n_jobs=6, error_score="raise").fit(*xy)
    assert search.cv_results_["mean_test_score"].tolist() == [0] * 4


def test_a_slow_trial_holds_up_no_other(xy):
    last = threading.Event()

    def act(mood, X):
        if mood == 30:
            last.set()
        return float(last.wait(60)) if mood == 0 else 0.0

    search = EvologSearchCV(Acting(act), {"mood": range(31)}, cv=2, refit=False, random_state=0)
    assert search.set_params(evaluator=Threads(), n_jobs=3).fit(*xy).best_score_ == 1


class Counted(list):
    """Rows that leave a mark each time that they are unpickled."""

    def __setstate__(self, state):
        with state["file"].open("a") as file:
            print(os.getpid(), file=file)


def test_workers_get_the_data_once_and_the_warning_filters(xy, tmp_path):
    rows = Counted(xy[0].tolist())
    rows.file = tmp_path / "arrivals"

    def act(mood, X):
        if mood == 7:
            warnings.warn("heed this", RuntimeWarning, stacklevel=1)
        return mood

    search = EvologSearchCV(Acting(act), {"mood": range(8)}, cv=2, n_jobs=2, refit=False)
    with pytest.warns(FitFailedWarning, match="heed this"):  # noqa: PT031
        warnings.filterwarnings("error", "heed")
        search.fit(rows, xy[1])

    workers = rows.file.read_text().split()
    assert len(set(workers)) == len(workers) in (1, 2)
    assert search.best_params_ == {"mood": 6}


def test_a_hang_or_a_crash_costs_only_its_own_trial(xy):
    def act(mood, X):
        while mood == "hang":
            time.sleep(1)
        return os._exit(3) if mood == "crash" and len(X) == 44 else -1.0

    space = {"mood": ["hang", "crash", "work"]}
    halves = [(np.arange(n), np.arange(n, 90)) for n in (45, 44)]
    search = EvologSearchCV(Acting(act), space, cv=halves, timeout=3, refit=False)
    with pytest.warns(FitFailedWarning, match="timeout of 3 s"):
        search.fit(*xy)

    hang, crash, _ = search.history_.trials
    assert (hang.status, crash.status) == ("timed_out", "failed")
    assert hang.duration < 6  # its second fold never began
    np.testing.assert_equal(search.cv_results_["split0_test_score"], [np.nan, -1, -1])
    assert search.cv_results_["rank_test_score"].tolist() == [2, 2, 1]


def test_a_pruned_trial_skips_its_other_folds_and_ranks_last(xy):
    fits = []
    model = Acting(lambda mood, X: fits.append(mood) or mood)
    search = EvologSearchCV(model, {"mood": [5, 6, 1, 7]}, cv=3, pruner=Median(trials=2))
    search.set_params(error_score=100, refit=False).fit(*xy)

    assert fits == [5, 5, 5, 6, 6, 6, 1, 7, 7, 7]
    assert search.history_.trials[2].status == "pruned"
    assert search.history_.trials[3].reports == {1: 7, 2: 7}
    np.testing.assert_equal(search.cv_results_["split0_test_score"], [5, 6, 1, 7])
    np.testing.assert_equal(search.cv_results_["mean_test_score"], [5, 6, np.nan, 7])
    assert search.cv_results_["rank_test_score"].tolist() == [3, 2, 4, 1]


def test_budgets_starting_points_and_stop_rules(xy):
    search = EvologSearchCV(Acting(lambda mood, X: mood), {"mood": range(60)}, cv=2, refit=False)

    assert search.set_params(strategy=Grid()).fit(*xy).best_score_ == 59
    assert len(search.set_params(strategy=Random()).fit(*xy).history_.trials) == 50
    search.set_params(strategy=None, start_from=[{"mood": 3}, {"mood": 58}], stop=Target(55))
    assert search.fit(*xy).cv_results_["params"] == [{"mood": 3}, {"mood": 58}]
    assert search.history_.strategy.name == "bayes"


def test_on_a_dask_cluster_the_result_is_the_same_and_the_log_stays_here(
    xy, same_results, log, start, until, tmp_path
):
    distributed = pytest.importorskip("distributed")
    address = tmp_path / "scheduler.json"
    options = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    options += ["--scheduler-file", address]
    start("-m", "distributed.cli.dask_scheduler", "--port", "0", *options)
    worker = start("-m", "distributed.cli.dask_worker", "--no-nanny", "--nthreads", 2, *options)
    until(address.exists)

    def where(model, X, y):
        parents = [process.pid for process in psutil.Process().parents()]
        return {"accuracy": model.score(X, y), "remote": float(pid in parents)}

    pid = worker.pid
    search = EvologSearchCV(
        TREE, SPACE, trials=8, strategy=GA(population=3), cv=2, scoring=where, refit="accuracy"
    ).set_params(random_state=0)
    with distributed.Client(scheduler_file=str(address), set_as_default=False) as client:
        client.wait_for_workers(1)
        remote = clone(search.set_params(evaluator=Dask(client), log=log)).fit(*xy)

    assert set(remote.cv_results_["mean_test_remote"]) == {1}
    local = clone(search).set_params(evaluator=None, log=None).fit(*xy)
    for key in ("params", "mean_test_accuracy"):
        assert list(remote.cv_results_[key]) == list(local.cv_results_[key])
    same_results(search.set_params(evaluator=None).fit(*xy), remote)
