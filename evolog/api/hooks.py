"""`on_trial`: calling the user's functions with each trial that ends."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TypeAlias

from evolog.api.history import History
from evolog.engine.call import is_async
from evolog.engine.runtime.commit import Committer
from evolog.engine.state.events import Told
from evolog.engine.state.run import RunState
from evolog.engine.state.snapshot import Trial
from evolog.errors import EvologError
from evolog.threads import on_thread

Hook: TypeAlias = Callable[[Trial], object]


class Hooks:
    """Calls them one at a time, in the order of the log. No trial starts while they lag behind."""

    def __init__(self, hooks: Sequence[Hook], state: RunState, committer: Committer) -> None:
        self.error: Exception | None = None
        self._hooks, self._state, self._committer = hooks, state, committer
        self._seen, self._turn = state.seq, asyncio.Lock()

    async def wait(self) -> None:
        """Return once they have seen all that is committed. After an error, that is never."""
        await asyncio.shield(self.catch_up())
        if self.error:
            await asyncio.Future()

    async def catch_up(self) -> None:
        """Call them for the trials that they haven't seen."""
        upto = self._committer.committed
        async with self._turn:
            ends, self._seen = self._state.every(Told, upto, self._seen), max(upto, self._seen)
            for told in ends:
                if not self.error:
                    await self._call(History(self._state, told.seq).trials[told.trial])

    async def follow(self) -> None:
        """Keep up, also while no trial is about to start."""
        async for event in self._committer.events(self._seen):
            if event.seq > self._seen:
                await asyncio.shield(self.catch_up())

    async def _call(self, trial: Trial) -> None:
        try:
            for hook in self._hooks:
                returned = hook(trial) if is_async(hook) else await on_thread(hook, trial)
                if inspect.isawaitable(returned):
                    await returned
        except Exception as error:
            error.add_note(f"on_trial raised this for trial {trial.id}. No result is lost.")
            self.error = error
        except BaseException as error:  # such as SystemExit, which would tear the loop down
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self.error = EvologError(
                f"on_trial raised {error!r} for trial {trial.id}. No result is lost."
            )
            self.error.__cause__ = error


@asynccontextmanager
async def calling(
    hooks: Sequence[Hook], state: RunState, committer: Committer
) -> AsyncIterator[Hooks]:
    """Call the hooks while a search goes on, and raise what one of them raised."""
    caller = Hooks(hooks, state, committer)
    following = asyncio.create_task(caller.follow())
    try:
        yield caller
    except Exception:
        await committer.flush()
        await caller.catch_up()
        raise
    finally:
        following.cancel()
    await committer.flush()
    await caller.catch_up()
    if caller.error:
        raise caller.error
