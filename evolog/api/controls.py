"""What can be done to a run, by its holder or from outside. Each method sends one command."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from evolog import checks
from evolog.api import options as keywords
from evolog.api.history import History
from evolog.api.messaging.wire import Answer
from evolog.api.portal import Closed, Portal
from evolog.engine.call import Function
from evolog.engine.decide.commands import (
    Add,
    Adjust,
    Ask,
    Cancel,
    Change,
    Command,
    Enqueue,
    Pause,
    Resume,
    Retract,
    Stop,
    Tell,
)
from evolog.engine.outcome import Outcome, Status
from evolog.engine.state.events import Event
from evolog.engine.state.goals import Constraints, Goal
from evolog.engine.state.snapshot import Trial
from evolog.errors import MalformedResult
from evolog.space import Parameter

P = ParamSpec("P")
T = TypeVar("T")


class Controls(ABC):
    """The methods that `open_run` and `connect` have in common.

    Whatever a method changes is on the disk by the time it returns. A method that raises a
    `UsageError` has changed nothing.
    """

    @property
    @abstractmethod
    def history(self) -> History:
        """The run as committed so far. It doesn't change afterwards."""

    async def ask(self, *, expires: float | None = None, key: str | None = None) -> Trial:
        """A point to evaluate elsewhere. It stays open, over restarts, until told or retracted.

        After `expires` seconds with no result, a later ask gets the same trial, and the first
        result to come is kept. An ask with a `key` that was seen before returns the same trial.
        It raises `NothingToAsk` in a pause, after a stop, or at an adjusted budget.
        """
        return await self._trial(Ask(expires=expires, key=key))

    async def tell(self, id: int, result: Any = None, *, error: str | None = None) -> Trial:
        """Give an open ask its result: a number or a dict of metrics.

        None, NaN or an `error` marks it failed. Telling the same again has no effect, so a retry
        is safe. Telling another result is refused.
        """
        return await self._trial(Tell(id, as_outcome(result, error)))

    async def add(self, params: Any, result: Any) -> Trial:
        """Record a result that was obtained elsewhere. It counts as a trial.

        `params` is a dict, a `Trial` or a table's row.
        """
        return await self._trial(Add(params, as_outcome(result, None)))

    async def retract(self, id: int, reason: str = "") -> Trial:
        """Withdraw a result, as if it had never come, or give up an open ask."""
        return await self._trial(Retract(id, reason))

    async def adjust(self, *, trials: int | None = None, concurrency: int | None = None) -> None:
        """Set the budget or the concurrency, with no restart. Trials in flight go on.

        A later call that gives the same value as the last one did, or none, keeps the adjusted
        one. A call that gives another value has its way.
        """
        await self._send(Adjust(trials, concurrency))

    async def enqueue(self, params: Any) -> None:
        """Have a point tried next. It counts as a trial, and what it leaves out is drawn."""
        await self._send(Enqueue(params))

    async def cancel(self, id: int) -> Trial:
        """Stop a trial's work, and end it as abandoned. Its point is not proposed again."""
        return await self._trial(Cancel(id))

    async def pause(self) -> None:
        """Let the trials in flight finish, and none begin until `resume`, even after a restart."""
        await self._send(Pause())

    async def resume(self) -> None:
        """Lift a pause, or a stop that has not yet ended the search."""
        await self._send(Resume())

    async def stop(self) -> None:
        """End the search once the trials in flight have ended. Its `stop_reason` is "asked"."""
        await self._send(Stop())

    async def change_objective(
        self,
        objective: Function | None = None,
        *,
        tag: str | None = None,
        space: Mapping[str, Parameter] | None = None,
        goal: Goal | None = None,
        constraints: Constraints | None = None,
    ) -> None:
        """Go on with another problem, also in the middle of `optimize`. What is left out stays.

        A new tag opens an epoch, and an earlier tag goes back to its own. With no tag, a function
        or a call with no arguments opens an epoch; a space, goal or constraints alone keep the
        scores and rank them anew. Trials in flight end under the objective they began with.
        """
        options = keywords.checked({}, tag=tag, space=space, goal=goal, constraints=constraints)
        await self._send(Change(objective=objective, **options))

    def events(self, after: int = 0) -> AsyncIterator[Event]:
        """The committed events beyond seq `after`, then each new one, until the run is closed.

        A slow reader only falls behind: it holds up nothing and misses nothing.
        """
        return self._events(checks.whole("after", after or 0, 0))

    @abstractmethod
    def _events(self, after: int) -> AsyncIterator[Event]: ...

    @abstractmethod
    async def _send(self, command: Command) -> Answer: ...

    async def _trial(self, command: Command) -> Trial:
        trial = await self._send(command)
        assert isinstance(trial, Trial)
        return trial


def _blocking(
    method: Callable[Concatenate[Controls, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingControls", P], T]:
    @wraps(method, updated=())
    def call(self: "BlockingControls", /, *args: P.args, **keywords: P.kwargs) -> T:
        return self._portal.call(lambda _: method(self._controls, *args, **keywords))

    return call


class BlockingControls:
    """The same methods under plain `with`. They block, and any thread may call them."""

    def __init__(self, controls: Controls, portal: Portal) -> None:
        self._controls, self._portal = controls, portal

    @property
    def history(self) -> History:
        """The run as committed so far. It doesn't change afterwards."""
        return self._controls.history

    ask = _blocking(Controls.ask)
    tell = _blocking(Controls.tell)
    add = _blocking(Controls.add)
    retract = _blocking(Controls.retract)
    adjust = _blocking(Controls.adjust)
    enqueue = _blocking(Controls.enqueue)
    cancel = _blocking(Controls.cancel)
    pause = _blocking(Controls.pause)
    resume = _blocking(Controls.resume)
    stop = _blocking(Controls.stop)
    change_objective = _blocking(Controls.change_objective)

    def events(self, after: int = 0) -> Iterator[Event]:
        """The committed events beyond seq `after`, then each new one, until the run is closed."""
        return self._follow(checks.whole("after", after or 0, 0))

    def _follow(self, seq: int) -> Iterator[Event]:
        async def news(_: object) -> bool:
            return await anext(self._controls.events(seq), None) is not None

        is_open = True
        while is_open:
            try:
                is_open = self._portal.call(news)
            except Closed:
                is_open = False
            history = self.history
            yield from map(history.run_state.event, range(seq + 1, history.seq + 1))
            seq = max(seq, history.seq)


def as_outcome(result: Any, error: str | None) -> Outcome:
    """The outcome that a caller means by a result or an error."""
    if error is not None or result is None:
        return Outcome.failure(str(error or "There was no result."))
    outcome = Outcome.of(result)
    if outcome.status is not Status.done:  # a slip that the caller can still put right
        raise MalformedResult(outcome.error)
    return outcome
