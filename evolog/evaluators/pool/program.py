"""Running a program to its end, keeping only the end of what it prints."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from io import FileIO
from pathlib import Path
from time import perf_counter

from msgspec import Struct

from evolog.engine.outcome import MAX_RESULT_BYTES
from evolog.evaluators.pool.tree import Tree, within

OUTPUT_BYTES = 2 * MAX_RESULT_BYTES
ERROR_BYTES = 4_000

DRAIN_SECONDS = 1.0
"""How long to wait for a stream's end, which a process outside the tree could put off for ever."""


class Finished(Struct, frozen=True):
    code: int | None
    """The exit code, minus the signal, or None after a timeout."""
    output: bytes
    errors: bytes
    duration: float


async def run_program(
    program: Sequence[str], stdin: bytes, env: Mapping[str, str], cwd: Path, timeout: float | None
) -> Finished:
    """Run it, and leave nothing of it running. Raises as `Tree.started` does."""
    loop = asyncio.get_running_loop()
    output, errors = _Tail(OUTPUT_BYTES), _Tail(ERROR_BYTES)
    with ExitStack() as our_ends:
        with ExitStack() as its_ends:
            streams = {}
            for name, tail in (("stdout", output), ("stderr", errors)):
                readable, streams[name] = os.pipe()
                its_ends.callback(os.close, streams[name])
                our_ends.callback((await tail.follow(readable)).close)
            streams["stdin"], writable = os.pipe()
            its_ends.callback(os.close, streams["stdin"])
            writer, _ = await loop.connect_write_pipe(asyncio.Protocol, FileIO(writable, "w"))
            writer.write(stdin)
            writer.close()  # once all is read, or the program has ended
            tree = Tree(program, env=env, cwd=cwd, streams=streams)
            its_ends.pop_all()
        code, duration = await _wait(tree, timeout)
        await asyncio.wait([output.closed, errors.closed], timeout=DRAIN_SECONDS)
    return Finished(code, bytes(output.data), bytes(errors.data), duration)


async def _wait(tree: Tree, timeout: float | None) -> tuple[int | None, float]:
    try:
        await tree.started()
        started = perf_counter()
        code = await within(timeout, tree.ended())
        return code, perf_counter() - started
    finally:
        await tree.kill()


class _Tail(asyncio.Protocol):
    def __init__(self, size: int) -> None:
        self.data = bytearray()
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._size = size

    async def follow(self, descriptor: int) -> asyncio.BaseTransport:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(lambda: self, FileIO(descriptor))
        return transport

    def data_received(self, data: bytes) -> None:
        self.data += data
        del self.data[: -self._size]

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set_result(None)
