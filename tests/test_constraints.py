"""Constraints on arrays, on both sides and in any units."""

import math

import numpy as np
import pytest

import evolog
from evolog import Float
from evolog.engine.strategy import Proposal, Scored, Search, Strategy
from evolog.evaluators import Processes
from evolog.strategies import DE, GA, Bayes, Random, Tracker
from evolog.strategies.penalties import penalised
from evolog.testing import simulate

SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}
LOSS = {"goal": {"loss": "minimize"}}
OVER = {**LOSS, "constraints": {"over": (None, 0)}}
STRATEGIES = [DE(), DE(variant="rand/1/bin"), GA(population=8), Bayes(initial=4), Tracker()]


def corner(params):
    x, y = params["x"], params["y"]
    return {"loss": -x - y, "over": np.array([x - 0.7, y - 0.4]).T}


def keeps(trial):
    return trial.params["x"] <= 0.7 and trial.params["y"] <= 0.4


def heard(results, constraints):
    """What a search is told of these results."""
    facts = []

    class Listening(Search):
        def propose(self, rng):
            return [Proposal({"x": rng.random(), "y": 0.0})]

        def observe(self, fact):
            facts.append(fact)

    class Listener(Strategy, frozen=True):
        def start(self, problem):
            return Listening()

    with evolog.open_run(None, SQUARE, **LOSS, constraints=constraints, strategy=Listener()) as run:
        for result in results:
            run.tell(run.ask().id, {"loss": 0, **result})
        run.ask()
    return [fact for fact in facts if isinstance(fact, Scored)]


@pytest.mark.parametrize(
    "how",
    [{}, {"batch": 8}, {"concurrency": 3}, {"evaluator": Processes(1)}],
    ids=["plain", "batch", "three", "processes"],
)
def test_each_element_of_an_array_is_bounded(how, tmp_path):
    log = tmp_path / "run.db"
    history = evolog.optimize(corner, SQUARE, **OVER, **how, trials=40, seed=0, log=log)
    for each in (history, evolog.replay(log)):
        assert [t.feasible for t in each.trials] == [keeps(t) for t in each.trials]
        assert each.best.value == min(t.value for t in each.trials if keeps(t))
        assert each.best.metrics["over"] == corner(each.best.params)["over"].tolist()
    assert evolog.verify(log).ok


def test_the_rows_of_a_batch_may_have_arrays_of_any_length():
    def measure(params):
        return {
            "loss": -params["x"],
            "over": [[-1.0] * int(x * 8) + [x - 0.5] for x in params["x"]],
        }

    history = evolog.optimize(measure, SQUARE, **OVER, batch=8, trials=16, strategy=Random())
    assert [t.feasible for t in history.trials] == [t.params["x"] <= 0.5 for t in history.trials]


def test_a_constraint_added_later_ranks_the_arrays_that_were_returned(tmp_path):
    settings = {"trials": 30, "log": tmp_path / "run.db", "strategy": Random(), "seed": 0}
    assert not keeps(evolog.minimize(corner, SQUARE, **settings).best)
    history = evolog.minimize(corner, SQUARE, constraints=OVER["constraints"], **settings)
    assert history.best.value == min(t.value for t in history.trials if keeps(t))


def test_a_search_hears_each_side_of_each_element():
    (fact,) = heard([{"a": [[1, 5.0], [2, True]], "b": 3}], {"a": (2, 4), "b": (None, 1)})
    assert fact.excesses == (1, -3, 0, 1, -3, 1, -2, -3, 2)


def test_arrays_of_other_lengths_are_heard_in_the_layout_of_the_first():
    facts = heard([{"a": a} for a in ([-1, -2], [], 3, [-1, -2, 7, -4])], {"a": (None, 0)})
    assert [fact.excesses for fact in facts] == [(-1, -2), (0, 0), (3, 0), (-1, 7)]
    assert [fact.score.violation > 0 for fact in facts] == [False, False, True, True]


def test_an_element_that_is_no_number_is_named():
    with evolog.open_run(None, SQUARE, **OVER) as run:
        with pytest.raises(evolog.MalformedResult, match="array of numbers"):
            run.tell(trial := run.ask().id, {"loss": 1, "over": [0, "none"]})
        run.tell(trial, {"loss": 1, "over": [-1, math.nan]})
        run.tell(run.ask().id, {"loss": 1, "over": [-1, math.inf]})
        run.tell(run.ask().id, {"loss": 1, "over": [-1, -math.inf]})
        first, *others = run.history.trials
    assert (first.status, first.error) == ("failed", "The result's over is NaN at element 1.")
    assert [(t.status, t.feasible) for t in others] == [("done", False), ("done", True)]


def test_a_noisy_run_bounds_the_mean_of_each_element():
    with evolog.open_run(None, SQUARE, **OVER, noisy=True) as run:
        for over in ([1, -3], [-3, 1]):
            run.add({"x": 0, "y": 0}, {"loss": 1, "over": over})
        assert run.history.best.metrics["over"] == [-1, -1]
        run.add({"x": 0, "y": 0}, {"loss": 1, "over": [-1, -1, 2]})
        assert run.history.best is None


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_a_constraints_units_change_no_point(strategy):
    def points(unit):
        def measure(params):
            x, y = params["x"], params["y"]
            return {"loss": x * y, "sum": (x + y) * unit, "over": [x - 0.3, (y - 0.8) / unit]}

        limits = {"sum": (0.99 * unit, 1.01 * unit), "over": (None, 0)}
        trials = 14 if isinstance(strategy, Bayes) else 120
        settings = {"constraints": limits, "strategy": strategy, "trials": trials, "seed": 1}
        return [t.params for t in evolog.optimize(measure, SQUARE, **LOSS, **settings).trials]

    assert points(1.0) == points(2.0**30)


L8_SPACE = {"power": Float(0, 1200, shape=2), "angle": Float(-0.55, 0.55, shape=2)}
L8_BEST = 5126.4981


def l8(params):
    """The problem L8 of scipy's tests, which is also G5. It has three equalities."""
    (a, b), (c, d) = params["power"], params["angle"]
    flows = 1000 * np.sin(np.array([[-c, -d], [c, c - d], [d, d - c]]) - 0.25).sum(axis=1)
    off = flows + np.array([894.8 - a, 894.8 - b, 1294.8])
    return {"loss": 3 * a + 1e-6 * a**3 + 2 * b + 2e-6 / 3 * b**3, "off": off, "gap": c - d}


@pytest.mark.parametrize(
    ("strategy", "trials", "error"), [(GA(), 1000, 1e-5), (Bayes(), 40, 0.01)], ids=["GA", "Bayes"]
)
def test_equalities_as_bands_are_followed(strategy, trials, error):
    limits = {"off": (-1e-3, 1e-3), "gap": (-0.55, 0.55)}
    history = simulate(strategy, l8, L8_SPACE, trials=trials, **LOSS, constraints=limits)
    assert history.best.value == pytest.approx(L8_BEST, rel=error)


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_a_band_is_searched_just_as_its_two_sides_are(strategy):
    def measure(params):
        result = l8(params)
        return {**result, "under": -result["off"] - 1, "over": result["off"] - 1}

    def losses(limits):
        trials = 12 if isinstance(strategy, Bayes) else 150
        history = simulate(strategy, measure, L8_SPACE, trials=trials, **LOSS, constraints=limits)
        return [trial.value for trial in history.trials]

    assert losses({"off": (-1, 1)}) == losses({"under": (None, 0), "over": (None, 0)})


@pytest.mark.parametrize(
    ("strategy", "trials", "error"), [(GA(), 400, 1e-3), (Bayes(), 25, 0.03)], ids=["GA", "Bayes"]
)
def test_a_long_array_steers(strategy, trials, error):
    angles = np.linspace(0, math.pi / 2, 500)

    def measure(params):  # The tangents of the unit circle
        x, y = params.values()
        return {"loss": -3 * x - 4 * y, "over": x * np.cos(angles) + y * np.sin(angles) - 1}

    assert simulate(strategy, measure, SQUARE, trials=trials, **OVER).best.value < error - 5


@pytest.mark.parametrize(("strategy", "trials"), [(GA(), 400), (Bayes(), 35)], ids=["GA", "Bayes"])
def test_a_penalty_over_most_of_the_space_hides_neither_loss_nor_constraint(strategy, trials):
    def measure(params):
        x, y, z = params.values()
        if x + y > 0.8:
            return {"loss": 1e10, "over": 1e10}
        return {"loss": (x - 0.3) ** 2 + (y - 0.2) ** 2 + 0.6 - z, "over": z - 0.6}

    space = {**SQUARE, "z": Float(0, 1)}
    assert simulate(strategy, measure, space, trials=trials, **OVER).best.value < 1e-3


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ([-3, 5, 1e10, 1e10, 1e10 + 7], 3),
        ([1, 2, math.inf], 1),
        ([1e-9, 2e-9, 0.5, 1, 3], 0),
        ([5, 5 + 1e-9, 9, 9], 0),
        ([0, 0, 1, 1], 0),
        ([7], 0),
    ],
)
def test_only_like_values_far_above_all_others_are_penalties(values, count):
    assert penalised(np.array(values, float)[:, None]).sum() == count


@pytest.mark.parametrize(
    ("strategy", "trials"), [(DE(variant="rand/1/bin"), 6000), (Tracker(), 2000)], ids=repr
)
def test_strategies_with_no_model_reach_a_narrow_band(strategy, trials):
    limits = {"off": (-1e-3, 1e-3), "gap": (-0.55, 0.55)}
    history = simulate(strategy, l8, L8_SPACE, trials=trials, **LOSS, constraints=limits)
    assert history.best.value == pytest.approx(L8_BEST, rel=0.2)
