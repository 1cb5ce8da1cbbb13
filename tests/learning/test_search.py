"""What earlier runs do for Bayes, DE and the GA, beside the engine's other features."""

import math
import statistics
from functools import cache

import numpy as np
import pytest

import evolog
from evolog import Choice, Float, Int, Permutation, Shares
from evolog.api.defaults import REGISTRY
from evolog.engine.decide import verification
from evolog.engine.decide.commands import Change, Retract
from evolog.pruners import FreezeThaw, Halving
from evolog.strategies import DE, GA, Bayes, Random
from evolog.testing import simulate
from evolog.testing.simulation import Simulation

SEEDS = range(3)
SPACE = {name: Float(0, 1) for name in "abcd"}
CENTRE = (0.85, 0.2, 0.75, 0.15)

each_strategy = pytest.mark.parametrize(
    "strategy", [Bayes(), DE(), GA()], ids=lambda x: type(x).__name__
)


def bowl(params, shift=0.0):
    return sum((params[n] - x - shift) ** 2 for n, x in zip("abcd", CENTRE, strict=True))


@cache
def earlier(shift=0.03, goal="minimize"):
    return simulate(DE(), lambda p: bowl(p, shift), SPACE, trials=60, goal=goal, seed=9)


def typical_best(strategy, objective=bowl, space=SPACE, trials=6, **options):
    runs = (simulate(strategy, objective, space, trials=trials, seed=s, **options) for s in SEEDS)
    return statistics.median(history.best.value for history in runs)


def assert_verifies(history):
    report = verification.verify(history, REGISTRY.rebuild, {})
    assert report.ok, report
    assert report.checked


@each_strategy
def test_a_related_run_in_another_space_and_unit_gives_a_head_start(strategy):
    theirs = {
        "d": Float(0.01, 2, log=True),
        "a": Float(0.5, 1.5),
        "b": Choice([0, 0.2, 0.6, 1]),
        "c": Float(0, 1),
        "gone": Int(0, 3),
    }

    def score(params):
        return {"score": 100 - 50 * bowl(params, 0.02) - params["gone"]}

    past = simulate(DE(), score, theirs, trials=100, goal={"score": "maximize"})
    space = SPACE | {"new": Choice(["u", "v"])}
    warm = typical_best(strategy, space=space, learn_from=[past])
    assert warm < min(0.03, typical_best(strategy, space=space) / 3)


@each_strategy
def test_a_lone_runs_best_point_comes_first(strategy):
    history = simulate(strategy, bowl, SPACE, trials=1, learn_from=earlier())
    assert history.best.params == earlier().best.params


@each_strategy
def test_a_reversed_run_is_found_out(strategy):
    assert typical_best(strategy, trials=10, learn_from=[earlier(goal="maximize")]) < 0.2


def test_misleading_runs_do_not_keep_bayes_on_a_plateau():
    """They point to where nothing works, and no result from there shows them wrong."""

    def cliff(params):
        return min(bowl(params), 0.7) + 1e-3 * params["a"]

    runs = [simulate(DE(), bowl, SPACE, trials=40, goal="maximize", seed=s) for s in range(4)]
    for seed in SEEDS:
        history = simulate(Bayes(), cliff, SPACE, trials=20, seed=seed, learn_from=runs)
        assert [*history.trials[2].params.values()] == pytest.approx([0.5] * 4, abs=0.05)
        assert history.best.value < 0.1


@each_strategy
def test_the_run_that_agrees_with_the_results_wins(strategy):
    runs = [earlier(-0.5), earlier(0.5), earlier(goal="maximize"), earlier()]
    assert typical_best(strategy, trials=8, learn_from=runs) < 0.03


@each_strategy
def test_where_the_earlier_run_failed_or_broke_a_bound_is_avoided(strategy):
    def objective(params):
        return {"loss": bowl(params) + 0 * math.sqrt(params["b"] - 0.4), "size": params["a"]}

    problem = {"goal": {"loss": "minimize"}, "constraints": {"size": (None, 0.5)}}
    past = simulate(Random(), objective, SPACE, trials=90, **problem)
    history = simulate(strategy, objective, SPACE, trials=8, learn_from=[past], **problem)
    assert sum(trial.feasible for trial in history.trials) >= 4  # of a cold start's, 3 in 10 are


@each_strategy
def test_several_goals_each_learn(strategy):
    def both(params):
        return {"near": bowl(params), "far": bowl(params, -0.15)}

    goal = {"near": "minimize", "far": "minimize"}
    past = simulate(DE(), both, SPACE, trials=120, goal=goal)
    history = simulate(strategy, both, SPACE, trials=8, goal=goal, learn_from=[past])
    assert all(min(x.metrics[name] for x in history.trials) < 0.06 for name in goal)
    assert_verifies(history)


@each_strategy
def test_an_earlier_epoch_teaches_more_than_its_best_points(strategy):
    """The goal turns round, so the leads are the worst points, and the rest say where to go."""
    run = Simulation(strategy, SPACE, events=earlier(goal="maximize").events, seed=9)
    run.send(Change(tag="turned"))
    history = run.search(lambda params: -bowl(params), 60 + 10)
    assert history.best.value > -0.2
    assert_verifies(history)


MIXED = {
    "kind": Choice(["line", "tree"]),
    "depth": Int(1, 8, when={"kind": "tree"}),
    "rate": Float(1e-3, 1, log=True),
    "v": Float(-1, 1, shape=2),
    "mix": Shares(3),
    "order": Permutation(4),
}


def mixed(params, trial):
    loss = abs(params.get("depth", 0) - 5) + params["rate"] + params["v"] @ params["v"]
    loss += params["mix"][0] + params["order"].index(2)
    for step in range(trial.step + 1, 4):
        trial.report(step, loss + 1 / step)
    return loss + np.random.default_rng(trial.seed).normal(0, 0.01)


@each_strategy
@pytest.mark.parametrize(
    ("problem", "options"),
    [
        ({}, {"in_flight": 4, "pruner": Halving()}),
        ({}, {"in_flight": 2, "pruner": FreezeThaw(steps=3)}),
        ({"noisy": True}, {"in_flight": 3, "ordered": True}),
        ({}, {"allow": lambda params: params["rate"] > 0.1}),
    ],
    ids=["pruned", "paused", "noisy", "allow"],
)
def test_it_verifies_across_a_retraction_and_an_epoch(strategy, problem, options):
    past = simulate(Random(), mixed, MIXED, trials=20, pruner=Halving())
    run = Simulation(strategy, MIXED, learn_from=[past], **problem)
    done = next(x for x in run.search(mixed, 5, **options).trials if x.status == "done")
    run.send(Retract(done.id))
    run.search(mixed, 8, **options)
    run.send(Change(tag="next"))
    history = run.search(mixed, 14, **options)
    assert len(history.trials) == 14
    assert all(map(options.get("allow", bool), (trial.params for trial in history.trials)))
    assert_verifies(history)


@each_strategy
def test_a_small_space_is_exhausted_with_no_point_twice(strategy):
    space = {"n": Int(0, 2), "c": Choice(["a", "b"])}
    past = simulate(Random(), lambda _: 1.0, space, trials=1)
    history = simulate(strategy, lambda p: p["n"], space, trials=20, learn_from=[past])
    assert len({str(trial.params) for trial in history.trials}) == len(history.trials) == 6


def test_the_ga_starts_from_a_known_tour_with_a_town_added():
    towns = np.random.default_rng(0).random((21, 2))

    def length(params):
        path = towns[params["tour"]]
        return float(np.linalg.norm(path - np.roll(path, 1, axis=0), axis=1).sum())

    past = simulate(GA(), length, {"tour": Permutation(20)}, trials=1000)
    warm = simulate(GA(), length, {"tour": Permutation(21)}, trials=10, learn_from=[past])
    assert warm.best.value < past.best.value + 1.5 < 7


def test_a_batch_is_filled(log):
    sizes = []

    def bowls(params):
        sizes.append(len(params["a"]))
        return bowl(params)

    options = {"strategy": DE(), "batch": 32, "seed": 0, "learn_from": [earlier()]}
    assert evolog.minimize(bowls, SPACE, trials=32, log=log, **options).best.value < 0.03
    assert sizes == [32]
    assert evolog.verify(log)


KILLED = """
import os, signal, sys
import evolog

space = {name: evolog.Float(0, 1) for name in "abcd"}

def loss(params, trial):
    if os.path.exists("past.db") and sys.argv[1:] and trial.id == 4:
        os.remove("past.db")
        os.kill(os.getpid(), signal.SIGKILL)
    return sum((x - 0.8) ** 2 for x in params.values())

for log in sys.argv[1:] or ["whole.db"]:
    evolog.minimize(loss, space, trials=8, log=log, seed=0, tag="one", learn_from=["past.db"])
"""


@pytest.mark.posix
def test_after_kill_9_the_same_script_goes_on_exactly_without_its_source(tmp_path, script):
    evolog.minimize(bowl, SPACE, trials=20, log=tmp_path / "past.db", strategy=Random())
    assert [script(KILLED, *logs).wait() for logs in ([], ["run.db"], ["run.db"])] == [0, -9, 0]
    whole, resumed = (evolog.replay(tmp_path / name) for name in ("whole.db", "run.db"))
    assert [x.params for x in resumed.trials] == [x.params for x in whole.trials]
    assert evolog.verify(tmp_path / "run.db").checked == 8
