"""Plain `with` and blocking methods, for what is written for `async with` and `await`."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, suppress
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from evolog.api.caller import Caller, Work
from evolog.errors import UsageError

T = TypeVar("T")
A = TypeVar("A")
B = TypeVar("B")

Main: TypeAlias = Callable[[Callable[[Work], Work]], Coroutine[Any, Any, T]]
"""Is given a function that has work done on the calling thread."""


class Closed(UsageError):
    """A call came too late."""

    def __init__(self, message: str = "The run is closed. Use it inside its `with` block.") -> None:
        super().__init__(message)


class Portal:
    """An event loop on a thread of its own, for other threads to call into."""

    def __init__(self) -> None:
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._lock, self._is_closed, self._closing = threading.Lock(), False, asyncio.Event()

        async def serve() -> None:
            started.set_result(asyncio.get_running_loop())
            await self._closing.wait()

        def engine() -> None:
            with suppress(KeyboardInterrupt, SystemExit):  # the call that raised it gets it too
                asyncio.run(serve())

        self._thread = threading.Thread(target=engine, name="evolog", daemon=True)
        self._thread.start()
        self._loop = started.result()

    def call(self, main: Main[T]) -> T:
        """Run a coroutine on the loop, and wait for its result."""
        if threading.current_thread() is self._thread:
            raise UsageError(
                "A blocking method would wait for ever in an async objective or hook of the same "
                "run. Use `await asyncio.to_thread(...)`, or open the run with `async with`."
            )
        caller: Caller[T] = Caller()

        async def called() -> T:
            return await main(caller.launch)  # in the task, which takes a wrong argument's error

        def begin() -> None:
            task = asyncio.create_task(called())
            task.add_done_callback(settle)
            caller.task.set_result(task)

        def settle(task: asyncio.Task[T]) -> None:
            if error := Closed() if task.cancelled() else task.exception():
                caller.result.set_exception(error)
            else:
                caller.result.set_result(task.result())

        with self._lock:
            if self._is_closed or self._loop.is_closed():
                raise Closed
            self._loop.call_soon_threadsafe(begin, context=contextvars.copy_context())
        return caller.wait()

    def close(self) -> None:
        """End the loop, and with it the calls that still wait."""
        with self._lock, suppress(RuntimeError):
            self._is_closed = True
            self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()


class Opening(Generic[A, B]):
    """Gives an A under `async with`, and under `with` a B, whose methods block."""

    def __init__(
        self,
        manager: Callable[[], AbstractAsyncContextManager[A]],
        blocking: Callable[[A, Portal], B],
    ) -> None:
        self._manager, self._blocking = manager, blocking
        self._entered, self._blocked = AsyncExitStack(), ExitStack()

    async def __aenter__(self) -> A:
        return await self._entered.enter_async_context(self._manager())

    async def __aexit__(self, *error: Any) -> None:
        await self._entered.__aexit__(*error)

    def __enter__(self) -> B:
        with ExitStack() as stack:
            portal = Portal()
            stack.callback(portal.close)
            stack.callback(self._leave, portal)
            blocking = self._blocking(portal.call(lambda _: self.__aenter__()), portal)
            self._blocked = stack.pop_all()
        return blocking

    def __exit__(self, *error: object) -> None:
        self._blocked.close()

    if not TYPE_CHECKING:  # which would take every name for an attribute

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"There is no {name!r} yet. Enter it first: `with ... as run:`.")

    def _leave(self, portal: Portal) -> None:
        with suppress(Closed):
            portal.call(lambda _: self._entered.aclose())
