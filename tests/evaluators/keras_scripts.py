"""Scenarios for test_keras.py. Each runs as a script, and prints what it saw as JSON."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import psutil

import evolog
from evolog import Choice, Float
from evolog.evaluators import Inline, Keras
from evolog.pruners import FreezeThaw, Median
from evolog.strategies import Grid, Random

X = np.random.default_rng(0).normal(size=(60, 3))
Y = X[:, 0] > 0
TRAIN, VALIDATION = (X[:40], Y[:40]), (X[40:], Y[40:])
ONE_POINT = {"x": Choice([0])}
LEAKED = []


def network(params):
    import keras

    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer=params.get("start"))])
    model.compile(keras.optimizers.SGD(params["rate"]), "mse")
    return model


def search():
    """The first time, this sticks in the second epoch of its third trial."""

    def callbacks(params):
        import keras

        with Path("devices").open("a") as file:
            print(os.environ["CUDA_VISIBLE_DEVICES"], file=file)

        def stick(epoch, logs):
            if epoch == 1 and len(Path("devices").read_text().split()) == 3:
                Path("stuck").touch()
                time.sleep(600)

        return [keras.callbacks.LambdaCallback(on_epoch_begin=stick)]

    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    settings = {"epochs": 2, "callbacks": callbacks, "models": "models", "gpus": [3]}
    objective = Keras(network, TRAIN, VALIDATION, metric="val_loss", **settings)
    space = {"rate": Float(0.01, 0.1), "start": Choice(["he_normal"])}
    evolog.minimize(objective, space, trials=4, log="run.db", strategy=Random(), seed=0)
    return {"tensorflow in the engine": "tensorflow" in sys.modules}


def interrupted():
    """A training that is whole, and one that is cut off twice, with all that has a state."""
    import keras

    from evolog.objectives import keras_checkpoints

    def build(params):
        model = keras.Sequential([keras.layers.Dropout(0.3), keras.layers.Dense(1)])
        model.compile(keras.optimizers.Adam(0.05), "mse")
        return model

    def begin(epoch, logs):
        begun.append(epoch + 1)
        if epoch in cuts:
            cuts.remove(epoch)
            raise KeyboardInterrupt

    def callbacks(params):
        return [
            keras.callbacks.LambdaCallback(on_epoch_begin=begin),
            keras.callbacks.ReduceLROnPlateau(patience=2, factor=0.5, min_delta=9),
            keras.callbacks.EarlyStopping(patience=5, min_delta=9, restore_best_weights=True),
        ]

    def run(log, **options):
        settings = {"metric": "val_loss", "epochs": 9, "batch_size": 8, "callbacks": callbacks}
        objective = Keras(build, TRAIN, VALIDATION, **settings)
        try:
            best = evolog.minimize(
                objective, ONE_POINT, log=log, evaluator=Inline(), tag="", seed=0, **options
            ).best
        except KeyboardInterrupt:
            return run(log)
        return [best.value, best.reports, best.folder]

    keras_checkpoints.MAX_SHARE, begun, cuts = 1e9, [], []
    whole = run("whole.db")
    begun.clear()
    cuts += [2, 4]
    seen = {"whole": whole, "cut": run("cut.db"), "begun": begun.copy()}
    begun.clear()
    keras_checkpoints.MAX_SHARE = -1  # so it saves only for a pause
    paused = run("paused.db", pruner=FreezeThaw(steps=9))
    pauses = sum(event.kind == "frozen" for event in evolog.replay("paused.db").events)
    return seen | {"paused": paused, "pauses": pauses, "begun with pauses": begun}


def trials(params, build=network, train=TRAIN, pruner=None, **settings):
    objective = Keras(build, train, VALIDATION, **{"metric": "val_loss", "epochs": 2, **settings})
    space = {name: Choice(values) for name, values in {"start": ["ones"], **params}.items()}
    options = {"strategy": Grid(), "evaluator": Inline(), "seed": 0, "pruner": pruner}
    return evolog.minimize(objective, space, **options).trials


def leak(params):
    LEAKED.append(np.ones(50_000_000, np.uint8))
    return {"value": psutil.Process().memory_info().rss / 1e6, "pid": os.getpid()}


def in_place():
    import keras
    import tensorflow as tf

    seen = {}
    (trial,) = trials({"rate": [0.05], "epochs": [3], "batch_size": [16]}, models="models")
    saved = keras.saving.load_model(trial.metrics["model"])
    seen |= {"value": trial.value, "curve": list(trial.reports.values())}
    seen |= {
        "saved": saved.evaluate(*VALIDATION, verbose=0),
        "steps": int(saved.optimizer.iterations),
    }

    whole, weights = {"rate": [0.05], "batch_size": [40]}, {0: 1.0, 1: 4.0}
    seen["quick"] = trials(whole, class_weight=weights)[0].value
    seen["unweighted"] = trials(whole)[0].value
    plain = network({"rate": 0.05, "start": "ones"})
    plain.fit(*TRAIN, batch_size=40, epochs=2, class_weight=weights, verbose=0)
    seen["plain"] = plain.evaluate(*VALIDATION, verbose=0)

    worst = keras.callbacks.EarlyStopping(mode="max", patience=9, restore_best_weights=True)
    (trial,) = trials(
        {"rate": [0.05]},
        train=lambda params: tf.data.Dataset.from_tensor_slices(TRAIN).batch(20),
        callbacks=lambda params: [worst],
    )
    seen["restored"] = {"value": trial.value, "curve": list(trial.reports.values())}

    three = trials({"rate": [0.1, 1e-6, 1e30]}, pruner=Median(trials=1))
    seen |= {"statuses": [trial.status for trial in three], "error": three[2].error}
    seen["epochs of the pruned"] = len(three[1].reports)
    seen["not compiled"] = trials({}, build=lambda params: keras.Sequential())[0].error
    seen["wrong metric"] = trials({"rate": [0.1]}, metric="val_accuracy")[0].error

    seen |= unusual_models(keras)

    workers = Keras(network, TRAIN, VALIDATION, metric="val_loss").evaluator
    history = evolog.minimize(
        leak, {"x": Float(0, 1)}, trials=16, strategy=Random(), evaluator=workers
    )
    return seen | {"leaks": [(trial.metrics["pid"], trial.value) for trial in history.trials]}


def unusual_models(keras):
    """For each, its loss as a trial and under a plain `fit`."""

    class Noisy(keras.Model):
        def __init__(self):
            super().__init__()
            self.extra = keras.layers.Dense(3, kernel_initializer="ones")
            self.last = keras.layers.Dense(1, kernel_initializer="ones")

        def call(self, x, training=False):
            return self.last(self.extra(x) if training else x)

    def stateful():
        starts = {"kernel_initializer": "ones", "recurrent_initializer": "ones"}
        lstm = keras.layers.LSTM(1, stateful=True, **starts)
        return keras.Sequential([keras.Input(batch_shape=(20, 3, 1)), lstm])

    def losses(make, x):
        def build(params):
            model = make()
            model.compile(keras.optimizers.SGD(0.01), "mse")
            return model

        data = np.repeat(x[:1], 20, axis=0), np.ones(20)  # alike, so that no shuffle matters
        objective = Keras(build, data, data, metric="val_loss", epochs=2, batch_size=20)
        (trial,) = evolog.minimize(objective, ONE_POINT, evaluator=Inline()).trials
        plain = build({}).fit(*data, validation_data=data, epochs=2, batch_size=20, verbose=0)
        return [trial.error or trial.value, plain.history["val_loss"][-1]]

    return {"stateful": losses(stateful, X[:, :, None]), "training only": losses(Noisy, X)}


def with_globals():
    import keras

    @keras.saving.register_keras_serializable("mine")
    class Doubled(keras.layers.Layer):
        def call(self, x):
            return 2 * x

    keras.saving.get_custom_objects()["halved"] = halved = lambda x: x / 2
    keras.config.set_dtype_policy("float64")

    def build(params):
        assert keras.saving.get_registered_object("halved") is halved
        model = keras.Sequential([keras.Input((3,)), Doubled(), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        keras.config.set_dtype_policy("float16")  # which the next trial must not see
        return model

    seen = {}
    for name, evaluator in (("worker", None), ("inline", Inline())):
        objective = Keras(build, TRAIN, VALIDATION, metric="val_loss", epochs=1, models=name)
        options = {"trials": 2, "strategy": Random(), "evaluator": evaluator, "noisy": True}
        trials = evolog.minimize(objective, {"x": Float(0, 1)}, **options).trials
        models = [keras.saving.load_model(trial.metrics["model"]) for trial in trials]
        seen[name] = [[type(m.layers[0]) is Doubled, m.layers[1].compute_dtype] for m in models]
    return seen | {
        "afterwards": keras.config.dtype_policy().name,
        "identity": objective.identity()["dtype_policy"],
    }


if __name__ == "__main__":
    scenarios = {x.__name__: x for x in (search, interrupted, in_place, with_globals)}
    print(json.dumps(scenarios[sys.argv[1]]()))
