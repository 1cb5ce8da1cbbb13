"""Wall time to a target with 16 workers and log-normal durations, beside scipy's parallel DE.

The workers are threads that sleep. scipy waits for the slowest of each generation. evolog, which
also syncs every result to disk, waits for nobody.
"""

import contextlib
import itertools
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ioh
from scipy.optimize import differential_evolution

import evolog
from benchmarks import harness
from benchmarks.entrants import IN_FLIGHT, Finished
from evolog.evaluators import Threads
from evolog.strategies import DE

FUNCTIONS = {"Sphere": 1, "Rosenbrock": 8, "Rotated ellipsoid": 10, "Sharp ridge": 13}
DIMENSIONS = 5
INSTANCES = range(101, 111)
TARGET = 0.01
"""How far above the optimum."""
MEDIAN, SIGMA = 0.005, 1.0
"""Of the durations, in seconds, and of their logarithm."""
MOST_EVALUATIONS = 100_000


class SlowFunction:
    """A BBOB function that sleeps, and notes when a result first reaches the target."""

    def __init__(self, function, instance):
        self._problem = ioh.get_problem(function, instance, DIMENSIONS)
        self._durations, self._lock = random.Random(instance), threading.Lock()
        self._start = time.perf_counter()
        self._evaluations, self._slept = 0, 0.0
        self.reached = None
        """The seconds and the evaluations that it took, and the share of the workers' time used."""

    def __call__(self, x):
        duration = MEDIAN * self._durations.lognormvariate(0, SIGMA)
        time.sleep(duration)
        with self._lock:
            value = self._problem(x)
            self._evaluations += 1
            self._slept += duration
            if self.reached is None and value < self._problem.optimum.y + TARGET:
                seconds = time.perf_counter() - self._start
                self.reached = seconds, self._evaluations, self._slept / seconds / IN_FLIGHT
        return value


def evolog_de(function, seed):
    with harness.scratch() as log:
        evolog.minimize(
            lambda params: function(list(params.values())),
            {f"x{axis}": evolog.Float(-5, 5) for axis in range(DIMENSIONS)},
            strategy=DE(),
            stop=[lambda _: function.reached is not None],
            trials=MOST_EVALUATIONS,
            log=log,
            seed=seed,
            concurrency=IN_FLIGHT,
            evaluator=Threads(),
            progress=False,
        )


def scipy_de(function, seed):
    """Its tolerance is 0, as by default it gives up short of the target."""

    def objective(x):
        if function.reached:
            raise Finished
        return function(x)

    with ThreadPoolExecutor(IN_FLIGHT) as pool, contextlib.suppress(Finished):
        for attempt in itertools.count():
            differential_evolution(
                objective,
                [(-5, 5)] * DIMENSIONS,
                workers=pool.map,
                updating="deferred",
                tol=0,
                polish=False,
                rng=1000 * seed + attempt,
            )


ENTRANTS = {"evolog DE": evolog_de, "scipy DE": scipy_de}


def run(entrant, name, instance):
    function = SlowFunction(FUNCTIONS[name], instance)
    ENTRANTS[entrant](function, instance)
    return function.reached


def main():
    options = harness.parser(__doc__).parse_args()
    results = harness.measure(run, list(itertools.product(ENTRANTS, FUNCTIONS, INSTANCES)), options)
    rows = []
    for name in FUNCTIONS:
        row, means = [name], []
        for entrant in ENTRANTS:
            runs = [results[entrant, name, instance] for instance in INSTANCES]
            seconds, evaluations, busy = zip(*runs, strict=True)
            means.append(statistics.fmean(seconds))
            effort = f"{statistics.fmean(evaluations):,.0f}, {statistics.fmean(busy):.0%}"
            row += [harness.mean_and_error(seconds, 2), effort]
        rows.append([*row, f"{means[0] / means[1]:.2f}"])
    columns = [c for entrant in ENTRANTS for c in (f"{entrant}, seconds", "Trials, busy")]
    harness.print_table(["Function", *columns, "Ratio"], rows)


if __name__ == "__main__":
    main()
