"""Running the engine from synchronous code, which may itself be inside an event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from evolog.api.caller import Caller
from evolog.engine.call import Function, is_async
from evolog.engine.evaluator import Evaluator
from evolog.evaluators.automatic import Automatic
from evolog.evaluators.local import Inline, Launch, OnThread

T = TypeVar("T")


def block_on(main: Callable[[Launch], Coroutine[Any, Any, T]]) -> T:
    """Run `main(launch)` on a loop of its own. `launch(work)` has `work` called on this thread."""
    caller: Caller[T] = Caller()

    async def supervised() -> T:
        task = asyncio.create_task(main(caller.launch))
        caller.task.set_result(task)
        return await task

    def engine() -> None:
        try:
            caller.result.set_result(asyncio.run(supervised()))
        except BaseException as error:
            caller.result.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(engine,), name="evolog", daemon=True).start()
    return caller.wait()


def evaluator_for(objective: Function, given: Evaluator | None, on_caller: Launch) -> Evaluator:
    """The evaluator of a blocking call, for which "in place" means the calling thread."""
    if isinstance(given, Inline) and not is_async(objective):
        return OnThread(on_caller)
    return given or Automatic(in_place=OnThread(on_caller))
