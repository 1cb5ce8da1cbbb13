"""The error left on ellipsoids of 200 dimensions and condition 1e6, after 20,000 evaluations."""

import statistics

import numpy as np

from benchmarks import harness
from benchmarks.entrants import ENTRANTS, Meter

DIMENSIONS, BUDGET = 200, 20_000
SEEDS = (101, 102, 103)
"""Tuning used seeds below 100."""
SHAPES = ("Separable", "Rotated")
NAMES = ("evolog DE", "scipy L-BFGS-B", "pycma IPOP", "pycma diagonal")


def run(entrant, shape, seed):
    rng = np.random.default_rng(seed)
    optimum, weights = rng.uniform(-4, 4, DIMENSIONS), np.logspace(0, 6, DIMENSIONS)
    turn = np.linalg.qr(rng.standard_normal((DIMENSIONS, DIMENSIONS))).Q

    def ellipsoid(x):
        return weights @ (turn @ (x - optimum) if shape == "Rotated" else x - optimum) ** 2

    meter = Meter(ellipsoid, 0.0, [-5.0] * DIMENSIONS, [5.0] * DIMENSIONS, BUDGET)
    meter.run(ENTRANTS[entrant], seed)
    return min(meter.errors)


def main():
    options = harness.parser(__doc__, NAMES).parse_args()
    cases = [(e, shape, seed) for e in options.entrants for shape in SHAPES for seed in SEEDS]
    results = harness.measure(run, cases, options)

    def figures(entrant, shape):
        errors = [results[entrant, shape, seed] for seed in SEEDS]
        return f"{statistics.median(errors):.2g} ({min(errors):.2g} to {max(errors):.2g})"

    harness.print_table(
        ["Entrant", *SHAPES],
        [[e, *(figures(e, shape) for shape in SHAPES)] for e in options.entrants],
    )


if __name__ == "__main__":
    main()
