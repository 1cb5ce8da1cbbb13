"""The core's driver on an event loop."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from evolog.engine.decide.commands import Close, Command, Decided, Finish, Interrupt, Start
from evolog.engine.decide.core import Core
from evolog.engine.decide.driver import answer
from evolog.engine.decide.registry import Registry
from evolog.engine.evaluator import Job
from evolog.engine.outcome import Outcome
from evolog.engine.runtime.commit import Committer, closed
from evolog.engine.runtime.evaluations import Evaluations, Setting
from evolog.engine.runtime.timeslice import TimeSlice
from evolog.engine.state.events import Event
from evolog.engine.state.run import RunState
from evolog.engine.storage.log import Log
from evolog.threads import on_thread

TICK_SECONDS = 0.25
"""How often a search looks for new slots when no command comes."""
TURN_SECONDS = 30.0
_THINKERS = threading.Semaphore(4)
"""More at once, from many runs in one process, would only take the GIL from the loop."""


class Dispatcher:
    """Takes commands to the core, and its effects to the log, the workers and threads."""

    monotonic = staticmethod(time.monotonic)
    time = staticmethod(time.time)

    def __init__(
        self, state: RunState, registry: Registry, log: Log | None, is_alone: bool
    ) -> None:
        self.committer = Committer(state, log, is_alone, self._interrupt)
        self._is_alone = is_alone
        self._core = Core(state, registry, self)
        self._evaluations: Evaluations | None = None
        self._slice = TimeSlice(self.committer)
        self._wake = asyncio.Event()
        self._replies: set[asyncio.Future[Any]] = set()
        self._driving = asyncio.create_task(self._drive())

    async def send(self, command: Command) -> Any:
        """A command's answer, once all that came of it is committed."""
        result = await self._submit(command)
        await self.committer.flush()
        return result

    async def search(self, start: Start, setting: Setting) -> None:
        """Send `Start`, and run its jobs in this setting. Cancelling it interrupts the search."""
        evaluations = Evaluations(setting, self.committer.flush, self._finish, self._interrupt)
        self._evaluations = evaluations
        ended = self._submit(start)
        try:
            while not (await asyncio.wait([ended], timeout=TICK_SECONDS))[0]:
                self.committer.check()
                evaluations.check()
                self._wake.set()
            ended.result()
        except asyncio.CancelledError:
            self.committer.is_leaving = True
            raise
        finally:
            ended.cancel()
            self._interrupt(None)
            await evaluations.close()

    async def close(self) -> None:
        """Record the end, commit what is left, and let go of the file."""
        self._driving.cancel()
        self.committer.is_leaving = True
        if self.committer.has_begun:
            self._core.carry_out(Close())
        await asyncio.wait([self._driving])
        await self.committer.close()

    # The core's effects

    def commit(self, record: Event) -> None:
        self.committer.expect(record)

    def evaluate(self, jobs: Sequence[Job]) -> None:
        assert self._evaluations is not None
        self.committer.then(partial(self._evaluations.start, jobs))

    def cancel(self, trial: int) -> None:
        assert self._evaluations is not None
        self.committer.then(partial(self._evaluations.cancel, trial))

    def think(self, decide: Callable[[], Any]) -> None:
        thinking = on_thread(_in_turn, decide)
        thinking.add_done_callback(self._decided)

    def wake(self, seconds: float) -> None:
        asyncio.get_running_loop().call_later(seconds, self._wake.set)

    # What comes back

    def _submit(self, command: Command) -> asyncio.Future[Any]:
        self.committer.check()
        reply = asyncio.get_running_loop().create_future()
        self._replies.add(reply)
        reply.add_done_callback(self._replies.discard)
        self._core.submit(command, reply)
        self._wake.set()
        return reply

    def _finish(self, job: Job, outcome: Outcome) -> None:
        self._slice.trial_seconds = outcome.duration or 0.0
        self._core.submit(Finish(job, outcome))
        self._wake.set()
        # A serial search goes from one trial to the next in this call, with no turn of the loop.
        if self._is_alone and not self._slice.is_over():
            self._core.step()
            self.committer.hurry()

    def _decided(self, thinking: asyncio.Future[Any]) -> None:
        self._core.submit(Decided(thinking.result))
        self._wake.set()

    def _interrupt(self, error: Exception | None) -> None:
        self._core.carry_out(Interrupt(error))

    async def _drive(self) -> None:
        try:
            while True:
                await self._wake.wait()
                self._slice.begin()
                while self._core.step():
                    if self._slice.is_over():
                        await self._slice.rest()
                self._wake.clear()
        finally:
            for reply in self._replies:
                answer(reply, error=closed())


def _in_turn(decide: Callable[[], Any]) -> Any:
    # Not for ever: a strategy or an `allow` that waits for something must not stop other runs.
    is_ours = _THINKERS.acquire(timeout=TURN_SECONDS)
    try:
        return decide()
    finally:
        if is_ours:
            _THINKERS.release()
