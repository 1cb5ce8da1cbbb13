"""20 to 100 parameters in 100 trials: Bayes beside Optuna's GP and TPE."""

from functools import partial

import ioh
import numpy as np

from benchmarks import lcbench, tuners
from evolog import Float

FIRST_SEED, SEEDS = 100, 3
INSTANCE = 13


def networks(count, folder):
    """The mean accuracy of several networks, each with 7 parameters of its own."""
    surrogates = [lcbench.Surrogate(folder, task) for task in (lcbench.TASKS * 2)[:count]]
    space = {f"{name} {n}": p for n in range(count) for name, p in lcbench.SPACE.items()}

    def accuracy(params):
        own = ({name: params[f"{name} {n}"] for name in lcbench.SPACE} for n in range(count))
        return float(np.mean([s.train(p)[1] for s, p in zip(surrogates, own, strict=True)]))

    return accuracy, space


def idle(dimensions, folder):
    """One network, among parameters that do nothing."""
    accuracy, space = networks(1, folder)
    return accuracy, space | {f"idle {n}": Float(0, 1) for n in range(dimensions - len(space))}


def bbob(function, dimensions, _):
    """Minus the common logarithm of the error."""
    problem = ioh.get_problem(function, INSTANCE, dimensions)
    space = {f"x{axis}": Float(-5, 5) for axis in range(dimensions)}
    return lambda p: -float(np.log10(problem([p[n] for n in space]) - problem.optimum.y)), space


PROBLEMS = {
    "3 networks, 21": partial(networks, 3),
    "1 network and 43 idle, 50": partial(idle, 50),
    "14 networks, 98": partial(networks, 14),
    "Rosenbrock, 20": partial(bbob, 8, 20),
    "Rotated ellipsoid, 50": partial(bbob, 10, 50),
    "Rotated Rastrigin, 100": partial(bbob, 15, 100),
}
PLAN = {
    "evolog": (100, None),
    "Optuna GP": (100, 2),
    "Optuna TPE": (100, None),
    "Random": (100, None),
}
"""Each entrant's trials, and how many of the runs it makes."""


def search(entrant, problem, folder, seed, trials):
    return tuners.record(entrant, *PROBLEMS[problem](folder), seed, trials)


def main():
    parser = tuners.parser(__doc__, PLAN)
    parser.add_argument("folder", type=tuners.absolute, help="YAHPO Gym's lcbench folder")
    options = parser.parse_args()
    runs = [(p, options.folder, seed) for seed, p in enumerate([*PROBLEMS] * SEEDS, FIRST_SEED)]
    records = tuners.measure(search, PLAN, runs, options)
    tuners.print_by_problem(records, [run[0] for run in runs], 2)


if __name__ == "__main__":
    main()
