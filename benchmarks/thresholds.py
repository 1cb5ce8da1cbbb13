"""Where the default strategy should change from Bayes to DE: by budget, parameters and goals.

Both run on the same problems, one trial at a time. A figure is the share of problems on which Bayes
is ahead after so many trials, with a tie as a half.
"""

import time
from functools import partial
from pathlib import Path

import cocoex
import ioh
import numpy as np
from pymoo.indicators.hv import HV
from pymoo.problems import get_problem

from benchmarks import harness, lcbench
from evolog import Float, Int
from evolog.strategies import DE, Bayes
from evolog.testing.simulation import Simulation

BUDGETS = (25, 50, 100, 200, 400)
INSTANCE = 13
FUNCTIONS = range(1, 25, 2)


def bbob(dimensions, function, _):
    problem = ioh.get_problem(function, INSTANCE, dimensions)
    return {"x": Float(-5, 5, shape=dimensions)}, lambda p: problem(p["x"]), {}


def mixed(function, _):
    suite = cocoex.Suite("bbob-mixint", f"instances: {INSTANCE}", "dimensions: 10")
    problem = suite.get_problem(function - 1)
    low, high, whole = (
        problem.lower_bounds,
        problem.upper_bounds,
        problem.number_of_integer_variables,
    )
    space = {"n": Int(low[:whole], high[:whole]), "x": Float(low[whole:], high[whole:])}
    return space, lambda p: problem(np.concatenate([p["n"], p["x"]])), {}


def network(task, folder):
    surrogate = lcbench.Surrogate(folder, task)
    return lcbench.SPACE, lambda p: -surrogate.train(p)[1], {}


def front(goals, name, _):
    problem, names = get_problem(name, n_var=8, n_obj=goals), [f"f{n}" for n in range(goals)]

    def objective(params):
        return dict(zip(names, problem.evaluate(params["x"] * problem.xu).tolist(), strict=True))

    return {"x": Float(0, 1, shape=8)}, objective, {"goal": dict.fromkeys(names, "minimize")}


FRONTS = ("dtlz2", "dtlz4", "dtlz7")
SUITES = {
    "BBOB, 3 parameters": (partial(bbob, 3), FUNCTIONS, 200),
    "BBOB, 10": (partial(bbob, 10), FUNCTIONS, 200),
    "BBOB, 40": (partial(bbob, 40), FUNCTIONS[::2], 200),
    "BBOB, 160": (partial(bbob, 160), FUNCTIONS[::2], 100),
    "bbob-mixint, 10": (mixed, FUNCTIONS[::2], 400),
    "LCBench, 7": (network, lcbench.TASKS, 400),
    **{f"DTLZ, {goals} goals": (partial(front, goals), FRONTS, 200) for goals in (2, 3, 5)},
}
STRATEGIES = {"Bayes": Bayes(), "DE": DE()}


def run(entrant, suite, key, folder, seed):
    """Each trial's losses, and the run's CPU seconds."""
    make, _, budget = SUITES[suite]
    space, objective, problem = make(key, folder)
    search, began = (
        Simulation(STRATEGIES[entrant], space, seed=seed, **problem),
        time.process_time(),
    )
    trials = search.search(objective, budget).trials
    return [[*trial.metrics.values()] for trial in trials], time.process_time() - began


def is_ahead(ours, theirs):
    """By the best loss, or by the hypervolume from a point beyond the usual losses."""
    ours, theirs = np.array(ours), np.array(theirs)
    if ours.shape[1] == 1:
        lead = theirs.min() - ours.min()
    else:
        volume = HV(ref_point=np.median(np.vstack([ours, theirs]), axis=0) * 1.5 + 0.5)
        lead = volume(ours) - volume(theirs)
    return (1 + np.sign(round(lead, 8))) / 2


def main():
    parser = harness.parser(__doc__, STRATEGIES)
    parser.add_argument("folder", type=lambda x: str(Path(x).resolve()), help="of YAHPO's lcbench")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    options = parser.parse_args()
    runs = [(suite, key, options.folder) for suite in options.suites for key in SUITES[suite][1]]
    seeds = {"Bayes": [0], "DE": range(3)}
    cases = [(name, *x, seed) for name in options.entrants for x in runs for seed in seeds[name]]
    results = harness.measure(run, cases, options)
    rows = []
    for suite in options.suites if len(options.entrants) > 1 else ():
        own, budget = [x for x in runs if x[0] == suite], SUITES[suite][2]

        def share(trials, own=own):
            def pair(x, seed):
                return (
                    results[name, *x, n][0][:trials] for name, n in (("Bayes", 0), ("DE", seed))
                )

            return [np.mean([is_ahead(*pair(x, seed)) for seed in seeds["DE"]]) for x in own]

        cells = [harness.mean_and_error(share(n), 2) if n <= budget else "" for n in BUDGETS]
        seconds = np.median([results["Bayes", *x, 0][1] for x in own])
        rows.append([suite, *cells, f"{seconds:.0f}"])
    harness.print_table(["Bayes is ahead after", *BUDGETS, "Bayes's seconds"], rows)


if __name__ == "__main__":
    main()
