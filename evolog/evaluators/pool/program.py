"""Running a program to its end, keeping only the end of what it prints."""

import asyncio
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from time import perf_counter

from msgspec import Struct

from evolog.engine.outcome import MAX_RESULT_BYTES
from evolog.evaluators.pool.system import Program
from evolog.evaluators.pool.tree import Tree, within

OUTPUT_BYTES = 2 * MAX_RESULT_BYTES
ERROR_BYTES = 4_000
READ_BYTES = 1 << 16

DRAIN_SECONDS = 1.0
"""How long to wait for a stream's end, which a process outside the tree could put off for ever."""


class Finished(Struct, frozen=True):
    code: int | None
    """The exit code, or None after a timeout."""
    output: bytes
    errors: bytes
    duration: float


async def run_program(
    program: Sequence[str], stdin: bytes, env: Mapping[str, str], cwd: Path, timeout: float | None
) -> Finished:
    """Run it, and leave nothing of it running. Raises as `Tree.started` does."""
    output, errors = _Tail(OUTPUT_BYTES), _Tail(ERROR_BYTES)
    with ExitStack() as its_ends:
        streams = {}
        for name, tail in (("stdout", output), ("stderr", errors)):
            readable, streams[name] = os.pipe()
            its_ends.callback(os.close, streams[name])
            _on_thread(tail.follow, readable)
        streams["stdin"], writable = os.pipe()
        its_ends.callback(os.close, streams["stdin"])
        _on_thread(_feed, writable, stdin)
        tree = Tree(Program(program, env, cwd, streams=streams))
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


class _Tail:
    def __init__(self, size: int) -> None:
        self.data = bytearray()
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._size = size

    def follow(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while data := pipe.read(READ_BYTES):
                self.data += data
                del self.data[: -self._size]
        with suppress(RuntimeError):  # the loop has closed, and nobody waits any more
            self.closed.get_loop().call_soon_threadsafe(self.closed.set_result, None)


def _feed(descriptor: int, data: bytes) -> None:
    with suppress(OSError), open(descriptor, "wb") as pipe:  # the program needn't read it
        pipe.write(data)


def _on_thread(work: Callable[..., None], *arguments: object) -> None:
    # No loop on Windows can wait on these pipes.
    threading.Thread(target=work, args=arguments, daemon=True).start()
