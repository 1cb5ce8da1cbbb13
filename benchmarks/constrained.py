"""Constrained search on pymoo's G suite, beside scipy's DE and pymoo's GA.

A run's score is the share that it reached of 8 targets: a feasible point, and then feasible points
with relative errors from 1 down to 1e-6. An equality counts as kept within 1e-4.
"""

import contextlib
import itertools
import math
import warnings

import numpy as np
from pymoo.problems import get_problem

from benchmarks import harness
from benchmarks.bbob import stratified
from benchmarks.entrants import IN_FLIGHT, Finished

PROBLEMS = [f"g{number}" for number in range(1, 25) if number not in (12, 20)]
"""G12 takes 8 ms a call, and G20 has no known feasible point."""
BUDGET = 5000
SEEDS = (101, 102)
"""Tuning used seeds below 100."""
TOLERANCE = 1e-4
TARGETS = np.array([np.inf, *np.logspace(0, -6, 7)])


class Meter:
    """A G problem that counts its evaluations and records its best feasible error."""

    def __init__(self, name):
        self.problem = problem = get_problem(name)
        self.constraints = problem.n_ieq_constr + problem.n_eq_constr
        self.bounds = list(zip(problem.xl.tolist(), problem.xu.tolist(), strict=True))
        self.optimum = float(problem.pareto_front().min())
        self.evaluations, self.error = 0, math.inf

    def __call__(self, rows):
        """The loss of each row, and its constraints, which are kept at 0 or less."""
        if self.evaluations >= BUDGET or self.error < TARGETS[-1]:
            raise Finished
        losses, bounds, equalities = self.problem.evaluate(
            np.array(rows), return_values_of=["F", "G", "H"]
        )
        losses, excesses = losses[:, 0], np.hstack([bounds, np.abs(equalities) - TOLERANCE])
        counted = (excesses <= 0).all(axis=1) & (self.evaluations + np.arange(len(rows)) < BUDGET)
        best = np.fmin.reduce(losses[counted], initial=np.inf)
        self.error = min(self.error, (best - self.optimum) / abs(self.optimum))
        self.evaluations += len(rows)
        return losses, excesses


def evolog_entrant(name):
    def search(meter, seed):
        from evolog import Float, strategies
        from evolog.testing import simulate

        limits = {f"g{index}": (None, 0.0) for index in range(meter.constraints)}

        def objective(params):
            (loss,), (excesses,) = meter([list(params.values())])
            return {"loss": float(loss), **dict(zip(limits, excesses.tolist(), strict=True))}

        simulate(
            getattr(strategies, name)(),
            objective,
            {f"x{axis}": Float(*bounds) for axis, bounds in enumerate(meter.bounds)},
            trials=BUDGET,
            goal={"loss": "minimize"},
            constraints=limits,
            seed=seed,
            in_flight=IN_FLIGHT,
        )

    return search


def scipy_de(meter, seed):
    """scipy asks for a point's constraints and its loss apart. It pays for the point once."""
    from scipy.optimize import NonlinearConstraint, differential_evolution

    known = {}

    def evaluate(x):
        if x.tobytes() not in known:
            known[x.tobytes()] = meter([x])
        return known[x.tobytes()]

    constraints = NonlinearConstraint(lambda x: evaluate(x)[1][0], -np.inf, 0.0)
    differential_evolution(
        lambda x: evaluate(x)[0][0], meter.bounds, constraints=constraints, rng=seed
    )


def pymoo_ga(meter, seed):
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    class Metered(Problem):
        def _evaluate(self, rows, out, *args, **kwargs):
            out["F"], out["G"] = meter(rows)

    low, high = np.array(meter.bounds).T
    problem = Metered(n_var=len(low), n_ieq_constr=meter.constraints, xl=low, xu=high)
    minimize(problem, GA(), ("n_eval", BUDGET), seed=seed)


ENTRANTS = {
    "evolog DE": evolog_entrant("DE"),
    "evolog GA": evolog_entrant("GA"),
    "scipy DE": scipy_de,
    "pymoo GA": pymoo_ga,
}


def run(entrant, name, seed):
    meter = Meter(name)
    # Some of the problems divide by zero on their bounds.
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Finished):
        for attempt in itertools.count():  # One that stops early is started again.
            ENTRANTS[entrant](meter, 1000 * seed + attempt)
    return float(np.mean(meter.error < TARGETS))


def summary(results, entrant, names):
    mean, error, _ = stratified(
        [[results[entrant, name, seed] for seed in SEEDS] for name in names]
    )
    feasible = [results[entrant, name, seed] > 0 for name in names for seed in SEEDS]
    return [f"{mean:.3f} ± {error:.3f}", f"{sum(feasible)} of {len(feasible)}"]


def main():
    options = harness.parser(__doc__, ENTRANTS).parse_args()
    cases = [(e, name, seed) for e in options.entrants for name in PROBLEMS for seed in SEEDS]
    results = harness.measure(run, cases, options)
    equalities = [name for name in PROBLEMS if get_problem(name).n_eq_constr]
    groups = {
        "All": PROBLEMS,
        "Inequalities only": [name for name in PROBLEMS if name not in equalities],
        "With equalities": equalities,
    }
    harness.print_table(
        ["Entrant", *(cell for group in groups for cell in (group, "Runs feasible"))],
        [
            [e, *(cell for names in groups.values() for cell in summary(results, e, names))]
            for e in options.entrants
        ],
    )


if __name__ == "__main__":
    main()
