import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from evolog.fingerprint.reader import digest

X = np.arange(12.0).reshape(4, 3)
FACTOR = 2


def scaled(x):
    return [FACTOR * part for part in x]


def frozen(y):
    return FrozenEstimator(DecisionTreeClassifier(random_state=0).fit(X, y))


def in_pieces():
    frame = pd.DataFrame({0: X[:, 0]})
    frame[1], frame[2] = X[:, 1], X[:, 2]
    return frame


def power(n):
    return FunctionTransformer(lambda x: x**n)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (X, np.asfortranarray(X)),
        (X[::2], X[::2].copy()),
        ([X, X], [X, X.copy()]),
        (pd.DataFrame(X), in_pieces()),
        (sparse.csr_array(X), sparse.csr_array(sparse.coo_array(X[::-1])).tocsr()[::-1]),
        ({1, 9, 17}, {17, 9, 1}),
        (power(2), clone(power(2))),
        (frozen([0, 1, 0, 1]), frozen([0, 1, 0, 1])),
        (threading.Lock(), threading.Lock()),
    ],
)
def test_the_same_content_has_the_same_digest(one, other):
    assert digest(one) == digest(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, 1.0),
        (1, True),
        (["ab", "c"], ["a", "bc"]),
        ([[1], 2], [[1, 2]]),
        (X, X.reshape(3, 4)),
        (np.zeros(4, np.int64), np.zeros(4)),
        (np.arange(5000), np.where(np.arange(5000) == 2500, 0, np.arange(5000))),
        (np.array(["a", None]), np.array(["b", None])),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0])),
        (pd.DataFrame(X), pd.DataFrame(X, columns=list("abc"))),
        (pd.Series(["a", "b"]), pd.Series(["a", "b"], dtype="category")),
        (sparse.csr_array(np.eye(3)), sparse.csr_array(np.eye(3)[::-1])),
        (power(2), power(3)),
        (lambda x: x + 1, lambda x: x - 1),
        (FunctionTransformer(np.log), FunctionTransformer(np.exp)),
        (make_scorer(fbeta_score, beta=1), make_scorer(fbeta_score, beta=2)),
        (StandardScaler(), StandardScaler().set_output(transform="pandas")),
        (frozen([0, 1, 0, 1]), frozen([0, 0, 1, 1])),
    ],
)
def test_other_content_has_another(one, other):
    assert digest(one) != digest(other)


def test_a_function_is_read_with_the_globals_that_it_uses(monkeypatch):
    before = digest(scaled)
    monkeypatch.setitem(scaled.__globals__, "X", None)
    assert digest(scaled) == before
    monkeypatch.setitem(scaled.__globals__, "FACTOR", 3)
    assert digest(scaled) != before


def test_what_a_function_writes_to_is_no_part_of_it():
    def make(weights):
        calls, seen, tally = 0, [], {"calls": 0}

        def score(x):
            nonlocal calls
            calls += 1
            tally["calls"] += 1
            seen.append(weights[0])
            return x * weights[0]

        return score

    used = make([2])
    used(1)
    assert digest(used) == digest(make([2])) != digest(make([3]))


def test_a_value_may_hold_itself():
    one, other = [1], [2]
    one.append(one)
    other.append(other)
    assert digest(one) != digest(other)


def test_a_new_version_of_scikit_learn_changes_no_estimators_digest(monkeypatch):
    before = digest(StandardScaler())
    for module in ("sklearn", "sklearn.base"):
        monkeypatch.setattr(f"{module}.__version__", "99.0")
    assert digest(StandardScaler()) == before
