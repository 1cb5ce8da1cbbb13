"""Parts of the data that scikit-learn takes: lists, arrays, sparse matrices and data frames.

A splitter may give positions or a mask.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np


def length(data: Any) -> int | None:
    """How many samples it has, or None if it is a single value."""
    if hasattr(data, "shape"):
        return int(data.shape[0]) if data.shape else None
    if isinstance(data, str | bytes | Mapping):
        return None
    if hasattr(data, "__len__"):
        return len(data)
    return length(np.asarray(data)) if hasattr(data, "__array__") else None


def rows_of(data: Any, which: Any) -> Any:
    """Some samples, in a container of the same kind."""
    places = np.arange(length(data) or 0)[which]
    if hasattr(data, "iloc") or _is_arrow(data):
        return data.take(places)
    return data[places] if hasattr(data, "shape") else [data[place] for place in places]


def columns_of(data: Any, which: Any) -> Any:
    """Some columns, in a container of the same kind."""
    places = np.arange(data.shape[1])[which]
    if hasattr(data, "iloc"):
        return data.take(places, axis=1)
    return data.select(places.tolist()) if _is_arrow(data) else data[:, places]


def _is_arrow(data: Any) -> bool:
    return type(data).__module__.startswith("pyarrow")
