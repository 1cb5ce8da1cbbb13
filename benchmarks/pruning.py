"""What pruning buys on the LCBench surrogate, by simulated training time."""

import numpy as np

import evolog
from benchmarks import harness, lcbench
from evolog.pruners import Halving, Median
from evolog.strategies import Bayes, Random

STRATEGIES = {"Bayes": Bayes(), "Random": Random()}
PRUNERS = {"Halving": Halving(first=4), "Median": Median(first=4)}
SHARES = (1 / 6, 1 / 3)
"""The moments of comparison, as shares of the time that the unpruned run takes."""


def train(strategy, pruner, surrogate, seed, **budget):
    """For each trial that finishes, the seconds of training so far and its accuracy."""
    seconds, finished, limit = 0.0, [], budget.pop("seconds", np.inf)

    async def objective(params, trial):
        nonlocal seconds
        try:
            for epoch in range(1 if pruner else lcbench.EPOCHS, lcbench.EPOCHS + 1):
                spent, accuracy = surrogate.train(params, epoch)
                trial.report(epoch, accuracy)
        finally:
            seconds += spent
        finished.append((seconds, accuracy))
        return accuracy

    evolog.maximize(
        objective, lcbench.SPACE, strategy=strategy, pruner=pruner, seed=seed, tag="lcbench",
        stop=lambda _: seconds >= limit, progress=False, **budget,
    )  # fmt: skip
    return finished


def search(strategy, folder, task, seed):
    """One unpruned run, and a run with each pruner for part of that time."""
    surrogate = lcbench.Surrogate(folder, task)
    runs = {"none": train(STRATEGIES[strategy], None, surrogate, seed, trials=lcbench.TRIALS)}
    seconds = SHARES[-1] * runs["none"][-1][0]
    for name, pruner in PRUNERS.items():
        runs[name] = train(STRATEGIES[strategy], pruner, surrogate, seed, seconds=seconds)
    return runs


def best_by(runs, pruner, share):
    """The best accuracy within this share of the unpruned run's time."""
    deadline = share * runs["none"][-1][0]
    return max(accuracy for seconds, accuracy in runs[pruner] if seconds <= deadline)


def main():
    options = lcbench.parser(__doc__).parse_args()
    runs = lcbench.runs_of(options)
    results = harness.measure(search, [(s, *run) for s in STRATEGIES for run in runs], options)
    rows = []
    for strategy in STRATEGIES:
        own = [results[strategy, *run] for run in runs]
        for pruner in ("none", *PRUNERS):
            gaps = ([best_by(r, pruner, s) - best_by(r, "none", 1) for r in own] for s in SHARES)
            rows.append([strategy, pruner, *(harness.mean_and_error(gap, 2) for gap in gaps)])
    harness.print_table(
        ["Strategy", "Pruner", *(f"1/{1 / s:.0f} of the time" for s in SHARES)], rows
    )


if __name__ == "__main__":
    main()
