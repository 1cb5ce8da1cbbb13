"""One worker process, as the engine sees it."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from time import perf_counter
from typing import TypeAlias

import psutil
from msgspec.structs import replace

from evolog.engine.outcome import Outcome, Status
from evolog.errors import EvaluatorError, ObjectiveError
from evolog.evaluators.pool.channel import EngineEnd, Load, Order
from evolog.evaluators.pool.parcel import Parcel
from evolog.evaluators.pool.system import SYSTEM, Program
from evolog.evaluators.pool.tree import Tree, within

Report: TypeAlias = Callable[[int, float], Awaitable[bool]]
"""Passes on a trial's `(step, value)`, and answers whether to prune it."""

EXIT_SECONDS = 2.0
"""How long an idle worker gets to run its exit handlers and flush its files."""

BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from evolog.evaluators.pool.serve import serve; serve(int(sys.argv[1]))"
)


class Crash(Exception):
    """A worker died. The text says how."""

    def __init__(self, code: int, duration: float) -> None:
        super().__init__(f"The worker process {SYSTEM.describe_exit(code)}.")
        failure = Outcome.failure(str(self), duration)
        self.outcome = replace(failure, retry=SYSTEM.is_preemption(code))


class Worker:
    """A fresh interpreter that serves one objective.

    An error in `load` or `run` ends it, and so does cancelling them. Its own death is a Crash.
    """

    def __init__(self, objective: Parcel, env: Mapping[str, str]) -> None:
        self.objective = objective
        self.trials = 0
        self.baseline = 0
        """Its bytes of memory after one trial, plus those of the choices loaded since."""
        self._loaded: set[str] = set()
        self._channel = EngineEnd()
        program = [sys.executable, "-c", BOOT, str(self._channel.far), *map(str, sys.path)]
        self._tree = Tree(Program(program, env, sockets=[self._channel.far]))

    @property
    def alive(self) -> bool:
        return self._tree.alive

    def memory(self) -> int:
        """Its resident bytes."""
        try:
            return int(self._process.memory_info().rss)
        except psutil.Error:
            return 0

    async def load(self, parcels: Sequence[Parcel]) -> None:
        """Hand over the parcels that it lacks. The first is the objective, which it warms up."""
        async with self._guarded():
            if not self._loaded:
                await self._start()
            for parcel in parcels:
                if parcel.key not in self._loaded:
                    await self._hand_over(parcel)

    async def run(self, order: Order, report: Report, timeout: float | None) -> Outcome:
        """Run a trial whose parcels are loaded. Running out of time ends the worker."""
        started = perf_counter()
        async with self._guarded():
            outcome = await within(timeout, self._converse(order, report))
        if outcome is None:
            duration = perf_counter() - started
            await self._kill()
            reason = f"The trial was killed at its timeout of {timeout:g} s."
            return Outcome.failure(reason, duration, Status.timed_out)
        self.trials += 1
        if self.trials == 1:
            self.baseline = self.memory()
        return outcome

    async def retire(self) -> None:
        """Let an idle worker exit by itself, if it is quick about it."""
        self._channel.close()
        try:
            await within(EXIT_SECONDS, self._tree.ended())
        finally:
            await self._tree.kill()

    async def _start(self) -> None:
        try:
            await self._tree.started()
        except (OSError, ValueError) as error:
            raise EvaluatorError(f"A worker process can't start: {error}.") from error
        await self._channel.connect()
        self._channel.send(self.objective.context)
        # Not the tree's pid: on Windows, the python.exe of a virtual environment is a launcher.
        self._process = psutil.Process(await self._channel.receive())

    async def _hand_over(self, parcel: Parcel) -> None:
        before = self.memory()
        self._channel.send(Load(parcel.key))
        await self._channel.send_pickled(parcel.chunks)
        if problem := await self._channel.receive():
            raise ObjectiveError(
                f"A worker process can't load {parcel.name}. Make what it uses importable there, "
                f"or pass evaluator=Threads().\n\n{problem}"
            )
        self._loaded.add(parcel.key)
        self.baseline += self.memory() - before

    async def _converse(self, order: Order, report: Report) -> Outcome:
        self._channel.send(order)
        while not isinstance(answer := await self._channel.receive(), Outcome):
            self._channel.send(await report(*answer))
        return answer

    @asynccontextmanager
    async def _guarded(self) -> AsyncIterator[None]:
        started = perf_counter()
        try:
            yield
        except (EOFError, ConnectionError, psutil.NoSuchProcess):
            await self._kill()  # its keeper holds the channel open, so the tree has ended
            raise Crash(await self._tree.ended(), perf_counter() - started) from None
        except BaseException:
            await self._kill()
            raise

    async def _kill(self) -> None:
        try:
            await self._tree.kill()
        finally:  # not before, or a trial that reports would live to see the channel break
            self._channel.close()
