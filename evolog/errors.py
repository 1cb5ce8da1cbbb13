"""The errors that evolog raises, split by what the caller can do about them."""


class EvologError(Exception):
    """The base of every error that evolog raises."""


class UsageError(EvologError, ValueError):
    """An argument or a setting is wrong. Nothing was changed: correct it and call again."""


class LogError(EvologError):
    """A run's file can't be read, locked or written. What was committed to it is still there."""


class ObjectiveError(EvologError):
    """The objective can't be run, or fails every time. Fix it and the run resumes."""


class EvaluatorError(EvologError):
    """The workers are gone, through no fault of a trial. Bring them back and the run resumes."""
