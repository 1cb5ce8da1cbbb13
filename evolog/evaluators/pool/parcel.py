"""Objectives and choice objects, pickled once however many trials and workers need them."""

import asyncio
import marshal
import os
import pickle
import sys
import sysconfig
import threading
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from traceback import walk_stack
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from msgspec import Struct

from evolog.engine.call import Function
from evolog.engine.evaluator import Job
from evolog.errors import ObjectiveError
from evolog.evaluators.pool.channel import Column, Context, Order, Ref
from evolog.space.choice import is_own
from evolog.threads import on_thread

CHUNK_BYTES = 1 << 20
"""Large data is copied in pieces of this size, between which the loop gets the GIL."""

SCALARS = frozenset({float, int, str, bool, type(None)})
INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")

_registry_lock = threading.Lock()


class Parcel(Struct, frozen=True):
    """A pickled object."""

    key: str
    name: str
    """What to call it in a message."""
    chunks: list[bytes]
    context: Context | None
    """For an objective, how to import what it refers to."""

    def __repr__(self) -> str:
        return f"<parcel of {self.name}>"

    def __sizeof__(self) -> int:  # by which Dask manages its workers' memory
        return sum(map(len, self.chunks))


class Packer:
    """Turns jobs into orders and parcels, remembering each object that it has pickled."""

    def __init__(self) -> None:
        # By id. Holding the object keeps its id from being used again.
        self._packed: dict[int, tuple[object, Parcel]] = {}
        self._in_use = 0
        """The id of the latest job's objective."""
        self._lock = asyncio.Lock()

    async def repack(self, objective: Function) -> Parcel:
        """Pickle an objective as it is now, and forget all else but the one still in use."""
        parcel = await on_thread(_pack, objective, None)
        self._packed = {key: pair for key, pair in self._packed.items() if key == self._in_use}
        self._packed[id(objective)] = objective, parcel
        return parcel

    async def order(self, job: Job) -> tuple[Order, dict[str, Parcel]]:
        """The order for a job, and by key the parcels that it refers to."""
        self._in_use = id(job.objective)
        objective = await self._parcel(job.objective, None)
        parcels, params = {objective.key: objective}, job.params.copy()

        async def sent(value: Any, name: str) -> Any:
            # A copy is a new object for each trial, so its parcels would pile up.
            if type(value) in SCALARS or is_own(value):
                return value
            parcel = await self._parcel(value, name)
            parcels[parcel.key] = parcel
            return Ref(parcel.key)

        for name, value in job.params.items():
            if not job.rows:
                params[name] = await sent(value, name)
            elif value.dtype == object and value.ndim == 1:  # any other holds only plain data
                params[name] = Column([await sent(choice, name) for choice in value])
        about = job.trial, job.seed, job.step, job.folder, job.rows
        return Order(Ref(objective.key), params, *about), parcels

    async def _parcel(self, value: object, parameter: str | None) -> Parcel:
        if id(value) not in self._packed:
            async with self._lock:
                if id(value) not in self._packed:
                    parcel = await on_thread(_pack, value, parameter)
                    self._packed[id(value)] = value, parcel
        return self._packed[id(value)][1]


class _Chunks(list[bytes]):
    def write(self, data: bytes) -> None:
        view = pickle.PickleBuffer(data).raw()
        self.extend(bytes(view[i : i + CHUNK_BYTES]) for i in range(0, len(view), CHUNK_BYTES))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends code by value, as cloudpickle does for `__main__`, if a worker couldn't import it."""

    def __init__(self, file: _Chunks, undo: ExitStack) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self._undo = undo
        self._seen = {"__main__", *cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name from tracebacks
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, FunctionType | type):
            self._consider(value.__module__)
        elif isinstance(value, ModuleType):
            self._consider(value.__name__)
        return super().reducer_override(value)

    def _consider(self, name: str) -> None:
        if name not in self._seen:
            self._seen.add(name)
            module = sys.modules.get(name)
            if isinstance(module, ModuleType) and not _can_import(module):
                cloudpickle.register_pickle_by_value(module)
                self._undo.callback(cloudpickle.unregister_pickle_by_value, module)


def _pack(value: object, parameter: str | None) -> Parcel:
    name = "the objective" if parameter is None else f"a choice of {parameter!r}"
    chunks = _Chunks()
    try:
        with _registry_lock, ExitStack() as undo:
            _Pickler(chunks, undo).dump(value)
    except Exception as error:
        raise ObjectiveError(
            f"Can't send {name} to a worker process: {type(error).__name__}: {error}. Open files, "
            "locks and connections inside the objective, or pass evaluator=Threads()."
        ) from error
    context = _context() if parameter is None else None
    return Parcel(f"evolog-parcel-{uuid.uuid4().hex}", name, list(chunks), context)


def _can_import(module: ModuleType) -> bool:
    """Whether a fresh process would find this module, and could import it without harm."""
    if _is_being_imported(module):
        return False  # it starts the search as it is imported, and would do so in every worker
    package, dot, _ = module.__name__.partition(".")
    specs = (f.find_spec(package, None) for f in sys.meta_path if hasattr(f, "find_spec"))
    spec = next(filter(None, specs), None)
    if spec is None:
        return False
    file = getattr(module, "__file__", None)
    if dot or not (file and spec.has_location and spec.origin):
        return True
    return Path(file).resolve() == Path(spec.origin).resolve()


def _is_being_imported(module: ModuleType) -> bool:
    frames = (x for top in sys._current_frames().values() for x, _ in walk_stack(top))
    return any(x.f_code.co_name == "<module>" and x.f_globals is vars(module) for x in frames)


def _context() -> Context:
    return Context([str(Path(entry).absolute()) for entry in sys.path], sys.argv[:], _own_sources())


def _own_sources() -> dict[str, tuple[str, bytes]]:
    """The imported modules that are neither installed nor standard, as they read now.

    Otherwise a worker that starts after an edit would score trials with other code than the rest.
    """
    sources = {}
    standard_library = sysconfig.get_path("stdlib")
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] in ("__main__", "evolog") or type(module) is not ModuleType:
            continue
        file = str(vars(module).get("__file__"))
        stem = os.sep + name.replace(".", os.sep)
        installed = file.startswith(standard_library) or any(x in file for x in INSTALLED)
        if not installed and (os.sep + file).endswith((f"{stem}.py", f"{stem}{os.sep}__init__.py")):
            with suppress(OSError):  # deleted, or in a zip file
                sources[name] = str(Path(file).absolute()), Path(file).read_bytes()
    return sources
