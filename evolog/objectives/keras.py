"""A Keras model as the objective: the engine's side of it, which never imports TensorFlow."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from evolog import checks
from evolog.engine.call import RunningTrial
from evolog.engine.objective import Objective
from evolog.engine.outcome import Outcome
from evolog.engine.state.snapshot import Snapshot
from evolog.errors import UsageError
from evolog.evaluators.pool.system import SYSTEM
from evolog.evaluators.processes import Processes
from evolog.extras import require
from evolog.objectives import keras_globals
from evolog.objectives.keras_models import delete_beaten, delete_checkpoints

Params: TypeAlias = dict[str, Any]
Data: TypeAlias = tuple[Any, ...] | Callable[[Params], Any]

RECYCLE_AFTER = 50
"""TensorFlow keeps a few megabytes of each model, and a new worker costs several seconds."""

ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "TF_CPP_MIN_LOG_LEVEL": "3",  # or each new worker repeats its remarks on the hardware
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # or the first worker takes all of a GPU's memory
}


class Keras(Objective):
    """Train a Keras model for each trial, in worker processes. It takes the objective's place.

        def build(params):
            import keras
            ...
            return model                      # compiled

        network = Keras(build, (x, y), (x_val, y_val), metric="val_accuracy", models="models")
        history = evolog.maximize(network, space, trials=200, log="run.db", concurrency=2)
        history.best.metrics["model"]         # the path of the best trial's model

    `train` and `validation` are each `(x, y)`, `(x, y, weights)`, or a function of the parameters
    that returns one of those or a batched dataset. Parameters named "epochs" and "batch_size" take
    the place of those arguments. `metric` is the trial's value, and is reported after each epoch.
    `callbacks` makes a list of Keras callbacks from the parameters. Worker n sees only the n-th of
    `gpus`, counted round. See docs/keras.md.
    """

    takes_batches = False

    def __init__(
        self,
        build: Callable[[Params], Any],
        train: Data,
        validation: Data,
        *,
        metric: str,
        epochs: int = 10,
        batch_size: int = 32,
        callbacks: Callable[[Params], Sequence[Any]] | None = None,
        class_weight: Mapping[int, float] | None = None,
        models: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
        gpus: Sequence[int] | None = None,
        recycle_after: int = RECYCLE_AFTER,
    ) -> None:
        require("keras", "tensorflow", "keras")
        if not callable(build) or hasattr(build, "compile"):
            raise UsageError(
                f"Keras takes a function from the parameters to a compiled model, not {build!r}."
            )
        if not (callbacks is None or callable(callbacks)):
            raise UsageError(
                "callbacks must be a function of the parameters that returns a list, so that each "
                f"trial gets its own, not {callbacks!r}."
            )
        if not isinstance(metric, str):
            raise UsageError(f"metric={metric!r} must be a name, such as 'val_accuracy'.")
        self.build, self.callbacks, self.metric = build, callbacks, metric
        self.train, self.validation = _data("train", train), _data("validation", validation)
        self.epochs = checks.whole("epochs", epochs, 1)
        self.batch_size = checks.whole("batch_size", batch_size, 1)
        self.class_weight = None if class_weight is None else dict(class_weight)
        self.models = None if models is None else _folder(models)
        self.config = keras_globals.settings()
        self._registered: dict[str, tuple[Any, bool]] = {}
        env = partial(_environment, None if gpus is None else _devices(gpus))
        self.evaluator = Processes(timeout, recycle_after=recycle_after, env=env)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_registered": self._registered | keras_globals.registered()}

    def identity(self) -> dict[str, Any]:
        """The functions, the data and the training settings."""
        names = "build", "callbacks", "metric", "epochs", "batch_size", "class_weight"
        data = {"value of train": self.train, "value of validation": self.validation}
        return {name: getattr(self, name) for name in names} | data | self.config

    def warm_up(self) -> None:
        """Load TensorFlow, which takes longer than many a trial."""
        from evolog.objectives import keras_training

        keras_globals.register(self._registered)
        keras_training.warm_up()

    def __call__(self, params: Params, trial: RunningTrial) -> Outcome | dict[str, Any]:
        from evolog.objectives import keras_training

        try:
            model, logs = keras_training.train(self, params, trial)
        except keras_training.Diverged as error:
            return Outcome.failure(str(error))
        metrics: dict[str, Any] = {"value": logs[self.metric], **logs}
        if self.models:
            # A name of its own, so that no other run or attempt can write over a logged model.
            file = self.models / f"trial-{trial.id}-{secrets.token_hex(4)}.keras"
            _save(model, file)
            metrics["model"] = str(file)
        return metrics

    def review(self, history: Snapshot) -> None:
        """Delete the models that committed results have beaten, and spent checkpoints."""
        delete_checkpoints(history)
        # In a noisy run, any point may yet become the best.
        if self.models and history.objective and not history.objective.noisy:
            delete_beaten(self.models, history)


def _save(model: Any, file: Path) -> None:
    """Put a model on disk for good, since the result that names it is about to be."""
    file.parent.mkdir(parents=True, exist_ok=True)
    model.save(file)
    SYSTEM.sync(file)


def _data(name: str, data: Any) -> Data:
    if callable(data):
        return data  # type: ignore[no-any-return]
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise UsageError(
            f"{name} must be (x, y), (x, y, weights) or a function of the parameters, not a "
            f"{type(data).__name__}. Make a tf.data.Dataset inside such a function."
        )
    return tuple(data)


def _folder(models: Any) -> Path:
    if not isinstance(models, str | os.PathLike) or Path(models).expanduser().is_file():
        raise UsageError(f"models={models!r} must be the path of a folder.")
    return Path(models).expanduser().absolute()


def _devices(gpus: Any) -> list[str]:
    """The names of these GPUs, which are numbered among those that this process may use."""
    if not isinstance(gpus, list | tuple | range) or not gpus:
        raise UsageError(f"gpus={gpus!r} must be a list of GPU numbers, such as [0, 1].")
    numbers = [checks.whole("gpus", number, 0) for number in gpus]
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(map(str, numbers))
    visible = allowed.replace(",", " ").split()
    if max(numbers) >= len(visible):
        raise UsageError(
            f"gpus={gpus!r} counts from 0 among CUDA_VISIBLE_DEVICES={allowed!r}, which has only "
            f"{len(visible)}."
        )
    return [visible[number] for number in numbers]


def _environment(devices: list[str] | None, slot: int) -> dict[str, str]:
    env = {name: os.environ.get(name, usual) for name, usual in ENVIRONMENT.items()}
    return env | ({"CUDA_VISIBLE_DEVICES": devices[slot % len(devices)]} if devices else {})
