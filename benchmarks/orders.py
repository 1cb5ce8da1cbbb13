"""The GA on tours of 50 towns and on flow shops, beside pymoo's and DEAP's permutation GAs.

A run's result is its best cost after each of several numbers of evaluations.
"""

import contextlib
import random

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import connected_components

from benchmarks import harness
from benchmarks.entrants import IN_FLIGHT, Finished

ITEMS, MACHINES = 50, 10
MARKS = (2000, 5000, 20_000)
INSTANCES = range(100, 110)
"""Tuning used tours below 100, weighted tardiness and quadratic assignment, and no flow shop."""


def distances(instance):
    towns = np.random.default_rng(instance).random((ITEMS, 2))
    return np.linalg.norm(towns[:, None] - towns, axis=2)


def tour(instance):
    """The length of a round trip through towns that lie at random in a square."""
    between, before = distances(instance), np.arange(ITEMS) - 1
    return lambda order: float(between[order, order[before]].sum())


def flow_shop(instance):
    """When the last job leaves the last machine. Times are from 1 to 99, as in Taillard (1993)."""
    times = np.random.default_rng(instance).integers(1, 100, (MACHINES, ITEMS))

    def makespan(order):
        ends = np.zeros(ITEMS)
        for own in times[:, order]:
            busy = own.cumsum()
            ends = busy + np.maximum.accumulate(ends - busy + own)
        return float(ends[-1])

    return makespan


def shortest_tour(instance):
    """The true optimum: two links at each town, and a cut for each subtour that turns up."""
    one, other = np.triu_indices(ITEMS, 1)
    towns = np.arange(ITEMS)[:, None]
    rules = [LinearConstraint((one == towns) | (other == towns), 2, 2)]
    while True:
        found = milp(
            distances(instance)[one, other], integrality=1, bounds=Bounds(0, 1), constraints=rules
        )
        links = np.zeros((ITEMS, ITEMS))
        links[one, other] = found.x.round()
        count, parts = connected_components(links, directed=False)
        if count == 1:
            return found.fun
        for inside in parts == np.arange(count)[:, None]:
            rules.append(LinearConstraint(inside[one] & inside[other], ub=inside.sum() - 1))


def evolog_ga(objective, seed, is_tour):
    """The default. It isn't told what kind of problem this is."""
    from evolog import Permutation
    from evolog.strategies import GA
    from evolog.testing import simulate

    space = {"order": Permutation(ITEMS)}
    simulate(
        GA(),
        lambda p: objective(p["order"]),
        space,
        trials=MARKS[-1],
        seed=seed,
        in_flight=IN_FLIGHT,
    )


def pymoo_ga(objective, seed, is_tour):
    """As in its manual's page on permutations, where every tour is turned to start at town 0."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.core.repair import Repair
    from pymoo.operators.crossover.ox import OrderCrossover
    from pymoo.operators.mutation.inversion import InversionMutation
    from pymoo.operators.sampling.rnd import PermutationRandomSampling
    from pymoo.optimize import minimize

    class Cost(Problem):
        def _evaluate(self, rows, out, *args, **kwargs):
            out["F"] = np.array([objective(row) for row in rows])

    class FromZero(Repair):
        def _do(self, problem, rows, **kwargs):
            return np.array([np.roll(row, -row.argmin()) for row in rows])

    algorithm = GA(
        pop_size=20,
        sampling=PermutationRandomSampling(),
        crossover=OrderCrossover(),
        mutation=InversionMutation(),
        **({"repair": FromZero()} if is_tour else {}),
    )
    problem = Cost(n_var=ITEMS, xl=0, xu=ITEMS - 1, vtype=int)
    minimize(problem, algorithm, ("n_eval", MARKS[-1]), seed=seed)


def deap_parts(objective, seed, size):
    from deap import base, tools

    class Fitness(base.Fitness):
        weights = (-1.0,)

    class Individual(list):
        def __init__(self, order):
            super().__init__(order)
            self.fitness = Fitness()

    def clone(individual):
        copy = Individual(individual)
        copy.fitness.wvalues = individual.fitness.wvalues
        return copy

    random.seed(seed)
    toolbox = base.Toolbox()
    toolbox.register("clone", clone)
    toolbox.register("evaluate", lambda order: (objective(order),))
    toolbox.register("select", tools.selTournament, tournsize=3)
    return toolbox, [Individual(random.sample(range(ITEMS), ITEMS)) for _ in range(size)]


def deap_ga(objective, seed, is_tour):
    """DEAP has no defaults: these are the settings of its travelling salesman example."""
    from deap import algorithms, tools

    toolbox, population = deap_parts(objective, seed, 300)
    toolbox.register("mate", tools.cxPartialyMatched)
    toolbox.register("mutate", tools.mutShuffleIndexes, indpb=0.05)
    algorithms.eaSimple(population, toolbox, 0.7, 0.2, ngen=MARKS[-1], verbose=False)


def deap_elitist(objective, seed, is_tour):
    """A stronger entrant from DEAP's parts: (20 + 20), with order crossover and inversion."""
    from deap import algorithms, tools

    toolbox, population = deap_parts(objective, seed, 20)
    toolbox.register("mate", tools.cxOrdered)
    toolbox.register("mutate", tools.mutInversion)
    toolbox.register("select", tools.selBest)
    algorithms.eaMuPlusLambda(population, toolbox, 20, 20, 0.2, 0.8, MARKS[-1], verbose=False)


ENTRANTS = {
    "evolog GA": evolog_ga,
    "pymoo GA": pymoo_ga,
    "DEAP GA": deap_ga,
    "DEAP (20 + 20)": deap_elitist,
}
PROBLEMS = {"Tours": tour, "Flow shops": flow_shop}


def run(entrant, problem, instance):
    cost, costs = PROBLEMS[problem](instance), []

    def objective(order):
        if len(costs) == MARKS[-1]:
            raise Finished
        costs.append(cost(np.asarray(order, int)))
        return costs[-1]

    with contextlib.suppress(Finished):
        ENTRANTS[entrant](objective, instance, problem == "Tours")
    return [min(costs[:mark]) for mark in MARKS]


def main():
    options = harness.parser(__doc__).parse_args()
    cases = [(e, problem, i) for problem in PROBLEMS for i in INSTANCES for e in ENTRANTS]
    results = harness.measure(run, cases, options)
    for problem in PROBLEMS:
        costs = np.array([[results[e, problem, i] for i in INSTANCES] for e in ENTRANTS])
        least = [*map(shortest_tour, INSTANCES)] if problem == "Tours" else costs.min(axis=(0, 2))
        excess = 100 * (costs / np.array(least)[:, None] - 1)
        rows = [
            [
                entrant,
                *(harness.mean_and_error(at, 1) for at in own.T),
                (own[:, -1] > excess[0, :, -1] + 1e-9).sum(),
            ]
            for entrant, own in zip(ENTRANTS, excess, strict=True)
        ]
        harness.print_table([problem, *(f"{mark:,}" for mark in MARKS), "Behind evolog on"], rows)


if __name__ == "__main__":
    main()
