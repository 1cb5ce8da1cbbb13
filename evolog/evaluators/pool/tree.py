"""A program with all its descendants, as the engine sees it."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from evolog.errors import UsageError

T = TypeVar("T")

GUARDIAN = str(Path(__file__).with_name("guardian.py"))


class Tree:
    """Starts a program under a guardian, in a session that a terminal's Ctrl-C doesn't reach.

    The program inherits the descriptors in `keep`, and `streams` as its stdin, stdout or stderr;
    the tree closes them here. A thread does the starting and the waiting, so that neither blocks
    the loop nor needs a signal handler.
    """

    def __init__(
        self,
        program: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path | None = None,
        keep: Sequence[int] = (),
        streams: Mapping[str, int] | None = None,
    ) -> None:
        self.alive = True
        self._loop = asyncio.get_running_loop()
        self._started, self._ended = asyncio.Event(), asyncio.Event()
        self._pid = 0
        self._error: Exception | None = None
        self._code = -signal.SIGKILL.value
        self._lifeline, far_end = socket.socketpair()
        self._lifeline.setblocking(True)  # whatever socket.setdefaulttimeout says
        far, streams = far_end.detach(), streams or {}
        command = [sys.executable, "-S", "-P", GUARDIAN, str(far), str(os.getpid()), *program]
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, **streams, "env": env, "cwd": cwd}
        options |= {"pass_fds": (far, *keep), "start_new_session": True}
        given = (far, *keep, *streams.values())
        threading.Thread(target=self._follow, args=(command, options, given), daemon=True).start()

    async def started(self) -> int:
        """The program's pid. Raises an OSError or a ValueError if it can't start."""
        await self._started.wait()
        if self._error:
            raise self._error
        return self._pid

    async def ended(self) -> int:
        """The program's exit code, or minus its signal, once all its descendants are gone too."""
        await self._ended.wait()
        return self._code

    async def kill(self) -> None:
        """End the whole tree. That goes ahead even if the wait for it is cancelled."""
        self.alive = False
        with suppress(OSError):  # it has ended already
            self._lifeline.shutdown(socket.SHUT_WR)
        await self.ended()

    def _follow(self, command: list[str], options: dict[str, Any], given: Sequence[int]) -> None:
        try:
            try:
                guardian = subprocess.Popen(command, **options)
            finally:
                for descriptor in given:
                    os.close(descriptor)
            with guardian:
                self._listen()
                self.alive = False
        except (OSError, ValueError) as error:
            self._error, self.alive = error, False
        self._on_loop(self._finish)

    def _listen(self) -> None:
        with self._lifeline.makefile("rb") as lines:
            pid = int(lines.readline() or 0)
            if pid < 0:
                raise OSError(-pid, os.strerror(-pid))
            if pid == 0:
                raise ChildProcessError("its guardian process died")
            self._pid = pid
            self._on_loop(self._started.set)
            if code := lines.readline():
                self._code = int(code)
            else:  # someone killed the guardian, so its job falls to us
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)

    def _finish(self) -> None:
        self._lifeline.close()
        self._started.set()
        self._ended.set()

    def _on_loop(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed, and nobody waits any more
            self._loop.call_soon_threadsafe(callback)


async def within(seconds: float | None, work: Coroutine[Any, Any, T]) -> T | None:
    """The result of some work, or None if it has to be cancelled for lack of time.

    Unlike `asyncio.timeout`, this takes a result that came in time while the loop was held up.
    """
    task = asyncio.create_task(work)
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    return task.result() if done else None


def describe_exit(code: int) -> str:
    """How a process ended, to follow its name in a sentence."""
    if code >= 0:
        return f"exited with status {code}"
    if -code == signal.SIGKILL:
        return "was killed by SIGKILL, which often means that memory ran out"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')} ({signal.strsignal(-code)})"


def is_preemption(code: int) -> bool:
    """Whether a process was asked to end, as by a batch system, and so is not to blame."""
    return code in (-signal.SIGTERM, 128 + signal.SIGTERM)


def require_posix(name: str) -> None:
    """Refuse a system that has no sessions and process groups."""
    if os.name != "posix":
        raise UsageError(
            f"{name} needs Linux or macOS. On Windows, use WSL or pass evaluator=Threads()."
        )
