"""Hypervolume on ZDT1-4, ZDT6 and DTLZ2 at equal evaluations, beside two NSGA-IIs.

Every entrant is judged on all the points that it evaluated. The true front is scaled to the unit
box, the reference point is 1.1 in each goal, and the score is a share of the true front's volume.
"""

import statistics
import time

import numpy as np
from pymoo.indicators.hv import HV
from pymoo.problems import get_problem

from benchmarks import harness
from benchmarks.entrants import IN_FLIGHT

PROBLEMS = ("zdt1", "zdt2", "zdt3", "zdt4", "zdt6", "dtlz2")
CHECKPOINTS = (1000, 5000)
BUDGET = CHECKPOINTS[-1]
SEEDS = (101, 102, 103)
"""Tuning used seeds below 100."""
REFERENCE = 1.1
LONG_RUN, STRETCH = 20_000, 2000


def evolog_entrant(name):
    def search(objective, problem, seed):
        from evolog import Float, strategies
        from evolog.testing import simulate

        goal = {f"f{index}": "minimize" for index in range(problem.n_obj)}
        simulate(
            getattr(strategies, name)(),
            lambda params: dict(zip(goal, objective([list(params.values())])[0], strict=True)),
            {name: Float(low, high) for name, low, high in axes(problem)},
            trials=BUDGET,
            goal=goal,
            seed=seed,
            in_flight=IN_FLIGHT,
        )

    return search


def pymoo_nsga2(objective, problem, seed):
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    class Recorded(Problem):
        def _evaluate(self, rows, out, *args, **kwargs):
            out["F"] = np.array(objective(rows))

    recorded = Recorded(n_var=problem.n_var, n_obj=problem.n_obj, xl=problem.xl, xu=problem.xu)
    minimize(recorded, NSGA2(), ("n_eval", BUDGET), seed=seed)


def optuna_nsga2(objective, problem, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        directions=["minimize"] * problem.n_obj, sampler=optuna.samplers.NSGAIISampler(seed=seed)
    )
    study.optimize(
        lambda trial: objective([[trial.suggest_float(*axis) for axis in axes(problem)]])[0], BUDGET
    )


ENTRANTS = {
    "evolog GA": evolog_entrant("GA"),
    "evolog DE": evolog_entrant("DE"),
    "pymoo NSGA-II": pymoo_nsga2,
    "Optuna NSGA-II": optuna_nsga2,
}


def axes(problem):
    bounds = zip(problem.xl.tolist(), problem.xu.tolist(), strict=True)
    return [(f"x{axis}", low, high) for axis, (low, high) in enumerate(bounds)]


def true_front(name, problem):
    if name != "dtlz2":
        return problem.pareto_front(1000)
    directions = np.array([(a, b, 100 - a - b) for a in range(101) for b in range(101 - a)])
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def run(entrant, name, seed):
    problem, losses = get_problem(name), []

    def objective(rows):
        results = problem.evaluate(np.array(rows)).tolist()
        losses.extend(results)
        return results

    ENTRANTS[entrant](objective, problem, seed)
    front = true_front(name, problem)
    low, span = front.min(axis=0), np.ptp(front, axis=0)
    volume = HV(ref_point=np.full(problem.n_obj, REFERENCE))
    whole = volume((front - low) / span)
    return [volume((np.array(losses[:at]) - low) / span) / whole for at in CHECKPOINTS]


def cost(entrant):
    """CPU microseconds a trial in the second stretch of a long run, and in the last."""
    from evolog import Float, strategies
    from evolog.testing.simulation import Simulation

    def objective(params):
        return {f"f{goal}": sum((x - goal) ** 2 for x in params.values()) for goal in (0, 1)}

    search = Simulation(
        getattr(strategies, entrant.split()[1])(),
        {f"x{axis}": Float(-5, 5) for axis in range(10)},
        goal={"f0": "minimize", "f1": "minimize"},
    )
    costs = []
    for trials in range(STRETCH, LONG_RUN + 1, STRETCH):
        start = time.process_time()
        search.run(objective, trials, IN_FLIGHT)
        costs.append(round((time.process_time() - start) / STRETCH * 1e6))
    return costs[1], costs[-1]


def draw(results, entrants, path):
    import altair as alt

    rows = [
        {"entrant": entrant, "problem": name.upper(), "volume": volumes[-1]}
        for (entrant, name, _), volumes in results.items()
    ]
    base = alt.Chart(alt.Data(values=rows)).encode(
        alt.X("problem:N", sort=None, title=None, axis=alt.Axis(labelAngle=0)),
        xOffset=alt.XOffset("entrant:N", sort=entrants),
    )
    bars = base.mark_bar().encode(
        alt.Y("mean(volume):Q", title="Share of the true front's hypervolume"),
        alt.Color("entrant:N", sort=entrants, title=None),
    )
    runs = base.mark_circle(color="black", size=12).encode(y="volume:Q")
    title = alt.Title(f"After {BUDGET:,} evaluations", subtitle="Each dot is one run")
    (bars + runs).properties(width=520, height=260, title=title).save(path)


def main():
    arguments = harness.parser(__doc__, ENTRANTS)
    arguments.add_argument("--chart", metavar="PNG", help="draw the final hypervolumes here")
    options = arguments.parse_args()
    cases = [(e, name, seed) for e in options.entrants for name in PROBLEMS for seed in SEEDS]
    results = harness.measure(run, cases, options)
    for index, at in enumerate(CHECKPOINTS):
        rows = []
        for entrant in options.entrants:
            scores = [[results[entrant, name, seed][index] for seed in SEEDS] for name in PROBLEMS]
            means = [statistics.fmean(seed) for seed in zip(*scores, strict=True)]
            rows.append([entrant, *map(harness.mean_and_error, [*scores, means])])
        harness.print_table([f"{at:,} evaluations", *map(str.upper, PROBLEMS), "Mean"], rows)
    costs = harness.measure(cost, [(e,) for e in options.entrants if "evolog" in e], options)
    harness.print_table(
        ["CPU µs a trial", f"At {2 * STRETCH:,} trials", f"At {LONG_RUN:,} trials"],
        [[*case, *figures] for case, figures in costs.items()],
    )
    if options.chart:
        draw(results, options.entrants, options.chart)


if __name__ == "__main__":
    main()
