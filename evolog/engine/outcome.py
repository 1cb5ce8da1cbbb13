"""How an evaluation ended, as plain data that can cross between processes."""

import reprlib
import traceback
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Self

import msgspec
from msgspec import Struct

from evolog.errors import UsageError

MAX_RESULT_BYTES = 1_000_000
MAX_ERROR_CHARACTERS = 20_000


class Status(StrEnum):
    """Where a trial stands."""

    running = "running"
    done = "done"
    failed = "failed"
    timed_out = "timed_out"
    pruned = "pruned"
    abandoned = "abandoned"
    retracted = "retracted"


class Outcome(Struct, frozen=True, gc=False):
    """What an evaluator answers. Make one with `of`, `raised` or `failure`."""

    status: Status
    result: float | dict[str, float] | None = None
    extras: dict[str, Any] | None = None
    """The entries of a returned dict that are not numbers."""
    error: str | None = None
    duration: float | None = None

    @classmethod
    def of(cls, returned: object, duration: float | None = None) -> Self:
        """The outcome of returning this: done for a number or a dict of metrics, else failed."""
        if (number := as_number(returned)) is not None:
            return cls(Status.done, number, None, None, duration)
        if isinstance(returned, cls):
            return returned
        try:
            return cls(Status.done, *_metrics(returned), None, duration)
        except UsageError as error:
            return cls.failure(str(error), duration)

    @classmethod
    def raised(cls, error: BaseException, duration: float | None = None) -> Self:
        """A failure that keeps the traceback, less the frame that caught it."""
        frames = error.__traceback__ and error.__traceback__.tb_next
        return cls.failure("".join(traceback.format_exception(None, error, frames)), duration)

    @classmethod
    def failure(
        cls, reason: str, duration: float | None = None, status: Status = Status.failed
    ) -> Self:
        """A failure or a timeout. An overlong reason loses its middle."""
        if len(reason) > MAX_ERROR_CHARACTERS:
            half = MAX_ERROR_CHARACTERS // 2
            reason = f"{reason[:half]}\n[...]\n{reason[-half:]}"
        return cls(status, None, None, storable(reason.rstrip()), duration)


def as_number(value: Any) -> float | None:
    """The float in a number, a numpy scalar or a one-element array or tensor, else None."""
    if type(value) is float:
        return value
    try:
        if hasattr(value, "item"):  # `item` would show what is under a mask
            value = value.item() if getattr(value, "ndim", 1) else value.tolist()
        return float(value) if hasattr(value, "__float__") else None
    except (TypeError, ValueError, RuntimeError, OverflowError, AttributeError):
        return None


def storable(text: str) -> str:
    """The text with any lone surrogate spelled out, since UTF-8 can't hold one."""
    return text.encode(errors="backslashreplace").decode()


def _metrics(returned: object) -> tuple[dict[str, float], dict[str, Any] | None]:
    if not isinstance(returned, Mapping):
        raise UsageError(
            f"The result is {reprlib.repr(returned)}. Return a number or a dict of metrics."
        )
    numbers, extras = {}, {}
    for name, value in returned.items():
        if (number := as_number(value)) is not None:
            numbers[storable(str(name))] = number
        else:
            extras[storable(str(name))] = _json(value)
    size = len(msgspec.json.encode(numbers)) + sum(len(k) + len(v) for k, v in extras.items())
    if size > MAX_RESULT_BYTES:
        raise UsageError(
            f"The result takes {size:,} bytes and the limit is {MAX_RESULT_BYTES:,}. "
            "Save large outputs to a file, and return its path."
        )
    return numbers, {name: msgspec.json.decode(raw) for name, raw in extras.items()} or None


def _json(value: object) -> bytes:
    try:
        return msgspec.json.encode(
            value, enc_hook=lambda x: x.tolist() if hasattr(x, "tolist") else str(x)
        )
    except (TypeError, ValueError, RecursionError):
        return msgspec.json.encode(ascii(value))
