"""The protocol between the engine and whatever runs an objective."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec import Struct

from evolog.engine.call import Call, Function, Report, RunningTrial
from evolog.engine.outcome import Outcome
from evolog.errors import UsageError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Concurrency: TypeAlias = int | Literal["auto"]
"""Evaluations in flight. "auto" is one for each core, or for each slot of a cluster."""


class Job(Struct, frozen=True, gc=False):
    """One trial to evaluate."""

    objective: Function
    """The function that the trial was asked under. It can differ from one job to the next."""
    params: dict[str, Any]
    trial: int
    seed: int
    report: Callable[[int, int, float], bool]
    """Log `(trial, step, value)`, and learn whether to prune. Call it on the loop's thread."""
    is_check: bool = False
    """Whether it evaluates an ended trial's point again, to test the objective."""
    is_suspect: bool = False
    """Whether the engine's process kept dying while it ran. Run it in another if you can."""
    step: int = 0
    """The last step that earlier attempts reported."""
    name: str = ""
    """What its folder is called, if not after the trial."""
    folder: str = ""
    """That folder's path. It may not be there yet."""
    stored: Callable[[], Awaitable[None]] | None = None
    """Waits until the reports so far are on the disk."""
    rows: int = 0
    """For a batch, how many trials it has. `trial` is the first, and `params` are arrays."""

    async def relay(self, step: int, value: float) -> bool:
        """Report for a trial that runs elsewhere, and answer once a crash can't lose that."""
        prunes = self.report(self.trial, step, value)
        if self.stored:
            await self.stored()
        return prunes

    def run(self, loop: "AbstractEventLoop") -> Outcome:
        """Evaluate on this thread, which is not the one of `loop`, the engine's."""
        return Call(self.objective).run(self.params, self.running(partial(self.wait_on, loop)))

    def wait_on(self, loop: "AbstractEventLoop", _: int, step: int, value: float) -> bool:
        """`relay`, for another thread than the loop's."""
        import asyncio  # which would slow the start of every worker

        return asyncio.run_coroutine_threadsafe(self.relay(step, value), loop).result()

    def running(self, report: Report) -> RunningTrial:
        """What the objective gets as `trial`."""
        return RunningTrial(self.trial, self.seed, report, self.step, self.folder, self.rows)


class Workers(ABC):
    """An evaluator at work."""

    slots: int
    """How many jobs may be in flight. The engine follows changes to it."""

    async def prepare(self, objective: Function) -> None:  # noqa: B027
        """Get ready for an objective, or raise an ObjectiveError if it can't be run here."""

    async def resize(self, slots: int) -> None:
        """Have this many slots from now on, for `adjust`. If it raises, nothing is to change.

        Jobs in flight go on. The engine keeps to a lower number by itself.
        """
        if slots > self.slots:
            raise UsageError(
                f"This search's evaluator can't go beyond its {self.slots} slots while it runs. "
                f"Stop the search, and start it again with concurrency={slots}."
            )

    @abstractmethod
    async def evaluate(self, job: Job) -> Outcome:
        """Run one job, beside others, without blocking the loop.

        Whatever goes wrong with the trial belongs in the outcome. An exception stops the run and
        leaves the trial to be run again on resume. When cancelled, end the work promptly.
        """


class Evaluator(ABC):
    """Settings for where and how an objective runs. One can serve any number of runs."""

    @abstractmethod
    def open(self, concurrency: Concurrency) -> AbstractAsyncContextManager[Workers]:
        """Start the workers. Leaving the context, for any reason, must leave nothing running."""
