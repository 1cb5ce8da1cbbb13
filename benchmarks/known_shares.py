"""Objectives whose parameters' shares of the variance can be worked out, to judge importance by.

Each function takes a dict of numbers or of arrays, with NaN or None for an inactive parameter.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from evolog import Choice, Float, Int
from evolog.pruners import Halving, Median
from evolog.space import Space

STEPS = 9
SAMPLES = 2**14


class Problem(NamedTuple):
    space: dict
    function: Callable
    noise: Callable | None = None
    """Draws what is added to a result."""
    fails: Callable | None = None
    """Says of a point and a generator whether the trial raises."""
    curve: Callable | None = None
    """The report at a step, from the point, its final value and the share of the steps to come."""
    pruner: object = None
    goal: str = "minimize"

    def objective(self, seed):
        rng = np.random.default_rng(seed)

        def evaluate(params, trial):
            params = {name: params.get(name, math.nan) for name in self.space}
            if self.fails and self.fails(params, rng):
                raise ValueError("it diverged")
            value = float(self.function(params)) + (self.noise(rng) if self.noise else 0)
            for step in range(1, STEPS + 1) if self.curve else ():
                trial.report(step, float(self.curve(params, value, 1 / step - 1 / STEPS)))
            return value

        return evaluate


def truth(problem, samples=SAMPLES):
    """The Shapley effects by their definition, and the main effects, each as shares by name."""
    space = Space(problem.space)
    both = qmc.Sobol(2 * space.dimensions, rng=0).random(samples)

    def at(kept):
        units = both[:, space.dimensions :].copy()
        for name in kept:
            units[:, space.spans[name]] = both[:, space.spans[name]]
        return problem.function(space.columns(space.rows(units)))

    first, second = at(space), at(())
    names = [name for name in space if not np.array_equal(at([name]), second)]
    explained = {}  # the variance of the mean, given each set of parameters
    for mask in product((0, 1), repeat=len(names)):
        kept = frozenset(name for name, bit in zip(names, mask, strict=True) if bit)
        explained[kept] = np.mean((first - first.mean()) * (at(kept) - second))
    shapley, mains = dict.fromkeys(space, 0.0), dict.fromkeys(space, 0.0)
    for name in names:
        mains[name] = max(explained[frozenset([name])], 0.0)
        for kept in (kept for kept in explained if name not in kept):
            weight = 1 / (len(names) * math.comb(len(names) - 1, len(kept)))
            shapley[name] += weight * (explained[kept | {name}] - explained[kept])
    return [{name: x / sum(each.values()) for name, x in each.items()} for each in (shapley, mains)]


def floats(names, low=0.0, high=1.0):
    return dict.fromkeys(names, Float(low, high))


def pick(choice, **values):
    """The value for each choice."""
    return sum(np.where(choice == name, value, 0) for name, value in values.items())


def network(p):
    rate = (np.log10(p["lr"]) + 2.5) ** 2
    return (
        rate + 3 * (p["dropout"] - 0.2) ** 2 + pick(p["act"], tanh=0.9, gelu=0.2) + p["layers"] / 3
    )


NETWORK = {
    "lr": Float(1e-5, 0.1, log=True),
    "dropout": Float(0, 1),
    "act": Choice(["relu", "tanh", "gelu"]),
    "layers": Int(1, 6),
    "idle": Float(0, 1),
}
SOLVERS = {
    "solver": Choice(["adam", "sgd"]),
    "momentum": Float(0, 1, when={"solver": "sgd"}),
    "beta": Float(0, 1, when={"solver": "adam"}),
    **floats("xy"),
}


def solvers(p):
    own = pick(p["solver"], sgd=0.5 + 4 * (p["momentum"] - 0.9) ** 2, adam=p["beta"] / 2)
    return own + 5 * (p["x"] - 0.4) ** 2


def ishigami(p):
    return np.sin(p["a"]) * (1 + 0.1 * p["c"] ** 4) + 7 * np.sin(p["b"]) ** 2


def bowl(p):
    return sum(k * (p[name] - 0.3) ** 2 for name, k in zip("abcd", (8, 5, 3, 1), strict=True))


def rosenbrock(p):
    pairs = [(p["a"], p["b"]), (p["b"], p["c"])]
    return sum(100 * (y - x**2) ** 2 + (1 - x) ** 2 for x, y in pairs)


TUNING = {
    "network": Problem(NETWORK, network),
    "bowl among idle ones": Problem(floats("abcdefghijklmno"), bowl),
    "Ishigami": Problem(floats("abcd", -math.pi, math.pi), ishigami),
    "Rosenbrock": Problem(floats("abcd", -2, 2), rosenbrock),
    "solvers": Problem(SOLVERS, solvers),
    "noisy bowl": Problem(floats("abcde"), bowl, noise=lambda rng: rng.normal(0, 0.5)),
    "exponential": Problem(floats("abcd"), lambda p: np.exp(5 * p["a"] + 3 * p["b"] + p["c"])),
    "cliff": Problem(floats("abcd"), lambda p: 4 * (p["a"] > 0.85) + 2 * p["b"] + p["c"] ** 2),
    "ripples": Problem(
        floats("abcd"), lambda p: np.sin(20 * p["a"]) + 2 * p["b"] + 3 * abs(p["c"] - 0.6)
    ),
    "peak": Problem(
        floats("abcd"),
        lambda p: np.exp(-20 * (p["a"] - 0.6) ** 2 - 6 * (p["b"] - 0.3) ** 2 - p["c"] ** 2),
        goal="maximize",
    ),
    "rate on a plain scale": Problem(
        {"lr": Float(1e-4, 1, log=True), **floats("ab")}, lambda p: 4 * p["lr"] + p["a"] ** 2
    ),
    "failing network": Problem(NETWORK, network, fails=lambda p, rng: p["lr"] > 0.03),
    "pruned network": Problem(
        NETWORK,
        network,
        curve=lambda p, value, left: value + left * (1 + value / 2 + p["layers"] / 4),
        pruner=Median(),
    ),
    "slow starters": Problem(
        NETWORK,
        network,
        curve=lambda p, value, left: value + 8 * left * p["idle"],
        pruner=Halving(),
    ),
    "fine ripples": Problem(
        floats("abc"), lambda p: 0.5 * np.sin(150 * p["a"]) + 2 * p["b"] + p["c"]
    ),
    "waves": Problem(
        floats("abcdef"), lambda p: np.sin(55 * p["a"]) + np.cos(70 * p["b"]) / 2 + 2 * p["c"]
    ),
    "loud noise": Problem(NETWORK, network, noise=lambda rng: rng.normal(0, 1.2)),
    "product of five": Problem(
        floats("abcdef"),
        lambda p: (
            np.cos(5 * p["a"]) * (p["b"] + 0.2) * np.sin(4 * p["c"] + 3 * p["d"]) + p["e"] / 2
        ),
    ),
    "largest of three": Problem(
        floats("abcd"), lambda p: np.maximum(2 * p["a"] ** 3, np.maximum(1.5 * p["b"], p["c"]))
    ),
    "pole": Problem(floats("abc"), lambda p: 1 / (0.01 + p["a"]) + 25 * p["b"]),
}
"""The model's constants and the rule for declining were chosen on these."""

TREES = {
    "rate": Float(1e-3, 1, log=True),
    "depth": Int(1, 12),
    "trees": Int(10, 1000, log=True),
    "sample": Float(0.3, 1),
    "loss": Choice(["l1", "l2", "huber", "quantile", "poisson"]),
    "seed": Int(0, 999),
}
MODELS = {
    "model": Choice(["svm", "forest", "linear"]),
    "c": Float(1e-2, 1e2, log=True, when={"model": "svm"}),
    "gamma": Float(1e-4, 1, log=True, when={"model": "svm"}),
    "depth": Int(2, 20, when={"model": "forest"}),
    "scaled": Choice(["yes", "no"]),
}
WELL = {
    "radius": Float(0.05, 0.15),
    "influence": Float(100, 50_000),
    "upper": Float(990, 1110),
    "lower": Float(700, 820),
    "length": Float(1120, 1680),
    "conductivity": Float(9855, 12_045),
}


def trees(p):
    kind = pick(p["loss"], l1=0.5, huber=0.1, quantile=1.4, poisson=0.8)
    size = ((p["depth"] - 7) / 4) ** 2 + 3 / np.sqrt(p["trees"])
    return (np.log10(p["rate"]) + 1.1) ** 2 + size + kind + (p["sample"] - 0.8) ** 2


def models(p):
    svm = 0.95 - 0.04 * (np.log10(p["c"]) - 1) ** 2 - 0.03 * (np.log10(p["gamma"]) + 2) ** 2
    own = pick(p["model"], svm=svm, forest=0.92 - 0.6 / p["depth"], linear=0.7)
    return own - pick(p["scaled"], no=0.08)


def borehole(p):
    """The flow of water through one, with its two transmissivities held at their middles."""
    span = np.log(p["influence"] / p["radius"])
    resistance = 2 * p["length"] * 89_335 / (span * p["radius"] ** 2 * p["conductivity"])
    return 2 * np.pi * 89_335 * (p["upper"] - p["lower"]) / (span * (1 + resistance + 997.6))


def friedman(p):
    wave = 10 * np.sin(np.pi * p["a"] * p["b"])
    return wave + 20 * (p["c"] - 0.5) ** 2 + 10 * p["d"] + 5 * p["e"]


def g_function(p):
    pairs = zip("abcd", (0, 1, 4.5, 9), strict=True)
    return math.prod((abs(4 * p[name] - 2) + k) / (1 + k) for name, k in pairs)


def rastrigin(p):
    pairs = zip("abc", (1, 0.6, 0.3), strict=True)
    return sum(k * (p[name] ** 2 - 10 * np.cos(2 * np.pi * p[name])) for name, k in pairs)


def accuracy(p):
    return 0.1 + 0.85 / (1 + np.exp(2 * trees(p) - 6))


HELD_OUT = {
    "additive, with logs and a choice": Problem(TREES, trees),
    "saturating": Problem(TREES, accuracy, goal="maximize"),
    "conditional": Problem(MODELS, models, goal="maximize"),
    "3 that matter of 30": Problem(
        floats([f"x{n}" for n in range(30)], -1, 1),
        lambda p: 3 * abs(p["x7"] - 0.2) + 2 * (p["x19"] + 0.3) ** 2 + np.tanh(2 * p["x28"]),
    ),
    "Friedman's, interacting": Problem(floats("abcdefgh"), friedman),
    "Sobol's g, a product": Problem(floats("abcde"), g_function),
    "borehole": Problem(WELL, borehole, goal="maximize"),
    "Rastrigin's, rugged": Problem(floats("abcd", -5.12, 5.12), rastrigin),
    "heavy-tailed values": Problem(
        floats("abcd"), lambda p: (1 + 2 * p["b"] + p["c"]) / (0.03 + p["a"] * (0.3 + p["d"]))
    ),
    "Gaussian noise": Problem(TREES, trees, noise=lambda rng: rng.normal(0, 0.6)),
    "heavy-tailed noise": Problem(floats("abcdef"), friedman, lambda rng: rng.standard_t(2) / 2),
    "failures": Problem(
        TREES, trees, fails=lambda p, rng: rng.random() < 0.15 or p["depth"] * p["sample"] > 9
    ),
    "pruned": Problem(
        TREES,
        accuracy,
        curve=lambda p, value, left: value * (1 - left * (0.3 + 0.03 * p["depth"])),
        pruner=Halving(),
        goal="maximize",
    ),
}
"""The figures in the docs are from these."""
