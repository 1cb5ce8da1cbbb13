"""Importance on objectives whose shares are known, beside Optuna's fANOVA and PED-ANOVA.

python -m benchmarks.importance [--lcbench LCBENCH] [--tuning]
"""

import functools
import logging
import time
import warnings

import numpy as np

from benchmarks import harness, known_shares
from benchmarks.known_shares import Problem
from evolog import Choice, Float, Int
from evolog.inspect import importance
from evolog.strategies import DE, GA, Bayes, Grid, Random
from evolog.testing import simulate
from evolog.testing.simulation import Simulation

STRATEGIES = {"Random": Random(), "Bayes": Bayes(), "DE": DE(), "GA": GA(), "Grid": Grid()}
SHORT, LONG = 50, 2000
BAYES_TRIALS = 150
"""Bayes hands a longer run over to DE here, as the default does when a budget is raised."""
PEERS = "fANOVA", "PED-ANOVA"
LONG_TREES = 2
"""fANOVA's, in place of 64, on a long run. It needs a second a tree there."""
WRONG = 15
TASKS = "7593", "167152"


@functools.cache
def problems(tuning, folder):
    if tuning:
        return known_shares.TUNING
    return known_shares.HELD_OUT | (networks(folder) if folder else {})


def networks(folder):
    """Two tasks of the LCBench surrogate. The second is pruned by its own learning curves."""
    from benchmarks import lcbench
    from evolog.pruners import Median

    def problem(task, **more):
        surrogate = lcbench.Surrogate(folder, task)

        def accuracy(params, epoch=lcbench.EPOCHS):
            points = zip(*map(np.atleast_1d, params.values()), strict=True)
            each = (surrogate.train(dict(zip(params, x, strict=True)), epoch)[1] for x in points)
            return np.squeeze([*each])

        def curve(params, _, left):
            return accuracy(params, round(lcbench.EPOCHS / (1 + known_shares.STEPS * left)))

        return Problem(
            lcbench.SPACE, accuracy, curve=curve if more else None, goal="maximize", **more
        )

    return {"LCBench": problem(TASKS[0]), "LCBench, pruned": problem(TASKS[1], pruner=Median())}


@functools.cache
def truth(name, *source):
    samples = known_shares.SAMPLES // (16 if name.startswith("LCBench") else 1)
    return known_shares.truth(problems(*source)[name], samples)


def search(problem, strategy, trials, seed):
    options = {"pruner": problem.pruner} if problem.pruner else {}
    objective, settings = problem.objective(seed), {"goal": problem.goal, "seed": seed}
    run = Simulation(STRATEGIES[strategy], problem.space, **settings)
    if strategy == "Bayes" and trials > BAYES_TRIALS:
        events = run.search(objective, BAYES_TRIALS, **options).events
        run = Simulation(DE(), problem.space, events=events, **settings)
    return run.search(objective, trials, **options)


def by_optuna(peer, history):
    import optuna
    from optuna import distributions, trial

    def distribution(p):
        if isinstance(p, Choice):
            return distributions.CategoricalDistribution(p.values)
        kind = (
            distributions.IntDistribution if isinstance(p, Int) else distributions.FloatDistribution
        )
        return kind(p.low, p.high, log=p.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction=history.objective.goals.directions["value"])
    for t in (t for t in history.trials if t.status == "done"):
        kinds = {name: distribution(history.space[name]) for name in t.params}
        study.add_trial(trial.create_trial(params=t.params, distributions=kinds, value=t.value))
    trees = {"n_trees": LONG_TREES} if len(history.trials) > SHORT else {}
    evaluator = (
        optuna.importance.FanovaImportanceEvaluator(seed=0, **trees)
        if peer == "fANOVA"
        else optuna.importance.PedAnovaImportanceEvaluator()
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            return optuna.importance.get_param_importances(study, evaluator=evaluator)
    except (ValueError, RuntimeError):
        return {}


def errors(strategy, name, trials, seed, *source):
    """For each entrant, its largest error in points, or None if it gave no shares, and its time.

    A peer is held to the Shapley effects or to the main effects, whichever it is nearer to.
    """
    logging.disable(logging.WARNING)
    history = search(problems(*source)[name], strategy, trials, seed)
    truths, results = truth(name, *source), {}
    for entrant in ("evolog", *PEERS):
        start = time.process_time()
        shares = importance(history) if entrant == "evolog" else by_optuna(entrant, history)
        seconds = time.process_time() - start
        each = [max(abs(shares.get(n, 0) - x) for n, x in true.items()) for true in truths]
        error = 100 * (each[0] if entrant == "evolog" else min(each))
        results[entrant] = [error if any(x > 0 for x in shares.values()) else None, seconds]
    return results


def cells(results, entrant):
    """How often it declines and is wrong, and its median and worst error when it answers."""
    answers = [x[entrant][0] for x in results if x[entrant][0] is not None]
    wrong = sum(error > WRONG for error in answers)
    spread = [f"{np.median(answers):.0f}", f"{max(answers):.0f}"] if answers else ["", ""]
    return [len(results) - len(answers), wrong, *spread]


def report(title, groups):
    def row(name, results):
        peers = (x for peer in PEERS for x in cells(results, peer)[1::2])
        return [name, len(results), *cells(results, "evolog"), *peers]

    ours = ["Declined", "Wrong", "Median error", "Worst"]
    theirs = [f"{peer}: {what}" for peer in PEERS for what in ("wrong", "worst")]
    harness.print_table([title, "Runs", *ours, *theirs], [row(*pair) for pair in groups.items()])


def speed(dimensions, trials):
    """The CPU seconds and the largest error, where three parameters of a bowl matter most."""
    weights = np.append([10, 6, 3], np.full(dimensions - 3, 0.3))

    def bowls(params):
        return np.abs(np.column_stack([*params.values()]) - 0.2) ** 2.5 @ weights

    space = {f"x{n}": Float(-1, 1) for n in range(dimensions)}
    history = simulate(DE(), bowls, space, trials=trials, batch=100)
    start = time.process_time()
    shares = importance(history)
    seconds = time.process_time() - start
    true = dict(zip(space, weights**2 / (weights @ weights), strict=True))
    error = max((abs(x - true[name]) for name, x in shares.items()), default=None)
    return [f"{seconds:.1f}", "declined" if error is None else f"{100 * error:.0f}"]


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--lcbench", help="YAHPO Gym's lcbench folder, for two more objectives")
    parser.add_argument("--tuning", action="store_true", help="the objectives that tuning used")
    parser.add_argument("--seeds", type=int, nargs=2, default=[2, 1], help="short and long runs")
    options = parser.parse_args()
    names = [*problems(*(source := (options.tuning, options.lcbench)))]
    cases = [
        (strategy, name, trials, 100 + seed, *source)
        for trials, seeds in zip((SHORT, LONG), options.seeds, strict=True)
        for name in names
        for strategy in STRATEGIES
        for seed in range(1 if strategy == "Grid" else seeds)
    ]
    results = harness.measure(errors, cases, options)

    def where(*wanted):
        return [x for case, x in results.items() if all(each in case[:3] for each in wanted)]

    by_size = {f"{name}, {n:,}": where(name, n) for n in (SHORT, LONG) for name in STRATEGIES}
    report("Strategy, trials", by_size | {f"All, {n:,}": where(n) for n in (SHORT, LONG)})
    report("Objective", {name: where(name) for name in names})
    harness.print_table(
        ["Median CPU seconds", "evolog", *PEERS],
        [
            [f"{n:,} trials"]
            + [f"{np.median([x[e][1] for x in where(n)]):.2f}" for e in ("evolog", *PEERS)]
            for n in (SHORT, LONG)
        ],
    )
    sizes = harness.measure(speed, [(10, 100_000), (200, 2000), (200, 100_000)], options)
    harness.print_table(
        ["Parameters", "Trials", "CPU seconds", "Error"],
        [[d, f"{n:,}", *row] for (d, n), row in sizes.items()],
    )


if __name__ == "__main__":
    main()
