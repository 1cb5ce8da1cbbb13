"""The errors that evolog raises, split by what the caller can do about them."""

import math


class EvologError(Exception):
    """The base of every error that evolog raises."""


class UsageError(EvologError, ValueError):
    """An argument or a setting is wrong. Nothing was changed: correct it and call again."""


class UnknownTrial(UsageError):
    """The run has no trial with that id. Over HTTP, 404."""


class ConflictingResult(UsageError):
    """The trial has ended otherwise, or is an evaluator's. The first result stands. 409."""


class MalformedResult(UsageError):
    """A result is no number, or lacks a metric that the run needs. The ask stays open. 422."""


class NothingToAsk(UsageError):
    """`ask` has no trial to give, as the run is paused, waits for results, or is over.

    If `is_over`, asking again is of no use until someone steers the run: 410. Otherwise 204.
    """

    def __init__(self, message: str, is_over: bool = False) -> None:
        super().__init__(message)
        self.is_over = is_over


class LogError(EvologError):
    """A run's file can't be read, locked or written. What was committed to it is still there."""


class ObjectiveError(EvologError):
    """The objective can't be run, never works, or has stopped working. Fix it, and resume."""


class EvaluatorError(EvologError):
    """The workers are gone, through no fault of a trial. Bring them back and the run resumes."""


class Retry(Exception):
    """Raise this in an objective when a failure is not the point's fault, as under a rate limit.

    The trial runs again later, under the same id, and costs no more of the budget. `after` is the
    wait in seconds; by default it grows from 1 to 60. A `Command` exits with status 75 instead.
    Once one trial's waits add up to `outage`, the search ends with an `ObjectiveError`.
    """

    def __init__(self, after: float | None = None) -> None:
        super().__init__(after)
        try:
            self.after = None if after is None else float(after)  # a Retry-After header is text
        except (TypeError, ValueError):
            self.after = math.nan
        if self.after is not None and not 0 <= self.after < math.inf:
            raise UsageError(f"after={after!r} must be a number of seconds from 0.")
