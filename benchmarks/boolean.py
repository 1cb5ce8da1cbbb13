"""The GA on ioh's 25 pseudo-Boolean problems at 100 bits, beside pymoo's and DEAP's.

Each is to be maximized. A run's result is its best value, on the problem's untransformed scale.
"""

import contextlib
import random
import statistics

import ioh
from scipy.stats import rankdata

from benchmarks import harness
from benchmarks.entrants import IN_FLIGHT, Finished

BITS = 100
BUDGET = 5000
FUNCTIONS = range(1, 26)
INSTANCES = (21, 22, 23)
"""These flip a random half of the bits and keep their order. Tuning used instances below 20."""


def evolog_ga(objective, seed):
    from evolog import Choice
    from evolog.strategies import GA
    from evolog.testing import simulate

    simulate(
        GA(),
        lambda params: objective(list(params.values())),
        {f"x{bit}": Choice([0, 1]) for bit in range(BITS)},
        trials=BUDGET,
        goal="maximize",
        seed=seed,
        in_flight=IN_FLIGHT,
    )


def pymoo_ga(objective, seed):
    """pymoo's GA, with the operators that its manual gives for binary variables."""
    import numpy as np
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.operators.crossover.pntx import TwoPointCrossover
    from pymoo.operators.mutation.bitflip import BitflipMutation
    from pymoo.operators.sampling.rnd import BinaryRandomSampling
    from pymoo.optimize import minimize

    class Negated(Problem):
        def _evaluate(self, rows, out, *args, **kwargs):
            out["F"] = -np.array([objective(row) for row in rows.astype(int).tolist()])

    algorithm = GA(
        sampling=BinaryRandomSampling(), crossover=TwoPointCrossover(), mutation=BitflipMutation()
    )
    minimize(Negated(n_var=BITS, xl=0, xu=1, vtype=bool), algorithm, ("n_eval", BUDGET), seed=seed)


def deap_ga(objective, seed):
    """DEAP has no defaults: these are the settings of its OneMax example, which has 100 bits."""
    from deap import algorithms, base, tools

    class Fitness(base.Fitness):
        weights = (1.0,)

    class Individual(list):
        def __init__(self, genes):
            super().__init__(genes)
            self.fitness = Fitness()

    random.seed(seed)
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda genes: (objective(genes),))
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.05)
    toolbox.register("select", tools.selTournament, tournsize=3)
    population = [Individual(random.choices([0, 1], k=BITS)) for _ in range(300)]
    algorithms.eaSimple(population, toolbox, 0.5, 0.2, ngen=BUDGET, verbose=False)


ENTRANTS = {"evolog GA": evolog_ga, "pymoo GA": pymoo_ga, "DEAP GA": deap_ga}


def load(function, instance):
    return ioh.get_problem(function, instance, BITS, ioh.ProblemClass.PBO)


def run(entrant, function, instance):
    problem = load(function, instance)

    def objective(bits):
        if problem.state.evaluations == BUDGET or problem.state.optimum_found:
            raise Finished
        return problem(bits)

    with contextlib.suppress(Finished):
        ENTRANTS[entrant](objective, seed=100 * instance + function)
    return problem.state.current_best_internal.y


def main():
    options = harness.parser(__doc__).parse_args()
    cases = [(e, f, instance) for e in ENTRANTS for f in FUNCTIONS for instance in INSTANCES]
    results = harness.measure(run, cases, options)
    rows, ranks = [], []
    for function in FUNCTIONS:
        values = [[results[e, function, instance] for instance in INSTANCES] for e in ENTRANTS]
        ranks.append(rankdata([-statistics.fmean(runs) for runs in values]))
        digits = 3 if max(map(abs, values[0])) < 1 else 1
        name = load(function, 1).meta_data.name
        rows.append([name, *(harness.mean_and_error(runs, digits) for runs in values)])
    by_entrant = list(zip(*ranks, strict=True))
    rows.append(["**Mean rank**", *(harness.mean_and_error(ranks, 2) for ranks in by_entrant)])
    rows.append(["**Sole best on**", *(ranks.count(1) for ranks in by_entrant)])
    harness.print_table(["Problem", *ENTRANTS], rows)


if __name__ == "__main__":
    main()
