"""Importance against objectives whose shares are known. benchmarks/importance.py has many more."""

import math

import numpy as np
import pytest

import evolog
from benchmarks.known_shares import HELD_OUT, TUNING, floats, truth
from evolog import Choice, Float, Permutation, Shares, UsageError, plots
from evolog.engine.decide.commands import Change, Retract
from evolog.inspect import evidence, importance
from evolog.pruners import Median
from evolog.space import Space
from evolog.strategies import DE, GA, Bayes, Grid, Random
from evolog.testing import simulate
from evolog.testing.simulation import Simulation
from tests.plots.reading import drawn, labels, layers

LINES = floats("ab")


def lines(p):
    return 3 * p["a"] + p["b"]


def close(**shares):
    return pytest.approx(shares, abs=0.05)


def searched(name, strategy, trials):
    problem = TUNING[name]
    options = {"goal": problem.goal, **({"pruner": problem.pruner} if problem.pruner else {})}
    return simulate(strategy, problem.objective(0), problem.space, trials=trials, **options)


def test_the_benchmarks_truth_is_the_closed_form():
    shapley, _ = truth(TUNING["Ishigami"])
    assert shapley == pytest.approx({"a": 0.4357, "b": 0.4424, "c": 0.1219, "d": 0}, abs=0.005)


@pytest.mark.parametrize("strategy", [DE(), GA()])
def test_a_search_that_settles_on_the_best_rate_still_shows_that_it_matters(strategy):
    def loss(p):
        return (math.log10(p["lr"]) + 2.5) ** 2 + 3.2 * p["decay"]

    space = {"lr": Float(1e-5, 0.1, log=True), **floats(["decay", "idle"]), "fixed": Float(1, 1)}
    shares = importance(simulate(strategy, loss, space, trials=2000))
    assert shares == close(lr=0.76, decay=0.24, idle=0, fixed=0)  # variances: 124/45 and 3.2²/12
    assert list(shares)[:2] == ["lr", "decay"]
    assert sum(shares.values()) == pytest.approx(1)


@pytest.mark.parametrize(("seed", "trials"), [(100, 50), (101, 50), (505, 150)])
def test_a_crowd_at_the_optimum_and_a_few_poor_trials_give_the_truth_or_nothing(seed, trials):
    problem = HELD_OUT["saturating"]
    options = {"trials": trials, "goal": "maximize", "seed": seed}
    shares = importance(simulate(Bayes(), problem.objective(seed), problem.space, **options))
    assert shares in ({}, pytest.approx(truth(problem, 2048)[0], abs=0.15))


@pytest.mark.parametrize(
    ("name", "strategy", "trials"),
    [
        ("Ishigami", Random(), 300),
        ("solvers", DE(), 50),
        ("exponential", GA(), 50),
        ("bowl among idle ones", DE(), 50),
        ("noisy bowl", Random(), 300),
        ("failing network", GA(), 50),
        ("pruned network", Random(), 50),
        ("slow starters", Random(), 200),
        ("solvers", Grid(), 250),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_the_shares_are_near_the_truth(name, strategy, trials):
    shapley, _ = truth(TUNING[name], 2048)
    assert importance(searched(name, strategy, trials)) == pytest.approx(shapley, abs=0.1)


def test_pruned_trials_tell_of_the_rates_that_never_finish():
    def train(p, trial):
        loss = (math.log10(p["lr"]) + 2.5) ** 2 + 0.8 * p["decay"]
        for step in range(1, 6):
            trial.report(step, loss + 1 / step)
        return loss

    space = {"lr": Float(1e-5, 0.1, log=True), **floats(["decay", "idle"])}
    history = simulate(Bayes(), train, space, trials=50, pruner=Median(trials=2))
    assert any(trial.status == "pruned" for trial in history.trials)
    assert importance(history) == close(lr=0.98, decay=0.02, idle=0)


@pytest.mark.parametrize(
    ("objective", "strategy", "trials", "reason"),
    [
        (lines, Random(), 0, "takes 10 results"),
        (lines, Random(), 5, "takes 10 results"),
        (lambda _: 1.0, Random(), 30, "not all alike"),
        (lambda _: 1 / 0, Random(), 30, "takes 10 results"),
        (lines, Grid(levels=30), 40, "range of a has no result"),
        (lambda p: 1e12 if p["b"] > 0.999 else lines(p), Random(), 2000, "A few results"),
        (lambda p: p["a"] + math.sin(200 * p["b"]) / 3, Random(), 400, "rugged"),
        (lambda p: p["a"] * 1e9 % 1, Random(), 50, "can't tell"),
    ],
)
def test_where_the_trials_cant_tell_it_says_why(objective, strategy, trials, reason, caplog):
    history = simulate(strategy, objective, LINES, trials=trials)
    assert importance(history) == {}
    assert reason in caplog.text
    assert reason in (chart := plots.importance(history)).subtitle
    assert not drawn(chart)


def test_random_trials_help_as_the_reason_says_however_long_the_run(monkeypatch):
    monkeypatch.setattr(evidence, "CANDIDATES", 30)
    stuck = simulate(Grid(levels=2000), lines, LINES, trials=1000)
    assert importance(stuck) == {}
    helped = Simulation(Random(), LINES, events=stuck.events).search(lines, 1030)
    assert importance(helped) == close(a=0.9, b=0.1)


def test_each_goal_has_shares_and_the_chart_shows_the_same():
    def scores(p):
        return {"error": lines(p), "speed": p["b"], "luck": p["a"] * 1e9 % 1, "size": p["a"]}

    goal = {"error": "minimize", "speed": "maximize", "luck": "maximize"}
    history = simulate(GA(), scores, LINES, goal=goal, constraints={"size": (0.8, None)}, trials=40)
    error, speed = importance(history), importance(history, "speed")
    assert (error, speed) == (close(a=0.9, b=0.1), close(a=0, b=1))  # the infeasible part counts
    chart = plots.importance(history)
    assert labels(layers(chart, "bar")[0]["encoding"]["y"]["axis"]) == ["b", "a"]
    for name, shares in (("error", error), ("speed", speed)):
        assert [row["x"] for row in drawn(chart, "bar", name)] == [shares["b"], shares["a"]]
    assert "can't tell for luck" in chart.subtitle


def test_only_results_that_still_hold_count():
    run = Simulation(Random(), LINES, tag="first")
    run.search(lambda p: 1e6 if p["a"] == run.history.trials[0].params["a"] else lines(p), 80)
    run.send(Retract(0, "a fluke"))
    run.send(Change(tag="second"))
    history = run.search(lambda p: p["a"] + 3 * p["b"], 160)
    assert importance(history) == close(a=0.1, b=0.9)
    assert importance(history.in_epoch(0)) == close(a=0.9, b=0.1)
    run.send(Change(space=Space({**LINES, "b": Float(0, 1 / 3)}), tag="second"))
    assert importance(run.history) == close(a=0.5, b=0.5)


def test_an_array_counts_as_one_parameter_among_many():
    def loss(p):
        return p["x"].sum() + 10 * p["y"] + 1e-3 * (p["mix"][0] + p["order"][0])

    space = {
        "x": Float(0, 1, shape=100),
        "y": Float(0, 1),
        "mix": Shares(3),
        "order": Permutation(3),
    }
    shares = importance(simulate(Random(), loss, space, trials=300))
    assert shares == close(x=0.5, y=0.5, mix=0, order=0)


@pytest.mark.parametrize("change", [lambda x: x * 1e300, lambda x: x * 1e-300, lambda x: 1e9 - x])
def test_the_goals_units_make_no_difference(change):
    with np.errstate(all="raise", under="ignore"):
        history = simulate(Random(), lambda p: change(lines(p)), LINES, trials=30)
        assert importance(history) == close(a=0.9, b=0.1)


def test_a_small_space_with_every_point_tried_needs_no_model():
    space = {"a": Choice([0, 1]), "b": Choice([0, 1]), "c": Choice([0, 1], when={"b": 1})}
    history = simulate(Grid(), lambda p: 2 * p["a"] + 4 * p.get("c", 0), space, trials=6)
    assert importance(history) == close(a=0.25, b=0.375, c=0.375)  # variances: 1 and 3
    assert importance(history.at(history.seq - 3)) == {}


def test_a_lone_parameter_has_it_all():
    space = {"fixed": Choice(["only"]), "a": Choice([1, 2])}
    assert importance(simulate(Grid(), lambda p: p["a"], space, trials=2)) == {"a": 1, "fixed": 0}


def test_mistakes_are_named():
    with pytest.raises(UsageError, match=r"evolog\.replay"):
        evolog.inspect.importance("run.db")
    with pytest.raises(UsageError, match=r"one of the run's goals, \['value'\]"):
        importance(simulate(Random(), lines, LINES, trials=1), "loss")
