from functools import partial

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import RBF, Matern

from evolog.strategies.bayes.bowl import bowl
from evolog.strategies.bayes.process import JITTER, Data, Process, fit, prior
from evolog.strategies.kernels import KERNELS

RNG = np.random.default_rng(0)
FEATURES = RNG.random((25, 4)) - 0.5
AXES = np.array([0, 1, 2, 2])
DATA = Data(FEATURES, AXES, np.sin(5 * FEATURES[:, 0]) + FEATURES[:, 2], RNG.uniform(0.5, 2, 25))
LOGS = np.log([0.4, 0.9, 0.6, 0.2, 1.5, 0.01])
ELSEWHERE = RNG.random((3, 4)) - 0.5

kernels = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


@pytest.mark.parametrize("name", KERNELS)
def test_the_posterior_and_the_likelihood_are_the_textbook_ones(name):
    lengths = np.exp(LOGS[AXES])
    covariance = 1.5 * {"matern": Matern(lengths, nu=1.5), "rbf": RBF(lengths)}[name]
    scaled, elsewhere = FEATURES / lengths, ELSEWHERE / lengths
    own = (
        covariance(FEATURES) + 0.2 * scaled @ scaled.T + np.diag(0.01 * DATA.noise_shares + JITTER)
    )
    cross = covariance(ELSEWHERE, FEATURES) + 0.2 * elsewhere @ scaled.T
    before = 1.5 + 0.2 * np.square(elsewhere).sum(axis=1)
    process = Process(KERNELS[name], LOGS, DATA, level=0.2)

    mean, deviation, _ = process.predict(ELSEWHERE)
    assert mean == pytest.approx(0.2 + cross @ np.linalg.solve(own, DATA.targets - 0.2))
    assert deviation**2 == pytest.approx(before - np.diag(cross @ np.linalg.solve(own, cross.T)))
    likelihood = multivariate_normal(np.full(25, 0.2), own).logpdf(DATA.targets)
    assert process.misfit()[0] == pytest.approx(-likelihood - 25 * np.log(2 * np.pi) / 2)


@kernels
def test_the_gradient_of_the_likelihood_matches_finite_differences(kernel):
    numeric = approx_fprime(LOGS, lambda logs: Process(kernel, logs, DATA).misfit()[0], 1e-6)
    assert Process(kernel, LOGS, DATA).misfit()[1] == pytest.approx(numeric, rel=1e-3, abs=1e-4)


@kernels
@pytest.mark.parametrize("basis", [None, partial(bowl, 3)], ids=["plain", "bowl"])
def test_the_gradient_of_a_prediction_matches_finite_differences(kernel, basis):
    process = Process(kernel, LOGS, DATA._replace(basis=basis))

    def blend(flat):
        mean, deviation, _ = process.predict(flat.reshape(ELSEWHERE.shape))
        return (2 * mean - 3 * deviation).sum()

    gradient = process.predict(ELSEWHERE).pull_back(np.full(3, 2.0), np.full(3, -3.0))
    numeric = approx_fprime(ELSEWHERE.ravel(), blend, 1e-7)
    assert gradient.ravel() == pytest.approx(numeric, rel=1e-3, abs=1e-4)


def test_an_assumed_value_is_certain():
    process = Process(KERNELS["matern"], LOGS, DATA).assuming(ELSEWHERE, np.ones(3))
    mean, deviation, _ = process.predict(ELSEWHERE)
    assert mean == pytest.approx(1, abs=1e-3)
    assert deviation.max() < 2e-3


@pytest.mark.parametrize("noise", [0.03, 0.3])
def test_a_fit_finds_the_axis_that_matters_and_the_noise(noise):
    rng = np.random.default_rng(1)
    features = rng.random((100, 2)) - 0.5
    targets = np.sin(8 * features[:, 0]) + noise * rng.standard_normal(100)
    data = Data(features, np.arange(2), targets, np.ones(100))
    matters, idle, _, _, variance = np.exp(fit(KERNELS["matern"], prior(2)[0], data))
    assert idle > 5 * matters
    assert np.sqrt(variance) == pytest.approx(noise, rel=0.3)


@kernels
def test_coinciding_points_leave_it_finite_at_the_ends_of_the_priors(kernel):
    data = Data(np.repeat(FEATURES, 4, axis=0), AXES, np.arange(100.0) / 50, np.zeros(100))
    _, _, lows, highs = prior(3)
    for lengths in (lows, highs):
        process = Process(kernel, np.append(lengths[:3], [*highs[3:5], lows[5]]), data)
        assert np.isfinite(process.predict(ELSEWHERE)[:2]).all()


def test_a_bowl_learns_of_all_corners_from_a_few():
    corners = np.sign(np.random.default_rng(1).normal(size=(24, 12))) / 2
    features, targets = np.vstack([corners[:4], np.zeros(12)]), np.array([1, 1, 1, 1, -2.0])
    logs, data = prior(12)[0], Data(features, np.arange(12), targets, np.ones(5))
    plain, bowled = (
        Process(KERNELS["matern"], logs, data._replace(basis=basis)).predict(corners[4:]).mean
        for basis in (None, partial(bowl, 12))
    )
    assert np.abs(bowled - 1).mean() < np.abs(plain - 1).mean() / 1.5
