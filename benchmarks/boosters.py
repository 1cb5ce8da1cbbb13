"""A conditional space: tuning XGBoost, with its three boosters, on YAHPO Gym's surrogate."""

import json
import math
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks import tuners
from evolog import Choice, Float, Int

FIRST_SEED, SEEDS = 100, 2
BUDGETS = (25, 50, 100)
PLAN = {
    "evolog": (100, None),
    "Optuna GP": (100, 21),
    "Optuna TPE": (100, None),
    "Random": (100, None),
    "SMAC3": (50, 3),
    "Ax": (50, 2),
}
"""Each entrant's trials, and how many of the runs it makes."""

TREES, DART = {"booster": ["gbtree", "dart"]}, {"booster": "dart"}
# The numbers are in the order of the surrogate's inputs.
NUMBERS = {
    "nrounds": Int(7, 2981, log=True),
    "eta": Float(math.exp(-7), 1.0, log=True, when=TREES),
    "gamma": Float(math.exp(-10), math.exp(2), log=True, when=TREES),
    "lambda": Float(math.exp(-7), math.exp(7), log=True),
    "alpha": Float(math.exp(-7), math.exp(7), log=True),
    "subsample": Float(0.1, 1.0),
    "max_depth": Int(1, 15, when=TREES),
    "min_child_weight": Float(math.e, math.exp(5), log=True, when=TREES),
    "colsample_bytree": Float(0.01, 1.0, when=TREES),
    "colsample_bylevel": Float(0.01, 1.0, when=TREES),
    "rate_drop": Float(0.0, 1.0, when=DART),
    "skip_drop": Float(0.0, 1.0, when=DART),
}
SPACE = {
    "booster": Choice(["gblinear", "gbtree", "dart"]),
    "impute": Choice(["impute.mean", "impute.median", "impute.hist"]),
    **NUMBERS,
}
ALL_THE_DATA, FOLDS = 1.0, 10


class Surrogate:
    """The cross-validation of XGBoost on one task, as a learned model predicts it."""

    def __init__(self, folder, task):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._model = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
        self._codes, self._task = _codes(folder), task

    def train(self, params):
        """Seconds of training, and the accuracy in percent."""
        labels = {
            "task_id": self._task,
            "booster": params["booster"],
            "num.impute.selected.cpo": params["impute"],
        }
        numbers = [*(params.get(name, 0) for name in NUMBERS), ALL_THE_DATA, FOLDS]
        inputs = {
            "x_cat": np.array([[self._codes[n][label] for n, label in labels.items()]], np.int32),
            "x_cont": np.array([numbers], np.float32),
        }
        accuracy, *_, seconds, _, _ = self._model.run(None, inputs)[0][0].tolist()
        return seconds, 100 * accuracy


def _codes(folder):
    return json.loads(Path(folder, "encoding.json").read_text())


def tasks(folder):
    """Every fourth of the 107 tasks. Bayes was tuned on the others."""
    return sorted(_codes(folder)["task_id"].keys() - {"#na#"}, key=int)[::4]


def search(entrant, folder, task, seed, trials):
    surrogate = Surrogate(folder, task)
    return tuners.record(entrant, lambda params: surrogate.train(params)[1], SPACE, seed, trials)


def main():
    parser = tuners.parser(__doc__, PLAN)
    parser.add_argument("folder", type=tuners.absolute, help="YAHPO Gym's rbv2_xgboost folder")
    parser.add_argument("--seeds", type=int, default=SEEDS, help="for each task")
    options = parser.parse_args()
    # Each run has a seed of its own, or all tasks would share one initial design's luck.
    own = tasks(options.folder) * options.seeds
    runs = [(options.folder, task, seed) for seed, task in enumerate(own, FIRST_SEED)]
    records = tuners.measure(search, PLAN, runs, options)
    tuners.print_scores(records, BUDGETS)
    tuners.print_leads(records, BUDGETS)
    tuners.print_head_start(records, 50, 100)


if __name__ == "__main__":
    main()
