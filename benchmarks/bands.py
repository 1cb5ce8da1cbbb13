"""The GA and Bayes on the G suite, with its constraints as users write them.

Inequalities are one array, equalities are another with a bound on each side, and each inequality
has a unit of its own, from 1e-3 to 1e3. The score is that of `constrained`.
"""

import warnings

import numpy as np
from pymoo.problems import get_problem

from benchmarks import harness
from benchmarks.bbob import stratified
from benchmarks.constrained import PROBLEMS, SEEDS, TARGETS, TOLERANCE

TUNED = PROBLEMS[::2]
"""Tuning used these, with seeds below 100."""
ENTRANTS = {"GA": (5000, 16), "Bayes": (60, 1)}
"""Trials, and how many are in flight."""


def error(entrant, name, seed):
    """The relative error of the best feasible point."""
    from evolog import Float, strategies
    from evolog.testing import simulate

    problem, (trials, in_flight) = get_problem(name), ENTRANTS[entrant]
    units = 10 ** np.random.default_rng(seed).uniform(-3, 3, problem.n_ieq_constr)
    optimum = float(problem.pareto_front().min())
    limits = {"over": (None, 0)} if problem.n_ieq_constr else {}
    limits |= {"off": (-TOLERANCE, TOLERANCE)} if problem.n_eq_constr else {}

    def objective(params):
        (loss,), over, off = problem.evaluate(params["x"], return_values_of=["F", "G", "H"])
        return {"loss": (loss - optimum) / abs(optimum), "over": over * units, "off": off}

    with warnings.catch_warnings(action="ignore"):  # Some divide by zero on their bounds.
        best = simulate(
            getattr(strategies, entrant)(),
            objective,
            {"x": Float(problem.xl, problem.xu)},
            trials=trials,
            goal={"loss": "minimize"},
            constraints=limits,
            seed=seed,
            in_flight=in_flight,
            stop=lambda progress: progress.best is not None and progress.best < TARGETS[-1],
        ).best
    return best.value if best else np.inf


def run(entrant, name, seed):
    return float(np.mean(error(entrant, name, seed) < TARGETS))


def main():
    options = harness.parser(__doc__, ENTRANTS).parse_args()
    cases = [(e, name, seed) for e in options.entrants for name in PROBLEMS for seed in SEEDS]
    results = harness.measure(run, cases, options)
    groups = {
        "Tuned on": TUNED,
        "Not tuned on": [name for name in PROBLEMS if name not in TUNED],
        "With equalities": [name for name in PROBLEMS if get_problem(name).n_eq_constr],
    }

    def cell(entrant, names):
        scores = [[results[entrant, name, seed] for seed in SEEDS] for name in names]
        mean, error, _ = stratified(scores)
        return f"{mean:.3f} ± {error:.3f}, {np.count_nonzero(scores)} of {np.size(scores)} feasible"

    rows = [[e, *(cell(e, names) for names in groups.values())] for e in options.entrants]
    harness.print_table(["Entrant", *groups], rows)


if __name__ == "__main__":
    main()
