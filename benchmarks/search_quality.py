"""The best cross-validated score after equally many fits, beside scikit-learn's other searches.

python -m benchmarks.search_quality
"""

import random
import statistics
import sys
import warnings
from contextlib import suppress

import numpy as np
from scipy import stats
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

from benchmarks import harness
from evolog import Choice, Float, Int
from evolog.sklearn import EvologSearchCV

TRIALS, FOLDS = 60, 3


def digits(count):
    return [array[:count] for array in datasets.load_digits(return_X_y=True)]


def steps(model, **before):
    return Pipeline([*before.items(), ("m", model)])


PAIRS = {
    "SVC, digits": (
        SVC(),
        lambda: digits(450),
        {
            "C": Float(1e-3, 1e3, log=True),
            "gamma": Float(1e-6, 1, log=True),
            "kernel": Choice(["rbf", "sigmoid"]),
        },
    ),
    "PCA and neighbours, digits": (
        steps(KNeighborsClassifier(), pca=PCA(svd_solver="covariance_eigh")),
        lambda: digits(450),
        {
            "pca__n_components": Int(2, 50),
            "pca__whiten": Choice([False, True]),
            "m__n_neighbors": Int(1, 50),
            "m__weights": Choice(["uniform", "distance"]),
        },
    ),
    "Tree, breast cancer": (
        DecisionTreeClassifier(random_state=0),
        lambda: datasets.load_breast_cancer(return_X_y=True),
        {
            "criterion": Choice(["gini", "entropy"]),
            "max_depth": Int(1, 12),
            "min_samples_leaf": Int(1, 50),
            "max_features": Float(0.05, 1),
            "ccp_alpha": Float(1e-5, 0.1, log=True),
        },
    ),
    "SVR, Friedman 1": (
        SVR(max_iter=20_000),
        lambda: datasets.make_friedman1(300, noise=1, random_state=0),
        {
            "C": Float(0.01, 1e3, log=True),
            "gamma": Float(1e-3, 10, log=True),
            "epsilon": Float(0.01, 10, log=True),
        },
    ),
    "Kernel ridge, diabetes": (
        KernelRidge(),
        lambda: datasets.load_diabetes(return_X_y=True),
        {
            "alpha": Float(1e-6, 100, log=True),
            "gamma": Float(1e-3, 100, log=True),
            "kernel": Choice(["rbf", "laplacian"]),
        },
    ),
    "Elastic net, diabetes": (
        steps(ElasticNet(max_iter=200), poly=PolynomialFeatures(), scale=StandardScaler()),
        lambda: datasets.load_diabetes(return_X_y=True),
        {
            "poly__degree": Int(1, 3),
            "m__alpha": Float(1e-3, 100, log=True),
            "m__l1_ratio": Float(0.01, 1),
        },
    ),
}


class Spent(BaseException):
    """Ends a search that has no budget in fits. It passes the searches' own error handling."""


def with_evolog(model, space, seed, **shared):
    return EvologSearchCV(model, space, trials=TRIALS, random_state=seed, **shared)


def randomized(model, space, seed, **shared):
    def distribution(p):
        if isinstance(p, Choice):
            return p.values
        if isinstance(p, Int):
            return stats.randint(p.low, p.high + 1)
        return stats.loguniform(p.low, p.high) if p.log else stats.uniform(p.low, p.high - p.low)

    space = {name: distribution(parameter) for name, parameter in space.items()}
    return RandomizedSearchCV(model, space, n_iter=TRIALS, random_state=seed, **shared)


def genetic(model, space, seed, **shared):
    sys.modules["tensorflow"] = None  # it would load that for a TensorBoard callback
    from sklearn_genetic import GASearchCV
    from sklearn_genetic.space import Categorical, Continuous, Integer

    def dimension(p):
        if isinstance(p, Choice):
            return Categorical(p.values)
        if isinstance(p, Int):
            return Integer(p.low, p.high)
        return Continuous(p.low, p.high, distribution="log-uniform" if p.log else "uniform")

    space = {name: dimension(parameter) for name, parameter in space.items()}
    random.seed(seed)  # after the dimensions, which reseed it
    np.random.seed(seed)
    return GASearchCV(model, param_grid=space, verbose=False, **shared)


ENTRANTS = {
    "evolog": with_evolog,
    "RandomizedSearchCV": randomized,
    "GASearchCV": genetic,
    "GASearchCV, population 10": lambda *given, **more: genetic(*given, population_size=10, **more),
}


def best_score(entrant, pair, seed):
    """The scorer sees every fit, so the same count and the same mean apply to every search."""
    model, load, space = PAIRS[pair]
    data, scores = load(), []

    def score(fitted, X, y):
        if len(y) > len(data[1]) / 2:  # GASearchCV always scores the training rows too
            return 0.0
        if len(scores) == TRIALS * FOLDS:
            raise Spent
        scores.append(fitted.score(X, y))
        return scores[-1]

    cv = KFold(FOLDS, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"), suppress(Spent):
        ENTRANTS[entrant](model, space, seed, cv=cv, scoring=score, refit=False).fit(*data)
    assert len(scores) == TRIALS * FOLDS, (entrant, pair, len(scores))
    return np.reshape(scores, (TRIALS, FOLDS)).mean(axis=1).max()


def main():
    parser = harness.parser(__doc__, ENTRANTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = parser.parse_args()
    entrants, seeds = options.entrants, options.seeds
    cases = [(entrant, pair, seed) for entrant in entrants for pair in PAIRS for seed in seeds]
    best = harness.measure(best_score, cases, options)

    def row(name, value):
        cells = ([value(entrant, seed) for seed in seeds] for entrant in entrants)
        return [name, *(harness.mean_and_error(cell, 4) for cell in cells)]

    def average(entrant, seed):
        return statistics.fmean(best[entrant, pair, seed] for pair in PAIRS)

    rows = [row(pair, lambda e, seed, pair=pair: best[e, pair, seed]) for pair in PAIRS]
    rows.append(row("Average", average))
    rows.append(row(f"Behind {entrants[0]}", lambda e, s: average(entrants[0], s) - average(e, s)))
    harness.print_table(["Model and data", *entrants], rows)


if __name__ == "__main__":
    main()
