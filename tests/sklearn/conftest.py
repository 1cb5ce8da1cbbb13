import numpy as np
import pytest
from sklearn.datasets import make_classification


@pytest.fixture(scope="session")
def xy():
    return make_classification(90, 6, n_informative=3, flip_y=0.1, weights=[0.65], random_state=0)


@pytest.fixture(scope="session")
def same_results():
    """Asserts that two searches have the same `cv_results_`, apart from the times."""

    def compare(ours, theirs):
        assert list(ours.cv_results_) == list(theirs.cv_results_)
        for key, expected in theirs.cv_results_.items():
            found = ours.cv_results_[key]
            if key == "params":
                assert list(map(repr, found)) == list(map(repr, expected))
                continue
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype), key
            if key.startswith("param_"):
                assert repr(found.tolist()) == repr(expected.tolist())
            elif not key.endswith("_time"):
                np.testing.assert_allclose(found, expected, rtol=1e-12, err_msg=key)
        for name in ("best_index_", "best_score_", "n_splits_", "multimetric_"):
            assert getattr(ours, name, "absent") == getattr(theirs, name, "absent"), name

    return compare
