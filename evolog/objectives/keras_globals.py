"""What a script has set for Keras as a whole, which a fresh worker would lack."""

import sys
from typing import Any

from evolog.fingerprint.files import is_library

USUAL = {
    "floatx": "float32",
    "epsilon": 1e-7,
    "image_data_format": "channels_last",
    "dtype_policy": "float32",
}
"""The settings in `keras.config`, each with a `set_` function."""


def settings() -> dict[str, Any]:
    """Those that are not as usual. The dtype policy is the calling thread's."""
    if (keras := sys.modules.get("keras")) is None:
        return {}
    now = {name: getattr(keras.config, name)() for name in USUAL}
    now["dtype_policy"] = now["dtype_policy"].name
    return {name: value for name, value in now.items() if value != USUAL[name]}


def apply(unusual: dict[str, Any]) -> None:
    """Make `settings` give these."""
    import keras

    for name, value in (USUAL | unusual).items():
        getattr(keras.config, f"set_{name}")(value)


def registered() -> dict[str, tuple[Any, bool]]:
    """The user's custom objects by name, each with whether it is saved under that name.

    A library's are left out, since it registers them again as it is imported.
    """
    if (keras := sys.modules.get("keras")) is None:
        return {}
    return {
        name: (value, keras.saving.get_registered_name(value) == name and ">" in name)
        for name, value in keras.saving.get_custom_objects().items()
        if ">" not in name or not _is_installed(value)
        if hasattr(value, "__name__")
    }


def register(objects: dict[str, tuple[Any, bool]]) -> None:
    """Make `registered` give these too."""
    import keras

    for name, (value, is_saved_so) in objects.items():
        keras.saving.get_custom_objects()[name] = value
        if is_saved_so:
            keras.saving.register_keras_serializable(*name.split(">", 1))(value)


def _is_installed(value: object) -> bool:
    file = getattr(sys.modules.get(value.__module__), "__file__", None)
    return value.__module__ != "__main__" and is_library(file or "")
