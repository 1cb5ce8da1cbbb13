"""Messages between the engine and a worker, over a socket that the objective's prints can't reach.

A message is its length and then its pickle.

    engine sends              worker answers
    Context                   its pid
    Load, then the parcel     None, or the text of what went wrong
    Order                     any number of (step, value), each answered by a bool; an Outcome
"""

import pickle
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

LENGTH = struct.Struct("<Q")


class Ref(Struct, frozen=True):
    """Stands for the content of a parcel."""

    key: str


class Column(Struct, frozen=True):
    """Stands for a batch's array of choices, with a Ref for each that may be large."""

    values: list[Any]


class Context(Struct, frozen=True):
    """What imports depend on in the engine's process."""

    path: list[str]
    argv: list[str]
    sources: dict[str, tuple[str, bytes]]
    """The file name and text of each of the user's own modules, by name."""


class Load(Struct, frozen=True):
    """Unpickle the next message, and keep it. A worker's first is its objective."""

    key: str


class Order(Struct, frozen=True):
    """One trial, with a Ref for each value that may be large."""

    objective: Ref
    params: dict[str, Any]
    trial: int
    seed: int
    step: int
    folder: str
    rows: int = 0

    @property
    def keys(self) -> list[str]:
        """The parcels that it needs, the objective's first."""
        values = [self.objective]
        for value in self.params.values():
            values += value.values if type(value) is Column else [value]
        return list({value.key: None for value in values if type(value) is Ref})


class EngineEnd:
    """The asynchronous end. A dead worker shows as an EOFError or a ConnectionError."""

    def __init__(self) -> None:
        self._socket, far_end = socket.socketpair()
        if far_end.family in (socket.AF_INET, socket.AF_INET6):  # as on Windows
            for end in (self._socket, far_end):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.far = far_end.detach()
        """The descriptor for the worker to inherit."""
        self._close: Callable[[], None] = self._socket.close

    async def connect(self) -> None:
        import asyncio  # which a worker has no use for

        self._reader, self._writer = await asyncio.open_connection(sock=self._socket)
        self._close = self._writer.transport.abort

    def send(self, message: object) -> None:
        self._writer.write(_framed(message))

    async def send_pickled(self, chunks: Sequence[bytes]) -> None:
        """Send a large message a piece at a time, with no copy of the whole."""
        self._writer.write(LENGTH.pack(sum(map(len, chunks))))
        for chunk in chunks:
            self._writer.write(chunk)
            await self._writer.drain()

    async def receive(self) -> Any:
        (length,) = LENGTH.unpack(await self._reader.readexactly(LENGTH.size))
        return pickle.loads(await self._reader.readexactly(length))

    def close(self) -> None:
        with suppress(OSError):  # unlike a close, this isn't held up by forks of the engine
            self._socket.shutdown(socket.SHUT_WR)
        self._close()


class WorkerEnd:
    """The blocking end. A closed channel shows as an EOFError or a ConnectionError."""

    def __init__(self, inherited: socket.socket) -> None:
        self._socket = inherited
        self._socket.setblocking(True)
        self._stream = self._socket.makefile("rb")

    def send(self, message: object) -> None:
        self._socket.sendall(_framed(message))

    def receive(self) -> Any:
        return pickle.loads(self.receive_pickled())

    def receive_pickled(self) -> bytes:
        (length,) = LENGTH.unpack(self._read(LENGTH.size))
        return self._read(length)

    def _read(self, length: int) -> bytes:
        data = self._stream.read(length)
        if len(data) < length:
            raise EOFError
        return data


def _framed(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data
