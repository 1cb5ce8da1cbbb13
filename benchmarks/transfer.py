"""What earlier runs save: `learn_from` beside a cold start, on surrogates and on real training."""

import json
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks import boosters, harness, lcbench, tuners
from evolog import Choice, Float, Int, strategies
from evolog.engine.decide.commands import Change
from evolog.space import Space
from evolog.testing.simulation import Simulation, simulate

EARLIER_TRIALS, FIRST_SEED, RESAMPLES = 60, 100, 500
SHOWN, MATCHED = (3, 10, 25, 60), (30, 60)
"""The budgets at which scores are shown, and those of the cold start that others are to match."""
SHORT_TRAINING = 10
"""The earlier epoch trains a network for so many of the 52 passes over its data."""

COLD, STARTS = "Cold", "8 related, their best as `start_from`"
CASES = {
    # How many earlier runs, of which kind, and how many trials the new one has.
    COLD: (0, None, 60),
    "8 related": (8, "related", 30),
    "8 related, other spaces and goal": (8, "altered", 30),
    STARTS: (8, "related", 40),
    "Optuna TPE, their best enqueued": (8, "related", 60),
    "1 related": (1, "related", 45),
    "An earlier epoch": (1, "epoch", 45),
    "8 unrelated": (8, "unrelated", 66),
    "1 unrelated": (1, "unrelated", 66),
    "8 reversed": (8, "reversed", 66),
    "1 reversed": (1, "reversed", 66),
}
USUAL = [COLD, "8 related", "1 related", "8 unrelated", "8 reversed"]
PLANS = {
    # For each strategy, its cases and how many runs there are of each.
    "lcbench": {
        "Bayes": ([*CASES], 32),
        "DE": ([*USUAL, "1 unrelated", "1 reversed"], 64),
        "GA": ([*USUAL, "1 unrelated", "1 reversed"], 64),
    },
    "xgboost": {"Bayes": (USUAL, 81), "DE": (USUAL[:3], 54), "GA": (USUAL[:3], 54)},
    "digits": {"Bayes": (USUAL[:3], 16)},
}

NETWORK = {
    "solver": Choice(["adam", "sgd"]),
    "learning_rate_init": Float(1e-5, 1.0, log=True),
    "momentum": Float(0.0, 0.99, when={"solver": "sgd"}),
    "alpha": Float(1e-6, 100, log=True),
    "batch_size": Int(16, 256, log=True),
    "units": Int(4, 128, log=True),
    "activation": Choice(["relu", "tanh", "logistic"]),
}

ALTERED = lcbench.SPACE | {
    "learning_rate": Float(1e-3, 0.1, log=True),
    "weight_decay": Float(1e-5, 0.1, log=True),
    "max_units": Choice([64, 128, 256, 512, 1024]),
    "num_layers": Int(1, 3),
    "warmup": Int(0, 5),
}
"""Other bounds, another scale, another kind, one parameter more and one fewer."""
del ALTERED["momentum"]


class Digits:
    """Real training: a network for 8 passes over some of scikit-learn's digits.

    Tasks differ in their classes, in their number of rows, and in the scale of the pixels.
    """

    def __init__(self, _folder, task):
        from sklearn.datasets import load_digits

        rng, (X, y) = np.random.default_rng(task), load_digits(return_X_y=True)
        classes = rng.choice(10, rng.integers(5, 11), replace=False)
        rows, count = rng.permutation(np.flatnonzero(np.isin(y, classes))), rng.integers(256, 400)
        X = X / 16 * 10 ** rng.uniform(-0.5, 0.5)
        self._train, self._test = ((X[part], y[part]) for part in (rows[:count], rows[count:]))

    def train(self, params):
        from sklearn.neural_network import MLPClassifier

        settings = {name: x for name, x in params.items() if name != "units"}
        model = MLPClassifier([params["units"]], max_iter=8, random_state=0, **settings)
        with warnings.catch_warnings(action="ignore"):
            try:
                return None, 100 * model.fit(*self._train).score(*self._test)
            except ValueError:  # it diverged
                return None, 0.0


SUITES = {
    "lcbench": (lcbench.Surrogate, lcbench.SPACE),
    "xgboost": (boosters.Surrogate, boosters.SPACE),
    "digits": (Digits, NETWORK),
}


def tasks(suite, folder):
    """The tasks to report on, and those that the earlier runs are of."""
    if suite == "lcbench":
        codes = json.loads(Path(folder, "encoding.json").read_text())["OpenML_task_id"]
        others = sorted(codes.keys() - {"#na#", *lcbench.TASKS}, key=int)
        return lcbench.TASKS, others
    own = boosters.tasks(folder) if suite == "xgboost" else [*range(16)]
    return own, own


def recorded(suite, folder, task, **options):
    """The accuracy on a task as an objective, and the list of its points and values so far."""
    model, trials = SUITES[suite][0](folder, task), []

    def accuracy(params):
        trials.append((params, model.train({"momentum": 0.9} | params, **options)[1]))
        return trials[-1][1]

    return accuracy, trials


def earlier_run(_, suite, folder, task, seed, is_altered):
    """A cold run of Bayes, as its points and their accuracies."""
    accuracy, trials = recorded(suite, folder, task)
    space = ALTERED if is_altered else SUITES[suite][1]
    simulate(strategies.Bayes(), accuracy, space, trials=EARLIER_TRIALS, goal="maximize", seed=seed)
    return trials


def as_history(trials, space, kind, rng):
    """An earlier run, perhaps made misleading."""
    points, values = zip(*trials, strict=True)
    goal = "minimize" if kind == "reversed" else "maximize"
    if kind == "altered":
        space, goal = ALTERED, {"error": "minimize"}
        values = [{"error": 1 - x / 100} for x in values]
    if kind == "unrelated":  # its axes are shuffled, and each is mirrored or not
        space = Space(space)
        units = np.array([space.encode(space.point(x), np.nan) for x in points])
        units = np.where(np.isnan(units), rng.random(units.shape), units)
        units = np.abs(rng.integers(2, size=space.dimensions) - rng.permutation(units, axis=1))
        points = space.params_of(space.rows(units))
    results = {repr(point): value for point, value in zip(points, values, strict=True)}
    options = {"trials": len(results), "goal": goal, "start_from": points}
    return simulate(strategies.Random(), lambda params: results[repr(params)], space, **options)


def search(earlier, case, name, suite, folder, task, seed):
    """The accuracy of each trial of one run, and its CPU seconds. `earlier` are by task."""
    (count, kind, trials), space = CASES[case], SUITES[suite][1]
    rng, strategy = np.random.default_rng(seed), getattr(strategies, name)()
    others = [x for x, is_altered in earlier if x != task and is_altered == (kind == "altered")]
    chosen = [earlier[others[i], kind == "altered"] for i in rng.permutation(len(others))[:count]]
    past = [as_history(run, space, kind, rng) for run in chosen]
    (accuracy, results), start = recorded(suite, folder, task), time.process_time()
    if kind == "epoch":
        run = Simulation(strategy, space, goal="maximize", seed=seed)
        run.search(recorded(suite, folder, task, epoch=SHORT_TRAINING)[0], EARLIER_TRIALS)
        run.send(Change(tag="whole training"))
        start = time.process_time()
        run.search(accuracy, EARLIER_TRIALS + trials)
    elif case.startswith("Optuna"):
        enqueued(accuracy, space, seed, trials, [history.best.params for history in past])
    else:
        given = {"start_from": [x.best for x in past]} if case == STARTS else {"learn_from": past}
        simulate(strategy, accuracy, space, trials=trials, goal="maximize", seed=seed, **given)
    return {"values": [value for _, value in results], "cpu": time.process_time() - start}


def enqueued(accuracy, space, seed, trials, points):
    """Optuna has no way to learn from other studies but to try their points first."""
    import optuna

    def suggested(trial, name, p):
        method = trial.suggest_int if isinstance(p, Int) else trial.suggest_float
        return method(name, p.low, p.high, log=p.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    for point in points:
        study.enqueue_trial(point)
    study.optimize(
        lambda trial: accuracy({n: suggested(trial, n, p) for n, p in space.items()}), trials
    )


def trials_to_match(curves, cold, budget):
    """When the mean curve reaches a cold start's at a budget, and a bootstrap's middle 68%."""
    draws = np.random.default_rng(0).integers(len(cold), size=(RESAMPLES, len(cold)))

    def needed(runs):
        return 1 + np.sum(curves[runs].mean(axis=0) < cold[runs, budget - 1].mean() - 1e-9)

    low, high = np.quantile([*map(needed, draws)], [0.16, 0.84], method="nearest")
    counts = needed(np.arange(len(cold))), low, high
    return "{} ({} to {})".format(*(n if n <= curves.shape[1] else f">{n - 1}" for n in counts))


def report(title, records):
    best = {case: np.maximum.accumulate([r["values"] for r in x], 1) for case, x in records.items()}
    cold, rows = best[COLD], []
    for case, curves in best.items():
        gains = curves[:, : cold.shape[1]] - cold[:, : curves.shape[1]]
        scores = [
            "" if n > curves.shape[1] else f"{cold[:, n - 1].mean():.2f}" if case == COLD
            else harness.mean_and_error(gains[:, n - 1], 2)
            for n in SHOWN
        ]  # fmt: skip
        needs = ["" if case == COLD else trials_to_match(curves, cold, n) for n in MATCHED]
        cpu = 1000 * np.median([r["cpu"] / len(r["values"]) for r in records[case]])
        rows.append([case, *scores, *needs, f"{cpu:.0f}"])
    columns = [*(f"After {n}" for n in SHOWN), *(f"Trials for the cold {n}" for n in MATCHED)]
    harness.print_table([title, *columns, "CPU ms a trial"], rows)


def main():
    parser = harness.parser(__doc__, CASES)
    parser.add_argument("suite", choices=[*SUITES])
    parser.add_argument("folder", nargs="?", type=tuners.absolute, help="the suite's, of YAHPO Gym")
    parser.add_argument("--strategies", nargs="+", default=["Bayes", "DE", "GA"])
    options = parser.parse_args()
    suite, folder = options.suite, options.folder
    own, others = tasks(suite, folder)
    sources = [
        ("earlier", suite, folder, task, seed, is_altered)
        for is_altered in ([False, True] if suite == "lcbench" else [False])
        for seed, task in enumerate(others)
    ]
    earlier = {(c[3], c[5]): x for c, x in harness.measure(earlier_run, sources, options).items()}

    def warm(*case):
        return search(earlier, *case)

    for name, (cases, count) in PLANS[suite].items():
        if name in options.strategies:
            runs = [(suite, folder, own[n % len(own)], FIRST_SEED + n) for n in range(count)]
            cases = [case for case in cases if case == COLD or case in options.entrants]
            found = harness.measure(warm, [(c, name, *x) for c in cases for x in runs], options)
            report(name, {case: [found[case, name, *run] for run in runs] for case in cases})


if __name__ == "__main__":
    main()
