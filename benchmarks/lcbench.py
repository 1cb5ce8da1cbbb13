"""Small budgets: tuning a neural network on the LCBench surrogate, beside Optuna and others."""

import functools
import json
import math
import time
from pathlib import Path

import numpy as np
import onnxruntime
from threadpoolctl import threadpool_limits

from benchmarks import harness

TASKS = ["7593", "126029", "167152", "167185", "168329", "168868", "189354", "189873"]
SEEDS = range(100, 105)
TRIALS = 100
EPOCHS = 52

# In the order of the surrogate's inputs: low, high, log scale.
RANGES = {
    "batch_size": (16, 512, True),
    "learning_rate": (1e-4, 0.1, True),
    "momentum": (0.1, 0.99, False),
    "weight_decay": (1e-5, 0.1, False),
    "num_layers": (1, 5, False),
    "max_units": (64, 1024, True),
    "max_dropout": (0.0, 1.0, False),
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
        inputs = np.array([[epoch, *(params[name] for name in RANGES)]], np.float32)
        seconds, accuracy = self._model.run(None, {"x_cat": self._task, "x_cont": inputs})[0][0, :2]
        return float(seconds), float(accuracy)


def run_optuna(sampler, objective, seed):
    import optuna
    import torch

    def suggest(trial, name, low, high, log):
        method = trial.suggest_int if isinstance(low, int) else trial.suggest_float
        return method(name, low, high, log=log)

    torch.set_num_threads(1)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize", sampler=getattr(optuna.samplers, sampler)(seed=seed)
    )
    study.optimize(
        lambda trial: objective({name: suggest(trial, name, *RANGES[name]) for name in RANGES}),
        n_trials=TRIALS,
    )


PEERS = {
    "Optuna GP": functools.partial(run_optuna, "GPSampler"),
    "Optuna TPE": functools.partial(run_optuna, "TPESampler"),
    "Random": functools.partial(run_optuna, "RandomSampler"),
}


def search(entrant, folder, task, seed):
    """The accuracy of each trial of one run, and the run's CPU seconds."""
    surrogate, accuracies = Surrogate(folder, task), []

    def objective(params):
        accuracies.append(surrogate.train(params)[1])
        return accuracies[-1]

    with threadpool_limits(1):
        start = time.process_time()
        PEERS[entrant](objective, seed)
        return {"accuracies": accuracies, "cpu": time.process_time() - start}


if __name__ == "__main__":
    import optuna, torch, scipy.optimize, scipy.stats
    arguments = harness.parser(__doc__)
    arguments.add_argument("folder")
    options = arguments.parse_args()
    folder = str(Path(options.folder).resolve())
    cases = [(e, folder, t, s) for s in SEEDS for t in TASKS for e in PEERS]
    harness.measure(search, cases, options)
