"""The entrants for small budgets, and how their runs are compared.

An entrant maximizes an objective that returns one number or, with `goals` above 1, a tuple.
"""

import contextlib
import io
import itertools
import logging
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import evolog
from benchmarks import harness
from evolog import Choice, Int
from evolog.space import Space
from evolog.strategies import Bayes
from evolog.testing import simulate

TRIALS = 100


def run_evolog(objective, space, seed, trials=TRIALS, goals=1):
    goal = {f"goal {index}": "maximize" for index in range(goals)}

    def metrics(params):
        return dict(zip(goal, np.atleast_1d(objective(params)).tolist(), strict=True))

    evolog.optimize(metrics, space, goal=goal, trials=trials, seed=seed, progress=False)


def run_in_flight(objective, space, seed, trials=TRIALS, goals=1):
    simulate(Bayes(), objective, space, trials=trials, goal="maximize", seed=seed, in_flight=8)


def run_optuna(sampler, objective, space, seed, trials=TRIALS, goals=1):
    import optuna

    def suggest(trial):
        params = {}
        for name, p in space.items():
            if not _is_active(p, params):
                continue
            if isinstance(p, Choice):
                params[name] = trial.suggest_categorical(name, p.values)
            else:
                method = trial.suggest_int if isinstance(p, Int) else trial.suggest_float
                params[name] = method(name, p.low, p.high, log=p.log)
        return params

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        directions=["maximize"] * goals, sampler=getattr(optuna.samplers, sampler)(seed=seed)
    )
    study.optimize(lambda trial: objective(suggest(trial)), n_trials=trials)


def run_bayes_opt(objective, space, seed, trials=TRIALS, goals=1):
    """It has no log scales of its own, so it searches the unit cube that the others do."""
    from bayes_opt import BayesianOptimization

    space = Space(space)

    def in_units(**units):
        return objective(space.decode(np.array([[units[name] for name in space]]))[0])

    bounds = dict.fromkeys(space, (0.0, 1.0))
    optimizer = BayesianOptimization(in_units, bounds, random_state=seed, verbose=0)
    optimizer.maximize(n_iter=trials - 5)  # after its 5 random points


def run_smac(objective, space, seed, trials=TRIALS, goals=1):
    """Its facade for hyperparameters, which has a random forest."""
    import ConfigSpace
    from smac import HyperparameterOptimizationFacade, Scenario

    own = ConfigSpace.ConfigurationSpace(seed=seed)
    for name, p in space.items():
        if isinstance(p, Choice):
            own.add(ConfigSpace.Categorical(name, p.values))
        else:
            kind = ConfigSpace.Integer if isinstance(p, Int) else ConfigSpace.Float
            own.add(kind(name, (p.low, p.high), log=p.log))
        for parent, wanted in p.when.items():
            own.add(ConfigSpace.InCondition(own[name], own[parent], list(wanted)))

    def cost(config, seed):
        return -objective(dict(config))

    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            own, output_directory=Path(folder), deterministic=True, n_trials=trials, seed=seed
        )
        HyperparameterOptimizationFacade(scenario, cost, logging_level=logging.ERROR).optimize()


def run_ax(objective, space, seed, trials=TRIALS, goals=1):
    """A parameter of Ax can't depend on two values of a choice, so it is given a flat space."""
    import ax

    def described(name, p):
        if isinstance(p, Choice):
            return ax.ChoiceParameterConfig(name, list(p.values), "str", is_ordered=False)
        kind, scaling = "int" if isinstance(p, Int) else "float", "log" if p.log else "linear"
        return ax.RangeParameterConfig(name, (p.low, p.high), kind, scaling=scaling)

    logging.disable(logging.WARNING)
    client = ax.Client(random_seed=seed)
    client.configure_experiment(list(itertools.starmap(described, space.items())))
    client.configure_optimization("value")
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        for _ in range(trials):
            ((index, params),) = client.get_next_trials(1).items()
            active = {name: params[name] for name, p in space.items() if _is_active(p, params)}
            client.complete_trial(index, {"value": objective(active)})


def _is_active(parameter, params):
    return all(params.get(parent) in wanted for parent, wanted in parameter.when.items())


ENTRANTS = {
    "evolog": run_evolog,
    "evolog, 8 in flight": run_in_flight,
    "Optuna GP": partial(run_optuna, "GPSampler"),
    "Optuna TPE": partial(run_optuna, "TPESampler"),
    "Optuna NSGA-II": partial(run_optuna, "NSGAIISampler"),
    "bayesian-optimization": run_bayes_opt,
    "SMAC3": run_smac,
    "Ax": run_ax,
    "Random": partial(run_optuna, "RandomSampler"),
}


def record(entrant, function, space, seed, trials=TRIALS, goals=1):
    """One run: each trial's result in the order of asking, and the CPU seconds used by then."""
    values, seconds, start = [], [], time.process_time()

    def objective(params):
        values.append(function(params))
        seconds.append(time.process_time() - start)
        return values[-1]

    ENTRANTS[entrant](objective, space, seed, trials, goals)
    return {"values": values, "cpu": seconds}


def parser(description, plan):
    arguments = harness.parser(description, plan)
    arguments.add_argument(
        "--full", action="store_true", help="give the costly entrants every run and every trial"
    )
    return arguments


def measure(search, plan, runs, options):
    """The records of each entrant, in the order of `runs`.

    `plan` has each entrant's number of trials, and how many of the runs it makes. None is all.
    """
    if options.full:
        plan = dict.fromkeys(plan, plan["evolog"])
    cases = [
        (name, *run, plan[name][0]) for name in options.entrants for run in runs[: plan[name][1]]
    ]
    results = harness.measure(search, cases, options)
    return {name: [r for c, r in results.items() if c[0] == name] for name in options.entrants}


def best(record, trials):
    return max(record["values"][:trials])


def print_scores(records, budgets):
    """Each entrant's mean best value over its own runs, and the median CPU time of a whole run."""
    rows = [
        [
            name,
            len(own),
            *(f"{np.mean([best(r, n) for r in own]):.2f}" if _has(own, n) else "" for n in budgets),
            f"{np.median([r['cpu'][-1] for r in own]):.2f} for {len(own[0]['cpu'])}",
        ]
        for name, own in records.items()
    ]
    harness.print_table(["Entrant", "Runs", *(f"After {n}" for n in budgets), "CPU seconds"], rows)


def lead(ours, theirs, trials, their_trials, digits=2):
    """The mean difference, over the runs that both made."""
    gaps = [best(a, trials) - best(b, their_trials) for a, b in zip(ours, theirs, strict=False)]
    return harness.mean_and_error(gaps, digits)


def print_leads(records, budgets):
    (first, ours), *others = records.items()
    rows = [
        [name, *(lead(ours, own, n, n) if _has(own, n) else "" for n in budgets)]
        for name, own in others
    ]
    harness.print_table([f"{first}'s lead over", *(f"After {n}" for n in budgets)], rows)


def print_head_start(records, few, many):
    """How the first entrant after `few` trials compares with the others after `many`."""
    (first, ours), *others = records.items()
    rows = []
    for name, own in others:
        if _has(own, many):
            seconds = [np.median([r["cpu"][:many][-1] for r in runs]) for runs in (ours, own)]
            rows.append([name, lead(ours, own, few, many), f"{seconds[0] / seconds[1]:.3f}"])
    header = [
        f"After {many}",
        f"{first}'s lead, after {few}",
        f"CPU ratio, at {many} each",
    ]
    harness.print_table(header, rows)


def print_by_problem(records, problems, digits):
    """The mean final value and its error, where `problems` names the problem of each run."""

    def cell(own, problem):
        finals = [max(r["values"]) for r, p in zip(own, problems, strict=False) if p == problem]
        return harness.mean_and_error(finals, digits).removesuffix(" ± nan") if finals else ""

    rows = [[p, *(cell(own, p) for own in records.values())] for p in dict.fromkeys(problems)]
    seconds = [f"{np.median([r['cpu'][-1] for r in own]):.1f}" for own in records.values()]
    harness.print_table(["Problem", *records], [*rows, ["CPU seconds", *seconds]])


def _has(records, trials):
    return len(records[0]["values"]) >= trials


def absolute(path):
    """A file's name, the same from wherever the benchmark is resumed."""
    return str(Path(path).resolve())
