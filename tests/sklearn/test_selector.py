import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import evolog
from evolog import UsageError
from evolog.engine.state.events import Opened
from evolog.evaluators import Threads
from evolog.sklearn import CappedGA, EvologFeatureSelector
from evolog.strategies import DE, GA


def signal_in(columns, count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, count))
    return X, X[:, columns].sum(axis=1) + rng.normal(0, 0.1, 80)


def selector(**keywords):
    return EvologFeatureSelector(LinearRegression(), **{"cv": 2, "random_state": 0, **keywords})


def test_it_finds_the_few_features_that_matter_among_many_and_never_exceeds_the_cap():
    X, y = signal_in([3, 17, 31], 40)
    found = selector(max_features=3, trials=300).fit(X, y)

    assert found.get_support(indices=True).tolist() == [3, 17, 31]
    assert set(found.cv_results_["n_features"]) <= {1, 2, 3}
    assert len({mask.tobytes() for mask in found.cv_results_["param_features"]}) == 300
    expected = cross_val_score(LinearRegression(), found.transform(X), y, cv=2).mean()
    assert found.best_score_ == pytest.approx(expected)


@pytest.mark.parametrize(("count", "cap", "masks"), [(4, None, 15), (30, 1, 30), (6, 2, 21)])
def test_few_masks_are_each_tried_once_and_the_empty_one_never(count, cap, masks):
    found = selector(max_features=cap).fit(*signal_in([2], count))

    assert len(found.cv_results_["params"]) == masks
    assert min(found.cv_results_["n_features"]) == 1
    assert found.support_[2]


def test_of_equally_good_masks_it_takes_the_smallest():
    y = np.arange(40) % 2
    X = np.column_stack([np.zeros(40), y, np.ones(40)])
    found = EvologFeatureSelector(DecisionTreeClassifier(), cv=2, random_state=0).fit(X, y)
    assert (found.support_.tolist(), found.n_features_) == ([False, True, False], 1)


def test_frames_keep_their_names_through_a_pipeline_and_a_pickle():
    X, y = signal_in([1], 3)
    frame = pd.DataFrame(X, columns=["age", "dose", "town"])
    frame.loc[5, "age"] = np.nan
    imputing = EvologFeatureSelector(make_pipeline(SimpleImputer(), Ridge()), max_features=1, cv=2)
    pipeline = make_pipeline(imputing, Ridge()).set_output(transform="pandas").fit(frame, y)

    again = pickle.loads(pickle.dumps(pipeline))
    assert list(again[0].transform(frame)) == list(again[0].get_feature_names_out()) == ["dose"]
    assert again[0].history_.best.params == {"age": False, "dose": True, "town": False}
    assert again.score(frame, y) > 0.9


def test_sparse_input_groups_and_weights():
    X, y = signal_in([1], 3)
    y[:30] = X[:30, 2] * 9
    given = {"groups": np.arange(80) % 4, "sample_weight": (np.arange(80) >= 30) + 1e-9}
    found = selector(max_features=1, cv=GroupKFold(2)).fit(sparse.csc_array(X), y, **given)

    assert found.support_.tolist() == [False, True, False]
    assert selector(max_features=1, cv=found.cv).fit(X, y, groups=given["groups"]).support_[2]


def test_a_logged_selection_resumes_to_the_same_result_on_more_workers(log):
    X, y = signal_in([3, 7], 12)
    whole = selector(max_features=4, trials=24, strategy=GA(population=6))
    resumed = clone(whole).set_params(log=log, trials=11).fit(X, y)
    resumed.set_params(trials=24, evaluator=Threads(), n_jobs=4).fit(X, y)

    for key in ("n_features", "mean_test_score"):
        assert resumed.cv_results_[key].tolist() == whole.fit(X, y).cv_results_[key].tolist()
    assert (resumed.log_, len(resumed.history_.run_state.every(Opened))) == (log, 2)
    assert evolog.verify(log, strategies=[CappedGA]).ok


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_features": 0}, "max_features=0"),
        ({"max_features": 0.5}, "max_features=0.5"),
        ({"trials": 0}, "trials=0"),
        ({"strategy": DE()}, "must be a GA"),
        ({"scoring": ["r2", "max_error"]}, "one metric"),
    ],
)
def test_bad_settings_are_refused_by_name(keywords, message):
    with pytest.raises(UsageError, match=message):
        selector(**keywords).fit(*signal_in([0], 3))
