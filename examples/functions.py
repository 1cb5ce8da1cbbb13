"""Minimize three test functions of two variables with classic differential evolution.

Each search ends when the population's scores agree, or after 200 populations' worth of trials.
"""

import argparse
import math
from pathlib import Path

import evolog
from evolog import Float
from evolog.stop import Spread
from evolog.strategies import DE

POPULATION = 15


def rosenbrock(params):
    """A curved valley, lowest at (1, 1)."""
    x, y = params["x"], params["y"]
    return (1 - x) ** 2 + 100 * (y - x * x) ** 2


def himmelblau(params):
    """Four minima, all of them 0."""
    x, y = params["x"], params["y"]
    return (x * x + y - 11) ** 2 + (x + y * y - 7) ** 2


def griewank(params):
    """Hundreds of dips in a shallow bowl, the lowest at (0, 0)."""
    x, y = params["x"], params["y"]
    return 1 + (x * x + y * y) / 4000 - math.cos(x) * math.cos(y / math.sqrt(2))


RANGES = {rosenbrock: Float(-2, 3), himmelblau: Float(-6, 6), griewank: Float(-50, 50)}


def search(function, trials, log):
    return evolog.minimize(
        function,
        {"x": RANGES[function], "y": RANGES[function]},
        strategy=DE(variant="rand/1/bin", F=0.7, CR=0.6, population=POPULATION),
        stop=[Spread(0.001)],
        trials=trials,
        log=log,
        seed=0,
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200 * POPULATION)
    parser.add_argument("--log", type=Path, default=Path("functions.db"), help="one for each")
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="save the animations here")
    options = parser.parse_args(argv)

    histories = {}
    for function in RANGES:
        name = function.__name__
        log = options.log.with_stem(f"{options.log.stem}-{name}")
        histories[name] = history = search(function, options.trials, log)
        best = history.best
        print(
            f"{name}: {best.value:.2g} at ({best.params['x']:.3f}, {best.params['y']:.3f}), "
            f"after {len(history.trials)} trials ({history.stop_reason})"
        )
        if options.charts:
            from evolog import plots

            plots.save(plots.population(history, function=function), options.charts / f"{name}.gif")
    return histories


if __name__ == "__main__":
    main()
