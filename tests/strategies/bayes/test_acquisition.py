from functools import partial

import numpy as np
import pytest
from scipy.stats import norm

from evolog.strategies.bayes import acquisition

TERMS = {
    "improvement": partial(acquisition.log_improvement, best=0.3),
    "bound": partial(acquisition.log_confidence_bound, best=0.3, kappa=2.0),
    "chance": partial(acquisition.log_chance, limit=0.3),
    "deviation": acquisition.log_deviation,
}


def log_improvement(z):
    return acquisition.log_improvement(-z, np.ones_like(z), best=0.0)


def test_log_improvement_is_the_logarithm_of_the_closed_form():
    z = np.linspace(-8, 60, 200)
    assert log_improvement(z)[0] == pytest.approx(np.log(norm.pdf(z) + z * norm.cdf(z)), abs=1e-8)


def test_log_improvement_follows_its_asymptote_where_the_closed_form_underflows():
    z = -np.geomspace(40, 1e4, 30)
    value, by_mean, _ = log_improvement(z)
    assert value - norm.logpdf(z) == pytest.approx(np.log(z**-2 - 3 * z**-4), abs=1e-4)
    assert by_mean == pytest.approx(z, rel=2e-3)


@pytest.mark.parametrize("term", TERMS.values(), ids=TERMS)
def test_derivatives_match_finite_differences(term):
    mean, deviation, h = np.array([-20.0, -1, 0.3, 2, 30]), np.array([0.5, 1, 0.2, 0.7, 0.6]), 1e-6
    _, by_mean, by_deviation = term(mean, deviation)
    for slope, (dm, dd) in ((by_mean, (h, 0)), (by_deviation, (0, h))):
        rise = term(mean + dm, deviation + dd)[0] - term(mean - dm, deviation - dd)[0]
        assert slope == pytest.approx(rise / (2 * h), rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("term", TERMS.values(), ids=TERMS)
def test_terms_stay_finite_and_never_favour_a_worse_mean(term):
    mean = np.array([-1e9, -1e3, -1, 0, 1, 1e3, 1e9])
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        slopes = term(mean, np.full(7, 1e-6))
    assert np.isfinite(slopes).all()
    assert (np.diff(slopes[0]) <= 0).all()
