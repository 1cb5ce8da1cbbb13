"""Calling an objective and turning whatever happens into an outcome, in any process."""

import inspect
import operator
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from types import CoroutineType
from typing import Any, NoReturn, TypeAlias

from evolog.engine import batch
from evolog.engine.outcome import Outcome, Status, as_number
from evolog.errors import EvologError, UsageError

Function: TypeAlias = Callable[..., Any]
"""An objective: anything that can be called with `params` and perhaps `trial`, plain or async."""

Report: TypeAlias = Callable[[int, int, float], bool]


class TrialPruned(EvologError):
    """Raised by `trial.report` and `trial.prune` to end a trial early. Let it pass."""


class RunningTrial:
    """What an objective gets as its second argument, if it names that `trial`."""

    def __init__(
        self, id: int, seed: int, report: Report, step: int = 0, folder: str = "", rows: int = 0
    ) -> None:
        self.id = id
        self.seed = seed
        """An int below 2**32, the same on every attempt at this trial."""
        self.step = step
        """The last step that it reported before this attempt, or 0."""
        self.pruned = False
        self.path = folder
        """Where its folder is or would be. Unlike `folder`, this makes nothing."""
        self._report, self._has_folder, self._rows = report, False, rows

    @property
    def folder(self) -> Path:
        """A folder of its own, the same on every attempt. It is made on first use."""
        self.path = self.path or tempfile.mkdtemp(prefix="evolog-trial-")
        folder, self._has_folder = Path(self.path), True
        is_exposed = folder.is_relative_to(tempfile.gettempdir())
        folder.mkdir(0o700 if is_exposed else 0o777, parents=True, exist_ok=True)
        return folder

    def report(self, step: int, value: float) -> None:
        """Log the first goal's metric as it stands at `step`. Raises if the trial is pruned."""
        if self._rows:
            raise UsageError("A batch can't report. Leave out `batch`, or the call of `report`.")
        number = as_number(value)
        if number is None or not hasattr(step, "__index__"):
            raise UsageError(f"report takes a whole step and a number, not {step!r}, {value!r}.")
        self.pruned = self.pruned or self._report(self.id, operator.index(step), number)
        if self.pruned:
            raise TrialPruned(f"Trial {self.id} was pruned at step {step}.")

    def prune(self) -> NoReturn:
        """End the trial as pruned."""
        self.pruned = True
        raise TrialPruned(f"Trial {self.id} pruned itself.")

    def __repr__(self) -> str:
        return f"<RunningTrial {self.id}>"


def returning(returned: object, trial: RunningTrial, duration: float) -> Outcome:
    """The outcome of an attempt that returned this."""
    if trial._rows:
        return batch.outcome_of(returned, trial._rows, duration)
    return Outcome.of(returned, duration)


def concluded(outcome: Outcome, trial: RunningTrial) -> Outcome:
    """An attempt's last word. The flag says if it was pruned, as the exception may be caught."""
    if trial._has_folder:
        with suppress(OSError):
            Path(trial.path).rmdir()  # if nothing was written
    return Outcome(Status.pruned, duration=outcome.duration) if trial.pruned else outcome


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
            outcome = returning(returned, trial, perf_counter() - started)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            outcome = Outcome.raised(error, perf_counter() - started)
        return concluded(outcome, trial)

    def keywords(self, trial: RunningTrial) -> dict[str, RunningTrial]:
        return {"trial": trial} if self._takes_trial else {}


def is_async(objective: Function) -> bool:
    """Whether this is an `async def`, a partial of one, or an object called through one."""
    return any(map(inspect.iscoroutinefunction, (objective, type(objective).__call__)))


def _takes_trial(objective: Function) -> bool:
    try:
        return "trial" in list(inspect.signature(objective).parameters)[1:]
    except ValueError:  # some built-ins have no signature
        return False
