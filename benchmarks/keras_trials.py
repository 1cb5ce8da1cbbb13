"""The memory of all processes over 200 Keras trials, and a small trial's cost beside a plain fit.

python -m benchmarks.keras_trials
"""

import argparse
import statistics
import time
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import psutil

import evolog
from benchmarks import harness
from evolog import Choice, Float, Int
from evolog.evaluators import Keras
from evolog.objectives.keras import RECYCLE_AFTER
from evolog.strategies import Random

SPACE = {"units": Int(10, 300), "rate": Float(1e-4, 0.1, log=True)}
X = np.random.default_rng(0).normal(size=(890, 12))
TRAIN, VALIDATION = ((part, part[:, 0] > part[:, 1]) for part in np.split(X, [668]))


def network(params):
    import keras

    hidden = [keras.layers.Dense(params["units"], "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input((12,)), *hidden, keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(params["rate"]), "binary_crossentropy")
    return model


def megabytes():
    engine, total = psutil.Process(), 0
    for process in (engine, *engine.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


def memory(trials):
    samples = []
    objective = Keras(network, TRAIN, VALIDATION, metric="val_loss", epochs=1)

    def sample(progress):  # a stop rule is consulted between any two trials
        samples.append((progress.trials, megabytes()))

    history = evolog.minimize(objective, SPACE, trials=trials, strategy=Random(), stop=sample)
    assert all(trial.status == "done" for trial in history.trials)
    rows = []
    for first in range(1, trials, RECYCLE_AFTER):
        span = [size for trial, size in samples if first <= trial < first + RECYCLE_AFTER]
        sizes = min(span), statistics.fmean(span), max(span)
        rows.append([f"{first} to {first + RECYCLE_AFTER - 1}", *(f"{x:.0f}" for x in sizes)])
    harness.print_table(["Trials", "Least, MB", "Mean, MB", "Most, MB"], rows)


def cost(trials):
    ours = Keras(network, TRAIN, VALIDATION, metric="val_loss", epochs=10)

    def both(params, trial):
        started = time.process_time()
        network(params).fit(*TRAIN, validation_data=VALIDATION, epochs=10, verbose=0)
        between = time.process_time()
        ours(params, trial)
        seconds = {"Plain fit": between - started, "Keras": time.process_time() - between}
        return {"value": 0, **seconds}

    both.warm_up = ours.warm_up
    history = evolog.minimize(
        both, SPACE, trials=trials + 1, strategy=Random(), evaluator=ours.evaluator
    )
    names, warm = ("Plain fit", "Keras"), history.trials[1:]
    rows = [[name, harness.mean_and_error((t.metrics[name] for t in warm), 2)] for name in names]
    harness.print_table(["10 epochs on 668 rows", "CPU seconds"], rows)


def checkpoints(trials):
    """The share of a trial's time that goes into saving, for a small network and a large one."""

    def timed(params, trial):
        from evolog.objectives.keras_checkpoints import Checkpoint

        def save(*arguments):
            started = time.perf_counter()
            real(*arguments)
            spent.append(time.perf_counter() - started)

        real, spent, began = Checkpoint.save, [], time.perf_counter()
        with patch.object(Checkpoint, "save", save):
            ours(params, trial)
        return {"value": 100 * sum(spent) / (time.perf_counter() - began)}

    ours, rows = Keras(network, TRAIN, VALIDATION, metric="val_loss", epochs=30), []
    for units in (100, 2000):
        space = SPACE | {"units": Choice([units])}
        options = {"trials": trials, "strategy": Random(), "evaluator": ours.evaluator}
        with harness.scratch() as log:
            history = evolog.minimize(timed, space, log=log, tag="v1", **options)
        rows.append([units, harness.mean_and_error((t.value for t in history.trials), 1)])
    harness.print_table(["Units in each layer", "Time spent saving, %"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--timed", type=int, default=8, help="trials to measure the cost on")
    options = parser.parse_args()
    memory(options.trials)
    cost(options.timed)
    checkpoints(options.timed // 2)


if __name__ == "__main__":
    main()
