"""Calling an objective and turning whatever happens into an outcome, in any process."""

import inspect
import operator
from collections.abc import Callable
from queue import SimpleQueue
from time import perf_counter
from types import CoroutineType
from typing import Any, TypeAlias

from evolog.engine.outcome import Outcome, Status, as_number
from evolog.errors import EvologError, UsageError

Function: TypeAlias = Callable[..., Any]
"""An objective: anything that can be called with `params` and perhaps `trial`, plain or async."""

Report: TypeAlias = Callable[[int, int, float], bool]


class TrialPruned(EvologError):
    """Raised by `trial.report` to end a trial that lags behind. Let it pass."""


class RunningTrial:
    """What an objective gets as its second argument, if it names that `trial`."""

    def __init__(self, id: int, seed: int, report: Report) -> None:
        self.id = id
        self.seed = seed
        """An int below 2**32, the same on every attempt at this trial."""
        self.pruned = False
        self._report = report

    def report(self, step: int, value: float) -> None:
        """Log the first goal's metric as it stands at `step`. Raises if the trial is pruned."""
        number = as_number(value)
        if number is None or not hasattr(step, "__index__"):
            raise UsageError(f"report takes a whole step and a number, not {step!r}, {value!r}.")
        self.pruned = self.pruned or self._report(self.id, operator.index(step), number)
        if self.pruned:
            raise TrialPruned(f"Trial {self.id} was pruned at step {step}.")


class Call:
    """An objective with its signature worked out. It pickles if the objective does."""

    def __init__(self, objective: Function) -> None:
        self.objective = objective
        self._takes_trial = _takes_trial(objective)

    def run(self, params: dict[str, Any], trial: RunningTrial) -> Outcome:
        """Evaluate on this thread. Only KeyboardInterrupt escapes."""
        started = perf_counter()
        try:
            returned = self.objective(params, **self.keywords(trial))
            if type(returned) is CoroutineType:
                import asyncio  # which would slow the start of every worker by a quarter

                returned = asyncio.run(returned)
            outcome = Outcome.of(returned, perf_counter() - started)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            outcome = Outcome.raised(error, perf_counter() - started)
        return unless_pruned(outcome, trial)

    def keywords(self, trial: RunningTrial) -> dict[str, RunningTrial]:
        return {"trial": trial} if self._takes_trial else {}


def from_thread(report: Report, on_loop: Callable[..., object]) -> Report:
    """The same report for use on another thread. `on_loop` has a function called on the loop's."""

    def relay(trial: int, step: int, value: float) -> bool:
        answers: SimpleQueue[bool | Exception] = SimpleQueue()

        def ask() -> None:
            try:
                answers.put(report(trial, step, value))
            except Exception as error:
                answers.put(error)

        on_loop(ask)
        if isinstance(answer := answers.get(), Exception):
            raise answer
        return answer

    return relay


def is_async(objective: Function) -> bool:
    """Whether this is an `async def`, a partial of one, or an object called through one."""
    return any(map(inspect.iscoroutinefunction, (objective, type(objective).__call__)))


def _takes_trial(objective: Function) -> bool:
    try:
        return "trial" in list(inspect.signature(objective).parameters)[1:]
    except ValueError:  # some built-ins have no signature
        return False


def unless_pruned(outcome: Outcome, trial: RunningTrial) -> Outcome:
    """The flag decides, not the exception, which the objective may have caught or wrapped."""
    return Outcome(Status.pruned, duration=outcome.duration) if trial.pruned else outcome
