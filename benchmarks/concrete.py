"""Real training: tuning LightGBM, with three kinds of ensemble, on the strength of concrete.

The data are I-Cheng Yeh's (1998; UCI Machine Learning Repository). A value is minus the RMSE, in
MPa, on a third of the mixes. Each run holds out other mixes.
"""

import lightgbm
import numpy as np
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GroupShuffleSplit

from benchmarks import tuners
from evolog import Choice, Float, Int

FIRST_SEED, SEEDS = 100, 10
BUDGETS = (15, 25, 50)
PLAN = {
    "evolog": (50, None),
    "Optuna GP": (50, 5),
    "Optuna TPE": (50, None),
    "Random": (50, None),
}
"""Each entrant's trials, and how many of the runs it makes."""

INGREDIENTS = 7
FIXED = {"bagging_freq": 1, "num_threads": 1, "seed": 0, "verbose": -1}
SPACE = {
    "boosting": Choice(["gbdt", "dart", "rf"]),
    "objective": Choice(["l2", "huber"]),
    "num_iterations": Int(10, 150, log=True),
    "num_leaves": Int(2, 32, log=True),
    "min_data_in_leaf": Int(2, 100, log=True),
    "feature_fraction": Float(0.2, 1.0),
    "bagging_fraction": Float(0.2, 0.99),
    "lambda_l2": Float(1e-3, 1e3, log=True),
    "learning_rate": Float(0.005, 1.0, log=True, when={"boosting": ["gbdt", "dart"]}),
    "drop_rate": Float(0.01, 0.5, log=True, when={"boosting": "dart"}),
    "skip_drop": Float(0.0, 1.0, when={"boosting": "dart"}),
    "alpha": Float(0.5, 50.0, log=True, when={"objective": "huber"}),
}


def search(entrant, path, seed, trials):
    data = np.loadtxt(path, delimiter=",", skiprows=1)
    X, y = data[:, :-1], data[:, -1]
    _, mixes = np.unique(X[:, :INGREDIENTS], axis=0, return_inverse=True)
    train, test = next(GroupShuffleSplit(test_size=1 / 3, random_state=seed).split(X, groups=mixes))

    def value(params):
        model = lightgbm.train(FIXED | params, lightgbm.Dataset(X[train], y[train]))
        return -root_mean_squared_error(y[test], model.predict(X[test], num_threads=1))

    return tuners.record(entrant, value, SPACE, seed, trials)


def main():
    parser = tuners.parser(__doc__, PLAN)
    parser.add_argument("data", type=tuners.absolute, help="the CSV file, with the strength last")
    options = parser.parse_args()
    runs = [(options.data, seed) for seed in range(FIRST_SEED, FIRST_SEED + SEEDS)]
    records = tuners.measure(search, PLAN, runs, options)
    tuners.print_scores(records, BUDGETS)
    tuners.print_leads(records, BUDGETS)
    tuners.print_head_start(records, 25, 50)


if __name__ == "__main__":
    main()
