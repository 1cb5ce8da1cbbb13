"""Events to rows and back."""

import math
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from evolog.engine.state.events import KINDS, Event, Reported, Told
from evolog.errors import LogError

Row: TypeAlias = tuple[int, float, str, int, str]
"""seq, time, kind, version, body."""

VERSION = 1
"""The version of the bodies that this release writes. `decode` is where older ones get upcast."""

_encode = msgspec.json.Encoder().encode
# Lax decoding is what reads "inf" and "nan" as floats.
_DECODERS = {kind: msgspec.json.Decoder(cls, strict=False).decode for kind, cls in KINDS.items()}


def encode(event: Event) -> Row:
    """The row for an event. Its seq and time are columns, and so stay out of the body."""
    fields: dict[str, Any] = {}
    if type(event) is Told:
        fields["result"] = _spelled(event.result)
    elif type(event) is Reported:
        fields["value"] = _spelled(event.value)
    body = _encode(replace(event, seq=0, time=0.0, **fields))
    return event.seq, event.time, event.kind, VERSION, body.decode()


def decode(row: Row) -> Event:
    """The event in a row."""
    seq, time, kind, version, body = row
    if version != VERSION or kind not in _DECODERS:
        raise LogError(
            f"event {seq} ({kind!r}, version {version!r}) is of a newer format. Upgrade evolog."
        )
    try:
        return replace(_DECODERS[kind](body), seq=seq, time=time)
    except (msgspec.MsgspecError, TypeError) as error:
        raise LogError(f"event {seq} is damaged ({error}). Restore it from a copy.") from None


def _spelled(result: float | dict[str, float] | None) -> Any:
    """JSON has no infinities and no NaN, so those go as text."""
    if isinstance(result, dict):
        return {name: _spelled(value) for name, value in result.items()}
    return result if result is None or math.isfinite(result) else str(result)
