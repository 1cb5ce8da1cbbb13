"""What each part of the default DE is worth: the change of its score when that part is taken out.

The score is that of benchmarks/bbob.py. Each run is paired with the whole DE's on the same instance
and seed. These figures decide what stays, so the instances are among those for tuning.
"""

import contextlib
import math
from functools import partial
from unittest.mock import patch

from benchmarks import bbob, harness, mixint
from benchmarks.entrants import ENTRANTS

INSTANCES = (9, 10)


def continuous(dimensions, budget, function, instance):
    return bbob.run("evolog DE", dimensions, budget, function, instance)[-1]


def mixed(budget, function, instance):
    meter = mixint.metered(function, instance, budget)
    meter.run(ENTRANTS["evolog DE"], seed=100 * instance + function)
    return meter.score(budget)


SUITES = {
    "10-D, 100·D": partial(continuous, 10, 100),
    "20-D, 100·D": partial(continuous, 20, 100),
    "20-D, 500·D": partial(continuous, 20, 500),
    "Mixed, 1000 trials": partial(mixed, 1000),
    "Mixed, 5000 trials": partial(mixed, 5000),
}
FEW, MANY, LONG, MIXED, LONG_MIXED = SUITES


def stuck(bench, start):
    """A descent that gives up at once, so that CMA-ES takes over."""
    yield
    return start


# For each part: the suites to measure it on, and what takes it out of `evolog.strategies.de`.
PARTS = {
    "Nothing": ([*SUITES], {}),
    "All local searches": ([FEW, MANY], {"portfolio.HEAD_START": math.inf}),
    "Line searches": ([FEW, MANY], {"local.survey.ADDITIVE": 0}),
    "Principal axes": ([MANY], {"local.methods.MOST_PRINCIPAL": 0}),
    "BFGS": ([MANY, LONG], {"local.methods.descend": stuck}),
    "CMA-ES": (
        [FEW, MANY, LONG],
        {"local.methods.MOST_EVOLVED": 0, "local.methods.MOST_MODELLED": 0},
    ),
    "Its model": ([FEW], {"local.surrogate.fit": lambda *_: None}),
    "Shrinking that model": ([FEW], {"local.surrogate.SHRINKAGE": 0}),
    "Bending to its Hessian": ([FEW], {"local.normal.BENDING": 0}),
    "The population's model": ([FEW, MANY, MIXED], {"model.MOST_TERMS": 0}),
    "Sweeps": (
        [MIXED, LONG_MIXED],
        {"restarts.SWEEP_PATIENCE": 0, "restarts.FRUITFUL_PATIENCE": 0},
    ),
}


def run(part, suite, function, instance):
    with contextlib.ExitStack() as stack:
        for name, value in PARTS[part][1].items():
            stack.enter_context(patch(f"evolog.strategies.de.{name}", value))
        return SUITES[suite](function, instance)


def main():
    options = harness.parser(__doc__).parse_args()
    cases = [
        (part, suite, function, instance)
        for part, (suites, _) in PARTS.items()
        for suite in suites
        for function in bbob.FUNCTIONS
        for instance in INSTANCES
    ]
    results = harness.measure(run, cases, options)

    def figure(part, *case):
        return results[part, *case] - (results["Nothing", *case] if part != "Nothing" else 0)

    def cell(part, suite):
        if suite not in PARTS[part][0]:
            return ""
        groups = [[figure(part, suite, f, i) for i in INSTANCES] for f in bbob.FUNCTIONS]
        mean, error, _ = bbob.stratified(groups)
        return f"{mean:{'' if part == 'Nothing' else '+'}.3f} ± {error:.3f}"

    rows = [[part, *(cell(part, suite) for suite in SUITES)] for part in PARTS]
    harness.print_table(["Taken out", *SUITES], rows)


if __name__ == "__main__":
    main()
