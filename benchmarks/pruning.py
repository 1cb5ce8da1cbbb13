"""What pruning and pausing buy on the LCBench surrogate, by the epochs that they spend."""

import sys
from functools import partial

import numpy as np

from benchmarks import harness, lcbench
from benchmarks.lcbench import EPOCHS, SPACE
from evolog import Int
from evolog.pruners import FreezeThaw, Halving, Median
from evolog.strategies import Bayes, Random
from evolog.testing.simulation import Simulation

BUDGETS = (2, 5, 10, 15, 20, 30)
"""In whole trainings."""
DOUBLED = (5, 10, 15)
PAUSER = FreezeThaw(steps=EPOCHS)
RESERVE = EPOCHS - PAUSER.next_pause(0)
"""The most epochs that finishing a leader can take."""


class Trainings:
    """The surrogate as an objective that counts its epochs."""

    def __init__(self, surrogate, spent=0):
        self._surrogate, self.spent, self.results = surrogate, spent, []

    def __call__(self, params, trial):
        return self.train(params, trial.report, trial.step)

    def train(self, params, report, step=0):
        for epoch in range(step + 1, EPOCHS + 1):
            self.spent += 1
            report(epoch, accuracy := self._surrogate.train(params, epoch)[1])
        self.results.append((self.spent, accuracy))
        return accuracy

    def is_over(self, _=None):
        return self.spent >= BUDGETS[-1] * EPOCHS

    def best(self, budget):
        """The best accuracy of those that finished within a budget."""
        return max(accuracy for spent, accuracy in self.results if spent <= budget * EPOCHS)


def run_evolog(strategy, pruner, surrogate, seed):
    trainings, run = Trainings(surrogate), Simulation(strategy, SPACE, goal="maximize", seed=seed)
    events = run.search(trainings, sys.maxsize, pruner=pruner, stop=trainings.is_over).events
    if pruner is PAUSER:
        return [stopped(strategy, surrogate, seed, events, budget) for budget in BUDGETS]
    return [*map(trainings.best, BUDGETS)]


def stopped(strategy, surrogate, seed, events, budget):
    """The best of a run that a stop rule ends in time for its leader to finish within a budget.

    A resume is exact, so the beginning of the long run's log stands for that run.
    """
    spent = np.cumsum([event.kind == "reported" for event in events])
    has_room = spent + RESERVE <= budget * EPOCHS
    cut = max(x.seq for x in events if x.kind in ("frozen", "told") and has_room[x.seq - 1])
    trainings = Trainings(surrogate, spent[cut - 1])
    run = Simulation(strategy, SPACE, seed=seed, events=events[:cut])
    best = run.search(trainings, sys.maxsize, stop=lambda _: True).best
    assert trainings.spent <= budget * EPOCHS
    return best.value


def run_optuna(surrogate, seed):
    """TPE with Hyperband, which Optuna's manual recommends as a pair."""
    import optuna

    def objective(trial):
        def report(epoch, accuracy):
            trial.report(accuracy, epoch)
            if epoch < EPOCHS and trial.should_prune():
                raise optuna.TrialPruned

        def suggest(name, p):
            method = trial.suggest_int if isinstance(p, Int) else trial.suggest_float
            return method(name, p.low, p.high, log=p.log)

        return trainings.train({name: suggest(name, p) for name, p in SPACE.items()}, report)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    trainings = Trainings(surrogate)
    study = optuna.create_study(
        study_name=str(seed),  # which seeds the brackets
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(min_resource=4, max_resource=EPOCHS),
    )
    while not trainings.is_over():
        study.optimize(objective, n_trials=1)
    return [*map(trainings.best, BUDGETS)]


ENTRANTS = {
    "Bayes": partial(run_evolog, Bayes(), None),
    "Bayes, FreezeThaw": partial(run_evolog, Bayes(), PAUSER),
    "Bayes, Halving(first=4)": partial(run_evolog, Bayes(), Halving(first=4)),
    "Bayes, Median(first=4)": partial(run_evolog, Bayes(), Median(first=4)),
    "Bayes, Halving()": partial(run_evolog, Bayes(), Halving()),
    "Random": partial(run_evolog, Random(), None),
    "Random, Halving(first=4)": partial(run_evolog, Random(), Halving(first=4)),
    "Optuna's TPE, Hyperband": run_optuna,
}


def search(entrant, folder, task, seed):
    """The best accuracy within each budget."""
    return ENTRANTS[entrant](lcbench.Surrogate(folder, task), seed)


def main():
    options = lcbench.parser(__doc__, ENTRANTS).parse_args()
    names, runs = list(dict.fromkeys(["Bayes", *options.entrants])), lcbench.runs_of(options)
    results = harness.measure(search, [(name, *run) for name in names for run in runs], options)
    best = {
        name: dict(zip(BUDGETS, np.transpose([results[name, *run] for run in runs]), strict=True))
        for name in names
    }

    def lead(name, budget, factor=1):
        return harness.mean_and_error(best[name][budget] - best["Bayes"][factor * budget], 2)

    harness.print_table(
        ["Mean best accuracy, %", *BUDGETS],
        [[name, *(f"{best[name][n].mean():.2f}" for n in BUDGETS)] for name in names],
    )
    harness.print_table(
        ["Lead over Bayes", *BUDGETS],
        [[name, *(lead(name, n) for n in BUDGETS)] for name in names[1:]],
    )
    harness.print_table(
        ["Lead over Bayes with twice the epochs", *DOUBLED],
        [[name, *(lead(name, n, 2) for n in DOUBLED)] for name in names[1:]],
    )


if __name__ == "__main__":
    main()
