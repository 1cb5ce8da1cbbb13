"""Running the engine from synchronous code, which may itself be inside an event loop.

The engine's loop gets a thread of its own, and the calling thread waits, or evaluates trials that
run in place. Ctrl-C therefore lands in the objective or in the wait, never in the engine, and no
signal handler or patch of asyncio is needed.
"""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from evolog.evaluators.local import Launch

T = TypeVar("T")

WAKE_SECONDS = 0.1
"""On Windows, Ctrl-C doesn't end a wait on a lock, and is raised only once the wait is over."""


def block_on(main: Callable[[Launch], Coroutine[Any, Any, T]]) -> T:
    """Run `main(launch)` to its end. `launch(work)` has `work` called on this thread."""
    chores: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
    running: Future[asyncio.Task[Any]] = Future()
    result: Future[T] = Future()

    async def supervised() -> T:
        task = asyncio.create_task(main(chores.put))
        running.set_result(task)
        return await task

    def engine() -> None:
        try:
            result.set_result(asyncio.run(supervised()))
        except BaseException as error:
            result.set_exception(error)
        chores.put(None)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(engine,), name="evolog", daemon=True).start()
    try:
        for work in iter(lambda: _next(chores), None):
            work()
    except BaseException:
        task = running.result()
        with suppress(RuntimeError):  # the loop has just ended by itself
            task.get_loop().call_soon_threadsafe(task.cancel)
        while not result.done():  # for the log to close
            wait([result], WAKE_SECONDS)
        raise
    return result.result()


def _next(queue: SimpleQueue[T]) -> T:
    while True:
        try:
            return queue.get(timeout=WAKE_SECONDS)
        except Empty:
            continue
