import numpy as np
import pytest
from scipy.optimize import approx_fprime

from evolog.engine.state import dominance
from evolog.strategies.bayes.acquisition import log_improvement
from evolog.strategies.bayes.volume import MARGIN, MOST_BOXES, LogVolume, boxes


def front_of(goals, size=8):
    points = np.abs(np.random.default_rng(goals).standard_normal((size, goals)))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def undominated(front, points):
    return ~(front <= points[:, None]).all(axis=2).any(axis=1)


@pytest.mark.parametrize("goals", [2, 3, 4])
def test_each_undominated_point_is_in_one_box_and_no_other_is_in_any(goals):
    front = front_of(goals).round(1)  # with ties
    front, points = front[dominance.front(front)], np.random.default_rng(0).random((2000, goals))
    lows, highs = boxes(front, np.full(goals, -0.1), np.full(goals, 1.1))
    holders = ((lows <= points[:, None]) & (points[:, None] < highs)).all(axis=2).sum(axis=1)
    assert (holders == undominated(front, points)).all()


def test_many_goals_keep_a_bounded_number_of_boxes():
    assert len(boxes(front_of(8, 60), np.zeros(8), np.ones(8))[0]) == MOST_BOXES


@pytest.mark.parametrize("goals", [2, 3])
def test_it_is_the_mean_gain_in_hypervolume(goals):
    front, rng = front_of(goals), np.random.default_rng(0)
    mean, deviation = np.full((goals, 1), 0.5), np.full((goals, 1), 0.2)
    value = LogVolume(front, front.max(axis=0), log_improvement)(mean, deviation)[0]
    low, high = -0.3, front.max(axis=0) + MARGIN * np.ptp(front, axis=0)
    probes, results = (
        rng.uniform(low, high, (200_000, goals)),
        rng.normal(0.5, 0.2, (200_000, goals)),
    )
    gained = undominated(front, probes) & (results <= probes).all(axis=1)
    assert np.exp(value) == pytest.approx(gained.mean() * np.prod(high - low), rel=0.04)


@pytest.mark.parametrize("mean", [-3.0, 0.5, 6.0])
def test_its_derivatives_match_finite_differences(mean):
    term = LogVolume(front_of(3), np.ones(3), log_improvement)
    at = np.array([mean, mean + 0.1, 0.4, 0.3, 0.2, 0.5])
    numeric = approx_fprime(at, lambda x: term(*x.reshape(2, 3, 1))[0][0], 1e-7)
    assert np.ravel(term(*at.reshape(2, 3, 1))[1:]) == pytest.approx(numeric, rel=1e-3, abs=1e-4)
