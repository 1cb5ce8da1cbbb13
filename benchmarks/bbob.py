"""Search quality on the 24 noiseless BBOB functions, beside other libraries.

A run's score is the share that it reached of 51 targets, from 1e2 to 1e-8 above the optimum.
"""

import math
import statistics

import ioh

from benchmarks import harness
from benchmarks.entrants import ENTRANTS, Meter

FUNCTIONS = range(1, 25)
FIRST_INSTANCE = 101
"""Tuning used instances below 100."""

CHECKPOINTS = (10, 20, 30, 50, 70, 100, 150, 250, 350, 500, 700, 1000)
"""The budgets, in evaluations for each dimension, at which a run is scored."""

COLUMNS = ((10, 100), (10, 1000), (5, 250), (5, 1000), (20, 100), (20, 500), (40, 100))

# For each number of dimensions: the instances of each function, and the budget for each dimension.
# The close contest gets the most runs, and the slowest library the fewest.
CLOSE = {5: (4, 1000), 10: (5, 1000), 20: (2, 500), 40: (2, 100)}
DISTANT = {5: (2, 1000), 10: (2, 1000), 20: (2, 100), 40: (2, 100)}
PLAN = {
    "evolog DE": CLOSE | {20: (4, 500)},
    "pycma lq": {10: (1, 100), 20: (1, 100)},
    "scipy SLSQP": CLOSE,
    "pycma IPOP": CLOSE,
    "Nevergrad NGOpt": {10: (1, 100)},
    "scipy DE": DISTANT,
    "pymoo DE": DISTANT,
    "Nevergrad DE": {5: (1, 250), 10: (1, 1000), 20: (1, 100), 40: (1, 100)},
    "evolog GA": {10: (2, 1000)},
    "pymoo GA": {10: (2, 1000)},
    "DEAP GA": {10: (2, 1000)},
}


def run(entrant, dimensions, budget, function, instance):
    problem = ioh.get_problem(function, instance, dimensions)
    bounds = problem.bounds
    meter = Meter(problem, problem.optimum.y, bounds.lb, bounds.ub, budget * dimensions)
    meter.run(ENTRANTS[entrant], seed=100 * instance + function)
    return [meter.score(at * dimensions) for at in CHECKPOINTS if at <= budget]


def summary(results, entrant, dimensions, at):
    """The mean score, its standard error and the number of runs; None if there were none.

    The functions are fixed and the instances are the sample, so one instance gives no error.
    """
    scores = {}
    for (name, size, budget, function, _), curve in results.items():
        if (name, size) == (entrant, dimensions) and at <= budget:
            scores.setdefault(function, []).append(curve[CHECKPOINTS.index(at)])
    return stratified(list(scores.values())) if scores else None


def stratified(groups):
    """The mean of equal groups of scores, its standard error within them, and their total size."""
    runs = sum(map(len, groups))
    mean = statistics.fmean(map(statistics.fmean, groups))
    if runs == len(groups):
        return mean, None, runs
    return mean, math.sqrt(statistics.fmean(map(statistics.variance, groups)) / runs), runs


def cell(figures):
    if figures is None:
        return ""
    mean, error, runs = figures
    return f"{mean:.3f} ({runs})" if error is None else f"{mean:.3f} ± {error:.3f} ({runs})"


def draw(results, entrants, path):
    import altair as alt

    rows = []
    for entrant in entrants:
        for at in CHECKPOINTS[: CHECKPOINTS.index(PLAN[entrant][10][1]) + 1]:
            mean, error, _ = summary(results, entrant, 10, at)
            band = {"low": mean - (error or 0), "high": mean + (error or 0)}
            rows.append({"entrant": entrant, "evaluations": 10 * at, "score": mean, **band})
    ranking = sorted(entrants, key=lambda entrant: -summary(results, entrant, 10, 100)[0])
    base = alt.Chart(alt.Data(values=rows)).encode(
        alt.X("evaluations:Q", title="Evaluations")
        .scale(type="log")
        .axis(values=[100, 300, 1000, 3000, 10_000]),
        color=alt.Color("entrant:N", title=None).scale(domain=ranking).legend(symbolOpacity=1),
    )
    bands = base.mark_area(opacity=0.2).encode(y="low:Q", y2="high:Q")
    lines = base.mark_line().encode(alt.Y("score:Q", title="Share of targets reached"))
    title = alt.Title("BBOB in 10 dimensions", subtitle="Bands are one standard error")
    (lines + bands).properties(width=520, height=320, title=title).save(path)


def main():
    arguments = harness.parser(__doc__, PLAN)
    arguments.add_argument("--dimensions", nargs="+", type=int, default=[*CLOSE], choices=[*CLOSE])
    arguments.add_argument("--chart", metavar="PNG", help="draw the 10-dimensional runs here")
    options = arguments.parse_args()
    cases = [
        (entrant, dimensions, budget, function, FIRST_INSTANCE + instance)
        for entrant in options.entrants
        for dimensions, (instances, budget) in PLAN[entrant].items()
        if dimensions in options.dimensions
        for instance in range(instances)
        for function in FUNCTIONS
    ]
    results = harness.measure(run, cases, options)
    harness.print_table(
        ["Entrant", *(f"{dimensions}-D, {at}·D" for dimensions, at in COLUMNS)],
        [
            [entrant, *(cell(summary(results, entrant, *column)) for column in COLUMNS)]
            for entrant in options.entrants
        ],
    )
    if options.chart:
        draw(results, options.entrants, options.chart)


if __name__ == "__main__":
    main()
