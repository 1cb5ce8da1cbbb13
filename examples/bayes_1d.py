"""Bayesian optimization where one can watch it: two functions of x, maximized on [0, 10].

    python examples/bayes_1d.py --charts charts      # the posterior, step by step

Expected improvement needs a handful of trials on the smooth function. On the rugged one, the upper
confidence bound keeps exploring.
"""

import argparse
from math import exp, sin, sqrt
from pathlib import Path

import evolog
from evolog import Float
from evolog.posterior import posterior
from evolog.strategies import Bayes

SPACE = {"x": Float(0, 10)}
START = [{"x": 4}, {"x": 6}]
SMOOTH_TRIALS = 9


def smooth(params):
    x = params["x"]
    return sqrt(x) * sin(x)


def rugged(params):
    x = params["x"]
    return exp(sin(50 * x)) + sin(60 * exp(x)) + sin(70 * sin(x)) + sin(x**2)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=103, help="for the rugged function")
    parser.add_argument("--log", default="bayes-1d", help="the start of the two logs' names")
    parser.add_argument("--charts", type=Path, metavar="FOLDER")
    options = parser.parse_args(argv)

    histories = {}
    for function, strategy, trials in (
        (smooth, Bayes(xi=0.01, initial=len(START)), min(SMOOTH_TRIALS, options.trials)),
        (rugged, Bayes(acquisition="ucb", kappa=3), options.trials),
    ):
        name = function.__name__
        histories[name] = history = evolog.maximize(
            function, SPACE, trials=trials, log=f"{options.log}.{name}.db", seed=0,
            strategy=strategy, start_from=START,
        )  # fmt: skip
        best, model = history.best, posterior(history, [{"x": 5}])
        print(f"{name}: {best.value:.4f} at x = {best.params['x']:.4f}, in {trials} trials")
        print(f"  at x = 5, the model expects {model.low[0]:.2f} to {model.high[0]:.2f}")
        if options.charts:
            from evolog import plots

            plots.save(plots.posterior(history, function=function), options.charts / f"{name}.gif")
    return histories


if __name__ == "__main__":
    main()
