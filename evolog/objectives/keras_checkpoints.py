"""Saving a training after each epoch, and taking it up again. Importing this loads Keras."""

import inspect
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any
from zipfile import BadZipFile

import keras
import numpy as np

from evolog.engine.call import RunningTrial
from evolog.objectives.keras_models import CHECKPOINT

MAX_SHARE = 0.04
"""An epoch goes unsaved if saving would come to take more than this share of the time."""


class Checkpoint:
    """A trial's weights, with the state of its optimizers, random layers and callbacks."""

    def __init__(self, model: Any, callbacks: Sequence[Any], trial: RunningTrial) -> None:
        self.epoch = 0
        """How many epochs the model had when it was loaded."""
        self.logs: dict[str, float] = {}
        self._model, self._callbacks, self._trial = model, callbacks, trial
        self._states: list[dict[str, Any]] = []
        self._saved = 0
        self._began, self._spent, self._cost = perf_counter(), 0.0, 0.0

    def exists(self) -> bool:
        """Whether an earlier attempt left one."""
        return bool(self._trial.path) and Path(self._trial.path, CHECKPOINT).exists()

    def load(self) -> None:
        """Put it into a model that is built. One that is damaged or doesn't fit is passed over."""
        if not self._model.optimizer.built:
            self._model.optimizer.build(self._model.trainable_variables)
        with (
            suppress(OSError, ValueError, KeyError, EOFError, BadZipFile),
            (self._trial.folder / CHECKPOINT).open("rb") as file,
        ):
            saved = dict(np.load(file))
            epoch, logs, states, count = json.loads(saved["notes"].item())
            values, variables = [saved[f"v{n}"] for n in range(count)], self._variables()
            if [x.shape for x in values] != [tuple(x.shape) for x in variables]:
                return
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
            for n, state in enumerate(states):
                if kept := [x for name, x in saved.items() if name.startswith(f"best{n}-")]:
                    state["best_weights"] = kept
            self.epoch, self.logs, self._states = epoch, logs, states

    def restore_callbacks(self, _: object) -> None:
        """Call this after their `on_train_begin`, in which they forget all."""
        for callback, state in zip(self._callbacks, self._states, strict=False):
            vars(callback).update(state)

    def save(self, epoch: int, logs: dict[str, Any], at_any_cost: bool = False) -> None:
        """Write it, unless that would cost too much."""
        started = perf_counter()
        is_costly = self._spent + self._cost > MAX_SHARE * (started - self._began)
        if epoch == self._saved or (is_costly and not at_any_cost):
            return
        arrays = {f"v{n}": _as_array(x) for n, x in enumerate(self._variables())}
        notes = epoch, logs, [_counters(x) for x in self._callbacks], len(arrays)
        for n, callback in enumerate(self._callbacks):
            weights = getattr(callback, "best_weights", None) or ()
            arrays |= {f"best{n}-{m}": weight for m, weight in enumerate(weights)}
        arrays["notes"] = np.array(json.dumps(notes, default=lambda x: np.asarray(x).tolist()))
        with suppress(OSError):  # the training can do without
            with (draft := self._trial.folder / f"{CHECKPOINT}.part").open("wb") as file:
                np.savez(file, **arrays)
            draft.replace(draft.with_name(CHECKPOINT))
        self._saved, self._cost = epoch, perf_counter() - started
        self._spent += self._cost

    def _variables(self) -> list[Any]:
        model = self._model
        own = (x for x in vars(model).values() if isinstance(x, keras.optimizers.Optimizer))
        optimizers = dict.fromkeys([model.optimizer, *own])
        layers = [*model.trainable_variables, *model.non_trainable_variables]
        return [*layers, *(x for optimizer in optimizers for x in optimizer.variables)]


def _as_array(variable: Any) -> Any:
    array = variable.numpy()
    return array.astype("float32") if variable.dtype == "bfloat16" else array  # which npz lacks


def _counters(callback: Any) -> dict[str, Any]:
    """What a callback has counted, such as the epochs that EarlyStopping has waited."""
    settings = inspect.signature(type(callback)).parameters
    numbers = {n: x for n, x in vars(callback).items() if isinstance(x, int | float | np.number)}
    return {name: x for name, x in numbers.items() if name not in settings}
