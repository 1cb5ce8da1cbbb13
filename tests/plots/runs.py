"""Runs of every shape, for the tests of all that shows them."""

import math
import random
from functools import cache

import evolog
from evolog import Choice, Float, Int
from evolog.engine.decide.commands import Change, Retract
from evolog.engine.strategy import Proposal, Search, Strategy
from evolog.pruners import Median
from evolog.space import Space
from evolog.strategies import DE, GA, Bayes, Random
from evolog.testing.simulation import Simulation, simulate

PLANE = {"x": Float(-5, 5), "y": Float(-5, 5)}
MIXED = {
    "lr": Float(1e-5, 0.1, log=True),
    "solver": Choice({"Adam": "adam", "Plain SGD": "sgd"}),
    "momentum": Float(0, 1, when={"solver": "sgd"}),
    "layers": Int(1, 4),
}

SCRIPT = "</script><script>window.attacked = 1</script>"
IMAGE = '<img src=x onerror="window.attacked = 1">'
NAME, METRIC = "a.b[0]'\"\\" + SCRIPT, "=1+1\x1b[2J" + IMAGE
LABELS = [IMAGE, "constructor", "if", '"]+alert(1)+["\\', "=cmd|' /C calc'!A0"]


def sphere(params):
    return sum(x * x for x in params.values())


def network(params):
    if params["lr"] > 0.02:
        raise ValueError("the loss diverged")
    return (math.log10(params["lr"]) + 3) ** 2 + params.get("momentum", 1) / 10


class Own(Strategy, frozen=True):
    def start(self, problem):
        return OwnSearch(problem.space)


class OwnSearch(Search):
    def __init__(self, space):
        self.space = space

    def propose(self, rng):
        return [
            Proposal(point) for point in self.space.decode(rng.random((1, self.space.dimensions)))
        ]

    def observe(self, fact):
        pass

    def rates(self):
        return {"pace": 0.25}


def plain():
    return simulate(DE(population=8), lambda p: 1 + sphere(p), PLANE, trials=60, in_flight=3)


def mixed():
    return simulate(GA(population=8), network, MIXED, trials=60, in_flight=3)


def eventful():
    """A crash, a retracted best, another space and goal, a second epoch, and back to the first."""
    crashed = Simulation(DE(population=6), PLANE, tag="a")
    crashed.run(sphere, 20, 3)
    run = Simulation(DE(population=6), PLANE, tag="a", events=crashed.history.events)
    run.now = crashed.now
    run.run(sphere, 30, 3)
    run.send(Retract(run.history.best.id, "a fluke"))
    for trials, tag, goal, space in (
        (40, "a", "minimize", {**PLANE, "x": Float(1, 5)}),
        (50, "b", "maximize", {"x": Int(0, 9), "z": Float(1, 100, log=True)}),
        (60, "a", "minimize", PLANE),
    ):
        run.send(Change(space=Space(space), goal={"value": goal}, tag=tag))
        run.run(sphere, trials, 3)
    return run.finish()


def noisy():
    noise = random.Random(0)
    return simulate(DE(), lambda p: sphere(p) + noise.gauss(0, 5), PLANE, trials=60, noisy=True)


def several_goals():
    def scores(p):
        return {"error": round(sphere(p)), "speed": -abs(p["x"] - 3), "size": p["y"]}

    goal, bounds = {"error": "minimize", "speed": "maximize"}, {"size": (-2, None)}
    return simulate(GA(), scores, PLANE, goal=goal, constraints=bounds, trials=60)


def bayes():
    space = {"x": Float(0, 10)}
    return simulate(Bayes(), lambda p: math.sin(p["x"]), space, goal="maximize", trials=7)


def pruned():
    def training(params, trial):
        for step in range(1, 9):
            trial.report(step, sphere(params) + 1 / step)
        return sphere(params)

    options = {"strategy": Random(), "pruner": Median(), "seed": 0, "progress": False}
    return evolog.minimize(training, PLANE, trials=20, **options)


def extreme():
    values = iter([math.inf, 1e308, math.nan, 0.0, 5e-324, -math.inf, 3.0, 1e-300, 7.0, 2.0, 9.0])
    space = {"wide": Float(1e-200, 1e200, log=True), "huge": Int(0, 10**30), "one": Float(2, 2)}
    return simulate(Random(), lambda _: next(values), space, trials=11)


def hostile():
    def objective(params):
        if params[NAME] > 0.7:
            raise ValueError(f"\x1b]0;title\x07{SCRIPT}{IMAGE}")
        return {METRIC: params[NAME], SCRIPT: -params[NAME], "note": "@SUM(A1)"}

    space = {NAME: Float(0, 1), "datum.x": Choice(LABELS)}
    goal = {METRIC: "minimize", SCRIPT: "minimize"}
    return simulate(Random(), objective, space, goal=goal, trials=30)


def own():
    return simulate(Own(), sphere, PLANE, trials=30)


def empty():
    return simulate(DE(), network, MIXED, trials=0)


def one_trial():
    return simulate(DE(), lambda _: 1.0, MIXED, trials=1)


def all_failed():
    return simulate(Random(), lambda _: 1 / 0, MIXED, trials=5)


MAKERS = [plain, mixed, eventful, noisy, several_goals, bayes, pruned, extreme, hostile, own]
NAMES = [make.__name__ for make in (*MAKERS, empty, one_trial, all_failed)]


@cache
def run(name):
    return globals()[name]()


def moments(history, n=12):
    """The run before it began, at each of its first events, and at about `n` later ones."""
    later = range(history.seq, 0, -(history.seq // n + 1))
    return [history.at(seq) for seq in sorted({*range(6), *later})]
