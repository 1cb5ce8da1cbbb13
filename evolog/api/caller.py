"""The thread of synchronous code, while it waits for the engine's loop on another.

It evaluates the trials that run in place. Ctrl-C therefore lands in the objective or in the wait,
never in the engine, and asyncio needs no patch.
"""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
Work: TypeAlias = Callable[[], None]

WAKE_SECONDS = 0.1
"""On Windows, Ctrl-C doesn't end a wait on a lock, and is raised only once the wait is over."""


class Cancelled(BaseException):
    """Raised in an objective that runs in place, when its trial is cancelled. Let it pass."""


class Caller(Generic[T]):
    """One blocking call."""

    def __init__(self) -> None:
        self.task: Future[asyncio.Task[Any]] = Future()
        self.result: Future[T] = Future()
        self._chores: SimpleQueue[Work | None] = SimpleQueue()
        self._current: Work | None = None
        self._doomed: Work | None = None
        self._interrupt: Work | None = None
        self.result.add_done_callback(lambda _: self._chores.put(None))

    def launch(self, work: Work) -> Work:
        """Have this done on the calling thread. What it returns interrupts that, if it can."""
        self._chores.put(work)
        return partial(self._doom, work)

    def wait(self) -> T:
        """Do chores until there is a result. If this is interrupted, the task is cancelled."""
        try:
            with ExitStack() as stack:
                for count, work in enumerate(iter(self._next, None)):
                    if not count:
                        self._listen(stack)
                    self._do(work)
        except BaseException:
            task = self.task.result()
            with suppress(RuntimeError):  # the loop has just ended by itself
                task.get_loop().call_soon_threadsafe(task.cancel)
            while not self.result.done():  # for the log to close
                wait([self.result], WAKE_SECONDS)
            raise
        return self.result.result()

    def _next(self) -> Work | None:
        while True:
            try:
                return self._chores.get(timeout=WAKE_SECONDS)
            except Empty:
                continue

    def _do(self, work: Work) -> None:
        try:
            try:
                self._current = work
                work()
            finally:
                self._current = None
        except Cancelled:
            pass

    def _doom(self, work: Work) -> None:
        self._doomed = work
        if self._current is work and (interrupt := self._interrupt):
            interrupt()

    def _listen(self, stack: ExitStack) -> None:
        """Only a signal ends a system call. This one is ignored by default, so none can do harm."""
        if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
            return
        if signal.getsignal(signal.SIGURG) is signal.SIG_DFL:
            with suppress(ValueError):  # in a subinterpreter
                signal.signal(signal.SIGURG, self._on_signal)
                stack.callback(self._stop_listening)
                self._interrupt = partial(signal.pthread_kill, threading.get_ident(), signal.SIGURG)

    def _stop_listening(self) -> None:
        self._interrupt = None
        if sys.platform != "win32" and signal.getsignal(signal.SIGURG) == self._on_signal:
            signal.signal(signal.SIGURG, signal.SIG_DFL)

    def _on_signal(self, *_: object) -> None:
        if self._current is not None and self._current is self._doomed:
            self._current = None
            raise Cancelled
