"""Taking a value apart into what its content is.

A pickle's bytes won't do: they depend on memory layout, on which objects happen to be shared, and
on the order of sets, and they hold a function's name and not what it does.
"""

import copyreg
import hashlib
import io
import json
import random
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from evolog.fingerprint.files import MAX_READ_BYTES

PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})
GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
MACHINERY = (
    *("_asyncio.", "_io.", "_queue.", "_thread.", "asyncio.", "concurrent.", "distributed."),
    *("evolog.api.", "evolog.engine.state.", "logging.", "multiprocessing.", "queue.", "rich."),
    *("socket.", "ssl.", "threading.", "tqdm.", "weakref."),
)
"""Modules whose objects change by themselves, and have no bearing on a score."""

_GLOBAL_GENERATOR = getattr(np.random.random, "__self__", None)


def is_plain(value: Any) -> bool:
    """Whether a value is made of numbers, text, tuples, lists and dicts alone."""
    if type(value) is dict:
        return all(map(is_plain, value.items()))
    return all(map(is_plain, value)) if type(value) in (tuple, list) else type(value) in PLAIN


def as_json(rows: list[Any] | tuple[Any, ...]) -> str | None:
    """Rows of plain values as text, which is far quicker than a walk."""
    with suppress(TypeError, ValueError, RecursionError):
        return json.dumps(rows)
    return None


def pieces(value: Any) -> Iterator[Any]:
    """The values that this one consists of. It may raise anything for one that can't be seen."""
    kind = type(value)
    if kind in (list, tuple):
        yield from value
    elif kind is dict:
        yield from (x for item in value.items() if not _is_version(*item) for x in item)
    elif kind is np.memmap and value.filename and value.nbytes > MAX_READ_BYTES:
        yield Path(value.filename), value.offset, value.shape, str(value.dtype)
    elif kind in (np.ndarray, np.memmap) or issubclass(kind, np.generic):
        yield from _array(np.asarray(value))
    elif kind is np.lib.npyio.NpzFile:
        yield dict(value)
    elif hasattr(kind, "tocsr") and value.ndim <= 2:
        matrix = value.tocsr(copy=True)
        matrix.sum_duplicates()
        yield matrix.shape, matrix.data, matrix.indices, matrix.indptr
    elif hasattr(kind, "iloc"):  # a pandas frame or series, however it is grouped in memory
        yield _column(value.index)
        for name, column in value.items() if value.ndim == 2 else [(value.name, value)]:
            yield name, str(column.dtype) == "category", _column(column)
    elif issubclass(kind, io.IOBase) and "r" in str(getattr(value, "mode", "")):
        yield str(getattr(value, "name", None))
    elif not (
        f"{kind.__module__}.".startswith(MACHINERY)
        or issubclass(kind, Iterator)
        or value is _GLOBAL_GENERATOR
    ):
        yield from _state(value)


def _column(column: Any) -> Any:
    """As an array. Times with a zone would become an object each."""
    if zone := getattr(column.dtype, "tz", None):
        return str(zone), column.to_numpy(f"datetime64[{column.dtype.unit}]")
    return column.to_numpy()


def _is_version(key: object, value: object) -> bool:
    """Whether this is the version that scikit-learn adds to an estimator's state."""
    if not (isinstance(key, str) and isinstance(value, str) and key.startswith("_")):
        return False
    return value == getattr(sys.modules.get("sklearn"), "__version__", None)


def _array(array: Any) -> Iterator[Any]:
    yield str(array.dtype), array.shape
    if array.dtype.names:  # the padding between fields holds leftovers
        yield from (array[name] for name in array.dtype.names)
    elif array.dtype.hasobject:
        yield array.reshape(-1).tolist()
    else:
        yield hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).digest()


def _state(value: Any) -> list[Any]:
    """A tensor's numbers, or what pickle would save of an object, or else its attributes."""
    if hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray):
        with suppress(Exception):
            return [np.from_dlpack(value.detach().cpu() if hasattr(value, "detach") else value)]
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # any object may refuse, in any way
        return [vars(value)]  # which raises for one that shows nothing, such as a connection
    parts = [reduced] if isinstance(reduced, str) else reduced
    return [list(part) if isinstance(part, Iterator) else part for part in parts]
