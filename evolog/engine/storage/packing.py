"""Records to rows and back.

A block's row has what its events share as `body`, and the rest as `items`. One event needs no
block, and is stored as `codec` spells it. But the points of a wide space are always bytes: as text
they would take two and a half times the room, and four times as long.
"""

import math
from typing import Any, TypeAlias

import msgspec
import numpy as np
from msgspec import Raw, Struct
from msgspec.structs import asdict

from evolog.engine.state.blocks import Asks, Manner, Tells
from evolog.engine.state.events import Event, Result
from evolog.engine.state.lifecycle import IllegalEvent
from evolog.engine.state.run import RunState
from evolog.engine.storage import codec
from evolog.space import Space

Row: TypeAlias = tuple[int, float, str, int, str, str | bytes | None]
"""seq, time, kind, version, body, items."""

WIDE = 64
"""A space is wide if its arrays give a point this many more numbers than it has parameters."""
CELL = np.dtype(">f8")
"""The order that the sqlite3 shell's ieee754_from_blob reads."""
_NO_MEMOS = Raw(b"")


class _AsksBody(Manner, frozen=True, kw_only=True, omit_defaults=True):
    trial: int
    heard: int = 0
    block: int | None = None
    names: tuple[str, ...] = ()
    width: int = 0
    memos: Raw = _NO_MEMOS


class _TellsBody(Struct, omit_defaults=True):
    status: str
    duration: float | None = None


class _Item(Struct, omit_defaults=True, gc=False):
    trial: int
    result: Result = None
    duration: float | None = None


_encode = msgspec.json.Encoder().encode
_asks_body = msgspec.json.Decoder(_AsksBody).decode
_tells_body = msgspec.json.Decoder(_TellsBody).decode
_items = msgspec.json.Decoder(list[_Item], strict=False).decode
_count = msgspec.json.Decoder(list[Raw]).decode


def encode(record: Event) -> Row:
    """The row for an event or a block."""
    body: Struct
    items: str | bytes
    if type(record) is Asks and (len(record.rows) > 1 or _is_wide(record.space)):
        body, items = _from_asks(record)
    elif type(record) is Tells and len(record.trials) > 1:
        body, items = _from_tells(record)
    else:
        return (*codec.encode(next(record.events())), None)
    return record.seq, record.time, record.kind, codec.VERSION, _encode(body).decode(), items


def decode(row: tuple[Any, ...], state: RunState) -> Event:
    """The record in the row after a state's last. Raises an IllegalEvent if it is damaged."""
    seq, time, kind, version, body, items = row
    if items is None or version != codec.VERSION or kind not in (b"asked", b"told"):
        return codec.decode(row[:-1])
    try:
        if not 0 <= time < codec.LAST_TIME:
            raise ValueError(f"its time is {time}")
        if kind == b"told":
            return _to_tells(seq, time, _tells_body(body), _items(items))
        return _to_asks(seq, time, _asks_body(body), items, state.current_space())
    except (msgspec.MsgspecError, TypeError, ValueError, OverflowError) as error:
        raise IllegalEvent(f"it can't be decoded ({error})") from None


def _is_wide(space: Space) -> bool:
    return space.width - len(space) >= WIDE


def _from_asks(asks: Asks) -> tuple[_AsksBody, str | bytes]:
    space, memos = asks.space, asks.memos
    shared = asdict(asks.manner)
    shared.update(trial=asks.trial, heard=asks.heard, block=asks.block)
    if _is_wide(space):
        body = _AsksBody(**shared, width=space.width, memos=Raw(memos or _encode(asks.unpacked())))
        return body, space.cells(asks.rows).astype(CELL).tobytes()
    body = _AsksBody(**shared, names=tuple(space), memos=Raw(memos) if memos else _NO_MEMOS)
    return body, _encode(space.to_table(asks.rows)).decode()


def _to_asks(seq: int, time: float, body: _AsksBody, items: bytes, space: Space) -> Asks:
    if body.width:
        rows = space.from_cells(np.frombuffer(items, CELL).reshape(-1, space.width))
    else:
        rows = space.from_json(items)
    memos = bytes(body.memos)
    if not rows or (memos and len(_count(memos)) != len(rows)):
        raise ValueError("its points and memos don't match")
    return Asks(
        seq=seq,
        time=time,
        trial=body.trial,
        space=space,
        rows=rows,
        memos=memos,
        manner=Manner(*msgspec.structs.astuple(body)[: len(Manner.__struct_fields__)]),
        heard=body.heard,
        block=body.block,
    )


def _from_tells(tells: Tells) -> tuple[_TellsBody, str]:
    results, durations = tells.results, tells.durations
    if {*map(type, results)} != {float} or not math.isfinite(sum(results)):  # type: ignore[arg-type]
        results = [*map(codec.spelled, results)]
    if durations.count(durations[0]) == len(durations):  # as in a batch
        body, items = _TellsBody("done", durations[0]), map(_Item, tells.trials, results)
    else:
        body, items = _TellsBody("done"), map(_Item, tells.trials, results, durations)
    return body, _encode([*items]).decode()


def _to_tells(seq: int, time: float, body: _TellsBody, items: list[_Item]) -> Tells:
    if body.status != "done" or not items:
        raise ValueError("it is no block of results")
    trials, results, durations = zip(*map(msgspec.structs.astuple, items))  # noqa: B905
    durations = durations if body.duration is None else (body.duration,) * len(items)
    return Tells(trials, results, durations, seq=seq, time=time)
