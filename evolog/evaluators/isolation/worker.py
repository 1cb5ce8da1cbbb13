"""One worker process, as the engine sees it."""

import asyncio
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from time import perf_counter
from typing import TypeAlias

import psutil

from evolog.engine.outcome import Outcome, Status
from evolog.errors import EvaluatorError, ObjectiveError
from evolog.evaluators.isolation.channel import EngineEnd, Load, Order
from evolog.evaluators.isolation.parcel import Parcel
from evolog.evaluators.isolation.tree import Tree, describe_exit, within

Report: TypeAlias = Callable[[int, float], Awaitable[bool]]
"""Passes on a trial's `(step, value)`, and answers whether to prune it."""

EXIT_SECONDS = 2.0
"""How long an idle worker gets to run its exit handlers and flush its files."""

BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from evolog.evaluators.isolation.serve import serve; serve(int(sys.argv[1]))"
)


class Crash(Exception):
    """A worker died. The text says how."""

    def __init__(self, code: int, duration: float | None = None) -> None:
        super().__init__(f"The worker process {describe_exit(code)}.")
        self.outcome = Outcome.failure(str(self), duration)


class Worker:
    """A fresh interpreter that serves one objective. After any exception, `kill` it."""

    def __init__(self, objective: Parcel, env: Mapping[str, str]) -> None:
        self.objective = objective
        self.trials = 0
        self.baseline = 0
        """Its bytes of memory after one trial, plus those of the choices loaded since."""
        self._loaded: set[str] = set()
        self._channel: EngineEnd | None = None
        self._socket, far_end = socket.socketpair()
        far = far_end.detach()
        program = [sys.executable, "-c", BOOT, str(far), *map(str, sys.path)]
        self._tree = Tree(program, env=env, keep=[far])

    @property
    def alive(self) -> bool:
        return self._tree.alive

    def memory(self) -> int:
        """Its resident bytes."""
        try:
            return int(self._process.memory_info().rss)
        except psutil.Error:
            return 0

    async def start(self) -> None:
        """Wait until it has loaded the objective and warmed it up."""
        try:
            self._process = psutil.Process(await self._tree.started())
        except psutil.NoSuchProcess:
            raise Crash(await self._tree.ended()) from None
        except (OSError, ValueError) as error:
            raise EvaluatorError(f"A worker process can't start: {error}.") from error
        self._channel = EngineEnd(*await asyncio.open_connection(sock=self._socket))
        self._channel.send(self.objective.context)
        await self.load(self.objective)

    async def load(self, parcel: Parcel) -> None:
        """Hand over a parcel, unless the worker has it."""
        if parcel.key in self._loaded:
            return
        assert self._channel is not None
        before = self.memory()
        try:
            self._channel.send(Load(parcel.key))
            await self._channel.send_pickled(parcel.chunks)
            problem = await self._channel.receive()
        except (EOFError, ConnectionError):
            raise Crash(await self._tree.ended()) from None
        if problem:
            raise ObjectiveError(
                f"A worker process can't load {parcel.name}. Make what it uses importable there, "
                f"or pass evaluator=Threads().\n\n{problem}"
            )
        self._loaded.add(parcel.key)
        self.baseline += self.memory() - before

    async def run(self, order: Order, report: Report, timeout: float | None) -> Outcome:
        """Run a trial whose parcels are loaded. Running out of time ends the worker."""
        started = perf_counter()
        outcome = await within(timeout, self._converse(order, report, started))
        if outcome is None:
            duration = perf_counter() - started
            await self.kill()
            reason = f"The trial was killed at its timeout of {timeout:g} s."
            return Outcome.failure(reason, duration, Status.timed_out)
        self.trials += 1
        if self.trials == 1:
            self.baseline = self.memory()
        return outcome

    async def retire(self) -> None:
        """Let an idle worker exit by itself, if it is quick about it."""
        self._hang_up()
        try:
            await within(EXIT_SECONDS, self._tree.ended())
        finally:
            await self._tree.kill()

    async def kill(self) -> None:
        """End it now, with all that it has started."""
        try:
            await self._tree.kill()
        finally:  # not before, or a trial that reports would live to see the channel break
            self._hang_up()

    async def _converse(self, order: Order, report: Report, started: float) -> Outcome:
        assert self._channel is not None
        self._channel.send(order)
        while True:
            try:
                answer = await self._channel.receive()
            except (EOFError, ConnectionError):
                raise Crash(await self._tree.ended(), perf_counter() - started) from None
            if isinstance(answer, Outcome):
                return answer
            self._channel.send(await report(*answer))

    def _hang_up(self) -> None:
        with suppress(OSError):  # unlike a close, this isn't held up by forks of the engine
            self._socket.shutdown(socket.SHUT_WR)
        (self._channel or self._socket).close()
