"""scikit-learn's own checks of what an estimator must do."""

import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from evolog.sklearn import EvologFeatureSelector, EvologSearchCV
from evolog.strategies import GA

pytestmark = pytest.mark.filterwarnings("ignore")

SMALL = {"cv": 2, "random_state": 0}


@parametrize_with_checks(
    [
        EvologSearchCV(LogisticRegression(), {"C": [0.1, 1.0]}, **SMALL),
        EvologSearchCV(Ridge(), {"alpha": [0.1, 1.0]}, error_score="raise", **SMALL),
        EvologFeatureSelector(LogisticRegression(), trials=2, strategy=GA(population=2), **SMALL),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
