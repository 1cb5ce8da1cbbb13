"""How an evaluation ended, as plain data that can cross between processes."""

import math
import reprlib
import traceback
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from typing import Any, Self, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evolog.errors import Retry, UsageError

T = TypeVar("T")

MAX_RESULT_BYTES = 1_000_000
MAX_ERROR_CHARACTERS = 20_000
RETURNED = "returned"
"""The extra that keeps a tuple or an array which was returned in place of a result."""


class Status(StrEnum):
    """Where a trial stands."""

    running = "running"
    paused = "paused"
    done = "done"
    failed = "failed"
    timed_out = "timed_out"
    pruned = "pruned"
    abandoned = "abandoned"
    retracted = "retracted"


FAILURES = (Status.failed, Status.timed_out)


class Outcome(Struct, frozen=True, gc=False):
    """What an evaluator answers. Make one with `of`, `raised` or `failure`."""

    status: Status
    result: float | dict[str, float] | None = None
    extras: dict[str, Any] | None = None
    """The entries of a returned dict that are not numbers."""
    error: str | None = None
    duration: float | None = None
    retry: float | bool = False
    """For a failure that is not the point's fault: the seconds to wait, or True for a while."""
    each: list[Any] | None = None
    """For a batch that returned: each row's result or, if any has extras, each row's outcome."""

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
            is_several = isinstance(returned, tuple | list) or getattr(returned, "ndim", 0) > 0
            kept = {RETURNED: _kept(returned)} if is_several else None
            return replace(cls.failure(str(error), duration), extras=kept)

    @classmethod
    def raised(cls, error: BaseException, duration: float | None = None) -> Self:
        """A failure that keeps the traceback, less the frame that caught it."""
        frames = error.__traceback__ and error.__traceback__.tb_next
        failure = cls.failure("".join(traceback.format_exception(None, error, frames)), duration)
        if isinstance(error, Retry):
            return replace(failure, retry=True if error.after is None else error.after)
        return failure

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


def headline(error: str | None) -> str:
    """An error in one line: a traceback's exception with its message, or any other text's end."""
    lines = [
        line.split("| ", 1)[-1] if "  | " in line else line for line in (error or "").split("\n")
    ]
    frames = [n for n, line in enumerate(lines) if line.startswith('  File "')]
    named = (line for line in lines[frames[-1] :] if line[:1].strip()) if frames else iter(())
    return next(named, (error or "").strip().rpartition("\n")[2])


def storable(text: str) -> str:
    """The text with any lone surrogate spelled out, since UTF-8 can't hold one."""
    return text.encode(errors="backslashreplace").decode()


def _metrics(returned: Any) -> tuple[dict[str, float], dict[str, Any] | None]:
    if hasattr(returned, "iloc") and returned.ndim == 1:  # a pandas series
        returned = returned.to_dict()
    if not isinstance(returned, Mapping):
        raise UsageError(
            f"The result is {reprlib.repr(returned)}. Return a number, or a dict of metrics such "
            "as {'loss': 0.3, 'size': 9} with goal={'loss': 'minimize'}."
        )
    numbers, extras, room = {}, {}, _Room()
    if {*map(type, returned.values())} == {float} and {*map(type, returned)} == {str}:
        with suppress(UnicodeError):  # the usual case, at a tenth of the cost
            room.take(msgspec.json.encode(dict(returned)).decode())
            return dict(returned), None
    for name, value in returned.items():
        name = room.take(storable(str(name)))
        if (number := as_number(value)) is None:
            extras[name] = room.data(value)
        else:
            exact = value.item() if hasattr(value, "item") else value
            numbers[name] = room.take(exact if type(exact) in (int, bool) else number)
    return numbers, extras or None


def _kept(returned: object) -> Any:
    try:
        return _Room().data(returned)
    except UsageError:
        return reprlib.repr(returned)


class _Room:
    """Turns a result into plain data, and refuses it as soon as it is known to be too large."""

    def __init__(self) -> None:
        self._left = MAX_RESULT_BYTES

    def take(self, value: T) -> T:
        self._need(len(value) + 3 if isinstance(value, str) else len(repr(value)) + 1)
        return value

    def data(self, value: Any) -> Any:
        try:
            return self._data(value)
        except RecursionError:
            return self.take(reprlib.repr(value))

    def _data(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float):
            return self.take(value)
        if isinstance(value, str):
            self._need(len(value), spend=False)
            return self.take(storable(str.__str__(value)))
        if isinstance(value, Mapping):
            return {self._data(str(key)): self._data(x) for key, x in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            self._need(2)
            return [self._data(x) for x in value]
        if hasattr(value, "tolist"):
            self._need(math.prod(getattr(value, "shape", ())), spend=False)
            return self._data(value.tolist())
        self._need(len(value) if isinstance(value, bytes | bytearray) else 0, spend=False)
        try:
            return self._data(msgspec.to_builtins(value, enc_hook=_Room._other))
        except TypeError:
            return self._data(ascii(value))

    @staticmethod
    def _other(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    def _need(self, size: int, spend: bool = True) -> None:
        if size > self._left:
            raise UsageError(
                f"The result takes more than the limit of {MAX_RESULT_BYTES:,} bytes. Save large "
                "outputs to a file, and return its path."
            )
        self._left -= size * spend
