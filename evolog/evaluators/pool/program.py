"""Running a program to its end, and keeping what it prints."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from time import perf_counter

from msgspec import Struct
from msgspec.structs import replace

from evolog.evaluators.pool.system import Program
from evolog.evaluators.pool.tree import Tree, within
from evolog.threads import on_thread

HEAD_BYTES, TAIL_BYTES = 8_000_000, 2_000_000
"""How much of a stream's beginning and of its end is kept. The end has room for any result."""
READ_BYTES = 1 << 16

DRAIN_SECONDS = 1.0
"""How long to wait for a stream's end, which a process outside the tree could put off for ever."""


class Finished(Struct, frozen=True):
    code: int | None
    """The exit code, or None after a timeout."""
    output: bytes
    errors: bytes
    duration: float


class Stream:
    """Copies what a program prints to a file, and holds the end of it."""

    def __init__(self, file: Path, listen: Callable[[bytes], None] | None = None) -> None:
        """`listen` is called on another thread, with each piece."""
        self.tail = bytearray()
        self._file, self._listen, self._size = file, listen, 0

    def follow(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while data := pipe.read(READ_BYTES):
                self._save(data[: max(HEAD_BYTES - self._size, 0)])
                self._size += len(data)
                self.tail += data
                del self.tail[:-TAIL_BYTES]
                if self._listen:
                    self._listen(data)
        if (rest := self._size - HEAD_BYTES) > 0:
            gap = f"\n[{rest - TAIL_BYTES:,} bytes left out]\n" * (rest > TAIL_BYTES)
            self._save(gap.encode() + self.tail[-rest:])

    def _save(self, data: bytes) -> None:
        if data:
            with suppress(OSError), self._file.open("ab") as file:  # the result matters more
                file.write(data)


async def run_program(
    program: Program, stdin: bytes, outputs: Sequence[Stream], timeout: float | None
) -> Finished:
    """Run it, and leave nothing of it running. Raises as `Tree.started` does."""
    with ExitStack() as its_ends:
        streams, readers = {}, []  # on threads, since no loop on Windows can wait on these pipes
        for name, stream in zip(("stdout", "stderr"), outputs, strict=True):
            readable, streams[name] = os.pipe()
            its_ends.callback(os.close, streams[name])
            readers.append(on_thread(stream.follow, readable))
        streams["stdin"], writable = os.pipe()
        its_ends.callback(os.close, streams["stdin"])
        on_thread(_feed, writable, stdin)
        tree = Tree(replace(program, streams=streams))
        its_ends.pop_all()
    try:
        await tree.started()
        started = perf_counter()
        code = await within(timeout, tree.ended())
        duration = perf_counter() - started
    finally:
        await tree.kill()
        await asyncio.wait(readers, timeout=DRAIN_SECONDS)
    return Finished(code, bytes(outputs[0].tail), bytes(outputs[1].tail), duration)


def _feed(descriptor: int, data: bytes) -> None:
    with suppress(OSError), open(descriptor, "wb") as pipe:  # the program needn't read it
        pipe.write(data)
