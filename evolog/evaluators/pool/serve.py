"""The inside of a worker process: load one objective, then run trials until the channel closes."""

import gc
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from io import TextIOWrapper
from pathlib import Path
from types import CodeType
from typing import Any

from evolog.engine.call import Call, RunningTrial
from evolog.engine.objective import hooks
from evolog.engine.outcome import Outcome
from evolog.evaluators.pool.channel import Column, Context, Load, Order, Ref, WorkerEnd
from evolog.evaluators.pool.system import SYSTEM


def serve(descriptor: int) -> None:
    """Answer the engine on this inherited socket."""
    if isinstance(sys.stdout, TextIOWrapper):
        # Even into a file, so that a trial's last words aren't lost when it is killed.
        sys.stdout.reconfigure(line_buffering=True)
    with suppress(EOFError, ConnectionError):
        _Server(WorkerEnd(SYSTEM.inherited(descriptor))).run()
    gc.freeze()  # the engine waits for the exit, and a last collection is most of its cost


class _Server:
    def __init__(self, channel: WorkerEnd) -> None:
        self._channel = channel
        self._pid = os.getpid()
        self._call: Call | None = None
        self._objects: dict[str, Any] = {}
        self._trial: int | None = None
        self._lock = threading.Lock()

    def run(self) -> None:
        _enter(self._channel.receive())
        self._channel.send(self._pid)
        while True:
            message = self._channel.receive()
            answer = self._load(message) if isinstance(message, Load) else self._evaluate(message)
            if os.getpid() != self._pid:  # the objective forked, and this is the copy
                os._exit(0)
            with self._lock:
                self._trial = None
                self._channel.send(answer)

    def _load(self, load: Load) -> str | None:
        data = self._channel.receive_pickled()
        try:
            value = self._objects[load.key] = pickle.loads(data)
            if self._call is None:
                self._call = Call(value)
                hooks(value).warm_up()
        except BaseException as error:
            return "".join(traceback.format_exception(error)).rstrip()
        return None

    def _evaluate(self, order: Order) -> Outcome:
        assert self._call is not None
        params = {name: self._resolved(value) for name, value in order.params.items()}
        self._trial = order.trial
        trial = RunningTrial(
            order.trial, order.seed, self._report, order.step, order.folder, order.rows
        )
        try:
            return self._call.run(params, trial)
        except KeyboardInterrupt as error:  # the objective's own, since Ctrl-C doesn't get here
            return Outcome.raised(error)

    def _resolved(self, value: Any) -> Any:
        if type(value) is Column:
            import numpy as np  # which would slow the start of every worker

            return np.fromiter(map(self._resolved, value.values), object, len(value.values))
        return self._objects[value.key] if type(value) is Ref else value

    def _report(self, trial: int, step: int, value: float) -> bool:
        with self._lock:
            if trial != self._trial:  # a thread that has outlived its trial
                return True
            self._channel.send((step, value))
            return bool(self._channel.receive())


class _Snapshots:
    """Finds the modules whose text came from the engine."""

    def __init__(self, sources: Mapping[str, tuple[str, bytes]]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        file, text = self._sources[name]
        return spec_from_file_location(name, file, loader=_Snapshot(name, file, text))


class _Snapshot(SourceFileLoader):
    def __init__(self, name: str, file: str, text: bytes) -> None:
        super().__init__(name, file)
        self._text = text

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self._text, self.path, "exec", dont_inherit=True)


def _enter(context: Context) -> None:
    # At the end: on a cluster's machine, what is installed there should win.
    sys.path += [entry for entry in context.path if entry not in sys.path]
    sys.argv = context.argv
    # A package on the disk is better while it is unchanged: it has its bytecode and data files.
    first = {
        name: (file, text)
        for name, (file, text) in context.sources.items()
        if Path(file).stem == name or _is_edited(Path(file), text)
    }
    sys.meta_path[:] = [_Snapshots(first), *sys.meta_path, _Snapshots(context.sources)]


def _is_edited(file: Path, text: bytes) -> bool:
    try:
        return file.read_bytes() != text
    except OSError:  # as on another machine
        return False
