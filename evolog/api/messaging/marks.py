"""Strict JSON for Python's data. What JSON lacks goes as an object with one marked name.

    {"$float": "nan"}   {"$tuple": [1, 2]}   {"$bytes": "00ff"}   {"$dict": [[1, 0.5]]}
    {"$array": ["float64", [0.1, 0.2]]}

Any other object goes as its name or its repr, which is its label in a `Choice`.
"""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from evolog.errors import UsageError
from evolog.space.choice import is_missing, name_of
from evolog.space.parameter import plain

_NUMERIC = "biuf"
"""numpy's kinds of element that an array keeps on its way."""


def dumps(data: Any) -> bytes:
    """The JSON for some data."""
    try:
        return json.dumps(_marked(data), separators=(",", ":"), allow_nan=False).encode()
    except RecursionError:
        raise UsageError("The data is nested too deeply to be sent, or holds itself.") from None


def loads(text: bytes) -> Any:
    """The data in some JSON. Raises a ValueError if it is none."""
    try:
        return json.loads(text, object_hook=_unmarked)
    except (RecursionError, TypeError, OverflowError) as error:
        raise ValueError(error) from None


def is_data(value: Any) -> bool:
    """Whether a value would arrive as it was sent."""
    if type(value) in (list, tuple, dict):
        return all(map(is_data, value.items() if type(value) is dict else value))
    if type(value) is np.ndarray:
        return value.dtype.kind in _NUMERIC
    return value is None or type(value) in (bool, int, float, str, bytes)


def _marked(value: Any) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, Mapping):
        if all(type(name) is str and name not in _READERS for name in value):
            return {name: _marked(x) for name, x in value.items()}
        return {"$dict": [[_marked(name), _marked(x)] for name, x in value.items()]}
    if isinstance(value, list | tuple):
        items = [*map(_marked, value)]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in _NUMERIC:
        return {"$array": [value.dtype.name, _marked(value.tolist())]}
    return _other(value)


def _other(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"$bytes": value.hex()}
    if isinstance(value, np.generic | np.ndarray) and type(plain(value)) is not type(value):
        return _marked(plain(value))
    if isinstance(value, str):
        return str.__str__(value)
    return _marked(math.nan) if is_missing(value) else name_of(value)


def _unmarked(fields: dict[str, Any]) -> Any:
    if len(fields) == 1 and (read := _READERS.get(next(iter(fields)))):
        return read(*fields.values())
    return fields


def _array(content: list[Any]) -> Any:
    kind, values = content
    if np.dtype(kind).kind not in _NUMERIC:
        raise ValueError(f"an array holds numbers, not {kind}")
    return np.array(values, kind)


_READERS: dict[str, Callable[[Any], Any]] = {
    "$float": float,
    "$tuple": tuple,
    "$bytes": bytes.fromhex,
    "$dict": dict,
    "$array": _array,
}
