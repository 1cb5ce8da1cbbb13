"""What Bayes finds, on small problems that each have one difficulty."""

import math
import random
import statistics

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from evolog import Choice, Float, Int
from evolog.engine.decide.commands import Add, Change, Retract
from evolog.engine.outcome import Outcome
from evolog.posterior import posterior
from evolog.strategies import Bayes
from evolog.testing import simulate
from evolog.testing.simulation import Simulation

SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def bowl(params):
    """The best of 25 random points is typically 0.01 here."""
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2


def search(objective, space=SQUARE, trials=25, **options):
    return simulate(Bayes(), objective, space, trials=trials, **options)


@pytest.mark.parametrize(
    "strategy", [Bayes(), Bayes(kernel="rbf"), Bayes(acquisition="ucb")], ids=["ei", "rbf", "ucb"]
)
def test_it_homes_in_on_a_smooth_minimum(strategy):
    assert simulate(strategy, bowl, SQUARE, trials=22).best.value < 2e-4


@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1), (0, 1e-40), (0, 1e40)])
def test_the_objectives_units_do_not_matter(offset, scale):
    assert bowl(search(lambda p: offset + scale * bowl(p), trials=20).best.params) < 2e-4


def test_it_searches_choices_integers_and_conditions():
    space = {
        "solver": Choice(["adam", "sgd", "lbfgs", "newton"]),
        "momentum": Float(0, 1, when={"solver": "sgd"}),
        "width": Int(1, 40),
    }

    def loss(params):
        own = (params["momentum"] - 0.8) ** 2 if "momentum" in params else 0.5
        return own + ((params["width"] - 13) / 20) ** 2

    history = search(loss, space, trials=30)
    expected = {"solver": "sgd", "momentum": pytest.approx(0.8, abs=0.03), "width": 13}
    assert history.best.params == expected


def test_tiny_gains_in_one_basin_do_not_keep_it_from_a_deeper_one():
    def two_basins(params):
        near, far = (math.dist(params.values(), x) ** 2 for x in ((0.5, 0.5), (0.9, 0.15)))
        return min(near, 12 * far - 0.3)

    assert sum(search(two_basins, trials=30, seed=seed).best.value < -0.2 for seed in range(6)) >= 5


def test_points_in_flight_keep_apart():
    run = Simulation(Bayes(), SQUARE)
    for x, y in np.random.default_rng(0).random((6, 2)).tolist():
        run.send(Add({"x": x, "y": y}, Outcome.of(bowl({"x": x, "y": y}))))
    run.run(bowl, 14, in_flight=8)
    in_flight = [list(t.params.values()) for t in run.history.trials if t.status == "running"]
    assert len(in_flight) == 8
    assert pdist(in_flight).min() > 0.02


@pytest.mark.parametrize("inside", [bowl, lambda _: 1.0], ids=["bowl", "flat"])
@pytest.mark.parametrize("outside", [math.nan, math.inf])
def test_it_leaves_a_failing_half_alone(inside, outside):
    trials = search(lambda p: inside(p) if p["x"] < 0.5 else outside).trials
    assert sum(trial.params["x"] >= 0.5 for trial in trials[5:]) <= 4


def test_failures_at_random_do_not_drive_it_from_the_minimum():
    luck = random.Random(0)
    assert search(lambda p: bowl(p) if luck.random() > 0.2 else None, trials=30).best.value < 2e-4


def test_it_shrugs_off_a_region_that_diverges():
    assert search(lambda p: bowl(p) + (p["x"] > 0.6) * math.exp(700 * p["x"])).best.value < 2e-4


def test_it_shrugs_off_spikes():
    def best(seed):
        luck = random.Random(seed)
        return search(lambda p: bowl(p) + 1e9 * (luck.random() < 0.1), seed=seed).best.value

    assert statistics.median(map(best, range(3))) < 2e-4


def test_a_flat_objective_is_explored_until_it_dips():
    assert search(lambda p: min(bowl(p), 0.04), trials=40).best.value < 1e-3


def test_noise_does_not_keep_it_from_the_minimum():
    luck = random.Random(0)
    trials = search(lambda p: bowl(p) + luck.gauss(0, 0.02), trials=40, noisy=True).trials
    assert statistics.median(bowl(trial.params) for trial in trials[20:]) < 0.03  # random: 0.18


def test_it_finds_the_edge_of_a_small_feasible_region():
    def metrics(params):
        return {"loss": bowl(params), "gap": math.dist(params.values(), (0.9, 0.6))}

    history = search(metrics, goal={"loss": "minimize"}, constraints={"gap": (None, 0.1)})
    assert history.best.value == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("acquisition", ["ei", "ucb"])
def test_it_spreads_along_the_front_of_two_goals(acquisition):
    def metrics(params):
        off = 5 * (params["y"] - 0.6) ** 2
        return {"cost": params["x"] + off, "gain": 1000 * (params["x"] ** 0.5 - off)}

    goal = {"cost": "minimize", "gain": "maximize"}
    front = simulate(
        Bayes(acquisition=acquisition), metrics, SQUARE, trials=35, goal=goal
    ).pareto_front
    close = [trial.params["x"] for trial in front if abs(trial.params["y"] - 0.6) < 0.05]
    assert len(close) >= 15  # random: 3.5
    assert np.histogram(close, bins=3, range=(0, 1))[0].all()


def test_it_follows_a_new_epoch():
    run = Simulation(Bayes(), SQUARE, tag="old")
    run.search(lambda p: -5 - p["x"], 12)
    run.send(Change(tag="new"))
    assert run.search(bowl, 35).best.value < 2e-4


def test_a_retracted_result_leaves_the_model():
    run, bogus = Simulation(Bayes(), SQUARE), {"x": 0.9, "y": 0.1}
    run.send(Add(bogus, Outcome.of(-3.0)))
    misled = posterior(run.search(bowl, 12), [bogus]).mean
    run.send(Retract(0, "bogus"))
    assert posterior(run.history, [bogus]).mean > max(misled + 0.1, 0)
    assert run.search(bowl, 30).best.value < 2e-4


def test_a_slope_is_followed_into_a_corner_of_forty_parameters():
    weights = np.resize([1.0, -1.0], 40)
    best = search(lambda p: float(weights @ p["x"]), {"x": Float(0, 1, shape=40)}, 40).best
    assert best.value < -15  # the corner: -20, random: -4
