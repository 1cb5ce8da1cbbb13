"""One trial's training, inside a worker. Importing this module loads TensorFlow.

A small model spends most of a plain `fit` on set-up: five traces of its steps, and four optimized
input pipelines an epoch. Training on arrays here takes three traces, and pipelines that are cheap
to start.
"""

import gc
import math
from collections.abc import Callable
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from evolog.engine.call import RunningTrial, TrialPruned
from evolog.errors import EvologError, UsageError
from evolog.objectives import keras_globals
from evolog.objectives.keras_checkpoints import Checkpoint

STEPS = ("train_step", "test_step", "make_train_function", "make_test_function")
SHUFFLES_AN_EPOCH = 2
"""`fit` begins its dataset anew at the start of an epoch, and again at the end."""


class Settings(Protocol):
    """What training needs of a Keras objective."""

    build: Callable[[dict[str, Any]], Any]
    callbacks: Any
    train: Any
    validation: Any
    metric: str
    epochs: int
    batch_size: int
    class_weight: dict[int, float] | None
    config: dict[str, Any]


class Diverged(EvologError):
    """The loss is no longer finite."""


def warm_up() -> None:
    tf.constant(0)  # finds the devices
    gc.freeze()  # `clear_session` collects, and would walk through all of TensorFlow each time


def train(
    settings: Settings, params: dict[str, Any], trial: RunningTrial
) -> tuple[Any, dict[str, Any]]:
    """Build and fit a model. Returns it with its metrics as they stand at the end."""
    before = keras_globals.settings()
    keras.utils.clear_session()  # which drops the dtype policy
    keras_globals.apply(before | settings.config)
    try:
        return _train(settings, params, trial)
    finally:
        keras_globals.apply(before)  # what one trial's `build` sets is not for the next


def _train(
    settings: Settings, params: dict[str, Any], trial: RunningTrial
) -> tuple[Any, dict[str, Any]]:
    keras.utils.set_random_seed(trial.seed)
    model = settings.build(params)
    if not getattr(model, "compiled", False):
        raise UsageError(f"The build function must return a compiled Keras model, not {model!r}.")
    size = params.get("batch_size", settings.batch_size)
    training, validation = (
        data(params) if callable(data) else data for data in (settings.train, settings.validation)
    )
    is_shuffled_here = _is_arrays(training) and _is_arrays(validation) and _is_ordinary(model)
    if is_shuffled_here:
        _trace_once(model)
        training, validation = _batches(training, size, trial.seed), _batches(validation, size)
    own = list(settings.callbacks(params)) if settings.callbacks else []
    epochs, checkpoint = params.get("epochs", settings.epochs), Checkpoint(model, own, trial)
    if checkpoint.exists():
        if not model.built:
            model.evaluate(**_keywords(validation, size), steps=1, verbose=0)
        checkpoint.load()
    if checkpoint.epoch > trial.step:
        trial.report(checkpoint.epoch, checkpoint.logs[settings.metric])
    for _ in range(checkpoint.epoch * SHUFFLES_AN_EPOCH if is_shuffled_here else 0):
        iter(training)  # to come to this epoch's order

    def watch(epoch: int, logs: dict[str, Any]) -> None:
        _check(settings.metric, epoch + 1, logs)
        if goes_on := epoch + 1 < epochs and not model.stop_training:
            checkpoint.save(epoch + 1, logs)
        try:
            trial.report(epoch + 1, logs[settings.metric])
        except TrialPruned:
            if goes_on:  # it may be only a pause
                checkpoint.save(epoch + 1, logs, at_any_cost=True)
            raise

    watcher = keras.callbacks.LambdaCallback(
        on_train_begin=checkpoint.restore_callbacks, on_epoch_end=watch
    )
    curves = model.fit(
        **_keywords(training, size),
        shuffle=isinstance(training, tuple),
        validation_data=validation,
        epochs=epochs,
        initial_epoch=checkpoint.epoch,
        class_weight=settings.class_weight,
        callbacks=[*own, watcher],
        verbose=0,
    ).history
    logs = {name: curve[-1] for name, curve in curves.items()}
    if own:  # one of them may have restored earlier weights
        final = model.evaluate(**_keywords(validation, size), return_dict=True, verbose=0)
        logs |= {f"val_{name}": value for name, value in final.items()}
    return model, logs


def _check(metric: str, epoch: int, logs: dict[str, Any]) -> None:
    if metric not in logs:
        raise UsageError(f"metric={metric!r} is not among the model's, which are {list(logs)}.")
    for name in ("loss", "val_loss"):
        if not math.isfinite(logs.get(name, 0.0)):
            raise Diverged(f"Training diverged: {name} was {logs[name]} in epoch {epoch}.")


def _keywords(data: Any, size: int) -> dict[str, Any]:
    if not isinstance(data, tuple):
        return {"x": data}
    return dict(zip(("x", "y", "sample_weight"), data, strict=False), batch_size=size)


def _is_arrays(data: Any) -> bool:
    return (
        isinstance(data, tuple)
        and all(type(array) is np.ndarray and array.dtype.kind in "biuf" for array in data)
        and len(set(map(len, data))) == 1
    )


def _is_ordinary(model: Any) -> bool:
    """Whether Keras would run its own steps as plain graphs, one batch at a time, on one device."""
    return (
        keras.backend.backend() == "tensorflow"
        and all(getattr(type(model), name) is getattr(keras.Model, name) for name in STEPS)
        and not (model.run_eagerly or model.jit_compile)
        and model.steps_per_execution == 1
        and model.distribute_strategy is tf.distribute.get_strategy()
    )


def _cast(array: Any) -> Any:
    return array.astype(keras.config.floatx(), copy=False) if array.dtype.kind in "bf" else array


def _batches(arrays: tuple[Any, ...], size: int, seed: int | None = None) -> Any:
    """A dataset of these rows. With a seed it is shuffled anew for each epoch."""
    with tf.device("CPU"):
        tensors = [tf.constant(_cast(array)) for array in arrays]
    count = len(arrays[0])
    rows = tf.data.Dataset.range(count)
    rows = rows if seed is None else rows.shuffle(count, seed=seed)
    # Where no row is dropped by it, this gives the batches a fixed size, as some layers need.
    rows = rows.batch(min(size, count), drop_remainder=count % min(size, count) == 0)
    gather = tf.autograph.experimental.do_not_convert(
        lambda indices: tuple(tf.gather(tensor, indices) for tensor in tensors)
    )
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return rows.map(gather).with_options(options)


def _trace_once(model: Any) -> None:
    """Spare each step its traces for the loop around it and for the last, shorter batch."""
    model.train_function, model.test_function = _traced(model.train_step), _traced(model.test_step)


def _traced(step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    graphs = {}

    def function(batches: Any) -> Any:
        shapes = batches.element_spec
        if shapes not in graphs:
            graphs[shapes] = tf.function(step, autograph=False).get_concrete_function(shapes)
        return graphs[shapes](next(batches))

    return function
