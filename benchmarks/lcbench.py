"""Small budgets: tuning a neural network on the LCBench surrogate, beside Optuna and others."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks import harness, tuners
from evolog import Float, Int

TASKS = ["7593", "126029", "167152", "167185", "168329", "168868", "189354", "189873"]
"""Bayes was tuned on the other 26 tasks."""
FIRST_SEED, SEEDS = 100, 5
BUDGETS = (30, 40, 60, 100)
TRIALS = BUDGETS[-1]
EPOCHS = 52

# In the order of the surrogate's inputs.
SPACE = {
    "batch_size": Int(16, 512, log=True),
    "learning_rate": Float(1e-4, 0.1, log=True),
    "momentum": Float(0.1, 0.99),
    "weight_decay": Float(1e-5, 0.1),
    "num_layers": Int(1, 5),
    "max_units": Int(64, 1024, log=True),
    "max_dropout": Float(0.0, 1.0),
}


class Surrogate:
    """The training of a network on one task, as a learned model predicts it."""

    def __init__(self, folder, task):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._model = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
        codes = json.loads(Path(folder, "encoding.json").read_text())["OpenML_task_id"]
        self._task = np.array([[codes[task]]], np.int32)

    def train(self, params, epoch=EPOCHS):
        """Seconds of training and validation accuracy after an epoch."""
        inputs = np.array([[epoch, *(params[name] for name in SPACE)]], np.float32)
        seconds, accuracy = self._model.run(None, {"x_cat": self._task, "x_cont": inputs})[0][0, :2]
        return float(seconds), float(accuracy)


PLAN = {
    "evolog": (100, None),
    "evolog, 8 in flight": (100, None),
    "Optuna GP": (60, None),
    "bayesian-optimization": (60, None),
    "Optuna TPE": (100, None),
    "Random": (100, None),
}
"""Each entrant's trials, and how many of the runs it makes."""


def search(entrant, folder, task, seed, trials):
    surrogate = Surrogate(folder, task)
    return tuners.record(entrant, lambda params: surrogate.train(params)[1], SPACE, seed, trials)


def parser(description, entrants=()):
    arguments = (tuners if entrants is PLAN else harness).parser(description, entrants)
    arguments.add_argument("folder", type=tuners.absolute, help="YAHPO Gym's lcbench folder")
    arguments.add_argument("--seeds", type=int, default=SEEDS, help="for each task")
    return arguments


def runs_of(options):
    """The folder, the task and the seed of each run."""
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    return [(options.folder, task, seed) for seed in seeds for task in TASKS]


def main():
    options = parser(__doc__, PLAN).parse_args()
    records = tuners.measure(search, PLAN, runs_of(options), options)
    tuners.print_scores(records, BUDGETS)
    tuners.print_leads(records, BUDGETS)
    tuners.print_head_start(records, 40, 60)


if __name__ == "__main__":
    main()
