"""Mixed spaces whose choices matter: the default strategy beside Optuna's TPE, at 100 trials."""

import numpy as np

from benchmarks import harness, lcbench, tuners
from evolog import Choice, Float

ENTRANTS = ["evolog", "Optuna TPE", "Random"]
OWN = ["learning_rate", "momentum", "max_dropout"]
"""The parameters that each family of `families` has to itself."""


def shapes(folder, task, rng):
    """LCBench, with the batch size, the depth and the width as choices in a shuffled order."""
    surrogate = lcbench.Surrogate(folder, task)
    values = {
        "batch_size": [16, 32, 64, 128, 256, 512],
        "num_layers": [1, 2, 3, 4, 5],
        "max_units": [64, 128, 256, 512, 1024],
    }
    choices = {name: Choice(rng.permutation(sizes).tolist()) for name, sizes in values.items()}
    return lambda params: surrogate.train(params)[1], lcbench.SPACE | choices


def families(folder, task, rng):
    """Three tasks as three kinds of model, each with three parameters of its own."""
    tasks = [task, *rng.choice([t for t in lcbench.TASKS if t != task], 2, replace=False).tolist()]
    surrogates = {task: lcbench.Surrogate(folder, task) for task in tasks}
    space = {"family": Choice(tasks)} | {n: p for n, p in lcbench.SPACE.items() if n not in OWN}
    for family in tasks:
        for name in OWN:
            p = lcbench.SPACE[name]
            space[f"{family} {name}"] = Float(p.low, p.high, log=p.log, when={"family": family})

    def accuracy(params):
        own = {name: params[f"{params['family']} {name}"] for name in OWN}
        return surrogates[params["family"]].train(params | own)[1]

    return accuracy, space


def tables(folder, task, rng):
    """Six choices of five values and three floats. Each value has a cost, each pair of neighbouring
    choices has another, and the first three choices each move one float's optimum."""
    costs, pair_costs = 10 * rng.random((6, 5)), 5 * rng.random((5, 5, 5))
    optima = rng.random((3, 5))
    space = {f"c{i}": Choice(range(5)) for i in range(6)} | {f"x{i}": Float(0, 1) for i in range(3)}

    def score(params):
        c, x = np.array([params[f"c{i}"] for i in range(6)]), [params[f"x{i}"] for i in range(3)]
        cost = costs[range(6), c].sum() + pair_costs[range(5), c[:-1], c[1:]].sum()
        return float(100 - cost - 20 * np.square(x - optima[range(3), c[:3]]).sum())

    return score, space


PROBLEMS = {problem.__name__: problem for problem in (shapes, families, tables)}


def search(entrant, problem, folder, task, seed):
    """The value of each trial of one run."""
    function, space = PROBLEMS[problem](folder, task, np.random.default_rng([int(task), seed]))
    values = []

    def objective(params):
        values.append(function(params))
        return values[-1]

    tuners.ENTRANTS[entrant](objective, space, seed)
    return values


def main():
    options = lcbench.parser(__doc__).parse_args()
    runs = lcbench.runs_of(options)
    cases = [(name, problem, *run) for name in ENTRANTS for problem in PROBLEMS for run in runs]
    results = harness.measure(search, cases, options)
    rows = []
    for problem in PROBLEMS:
        for trials in (lcbench.BUDGETS[0], lcbench.TRIALS):
            best = [
                np.array([max(results[name, problem, *run][:trials]) for run in runs])
                for name in ENTRANTS
            ]
            lead = harness.mean_and_error(best[0] - best[1], 2)
            rows.append([problem, trials, *(f"{b.mean():.2f}" for b in best), lead])
    harness.print_table(["Problem", "Trials", *ENTRANTS, "Lead over TPE"], rows)


if __name__ == "__main__":
    main()
