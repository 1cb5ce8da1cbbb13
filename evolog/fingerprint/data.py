"""A digest of data, estimators and functions that is the same in every process.

A pickle's bytes won't do: they depend on memory layout, on which objects happen to be shared, and
on the order of sets, and they hold a function's name and not what it does.
"""

import copyreg
import dis
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from evolog.fingerprint.code import fingerprint, in_library

PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})
MUTATORS = frozenset({"add", "append", "extend", "setdefault", "update"})


def digest(value: object) -> str:
    """Sixteen hex digits that change when the value's content does."""
    reader = _Reader()
    reader.read(value)
    return reader.hash.hexdigest()[:16]


class _Reader:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._path: list[int] = []

    def read(self, value: Any) -> None:
        if type(value) in PLAIN:
            self.hash.update(f"{value!a};".encode())
        elif id(value) in self._path:
            self.read(("cycle", self._path.index(id(value))))
        else:
            self._path.append(id(value))
            self.hash.update(f"{type(value).__name__}(".encode())
            for part in self._parts(value):
                self.read(part)
            self.hash.update(b")")
            self._path.pop()

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (list, tuple):
            yield from value
        elif type(value) is dict:
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from sorted(map(digest, value))
        elif type(value) in (np.ndarray, np.memmap):
            yield from self._array(value)
        elif isinstance(value, type):
            yield value.__qualname__, fingerprint(value)
        elif isinstance(value, FunctionType):
            yield from _function(value)
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif hasattr(type(value), "tocsr"):
            matrix = value.tocsr(copy=True)
            matrix.sum_duplicates()
            yield matrix.shape, matrix.data, matrix.indices, matrix.indptr
        elif hasattr(type(value), "iloc"):
            yield from _table(value)
        else:
            yield from _state(value)

    def _array(self, array: Any) -> Iterator[Any]:
        yield str(array.dtype), array.shape
        if array.dtype.names:  # the padding between fields holds leftovers
            yield from (array[name] for name in array.dtype.names)
        elif array.dtype.hasobject:
            yield from array.flat
        else:
            self.hash.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _table(table: Any) -> Iterator[Any]:
    """A pandas frame or series, however its columns are grouped in memory."""
    yield table.index.to_numpy()
    for name, column in table.items() if table.ndim == 2 else [(table.name, table)]:
        yield name, column.dtype, column.to_numpy()


def _function(function: FunctionType) -> Iterator[Any]:
    """Its code, and the outside values that it would read if it were called now."""
    yield fingerprint(function), function.__defaults__, function.__kwdefaults__
    code, outside = function.__code__, {}
    operations = list(_operations(code))
    if in_library(function):
        yield function.__module__
    else:
        names = {op.argval for op in operations if op.opname == "LOAD_GLOBAL"}
        outside = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            outside[name] = cell.cell_contents
    # What it writes to is a tally or a cache, which changes with each call and is no setting.
    yield from (outside[name] for name in sorted(outside.keys() - _written(operations)))


def _operations(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _operations(constant)


def _written(operations: list[dis.Instruction]) -> set[str]:
    """The outside names in `name += 1`, `name[key] = 1`, `name.append(1)` and the like."""

    def start(op: dis.Instruction) -> tuple[int | None, int | None] | None:
        return op.positions and (op.positions.lineno, op.positions.col_offset)

    writes = {
        start(op)
        for op in operations
        if op.opname in ("STORE_GLOBAL", "STORE_SUBSCR", "STORE_ATTR", "STORE_DEREF")
        or (op.opname in ("LOAD_ATTR", "LOAD_METHOD") and op.argval in MUTATORS)
    }
    loads = (op for op in operations if op.opname in ("LOAD_GLOBAL", "LOAD_DEREF"))
    return {op.argval for op in loads if start(op) in writes}


def _state(value: Any) -> Iterator[Any]:
    """What pickle would save of an object."""
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # a lock or an open file, which has no bearing on a score
        return
    for part in [reduced] if isinstance(reduced, str) else reduced:
        yield list(part) if isinstance(part, Iterator) else part
