"""The mathematics of earlier runs as basis functions."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from evolog import Choice, Float
from evolog.engine.strategy import Lesson
from evolog.space import Space
from evolog.strategies.bayes.cube import Cube, Embedding
from evolog.strategies.bayes.process import Data, Process, prior
from evolog.strategies.bayes.sources import DOUBT, TRUST, Means, sources
from evolog.strategies.guide.sketch import Sketch, heights
from evolog.strategies.kernels import matern

SPACE = Space({"c": Choice([*"abc"]), "x": Float(0, 1), "y": Float(0, 1, when={"c": ["a", "b"]})})
CUBE = Cube(SPACE)


def rows(seed, count):
    return CUBE.snap(np.random.default_rng(seed).random((count, 3)))


def loss(units):
    return (units[:, 1] - 0.7) ** 2 + 0.2 * np.nan_to_num(units[:, 2]) + 0.1 * (units[:, 0] > 0.5)


def lesson(units, losses, others=None):
    others = np.zeros((len(units), 0)) if others is None else others
    return Lesson(units, others, losses[:, None], np.ones(len(units), bool))


def basis_of(*lessons):
    embed = Embedding(CUBE, np.vstack([x.units for x in lessons]))
    return Means(sources(CUBE, lessons), embed), embed


def test_each_function_follows_its_own_run():
    lessons = lesson(rows(0, 40), loss(rows(0, 40))), lesson(rows(1, 30), rows(1, 30)[:, 1])
    basis, embed = basis_of(*lessons)
    for index, own in enumerate(lessons):
        found = basis(embed(own.units)).scaled[:, index] * np.sqrt(3) / DOUBT
        assert found == pytest.approx(heights(own.losses, own.feasible)[:, 0], abs=0.1)


def test_a_parameter_that_is_gone_is_held_at_its_best_and_a_new_one_is_ignored():
    units, others = rows(0, 60), np.random.default_rng(1).random((60, 1))
    units[:, 2] = np.nan
    # Where the other parameter is far from its best, the slope in x is the opposite.
    earlier = lesson(units, others[:, 0] + (units[:, 1] - 0.5) * (0.4 - others[:, 0]), others)
    basis, embed = basis_of(earlier)
    probes = np.array([[0.5, 0.1, 0.2], [0.5, 0.9, 0.2], [0.5, 0.9, 0.8]])
    for low, high, same in (basis(embed(probes)).mean, Sketch(earlier, SPACE)(probes)[:, 0]):
        assert low < high == pytest.approx(same)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_few_results_settle_a_runs_weight_whatever_its_sign(sign):
    basis, embed = basis_of(lesson(rows(0, 60), loss(rows(0, 60))))
    known, others = embed(rows(1, 8)), embed(rows(2, 50))
    truth, targets = (sign * 2 * basis(x).mean / TRUST for x in (others, known))
    logs = prior(3)[0] - [0, 0, 0, 3, 3, 0]
    cold, warm = (
        Process(matern, logs, Data(known, embed.axes, targets, np.ones(8), given)).predict(others)
        for given in (None, basis)
    )
    assert np.std(warm.mean - truth) < np.std(cold.mean - truth) / 5


def test_the_gradient_of_a_prediction_matches_finite_differences():
    basis, embed = basis_of(*(lesson(rows(s, 20 + s), s * loss(rows(s, 20 + s))) for s in (1, 2)))
    data = Data(embed(rows(3, 5)), embed.axes, np.arange(5.0) / 2, np.ones(5), basis)
    process, at = Process(matern, prior(3)[0], data), embed(rows(4, 3))

    def blend(flat):
        mean, deviation, _ = process.predict(flat.reshape(at.shape))
        return (2 * mean - 3 * deviation).sum()

    gradient = process.predict(at).pull_back(np.full(3, 2.0), np.full(3, -3.0))
    assert gradient.ravel() == pytest.approx(approx_fprime(at.ravel(), blend, 1e-7), abs=1e-3)


def test_heights_are_the_same_in_any_unit_and_survive_extremes():
    losses, feasible = np.array([[3.0], [1.0], [2.0], [9.0], [0.0]]), np.arange(5) < 4
    plain = heights(losses, feasible)
    assert heights(1e-30 * losses, feasible) == pytest.approx(plain)
    assert heights(1e6 + 50 * losses, feasible) == pytest.approx(plain)
    assert plain[1] < plain[2] < plain[0] < plain[3] == plain[4]
    extremes = np.array([[1e308, np.nan], [-1e308, np.nan], [np.inf, np.nan], [5e-324, np.nan]])
    with np.errstate(all="raise", under="ignore"):
        assert np.isfinite(heights(extremes, np.ones(4, bool))).all()
