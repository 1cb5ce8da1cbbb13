"""Constraints on arrays, on both sides and in any units."""

import math

import numpy as np
import pytest

import evolog
from evolog import Float
from evolog.engine.strategy import Proposal, Scored, Search, Strategy
from evolog.evaluators import Processes
from evolog.strategies import DE, GA, Bayes, Random, Tracker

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
