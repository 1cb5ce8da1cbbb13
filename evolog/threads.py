"""Blocking work off the event loop, on threads of our own.

A loop's default executor is its host's: filling it would hold up the host's own calls, such as
`getaddrinfo`. It also takes no work once the main thread has ended.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 1.0
"""A thread that has had no work for this long ends."""

_idle: list[SimpleQueue[Callable[[], Callable[[], None]]]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def on_thread(function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
    """Start a call on a thread. Cancelling the future doesn't stop the call."""
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    work = partial(_call, future, partial(contextvars.copy_context().run, function, *arguments))
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="evolog helper", daemon=True).start()
    inbox.put(work)
    return future


def _call(future: asyncio.Future[T], call: Callable[[], T]) -> Callable[[], None]:
    """Make the call, and return what delivers its result."""
    try:
        settle = partial(future.set_result, call())
    except StopIteration as error:  # which no future takes
        stand_in = RuntimeError("A function raised StopIteration.")
        stand_in.__cause__ = error
        settle = partial(future.set_exception, stand_in)
    except BaseException as error:
        settle = partial(future.set_exception, error)

    def deliver() -> None:
        with suppress(RuntimeError):  # the loop has closed, and nobody waits any more
            future.get_loop().call_soon_threadsafe(lambda: future.done() or settle())

    return deliver


def _serve(inbox: SimpleQueue[Callable[[], Callable[[], None]]]) -> None:
    while True:
        try:
            deliver = inbox.get(timeout=IDLE_SECONDS)()
        except Empty:
            with suppress(ValueError):  # unless it has just been picked for more work
                _idle.remove(inbox)
                return
        else:
            _idle.append(inbox)  # first, so that the next call finds this thread
            deliver()
            del deliver
