"""The optimizers that the single-goal benchmarks compare, each as `run(meter, seed)`.

The peers run at their defaults, one evaluation at a time. One that stops early is started again.
"""

import contextlib
import itertools
import random

import numpy as np

IN_FLIGHT = 16
TARGETS = np.logspace(2, -8, 51)


class Finished(KeyboardInterrupt):
    """The budget is spent or the last target reached. No entrant takes it for a failure."""


class Meter:
    """An objective on a box that counts its calls and records its error above the optimum."""

    def __init__(self, function, optimum, low, high, budget, integers=0):
        self.function, self.optimum, self.budget = function, optimum, budget
        self.low, self.high = np.array(low), np.array(high)
        self.integers = integers
        """How many of the leading variables are whole numbers."""
        self.errors = []

    def __call__(self, x):
        if len(self.errors) == self.budget or (self.errors and self.errors[-1] < TARGETS[-1]):
            raise Finished
        value = float(self.function(x))
        self.errors.append(value - self.optimum)
        return value

    def run(self, entrant, seed):
        """Let an entrant search until it is finished."""
        with contextlib.suppress(Finished):
            for attempt in itertools.count():
                entrant(self, 1000 * seed + attempt + 1)

    def score(self, evaluations):
        """The share of the targets that was reached within this many evaluations."""
        return float(np.mean(min(self.errors[:evaluations]) <= TARGETS))

    def axes(self):
        """Each variable's name, its bounds, and whether it is a whole number."""
        for axis, (low, high) in enumerate(zip(self.low.tolist(), self.high.tolist(), strict=True)):
            yield f"x{axis}", low, high, axis < self.integers


def evolog_entrant(name):
    def run(meter, seed):
        from evolog import Float, Int, strategies
        from evolog.testing import simulate

        space = {x: (Int if whole else Float)(low, high) for x, low, high, whole in meter.axes()}
        simulate(
            getattr(strategies, name)(),
            lambda params: meter(list(params.values())),
            space,
            trials=meter.budget + 1,
            seed=seed,
            in_flight=IN_FLIGHT,
        )

    return run


def pycma_entrant(function, **options):
    def run(meter, seed):
        import cma

        rng = np.random.default_rng(seed)
        getattr(cma, function)(
            meter,
            lambda: rng.uniform(0.8 * meter.low, 0.8 * meter.high),
            0.2 * (meter.high - meter.low).max(),
            {"bounds": [meter.low, meter.high], "seed": seed, "verbose": -9, **options},
            restarts=9,
        )

    return run


def scipy_local(method, **options):
    """From a random start, on finite differences. At its default tolerance it would stop short."""

    def run(meter, seed):
        from scipy.optimize import Bounds, minimize

        start = np.random.default_rng(seed).uniform(0.8 * meter.low, 0.8 * meter.high)
        options.update(maxiter=meter.budget, ftol=1e-15)
        minimize(meter, start, method=method, bounds=Bounds(meter.low, meter.high), options=options)

    return run


def scipy_de(meter, seed):
    from scipy.optimize import differential_evolution

    differential_evolution(meter, list(zip(meter.low, meter.high, strict=True)), rng=seed)


def pymoo_entrant(name):
    def run(meter, seed):
        from pymoo.algorithms.soo.nonconvex import de, ga
        from pymoo.core.problem import Problem
        from pymoo.optimize import minimize

        class Metered(Problem):
            def _evaluate(self, rows, out, *args, **kwargs):
                out["F"] = np.array([meter(row) for row in rows])

        problem = Metered(n_var=len(meter.low), xl=meter.low, xu=meter.high)
        algorithm = {"DE": de.DE, "GA": ga.GA}[name]()
        minimize(problem, algorithm, ("n_eval", meter.budget + 1), seed=seed)

    return run


def nevergrad_entrant(name):
    def run(meter, seed):
        import nevergrad

        middle = (meter.low + meter.high) / 2
        box = nevergrad.p.Array(init=middle, lower=meter.low, upper=meter.high)
        box.random_state = np.random.RandomState(seed)
        optimizer = nevergrad.optimizers.registry[name](box, budget=meter.budget)
        while True:
            candidate = optimizer.ask()
            x = candidate.value.copy()
            x[: meter.integers] = x[: meter.integers].round()
            optimizer.tell(candidate, meter(x))

    return run


def deap_ga(meter, seed):
    """DEAP has no defaults: this is its tutorial's loop, with its operators for bounded reals."""
    from deap import algorithms, base, tools

    class Fitness(base.Fitness):
        weights = (-1.0,)

    class Individual(list):
        def __init__(self, genes):
            super().__init__(genes)
            self.fitness = Fitness()

    random.seed(seed)
    box = {"low": meter.low.tolist(), "up": meter.high.tolist(), "eta": 20}
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda genes: (meter(genes),))
    toolbox.register("mate", tools.cxSimulatedBinaryBounded, **box)
    toolbox.register("mutate", tools.mutPolynomialBounded, indpb=1 / len(meter.low), **box)
    toolbox.register("select", tools.selTournament, tournsize=3)
    population = [Individual(map(random.uniform, box["low"], box["up"])) for _ in range(100)]
    algorithms.eaSimple(population, toolbox, 0.5, 0.2, ngen=meter.budget, verbose=False)


def optuna_entrant(sampler):
    def run(meter, seed):
        import optuna

        def objective(trial):
            return meter(
                [
                    trial.suggest_int(x, int(low), int(high))
                    if whole
                    else trial.suggest_float(x, low, high)
                    for x, low, high, whole in meter.axes()
                ]
            )

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
        study.optimize(objective)

    return run


ENTRANTS = {
    "evolog DE": evolog_entrant("DE"),
    "evolog GA": evolog_entrant("GA"),
    "pycma IPOP": pycma_entrant("fmin2"),
    "pycma diagonal": pycma_entrant("fmin2", CMA_diagonal=True),
    "pycma lq": pycma_entrant("fmin_lq_surr2"),
    "scipy SLSQP": scipy_local("SLSQP"),
    "scipy L-BFGS-B": scipy_local("L-BFGS-B", maxfun=10**9),
    "scipy DE": scipy_de,
    "pymoo DE": pymoo_entrant("DE"),
    "pymoo GA": pymoo_entrant("GA"),
    "Nevergrad DE": nevergrad_entrant("TwoPointsDE"),
    "Nevergrad NGOpt": nevergrad_entrant("NGOpt"),
    "DEAP GA": deap_ga,
    "Optuna TPE": optuna_entrant("TPESampler"),
    "Optuna NSGA-II": optuna_entrant("NSGAIISampler"),
}
