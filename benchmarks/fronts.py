"""Two goals in 100 trials: the hypervolume of Bayes, beside three of Optuna's samplers.

Each goal is scaled from the median of 2,000 random points, at 0, to the best of them, at 1. A run's
score is the area that its results dominate above 0, in percent, so it can pass 100.
"""

import math

import numpy as np
from pymoo.indicators.hv import HV
from pymoo.problems import get_problem

from benchmarks import boosters, lcbench, tuners
from evolog import Float
from evolog.space import Space

FIRST_SEED, SEEDS = 100, 2
FORMULAS = ("zdt3", "dtlz2", "zdt2")
"""The other suites give as many of their tasks."""
SAMPLE = 2000
BUDGETS = (30, 100)
PLAN = {
    "evolog": (100, None),
    "Optuna GP": (100, 7),
    "Optuna TPE": (100, None),
    "Optuna NSGA-II": (100, None),
}
"""Each entrant's trials, and how many of the runs it makes."""


def accurate_and_quick(module, folder, task):
    """Accuracy against the logarithm of the training time."""
    surrogate = module.Surrogate(folder, task)

    def goals(params):
        seconds, accuracy = surrogate.train(params)
        return accuracy, -math.log(max(seconds, 1e-3))

    return goals, module.SPACE


def formula(name):
    problem = get_problem(name, n_var=6, **({"n_obj": 2} if "dtlz" in name else {}))
    space = {f"x{axis}": Float(0, high) for axis, high in enumerate(problem.xu.tolist())}
    return lambda params: (-problem.evaluate(np.array([params[n] for n in space]))).tolist(), space


def problem_of(suite, folder, key):
    if suite == "Formulas":
        return formula(key)
    return accurate_and_quick(lcbench if suite == "LCBench" else boosters, folder, key)


def search(entrant, suite, folder, key, seed, trials):
    return tuners.record(entrant, *problem_of(suite, folder, key), seed, trials, goals=2)


def scale(function, space):
    """What turns results into the unit square's losses."""
    units = np.random.default_rng(0).random((SAMPLE, len(space)))
    sample = np.array([function(params) for params in Space(space).decode(units)])
    best, median = sample.max(axis=0), np.median(sample, axis=0)
    return lambda values: (best - np.array(values)) / (best - median)


def main():
    parser = tuners.parser(__doc__, PLAN)
    parser.add_argument("lcbench", type=tuners.absolute, help="YAHPO Gym's lcbench folder")
    parser.add_argument("xgboost", type=tuners.absolute, help="and its rbv2_xgboost folder")
    options = parser.parse_args()
    suites = (
        [("LCBench", options.lcbench, task) for task in lcbench.TASKS],
        [("XGBoost", options.xgboost, task) for task in boosters.tasks(options.xgboost)],
        [("Formulas", "", name) for name in FORMULAS],
    )
    problems = [problem for each in zip(*suites, strict=False) for problem in each]
    runs = [(*problem, seed) for seed, problem in enumerate(problems * SEEDS, FIRST_SEED)]
    records = tuners.measure(search, PLAN, runs, options)
    scales = [scale(*problem_of(*problem)) for problem in problems] * SEEDS
    volume = HV(ref_point=np.ones(2))
    for own in records.values():
        for record, scaled in zip(own, scales, strict=False):
            losses = scaled(record["values"])
            record["values"] = [100 * volume(losses[: n + 1]) for n in range(len(losses))]
    tuners.print_scores(records, BUDGETS)
    tuners.print_leads(records, BUDGETS)
    tuners.print_by_problem(records, [run[0] for run in runs], 1)


if __name__ == "__main__":
    main()
