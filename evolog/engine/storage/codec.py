"""Single events to rows and back."""

import math
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from evolog.engine.state.events import KINDS, Evaluated, Event, Reported
from evolog.engine.state.lifecycle import IllegalEvent

Row: TypeAlias = tuple[int, float, str, int, str]
"""seq, time, kind, version, body."""

VERSION = 1
"""The version of the bodies that this release writes. `decode` is where older ones get upcast."""

FLOAT = "$float"
"""Among extras, where any text may stand, `{"$float": "inf"}` is the number."""

_encode = msgspec.json.Encoder().encode
# Lax decoding is what reads "inf" and "nan" as floats.
_DECODERS = {
    (name, VERSION): msgspec.json.Decoder(cls, strict=False).decode
    for kind, cls in KINDS.items()
    for name in (kind, kind.encode())
}
LAST_TIME = 1e11
"""A time beyond this is damage: no calendar goes that far."""


def encode(event: Event) -> Row:
    """The row for an event. Its seq and time are columns, and so stay out of the body."""
    bare = replace(event, seq=0, time=0.0)
    if isinstance(bare, Evaluated):
        if type(bare.result) is not float or not math.isfinite(bare.result) or bare.extras:
            extras = bare.extras and _marked(bare.extras)
            bare = replace(bare, result=spelled(bare.result), extras=extras)
    elif type(bare) is Reported:
        bare = replace(bare, value=spelled(bare.value))
    return event.seq, event.time, event.kind, VERSION, _encode(bare).decode()


def decode(row: tuple[Any, ...]) -> Event:
    """The event in a row, whose text may come as bytes. Raises an IllegalEvent if it is damaged."""
    seq, time, kind, version, body = row
    try:
        event = replace(_DECODERS[kind, version](body), seq=seq, time=time)
        if not 0 <= time < LAST_TIME:
            raise ValueError(f"its time is {time}")
    except KeyError:
        name = kind.decode(errors="replace") if isinstance(kind, bytes) else kind
        raise IllegalEvent(
            f"its kind is {name!r}, version {version!r}. If that is a newer format, upgrade evolog"
        ) from None
    except (msgspec.MsgspecError, TypeError, ValueError) as error:
        raise IllegalEvent(f"it can't be decoded ({error})") from None
    if isinstance(event, Evaluated) and event.extras:
        return replace(event, extras=_unmarked(event.extras))
    return event


def spelled(result: float | dict[str, float] | None) -> Any:
    """JSON has no infinities and no NaN, so those go as text."""
    if isinstance(result, dict) and all(map(math.isfinite, result.values())):
        return result
    if isinstance(result, dict):
        return {name: spelled(value) for name, value in result.items()}
    return result if result is None or math.isfinite(result) else str(result)


def _marked(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _marked(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_marked, data))
    return {FLOAT: str(data)} if isinstance(data, float) and not math.isfinite(data) else data


def _unmarked(data: Any) -> Any:
    if isinstance(data, dict):
        is_mark = len(data) == 1 and data.get(FLOAT) in ("inf", "-inf", "nan")
        return float(data[FLOAT]) if is_mark else {k: _unmarked(x) for k, x in data.items()}
    return list(map(_unmarked, data)) if isinstance(data, list) else data
