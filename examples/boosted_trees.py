"""Tune LightGBM three ways at one budget: a grid, random search and Bayes.

    python examples/boosted_trees.py concrete.csv --charts charts

The file is I-Cheng Yeh's Concrete Compressive Strength data (1998; UCI Machine Learning
Repository), with the strength in its last column. Without it, scikit-learn's diabetes data is used.
"""

import argparse
import time
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GroupKFold, GroupShuffleSplit

import evolog
from evolog import Float
from evolog.strategies import Bayes, Grid, Random

SPACE = {
    "learning_rate": Float(0.08, 0.2),
    "lambda_l1": Float(0.1, 0.99),
    "feature_fraction": Float(0.1, 0.99),
}
FIXED = {"metric": "rmse", "num_threads": 1, "seed": 0, "verbose": -1}
INGREDIENTS = 7


def load(path):
    """Features, targets, and groups of rows that a split must not part."""
    if path is None:
        X, y = load_diabetes(return_X_y=True)
        return X, y, np.arange(len(y))
    data = np.loadtxt(path, delimiter=",", skiprows=1)
    _, mixes = np.unique(data[:, :INGREDIENTS], axis=0, return_inverse=True)
    return data[:, :-1], data[:, -1], mixes


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="the CSV file")
    parser.add_argument("--trials", type=int, default=27, help="a cube suits the grid")
    parser.add_argument("--log", default="trees", help="the start of the three logs' names")
    parser.add_argument("--charts", type=Path, metavar="FOLDER")
    options = parser.parse_args(argv)

    X, y, groups = load(options.data)
    train, test = next(GroupShuffleSplit(random_state=0).split(X, groups=groups))
    folds = list(GroupKFold(5).split(train, groups=groups[train]))

    def cross_validate(params):
        stop = lightgbm.early_stopping(20, verbose=False)
        rows = lightgbm.Dataset(X[train], y[train])
        errors = lightgbm.cv(FIXED | params, rows, 1000, folds, callbacks=[stop])["valid rmse-mean"]
        return {"rmse": errors[-1], "trees": len(errors)}

    def describe(params, metrics):
        rows = lightgbm.Dataset(X[train], y[train])
        model = lightgbm.train(FIXED | params, rows, int(metrics["trees"]))
        unseen = root_mean_squared_error(y[test], model.predict(X[test]))
        return f"RMSE {metrics['rmse']:.3f} over the folds, {unseen:.3f} on unseen rows"

    print(f"untuned: {describe({}, cross_validate({}))}")
    grid = Grid(levels=max(2, round(options.trials ** (1 / len(SPACE)))))
    histories = {}
    for name, strategy in {"grid": grid, "random": Random(), "bayes": Bayes()}.items():
        started = time.process_time()
        histories[name] = evolog.optimize(
            cross_validate, SPACE, goal={"rmse": "minimize"}, strategy=strategy,
            trials=options.trials, log=f"{options.log}.{name}.db", seed=0,
        )  # fmt: skip
        seconds, best = time.process_time() - started, histories[name].best
        print(f"{name}: {describe(best.params, best.metrics)}, {seconds:.1f} CPU seconds")
    if options.charts:
        from evolog import plots

        plots.save(plots.progress(histories), options.charts / "boosted-trees.png")
    return histories


if __name__ == "__main__":
    main()
