"""Small budgets: tuning a neural network on the LCBench surrogate, beside Optuna and others."""

import functools
import json
import time
from pathlib import Path

import numpy as np
import onnxruntime

import evolog
from benchmarks import harness
from evolog import Choice, Float, Int
from evolog.space import Space
from evolog.strategies import Bayes
from evolog.testing import simulate

TASKS = ["7593", "126029", "167152", "167185", "168329", "168868", "189354", "189873"]
"""Bayes was tuned on the other 26 tasks."""
FIRST_SEED, SEEDS = 100, 5
BUDGETS = (30, 60, 100)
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


def run_evolog(objective, space, seed):
    evolog.maximize(objective, space, trials=TRIALS, seed=seed, progress=False)


def run_in_flight(objective, space, seed):
    simulate(Bayes(), objective, space, trials=TRIALS, goal="maximize", seed=seed, in_flight=8)


def run_optuna(sampler, objective, space, seed):
    import optuna

    def suggest(trial):
        params = {}
        for name, p in space.items():
            if not all(params.get(parent) in wanted for parent, wanted in p.when.items()):
                continue
            if isinstance(p, Choice):
                params[name] = trial.suggest_categorical(name, p.values)
            else:
                method = trial.suggest_int if isinstance(p, Int) else trial.suggest_float
                params[name] = method(name, p.low, p.high, log=p.log)
        return params

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        direction="maximize", sampler=getattr(optuna.samplers, sampler)(seed=seed)
    )
    study.optimize(lambda trial: objective(suggest(trial)), n_trials=TRIALS)


def run_bayes_opt(objective, space, seed):
    """It has no log scales of its own, so it searches the unit cube that the others do."""
    from bayes_opt import BayesianOptimization

    space = Space(space)

    def in_units(**units):
        return objective(space.decode(np.array([[units[name] for name in space]]))[0])

    bounds = dict.fromkeys(space, (0.0, 1.0))
    optimizer = BayesianOptimization(in_units, bounds, random_state=seed, verbose=0)
    optimizer.maximize(n_iter=TRIALS - 5)  # after its 5 random points


ENTRANTS = {
    "evolog": run_evolog,
    "evolog, 8 in flight": run_in_flight,
    "Optuna GP": functools.partial(run_optuna, "GPSampler"),
    "Optuna TPE": functools.partial(run_optuna, "TPESampler"),
    "bayesian-optimization": run_bayes_opt,
    "Random": functools.partial(run_optuna, "RandomSampler"),
}


def search(entrant, folder, task, seed):
    """The accuracy of each trial of one run, and the run's CPU seconds."""
    surrogate, accuracies = Surrogate(folder, task), []

    def objective(params):
        accuracies.append(surrogate.train(params)[1])
        return accuracies[-1]

    start = time.process_time()
    ENTRANTS[entrant](objective, SPACE, seed)
    return {"accuracies": accuracies, "cpu": time.process_time() - start}


def parser(description, entrants=()):
    arguments = harness.parser(description, entrants)
    arguments.add_argument(
        "folder", type=lambda path: str(Path(path).resolve()), help="YAHPO Gym's lcbench folder"
    )
    arguments.add_argument("--seeds", type=int, default=SEEDS, help="for each task")
    return arguments


def runs_of(options):
    """The folder, the task and the seed of each run."""
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    return [(options.folder, task, seed) for seed in seeds for task in TASKS]


def main():
    options = parser(__doc__, ENTRANTS).parse_args()
    names = list(dict.fromkeys(["evolog", *options.entrants]))
    runs = runs_of(options)
    results = harness.measure(search, [(name, *run) for name in names for run in runs], options)

    def best(name, trials):
        return np.array([max(results[name, *run]["accuracies"][:trials]) for run in runs])

    def cpu(name):
        return f"{np.median([results[name, *run]['cpu'] for run in runs]):.2f}"

    columns = [f"After {trials}" for trials in BUDGETS]
    harness.print_table(
        ["Mean best accuracy, %", *columns, "CPU seconds a run"],
        [[name, *(f"{best(name, n).mean():.2f}" for n in BUDGETS), cpu(name)] for name in names],
    )
    harness.print_table(
        ["evolog's lead over", *columns],
        [
            [name, *(harness.mean_and_error(best("evolog", n) - best(name, n), 2) for n in BUDGETS)]
            for name in names[1:]
        ],
    )
    by_task = {name: best(name, TRIALS).reshape(-1, len(TASKS)).mean(axis=0) for name in names}
    harness.print_table(
        [f"After {TRIALS}, by task", *TASKS],
        [[name, *(f"{mean:.1f}" for mean in means)] for name, means in by_task.items()],
    )


if __name__ == "__main__":
    main()
