"""Search under `allow`, where the allowed region is small, thin, curved or in pieces.

A cell is the median over seeds of the best's error as a share of the start point's, as a power of
ten, down to -8. Each run gets an allowed start point.
"""

import math
import statistics
from typing import Any, NamedTuple

import numpy as np

from benchmarks import harness

SEEDS = (101, 102, 103)
"""Tuning used seeds below 100."""
FLOOR = 1e-8
BUDGETS = {"DE": 400, "GA": 400, "Tracker": 400, "Random": 100, "Bayes": 40}
TEN = np.arange(10)


class Problem(NamedTuple):
    """Parameters lie in [0, 1], or are whole numbers up to `top`."""

    start: list[float]
    allows: Any
    error: Any
    top: int = 0


def squares(x):
    return float(np.square(x).sum())


FACE = np.array([0.4, 0.3, 0.2, 0.1, *[0] * 6])
PULL = np.where(FACE > 0, 0.1, -0.05)
CENTRE = 0.3 + TEN / 30
PROBLEMS = {
    "Ten shares, best on the edge": Problem(
        [0.05] * 10, lambda x: x.sum() <= 1, lambda x: squares(x - FACE - PULL) - squares(PULL)
    ),
    "Ten shares, start on the edge": Problem(
        [1] + [0] * 9, lambda x: x.sum() <= 1, lambda x: squares(x - TEN / 90)
    ),
    "Small ball": Problem(
        CENTRE, lambda x: squares(x - CENTRE) <= 0.04, lambda x: (x - CENTRE).sum() + 0.4**0.5
    ),
    "Outside a ball": Problem(
        [1] * 5, lambda x: squares(x) >= 2, lambda x: 5 * squares(x) - 10 + squares(x - x.mean())
    ),
    "Five of 40 switches": Problem(
        [1] + [0] * 39, lambda x: x.sum() <= 5, lambda x: 185 - x @ np.arange(40), top=1
    ),
    "Ten in rising order": Problem(
        TEN / 10, lambda x: (np.diff(x) >= 0).all(), lambda x: squares(x - (TEN // 4 + 1) / 4)
    ),
    "Thin slab": Problem(
        [0.5] * 6, lambda x: abs(x.sum() - 3) <= 1e-6, lambda x: squares(x - TEN[:6] / 5)
    ),
    "Linear in ten shares": Problem(
        [0.1] * 10, lambda x: x.sum() <= 1 + 1e-12, lambda x: 9 - x @ TEN
    ),
    "Islands": Problem(
        [0.1] * 3, lambda x: (abs(x * 5 % 1 - 0.5) < 0.1).all(), lambda x: squares(x - 0.7)
    ),
    "Multiples": Problem(
        [100] * 6,
        lambda x: not (x[:3] % np.maximum(x[3:], 1)).any(),
        lambda x: squares(x - [84, 60, 91, 12, 20, 7]),
        top=100,
    ),
}


def run(entrant, name, seed):
    """The power of ten of the error, and the calls of `allow` and the events for each trial."""
    from evolog import Float, Int, UsageError, strategies
    from evolog.testing.simulation import Simulation

    start, allows, error, top = PROBLEMS[name]
    space = {f"x{axis}": Int(0, top) if top else Float(0, 1) for axis in range(len(start))}
    calls = []

    def allow(params):
        calls.append(None)
        return allows(np.array([*params.values()]))

    simulation = Simulation(getattr(strategies, entrant)(), space, seed=seed)
    try:
        simulation.search(
            lambda params: error(np.array([*params.values()])),
            BUDGETS[entrant],
            1 if entrant == "Bayes" else 4,
            allow=allow,
            start_from=[dict(zip(space, start, strict=True))],
        )
    except UsageError:
        return 0.0, math.nan, math.nan
    history, trials = simulation.history, len(simulation.history.trials)
    share = history.best.value / error(np.array(start, float))
    return math.log10(max(share, FLOOR)), len(calls) / trials, history.seq / trials


def main():
    options = harness.parser(__doc__, BUDGETS).parse_args()
    cases = [(e, name, seed) for e in options.entrants for name in PROBLEMS for seed in SEEDS]
    results = harness.measure(run, cases, options)

    def medians(names, figure):
        each = ([results[e, n, s][figure] for n in names for s in SEEDS] for e in options.entrants)
        return [f"{statistics.median(values):.1f}" for values in each]

    harness.print_table(
        ["Problem", *(f"{e}, {BUDGETS[e]:,} trials" for e in options.entrants)],
        [
            *([name, *medians([name], 0)] for name in PROBLEMS),
            ["Calls of `allow` a trial", *medians(PROBLEMS, 1)],
            ["Events a trial", *medians(PROBLEMS, 2)],
        ],
    )


if __name__ == "__main__":
    main()
