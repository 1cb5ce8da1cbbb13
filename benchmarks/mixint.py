"""Search quality on COCO's bbob-mixint: 24 functions of 8 integers and 2 reals.

The score is that of benchmarks/bbob.py. The budget is what Optuna's TPE can afford.
"""

import contextlib
import tempfile

import cocoex
import numpy as np

from benchmarks import harness
from benchmarks.bbob import FUNCTIONS, cell, stratified
from benchmarks.entrants import ENTRANTS, Meter

DIMENSIONS = 10
INSTANCES = (11, 12)
"""Tuning used the instances below these."""

CHECKPOINTS = (50, 100, 200, 1000)
BUDGETS = {"evolog DE": 1000, "Optuna TPE": 200, "Optuna NSGA-II": 1000, "Nevergrad DE": 1000}


def metered(function, instance, budget):
    suite = cocoex.Suite("bbob-mixint", f"instances: {instance}", f"dimensions: {DIMENSIONS}")
    problem = suite.get_problem(function - 1)
    # COCO tells where the optimum lies only by writing a file.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        problem._best_parameter("print")
        optimum = problem(np.loadtxt("._bbob_problem_best_parameter.txt"))
    bounds = problem.lower_bounds, problem.upper_bounds
    return Meter(problem, optimum, *bounds, budget, problem.number_of_integer_variables)


def run(entrant, budget, function, instance):
    meter = metered(function, instance, budget)
    meter.run(ENTRANTS[entrant], seed=100 * instance + function)
    return [meter.score(at) for at in CHECKPOINTS if at <= budget]


def main():
    options = harness.parser(__doc__, BUDGETS).parse_args()
    cases = [
        (entrant, BUDGETS[entrant], function, instance)
        for entrant in options.entrants
        for instance in INSTANCES
        for function in FUNCTIONS
    ]
    results = harness.measure(run, cases, options)

    def figures(entrant, column):
        budget = BUDGETS[entrant]
        if CHECKPOINTS[column] > budget:
            return None
        return stratified(
            [[results[entrant, budget, f, i][column] for i in INSTANCES] for f in FUNCTIONS]
        )

    harness.print_table(
        ["Entrant", *(f"{at} trials" for at in CHECKPOINTS)],
        [
            [entrant, *(cell(figures(entrant, column)) for column in range(len(CHECKPOINTS)))]
            for entrant in options.entrants
        ],
    )


if __name__ == "__main__":
    main()
