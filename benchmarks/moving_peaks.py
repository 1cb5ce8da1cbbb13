"""Following optima that move: DEAP's Moving Peaks, scenario 2, with each change announced.

The figure is the offline error: how far the best score since the last change lies below the true
optimum, averaged over every evaluation. An evaluation counts when its result arrives, so one that a
change overtakes counts for nothing.
"""

import random

import optuna
from deap.benchmarks import movingpeaks

from benchmarks import harness, tracking
from benchmarks.tracking import Direct, Entrant
from evolog.strategies import DE, Tracker

DIMENSIONS = 5
BOUNDS = [(0, 100)] * DIMENSIONS
CHANGES = 20
FIRST_SEED = 100  # tuning used seeds below this, and from 1000 on


def landscapes(seed, peaks, shift):
    """For each period, the objective and its highest value."""
    settings = {"npeaks": peaks, "move_severity": shift, "lambda_": 0.0, "period": 0}
    moving = movingpeaks.MovingPeaks(
        DIMENSIONS, random.Random(seed), **{**movingpeaks.SCENARIO_2, **settings}
    )
    for _ in range(CHANGES + 1):
        yield (lambda x: moving(x, count=False)[0]), moving.globalMaximum()[0]
        moving.changePeaks()


def tpe(restart):
    def periods(bounds, environments, period, seed):
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = None
        for epoch, (function, optimum) in enumerate(environments):
            if study is None or restart:
                sampler = optuna.samplers.TPESampler(seed=seed * 100 + epoch)
                study = optuna.create_study(direction="maximize", sampler=sampler)

            def objective(trial, function=function):
                return function([trial.suggest_float(f"x{i}", *b) for i, b in enumerate(bounds)])

            study.optimize(objective, n_trials=period)
            yield [trial.value for trial in study.get_trials(deepcopy=False)[-period:]], optimum

    return periods


ENTRANTS = {
    "Tracker": Direct(Tracker()),
    "Tracker, 16 in flight": Entrant(Tracker(), in_flight=16),
    "Tracker, other units": Direct(Tracker(), units=(1e-4, 1e6)),
    "DE": Entrant(DE()),
    "DE restarted": Entrant(DE(), restart=True),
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
    periods = ENTRANTS[entrant](BOUNDS, landscapes(seed, peaks, shift), period, seed)
    return tracking.offline_error(periods, period)


def main():
    parser = harness.parser(__doc__, ENTRANTS)
    parser.add_argument("--scenarios", nargs="+", default=[*SCENARIOS], choices=[*SCENARIOS])
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    scenarios = [SCENARIOS[name] for name in options.scenarios]
    cases = [
        (entrant, *problem, seed)
        for *problem, entrants in scenarios
        for entrant in entrants
        if entrant in options.entrants
        for seed in seeds
    ]
    results = harness.measure(offline_error, cases, options)

    def cell(entrant, *problem, entrants):
        values = (results[entrant, *problem, seed] for seed in seeds)
        return harness.mean_and_error(values, 2) if entrant in entrants else ""

    rows = [
        [entrant, *(cell(entrant, *p, entrants=entrants) for *p, entrants in scenarios)]
        for entrant in options.entrants
    ]
    harness.print_table(["Offline error", *options.scenarios], rows)


if __name__ == "__main__":
    main()
