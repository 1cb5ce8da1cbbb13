"""Search quality on the 12 functions of CEC 2022, which no tuning has used.

The score is that of benchmarks/bbob.py. Each function has one instance, so seeds are the sample.
"""

import ioh

from benchmarks import harness
from benchmarks.bbob import cell, stratified
from benchmarks.entrants import ENTRANTS, Meter

FUNCTIONS = range(1001, 1013)
FIRST_SEED = 101
BUDGETS = {10: 1000, 20: 500}
"""For each number of dimensions, the evaluations for each."""
EARLY = 100
NAMES = ("evolog DE", "scipy SLSQP", "pycma IPOP")


def seeds(entrant, dimensions):
    """One function solved or not moves a score by 0.04, so DE's cheaper runs get more seeds."""
    return range(FIRST_SEED, FIRST_SEED + (6 if (entrant, dimensions) == ("evolog DE", 10) else 2))


def run(entrant, dimensions, function, seed):
    problem = ioh.get_problem(function, 1, dimensions, ioh.ProblemClass.CEC2022)
    bounds, budget = problem.bounds, BUDGETS[dimensions] * dimensions
    meter = Meter(problem, problem.optimum.y, bounds.lb, bounds.ub, budget)
    meter.run(ENTRANTS[entrant], seed=100 * seed + function)
    return meter.score(EARLY * dimensions), meter.score(budget)


def main():
    options = harness.parser(__doc__, NAMES).parse_args()
    cases = [
        (entrant, dimensions, function, seed)
        for entrant in options.entrants
        for dimensions in BUDGETS
        for function in FUNCTIONS
        for seed in seeds(entrant, dimensions)
    ]
    results = harness.measure(run, cases, options)

    def figures(entrant, dimensions, column):
        own = seeds(entrant, dimensions)
        scores = [[results[entrant, dimensions, f, s][column] for s in own] for f in FUNCTIONS]
        return cell(stratified(scores))

    harness.print_table(
        ["Entrant", *(f"{d}-D, {at}·D" for d in BUDGETS for at in (EARLY, BUDGETS[d]))],
        [
            [e, *(figures(e, d, column) for d in BUDGETS for column in (0, 1))]
            for e in options.entrants
        ],
    )


if __name__ == "__main__":
    main()
