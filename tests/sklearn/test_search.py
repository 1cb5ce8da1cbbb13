"""EvologSearchCV beside GridSearchCV: the same call gives the same answer."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import evolog
from evolog import Float, UsageError
from evolog.sklearn import EvologSearchCV
from evolog.strategies import Random

TREE = DecisionTreeClassifier(random_state=0)
GRID = {"max_depth": [1, 2, None], "criterion": ["gini", "entropy"]}
C = {"C": [0.01, 0.1, 10]}
WEIGHTS = np.random.default_rng(0).uniform(0.1, 5, 90)
GROUPS = np.arange(90) % 7


@pytest.fixture
def both(same_results):
    def fit(estimator, space, data, fit_params=(), cv=3, **keywords):
        ours, theirs = (
            kind(estimator, space, cv=cv, **keywords).fit(*data, **dict(fit_params))
            for kind in (EvologSearchCV, GridSearchCV)
        )
        same_results(ours, theirs)
        return ours, theirs

    return fit


def test_results_attributes_and_methods_are_those_of_grid_search(both, xy):
    ours, theirs = both(LogisticRegression(), C, xy, return_train_score=True)

    X, y = xy
    assert ours.best_params_ == theirs.best_params_
    assert ours.score(X, y) == theirs.score(X, y)
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        np.testing.assert_array_equal(getattr(ours, name)(X), getattr(theirs, name)(X))
    assert not hasattr(ours, "transform")
    assert (list(ours.classes_), ours.n_features_in_) == ([0, 1], 6)
    assert ours.refit_time_ > 0
    assert ours.history_.best.value == ours.best_score_
    assert ours.history_.stop_reason == "exhausted"


def test_ties_share_a_rank_and_the_first_wins(both, xy):
    ours, _ = both(TREE, {"max_depth": [30, 1, 40, 1000], "min_samples_leaf": range(1, 9, 4)}, xy)
    ranks = list(ours.cv_results_["rank_test_score"])
    assert len(set(ranks)) < len(ranks)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_weights_reach_the_splitter_the_fit_the_scorer_and_the_refit(both, xy, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        model, scorer = LogisticRegression(), make_scorer(accuracy_score)
        if routing:
            model.set_fit_request(sample_weight=True)
            scorer.set_score_request(sample_weight=True)
        given = {"groups": GROUPS, "sample_weight": WEIGHTS}
        ours, theirs = both(model, C, xy, given, cv=GroupKFold(3), scoring=scorer)
        if routing:
            weighted = ours.score(*xy, sample_weight=WEIGHTS)
            assert weighted == theirs.score(*xy, sample_weight=WEIGHTS) != ours.score(*xy)

    np.testing.assert_array_equal(ours.best_estimator_.coef_, theirs.best_estimator_.coef_)
    unweighted = LogisticRegression(**ours.best_params_).fit(*xy)
    assert not np.allclose(ours.best_estimator_.coef_, unweighted.coef_)


def test_routing_follows_aliases_into_workers_and_refuses_what_nobody_asked_for(same_results, xy):
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight="importance")
        space, given = {"logisticregression__C": [0.01, 1]}, {"importance": WEIGHTS}
        keywords = {"cv": 3, "scoring": "neg_log_loss"}
        ours = EvologSearchCV(make_pipeline(model), space, n_jobs=2, **keywords).fit(*xy, **given)
        same_results(ours, GridSearchCV(make_pipeline(model), space, **keywords).fit(*xy, **given))

        undecided = LogisticRegression().set_fit_request(sample_weight=None)
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            EvologSearchCV(undecided, C).fit(*xy, sample_weight=WEIGHTS)


@pytest.mark.parametrize("scoring", [None, "f1", ["accuracy", "neg_max_error"]], ids=str)
def test_weights_reach_each_scorer_that_takes_them(both, xy, scoring):
    refit = scoring[0] if isinstance(scoring, list) else True
    both(TREE, GRID, xy, {"sample_weight": WEIGHTS}, scoring=scoring, refit=refit)


@pytest.mark.parametrize(
    "scoring",
    [
        lambda model, X, y: model.score(X, y),
        make_scorer(lambda y, predicted: np.mean(y == predicted)),
        "neg_max_error",
    ],
    ids=["function", "made", "named"],
)
def test_a_scorer_that_takes_no_weights_is_pointed_out(xy, scoring):
    search = EvologSearchCV(TREE, GRID, cv=2, scoring=scoring)
    with pytest.warns(UserWarning, match="fits are weighted and scores are not"):
        search.fit(*xy, sample_weight=WEIGHTS)


def two_metrics(model, X, y):
    return {"accuracy": model.score(X, y), "f1": f1_score(y, model.predict(X))}


@pytest.mark.parametrize(
    "scoring", [{"accuracy": "accuracy", "f1": "f1"}, ["accuracy", "f1"], two_metrics]
)
def test_all_metrics_are_reported_and_the_refit_one_is_optimized(both, xy, scoring):
    ours, theirs = both(TREE, GRID, xy, scoring=scoring, refit="f1", return_train_score=True)

    assert ours.score(*xy) == theirs.score(*xy)
    assert ours.history_.objective.goals.directions == {"mean_test_f1": "maximize"}
    assert ours.history_.best.value == pytest.approx(max(ours.cv_results_["mean_test_f1"]))


def test_refit_may_be_a_callable_or_false(both, xy):
    ours, _ = both(TREE, GRID, xy, scoring=["accuracy", "f1"], refit=lambda results: 4)
    assert ours.best_estimator_.max_depth == ours.cv_results_["params"][4]["max_depth"]

    ours, _ = both(TREE, GRID, xy, scoring=["accuracy", "f1"], refit=False)
    assert not hasattr(ours, "best_params_")
    ours, theirs = both(TREE, GRID, xy, refit=False)
    assert ours.best_params_ == theirs.best_params_
    assert not hasattr(ours, "predict")
    with pytest.raises(AttributeError, match="refit=False"):
        ours.score(*xy)
    with pytest.raises(IndexError, match="out of range"):
        EvologSearchCV(TREE, GRID, cv=2, refit=lambda results: 6).fit(*xy)


def test_a_list_of_grids_may_swap_the_steps_of_a_pipeline(both, xy):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", GaussianNB())])
    svm = SVC()
    grids = [
        {"model": [svm], "model__C": [0.1, 10.0]},
        {"model": [TREE], "model__max_depth": [1, 3], "scale": ["passthrough", StandardScaler()]},
        {},
    ]
    ours, _ = both(pipeline, grids, xy)
    assert len(ours.cv_results_["params"]) == 7
    assert svm.C == 1.0
    assert not hasattr(svm, "support_")


def test_frames_sparse_matrices_lists_and_kernels(both, xy):
    X, y = xy
    frame = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(90)[::-1])
    frame["town"] = pd.Categorical(np.where(X[:, 0] > 0, "north", "south"))
    encode = ColumnTransformer([("town", OneHotEncoder(), ["town"])], remainder="passthrough")
    pipeline = Pipeline([("encode", encode), ("tree", TREE)])
    labels = pd.Series(np.array(["no", "yes"])[y], index=frame.index)
    ours, _ = both(pipeline, {"tree__max_depth": [1, 3]}, (frame, labels))
    assert list(ours.feature_names_in_) == list(frame)

    both(TREE, GRID, (sparse.coo_array(X), y))
    both(TREE, GRID, (X.tolist(), y.tolist()), {"sample_weight": WEIGHTS.tolist()})
    both(SVC(kernel="precomputed"), C, (X @ X.T, y))


def test_estimators_without_targets_and_their_methods(both, xy):
    X, _ = xy
    ours, theirs = both(PCA(), {"n_components": [1, 3]}, (X,))
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
    assert ours.inverse_transform(ours.transform(X)).shape == X.shape
    ours, theirs = both(KernelDensity(), {"bandwidth": [0.3, 1.0]}, (X,))
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X))


@pytest.mark.parametrize("error_score", [np.nan, 0.25])
@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_failed_fits_get_the_error_score_even_if_the_first_dozen_fail(both, xy, error_score):
    space = {"max_depth": [*range(-12, 0), 1, 2]}
    with pytest.warns(FitFailedWarning, match="24 fits failed out of a total of 28") as caught:
        ours, _ = both(TREE, space, xy, cv=2, error_score=error_score)

    assert "'max_depth' parameter" in str(caught[0].message)
    assert [t.status for t in ours.history_.trials] == ["failed"] * 12 + ["done"] * 2


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_a_failed_score_gets_the_error_score(both, xy):
    with pytest.warns(UserWarning, match="Scoring failed") as caught:
        both(KNeighborsClassifier(), {"n_neighbors": [3, 80]}, xy, scoring="accuracy")
    assert "Scoring failed in 3 folds" in str(caught[0].message)


def test_when_every_fit_fails_the_cause_is_raised(xy):
    with pytest.raises(ValueError, match=r"(?s)All the 2 trials failed.*'max_depth' parameter"):
        EvologSearchCV(TREE, {"max_depth": [-1, -2]}).fit(*xy)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_error_score_raise_gives_the_exception_itself(xy, n_jobs):
    search = EvologSearchCV(TREE, GRID, scoring=lambda *_: {}["gone"], error_score="raise")
    with pytest.raises(KeyError, match="gone") as caught:
        search.set_params(n_jobs=n_jobs).fit(*xy)
    assert "<lambda>" in str(caught.value.__cause__)


def test_clone_pickle_and_a_place_inside_a_pipeline(xy):
    X, y = xy
    search = EvologSearchCV(
        LogisticRegression(), {"C": Float(0.01, 10, log=True)}, trials=3, strategy=Random(), cv=2
    )
    with pytest.raises(NotFittedError):
        search.predict(X)
    pipeline = make_pipeline(StandardScaler(), search)
    pipeline = clone(pipeline).set_params(evologsearchcv__estimator__max_iter=77).fit(X, y)

    again = pickle.loads(pickle.dumps(pipeline))
    assert list(again.predict(X)) == list(pipeline.predict(X))
    assert again[-1].best_estimator_.max_iter == 77
    assert again[-1].history_.trials == pipeline[-1].history_.trials
    assert min(cross_val_score(pipeline, X, y, cv=2, scoring="roc_auc")) > 0.6
    assert is_classifier(search)
    assert is_regressor(EvologSearchCV(Ridge(), {}))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"estimator": DecisionTreeClassifier}, "takes an estimator"),
        ({"space": {"depth": [1]}}, "Invalid parameter 'depth'.*max_depth"),
        ({"space": {"max_depth": 3}}, "Give a list"),
        ({"space": {"criterion": "gini"}}, "Give a list"),
        ({"space": {"max_depth": []}}, "Give a list"),
        ({"space": "max_depth"}, "must be a dict"),
        ({"trials": 0}, "trials=0"),
        ({"n_jobs": 0}, "n_jobs=0"),
        ({"random_state": -1}, "random_state=-1"),
        ({"error_score": "skip"}, "error_score='skip'"),
        ({"timeout": 0}, "timeout=0"),
        ({"window": 0}, "window=0"),
        ({"pruner": "median"}, "pruner='median'"),
        ({"strategy": "bayes"}, "bayes"),
        ({"evaluator": "dask"}, "evaluator='dask'"),
        ({"evaluator": evolog.evaluators.Threads(), "timeout": 3}, "to the evaluator"),
        ({"scoring": ["f1", "accuracy"]}, "refit must be one of"),
        ({"scoring": two_metrics, "refit": "recall"}, "refit must be one of"),
        ({"cv": iter([])}, "gave no splits"),
        ({"log": 3}, "log=3"),
    ],
)
def test_bad_settings_are_refused_by_name(xy, keywords, message):
    search = EvologSearchCV(**{"estimator": TREE, "space": GRID, "cv": KFold(2), **keywords})
    with pytest.raises(UsageError, match=message):
        search.fit(*xy)
