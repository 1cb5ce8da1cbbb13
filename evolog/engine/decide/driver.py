"""The core's way out: all that it asks of the world, and how it records events.

The asyncio runtime and the simulator are its two drivers.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from evolog.engine.evaluator import Job
from evolog.engine.state.events import Event
from evolog.engine.state.run import RunState

E = TypeVar("E", bound=Event)


class Driver(Protocol):
    """Clocks and effects. No method may wait: what comes of an effect comes back as a command."""

    def time(self) -> float:
        """Seconds since 1970, to stamp events with."""

    def monotonic(self) -> float:
        """Seconds on a clock that is never set, to measure with."""

    def commit(self, record: Event) -> None:
        """Store an event or a block."""

    def evaluate(self, jobs: Sequence[Job]) -> None:
        """Once all that is recorded is stored, run these jobs, and submit `Finish` for each."""

    def cancel(self, trial: int) -> None:
        """Have a trial's job, if it has one, end soon. `Finish` is still to be submitted."""

    def think(self, decide: Callable[[], Any]) -> None:
        """Call this where it holds nothing up, and submit `Decided`."""

    def wake(self, seconds: float) -> None:
        """Call `step` again after this long."""


class Reply(Protocol):
    """Where a command's answer goes: any future."""

    def set_result(self, result: Any, /) -> None: ...
    def set_exception(self, error: BaseException, /) -> None: ...
    def done(self) -> bool: ...


def answer(reply: Reply | None, result: Any = None, error: BaseException | None = None) -> None:
    """Reply, if anyone is waiting for that."""
    if reply and not reply.done():
        reply.set_exception(error) if error else reply.set_result(result)


class Recorder:
    """The one place where events are made."""

    def __init__(self, state: RunState, driver: Driver) -> None:
        self.state, self.driver = state, driver

    def record(self, event: E) -> E:
        """Number an event or a block, fold it in, and have it committed."""
        event = replace(event, seq=self.state.seq + 1, time=self.driver.time())
        self.state.apply(event)
        self.driver.commit(event)
        return event
