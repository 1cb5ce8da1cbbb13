"""The protocol between the engine and whatever runs an objective."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from evolog.engine.outcome import Outcome

Objective: TypeAlias = Callable[..., Any]
"""A function of `params` and perhaps `trial`, plain or async.

An object that serves as one may return an Outcome, and may have any of:

- `evaluator`: the Evaluator to use when none is named;
- `identity`: a list of the text and functions that its default tag is made from;
- `check_space(space)`: raises a UsageError if it can't take these parameters;
- `expects_failures`: if true, the search goes on however many of its first trials fail;
- `warm_up()`: called once in each worker process, before the first trial's clock starts;
- `review(history)`: called on a thread of the engine's process with what is committed, now and
  then as results come, and once more when the search ends.
"""

Concurrency: TypeAlias = int | Literal["auto"]
"""Evaluations in flight. "auto" is one for each core, or for each slot of a cluster."""


class Job(Struct, frozen=True):
    """One trial to evaluate."""

    objective: Objective
    """The function that the trial was asked under. It can differ from one job to the next."""
    params: dict[str, Any]
    trial: int
    seed: int
    report: Callable[[int, int, float], bool]
    """Log `(trial, step, value)`, and learn whether to prune. Call it on the loop's thread."""


class Workers(ABC):
    """An evaluator at work."""

    slots: int
    """How many jobs may be in flight. The engine follows changes to it."""

    async def prepare(self, objective: Objective) -> None:  # noqa: B027
        """Get ready for an objective, or raise an ObjectiveError if it can't be run here."""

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
