"""Following optima that move: DEAP's Moving Peaks, scenario 2, with each change announced.

The figure is the offline error: how far the best score since the last change lies below the true
optimum, averaged over every evaluation. An evaluation counts when its result arrives, so one that a
change overtakes counts for nothing.
"""

import random

import optuna
from deap.benchmarks import movingpeaks

from benchmarks import harness
from evolog import Float
from evolog.engine.decide.commands import Change
from evolog.engine.state.events import Told
from evolog.strategies import DE, Tracker
from evolog.testing.simulation import Simulation

DIMENSIONS = 5
CHANGES = 20
FIRST_SEED = 100  # tuning used seeds below this


def landscapes(seed, peaks, shift):
    """For each period, the objective and its highest value."""
    settings = {"npeaks": peaks, "move_severity": shift, "lambda_": 0.0, "period": 0}
    moving = movingpeaks.MovingPeaks(
        DIMENSIONS, random.Random(seed), **{**movingpeaks.SCENARIO_2, **settings}
    )
    for _ in range(CHANGES + 1):
        yield (lambda x: moving(x, count=False)[0]), moving.globalMaximum()[0]
        moving.changePeaks()


def errors(values, optimum, period):
    """The error after each of a period's evaluations."""
    best = values[0]
    for index in range(period):
        best = max(best, values[min(index, len(values) - 1)])
        yield optimum - best


def ours(strategy, in_flight=1, restart=False, units=(1.0, 1.0)):
    length, height = units
    space = {f"x{i}": Float(0, 100 * length) for i in range(DIMENSIONS)}

    def periods(seed, period, problem):
        run = None
        for epoch, (function, optimum) in enumerate(problem):
            if run is None or restart:
                run = Simulation(strategy, space, goal="maximize", seed=seed * 100 + epoch)
            run.send(Change(tag=str(epoch)))
            state = run.state
            seq, first = state.seq, state.trials()

            def objective(params, function=function):
                return height * function([x / length for x in params.values()])

            run.run(objective, first + period, in_flight)
            told = [e for e in state.events(seq) if isinstance(e, Told) and e.trial >= first]
            yield [event.result / height for event in told], optimum

    return periods


def tpe(restart):
    def periods(seed, period, problem):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = None
        for epoch, (function, optimum) in enumerate(problem):
            if study is None or restart:
                sampler = optuna.samplers.TPESampler(seed=seed * 100 + epoch)
                study = optuna.create_study(direction="maximize", sampler=sampler)

            def objective(trial, function=function):
                return function([trial.suggest_float(f"x{i}", 0, 100) for i in range(DIMENSIONS)])

            study.optimize(objective, n_trials=period)
            yield [trial.value for trial in study.get_trials(deepcopy=False)[-period:]], optimum

    return periods


ENTRANTS = {
    "Tracker": ours(Tracker()),
    "Tracker, 16 in flight": ours(Tracker(), in_flight=16),
    "Tracker, other units": ours(Tracker(), units=(1e-4, 1e6)),
    "DE": ours(DE()),
    "DE restarted": ours(DE(), restart=True),
    "Optuna continued": tpe(restart=False),
    "Optuna restarted": tpe(restart=True),
}
SCENARIOS = {  # peaks, shift, evaluations between changes, entrants
    "Scenario 2": (10, 1.0, 5000, list(ENTRANTS)[:5]),
    "30 peaks": (30, 1.0, 5000, ["Tracker"]),
    "Shift 5": (10, 5.0, 5000, ["Tracker"]),
    "A change every 50": (10, 1.0, 50, ["Tracker", *list(ENTRANTS)[3:]]),
    "Every 50, 30 peaks": (30, 1.0, 50, ["Tracker", *list(ENTRANTS)[3:]]),
    "Every 50, shift 5": (10, 5.0, 50, ["Tracker", *list(ENTRANTS)[3:]]),
}


def offline_error(entrant, peaks, shift, period, seed):
    periods = ENTRANTS[entrant](seed, period, landscapes(seed, peaks, shift))
    total = sum(sum(errors(values, optimum, period)) for values, optimum in periods)
    return total / (period * (CHANGES + 1))


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    cases = [
        (entrant, *problem, seed)
        for *problem, entrants in SCENARIOS.values()
        for entrant in entrants
        for seed in seeds
    ]
    results = harness.measure(offline_error, cases, options)

    def cell(entrant, *problem, entrants):
        values = (results[entrant, *problem, seed] for seed in seeds)
        return harness.mean_and_error(values, 2) if entrant in entrants else ""

    rows = [
        [entrant, *(cell(entrant, *p, entrants=entrants) for *p, entrants in SCENARIOS.values())]
        for entrant in ENTRANTS
    ]
    harness.print_table(["Offline error", *SCENARIOS], rows)


if __name__ == "__main__":
    main()
